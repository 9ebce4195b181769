"""Each channel of telemetry as a signal that reaches 1 at its limit, and the fleet's habits on it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.health.laser import REFERENCE_C, LaserModel, acceleration
from lightloom.model.fleet.telemetry import DARK_DBM, SURROUNDINGS, Telemetry

BER_DECADES = 4.0  # a BER this far under its limit is level 0
BER_FLOOR = 1e-6  # of the limit; lower rates rest on too few errors to show a trend
_TELLING_S = 86400.0
_FITTED_SAMPLES = 500_000  # more would not change the fit


class Habits(NamedTuple):
    """How a signal behaves on lasers in steady service. Time is age: seconds at 55 C."""

    noise_var: float
    wander_var_per_s: float
    drift_per_s: float
    drift_var: float
    level_per_k: float
    level_per_k_var: float


@dataclass(frozen=True, kw_only=True)
class Signal:
    """One channel's samples, without those that have no reading."""

    starts: Ints
    samples: Ints  # where each came from in the telemetry
    level: Floats
    warmer_k: Floats  # than at the start of the series
    age_s: Floats
    pace: Floats  # the mean rate of ageing so far, against 55 C
    usual: Habits  # what to expect before the fleet has been looked at
    least_noise_var: float


def climate(telemetry: Telemetry) -> tuple[Floats, Floats, Floats]:
    """The temperature, age and pace of ageing at each sample."""
    measured = telemetry.readings.get("temperature_c", np.full(len(telemetry.time_s), np.nan))
    temperature_c = _fill_gaps(telemetry.starts, measured, REFERENCE_C)
    return temperature_c, *_ages(telemetry.starts, telemetry.time_s, acceleration(temperature_c))


def signals(telemetry: Telemetry, model: LaserModel) -> dict[str, Signal]:
    temperature_c, age_s, pace = climate(telemetry)
    found = {}
    for channel, values in telemetry.readings.items():
        samples = np.flatnonzero(_in_use(telemetry, channel, values))
        if channel in SURROUNDINGS or not len(samples):
            continue
        starts = np.searchsorted(samples, telemetry.starts)
        level, noise, per_k = _level(channel, starts, values[samples], model)
        warm = temperature_c[samples]
        found[channel] = Signal(
            starts=starts,
            samples=samples,
            level=np.clip(level, -10, 10),
            warmer_k=warm - _opening(starts, warm),
            age_s=age_s[samples],
            pace=pace[samples],
            usual=Habits(noise**2, 0.0, 0.0, model.life_s**-2, per_k, (0.6 * per_k) ** 2),
            # Real BER is quiet for hours and then steps by a factor of two, which is no wear-out.
            least_noise_var=(noise * (0.9 if channel == "ber" else 0.2)) ** 2,
        )
    return found


def _in_use(telemetry: Telemetry, channel: str, values: Floats) -> Bools:
    """A lane that has not been lit yet is unused, not failing."""
    if channel == "bias_ma":
        return values > 0
    if not channel.endswith("power_dbm"):
        return ~np.isnan(values)
    last_lit = np.maximum.accumulate(np.where(values > DARK_DBM, np.arange(len(values)), -1))
    return ~np.isnan(values) & (last_lit >= telemetry.starts[telemetry.series])


def _level(channel: str, starts: Ints, values: Floats, model: LaserModel) -> tuple[Floats, float, float]:
    """The level, its usual noise, and its usual change for one kelvin."""
    if channel == "ber":
        decades = np.log10(np.maximum(values / model.ber_limit, BER_FLOOR))
        return 1 + decades / BER_DECADES, 0.1 / BER_DECADES, 0.02 / BER_DECADES
    if channel.endswith("power_dbm"):
        values = np.maximum(values, DARK_DBM)
        fall_db = _opening(starts, values) - values
        return fall_db / model.power_limit_db, 0.05 / model.power_limit_db, 0.02 / model.power_limit_db
    if channel == "bias_rise":
        return values / model.bias_limit, 0.003 / model.bias_limit, 0.005 / model.bias_limit
    limit = math.log1p(model.bias_limit)  # bias is exponential in temperature, so its logarithm is linear
    return np.log(values / _opening(starts, values)) / limit, 0.003 / limit, 0.005 / limit


