"""Each leg of a collective as flows among the ranks of one pipeline stage."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.collectives.library import build
from lightloom.model.cluster import SCALE_OUT, SCALE_UP, Tier
from lightloom.model.iteration import Collective, Group
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import route_step
from lightloom.network.shapes import occurrence
from lightloom.planning.foldfit.plans import plan_demand
from lightloom.planning.online.estimate import sample_demands, skew_factor
from lightloom.planning.planner import plan_collective
from lightloom.planning.timeline import PhaseChoice, assemble
from lightloom.sim.flow.plans import CircuitLinks, PlannedSteps
from lightloom.sim.flow.schedules import RoutedSteps
from lightloom.study.network import Network
from lightloom.study.simulate.cluster import WiredCluster
from lightloom.workload.placement import PORTS, Leg, Use
from lightloom.workload.timing import Priced, Prices

Part = RoutedSteps | PlannedSteps


class Crossing(NamedTuple):
    """A leg, ready to be played. Its parts run side by side."""

    parts: list[Part]
    scale: float
    tier: str
    circuits: Priced | None  # where it runs on optical scale-up
    seconds: float  # by the cost model


class Legs:
    def __init__(self, network: Network, prices: Prices, cluster: WiredCluster) -> None:
        self._network, self._prices, self._cluster = network, prices, cluster
        self._links = CircuitLinks(cluster.wiring)
        self._lanes = network.timer.iteration.pipeline.stride

    def of(self, op: Collective, stage: int) -> list[Crossing]:
        ranks = stage * self._lanes + np.arange(self._lanes)
        group = np.empty(self._lanes, np.int64)
        group[op.group.members(self._lanes)] = np.arange(self._lanes // op.group.size)[:, None]
        inside, across = _split(group, self._cluster.domain[ranks])
        crossings = []
        for leg in self._network.placement.legs(op):
            priced, on_ports = self._prices[leg[0]], leg[0].level == PORTS
            parts = self._scale_up(leg[0], ranks, inside) if on_ports else self._scale_out(leg, ranks, across)
            tier = SCALE_UP if on_ports and not priced.by_nics else SCALE_OUT
            seconds = max(self._prices[use].seconds for use in leg)
            scale = 1.0 if _is_sampled(leg[0], priced) else _skew(leg[0])
            crossings.append(Crossing(parts, scale, tier, priced if priced.plan else None, seconds))
        return crossings

    def _scale_up(self, use: Use, ranks: Ints, sets: Ints) -> list[Part]:
        priced = self._prices[use]
        if priced.plan:
            planned = self._planned(use, priced.plan, ranks, sets)
            if _is_sampled(use, priced):
                online_s = self._network.reconfig_s[SCALE_UP] if priced.online else None
                planned = ((_skewed(plan, use.size_bytes, online_s), rows) for plan, rows in planned)
            return [PlannedSteps(plan, members, self._lanes, self._links) for plan, members in planned]
        tier = self._network.scale_out if priced.by_nics else self._network.scale_up
        return [*self._routed((use,), use.size_bytes, ranks, sets, tier)]

    def _planned(self, use: Use, plan: Plan, ranks: Ints, sets: Ints) -> Iterator[tuple[Plan, Ints]]:
        """The study's plan for each full set. A set that its domain cuts short gets one of its own."""
        nodes = plan.fabric.nodes
        side_by_side = nodes != use.shape.size
        if side_by_side and not (np.bincount(self._cluster.domain[ranks]) % nodes).any():
            yield plan, ranks.reshape(-1, nodes)
            return
        for members in _members(ranks, sets):
            if members.shape[1] == nodes and not side_by_side:
                yield plan, members
            else:
                fabric = replace(plan.fabric, nodes=members.shape[1])
                yield (
                    plan_collective(use.kind, use.size_bytes, fabric, method="best-static", baselines=False),
                    members,
                )

    def _scale_out(self, leg: Leg, ranks: Ints, sets: Ints) -> list[Part]:
        """Between pods, each member works with its like, on what is left after the part inside its pod."""
        use, tier = leg[0], self._network.scale_out
        if len(leg) == 1 or use.kind in ("all-to-all", "send-receive"):
            return [*self._routed(leg, use.size_bytes, ranks, sets, tier)]
        inside, across = _split(sets, self._cluster.pod[ranks])
        share_bytes, plan = use.size_bytes / np.bincount(inside).max(), self._prices[leg[1]].plan
        planned = _of_one_group(plan.schedule, leg[1].shape) if plan else None
        return [
            *self._routed(leg[:1], use.size_bytes, ranks, inside, tier),
            *self._routed(leg, share_bytes, ranks, across, tier, planned),
        ]

    def _routed(
        self,
        leg: Leg,
        size_bytes: float,
        ranks: Ints,
        sets: Ints,
        tier: Tier,
        planned: Schedule | None = None,
    ) -> Iterator[RoutedSteps]:
        kind, steer = leg[0].kind, partial(self._cluster.steer, leg)
        over = self._cluster.scale_up if tier.name == SCALE_UP else self._cluster.scale_out
        for members in _members(ranks, sets):
            if planned and planned.nodes == members.shape[1]:
                sized = {step: step.scaled(size_bytes / planned.size_bytes) for step in set(planned.steps)}
                schedule = replace(planned, steps=tuple(map(sized.__getitem__, planned.steps)))
            else:
                schedule = build(
                    kind, "scatter-gather" if kind == "broadcast" else "direct", members.shape[1], size_bytes
                )
            yield RoutedSteps(schedule, members, self._lanes, tier.startup_s, over=over, steer=steer)


