"""What predictive control does to the laser pools, and what each action costs."""

import heapq
import math
from typing import NamedTuple

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.control.reserve.online import best_move
from lightloom.sim.campaign.domains import Domains, JobEvent, Repairs, change_free

CYCLE_S = 3600.0
TRANSIT_S = 1800.0  # a spare on the move serves no pool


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
    wear_per_cycle: float  # a warm spare's chance of failing
    repair_s: float  # of such a spare


@kernel
def move_spares(
    pools: Domains,
    tails: Floats,
    held: Ints,
    moves: int,
    controller: ControlLimits,
    now_s: float,
    repairs: Repairs,
) -> int:
    """LightReserve's moves, up to `moves`. `held` is what each pool has above its fixed share."""
    planned, first_needed = pools.free.copy(), tails[:, 0].copy()
    for pool in range(len(planned)):
        tails[pool, 0] = _worth_of_first(pools, first_needed[pool], planned[pool], controller)
    made = 0
    while made < moves:
        source, target = best_move(tails, planned, controller.min_gain)
        if source < 0 or pools.free[source] < 1:
            break
        planned[source] -= 1
        planned[target] += 1
        tails[target, 0] = _worth_of_first(pools, first_needed[target], planned[target], controller)
        _send(pools, held, source, target, now_s, repairs)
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
def return_spares(pools: Domains, held: Ints, moves: int, now_s: float, repairs: Repairs) -> int:
    """The deployed policy's fixed ratio, restored within the same budget."""
    made = target = 0
    for source in range(len(held)):
        while made < moves and held[source] > 0 and pools.free[source] > 0:
            while held[target] >= 0:
                target += 1
            _send(pools, held, source, target, now_s, repairs)
            made += 1
    return made


@kernel
def _send(pools: Domains, held: Ints, source: int, target: int, now_s: float, repairs: Repairs) -> None:
    pools.free[source] -= 1
    held[source] -= 1
    held[target] += 1
    heapq.heappush(repairs, (now_s + TRANSIT_S, target, 1))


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
        return 0.0 if cuts_off else interruption_s - pools.warm_switch_s
    # A spare would cover the failure, so only a stall is saved, and the spare may be missed meanwhile.
    missed = tails[pool, free - 1] if free <= tails.shape[1] else 0.0
    return pools.cold_switch_s - pools.warm_switch_s - controller.caution * missed * controller.interruption_s
