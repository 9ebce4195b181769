"""The planning methods for one schedule. They share one table of prices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from itertools import groupby, pairwise

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import price, reach
from lightloom.network.routing.topology import Topology
from lightloom.planning.bounds import steps_bound_s
from lightloom.planning.doubling import doubling_schedules
from lightloom.planning.ports import PortState
from lightloom.planning.search.intervals import CostTable, Partition, effort_per_step
from lightloom.planning.search.overlap import overlapped
from lightloom.planning.timeline import PhaseChoice, assemble
from lightloom.planning.topologies import families as topologies
from lightloom.planning.topologies.circulants import searched_circulants
from lightloom.planning.topologies.irregular import low_diameter, random_rings, searched_irregular


class Method(StrEnum):
    BEST = "best"
    HARVEST = "harvest"
    EXACT = "exact"
    BEST_STATIC = "best-static"
    STATIC = "static"
    EVERY_STEP = "every-step"


METHODS = tuple(method.value for method in Method)
BASELINES = (Method.STATIC, Method.BEST_STATIC, Method.EVERY_STEP)
_SEARCH_EFFORT = 3e7
_MOST_INTERVALS = 24


def pricing_budget(fabric: Fabric) -> float:
    return 6e7 * max(1, fabric.nodes / 256)


def standard_topologies(table: CostTable) -> list[Topology]:
    """Harvest's candidates, other graphs of low diameter, and what the ports hold."""
    nodes, ports = table.fabric.nodes, table.fabric.ports
    raised = topologies.raised_bases(nodes, ports)
    # Rating a topology looks up every transfer, so very many transfers thin the family out.
    thinning = math.ceil(sum(len(step.src) for step in table.patterns) * nodes / 2e8) or 1
    wide = ports > 1 and any(step.fan > ports for step in table.patterns)
    if table.ports.duplex:
        dense = [random_rings(nodes, ports, True)]
    else:
        dense = [*topologies.digit_shifts(nodes, ports), *(low_diameter(nodes, ports) if wide else [])]
    return [*table.ports.completions(raised[0]), *raised[::thinning], *_own_links(table), *dense]


def _own_links(table: CostTable) -> list[Topology]:
    return [own for step in table.patterns for own in topologies.direct_links(step, table.fabric.ports)]


