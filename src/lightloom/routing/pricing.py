"""The best routes of one step over one topology, trading the longest route against the busiest link.

What is solved depends only on the step's pattern, the topology and a hop limit. It is remembered, so each
is priced once for all sizes and delays.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Routes
from lightloom.model.step import Step
from lightloom.routing.concurrent_flow import Paths, Problem, least_congestion
from lightloom.routing.topology import UNREACHABLE, Graph, Topology, hops_between

FULL_EFFORT = 2.0**28  # link visits, about a second
CALL_EFFORT = 20_000  # what Python adds to each solve, in the same unit
SEARCH_GAP, FINAL_GAP = 3e-3, 1e-9
_TINY_LINKS = 32  # up to here, the final gap costs no more than the other
_MEMORY_BYTES = 400e6


@dataclass(frozen=True, slots=True)
class Routed:
    routes: Routes
    hops: int
    busiest_bytes: float

    def seconds(self, fabric: Fabric, share: float = 1.0) -> float:
        return fabric.phase_s(self.hops, share * self.busiest_bytes)


class _Point(NamedTuple):
    """The least load within a hop limit. Loads are in units of the step's largest transfer."""

    routes: Routes
    hops: int
    load: float
    floor: float  # on the load at any limit
    spent: int


def route_step(step: Step, circuits: ArrayLike, fabric: Fabric) -> Routed | None:
    """Route over circuits [port, sender] -> receiver. None where some transfer has no path."""
    return price(step, Topology.from_receivers(circuits).graph, fabric)[0]


def price(
    step: Step, graph: Graph, fabric: Fabric, effort: float = FULL_EFFORT, gap: float = SEARCH_GAP
) -> tuple[Routed | None, float]:
    """The best routes found within `effort`, and the effort that they take when nothing is remembered."""
    if not len(step.src):
        return Routed(Routes(1, np.zeros(1, np.int32), np.zeros(0, np.int16), np.zeros(0)), 0, 0.0), 0
    frontier = _memory.frontier(step, graph, effort, gap)
    if frontier.least_hops == UNREACHABLE:
        return None, CALL_EFFORT
    point, spent = frontier.best(fabric.hop_s, step.peak_bytes / fabric.bytes_per_s)
    return Routed(point.routes, point.hops, point.load * step.peak_bytes), spent


def forget() -> None:
    """Drop every remembered price."""
    _memory.clear()


class _Frontier:
    """Load against hop limit for one pattern on one graph, solved only at the limits that are asked for."""

    def __init__(self, step: Step, graph: Graph, effort: float, gap: float) -> None:
        self.step, self.graph = step, graph
        self.period = math.lcm(step.period, len(graph.offset))
        self.tiny = self.period * graph.offset.shape[1] <= _TINY_LINKS
        self.gap, self.effort = (FINAL_GAP, min(effort, 2e7)) if self.tiny else (gap, effort)
        self.points: dict[int, _Point] = {}
        self.least_hops, volume = reach(graph.distance, step.period, step.src, step.dst, step.size_bytes)
        self.floor = max(volume / step.peak_bytes, step.port_load) / max(graph.most_ports, 1)

    def best(self, hop_s: float, load_s: float) -> tuple[_Point, float]:
        """Branch and bound over hop limits. The probes never depend on what is already remembered."""
        least, most = self.least_hops, self.step.nodes - 1
        best = point = self._solve(least)
        floor, spent, best_s = (
            max(self.floor, point.floor),
            point.spent,
            hop_s * point.hops + load_s * point.load,
        )
        # Each span of limits not yet tried is (lowest, highest, a floor on the load there).
        spans = [(least + 1, most, 0.0)]
        while spent < self.effort:
            hopes = [(hop_s * s[0] + load_s * max(s[2], floor), s) for s in spans if s[0] <= s[1]]
            hope_s, (low, high, span_floor) = min(hopes, default=(math.inf, spans[0]))
            if hope_s >= best_s * (1 - 1.5 * self.gap):
                break
            limit = (
                (low + high) // 2 if high < most else most if self.tiny else min(most, 2 * low - least - 1)
            )
            point = self._solve(limit)
            floor, spent = max(floor, point.floor), spent + point.spent
            if (point_s := hop_s * point.hops + load_s * point.load) < best_s:
                best, best_s = point, point_s
            spans.remove((low, high, span_floor))
            spans += [(low, point.hops - 1, point.load), (limit + 1, high, span_floor)]
        return best, spent

    def _solve(self, limit: int) -> _Point:
        if limit not in self.points:
            src, dst, size_bytes = self.step.transfers(self.period)
            copies = self.period // len(self.graph.offset)
            offset, capacity = self.graph.offset, self.graph.capacity
            if copies > 1:
                offset, capacity = np.tile(offset, (copies, 1)), np.tile(capacity, (copies, 1))
            problem = (
                offset,
                capacity.ravel(),
                self.graph.distance,
                src,
                dst,
                size_bytes / self.step.peak_bytes,
            )
            start, path, split, hops, load, floor, spent = _route(problem, limit, self.gap, self.effort / 2)
            routes = Routes(self.period, start, path, split)
            self.points[limit] = _Point(routes, hops, load, floor, spent + CALL_EFFORT)
            _memory.held_bytes += 1000 + start.nbytes + path.nbytes + split.nbytes
        return self.points[limit]


