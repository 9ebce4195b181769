"""The best single topology for everything that an iteration sends over one optical level."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, combinations_with_replacement, pairwise, permutations

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.iteration import Group
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.levels.circuits import NEVER_S
from lightloom.planning.online.estimate import skew_factor
from lightloom.planning.planner import plan_schedule
from lightloom.sim.analytic.placed import Cost, Costs, PlacedJob
from lightloom.study.circuits.port_groups import (
    PortGroup,
    bundled,
    by_shape,
    partial_s,
    ports_to_join,
    routed_over,
)
from lightloom.study.circuits.relaying import with_forwarding
from lightloom.workload.placement import HANDOFF, Demand

SHARED_SEARCH_NODES = 32
_PORT_UNITS = 16
_MOST_SPLITS = 200  # that are all tried

Split = tuple[int, ...]  # the ports of each shape of group


def best_static(job: PlacedJob, demands: list[Demand], others: Costs) -> dict[Demand, Cost]:
    """Costs of `demands`, heaviest first, on one topology. `others` are those of the rest of the iteration.

    Either each shape of group gets ports of its own, or the heaviest share one topology that the planner
    finds. Traffic that gets no circuits goes round by the NICs, if the level has that way.
    """
    level, by_nics = demands[0].level, {d: job.by_nics(d) for d in demands if job.way_round(d.level)}
    families = by_shape([demand for demand in demands if demand.kind != HANDOFF])
    handoffs = by_shape([demand for demand in demands if demand.kind == HANDOFF])
    fits = bool(by_nics) or ports_to_hold(demands) <= level.ports
    if not fits and not level.below and _union(demands).size > SHARED_SEARCH_NODES:
        # Too few ports for any one topology to be of use: the circuits follow the job from group to group.
        groups = (PortGroup(job, family, level.ports) for family in families + handoffs)
        return {demand: cost for group in groups for demand, cost in group.fixed.items()}
    options = [_own_ports(job, families + handoffs, others, by_nics)] if fits else []
    for count in range(2 if by_nics else max(2, len(families)), len(families) + 1):
        heaviest = list(chain(*families[:count]))
        if by_nics and _union(heaviest).size <= SHARED_SEARCH_NODES and level.ports > level.tier.two_way:
            options.append(by_nics | _shared(job, heaviest, level.ports))
        elif (
            not by_nics
            and ports_to_hold([*chain(*handoffs)]) + 1 + level.tier.two_way <= level.ports
            and (not fits or _union(heaviest).size <= SHARED_SEARCH_NODES)
        ):
            # Hand-offs keep ports of their own, so that no stage relays for another.
            options.append(_own_ports(job, [heaviest, *handoffs], others, by_nics))
    # Collectives that run once an iteration can borrow the hand-offs' circuits without getting in their way.
    once = (
        families
        and handoffs
        and level.ports > level.tier.two_way
        and job.graph.repeated.isdisjoint(chain(*families))
    )
    if not options or (once and _union(demands).size <= SHARED_SEARCH_NODES):
        options.append(_shared(job, demands, level.ports))
    options = [_held_together(costs) for costs in options]
    return options[job.times_s([{**others, **costs} for costs in options]).argmin()]


def ports_to_hold(demands: list[Demand]) -> int:
    """The fewest that give each shape of group circuits of its own, and the hand-offs theirs."""
    return sum({(d.shape, d.kind == HANDOFF): ports_to_join(d) for d in demands}.values())


def _held_together(costs: Costs) -> dict[Demand, Cost]:
    """With all the circuits in place at once, so that going from one group to another retunes nothing."""
    held = frozenset().union(*(cost.last for cost in costs.values()))
    return {demand: cost if cost.by_nics else replace(cost, last=held) for demand, cost in costs.items()}


def _own_ports(
    job: PlacedJob, families: list[list[Demand]], others: Costs, by_nics: Costs
) -> dict[Demand, Cost]:
    """Search the splits on estimated times, and then from the best of those on planned ones."""
    ports = families[0][0].level.ports
    unit = max(1, ports // max(_PORT_UNITS, len(families)))
    least = [ports_to_join(own[0]._replace(shape=_union(own))) for own in families]

    @cache
    def planned(family: int, count: int) -> Costs:
        demands = families[family]
        if not count:
            return {demand: by_nics[demand] for demand in demands}
        if count < least[family]:
            return dict.fromkeys(demands, Cost(NEVER_S))
        return (
            PortGroup(job, demands, count).fixed
            if len(by_shape(demands)) == 1
            else _shared(job, demands, count)
        )

    @cache
    def estimated(family: int, count: int) -> Costs:
        if not count:
            return planned(family, 0)
        if count < least[family]:
            return planned(family, count)
        return {demand: Cost(cost.seconds * ports / count) for demand, cost in planned(family, ports).items()}

    def costs_of(split: Split, price: Callable[[int, int], Costs]) -> dict[Demand, Cost]:
        return {demand: cost for each in enumerate(split) for demand, cost in price(*each).items()}

    def best(splits: Iterable[Split], price: Callable[[int, int], Costs]) -> Split:
        allowed = [split for split in splits if min(split) >= (0 if by_nics else 1)]
        options = [_held_together(costs_of(split, price)) for split in allowed]
        times_s = job.times_s([{**others, **costs} for costs in options])
        # Traffic that is hidden for now may not stay so, which settles a tie.
        busy_s = [sum(job.graph.counts[d] * cost.seconds for d, cost in costs.items()) for costs in options]
        return allowed[int(np.argmin(times_s + 1e-6 * np.array(busy_s)))]

    starts = [*_splits(ports, unit, len(families))]
    split = best(starts + [(0,) * len(families)] * bool(by_nics), estimated)
    for price in (estimated, planned):
        while (better := best((split, *_moves(split, unit)), price)) != split:
            split = better
    return costs_of(split, planned)


def _splits(ports: int, unit: int, families: int) -> Iterator[Split]:
    """Every way to share out the ports in steps of `unit`, or of as much more as keeps the ways few."""
    units = ports // unit
    while units > families and math.comb(units + families - 1, units) > _MOST_SPLITS:
        units -= 1
    for takers in combinations_with_replacement(range(families), units):
        yield tuple(
            np.diff(np.bincount(takers, minlength=families).cumsum() * ports // units, prepend=0).tolist()
        )


def _moves(split: Split, unit: int) -> Iterator[Split]:
    for giver, taker in permutations(range(len(split)), 2):
        yield tuple(count + unit * ((each == taker) - (each == giver)) for each, count in enumerate(split))


def _shared(job: PlacedJob, demands: list[Demand], ports: int) -> dict[Demand, Cost]:
    """One topology among all the nodes that any of the demands joins."""
    among, pipeline = _union(demands), [demand.shape for demand in demands if demand.kind == HANDOFF]
    fabric = bundled(demands[0].level, among.size, ports)

    def members(shape: Group) -> Ints:
        axes = ((size, among.between(1, stride).size) for size, stride in shape.axes)
        return Group.of("", *axes).members(among.size)

    alone = {
        demand: cost.plan.schedule
        for family in by_shape(demands)
        for demand, cost in PortGroup(job, family, ports).fixed.items()
        if cost.plan
    }
    schedules = {d: _side_by_side(schedule, members(d.shape), among.size) for d, schedule in alone.items()}
    whole = _weighted({schedule: job.graph.counts[demand] for demand, schedule in schedules.items()})
    held = plan_schedule(whole, fabric, "best-static", baselines=False).first_circuits()
    circuits = np.array(
        [np.full(among.size, NO_RECEIVER) if circuit is None else circuit for circuit in held]
    )
    keys, costs = frozenset([(among, circuits.tobytes())]), {}
    for demand, schedule in schedules.items():
        plan, skew = (
            routed_over(schedule, circuits, fabric),
            skew_factor(demand.shape.size) if demand.routed else 1,
        )
        costs[demand] = Cost(plan.time_s * skew, keys, keys, plan, ports, among=among)
        if pipeline and demand in job.graph.repeated:
            # The stages relay for each other. Each takes its share of what they all take at once.
            chains = members(pipeline[0]).T
            onward = np.roll(chains, -demand.direction, axis=0)
            peers = onward if demand.direction else [None] * len(chains)
            alone_s = max(map(partial(partial_s, plan), chains, peers)) * skew
            together_s = partial_s(plan, chains.ravel(), onward.ravel() if demand.direction else None) * skew
            costs[demand] = replace(costs[demand], seconds=alone_s, relayed_s=together_s / len(chains))
    return {demand: with_forwarding(cost, demand.level) for demand, cost in costs.items()}


def _union(demands: list[Demand]) -> Group:
    """The smallest group that holds whole sets of every demand's shape."""
    axes = {axis for demand in demands for axis in demand.shape.axes}
    edges = sorted({edge for size, stride in axes for edge in (stride, size * stride)})
    if any(high % low for low, high in pairwise(edges)):
        return Group.of("", (math.lcm(*edges), 1))
    inside = ((low, high) for low, high in pairwise(edges) if any(s <= low < n * s for n, s in axes))
    return Group.of("", *((high // low, low) for low, high in inside))


def _side_by_side(schedule: Schedule, members: Ints, nodes: int) -> Schedule:
    """The steps of all the sets of `members` at once, since they compete for the links."""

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
