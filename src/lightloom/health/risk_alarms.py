"""The predictor's alarms over a long campaign.

A large fleet yields billions of samples a month, nearly all from quiet lasers. So the predictor is run once
over the telemetry of a few thousand wear-outs, and each wear-out of a campaign replays one of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.health.laser import Histories, LaserModel, steady_histories, wear_out_histories
from lightloom.health.predict import learn_habits, predict, risk_over_time
from lightloom.health.telemetry import observe
from lightloom.model.fleet.telemetry import Telemetry

Monitor = Callable[[LaserModel, Histories, np.random.Generator], Telemetry]


@dataclass(frozen=True, kw_only=True)
class Alarms:
    """One entry an alarm."""

    time_s: Floats
    laser: Ints
    failure: Ints  # the failure that it announces, or -1: hidden truth, for scoring only
    risk: Floats
    low: Floats
    high: Floats
    forecast_s: Floats  # when the predictor expects the failure
    urgent_s: Floats  # when later telemetry says that it is near; infinite if it never does
    closes_s: Floats  # at the failure, or when the predictor withdraws it


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """The alarms on some wear-outs, in order of `laser`. Time 0 is the failure, where there is one."""

    alarms: Alarms
    fails: Bools

    @cached_property
    def starts(self) -> Ints:
        """Of each wear-out's alarms."""
        return np.searchsorted(self.alarms.laser, np.arange(len(self.fails) + 1))


def rehearse(
    model: LaserModel,
    *,
    horizon_s: float = 3 * 86400.0,
    threshold: float = 0.5,
    seed: int = 0,
    wear_outs: int = 2000,
    monitor: Monitor = observe,
    urgent_within_s: float = 4 * 3600.0,
) -> Rehearsal:
    """An alarm is raised by two samples in a row at `threshold`, and withdrawn under half of that risk.

    It becomes urgent once a failure within `urgent_within_s` is more likely than not.
    """
    rng = np.random.default_rng(seed)
    habits = learn_habits(monitor(model, steady_histories(model, 100, 100, rng), rng), model)
    histories = wear_out_histories(model, wear_outs, rng)
    telemetry = monitor(model, histories, rng)
    raised, last = _alarm_spans(telemetry, risk_over_time(telemetry, model, horizon_s, habits), threshold)
    laser = telemetry.series[raised]
    seen = predict(_up_to(telemetry, laser, raised), model, horizon_s, habits)

    near = np.flatnonzero(risk_over_time(telemetry, model, urgent_within_s, habits) >= 0.5)
    urgent = np.append(near, len(telemetry.time_s))[np.searchsorted(near, raised)]

    comes_true = histories.fails[laser] & (last == telemetry.starts[laser + 1] - 1)
    time_s = telemetry.time_s - np.where(histories.fails, histories.fail_s, 0)[telemetry.series]
    alarms = Alarms(
        time_s=time_s[raised],
        laser=laser,
        failure=np.where(comes_true, laser, -1),
        risk=seen.risk,
        low=seen.low,
        high=seen.high,
        forecast_s=time_s[raised] + seen.fails_in_s,
        urgent_s=np.where(urgent <= last, time_s[np.minimum(urgent, last)], np.inf),
        closes_s=np.where(comes_true, 0, time_s[last] + model.period_s),
    )
    return Rehearsal(alarms=alarms, fails=histories.fails)


def draw_alarms(
    bank: Rehearsal, laser: Ints, fail_s: Floats, *, lasers: int, span_s: float, rng: np.random.Generator
) -> Alarms:
    """The alarms, in order of time, when `laser[i]` wears out and fails at `fail_s[i]`.

    Wear-outs that stall strike any of the `lasers`, in their due proportion.
    """
    failing, stalling = np.flatnonzero(bank.fails), np.flatnonzero(~bank.fails)
    stalls = rng.poisson(len(fail_s) * len(stalling) / len(failing))
    replayed = np.concatenate([rng.choice(failing, len(fail_s)), rng.choice(stalling, stalls)])
    laser = np.concatenate([laser, rng.integers(lasers, size=stalls)])
    origin_s = np.concatenate([fail_s, rng.uniform(0, span_s, stalls)])

    known, starts = bank.alarms, bank.starts
    wear_out, row = _ranges(starts[replayed], starts[replayed + 1])
    # Stalls wrap round the span, so that its first days have their share of false alarms.
    shift_s = origin_s[wear_out]
    shift_s -= (wear_out >= len(fail_s)) * span_s * ((shift_s + known.time_s[row]) // span_s)
    order = np.argsort(shift_s + known.time_s[row], kind="stable")
    order = order[(shift_s + known.closes_s[row])[order] >= 0]
    wear_out, row, shift_s = wear_out[order], row[order], shift_s[order]
    return Alarms(
        time_s=np.maximum(shift_s + known.time_s[row], 0),
        laser=laser[wear_out],
        failure=np.where(known.failure[row] >= 0, wear_out, -1),
        risk=known.risk[row],
        low=known.low[row],
        high=known.high[row],
        forecast_s=shift_s + known.forecast_s[row],
        urgent_s=shift_s + known.urgent_s[row],
        closes_s=shift_s + known.closes_s[row],
    )


def _alarm_spans(telemetry: Telemetry, risk: Floats, threshold: float) -> tuple[Ints, Ints]:
    """The first and last sample of each alarm."""
    first = np.zeros(len(risk), dtype=bool)
    first[telemetry.starts[:-1]] = True
    confirmed = (risk >= threshold) & np.roll(risk >= threshold, 1) & ~first
    decides = first | confirmed | (risk < threshold / 2)
    on = confirmed[np.maximum.accumulate(np.where(decides, np.arange(len(risk)), 0))]
    continues = on & np.roll(on, 1) & ~first
    return np.flatnonzero(on & ~continues), np.flatnonzero(on & ~np.roll(continues, -1))


def _up_to(telemetry: Telemetry, series: Ints, last: Ints) -> Telemetry:
    """Copies of some series, each cut off after a sample."""
    copy, sample = _ranges(telemetry.starts[series], last + 1)
    return Telemetry(
        ids=[telemetry.ids[i] for i in series],
        starts=np.searchsorted(copy, np.arange(len(series) + 1)),
        time_s=telemetry.time_s[sample],
        readings={channel: values[sample] for channel, values in telemetry.readings.items()},
    )


def _ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The members of several ranges, one after another, and before them the range that each is from."""
    counts = ends - starts
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (ends - np.cumsum(counts))[owner]