def _of_one_group(schedule: Schedule, shape: Group) -> Schedule:
    """Groups that were planned side by side all take the same steps."""
    if schedule.nodes == shape.size:
        return schedule
    first = shape.members(schedule.nodes)[0]

    def own(step: Step) -> Step:
        src, dst, size_bytes = step.transfers()
        kept = np.isin(src, first)
        senders, receivers = (np.searchsorted(first, ends[kept]) for ends in (src, dst))
        return Step.from_transfers(shape.size, senders, receivers, size_bytes[kept])

    return replace(schedule, nodes=shape.size, steps=tuple(map(cache(own), schedule.steps)))


def _is_sampled(use: Use, priced: Priced) -> bool:
    """Circuits can relay around a busy expert, so they are given a skewed demand itself."""
    return use.routed and priced.plan is not None and priced.plan.fabric.nodes == use.shape.size


@lru_cache(16)
def _skewed(even: Plan, size_bytes: float, reconfig_s: float | None) -> Plan:
    """One sample of the experts' routing, on the even plan's circuits unless they may retune for it."""
    fabric, demand = even.fabric, size_bytes * sample_demands(even.fabric.nodes)[0]
    if reconfig_s is not None:
        return plan_demand(demand, replace(fabric, reconfig_s=reconfig_s))
    circuits = np.array([circuit for circuit in even.first_circuits() if circuit is not None])
    src, dst = np.indices(demand.shape)
    step = Step.from_transfers(fabric.nodes, src, dst, demand)
    routed = route_step(step, circuits, fabric)
    assert routed, "an all-to-all's circuits join every pair"
    phase = PhaseChoice(1.0, even.first_circuits(), routed)
    return assemble(Schedule.from_steps("experts", fabric.nodes, [step]), fabric, [[phase]], method="static")


def _skew(use: Use) -> float:
    """Every expert is given the load of the busiest."""
    return skew_factor(use.shape.size) if use.routed else 1.0


def _split(sets: Ints, block: Ints) -> tuple[Ints, Ints]:
    """Number each set's parts that lie in one block, and the members with the same place in each part."""
    inside = np.unique(sets * (block.max() + 1) + block, return_inverse=True)[1]
    return inside, np.unique(sets * len(sets) + occurrence(inside), return_inverse=True)[1]


def _members(ranks: Ints, sets: Ints) -> Iterator[Ints]:
    """[set, member] -> rank, for the sets of each size above one."""
    order, sizes = np.argsort(sets, kind="stable"), np.bincount(sets)
    for size in np.unique(sizes[sizes > 1]):
        yield ranks[order[sizes[sets[order]] == size]].reshape(-1, size)
