"""The predictive policy: every hour, alarms pass the guard to TriageGuard and LightReserve."""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.control.guard import HIT, MISS, UNSCORED, GuardLimits, guard_step, judge_risk, new_guard
from lightloom.control.reserve.online import demand_tail, spares_to_warm
from lightloom.control.triage.budget import most_urgent
from lightloom.model.fault_events import FaultEvents
from lightloom.model.guard import FULL_CONFIDENCE
from lightloom.sim.campaign.actions import (
    CYCLE_S,
    ControlLimits,
    Moves,
    carry_spares,
    impact_s,
    move_spares,
    return_spares,
    saved_budget,
    take_out,
)
from lightloom.sim.campaign.domains import Domains, JobEvent, Repairs, advance, as_rows, first_lit, new_queues
from lightloom.sim.campaign.predictors import AlarmFates, LaserAlarms

ACTIONS = ("lasers_retired", "retired_needlessly", "spares_moved", "warm_spare_hours", "guard_open_share")
_RETIRED, _NEEDLESS, _MOVED, _WARM_HOURS, _GUARD_OPEN = range(len(ACTIONS))
_WAITING, _ADMITTED, _DONE = range(3)
_DEEPEST_TAIL = 32
_WARM_CHANCE = 0.5  # of being needed, for a spare to be lit


class _Memory(NamedTuple):
    """What the controller remembers."""

    guard: Ints
    alarms: Ints  # the open ones come first
    stage: Ints  # of every alarm
    scored: Bools
    chain_head: Ints  # an admitted alarm of each pool, or -1
    chain: Ints  # the next admitted alarm of the same pool, or -1
    risks: Floats  # room for those of one pool
    tails: Floats  # [pool, k]: the chance of needing more than k spares
    averted: Bools  # faults of lasers that were retired first
    counts: Floats  # by ACTIONS


def predictive_events(
    pools: Domains,
    faults: FaultEvents,
    forecast: LaserAlarms,
    truth: AlarmFates,
    controller: ControlLimits,
    limits: GuardLimits,
    waits_s: Floats,
    span_s: float,
) -> tuple[Floats, dict[str, float]]:
    """The job's events, and the actions taken. `waits_s` are for the technicians who move spares."""
    quiet = np.zeros(min(2 * int(pools.free[0]) + 2, _DEEPEST_TAIL))
    demand_tail(np.zeros(0), controller.background, quiet)
    watch = _Memory(
        guard=new_guard(limits),
        alarms=np.zeros(len(forecast.laser), np.int64),
        stage=np.full(len(forecast.laser), _WAITING),
        scored=np.zeros(len(forecast.laser), np.bool_),
        chain_head=np.full(len(pools.free), -1),
        chain=np.full(len(forecast.laser), -1),
        risks=np.zeros(len(forecast.laser)),
        tails=np.tile(quiet, (len(pools.free), 1)),
        averted=np.zeros(len(faults.start_s), np.bool_),
        counts=np.zeros(len(ACTIONS)),
    )
    held, booked = np.zeros((2, len(pools.free)), np.int64)
    moves = Moves(held, booked, waits_s, np.zeros(1, np.int64))
    events = _control(pools, faults, forecast, truth, controller, limits, watch, moves, span_s)
    return events, dict(zip(ACTIONS, watch.counts.tolist(), strict=True))


