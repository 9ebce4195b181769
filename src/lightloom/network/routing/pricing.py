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
from lightloom.network.routing.concurrent_flow import PathFlows, Problem, least_congestion
from lightloom.network.routing.topology import UNREACHABLE, CircuitGraph, Topology, hops_between

FULL_EFFORT = 2.0**28  # link visits, about a second
CALL_EFFORT = 20_000  # what Python adds to each solve, in the same unit
_TINY_LINKS = 32  # problems with no more classes of link are solved to the end
_TINY_GAP, _GAP, _ROUGH_GAP = 1e-9, 3e-3, 0.05
_MEMORY_BYTES = 400e6


@dataclass(frozen=True, slots=True)
class Routed:
    routes: Routes
    hops: int
    busiest_bytes: float
    latency_s: float | None = None  # of the slowest route, where links differ

    def delay_s(self, fabric: Fabric) -> float:
        return self.hops * fabric.hop_s if self.latency_s is None else self.latency_s

    def seconds(self, fabric: Fabric, share: float = 1.0) -> float:
        return self.delay_s(fabric) + share * self.busiest_bytes / fabric.bytes_per_s


class _Point(NamedTuple):
    """The least load found within a hop limit. Loads are in units of the step's largest transfer."""

    routes: Routes
    hops: int
    load: float
    bound: float  # on the load within the limit
    floor: float  # on the load at any limit
    spent: int


def route_step(step: Step, circuits: ArrayLike, fabric: Fabric) -> Routed | None:
    """Route over circuits [port, sender] -> receiver. None where some transfer has no path."""
    return price(step, Topology.from_receivers(circuits).graph, fabric)[0]


def price(
    step: Step, graph: CircuitGraph, fabric: Fabric, effort: float = FULL_EFFORT
) -> tuple[Routed | None, float]:
    """The best routes found within `effort`, and the effort that they take when nothing is remembered."""
    if not len(step.src):
        return Routed(Routes(1, np.zeros(1, np.int32), np.zeros(0, np.int16), np.zeros(0)), 0, 0.0), 0
    frontier = _cache.frontier(step, graph, effort, _GAP)
    if frontier.least_hops == UNREACHABLE:
        return None, CALL_EFFORT
    point, _, spent = frontier.best(fabric.hop_s, step.peak_bytes / fabric.bytes_per_s)
    return Routed(point.routes, point.hops, point.load * step.peak_bytes), spent


def screen(step: Step, graph: CircuitGraph, fabric: Fabric, effort: float) -> tuple[float, float]:
    """A lower bound on the price in seconds, from a rough solve; and the effort that it takes."""
    if not len(step.src) or _is_tiny(step, graph):
        return 0.0, 0
    frontier = _cache.frontier(step, graph, effort / 4, _ROUGH_GAP)
    if frontier.least_hops == UNREACHABLE:
        return math.inf, CALL_EFFORT
    return frontier.best(fabric.hop_s, step.peak_bytes / fabric.bytes_per_s)[1:]


def least_s(step: Step, graph: CircuitGraph, fabric: Fabric, effort: float) -> float:
    """A lower bound on the price in seconds, as tight as `price` itself can prove."""
    if not len(step.src):
        return 0.0
    return _cache.frontier(step, graph, effort, _GAP).best(
        fabric.hop_s, step.peak_bytes / fabric.bytes_per_s
    )[1]


def _is_tiny(step: Step, graph: CircuitGraph) -> bool:
    return math.lcm(step.period, len(graph.offset)) * graph.offset.shape[1] <= _TINY_LINKS


def forget() -> None:
    """Drop every remembered price."""
    _cache.clear()


