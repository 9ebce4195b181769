"""TriageGuard on pluggable links: call the technician early, and take a fading link out by plan."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.control.guard import HIT, MISS, UNSCORED, GuardLimits, guard_step, judge_risk, new_guard
from lightloom.control.triage.budget import most_urgent
from lightloom.health.faults import Stream
from lightloom.health.risk_alarms import Monitor
from lightloom.model.fault_events import FaultEvents
from lightloom.model.guard import FULL_CONFIDENCE
from lightloom.sim.campaign.actions import CYCLE_S, saved_budget
from lightloom.sim.campaign.domains import takes_servers_out
from lightloom.sim.campaign.events import INTERRUPTS, PAUSE, PLANNED, SERVERS, TIME, rows_at
from lightloom.sim.campaign.predictors import AlarmFates, LaserAlarms, Predictor
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.sources import RatedSource
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.faults import FaultSettings

LINK_ACTIONS = ("links_replaced", "links_drained", "needless_link_visits")
_MOST_VISITS = 4  # for each failure that the fleet's own rate leads one to expect


class LinkWatch(NamedTuple):
    """Whose alarms protect the links."""

    predictor: str
    limits: GuardLimits
    lead_s: float  # before the expected failure, after which no maintenance window is waited for
    monitor: Monitor


class Protected(NamedTuple):
    faults: FaultEvents  # those that still happen, with the drains
    free_s: Floats  # the starts of the drains that do not stop the job
    planned_s: Floats  # and of those for which it saves its work and restarts
    pauses: Floats  # the job's events for the links that are replaced in time
    actions: dict[str, float]

    def plan(self, rows: Floats) -> None:
        """Mark the drains among the job's events, which were made as for failures."""
        stops = np.flatnonzero(rows[:, INTERRUPTS] > 0)
        for times_s, mark in ((self.free_s, 0.0), (self.planned_s, PLANNED)):
            if len(times_s):
                drains = stops[np.isin(rows[stops, TIME], times_s)]
                # A drain that leaves its domain with no way round needs a restart after all.
                rows[drains, INTERRUPTS] = np.where(rows[drains, SERVERS] > 0, PLANNED, mark)


@dataclass(frozen=True, kw_only=True)
class LinkProtection:
    watch: LinkWatch
    settings: FaultSettings
    recovery: Recovery
    interruption_s: float
    visit_s: float  # what a technician's visit costs, as the job's time
    span_s: float

    def __call__(
        self, rated: RatedSource, faults: FaultEvents, stream: Stream, windows_s: Floats
    ) -> Protected | None:
        """None if no alarm is answered. `windows_s` are the starts of the run's maintenance windows."""
        watch, settings = self.watch, self.settings
        predictor = Predictor(
            name=watch.predictor,
            source=rated,
            settings=settings,
            span_s=self.span_s,
            seed=stream.seed,
            monitor=watch.monitor,
        )
        alarms, truth = predictor(faults, stream)
        per_s = min(
            settings.budget.retire_share_per_day * rated.parts.count / DAY_S,
            _MOST_VISITS * rated.failures_per_s,
        )
        scored = np.argsort(np.minimum(truth.closes_s, alarms.overdue_s))
        # Below this risk, the visits that are wasted cost more than the failures do.
        least_risk = self.visit_s and self.visit_s / (self.visit_s + self._costs_s(rated)[2])
        wanted = alarms.risk > least_risk
        called_s = _call_technicians(
            alarms, wanted, truth, scored, watch.limits, per_s * CYCLE_S, self.span_s
        )
        if np.isinf(called_s).all():
            return None
        return self._act(rated, faults, alarms, truth, called_s, windows_s)

    def _act(
        self,
        rated: RatedSource,
        faults: FaultEvents,
        alarms: LaserAlarms,
        truth: AlarmFates,
        called_s: Floats,
        windows_s: Floats,
    ) -> Protected:
        """Each step is taken only if it costs less than the failure is expected to, and the alarm is open."""
        swap_s, (swap_cost_s, drain_cost_s, failure_s) = self.settings.links.swap_s, self._costs_s(rated)
        worth_s, open_until_s = alarms.risk * failure_s, np.minimum(truth.closes_s, self.span_s)
        arrives_s = called_s + truth.repair_s
        deadline_s = np.maximum(called_s, alarms.due_s - self.watch.lead_s)
        window_s = np.append(-np.inf, windows_s)[np.searchsorted(windows_s, deadline_s, "right")]

        swap_waits, drain_waits = window_s >= arrives_s, window_s >= called_s
        replace_s = np.where(swap_waits, window_s, np.where(swap_cost_s < worth_s, arrives_s, np.inf))
        drain_s = np.where(drain_cost_s < worth_s, np.maximum(called_s, alarms.urgent_s), np.inf)
        drain_waits &= window_s <= drain_s
        drain_s = np.where(drain_waits, window_s, drain_s)
        if np.isinf(failure_s):  # The failure would only slow the job, as a drain does.
            drain_s[:] = np.inf
        replaced = (replace_s <= drain_s) & (replace_s < open_until_s)
        drained = ~replaced & (drain_s < open_until_s)

        true = truth.fault >= 0
        # If the link fails first, the technician is already on the way.
        awaited = true & np.isfinite(called_s) & (arrives_s > truth.closes_s)
        end_s, kept = faults.end_s.copy(), np.ones(len(faults.end_s), np.bool_)
        end_s[truth.fault[awaited]] = np.maximum(arrives_s, truth.closes_s + swap_s)[awaited]
        kept[truth.fault[true & (replaced | drained)]] = False
        drains = FaultEvents.of(
            drain_s[drained], np.maximum(arrives_s, drain_s + swap_s)[drained], alarms.laser[drained]
        )
        free = drain_waits | (drain_cost_s == 0)
        counts = (replaced.sum(), drained.sum(), np.sum(np.isfinite(called_s) & ~true))
        return Protected(
            faults=FaultEvents.joined([faults._replace(end_s=end_s).where(kept), drains]),
            free_s=drain_s[drained & free],
            planned_s=drain_s[drained & ~free],
            pauses=rows_at(replace_s[replaced & ~swap_waits], PAUSE, swap_cost_s),
            actions=dict(zip(LINK_ACTIONS, map(float, counts), strict=True)),
        )

    def _costs_s(self, rated: RatedSource) -> tuple[float, float, float]:
        """What the job loses to a swap, a drain and a failure. The last is infinite for days of slowdown."""
        parts, checkpoint, swap_s = rated.parts, self.recovery.checkpoint, self.settings.links.swap_s
        if slowdown := rated.fallback or (parts.slowdown[0] if parts.slowdown else 0.0):
            swap_s *= slowdown / (1 + slowdown)
        if takes_servers_out(parts):
            return (
                swap_s,
                checkpoint.write_s + checkpoint.background_s + checkpoint.restart_s,
                self.interruption_s,
            )
        return swap_s * bool(slowdown), 0.0, self.interruption_s if parts.interrupts else np.inf


