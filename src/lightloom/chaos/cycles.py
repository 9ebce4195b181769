"""Cyclic buffer dependencies: links that can wait for one another under PFC, found from the routes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, shortest_path

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.chaos.fabrics import part_of
from lightloom.model.graph import LinkGraph

MAX_ROUTES = 2e7  # links times destinations
MAX_WORK = 5e9  # that, times the cases
_LEAST_ROUTES = 2e4  # what a case costs however small it is


@dataclass(frozen=True, slots=True)
class BufferCycle:
    failed: tuple[str, ...]  # cables; none if the healthy fabric has the cycle
    cycle: tuple[str, ...]  # links, each waiting for the next


@dataclass(frozen=True, slots=True)
class CycleSearch:
    fabric: str  # its description
    cases: int
    found: tuple[BufferCycle, ...]  # none of them includes the failures of another


def find_cycle(waiting: Ints, awaited: Ints, links: int) -> list[int]:
    """A shortest cycle through some link of the graph with these edges, or nothing."""
    graph = csr_array((np.ones(len(waiting), bool), (waiting, awaited)), shape=(links, links))
    _, component = connected_components(graph, connection="strong")
    inside = np.flatnonzero(component[waiting] == component[awaited])
    if not len(inside):
        return []
    first, cycle = int(awaited[inside[0]]), [int(waiting[inside[0]])]
    _, before = shortest_path(graph, unweighted=True, indices=first, return_predecessors=True)
    while cycle[-1] != first:
        cycle.append(int(before[cycle[-1]]))
    return cycle[::-1]


def cluster_cycles(whole: LinkGraph, failures: int) -> CycleSearch:
    """In a cluster's whole network or, if that is too large, in the part that experiments run on."""
    try:
        return find_cycles(replace(whole, description=f"all of the cluster's {whole.description}"), failures)
    except InputError:
        return find_cycles(part_of(whole, 64), failures)


def find_cycles(network: LinkGraph, failures: int) -> CycleSearch:
    """Try every set of up to `failures` failed cables, none included, under shortest-path routing."""
    routing = _Routing(network)
    cases = sum(comb(len(routing.cables), size) for size in range(failures + 1))
    if cases * max(len(routing.links) * len(routing.edges), _LEAST_ROUTES) > MAX_WORK:
        raise InputError(
            f"--failures: {failures} gives {cases:,} cases, too many for this fabric. Give fewer."
        )
    found: dict[tuple[int, ...], BufferCycle] = {}
    for failed in progress(_sets(len(routing.cables), failures), "Looking for cycles", cases):
        known = any(part in found for size in range(len(failed)) for part in combinations(failed, size))
        if not known and (cycle := routing.cycle(failed)):
            names = (network.link_name(routing.links[routing.cables[c]]).replace(">", "-") for c in failed)
            found[failed] = BufferCycle(tuple(names), tuple(map(network.link_name, routing.links[cycle])))
    return CycleSearch(network.description, cases, tuple(found.values()))


def _sets(cables: int, most: int) -> Iterator[tuple[int, ...]]:
    return (chosen for size in range(most + 1) for chosen in combinations(range(cables), size))


class _Routing:
    """Only the links between nodes that forward can be in a cycle. Traffic enters and leaves at `edges`."""

    def __init__(self, network: LinkGraph) -> None:
        forwards = network.ranks_forward | (np.arange(len(network.names)) >= network.ranks)
        number = np.cumsum(forwards) - 1
        self.nodes = int(forwards.sum())
        self.links = np.flatnonzero(forwards[network.src] & forwards[network.dst])
        self.src, self.dst = number[network.src[self.links]], number[network.dst[self.links]]
        ranks = np.arange(network.ranks)
        entry = ranks if network.ranks_forward else network.dst[network.src < network.ranks]
        self.edges = np.unique(number[entry[forwards[entry]]])
        if len(self.links) * len(self.edges) > MAX_ROUTES:
            raise InputError(f"{network.description}: is too large to search for cycles. Give a part of it.")
        ends = np.sort([self.src, self.dst], axis=0)
        _, self.cables, self.cable_of = np.unique(
            np.vstack([ends, network.port[self.links]]), axis=1, return_index=True, return_inverse=True
        )
        enters, leaves = (
            csr_array((np.ones(len(end)), (np.arange(len(end)), end)), shape=(len(end), self.nodes))
            for end in (self.dst, self.src)
        )
        self.before, self.after = (enters @ leaves.T).nonzero()
        self._healthy_hops = self._hops(np.ones(len(self.links), bool), self.edges)
        self._healthy_nearer = self._nearer(self._healthy_hops)
        self._choices = leaves.T @ self._healthy_nearer

    def cycle(self, failed: tuple[int, ...]) -> list[int]:
        """Failures that lengthen no route leave a part of the healthy routes, so add no cycle."""
        up = ~np.isin(self.cable_of, failed)
        if failed and not self._lengthens(up):
            return []
        used = self._used(up)
        turns = (used[self.before] & used[self.after]).any(axis=1)
        return find_cycle(self.before[turns], self.after[turns], len(self.src))

    def _lengthens(self, up: Bools) -> bool:
        """Only a destination to which some node has lost all its next hops can be further away."""
        senders = self.src[~up]
        lost = (senders[:, None] == senders).astype(int) @ self._healthy_nearer[~up]
        touched = ((lost > 0) & (lost == self._choices[senders])).any(axis=0)
        if not touched.any():
            return False
        hops = self._hops(up, self.edges[touched])[self.edges]
        return bool((np.isfinite(hops) & (hops > self._healthy_hops[self.edges][:, touched])).any())

    def _hops(self, up: Bools, targets: Ints) -> Floats:
        """[node, target]"""
        towards = csr_array((np.ones(up.sum()), (self.dst[up], self.src[up])), shape=(self.nodes, self.nodes))
        return shortest_path(towards, method="D", unweighted=True, indices=targets).T

    def _nearer(self, hops: Floats) -> Bools:
        return np.isfinite(hops[self.src]) & (hops[self.dst] + 1 == hops[self.src])

    def _used(self, up: Bools) -> NDArray[np.uint8]:
        """[link, bits]: the destinations whose traffic may take each link."""
        hops = self._hops(up, self.edges)
        nearer = up[:, None] & self._nearer(hops)
        reached = np.zeros(hops.shape, bool)
        reached[self.edges] = True
        for distance in range(int(np.max(hops, where=np.isfinite(hops), initial=0)), 0, -1):
            link, target = np.nonzero(nearer & reached[self.src] & (hops[self.src] == distance))
            reached[self.dst[link], target] = True
        return np.packbits(nearer & reached[self.src], axis=1)
