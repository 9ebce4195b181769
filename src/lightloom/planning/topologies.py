"""Families of candidate topologies that need no search."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from lightloom.base.arrays import Ints
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.step import Step
from lightloom.routing.topology import Circuit, Topology


def base_strides(nodes: int, ports: int) -> list[int]:
    """A one-way ring for one port; else two-way rings at powers of two, and a chord for an odd port."""
    if ports == 1:
        return [1]
    rings, stride, strides = ports // 2, 0, []
    for ring in range(rings):
        stride = max(stride + 1, 2 ** math.floor(ring * math.log2(nodes) / rings))
        wrapped = (stride - 1) % max(nodes - 1, 1) + 1
        strides += [wrapped, -wrapped]
    return strides + [nodes // 2] * (ports % 2)


@lru_cache(8)
def raised_bases(nodes: int, ports: int) -> tuple[Topology, ...]:
    """The base topology, then the same with all strides raised by 1, 2, and so on."""
    strides = base_strides(nodes, ports)
    return tuple(Topology.circulant(nodes, (s + rise for s in strides)) for rise in range(nodes))


@lru_cache(8)
def digit_shifts(nodes: int, ports: int) -> tuple[Topology, Topology]:
    """The generalised Kautz and de Bruijn graphs, whose diameter is within a hop of the least possible."""
    digits = np.arange(nodes * ports)
    return _without_loops(ports, (-digits - 1) % nodes), _without_loops(ports, digits % nodes)


def _without_loops(ports: int, receivers: Ints) -> Topology:
    """Links from a node to itself would waste its ports, so those nodes are joined to each other instead."""
    senders = np.arange(len(receivers)) // ports
    loops = np.flatnonzero(senders == receivers)
    receivers[loops] = np.roll(receivers[loops], max(1, len(loops) // 2))
    return Topology.from_receivers(split_into_matchings(len(receivers) // ports, senders, receivers, ports))


def split_into_matchings(nodes: int, src: Ints, dst: Ints, count: int) -> Ints:
    """Colour links, at most `count` of them at any node, into [count, nodes] receivers (Konig's theorem)."""
    spare_src, spare_dst = (
        np.repeat(np.arange(nodes), count - np.bincount(end, minlength=nodes)) for end in (src, dst)
    )
    ends = (np.concatenate((src, spare_src)), np.concatenate((dst, spare_dst)))
    regular = csr_array((np.ones(nodes * count), ends), (nodes, nodes))
    wanted = csr_array((np.ones(len(src)), (src, dst)), (nodes, nodes))
    everyone, receivers = np.arange(nodes), np.empty((count, nodes), np.int64)
    for colour in range(count):
        matched = maximum_bipartite_matching(regular, perm_type="column")
        real = wanted[everyone, matched] > 0
        receivers[colour] = np.where(real, matched, NO_RECEIVER)
        regular = regular - csr_array((np.ones(nodes), (everyone, matched)), (nodes, nodes))
        wanted = wanted - csr_array((real.astype(float), (everyone, matched)), (nodes, nodes))
    return receivers


def own_pairs(step: Step, ports: int) -> Topology | None:
    """A link for each of the step's transfers, on all ports. None where they do not fit."""
    fan = max(np.bincount(end % step.period, minlength=1).max() for end in (step.src, step.dst))
    if not 0 < fan <= ports:
        return None
    if step.period == 1:
        return covering_shifts(step, ports)
    src, dst, size_bytes = step.transfers()
    if fan == 1:
        matchings = np.full((1, step.nodes), NO_RECEIVER)
        matchings[0, src] = dst
    else:
        matchings = split_into_matchings(step.nodes, src, dst, fan)
    loads = [size_bytes[matching[src] == dst].max(initial=0) for matching in matchings]
    return _spread([Circuit.from_receivers(matching) for matching in matchings], loads, ports)


def covering_shifts(step: Step, ports: int) -> Topology | None:
    """The circulant on the offsets that the step uses. None where they are more than the ports."""
    offsets, which = np.unique((step.dst - step.src) % step.nodes, return_inverse=True)
    if not 0 < len(offsets) <= ports:
        return None
    loads = np.zeros(len(offsets))
    np.maximum.at(loads, which, step.size_bytes)
    return _spread([Circuit.shift(step.nodes, offset) for offset in offsets], loads.tolist(), ports)


def direct_links(step: Step, ports: int) -> list[Topology]:
    """Topologies on which every transfer takes one hop."""
    shifts = covering_shifts(step, ports)
    if shifts and (step.period == 1 or len(set(shifts.circuits)) == 1):
        return [shifts]  # it has all of the step's own pairs, and prices more quickly
    return [topology for topology in (own_pairs(step, ports), shifts) if topology]


def joined(topologies: Sequence[Topology], ports: int) -> Topology | None:
    """All the distinct circuits of several topologies at once. None where they do not fit."""
    circuits = list(dict.fromkeys(circuit for topology in topologies for circuit in topology.circuits))
    return _spread(circuits, [1.0] * len(circuits), ports) if len(circuits) <= ports else None


def _spread(circuits: list[Circuit], loads: list[float], ports: int) -> Topology:
    """Give each circuit a port, and each spare port to the circuit that is then the busiest."""
    copies = [1] * len(circuits)
    for _ in range(ports - len(circuits)):
        copies[max(range(len(circuits)), key=lambda c: loads[c] / copies[c])] += 1
    return Topology(tuple(c for c, count in zip(circuits, copies, strict=True) for _ in range(count)))