class ScheduleSearch:
    """Chooses topologies for one schedule.

    Each method returns None if it cannot run, or cannot take less than `below_s`.
    """

    def __init__(
        self, schedule: Schedule, fabric: Fabric, ports: PortState, hints: Sequence[Topology] = ()
    ) -> None:
        self.schedule, self.fabric, self.ports, self.hints = schedule, fabric, ports, hints
        self.steps = schedule.steps
        self.base = ports.allowed(topologies.raised_bases(fabric.nodes, fabric.ports)[0])
        self._best_static: Partition | None = None

    @cached_property
    def bound_s(self) -> float:
        return steps_bound_s(self.steps, self.fabric)

    def partition(self, method: Method, below_s: float) -> Partition | None:
        """The result of a method that gives each step one topology."""
        simpler = {
            Method.STATIC: self.static,
            Method.BEST_STATIC: self.best_static,
            Method.EVERY_STEP: self.every_step,
        }
        return simpler.get(method, self.harvest)(below_s)

    def static(self, below_s: float = math.inf) -> Partition | None:
        return self._search(self._table.add([self.base]), math.inf, below_s)

    def best_static(self, below_s: float = math.inf) -> Partition | None:
        if not self._best_static:
            self._best_static = self._improved(self.static(below_s), self._columns, math.inf, below_s)
        return self._best_static if self._best_static and self._best_static.time_s < below_s else None

    def every_step(self, below_s: float = math.inf) -> Partition | None:
        own: dict[bytes, Topology | None] = {}
        time_s, chosen, routes, effort = (
            self.fabric.call_s,
            list[Topology](),
            [],
            effort_per_step(self.schedule),
        )
        for step in self.steps:
            if step.pattern not in own:
                own[step.pattern] = self._own_pairs(step)
            if not (topology := own[step.pattern] if len(step.src) else chosen[-1] if chosen else self.base):
                return None
            if not (routed := price(step, self.ports.repaired(topology).graph, self.fabric, effort)[0]):
                return None
            changes = topology != chosen[-1] if chosen else not self.ports.holds(topology)
            time_s += changes * self.fabric.reconfig_s + self.fabric.step_s(step)
            time_s += routed.seconds(self.fabric)
            if time_s >= below_s:
                return None
            chosen.append(topology)
            routes.append(routed)
        return Partition(self.schedule, time_s, chosen, routes)

    def harvest(self, below_s: float = math.inf) -> Partition | None:
        if self._is_plain_doubling:
            strides = doubling_schedules(self.fabric, self.schedule.size_bytes, self.fabric.reconfig_s)[1][0]
            columns = self._table.add(Topology.circulant(self.fabric.nodes, [stride]) for stride in strides)
            return self._search(columns, self.fabric.reconfig_s, below_s)
        # Steps on their own links price at once, and give the search something to build on.
        self._search(self._table.add(_own_links(self._table)), 0.0, math.inf)
        known = _fastest(self.best_static(below_s), self.every_step(below_s))
        return self._improved(known, self._columns, self.fabric.reconfig_s, below_s)

    def with_more_topologies(self, known: Partition) -> Partition:
        """Harvest's search again, with topologies searched for the likely intervals."""
        if known.time_s <= self.bound_s * 1.001:
            return known
        intervals = _likely_intervals(known)
        self._table.add(self.hints)
        for first, end in intervals:
            self._table.add(self._searched(self.steps[first:end], _SEARCH_EFFORT / len(intervals)))
        columns = self._table.add([*self._table.topologies, *known.topologies])
        return self._improved(known, columns, self.fabric.reconfig_s, math.inf) or known

    def overlap(self, known: Partition) -> Plan:
        """The faster of the partition as it is, and its steps with retunes behind traffic."""
        plan = self.plan(known)
        if self.fabric.ports == 1 or plan.time_s <= max(self.fabric.reconfig_s, self.bound_s * 1.001):
            return plan
        if self.ports.duplex and any(self.ports.dark):  # which links survive then depends on all the ports
            return plan
        rival = self._assemble(overlapped(known, self.fabric, self.ports))
        return rival if rival.time_s < plan.time_s * (1 - 1e-9) else plan

    def exact(self, known: Partition, seconds: float) -> Plan:
        from lightloom.planning.search.exact import exact_topologies  # SciPy's optimisers are slow to import

        found, bound_s = exact_topologies(self.steps, self.fabric, self.ports, known.time_s, seconds)
        columns = self._table.add([*self._table.topologies, *known.topologies, *found])
        plan = self.plan(self._improved(known, columns, self.fabric.reconfig_s, math.inf) or known)
        return replace(plan, gap=max(0.0, 1 - bound_s / plan.time_s) if plan.time_s else 0.0)

    def plan(self, partition: Partition) -> Plan:
        circuits = {
            t: [c.receivers for c in self.ports.repaired(t).circuits] for t in set(partition.topologies)
        }
        pairs = zip(partition.topologies, partition.routed, strict=True)
        return self._assemble([[PhaseChoice(1.0, circuits[topology], routed)] for topology, routed in pairs])

    def _own_pairs(self, step: Step) -> Topology | None:
        if not (pairs := topologies.own_pairs(step, self.fabric.ports)) or not self.ports.duplex:
            return pairs
        allowed = self.ports.allowed(pairs)
        one_hop = reach(allowed.graph.distance, step.period, step.src, step.dst, step.size_bytes)[0] == 1
        return allowed if one_hop else None

    def _assemble(self, steps: list[list[PhaseChoice]]) -> Plan:
        return assemble(self.schedule, self.fabric, steps, method="best", holding=self.ports.held_receivers)

    @cached_property
    def _table(self) -> CostTable:
        return CostTable([self.schedule], self.fabric, self.ports)

    @cached_property
    def _columns(self) -> Ints:
        return self._table.add(
            [*standard_topologies(self._table), *self._searched(self.steps, _SEARCH_EFFORT)]
        )

    @property
    def _is_plain_doubling(self) -> bool:
        schedule, ports = self.schedule, self.ports
        named = (schedule.collective, schedule.algorithm) == ("all-reduce", "recursive-doubling")
        return (
            named
            and schedule.nodes.bit_count() == self.fabric.ports == 1
            and not any((*ports.held, *ports.dark, ports.duplex))
        )

    def _searched(self, steps: Sequence[Step], effort: float) -> list[Topology | None]:
        """Topologies for running all of these steps without a change."""
        fabric, patterns = self.fabric, list({step.pattern: step for step in steps}.values())
        found: list[Topology | None] = [*searched_circulants(steps, fabric, effort)]
        if len(patterns) <= fabric.ports:
            own = [topologies.own_pairs(step, fabric.ports) for step in patterns]
            found.append(topologies.joined(list(filter(None, own)), fabric.ports) if all(own) else None)
        if any(step.period > 2 for step in patterns) and not fabric.duplex:
            for start in (found[0] or self.base, topologies.digit_shifts(fabric.nodes, fabric.ports)[0]):
                found += searched_irregular(steps, fabric, start, effort)
        return found

    def _search(self, columns: Ints, reconfig_s: float, below_s: float) -> Partition | None:
        found = self._table.search(columns, reconfig_s, pricing_budget(self.fabric), below_s=below_s)
        return found[0] if found else None

    def _improved(
        self, known: Partition | None, columns: Ints, reconfig_s: float, below_s: float
    ) -> Partition | None:
        return self._search(columns, reconfig_s, known.time_s if known else below_s) or known


def _fastest(*partitions: Partition | None) -> Partition | None:
    return min(filter(None, partitions), key=lambda partition: partition.time_s, default=None)


def _likely_intervals(known: Partition) -> list[tuple[int, int]]:
    """The partition's intervals and their neighbouring pairs, then the schedule's halves, thirds and on."""
    steps = known.schedule.steps
    cuts = [0]
    for _, run in groupby(known.topologies):
        cuts.append(cuts[-1] + len(list(run)))
    wanted = [*pairwise(cuts), *zip(cuts, cuts[2:], strict=False)][:_MOST_INTERVALS]
    for parts in range(2, min(len(steps), 12) + 1):
        wanted += pairwise(len(steps) * part // parts for part in range(parts + 1))
    distinct = {frozenset(step.pattern for step in steps[first:end]): (first, end) for first, end in wanted}
    return list(distinct.values())[:_MOST_INTERVALS]