@kernel
def _control(
    pools: Domains,
    faults: FaultEvents,
    forecast: LaserAlarms,
    truth: AlarmFates,
    controller: ControlLimits,
    limits: GuardLimits,
    watch: _Memory,
    moves: Moves,
    span_s: float,
) -> Floats:
    repairs, events = new_queues()
    orders = [(np.inf, 0, 0)]
    for came_true in forecast.history:
        _report(limits, watch, forecast, True, HIT if came_true else MISS)
    cycles = int(np.ceil(span_s / CYCLE_S))
    fault = heard = count = 0
    retirements = visits = wear = 0.0
    settled_at = (-1, -1, -1, -1)  # the state in which no move was worth making
    idle_until_s = 0.0
    for cycle in range(cycles):
        now_s = cycle * CYCLE_S
        retirements = saved_budget(retirements, controller.retirements_per_cycle)
        visits = saved_budget(visits, controller.moves_per_cycle)
        if now_s < idle_until_s:
            watch.counts[_GUARD_OPEN] += 1 / cycles
            continue
        fault = advance(pools, faults, watch.averted, fault, now_s, repairs, events)
        while heard < len(forecast.time_s) and forecast.time_s[heard] <= now_s:
            watch.alarms[count] = heard
            heard, count = heard + 1, count + 1
        count, valid = _close_alarms(pools, forecast, truth, controller, limits, watch, count, now_s)
        moved = 0
        if _report(limits, watch, forecast, valid, UNSCORED):
            watch.counts[_GUARD_OPEN] += 1 / cycles
            _admit(pools, forecast, controller, limits, watch, count)
            state = (fault, len(repairs), heard, count)
            if visits >= 1 and state != settled_at:
                moved = move_spares(pools, watch.tails, moves, int(visits), controller, now_s, orders)
                settled_at = state if moved == 0 else settled_at
            retirements -= _triage(
                pools, forecast, truth, controller, watch, count, int(retirements), now_s, repairs, events
            )
            wear = _keep_warm(pools, forecast, controller, watch, count, wear, now_s, repairs, events)
            if count == 0 and (state == settled_at or controller.moves_per_cycle == 0):
                # Nothing can change until the next fault, alarm, repair or visit.
                fault_s = faults.start_s[fault] if fault < len(faults.start_s) else np.inf
                alarm_s = forecast.time_s[heard] if heard < len(forecast.time_s) else np.inf
                idle_until_s = min(fault_s, alarm_s, repairs[0][0], orders[0][0])
        elif watch.counts[_MOVED] > 0:
            moved = return_spares(pools, moves, int(visits), now_s, orders)
        carry_spares(pools, moves, now_s, orders, repairs)
        visits -= moved
        watch.counts[_MOVED] += moved
    advance(pools, faults, watch.averted, fault, span_s, repairs, events)
    return as_rows(events)


@kernel
def _report(limits: GuardLimits, watch: _Memory, forecast: LaserAlarms, valid: bool, verdict: int) -> bool:
    """One step of the guard for the predictor as a whole. Confidence is judged alarm by alarm."""
    return guard_step(limits, watch.guard, forecast.reports, valid, FULL_CONFIDENCE, verdict)


