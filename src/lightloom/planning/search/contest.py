"""Choose the algorithm, the routes and the circuits together."""

import math
from functools import cached_property

from lightloom.base.arrays import Ints
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.planning.ports import Ports
from lightloom.planning.search.algorithms import Candidates
from lightloom.planning.search.intervals import CostTable, Split
from lightloom.planning.search.methods import Methods, pricing_budget, standard_topologies
from lightloom.planning.topologies.circulants import searched_circulants
from lightloom.planning.topologies.families import raised_bases

_NO_SLOWER_THAN = {"best-static": ["static"], "harvest": ["best-static", "every-step"]}
_FINALISTS = 2
_SEARCH_EFFORT = 6e7
_WORTH_IMPROVING = 1.15  # how far behind a schedule may be, retunes aside, and still get the slower searches


class Contest:
    """Generated schedules race in one table. Its leaders, and the named ones, are then planned in full."""

    def __init__(self, candidates: Candidates, fabric: Fabric, ports: Ports) -> None:
        self.candidates, self.fabric, self.ports = candidates, fabric, ports
        self._methods: dict[Schedule, Methods] = {}
        self._races: dict[float, list[Split]] = {}
        self._splits: dict[str, Split | None] = {}

    def plan(self, method: str, exact_seconds: float) -> Plan | None:
        if method not in ("best", "exact"):
            split = self.split(method)
            return self._of(split.schedule).plan(split) if split else None
        if not (leader := self.split("harvest")):
            return None
        if method == "exact":
            return self._of(leader.schedule).exact(self._of(leader.schedule).richer(leader), exact_seconds)
        best = self._of(leader.schedule).overlap(self._of(leader.schedule).richer(leader))
        overlaps = self.fabric.ports > 1 and self.fabric.reconfig_s < best.time_s / 4
        for methods in progress([*map(self._of, self._rivals(leader))], "Trying the runners-up"):
            hidden_s = min(best.time_s, self.fabric.reconfig_s * len(methods.steps))
            reach_s = _WORTH_IMPROVING * best.time_s + hidden_s * overlaps
            if methods.bound_s < best.time_s and (split := methods.harvest(reach_s)):
                rival = methods.overlap(methods.richer(split))
                best = rival if rival.time_s < best.time_s * (1 - 1e-9) else best
        return best

    def split(self, method: str) -> Split | None:
        """The fastest schedule under a method that gives each step one topology."""
        if method not in self._splits:
            self._splits[method] = self._fastest(method)
        return self._splits[method]

    def _fastest(self, method: str) -> Split | None:
        known = self._leaders(method)
        if self.candidates.generated:
            known += filter(None, map(self.split, _NO_SLOWER_THAN.get(method, ())))
        best = min(known, key=lambda split: split.time_s, default=None)
        generated = self.candidates.generated if method == "every-step" else [s.schedule for s in known]
        entrants = [*dict.fromkeys([*generated, *self.candidates.named])]
        for methods in progress([*map(self._of, entrants)], f"Planning ({method})"):
            below_s = best.time_s if best else math.inf
            if method == "every-step" or methods.bound_s < below_s:
                best = getattr(methods, method.replace("-", "_"))(below_s) or best
        return best

    def _leaders(self, method: str) -> list[Split]:
        if not self.candidates.generated or method == "every-step":
            return []
        if method == "static":
            base = self._table.add(raised_bases(self.fabric.nodes, self.fabric.ports)[:1])
            return self._table.search(base, math.inf, pricing_budget(self.fabric))
        return self._race(self.fabric.reconfig_s if method == "harvest" else math.inf)

    def _rivals(self, leader: Split) -> list[Schedule]:
        """Runners-up, those that would lead if overlap hid most of each retune, and the named."""
        splits, fabric = self._leaders("harvest"), self.fabric
        if splits and fabric.ports > 1 and fabric.reconfig_s < leader.time_s:
            splits += self._race(fabric.reconfig_s / fabric.ports)
        schedules = dict.fromkeys([*(split.schedule for split in splits), *self.candidates.named])
        return [schedule for schedule in schedules if schedule is not leader.schedule]

    def _race(self, reconfig_s: float) -> list[Split]:
        """Symmetric topologies go first: they price so quickly that the budget reaches many schedules."""
        if reconfig_s not in self._races:
            table, budget, columns = self._table, pricing_budget(self.fabric), self._columns
            symmetric = columns[[table.topologies[column].period <= 2 for column in columns]]
            table.search(symmetric, reconfig_s, budget / 2, keep=_FINALISTS)
            self._races[reconfig_s] = table.search(columns, reconfig_s, budget, keep=_FINALISTS)
        return list(self._races[reconfig_s])

    def _of(self, schedule: Schedule) -> Methods:
        if schedule not in self._methods:
            self._methods[schedule] = Methods(schedule, self.fabric, self.ports, self.candidates.hints)
        return self._methods[schedule]

    @cached_property
    def _table(self) -> CostTable:
        return CostTable(self.candidates.generated, self.fabric, self.ports)

    @cached_property
    def _columns(self) -> Ints:
        wide = [step for step in self._table.patterns if step.period == 1 and step.fan > self.fabric.ports]
        searched = (searched_circulants([step], self.fabric, _SEARCH_EFFORT / len(wide))[0] for step in wide)
        return self._table.add([*standard_topologies(self._table), *self.candidates.hints, *searched])
