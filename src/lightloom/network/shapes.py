"""The usual fabrics as networks: switches, fat trees, rails, tori and rings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Ints
from lightloom.model.graph import LinkGraph

_TIERS = ("leaf", "spine", "core")


@dataclass
class Wiring:
    """A network under construction. The ranks come first in `names`."""

    names: list[str]
    ranks: int
    links: int = 0
    _columns: list[list[np.ndarray]] = field(default_factory=list)

    @classmethod
    def of_ranks(cls, ranks: int, prefix: str = "") -> "Wiring":
        return cls([f"{prefix}{rank}" for rank in range(ranks)], ranks)

    def add_switches(self, prefix: str, count: int) -> Ints:
        self.names += [f"{prefix}{index}" for index in range(count)]
        return np.arange(len(self.names) - count, len(self.names))

    def link(
        self,
        src: ArrayLike,
        dst: ArrayLike,
        bytes_per_s: ArrayLike,
        latency_s: ArrayLike,
        *,
        port: ArrayLike = -1,
        preferred: bool = False,
    ) -> Ints:
        """Add one-way links and return their numbers. Arguments broadcast; by default ports count up."""
        columns = [a.ravel() for a in np.broadcast_arrays(src, dst, bytes_per_s, latency_s, port, preferred)]
        self._columns.append(columns)
        self.links += len(columns[0])
        return np.arange(self.links - len(columns[0]), self.links)

    def cable(self, one: ArrayLike, other: ArrayLike, bytes_per_s: ArrayLike, latency_s: ArrayLike) -> None:
        self.link(one, other, bytes_per_s, latency_s)
        self.link(other, one, bytes_per_s, latency_s)

    def network(self, description: str, *, ranks_forward: bool) -> LinkGraph:
        parts = self._columns or [[np.zeros(0, int)] * 6]
        src, dst, bytes_per_s, latency_s, port, preferred = map(np.concatenate, zip(*parts, strict=True))
        return LinkGraph(
            description=description,
            names=tuple(self.names),
            ranks=self.ranks,
            ranks_forward=ranks_forward,
            src=src,
            dst=dst,
            port=np.where(port < 0, occurrence(src * len(self.names) + dst), port),
            bytes_per_s=bytes_per_s.astype(float),
            latency_s=latency_s.astype(float),
            preferred=preferred.astype(bool),
        )


def occurrence(keys: Ints) -> Ints:
    """How often each key has appeared before."""
    order = np.argsort(keys, kind="stable")
    count = np.empty(len(keys), np.int64)
    count[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return count


def tree_shape(hosts: int, radix: int) -> tuple[int, ...]:
    """The children of a switch at each tier, for the fewest tiers of `radix`-port switches."""
    shape: list[int] = []
    while hosts > radix:
        shape.append(radix // 2)
        hosts = -(-hosts // shape[-1])
    return (*shape, hosts)


def wire_tree(
    wiring: Wiring,
    hosts: Ints,
    shape: Sequence[int],
    bytes_per_s: float,
    latency_s: float,
    *,
    oversubscription: float = 1.0,
    prefix: str = "",
) -> Ints:
    """Join `hosts` by a folded Clos, and return its top switches. Only the leaves are oversubscribed."""
    below = hosts[:, None]  # [subtree, switch at its top]
    for tier, children in enumerate(shape):
        parents = 1 if tier == 0 else shape[tier - 1]
        speed = bytes_per_s
        if tier == 1:
            wanted = parents / oversubscription
            parents = max(1, round(wanted))
            speed *= wanted / parents  # the ratio holds, even where it is no whole number of links
        subtrees, width = -(-len(below) // children), below.shape[1]
        name = _TIERS[tier] if tier < len(_TIERS) else f"tier{tier + 1}_"
        above = wiring.add_switches(
            prefix + (name if len(shape) > 1 else "switch"), subtrees * width * parents
        )
        above = above.reshape(subtrees, width, parents)
        wiring.cable(below[:, :, None], above[np.arange(len(below)) // children], speed, latency_s)
        below = above.reshape(subtrees, -1)
    return below.ravel()


def fat_tree(
    hosts: int, shape: Sequence[int], bytes_per_s: float, latency_s: float, oversubscription: float = 1.0
) -> LinkGraph:
    wiring = Wiring.of_ranks(hosts, "host")
    wire_tree(wiring, np.arange(hosts), shape, bytes_per_s, latency_s, oversubscription=oversubscription)
    description = "one switch" if len(shape) == 1 else f"a fat tree of {_by(shape)}"
    return wiring.network(description, ranks_forward=False)


def rail_optimised(
    gpus: int,
    rails: int,
    radix: int,
    bytes_per_s: float,
    server_bytes_per_s: float,
    latency_s: float,
    oversubscription: float = 1.0,
) -> LinkGraph:
    """Servers of `rails` GPUs. A leaf joins the GPUs of one position, and all leaves meet at the spines.

    Idle GPUs are added until every leaf has as many.
    """
    groups = -(-gpus // (rails * (radix // 2)))
    per_leaf = -(-gpus // (rails * groups))
    gpus = groups * per_leaf * rails
    wiring, gpu = Wiring.of_ranks(gpus, "gpu"), np.arange(gpus)
    server = wiring.add_switches("server", gpus // rails)[gpu // rails]
    # A sender changes rails inside its own server, so that each NIC carries its own rail's traffic.
    wiring.link(gpu, server, server_bytes_per_s, latency_s, preferred=True)
    wiring.link(server, gpu, server_bytes_per_s, latency_s)
    by_leaf = np.lexsort((gpu, gpu % rails, gpu // rails // per_leaf))
    shape = (per_leaf, *tree_shape(groups * rails, radix))
    wire_tree(wiring, by_leaf, shape, bytes_per_s, latency_s, oversubscription=oversubscription)
    return wiring.network(f"{rails} rails of {groups * per_leaf:,} GPUs", ranks_forward=True)


def torus(shape: Sequence[int], bytes_per_s: float, latency_s: float) -> LinkGraph:
    """Rank numbers run fastest along the last dimension. A dimension of two has two cables a pair."""
    wiring, grid = Wiring.of_ranks(prod(shape)), np.arange(prod(shape)).reshape(shape)
    for axis, length in enumerate(shape):
        if length > 1:
            wiring.cable(grid, np.roll(grid, -1, axis), bytes_per_s, latency_s)
    return wiring.network("a ring" if len(shape) == 1 else f"a torus of {_by(shape)}", ranks_forward=True)


def one_way_ring(ranks: int, bytes_per_s: float, latency_s: float) -> LinkGraph:
    wiring = Wiring.of_ranks(ranks)
    wiring.link(np.arange(ranks), np.roll(np.arange(ranks), -1), bytes_per_s, latency_s)
    return wiring.network("a one-way ring", ranks_forward=True)


def _by(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))