def fit_habits(signal: Signal) -> Habits:
    """Moment estimates over the fleet, trimmed so that the few lasers in trouble do not count."""
    usual = signal.usual
    starts = signal.starts[: np.searchsorted(signal.starts, _FITTED_SAMPLES) + 1]
    counts = np.diff(starts)
    series = np.repeat(np.arange(len(counts)), counts)
    level, warmer_k, age_s = (v[: starts[-1]] for v in (signal.level, signal.warmer_k, signal.age_s))
    first, last = starts[:-1][counts > 2], starts[1:][counts > 2] - 1
    if not len(first):
        return usual

    steps = float(np.median(last - first))
    level_per_k, own_per_k = _fit_level_per_k(level, warmer_k, series, steps, usual)
    level = level - own_per_k * warmer_k
    span_s = age_s[last] - age_s[first]
    drifts = np.zeros(len(counts))
    drifts[counts > 2] = (level[last] - level[first]) / span_s
    long = counts[series] > 2
    noise_var, wander = _fit_noise((level - drifts[series] * age_s)[long], series[long], steps)
    noise_var = max(noise_var, signal.least_noise_var)
    wander /= float(np.median(span_s / (last - first)))

    drifts = drifts[counts > 2]
    distance = np.abs(drifts - np.median(drifts))
    drifts = drifts[distance <= 7 * np.median(distance)]
    blur = float(np.median(wander / span_s + 2 * noise_var / span_s**2))
    drift_var = max(drifts.var() - blur, 0) + (blur + drifts.mean() ** 2) / len(drifts)
    per_k_var = max(usual.level_per_k_var, (0.3 * level_per_k) ** 2)
    # What happens within minutes is no guide to a week, so a short record counts for less.
    trust = min(float(np.median(span_s)) / _TELLING_S, 1.0)
    drift, drift_var = float(drifts.mean()) * trust**2, float(drift_var) * trust**4
    return Habits(noise_var, wander * trust, drift, drift_var, level_per_k, per_k_var)


def _fit_level_per_k(
    level: Floats, warmer_k: Floats, series: Ints, steps: float, usual: Habits
) -> tuple[float, Floats]:
    """The fleet's response to temperature, and for each sample its own laser's.

    Both are least squares, and fall back on the wider value where the temperature hardly moves.
    """
    cross, square = np.zeros((2, series[-1] + 1))
    for lag in (1, int(steps // 8) + 1):
        warming_k = warmer_k[lag:] - warmer_k[:-lag]
        warming_k *= (series[lag:] == series[:-lag]) & (np.abs(warming_k) >= 1)  # less is mostly noise
        cross += np.bincount(series[lag:], warming_k * (level[lag:] - level[:-lag]))
        square += np.bincount(series[lag:], warming_k**2)
    weight = 4 * usual.noise_var / usual.level_per_k_var
    fleet = float((cross.sum() + weight * usual.level_per_k) / (square.sum() + weight))
    return fleet, ((cross + weight * fleet) / (square + weight))[series]


def _fit_noise(residual: Floats, series: Ints, steps: float) -> tuple[float, float]:
    """The variance of a reading, and of the wander in one step, from changes over two lags."""
    lags = np.array([1, int(np.clip(steps // 3, 2, 48))])
    seen = np.array(
        [_trimmed_square((residual[k:] - residual[:-k])[series[k:] == series[:-k]]) for k in lags]
    )
    if steps < 4:
        return seen[0] / 2, seen[0]
    # The drift was fitted to the same samples, and took a share of the wander with it.
    wander_weight = lags * (1 - lags / steps)
    wander = float(np.clip(np.diff(seen)[0] / np.diff(wander_weight)[0], 0, seen[0] / wander_weight[0]))
    return float(seen[0] - wander * wander_weight[0]) / 2, wander


def _trimmed_square(values: Floats) -> float:
    return float(np.mean(values[np.abs(values) <= 4 * np.quantile(np.abs(values), 0.75)] ** 2))


def _opening(starts: Ints, values: Floats) -> Floats:
    """For each sample, how its series began: a median of five in a long one, against a bad first reading."""
    counts = np.diff(starts)
    first = starts[:-1][counts > 0]
    counts = counts[counts > 0]
    early = first[:, None] + np.arange(5) * (counts >= 24)[:, None]
    return np.repeat(np.median(values[early], axis=1), counts)


@kernel
def _fill_gaps(starts: Ints, values: Floats, absent: float) -> Floats:
    """Each gap takes the reading before it, or else the series' first, or else `absent`."""
    filled = np.empty(len(values))
    for series in range(len(starts) - 1):
        known = absent
        for i in range(starts[series], starts[series + 1]):
            if not np.isnan(values[i]):
                known = values[i]
                break
        for i in range(starts[series], starts[series + 1]):
            if not np.isnan(values[i]):
                known = values[i]
            filled[i] = known
    return filled


@kernel
def _ages(starts: Ints, time_s: Floats, speed: Floats) -> tuple[Floats, Floats]:
    age_s, pace = np.empty(len(time_s)), np.empty(len(time_s))
    for series in range(len(starts) - 1):
        first = starts[series]
        age_s[first], pace[first] = 0.0, speed[first]
        for i in range(first + 1, starts[series + 1]):
            age_s[i] = age_s[i - 1] + speed[i] * (time_s[i] - time_s[i - 1])
            pace[i] = age_s[i] / (time_s[i] - time_s[first])
    return age_s, pace
