"""What predictive control does to the laser pools, and what each action costs."""

import heapq
import math
from typing import NamedTuple

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.control.reserve.online import best_move
from lightloom.sim.campaign.domains import Domains, JobEvent, Repairs, change_free

CYCLE_S = 3600.0
TRANSIT_S = 1800.0  # once the technician has come, a spare on the move serves no pool
_SAVED_CYCLES = 24  # unspent budget keeps for a day
Orders = list[tuple[float, int, int]]  # a heap of (when the technician comes, from which pool, to which)


class ControlLimits(NamedTuple):
    """A mechanism is off when its budget is zero."""

    retirements_per_cycle: float  # TriageGuard
    moves_per_cycle: float  # LightReserve
    warm_spares: int  # LightReserve
    background: float  # unannounced failures that a pool plans for
    min_gain: float  # in expected dark lasers, for a move to be worth making
    retire_lead_s: float  # how near the expected failure must be
    caution: float  # the share of retirements that take a spare which is then missed
    interruption_s: float  # about what one costs the job
    visit_s: float  # what a technician's visit costs, as the job's time
    wear_per_cycle: float  # a warm spare's chance of failing
    repair_s: float  # of such a spare


class Moves(NamedTuple):
    """LightReserve's record of the spares that it has had moved."""

    held: Ints  # of each pool, above its share, once every order is carried out
    booked: Ints  # the part of that for which a technician is still awaited
    waits_s: Floats  # for a technician, order by order
    ordered: Ints  # one entry, which counts the orders


@kernel
def saved_budget(balance: float, per_cycle: float) -> float:
    return min(balance + per_cycle, max(_SAVED_CYCLES * per_cycle, 1.0))


@kernel
def move_spares(
    pools: Domains,
    tails: Floats,
    moves: Moves,
    most: int,
    controller: ControlLimits,
    now_s: float,
    orders: Orders,
) -> int:
    """Order up to `most` moves, and return their number."""
    planned, first_needed = pools.free + moves.booked, tails[:, 0].copy()
    for pool in range(len(planned)):
        tails[pool, 0] = _worth_of_first(pools, first_needed[pool], planned[pool], controller)
    made = 0
    while made < most:
        source, target = best_move(tails, planned, controller.min_gain)
        if source < 0 or pools.free[source] < 1:
            break
        planned[source] -= 1
        planned[target] += 1
        tails[target, 0] = _worth_of_first(pools, first_needed[target], planned[target], controller)
        _order(moves, source, target, now_s, orders)
        made += 1
    for pool in range(len(planned)):
        tails[pool, 0] = first_needed[pool]
    return made


@kernel
def _worth_of_first(pools: Domains, chance_needed: float, free: int, controller: ControlLimits) -> float:
    """One spare cannot answer an alarm in a pool with dark channels. It does quicken the darkest pool."""
    if free >= 0:
        return chance_needed
    return -math.expm1(-controller.background) if pools.interrupts else 1.0 - free


@kernel
def return_spares(pools: Domains, moves: Moves, most: int, now_s: float, orders: Orders) -> int:
    """Every pool's own share, restored within the same budget."""
    made = target = 0
    for source in range(len(moves.held)):
        while (
            made < most and moves.held[source] > 0 and pools.free[source] + min(moves.booked[source], 0) > 0
        ):
            while moves.held[target] >= 0:
                target += 1
            _order(moves, source, target, now_s, orders)
            made += 1
    return made


@kernel
def _order(moves: Moves, source: int, target: int, now_s: float, orders: Orders) -> None:
    _shift(moves.held, source, target)
    _shift(moves.booked, source, target)
    heapq.heappush(orders, (now_s + moves.waits_s[moves.ordered[0] % len(moves.waits_s)], source, target))
    moves.ordered[0] += 1


@kernel
def carry_spares(pools: Domains, moves: Moves, now_s: float, orders: Orders, repairs: Repairs) -> None:
    """A spare serves its old pool until the technician comes. If it is in use, the visit is wasted."""
    while orders[0][0] <= now_s:
        _, source, target = heapq.heappop(orders)
        _shift(moves.booked, target, source)
        if pools.free[source] > 0:
            pools.free[source] -= 1
            heapq.heappush(repairs, (now_s + TRANSIT_S, target, 1))
        else:
            _shift(moves.held, target, source)


@kernel
def _shift(counts: Ints, source: int, target: int) -> None:
    counts[source] -= 1
    counts[target] += 1


@kernel
def take_out(
    pools: Domains, pool: int, now_s: float, repair_s: float, repairs: Repairs, events: list[JobEvent]
) -> None:
    """Remove a laser by plan. A spare takes its place, or its channel goes dark with no interruption."""
    change_free(pools, pool, -1, now_s, False, events)
    heapq.heappush(repairs, (now_s + repair_s, pool, 1))


@kernel
def impact_s(pools: Domains, tails: Floats, pool: int, controller: ControlLimits) -> float:
    """The job's time that is saved by retiring a laser of this pool before it fails."""
    free = pools.free[pool]
    interruption_s = controller.interruption_s if pools.interrupts else 0.0
    if free <= 0:
        cuts_off = 1 - free >= len(pools.slowdown)
        return 0.0 if cuts_off else interruption_s
    # A spare would cover the failure, so only a stall is saved, and the spare may be missed meanwhile.
    missed = tails[pool, free - 1] if free <= tails.shape[1] else 0.0
    stall_s = pools.warm_switch_s if pools.standby else pools.cold_switch_s
    return stall_s - controller.caution * missed * controller.interruption_s
