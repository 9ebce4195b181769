"""Local search over all topologies, with no symmetry imposed."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.step import Step
from lightloom.network.routing.topology import Topology, fill_distances
from lightloom.planning.topologies.families import digit_shifts

_MOST_MOVES = 4000
_MOST_DRAWS = 32


def searched_irregular(
    steps: Sequence[Step], fabric: Fabric, start: Topology, effort: float
) -> list[Topology]:
    """Rewire `start`, two links of a plane at a time, towards short paths for the heavy transfers."""
    nodes = fabric.nodes
    moves = min(_MOST_MOVES, 16 * nodes * fabric.ports, int(effort / (nodes * nodes * fabric.ports)))
    if moves < nodes:
        return []
    demand = np.zeros((nodes, nodes))
    for step in steps:
        src, dst, size_bytes = step.transfers()
        demand[src, dst] += size_bytes / fabric.bytes_per_s / (nodes * fabric.ports)
    if not demand.any():
        return []
    rng = np.random.default_rng(0)
    odds = np.sqrt(demand.ravel())
    pairs = rng.choice(nodes * nodes, moves, p=odds / odds.sum())
    offset = np.array([np.resize(circuit.offsets, nodes) for circuit in start.circuits], np.int64).T.copy()
    _rewire(offset, demand, fabric.hop_s * len(steps), pairs, rng.integers(fabric.ports, size=moves))
    return [Topology.from_receivers((offset.T + np.arange(nodes)) % nodes)]


@lru_cache(64)
def low_diameter(nodes: int, ports: int) -> list[Topology]:
    """Kautz's graph, rewired for a lower mean distance between all pairs."""
    fabric = Fabric(nodes=nodes, ports=ports, bytes_per_s=1, startup_s=0, hop_s=1e-6, reconfig_s=0)
    everyone = Step.shifts(nodes, np.arange(1, nodes), 1.0)
    return searched_irregular([everyone], fabric, digit_shifts(nodes, ports)[0], 1e8)


@lru_cache(64)
def random_rings(nodes: int, ports: int, duplex: bool) -> Topology:
    """Rings in random orders, which have no narrow cut: the draw with the shortest paths.

    Duplex rings take two ports each, and an odd port pairs the nodes off.
    """
    rng = np.random.default_rng(0)

    def draw() -> Topology:
        receivers = np.full((ports, nodes), NO_RECEIVER)
        for port in range(ports):
            order = rng.permutation(nodes)
            if duplex and port % 2:
                receivers[port] = np.argsort(receivers[port - 1])
            elif duplex and port == ports - 1:
                pairs = order[nodes % 2 :].reshape(-1, 2)
                receivers[port, pairs] = pairs[:, ::-1]
            else:
                receivers[port, order] = np.roll(order, -1)
        return Topology.from_receivers(receivers)

    draws = max(1, min(_MOST_DRAWS, 2**20 // (nodes * nodes * ports)))
    return min((draw() for _ in range(draws)), key=lambda topology: topology.graph.distance.mean())


@kernel
def _rewire(offset: Ints, demand: Floats, hop_s: float, pairs: Ints, planes: Ints) -> None:
    """Link each proposed pair on its plane, closing the gap that this leaves; keep what does no harm."""
    nodes = len(offset)
    best_s = _estimate_s(offset, demand, hop_s)
    for move in range(len(pairs)):
        sender, receiver, plane = pairs[move] // nodes, pairs[move] % nodes, planes[move]
        other = sender
        for node in range(nodes):
            if (node + offset[node, plane]) % nodes == receiver:
                other = node
        before = offset[sender, plane], offset[other, plane]
        offset[other, plane] = (sender + before[0] - other) % nodes
        offset[sender, plane] = (receiver - sender) % nodes
        seconds = _estimate_s(offset, demand, hop_s)
        if seconds <= best_s:
            best_s = seconds
        else:
            offset[sender, plane], offset[other, plane] = before


@kernel
def _estimate_s(offset: Ints, demand: Floats, hop_s: float) -> float:
    nodes = len(offset)
    distance, queue = np.empty(nodes, np.int16), np.empty(nodes, np.int64)
    seconds, longest = 0.0, 0
    for sender in range(nodes):
        fill_distances(offset, sender, distance, queue)
        for receiver in range(nodes):
            if demand[sender, receiver] > 0:
                seconds += demand[sender, receiver] * distance[receiver]
                longest = max(longest, distance[receiver])
    return seconds + hop_s * longest
