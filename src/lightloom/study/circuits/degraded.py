"""How much longer an iteration takes with links or switch planes down, from re-routing over what is left."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lightloom.model.plan import NO_RECEIVER, Plan
from lightloom.model.schedule import COLLECTIVES
from lightloom.network.levels.circuits import NEVER_S
from lightloom.network.levels.level import Level
from lightloom.network.routing.pricing import route_step
from lightloom.planning.planner import plan_collective
from lightloom.sim.analytic.placed import Cost, Costs, PlacedJob
from lightloom.workload.placement import Demand

LONE_LINK_NODES = 32  # in a larger group, one lost link is cost as that link lost at every node


def slowdowns(
    job: PlacedJob, alternatives: Sequence[Costs], level: Level, width: int, *, planes: bool
) -> tuple[float, ...]:
    """The extra share of iteration time with 1, 2, ... of a node's `width` links, or of all nodes', down.

    The job runs the first of the `alternatives` when healthy, and the fastest of them under the fault. The
    result ends where some traffic has no path left.
    """
    if width < 2 or not job.demands(level):
        return (0.0,) * (width - 1)
    healthy_s = job.time_s(alternatives[0])
    counts = sorted({*range(1, min(width, 4)), *(2**i for i in range((width - 1).bit_length())), width - 1})
    degraded = [
        _degraded(job, costs, level, down, width, planes) for down in counts for costs in alternatives
    ]
    times_s = job.times_s(degraded).reshape(len(counts), -1).min(axis=1).tolist()
    usable = sum(time_s < NEVER_S for time_s in times_s)
    if not usable:
        return ()
    extra = np.maximum.accumulate(np.maximum(np.array(times_s[:usable]) / healthy_s - 1, 0))
    return tuple(np.interp(np.arange(1, counts[usable - 1] + 1), counts[:usable], extra).tolist())


def _degraded(job: PlacedJob, costs: Costs, level: Level, down: int, width: int, planes: bool) -> Costs:
    def slower(demand: Demand, cost: Cost) -> Cost:
        if cost.by_nics:
            return cost
        if cost.plan is None:
            return job.by_packets(demand, 1 - down / width)
        if level.nics:  # the GPUs of a domain carry each other's traffic over the rails that are left
            return replace(cost, seconds=cost.seconds / (1 - down / width))
        # Lost ports fall on port groups in proportion, so each loses one of the two nearest whole numbers.
        whole, part = divmod(down * cost.ports / width, 1)
        seconds = (1 - part) * _with_ports_down_s(job, demand, cost, whole, planes)
        if part:
            seconds += part * _with_ports_down_s(job, demand, cost, whole + 1, planes)
        return replace(cost, seconds=seconds)

    return {demand: slower(demand, cost) if demand.level == level else cost for demand, cost in costs.items()}


def _with_ports_down_s(job: PlacedJob, demand: Demand, cost: Cost, down: float, planes: bool) -> float:
    """Each lost port takes as much of the rate as the first, or in a bundle its share of the bundle's."""
    assert cost.plan
    fabric = cost.plan.fabric
    whole_plane, movable = planes or fabric.nodes > LONE_LINK_NODES, demand.level.tier.switch is not None
    loss = _rate_lost(cost.plan, whole_plane, movable) / (cost.ports // fabric.ports)
    rate = min(1 - down * loss, 1.0 if down < cost.ports else 0.0)
    rerouted_s = cost.seconds / rate if rate > 1e-9 else NEVER_S**2
    return (
        min(rerouted_s, max(cost.seconds, job.by_nics(demand).seconds))
        if job.way_round(demand.level)
        else rerouted_s
    )


@lru_cache(256)
def _rate_lost(plan: Plan, whole_plane: bool, movable: bool) -> float:
    """The share of a plan's speed that goes with its first link, or with that link's whole plane."""
    after_s = min(_rerouted_s(plan, whole_plane), _replanned_s(plan) if movable else math.inf)
    return 1 - plan.time_s / max(plan.time_s, after_s)


def _replanned_s(plan: Plan) -> float:
    """A repair takes days, so the job may as well plan afresh for the planes that are whole."""
    schedule, fabric = plan.schedule, replace(plan.fabric, ports=plan.fabric.ports - 1)
    if fabric.ports <= (fabric.duplex and fabric.nodes > 2) or schedule.collective not in COLLECTIVES:
        return math.inf
    return plan_collective(
        schedule.collective, schedule.size_bytes, fabric, method="best-static", baselines=False
    ).time_s


def _rerouted_s(plan: Plan, whole_plane: bool) -> float:
    fabric, extra_s = plan.fabric, 0.0
    lost_port = next(
        port for phase in plan.all_phases() for port, used in enumerate(phase.ports) if used is not None
    )
    for step, phases in zip(plan.schedule.steps, plan.phases, strict=True):
        for phase in (phase for phase in phases if phase.ports[lost_port] is not None):
            circuits = np.array(
                [np.full(fabric.nodes, NO_RECEIVER) if c is None else plan.circuits[c] for c in phase.ports]
            )
            if fabric.duplex and not whole_plane and (peer := circuits[lost_port, 0]) != NO_RECEIVER:
                circuits[np.flatnonzero(circuits[:, peer] == 0)[:1], peer] = NO_RECEIVER
            circuits[lost_port, : fabric.nodes if whole_plane else 1] = NO_RECEIVER
            routed = route_step(step, circuits, fabric)
            after_s = fabric.phase_s(routed.hops, phase.share * routed.busiest_bytes) if routed else math.inf
            extra_s += max(0.0, after_s - fabric.phase_s(phase.hops, phase.busiest_bytes))
    return plan.time_s + extra_s