@kernel
def _close_alarms(
    pools: Domains,
    forecast: LaserAlarms,
    truth: AlarmFates,
    controller: ControlLimits,
    limits: GuardLimits,
    watch: _Memory,
    count: int,
    now_s: float,
) -> tuple[int, bool]:
    """Score alarms, acted on or not. Returns the number left open, and whether all make sense."""
    alarms, valid = watch.alarms[:count], True
    for alarm in alarms:
        valid &= judge_risk(forecast.risk[alarm], forecast.low[alarm], forecast.high[alarm])[0]
    for alarm in alarms:
        pools.warm[forecast.laser[alarm] // pools.size] = 0  # warming is decided afresh in each cycle
        closed = truth.closes_s[alarm] < now_s
        if (closed or forecast.overdue_s[alarm] < now_s) and not watch.scored[alarm]:
            watch.scored[alarm] = True
            _report(limits, watch, forecast, valid, HIT if closed and truth.fault[alarm] >= 0 else MISS)
        if closed:
            _set_stage(pools, forecast, controller, watch, alarm, _DONE)
    left = 0
    for alarm in alarms:
        if truth.closes_s[alarm] >= now_s:
            alarms[left] = alarm
            left += 1
    return left, valid


@kernel
def _admit(
    pools: Domains,
    forecast: LaserAlarms,
    controller: ControlLimits,
    limits: GuardLimits,
    watch: _Memory,
    count: int,
) -> None:
    """Each alarm passes a copy of the guard, so that one unsure alarm does not shut out the others."""
    for alarm in watch.alarms[:count]:
        if watch.stage[alarm] == _WAITING:
            valid, confidence = judge_risk(forecast.risk[alarm], forecast.low[alarm], forecast.high[alarm])
            passes = guard_step(limits, watch.guard.copy(), True, valid, confidence, UNSCORED)
            _set_stage(pools, forecast, controller, watch, alarm, _ADMITTED if passes else _DONE)


@kernel
def _set_stage(
    pools: Domains, forecast: LaserAlarms, controller: ControlLimits, watch: _Memory, alarm: int, stage: int
) -> None:
    """Keep the pool's expected demand for spares in step with its admitted alarms."""
    before, watch.stage[alarm] = watch.stage[alarm], stage
    if before != _ADMITTED and stage != _ADMITTED:
        return
    pool = forecast.laser[alarm] // pools.size
    if stage == _ADMITTED:
        watch.chain[alarm], watch.chain_head[pool] = watch.chain_head[pool], alarm
    other, watch.chain_head[pool], found = watch.chain_head[pool], -1, 0
    while other >= 0:  # rebuild the chain from the alarms that are still admitted
        following = watch.chain[other]
        if watch.stage[other] == _ADMITTED:
            watch.chain[other], watch.chain_head[pool] = watch.chain_head[pool], other
            watch.risks[found] = forecast.risk[other]
            found += 1
        other = following
    demand_tail(watch.risks[:found], controller.background, watch.tails[pool])


@kernel
def _triage(
    pools: Domains,
    forecast: LaserAlarms,
    truth: AlarmFates,
    controller: ControlLimits,
    watch: _Memory,
    count: int,
    slots: int,
    now_s: float,
    repairs: Repairs,
    events: list[JobEvent],
) -> int:
    """TriageGuard retires up to `slots` lasers, in one pause of the job. Returns how many."""
    if slots == 0 or count == 0:
        return 0
    risk, impact = np.zeros(count), np.zeros(count)
    for place in range(count):
        alarm = watch.alarms[place]
        if watch.stage[alarm] == _ADMITTED and forecast.due_s[alarm] - now_s <= controller.retire_lead_s:
            risk[place] = forecast.risk[alarm]
            impact[place] = impact_s(pools, watch.tails, forecast.laser[alarm] // pools.size, controller)
            # The visit is wasted if the laser would have lived.
            impact[place] -= controller.visit_s * (1 - risk[place]) / max(risk[place], 1e-9)
    chosen, retired, saved_s = most_urgent(risk, impact, slots), 0, 0.0
    for place in chosen:
        saved_s += risk[place] * impact[place]
    if saved_s <= pools.warm_switch_s:  # the pause would cost more
        return 0
    for place in chosen:
        alarm = watch.alarms[place]
        pool = forecast.laser[alarm] // pools.size
        _set_stage(pools, forecast, controller, watch, alarm, _DONE)
        if forecast.laser[alarm] >= first_lit(pools, pool):
            take_out(pools, pool, now_s, truth.repair_s[alarm], repairs, events)
            retired += 1
            if truth.fault[alarm] >= 0:
                watch.averted[truth.fault[alarm]] = True
            else:
                watch.counts[_NEEDLESS] += 1
    if retired:
        events.append((now_s, 0.0, 0.0, 0.0, 0.0, pools.warm_switch_s))
    watch.counts[_RETIRED] += retired
    return retired


@kernel
def _keep_warm(
    pools: Domains,
    forecast: LaserAlarms,
    controller: ControlLimits,
    watch: _Memory,
    count: int,
    wear: float,
    now_s: float,
    repairs: Repairs,
    events: list[JobEvent],
) -> float:
    """LightReserve lights spares for the oldest alarms first. Lit, they fail as often as working lasers."""
    left = controller.warm_spares
    for alarm in watch.alarms[:count]:
        pool = forecast.laser[alarm] // pools.size
        if watch.stage[alarm] == _ADMITTED and pools.warm[pool] == 0:
            warm = min(spares_to_warm(watch.tails[pool], pools.free[pool], _WARM_CHANCE), left)
            # Their wear until the failure is due has to cost less than the stall that they save.
            cycles = max(forecast.due_s[alarm] - now_s, CYCLE_S) / CYCLE_S
            saved_s = forecast.risk[alarm] * (pools.cold_switch_s - pools.warm_switch_s)
            while warm and warm * cycles * controller.wear_per_cycle * controller.visit_s > saved_s:
                warm -= 1
            left -= warm
            wear += warm * controller.wear_per_cycle
            if wear >= 1 and warm > 0:
                take_out(pools, pool, now_s, controller.repair_s, repairs, events)
                wear, warm = wear - 1, warm - 1
            pools.warm[pool] = warm
    watch.counts[_WARM_HOURS] += controller.warm_spares - left
    return wear