class _Frontier:
    """Load against hop limit for one pattern on one graph, solved only at the limits that are asked for."""

    def __init__(self, step: Step, graph: CircuitGraph, effort: float, gap: float) -> None:
        self.step, self.graph, self.tiny = step, graph, _is_tiny(step, graph)
        self.gap, self.effort = (_TINY_GAP, min(effort, 2e7)) if self.tiny else (gap, effort)
        self.points: dict[int, _Point] = {}
        self.least_hops, volume = reach(graph.distance, step.period, step.src, step.dst, step.size_bytes)
        self.floor = max(volume / step.peak_bytes, step.port_load) / max(graph.most_ports, 1)

    def best(self, hop_s: float, load_s: float) -> tuple[_Point, float, float]:
        """Branch and bound over hop limits: the best point, a bound on its seconds, and the effort.

        The probes never depend on what is already remembered.
        """
        least, most = self.least_hops, self.step.nodes - 1
        floor, spent, best_s, bound_s = self.floor, 0, math.inf, math.inf
        spans = [(least, most, 0.0)]  # limits not yet tried: lowest, highest, and a floor on the load there
        while spans:
            hope_s, (low, high, span_floor) = min(
                (hop_s * s[0] + load_s * max(s[2], floor), s) for s in spans
            )
            if hope_s >= best_s * (1 - 1.5 * self.gap) or spent >= self.effort:
                bound_s = min(bound_s, hope_s)
                break
            point = self._solve(limit := self._probe(low, high))
            floor, spent = max(floor, point.floor), spent + point.spent
            bound_s = min(bound_s, hop_s * max(low, point.hops) + load_s * max(floor, point.bound))
            if (point_s := hop_s * point.hops + load_s * point.load) < best_s:
                best, best_s = point, point_s
            spans.remove((low, high, span_floor))
            spans += [
                s for s in ((low, point.hops - 1, point.bound), (limit + 1, high, span_floor)) if s[0] <= s[1]
            ]
        return best, bound_s, spent

    def _probe(self, low: int, high: int) -> int:
        """Halve a closed span. Long limits are dear on a large problem, so there they are approached."""
        if low == self.least_hops:
            return low
        if high < self.step.nodes - 1:
            return (low + high) // 2
        return high if self.tiny else min(high, 2 * low - self.least_hops - 1)

    def _solve(self, limit: int) -> _Point:
        if limit not in self.points:
            offset, capacity = self.graph.offset, self.graph.capacity
            period = math.lcm(self.step.period, len(offset))
            if (copies := period // len(offset)) > 1:
                offset, capacity = np.tile(offset, (copies, 1)), np.tile(capacity, (copies, 1))
            src, dst, size_bytes = self.step.transfers(period)
            demand = size_bytes / self.step.peak_bytes
            problem = (offset, capacity.ravel(), self.graph.toward, src, dst, demand)
            paths, bound, floor, spent = least_congestion(problem, limit, self.gap, self.effort / 2)
            start, path, split, hops, load = _as_routes(problem, paths)
            routes = Routes(period, start, path, split)
            self.points[limit] = _Point(routes, hops, load, bound, floor, spent + CALL_EFFORT)
            _cache.held_bytes += 1000 + start.nbytes + path.nbytes + split.nbytes
        return self.points[limit]


class _PriceCache:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.frontiers: dict[tuple[bytes, bytes, float, float], _Frontier] = {}
        self.graphs: set[CircuitGraph] = set()
        self.held_bytes = 0

    def frontier(self, step: Step, graph: CircuitGraph, effort: float, gap: float) -> _Frontier:
        if self.held_bytes > _MEMORY_BYTES:
            self.clear()
        key = (step.pattern, graph.key, effort, gap)
        if (found := self.frontiers.get(key)) is None:
            found = self.frontiers[key] = _Frontier(step, graph, effort, gap)
            self.held_bytes += 1000 + (0 if graph in self.graphs else 2 * graph.distance.nbytes)
            self.graphs.add(graph)
        return found


_cache = _PriceCache()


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
def _as_routes(problem: Problem, paths: PathFlows) -> tuple[Ints, Ints, Floats, int, float]:
    """Spell the paths as nodes, without those that carry next to nothing, and measure what is left."""
    offset, capacity, toward, src, _, demand = problem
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
                path[at + 1] = (path[at] + offset[link // slots, link % slots]) % len(toward)
                load[link] += split[route] * demand[t] / capacity[link]
                busiest, at = max(busiest, load[link]), at + 1
            hops, start[route + 1] = max(hops, at - start[route]), at + 1
            route += 1
    return start[: route + 1], path[: start[route]], split[:route], hops, busiest
