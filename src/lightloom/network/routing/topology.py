"""A fixed set of circuits, kept once per symmetry class."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel, lean_kernel
from lightloom.model.plan import NO_RECEIVER

UNREACHABLE = 30_000


@dataclass(frozen=True)
class Circuit:
    """A matching. Node u sends to `u + offsets[u % period]`; an offset of 0 means no receiver."""

    nodes: int
    offsets: tuple[int, ...]

    @classmethod
    def shift(cls, nodes: int, stride: int) -> Self:
        return cls(nodes, (int(stride) % nodes,))

    @classmethod
    def from_receivers(cls, receivers: ArrayLike) -> Self:
        receiver = np.asarray(receivers, np.int64)
        nodes = len(receiver)
        return cls.repeating(
            nodes, np.where(receiver == NO_RECEIVER, 0, (receiver - np.arange(nodes)) % nodes)
        )

    @classmethod
    def repeating(cls, nodes: int, offsets: Ints) -> Self:
        """From the offsets of the first nodes, cut to their shortest period."""
        listed = tuple(offsets.tolist())
        periods = (p for p in range(1, len(listed) + 1) if len(listed) % p == 0)
        return cls(nodes, listed[: next(p for p in periods if listed[p:] == listed[:-p])])

    @cached_property
    def receivers(self) -> Ints:
        offsets = np.tile(self.offsets, self.nodes // len(self.offsets))
        return np.where(offsets == 0, NO_RECEIVER, (np.arange(self.nodes) + offsets) % self.nodes)

    @cached_property
    def _hash(self) -> int:
        return hash((self.nodes, self.offsets))

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True)
class Topology:
    """One circuit for each port in use."""

    circuits: tuple[Circuit, ...]

    @classmethod
    def circulant(cls, nodes: int, strides: Iterable[int]) -> Self:
        return cls(tuple(Circuit.shift(nodes, stride) for stride in strides))

    @classmethod
    def from_receivers(cls, receivers: ArrayLike) -> Self:
        return cls(tuple(map(Circuit.from_receivers, np.asarray(receivers))))

    @property
    def nodes(self) -> int:
        return self.circuits[0].nodes

    @cached_property
    def period(self) -> int:
        return math.lcm(*(len(circuit.offsets) for circuit in self.circuits))

    @property
    def graph(self) -> "CircuitGraph":
        return (_small_graph if self.period * self.nodes <= 2**14 else _large_graph)(self)


@dataclass(frozen=True, eq=False)
class CircuitGraph:
    """The links out of the first `period` nodes, with parallel links merged."""

    offset: Ints  # [period, slot]; 0 marks an empty slot
    capacity: Floats  # [period, slot], in ports
    distance: Ints  # [period, nodes], in hops
    most_ports: float  # the most links that one node sends or receives on

    @cached_property
    def toward(self) -> Ints:
        """`distance` as [nodes, period]."""
        return self.distance.T.copy()

    @cached_property
    def key(self) -> bytes:
        """Equal for topologies that differ only in which port holds which link."""
        return repr(self.distance.shape).encode() + self.offset.tobytes() + self.capacity.tobytes()


def weighted_graph(nodes: int, src: Ints, dst: Ints, capacity: Floats) -> CircuitGraph:
    """A graph with no symmetry, from distinct links that are sorted by sender."""
    slot = np.arange(len(src)) - np.searchsorted(src, src)
    shape = (nodes, int(slot.max(initial=0)) + 1)
    offset, capacities = np.zeros(shape, np.int64), np.zeros(shape)
    offset[src, slot], capacities[src, slot] = (dst - src) % nodes, capacity
    most = max(np.bincount(end, capacity, 1).max() for end in (src, dst))
    return CircuitGraph(offset, capacities, _distances(offset, nodes), float(most))


def _graph(topology: Topology) -> CircuitGraph:
    offsets = np.array([c.offsets * (topology.period // len(c.offsets)) for c in topology.circuits], np.int64)
    offset, capacity, most_ports = _merge_parallel_links(offsets)
    return CircuitGraph(offset, capacity, _distances(offset, topology.nodes), most_ports)


_small_graph, _large_graph = lru_cache(2**14)(_graph), lru_cache(16)(_graph)


@lean_kernel
def hops_between(distance: Ints, source: int, target: int) -> int:
    period, nodes = distance.shape
    first = 0 if period == 1 else source if period == nodes else source % period
    shifted = target - (source - first)
    return distance[first, shifted + nodes if shifted < 0 else shifted]


@lean_kernel
def fill_distances(offset: Ints, source: int, distance: Ints, queue: Ints) -> None:
    """Breadth-first search from one node, into `distance`."""
    period, nodes = len(offset), len(distance)
    for node in range(nodes):
        distance[node] = UNREACHABLE
    distance[source], queue[0] = 0, source
    head, tail = 0, 1
    while head < tail < nodes:
        node = queue[head]
        head += 1
        row = 0 if period == 1 else node if period == nodes else node % period
        for slot in range(offset.shape[1]):
            onward = node + offset[row, slot]
            onward -= nodes if onward >= nodes else 0
            if distance[onward] == UNREACHABLE:
                distance[onward], queue[tail] = distance[node] + 1, onward
                tail += 1


@kernel
def _distances(offset: Ints, nodes: int) -> Ints:
    distance, queue = np.empty((len(offset), nodes), np.int16), np.empty(nodes, np.int64)
    for source in range(len(offset)):
        fill_distances(offset, source, distance[source], queue)
    return distance


@kernel
def _merge_parallel_links(offsets: Ints) -> tuple[Ints, Floats, float]:
    """Turn [port, node] offsets into each node's distinct offsets, largest first, and their counts."""
    ports, period = offsets.shape
    offset, capacity = np.zeros((period, ports), np.int64), np.zeros((period, ports))
    sent, received, slots, most = np.zeros(period), np.zeros(period), 1, 0.0
    for node in range(period):
        for slot in range(ports):
            for port in range(ports):
                if slot == 0 or offsets[port, node] < offset[node, slot - 1]:
                    offset[node, slot] = max(offset[node, slot], offsets[port, node])
            if offset[node, slot] == 0:
                break
            for port in range(ports):
                capacity[node, slot] += offsets[port, node] == offset[node, slot]
            head, slots = (node + offset[node, slot]) % period, max(slots, slot + 1)
            sent[node] += capacity[node, slot]
            received[head] += capacity[node, slot]
            most = max(most, sent[node], received[head])
    return offset[:, :slots].copy(), capacity[:, :slots].copy(), most
