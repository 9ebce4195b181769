"""Topologies in which every link has its reverse, as ordinary transceivers need.

Either a circuit is its own reverse, which pairs the nodes off, or another port holds its reverse.
"""

from collections import Counter
from functools import lru_cache

import numpy as np

from lightloom.model.plan import NO_RECEIVER
from lightloom.network.routing.topology import Circuit, Topology


def is_duplex(topology: Topology) -> bool:
    period, nodes = topology.period, topology.nodes
    links = Counter((u, c.offsets[u % len(c.offsets)]) for c in topology.circuits for u in range(period))
    return all(links[(u + offset) % period, -offset % nodes] == count for (u, offset), count in links.items())


@lru_cache(2**14)
def duplexed(topology: Topology) -> Topology:
    """As many of the topology's circuits as the same ports can hold together with their reverses."""
    if is_duplex(topology):
        return topology
    nodes, ports = topology.nodes, len(topology.circuits)
    groups = {
        frozenset(group): group for group in map(_with_reverse, topology.circuits) if any(group[0].offsets)
    }
    chosen: list[Circuit] = []
    for group in [*groups.values()] * ports:
        chosen += group if len(chosen) + len(group) <= ports else ()
    opposite = Circuit.shift(nodes, 0 if nodes % 2 else nodes // 2)
    return Topology((*chosen, *[opposite] * (ports - len(chosen))))


def _with_reverse(circuit: Circuit) -> tuple[Circuit, ...]:
    """One circuit that has these links and their reverses or, where they clash, two."""
    forward = circuit.receivers
    senders, backward = np.flatnonzero(forward != NO_RECEIVER), np.full(circuit.nodes, NO_RECEIVER)
    backward[forward[senders]] = senders
    if ((forward == backward) | (np.minimum(forward, backward) == NO_RECEIVER)).all():
        return (Circuit.from_receivers(np.maximum(forward, backward)),)
    return circuit, Circuit.from_receivers(backward)


@lru_cache(4096)
def without_dark_links(topology: Topology, dark: tuple[frozenset[int], ...]) -> Topology:
    """A dark port sends nothing, and a link that has lost its reverse goes down too."""
    receivers = np.array([circuit.receivers for circuit in topology.circuits])
    for row, nodes in zip(receivers, dark, strict=True):
        row[list(nodes)] = NO_RECEIVER
    port, src = np.nonzero(receivers != NO_RECEIVER)
    pairs = list(zip(src.tolist(), receivers[port, src].tolist(), strict=True))
    links = Counter(pairs)
    for plane, (u, v) in zip(port, pairs, strict=True):
        if links[u, v] > links[v, u]:
            links[u, v] -= 1
            receivers[plane, u] = NO_RECEIVER
    return Topology.from_receivers(receivers)
