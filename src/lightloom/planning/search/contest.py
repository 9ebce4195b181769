"""Choose the algorithm, the routes and the circuits together."""

import math
from functools import cached_property

from lightloom.base.arrays import Ints
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.planning.ports import PortState
from lightloom.planning.search.algorithms import Candidates
from lightloom.planning.search.intervals import CostTable, Partition
from lightloom.planning.search.methods import (
    BASELINES,
    Method,
    ScheduleSearch,
    pricing_budget,
    standard_topologies,
)
from lightloom.planning.topologies.circulants import searched_circulants
from lightloom.planning.topologies.families import raised_bases

# A method may keep the result of a simpler one, so it starts from the best of those.
_NO_SLOWER_THAN = {
    Method.BEST_STATIC: [Method.STATIC],
    Method.HARVEST: [Method.BEST_STATIC, Method.EVERY_STEP],
}
_FINALISTS = 2
_SEARCH_EFFORT = 6e7
# A schedule may take this many times the best time, retunes aside, and still get the slower searches.
_WORTH_IMPROVING = 1.15


class AlgorithmSearch:
    """Finds the fastest of many schedules.

    The generated ones are priced together in one table. Only the best few of those, and the named ones, get
    a search of their own. `static` is a schedule that was made for one topology, and needs no search.
    """

    def __init__(
        self, candidates: Candidates, fabric: Fabric, ports: PortState, static: Partition | None = None
    ) -> None:
        self.candidates, self.fabric, self.ports = candidates, fabric, ports
        self.static = static
        self._searches: dict[Schedule, ScheduleSearch] = {}
        self._races: dict[float, list[Partition]] = {}
        self._partitions: dict[Method, Partition | None] = {}

    def plan(self, method: Method, exact_seconds: float) -> Plan | None:
        if method not in (Method.BEST, Method.EXACT):
            partition = self.partition(method)
            return self._of(partition.schedule).plan(partition) if partition else None
        if not (leader := self.partition(Method.HARVEST)):
            return None
        if method is Method.EXACT:
            return self._of(leader.schedule).exact(
                self._of(leader.schedule).with_more_topologies(leader), exact_seconds
            )
        search = self._of(leader.schedule)
        best = (
            search.plan(leader)
            if leader is self.static
            else search.overlap(search.with_more_topologies(leader))
        )
        overlaps = self.fabric.ports > 1 and self.fabric.reconfig_s < best.time_s / 4
        for search in progress([*map(self._of, self._rivals(leader))], "Trying the runners-up"):
            hidden_s = min(best.time_s, self.fabric.reconfig_s * len(search.steps))
            reach_s = _WORTH_IMPROVING * best.time_s + hidden_s * overlaps
            if search.bound_s < best.time_s and (partition := search.harvest(reach_s)):
                rival = search.overlap(search.with_more_topologies(partition))
                best = rival if rival.time_s < best.time_s * (1 - 1e-9) else best
        if (
            self.fabric.least_latency_s
        ):  # the search counts on saving latency, which such a fabric does not allow
            simpler = filter(None, (self.plan(method, exact_seconds) for method in BASELINES))
            return min([best, *simpler], key=lambda plan: plan.time_s)
        return best

    def baseline(self, method: Method) -> float | None:
        partition = self.partition(method)
        if partition and self.fabric.least_latency_s:
            return self._of(partition.schedule).plan(partition).time_s
        return float(partition.time_s) if partition else None

    def partition(self, method: Method) -> Partition | None:
        """The fastest schedule under a method that gives each step one topology."""
        if method not in self._partitions:
            self._partitions[method] = self._fastest(method)
        return self._partitions[method]

    def _fastest(self, method: Method) -> Partition | None:
        known = self._leaders(method)
        if self.candidates.generated:
            known += filter(None, map(self.partition, _NO_SLOWER_THAN.get(method, ())))
        known = [partition for partition in known if partition is not self.static]
        ready = [self.static] if self.static and method in _NO_SLOWER_THAN else []
        best = min(known + ready, key=lambda partition: partition.time_s, default=None)
        generated = self.candidates.generated if method is Method.EVERY_STEP else [s.schedule for s in known]
        entrants = [*dict.fromkeys([*generated, *self.candidates.named])]
        for search in progress([*map(self._of, entrants)], f"Planning ({method})"):
            below_s = best.time_s if best else math.inf
            if method is Method.EVERY_STEP or search.bound_s < below_s:
                best = search.partition(method, below_s) or best
        return best

    def _leaders(self, method: Method) -> list[Partition]:
        if not self.candidates.generated or method is Method.EVERY_STEP:
            return []
        if method is Method.STATIC:
            base = self._table.add(raised_bases(self.fabric.nodes, self.fabric.ports)[:1])
            return self._table.search(base, math.inf, pricing_budget(self.fabric))
        return self._race(self.fabric.reconfig_s if method is Method.HARVEST else math.inf)

    def _rivals(self, leader: Partition) -> list[Schedule]:
        """The other schedules that overlap may turn into the fastest, since it hides most of each retune."""
        partitions, fabric = self._leaders(Method.HARVEST), self.fabric
        if partitions and fabric.ports > 1 and fabric.reconfig_s < leader.time_s:
            partitions += self._race(fabric.reconfig_s / fabric.ports)
        schedules = dict.fromkeys([*(partition.schedule for partition in partitions), *self.candidates.named])
        return [schedule for schedule in schedules if schedule is not leader.schedule]

    def _race(self, reconfig_s: float) -> list[Partition]:
        """Symmetric topologies go first: they price so quickly that the budget reaches many schedules."""
        if reconfig_s not in self._races:
            table, budget, columns = self._table, pricing_budget(self.fabric), self._columns
            symmetric = columns[[table.topologies[column].period <= 2 for column in columns]]
            below_s = _WORTH_IMPROVING * self.static.time_s if self.static else math.inf
            table.search(symmetric, reconfig_s, budget / 2, below_s=below_s, keep=_FINALISTS)
            self._races[reconfig_s] = table.search(
                columns, reconfig_s, budget, below_s=below_s, keep=_FINALISTS
            )
        return list(self._races[reconfig_s])

    def _of(self, schedule: Schedule) -> ScheduleSearch:
        if schedule not in self._searches:
            self._searches[schedule] = ScheduleSearch(
                schedule, self.fabric, self.ports, self.candidates.hints
            )
        return self._searches[schedule]

    @cached_property
    def _table(self) -> CostTable:
        return CostTable(self.candidates.generated, self.fabric, self.ports)

    @cached_property
    def _columns(self) -> Ints:
        wide = [step for step in self._table.patterns if step.period == 1 and step.fan > self.fabric.ports]
        searched = (searched_circulants([step], self.fabric, _SEARCH_EFFORT / len(wide))[0] for step in wide)
        return self._table.add([*standard_topologies(self._table), *self.candidates.hints, *searched])
