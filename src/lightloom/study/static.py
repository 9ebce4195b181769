"""The best single topology for everything that an iteration sends over one optical level."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.iteration import Group
from lightloom.model.plan import NO_RECEIVER, Plan
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.pricing import route_step
from lightloom.planning.online.estimate import skew_factor
from lightloom.planning.planner import plan_schedule
from lightloom.planning.timeline import PhaseChoice, assemble
from lightloom.study.lanes import Lane, bundled
from lightloom.study.network import Network, by_shape
from lightloom.workload.placement import PORTS, Use
from lightloom.workload.timing import Priced, Prices

SHARED_SEARCH_NODES = 32
_PORT_UNITS = 16
Split = tuple[int, ...]  # the ports of each lane


def best_static(network: Network, uses: list[Use], others: Prices) -> dict[Use, Priced]:
    """Prices of `uses`, heaviest first, on one topology. `others` prices the rest of the iteration.

    Either each shape of group gets ports of its own, or the heaviest share one topology that the planner
    finds.
    """
    families, level = list(by_shape(uses).values()), uses[0].level
    fits = level == PORTS or len(families) <= network.tier(level).ports
    options = [_own_lanes(network, families, others)] if fits else []
    round_by_nics = {use: network.by_nics(use) for use in uses if level == PORTS}
    for count in range(2 if round_by_nics else max(2, len(families)), len(families) + 1):
        nodes = math.lcm(*(family[0].shape.span for family in families[:count]))
        if not fits or nodes <= SHARED_SEARCH_NODES:
            options.append(round_by_nics | _shared(network, families[:count], nodes))
    return min(map(_held_together, options), key=lambda prices: network.time_s({**others, **prices}))


def _held_together(prices: Prices) -> dict[Use, Priced]:
    """With all the circuits in place at once, so that going from one lane to another retunes nothing."""
    held = frozenset().union(*(priced.last for priced in prices.values()))
    return {use: priced if priced.by_nics else replace(priced, last=held) for use, priced in prices.items()}


def _own_lanes(network: Network, families: list[list[Use]], others: Prices) -> dict[Use, Priced]:
    """Scale-up traffic that is given no port goes by the NICs."""
    level = families[0][0].level
    ports = network.tier(level).ports
    unit, least = max(1, ports // max(_PORT_UNITS, len(families))), 0 if level == PORTS else 1

    @cache
    def planned(lane: int, count: int) -> dict[Use, Priced]:
        uses = families[lane]
        return Lane(network, uses, count).fixed if count else {use: network.by_nics(use) for use in uses}

    def estimated(lane: int, count: int) -> dict[Use, Priced]:
        if not count:
            return planned(lane, 0)
        return {use: Priced(priced.seconds * ports / count) for use, priced in planned(lane, ports).items()}

    def prices(split: Split, price: Callable[[int, int], dict[Use, Priced]]) -> dict[Use, Priced]:
        return {use: priced for lane, count in enumerate(split) for use, priced in price(lane, count).items()}

    def time_s(split: Split, price: Callable[[int, int], dict[Use, Priced]]) -> float:
        return network.time_s({**others, **_held_together(prices(split, price))})

    rest = (unit * least,) * (len(families) - 1)
    split = _climb((ports - sum(rest), *rest), unit, least, lambda split: time_s(split, estimated))
    return prices(_climb(split, unit, least, lambda split: time_s(split, planned)), planned)


def _climb(split: Split, unit: int, least: int, time_s: Callable[[Split], float]) -> Split:
    """Move ports between lanes for as long as that shortens the iteration."""
    timed = cache(time_s)
    while (better := min((split, *_moves(split, unit, least)), key=timed)) != split:
        split = better
    return split


def _moves(split: Split, unit: int, least: int) -> Iterator[Split]:
    for giver, taker in permutations(range(len(split)), 2):
        if split[giver] - unit >= least:
            yield tuple(
                count + unit * ((lane == taker) - (lane == giver)) for lane, count in enumerate(split)
            )


def _shared(network: Network, families: list[list[Use]], nodes: int) -> dict[Use, Priced]:
    tier = network.tier(families[0][0].level)
    fabric = bundled(tier, nodes, tier.ports)
    alone = {
        use: priced.plan for uses in families for use, priced in Lane(network, uses, tier.ports).fixed.items()
    }
    schedules = {use: _side_by_side(plan.schedule, use.shape, nodes) for use, plan in alone.items() if plan}
    whole = _weighted({schedule: network.timer.counts[use] for use, schedule in schedules.items()})
    held = plan_schedule(whole, fabric, "best-static", baselines=False).first_circuits()
    circuits = np.array([np.full(nodes, NO_RECEIVER) if circuit is None else circuit for circuit in held])
    keys = frozenset([(nodes, circuits.tobytes())])
    plans = {use: _routed_over(schedule, circuits, fabric) for use, schedule in schedules.items()}
    return {
        use: Priced(
            plan.time_s * (skew_factor(use.shape.size) if use.routed else 1), keys, keys, plan, tier.ports
        )
        for use, plan in plans.items()
    }


def _side_by_side(schedule: Schedule, shape: Group, nodes: int) -> Schedule:
    """The steps of all the groups of one shape at once, since they compete for the links."""
    members = shape.members(nodes)

    def spread(step: Step) -> Step:
        src, dst, size_bytes = step.transfers()
        return Step.from_transfers(nodes, members[:, src], members[:, dst], size_bytes)

    steps = tuple(map(cache(spread), schedule.steps))
    return Schedule(
        collective="custom",
        algorithm=schedule.algorithm,
        nodes=nodes,
        size_bytes=schedule.size_bytes,
        steps=steps,
    )


def _weighted(counts: dict[Schedule, int]) -> Schedule:
    """One step for each pattern, with all the bytes that the iteration sends in it."""
    merged: dict[bytes, Step] = {}
    for schedule, count in counts.items():
        for step in schedule.steps:
            before = merged[step.pattern].peak_bytes if step.pattern in merged else 0.0
            merged[step.pattern] = step.scaled(count + before / step.peak_bytes)
    return replace(next(iter(counts)), steps=tuple(merged.values()))


def _routed_over(schedule: Schedule, circuits: Ints, fabric: Fabric) -> Plan:
    choices = []
    for step in schedule.steps:
        routed = route_step(step, circuits, fabric)
        assert routed, "the topology was planned for these steps"
        choices.append([PhaseChoice(1.0, list(circuits), routed)])
    return assemble(schedule, fabric, choices, method="best-static")
