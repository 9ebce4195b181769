"""The usual fabrics as networks: switches, fat trees, rails, tori, meshes and rings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from lightloom.model.graph import LinkGraph
from lightloom.network.clos import Clos
from lightloom.network.rails import Rails
from lightloom.network.wiring import Wiring


def tree_shape(hosts: int, radix: int) -> tuple[int, ...]:
    """The children of a switch at each tier, for the fewest tiers of `radix`-port switches."""
    shape: list[int] = []
    while hosts > radix:
        shape.append(radix // 2)
        hosts = -(-hosts // shape[-1])
    return (*shape, hosts)


def fat_tree(
    hosts: int, shape: Sequence[int], bytes_per_s: float, latency_s: float, oversubscription: float = 1.0
) -> LinkGraph:
    wiring = Wiring.of_ranks(hosts, "host")
    Clos.shaped(shape, oversubscription).wire(wiring, np.arange(hosts)[:, None], bytes_per_s, latency_s)
    description = "one switch" if len(shape) == 1 else f"a fat tree of {_by(shape)}"
    return wiring.graph(description, ranks_forward=False)


def rail_optimised(
    gpus: int,
    rails: int,
    radix: int,
    bytes_per_s: float,
    server_bytes_per_s: float,
    latency_s: float,
    oversubscription: float = 1.0,
    *,
    joined: bool = True,
) -> LinkGraph:
    """Servers of `rails` GPUs. A leaf serves the GPUs of one position, and `joined` rails meet at the spines.

    Idle GPUs are added until every leaf has as many.
    """
    one_switch = not joined and gpus <= rails * radix
    layout = Rails.of(gpus, rails, radix if one_switch else radix // 2)
    servers, trees = layout.units * layout.on_leaf, 1 if joined else rails
    wiring, gpu = Wiring.of_ranks(servers * rails, "gpu"), np.arange(servers * rails)
    layout.cross(wiring, gpu, server_bytes_per_s, latency_s)
    layout = replace(layout, rails=rails // trees)
    tree = Clos.shaped(
        (layout.on_leaf, *tree_shape(layout.leaves, radix) * (not one_switch)), oversubscription
    )
    for rail in range(trees):
        prefix = f"rail{rail}." * (not joined)
        layout.wire(wiring, gpu[rail::trees, None], tree, bytes_per_s, latency_s, prefix=prefix)
    return wiring.graph(f"{rails}{' separate' * (not joined)} rails of {servers:,} GPUs", ranks_forward=True)


def torus(shape: Sequence[int], bytes_per_s: float, latency_s: float) -> LinkGraph:
    """Rank numbers run fastest along the last dimension. A dimension of two has two cables a pair."""
    wiring, grid = Wiring.of_ranks(prod(shape)), np.arange(prod(shape)).reshape(shape)
    for axis, length in enumerate(shape):
        if length > 1:
            wiring.cable(grid, np.roll(grid, -1, axis), bytes_per_s, latency_s)
    return wiring.graph("a ring" if len(shape) == 1 else f"a torus of {_by(shape)}", ranks_forward=True)


def mesh(shape: Sequence[int], bytes_per_s: float, latency_s: float) -> LinkGraph:
    """A torus without the cables that wrap around."""
    wiring, grid = Wiring.of_ranks(prod(shape)), np.arange(prod(shape)).reshape(shape)
    for axis in range(len(shape)):
        wiring.cable(np.delete(grid, -1, axis), np.delete(grid, 0, axis), bytes_per_s, latency_s)
    return wiring.graph(f"a mesh of {_by(shape)}", ranks_forward=True)


def one_way_ring(ranks: int, bytes_per_s: float, latency_s: float) -> LinkGraph:
    wiring = Wiring.of_ranks(ranks)
    wiring.link(np.arange(ranks), np.roll(np.arange(ranks), -1), bytes_per_s, latency_s)
    return wiring.graph("a one-way ring", ranks_forward=True)


def _by(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))
