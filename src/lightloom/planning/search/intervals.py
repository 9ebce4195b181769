"""Harvest's dynamic program: partition the steps into intervals, each on one topology.

Every (step, topology) starts at an optimistic cost, from distances alone. Only those on the cheapest path
are priced, until that path is all priced, so most flow problems are never solved.
"""

import heapq
import math
from collections import Counter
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
from lightloom.network.routing.pricing import FULL_EFFORT, Routed, price, reach, screen
from lightloom.network.routing.topology import UNREACHABLE, CircuitGraph, Topology
from lightloom.planning.ports import PortState

_TIE = 1 - 1e-9


@dataclass(frozen=True)
class Partition:
    """A topology for every step of a schedule, with its routes."""

    schedule: Schedule
    time_s: float
    topologies: list[Topology]
    routed: list[Routed]


def effort_per_step(schedule: Schedule) -> float:
    """An even share of the effort, rounded so that similar schedules share their prices."""
    patterns = len({step.pattern for step in schedule.steps})
    return FULL_EFFORT * max(1, schedule.nodes / 256) / 2 ** (2 + (patterns - 1).bit_length())


class CostTable:
    """The cost of each distinct step of some schedules on each candidate topology."""

    def __init__(self, schedules: Sequence[Schedule], fabric: Fabric, ports: PortState) -> None:
        self.schedules, self.fabric, self.ports = schedules, fabric, ports
        self.steps: list[Step] = []
        self.efforts: list[float] = []
        self._rows: dict[tuple[bytes, float], int] = {}
        self.runs = [self._runs_of(schedule) for schedule in schedules]
        self._overhead_s = [fabric.overhead_s(schedule.steps) for schedule in schedules]
        self.patterns = list({step.pattern: step for step in self.steps}.values())
        self.topologies: list[Topology] = []
        self._columns: dict[Topology, int] = {}
        self.cost_s = np.empty((len(self.steps), 0))  # optimistic until priced
        self.priced_s = self.cost_s.copy()  # infinite until priced
        self._screened: set[tuple[int, int]] = set()
        self.routed: dict[tuple[int, int], Routed | None] = {}

    def add(self, topologies: Iterable[Topology | None]) -> Ints:
        """The columns of these topologies, made where they are new."""
        wanted = [*dict.fromkeys(self.ports.allowed(topology) for topology in topologies if topology)]
        if fresh := [topology for topology in wanted if topology not in self._columns]:
            self._columns |= {topology: len(self.topologies) + i for i, topology in enumerate(fresh)}
            self.topologies += fresh
            self.cost_s = np.hstack((self.cost_s, self._optimistic_s(fresh)))
            self.priced_s = np.pad(self.priced_s, ((0, 0), (0, len(fresh))), constant_values=math.inf)
        return np.array([self._columns[topology] for topology in wanted], np.int64)

    def search(
        self, columns: Ints, reconfig_s: float, budget: float, *, below_s: float = math.inf, keep: int = 1
    ) -> list[Partition]:
        """The best partition of each of the `keep` fastest schedules, if it takes less than `below_s`.

        Once `budget` effort is spent, the search settles for the best that it has priced.
        """
        first_s = np.array(
            [self.fabric.reconfig_s * (not self.ports.holds(self.topologies[c])) for c in columns], float
        )

        def cheapest(cost_s: Floats, index: int) -> tuple[Ints, float]:
            time_s, path = cheapest_path(cost_s, *self.runs[index], columns, first_s, reconfig_s)
            return path, time_s + self._overhead_s[index]

        found: dict[int, tuple[Ints, float]] = {}

        def record(index: int, goal_s: float) -> float:
            """Note the schedule's best priced path. Returns the time that a schedule must now beat."""
            if (priced := cheapest(self.priced_s, index))[1] < goal_s * _TIE:
                found[index] = priced
            return sorted(time_s for _, time_s in found.values())[keep - 1] if len(found) >= keep else goal_s

        queue, spent, goal_s = [(0.0, index) for index in range(len(self.schedules))], 0.0, below_s
        for index in range(len(self.schedules)) if self.routed else ():
            goal_s = record(index, goal_s)
        while queue and queue[0][0] < goal_s * _TIE and (spent < budget or not (found or goal_s < math.inf)):
            index = heapq.heappop(queue)[1]
            path, time_s = cheapest(self.cost_s, index)
            spent += len(path) * len(columns)
            if time_s < goal_s * _TIE and (not queue or time_s <= queue[0][0]):
                spent += self._refine(index, path, float(goal_s - time_s))
                goal_s = record(index, goal_s)
            if index not in found or time_s < found[index][1] * _TIE:
                heapq.heappush(queue, (time_s, index))
        return [self._partition(i, *found[i]) for i in sorted(found, key=lambda i: found[i][1])[:keep]]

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

    def _refine(self, index: int, path: Ints, slack_s: float) -> float:
        """Screen the path, then price it, until it proves dearer by `slack_s`. Returns the effort."""
        rows, counts = self.runs[index]
        repeats: Counter[tuple[int, int]] = Counter()
        for row, column, count in zip(rows.tolist(), path.tolist(), counts.tolist(), strict=True):
            repeats[row, column] += count
        spent, cells = 0.0, [cell for cell in repeats if cell not in self.routed]
        screening = [
            (self._screen, cell) for cell in cells if slack_s < math.inf and cell not in self._screened
        ]
        work = [*screening, *((self._price, cell) for cell in cells)]
        for refine, cell in progress(work, "Routing steps") if len(work) > 99 else work:
            before_s, graph = self.cost_s[cell], self.ports.repaired(self.topologies[cell[1]]).graph
            spent += refine(cell, graph)
            slack_s -= repeats[cell] * float(self.cost_s[cell] - before_s)
            if not slack_s > 0:
                break
        return spent

    def _screen(self, cell: tuple[int, int], graph: CircuitGraph) -> float:
        bound_s, spent = screen(self.steps[cell[0]], graph, self.fabric, self.efforts[cell[0]])
        self.cost_s[cell] = max(self.cost_s[cell], bound_s)
        self._screened.add(cell)
        return spent

    def _price(self, cell: tuple[int, int], graph: CircuitGraph) -> float:
        routed, spent = price(self.steps[cell[0]], graph, self.fabric, self.efforts[cell[0]])
        self.routed[cell] = routed
        self.cost_s[cell] = self.priced_s[cell] = routed.seconds(self.fabric) if routed else math.inf
        return spent

    def _partition(self, index: int, path: Ints, time_s: float) -> Partition:
        rows, counts = self.runs[index]
        cells = list(zip(np.repeat(rows, counts).tolist(), np.repeat(path, counts).tolist(), strict=True))
        routed = [priced for cell in cells if (priced := self.routed[cell])]
        return Partition(
            self.schedules[index], time_s, [self.topologies[column] for _, column in cells], routed
        )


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