@kernel
def _call_technicians(
    alarms: LaserAlarms,
    wanted: Bools,
    truth: AlarmFates,
    scored: Ints,
    limits: GuardLimits,
    per_cycle: float,
    span_s: float,
) -> Floats:
    """When each `wanted` alarm passes the guard and gets its share of the budget, or else infinity.

    `scored` lists the alarms in the order in which they prove right or wrong.
    """
    guard, called_s = new_guard(limits), np.full(len(alarms.time_s), np.inf)
    for came_true in alarms.history:
        guard_step(limits, guard, alarms.reports, True, FULL_CONFIDENCE, HIT if came_true else MISS)
    oldest = heard = judged = 0
    budget = saved_budget(np.inf, per_cycle) if per_cycle else 0.0
    for cycle in range(int(np.ceil(span_s / CYCLE_S))):
        now_s = cycle * CYCLE_S
        while heard < len(called_s) and alarms.time_s[heard] <= now_s:
            heard += 1
        while oldest < heard and truth.closes_s[oldest] < now_s:
            oldest += 1
        while judged < len(scored):
            alarm = scored[judged]
            if min(truth.closes_s[alarm], alarms.overdue_s[alarm]) >= now_s:
                break
            hit = truth.closes_s[alarm] < now_s and truth.fault[alarm] >= 0
            guard_step(limits, guard, alarms.reports, True, FULL_CONFIDENCE, HIT if hit else MISS)
            judged += 1
        budget = saved_budget(budget, per_cycle)
        passing = guard_step(limits, guard, alarms.reports, True, FULL_CONFIDENCE, UNSCORED)
        if passing and oldest < heard:
            waiting = np.isinf(called_s[oldest:heard]) & (truth.closes_s[oldest:heard] >= now_s)
            risk = _sure_risks(alarms, oldest, waiting & wanted[oldest:heard], limits)
            for place in most_urgent(risk, np.ones(len(risk)), int(budget)):
                called_s[oldest + place] = now_s
                budget -= 1
    return called_s


@kernel
def _sure_risks(alarms: LaserAlarms, first: int, waiting: Bools, limits: GuardLimits) -> Floats:
    """Of the alarms from `first` on. It is zero unless the alarm is waiting, valid and confident."""
    risk = np.zeros(len(waiting))
    for place in range(len(waiting)):
        alarm = first + place
        valid, confidence = judge_risk(alarms.risk[alarm], alarms.low[alarm], alarms.high[alarm])
        if waiting[place] and valid and confidence >= limits.min_confidence:
            risk[place] = alarms.risk[alarm]
    return risk