class _Memory:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.frontiers: dict[tuple[bytes, bytes, float, float], _Frontier] = {}
        self.graphs: set[Graph] = set()
        self.held_bytes = 0

    def frontier(self, step: Step, graph: Graph, effort: float, gap: float) -> _Frontier:
        if self.held_bytes > _MEMORY_BYTES:
            self.clear()
        key = (step.pattern, graph.key, effort, gap)
        if (found := self.frontiers.get(key)) is None:
            found = self.frontiers[key] = _Frontier(step, graph, effort, gap)
            self.held_bytes += 1000 + (0 if graph in self.graphs else graph.distance.nbytes)
            self.graphs.add(graph)
        return found


_memory = _Memory()


@kernel
def reach(distance: Ints, period: int, src: Ints, dst: Ints, size: Floats) -> tuple[int, float]:
    """Over shortest paths: the most hops of any transfer, and the mean over nodes of size x hops."""
    nodes, senders = distance.shape[1], period
    while senders % len(distance):
        senders += period
    most, volume = 0, 0.0
    for shift in range(0, senders, period):
        for t in range(len(src)):
            target = dst[t] + shift
            hops = hops_between(distance, src[t] + shift, target - nodes if target >= nodes else target)
            most, volume = max(most, hops), volume + size[t] * hops
    return most, volume / senders


@kernel
def _route(
    problem: Problem, limit: int, gap: float, effort: float
) -> tuple[Ints, Ints, Floats, int, float, float, int]:
    paths, floor, spent = least_congestion(problem, limit, gap, effort)
    start, path, split, hops, load = _as_routes(problem, paths)
    return start, path, split, hops, load, floor, spent


@kernel
def _as_routes(problem: Problem, paths: Paths) -> tuple[Ints, Ints, Floats, int, float]:
    """Spell the paths as nodes, without those that carry next to nothing, and measure what is left."""
    offset, capacity, distance, src, _, demand = problem
    first, link_start, links, flow = paths
    start, split = np.zeros(len(flow) + 1, np.int32), np.empty(len(flow))
    path, load = np.empty(len(links) + len(flow), np.int16), np.zeros(len(capacity))
    slots, route, hops, busiest = offset.shape[1], 0, 0, 0.0
    for t in range(len(src)):
        kept = 0.0
        for p in range(first[t], first[t + 1]):
            kept += flow[p] if flow[p] > 1e-7 * demand[t] else 0.0
        for p in range(first[t], first[t + 1]):
            if flow[p] <= 1e-7 * demand[t]:
                continue
            at, split[route] = start[route], flow[p] / kept
            path[at] = src[t]
            for link in links[link_start[p] : link_start[p + 1]]:
                path[at + 1] = (path[at] + offset[link // slots, link % slots]) % distance.shape[1]
                load[link] += split[route] * demand[t] / capacity[link]
                busiest, at = max(busiest, load[link]), at + 1
            hops, start[route + 1] = max(hops, at - start[route]), at + 1
            route += 1
    return start[: route + 1], path[: start[route]], split[:route], hops, busiest
