"""The alarms that a run's controller hears: from telemetry, from an oracle, or from a broken predictor."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from io import BytesIO
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.cache import cache_folder, package_hash, read_entry, write_entry
from lightloom.health.faults import Stream
from lightloom.health.laser import LaserModel
from lightloom.health.risk_alarms import Alarms, Monitor, Rehearsal, draw_alarms, rehearse
from lightloom.health.telemetry import observe
from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.sim.campaign.sources import RatedSource
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.faults import FaultSettings

SILENT = "silent"  # a predictor that reports in every cycle, and never raises an alarm
HORIZON_S = 3 * DAY_S  # a risk is the chance of failing within this time
ALARM_RISK = 0.8
_GRACE_S = DAY_S / 4
_URGENT_S = 600.0  # before a failure whose time is sure
_HISTORY = 64  # alarms scored before a run begins


class LaserAlarms(NamedTuple):
    """Alarms in order of time, as the controller hears them."""

    time_s: Floats
    laser: Ints
    risk: Floats
    low: Floats
    high: Floats
    due_s: Floats  # when the failure is expected
    urgent_s: Floats  # when word comes that it is near, which is not known beforehand
    overdue_s: Floats  # when the alarm counts as a miss, if it is still open
    history: Bools  # whether each alarm before the run was a hit
    reports: bool  # the predictor answers in every cycle, if only to say that all is well


class AlarmFates(NamedTuple):
    """What becomes of each alarm. The controller learns of it at `closes_s`, and no sooner."""

    closes_s: Floats
    fault: Ints  # the one that it announces, or -1
    repair_s: Floats  # how long a replacement takes, if the laser is retired


_Alarms = tuple[LaserAlarms, Floats, Ints]  # with `closes_s` and `fault`


@dataclass(frozen=True, kw_only=True)
class Predictor:
    name: str  # one of PREDICTORS, or SILENT
    source: RatedSource  # lasers, or pluggable links, which fade as their lasers wear
    settings: FaultSettings
    span_s: float
    seed: int
    monitor: Monitor = observe

    @property
    def model(self) -> LaserModel:
        per_s, lone = 1 / self.source.reliability.mtbf_s, self.source.causes[0]
        warned_per_s, settings = per_s * lone.share * lone.warned_share, self.settings
        return LaserModel(
            warned_per_s=warned_per_s,
            sudden_per_s=per_s - warned_per_s,
            warning_s=(settings.lasers if self.source.parts.kind == "laser" else settings.links).warning_s,
        )

    def __call__(self, faults: FaultEvents, stream: Stream) -> tuple[LaserAlarms, AlarmFates]:
        rng = stream.rng("alarms")
        warned = np.flatnonzero((faults.effect == Effect.WORN_OUT) & (faults.start_s >= 0))
        if self.name in ("random", "inverted", "frozen", "nan"):
            forecast, closes_s, fault = self._broken(faults, rng)
        elif self.name == "telemetry" and self.model.warned_per_s:
            forecast, closes_s, fault = self._from_telemetry(faults, warned, rng)
        else:
            fault = warned if self.name == "clairvoyant" else warned[:0]
            closes_s, ahead_s = faults.start_s[fault], max(DAY_S, self.model.warning_s)
            forecast = _sure(closes_s - ahead_s, faults.part[fault], np.ones(len(fault)), closes_s)
            forecast = forecast._replace(reports=self.name != "absent")
        # A retired laser takes as long to replace as it would have after failing.
        repair = self.source.reliability.repair
        repair_s = repair.median_s * rng.lognormal(0, repair.sigma, len(fault))
        repair_s[fault >= 0] = (faults.end_s - faults.start_s)[fault[fault >= 0]]
        return forecast, AlarmFates(closes_s, fault, repair_s)

    def _from_telemetry(self, faults: FaultEvents, warned: Ints, rng: np.random.Generator) -> _Alarms:
        bank, lasers = _rehearsal(self.model, self.seed, self.monitor), self.source.parts.count
        new = draw_alarms(
            bank, faults.part[warned], faults.start_s[warned], lasers=lasers, span_s=self.span_s, rng=rng
        )
        past = bank.alarms
        some = rng.integers(len(past.laser) or 1, size=_HISTORY if len(past.laser) else 0)
        history = past.closes_s[some] <= _overdue_s(past.time_s[some], past.forecast_s[some])
        history &= past.failure[some] >= 0
        overdue_s = _overdue_s(new.time_s, new.forecast_s)
        forecast = LaserAlarms(
            new.time_s,
            new.laser,
            new.risk,
            new.low,
            new.high,
            new.forecast_s,
            new.urgent_s,
            overdue_s,
            history,
            True,
        )
        return forecast, new.closes_s, np.append(warned, -1)[new.failure]

    def _broken(self, faults: FaultEvents, rng: np.random.Generator) -> _Alarms:
        """The hard case for the guard: a spotless record, then fresh and confident nonsense from the start.

        There are enough alarms to spend the budget twice.
        """
        lasers = self.source.parts.count
        each = int(2 * self.settings.budget.retire_share_per_day * lasers * HORIZON_S / DAY_S) + 8
        rounds = int(self.span_s // HORIZON_S) + 1
        time_s = np.linspace(0, rounds * HORIZON_S, rounds * each, endpoint=False)
        laser, risk = rng.integers(lasers, size=len(time_s)), rng.uniform(ALARM_RISK, 1, len(time_s))
        if self.name == "frozen":  # one list of suspects, for ever
            laser, risk = np.tile(laser[:each], rounds), np.tile(risk[:each], rounds)
        fault = _next_fault(faults, laser, time_s)
        if self.name == "inverted":  # sure of the healthy, and silent on those that drift
            healthy = np.append(faults.effect, Effect.DOWN)[fault] != Effect.WORN_OUT
            time_s, laser, fault = time_s[healthy], laser[healthy], fault[healthy]
            risk = np.ones(len(laser))
        if self.name == "nan":
            risk = risk * np.nan
        closes_s = np.minimum(np.append(faults.start_s, np.inf)[fault], time_s + HORIZON_S)
        return _sure(time_s, laser, risk, time_s + rng.uniform(0, DAY_S, len(time_s))), closes_s, fault


def _sure(time_s: Floats, laser: Ints, risk: Floats, due_s: Floats) -> LaserAlarms:
    spotless = np.ones(_HISTORY, np.bool_)
    return LaserAlarms(
        time_s, laser, risk, risk, risk, due_s, due_s - _URGENT_S, _overdue_s(time_s, due_s), spotless, True
    )


def _overdue_s(time_s: Floats, due_s: Floats) -> Floats:
    """Waiting for a false alarm to lapse would leave a broken predictor in charge for days."""
    return due_s + np.abs(due_s - time_s) + _GRACE_S


def _next_fault(faults: FaultEvents, laser: Ints, time_s: Floats) -> Ints:
    """The index of each laser's first lone failure within the horizon, or -1."""
    lone = np.flatnonzero((faults.amount == 1) & (faults.start_s >= 0))
    stride_s = max(faults.start_s.max(initial=0), time_s.max()) + 2 * HORIZON_S
    keys = faults.part[lone] * stride_s + faults.start_s[lone]
    order = np.argsort(keys)
    wanted = laser * stride_s + time_s
    place = np.searchsorted(keys[order], wanted)
    in_time = np.append(keys[order], np.inf)[place] - wanted < HORIZON_S
    return np.where(in_time, np.append(lone[order], -1)[place], -1)


@lru_cache(maxsize=8)
def _rehearsal(model: LaserModel, seed: int, monitor: Monitor) -> Rehearsal:
    """It takes longer than an ordinary campaign, so that of the usual monitor is kept on disk."""
    path = cache_folder() / "alarms" / sha256(f"{package_hash()} {model} {seed}".encode()).hexdigest()
    if monitor is observe and (kept := read_entry(path)):
        columns = dict(np.load(BytesIO(kept)))
        return Rehearsal(fails=columns.pop("fails"), alarms=Alarms(**columns))
    bank = rehearse(model, horizon_s=HORIZON_S, threshold=ALARM_RISK, seed=seed, monitor=monitor)
    if monitor is observe:
        np.savez(content := BytesIO(), fails=bank.fails, **vars(bank.alarms))
        write_entry(path, content.getvalue())
    return bank
