"""Families of candidate topologies that need no search."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.kernel import kernel
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.step import Step
from lightloom.network.routing.topology import Circuit, Topology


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
    """Share links, at most `count` of them at any node, among matchings: [count, nodes] receivers."""
    receivers = np.full((count, nodes), NO_RECEIVER)
    receivers[_colours(nodes, np.array(src, np.int64), np.array(dst, np.int64), count), src] = dst
    return receivers


@kernel
def _colours(nodes: int, src: Ints, dst: Ints, count: int) -> Ints:
    """A colour for each link, distinct at every sender and receiver, as in the proof of Konig's theorem."""
    leaving, entering = np.full((nodes, count), -1), np.full((nodes, count), -1)
    colour, chain = np.zeros(len(src), np.int64), np.empty(2 * nodes, np.int64)
    for link in range(len(src)):
        free = other = length = 0
        while leaving[src[link], free] >= 0:
            free += 1
        while entering[dst[link], other] >= 0:
            other += 1
        # Swapping the two colours along the chain from the receiver frees the first at both ends.
        at = entering[dst[link], free]
        while at >= 0:
            chain[length] = at
            at = entering[dst[at], free] if length % 2 else leaving[src[at], other]
            length += 1
        for at in chain[:length]:
            leaving[src[at], colour[at]] = entering[dst[at], colour[at]] = -1
        for at in chain[:length]:
            colour[at] = free + other - colour[at]
            leaving[src[at], colour[at]] = entering[dst[at], colour[at]] = at
        colour[link] = free
        leaving[src[link], free] = entering[dst[link], free] = link
    return colour


def own_pairs(step: Step, ports: int) -> Topology | None:
    """A link for each of the step's transfers, on all ports. None where they do not fit."""
    if not 0 < step.fan <= ports:
        return None
    colour = _colours(step.period, step.src, step.dst % step.period, step.fan)
    offsets, loads = np.zeros((step.fan, step.period), np.int64), np.zeros(step.fan)
    offsets[colour, step.src] = (step.dst - step.src) % step.nodes
    np.maximum.at(loads, colour, step.size_bytes)
    return _spread([Circuit.repeating(step.nodes, row) for row in offsets], loads.tolist(), ports)


def covering_shifts(step: Step, ports: int) -> Topology | None:
    """The circulant on the offsets that the step uses. None where they are more than the ports."""
    if not 0 < step.fan <= ports:
        return None
    offsets, which = np.unique((step.dst - step.src) % step.nodes, return_inverse=True)
    if len(offsets) > ports:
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
