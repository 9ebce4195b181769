"""Harvest's dynamic program: split the steps into intervals, each on one topology.

Every (step, topology) starts at an optimistic cost, from distances alone. Only those on the cheapest path
are priced, until that path is all priced, so most flow problems are never solved.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.planning.ports import Ports
from lightloom.routing.pricing import FULL_EFFORT, Routed, price, reach
from lightloom.routing.topology import UNREACHABLE, Topology

_TIE = 1 - 1e-9


@dataclass(frozen=True)
class Split:
    """A topology for every step of a schedule, with its routes."""

    schedule: Schedule
    time_s: float
    topologies: list[Topology]
    routed: list[Routed]


def effort_per_step(schedule: Schedule) -> float:
    """An even share of the effort, rounded so that similar schedules share their prices."""
    patterns = len({step.pattern for step in schedule.steps})
    return FULL_EFFORT / 4 ** math.ceil(math.log(max(patterns, 4), 4))


class CostTable:
    """The cost of each distinct step of some schedules on each candidate topology."""

    def __init__(self, schedules: Sequence[Schedule], fabric: Fabric, ports: Ports) -> None:
        self.schedules, self.fabric, self.ports = schedules, fabric, ports
        self.steps: list[Step] = []
        self.efforts: list[float] = []
        self._rows: dict[tuple[bytes, float], int] = {}
        self.runs = [self._runs_of(schedule) for schedule in schedules]
        self.patterns = list({step.pattern: step for step in self.steps}.values())
        self.topologies: list[Topology] = []
        self._columns: dict[Topology, int] = {}
        self.cost_s = np.empty((len(self.steps), 0))
        self.routed: dict[tuple[int, int], Routed | None] = {}

    def add(self, topologies: Iterable[Topology | None]) -> Ints:
        """The columns of these topologies, made where they are new."""
        wanted = [topology for topology in dict.fromkeys(topologies) if topology]
        if fresh := [topology for topology in wanted if topology not in self._columns]:
            self._columns |= {topology: len(self.topologies) + i for i, topology in enumerate(fresh)}
            self.topologies += fresh
            self.cost_s = np.hstack((self.cost_s, self._optimistic_s(fresh)))
        return np.array([self._columns[topology] for topology in wanted], np.int64)

    def search(
        self, columns: Ints, reconfig_s: float, budget: float, *, below_s: float = math.inf, keep: int = 1
    ) -> list[Split]:
        """The best split of each of the `keep` fastest schedules, if it takes less than `below_s`.

        Once `budget` effort is spent, the search settles for the best that it has priced.
        """
        first_s = np.array(
            [0.0 if self.ports.holds(self.topologies[c]) else self.fabric.reconfig_s for c in columns]
        )
        found: dict[int, Split] = {}
        queue, spent, goal_s = [(0.0, index) for index in range(len(self.schedules))], 0.0, below_s
        while queue and (spent < budget or (not found and goal_s == math.inf)):
            hope_s, index = heapq.heappop(queue)
            if hope_s >= goal_s * _TIE:
                break
            rows, counts = self.runs[index]
            path, time_s = self._cheapest(self.cost_s, index, columns, first_s, reconfig_s)
            spent += len(rows) * len(columns)
            if time_s >= goal_s * _TIE:
                continue
            if not queue or time_s <= queue[0][0]:
                priced_s, effort = self._price_path(rows, counts, path, time_s, goal_s)
                spent += effort
                if priced_s < min(goal_s, found[index].time_s if index in found else math.inf):
                    found[index] = self._split(index, path, priced_s)
                    if len(found) >= keep:
                        goal_s = sorted(split.time_s for split in found.values())[keep - 1]
                if index in found and found[index].time_s * _TIE <= time_s:
                    continue
            heapq.heappush(queue, (time_s, index))
        if spent >= budget and found:
            known_s = np.full(self.cost_s.shape, np.inf)
            cells = tuple(np.array(list(self.routed)).T)
            known_s[cells] = self.cost_s[cells]
            for index in found:
                found[index] = self._split(
                    index, *self._cheapest(known_s, index, columns, first_s, reconfig_s)
                )
        return sorted(found.values(), key=lambda split: split.time_s)[:keep]

    def _cheapest(
        self, cost_s: Floats, index: int, columns: Ints, first_s: Floats, reconfig_s: float
    ) -> tuple[Ints, float]:
        rows, counts = self.runs[index]
        time_s, path = cheapest_path(cost_s, rows, counts, columns, first_s, reconfig_s)
        return path, time_s + self.fabric.startup_s * len(self.schedules[index].steps)

    def _runs_of(self, schedule: Schedule) -> tuple[Ints, Ints]:
        """Rows, and how often each repeats. Changing topology between equal steps never pays."""
        effort, rows = effort_per_step(schedule), []
        for step in schedule.steps:
            row = self._rows.setdefault((step.pattern, step.peak_bytes), len(self.steps))
            if row == len(self.steps):
                self.steps.append(step)
                self.efforts.append(effort)
            rows.append(row)
        runs = np.array([(row, len(list(run))) for row, run in groupby(rows)], np.int64).reshape(-1, 2)
        return runs[:, 0].copy(), runs[:, 1].copy()

    def _optimistic_s(self, topologies: list[Topology]) -> Floats:
        patterns = self.patterns
        batch = (
            np.array([step.period for step in patterns]),
            np.cumsum([0, *(len(step.src) for step in patterns)]),
            np.concatenate([step.src for step in patterns]),
            np.concatenate([step.dst for step in patterns]),
            np.concatenate([step.size_bytes / (step.peak_bytes or 1) for step in patterns]),
        )
        hops, volume = np.empty((2, len(topologies), len(patterns)))
        for i, topology in enumerate(topologies):
            _reach_all(topology.graph.distance, *batch, hops[i], volume[i])
        load = np.maximum(volume, [step.port_load for step in patterns]) / self.fabric.ports
        number = {step.pattern: i for i, step in enumerate(patterns)}
        of_row = [number[step.pattern] for step in self.steps]
        peak_s = np.array([step.peak_bytes for step in self.steps]) / self.fabric.bytes_per_s
        hops_s = np.where(hops < UNREACHABLE, hops * self.fabric.hop_s, np.inf)
        return (hops_s[:, of_row] + load[:, of_row] * peak_s).T

    def _price_path(
        self, rows: Ints, counts: Ints, path: Ints, time_s: float, goal_s: float
    ) -> tuple[float, float]:
        """Price the path until it is known to miss the goal. Returns its time and the effort spent."""
        spent, before = 0.0, self.cost_s[rows, path]
        cells = zip(rows.tolist(), path.tolist(), counts.tolist(), before.tolist(), strict=True)
        for row, column, count, before_s in (
            progress(cells, "Routing steps", len(rows)) if len(rows) > 99 else cells
        ):
            if (row, column) not in self.routed:
                graph = self.ports.repaired(self.topologies[column]).graph
                routed, effort = price(self.steps[row], graph, self.fabric, self.efforts[row])
                self.routed[row, column], spent = routed, spent + effort
                self.cost_s[row, column] = routed.seconds(self.fabric) if routed else np.inf
            time_s += count * (self.cost_s[row, column] - before_s)
            if time_s >= goal_s:
                break
        return time_s, spent

    def _split(self, index: int, path: Ints, time_s: float) -> Split:
        rows, counts = self.runs[index]
        cells = list(zip(np.repeat(rows, counts).tolist(), np.repeat(path, counts).tolist(), strict=True))
        routed = [priced for cell in cells if (priced := self.routed[cell])]
        return Split(self.schedules[index], time_s, [self.topologies[column] for _, column in cells], routed)


@kernel
def _reach_all(
    distance: Ints,
    period: Ints,
    start: Ints,
    src: Ints,
    dst: Ints,
    size: Floats,
    hops: Floats,
    volume: Floats,
) -> None:
    for i in range(len(period)):
        first, end = start[i], start[i + 1]
        hops[i], volume[i] = reach(distance, period[i], src[first:end], dst[first:end], size[first:end])


@kernel
def cheapest_path(
    cost_s: Floats, rows: Ints, counts: Ints, columns: Ints, first_s: Floats, reconfig_s: float
) -> tuple[float, Ints]:
    """The least total over `rows`, paying `reconfig_s` at each change of column; and the column of each row.

    An interval's cost is the sum of its steps', so one pass over the steps covers all intervals.
    """
    total_s, path = first_s.copy(), np.empty(len(rows), np.int64)
    switched, best_s, best = np.empty((len(rows), len(columns)), np.bool_), np.inf, 0
    for i in range(len(rows)):
        switch_s, best_s = best_s + reconfig_s, np.inf
        for c in range(len(columns)):
            switched[i, c] = switch_s < total_s[c]
            total_s[c] = min(total_s[c], switch_s) + counts[i] * cost_s[rows[i], columns[c]]
            if total_s[c] < best_s:
                best_s, best = total_s[c], c
        path[i] = best
    for i in range(len(rows) - 1, -1, -1):
        path[i] = columns[best]
        if i and switched[i, best]:
            best = path[i - 1]
    return best_s, path
