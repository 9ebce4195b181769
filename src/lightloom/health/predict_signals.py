"""Each channel of telemetry as a signal that reaches 1 at its limit, and the fleet's habits on it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.health.laser import REFERENCE_C, LaserModel, acceleration
from lightloom.model.fleet.telemetry import DARK_DBM, ONE_MOMENT_S, SURROUNDINGS, Telemetry

BER_DECADES = 4.0  # a BER this far under its limit is level 0
BER_FLOOR = 1e-6  # of the limit; lower rates rest on too few errors to show a trend
_TELLING_S = 86400.0
_COARSEST = 0.35  # No monitor's step is a larger share of the limit.
_SWING_S = 3 * 3600.0  # Readings this close together share one swing, and so count as one.
_NOISE_S = 3600.0  # Likewise for the least noise that any monitor is taken to have.
_NOISE_SWING = 4.5  # White noise alone swings by about this many deviations.
_FITTED_SAMPLES = 500_000  # more would not change the fit


class Habits(NamedTuple):
    """How a signal behaves on lasers in steady service. Time is age: seconds at 55 C."""

    noise_var: float
    wander_var_per_s: float
    drift_per_s: float
    drift_var: float
    level_per_k: float
    level_per_k_var: float
    swing: float = 0.0  # How far a reading strays and comes back, as it does in a day. At least one step.


@dataclass(frozen=True, kw_only=True)
class Signal:
    """One channel's samples, without those that have no reading."""

    starts: Ints
    samples: Ints  # where each came from in the telemetry
    level: Floats
    warmer_k: Floats  # than at the start of the series
    time_s: Floats
    age_s: Floats
    pace: Floats  # the mean rate of ageing so far, against 55 C
    usual: Habits  # what to expect before the fleet has been looked at
    least_noise_var: float
    resolution: float  # The smallest step between readings, or 0 where they have no steps.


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
        level, noise, per_k, swing = _level(channel, starts, values[samples], model)
        warm = temperature_c[samples]
        found[channel] = Signal(
            starts=starts,
            samples=samples,
            level=np.clip(level, -10, 10),
            warmer_k=warm - _opening(starts, warm),
            time_s=telemetry.time_s[samples],
            age_s=age_s[samples],
            pace=pace[samples],
            usual=Habits(noise**2, 0.0, 0.0, model.life_s**-2, per_k, (0.6 * per_k) ** 2, swing),
            # Real BER is quiet for hours and then steps by a factor of two, which is no wear-out.
            least_noise_var=(noise * (0.9 if channel == "ber" else 0.2)) ** 2,
            resolution=_resolution(starts, level),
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


def _level(
    channel: str, starts: Ints, values: Floats, model: LaserModel
) -> tuple[Floats, float, float, float]:
    """The level, and as assumptions its usual noise, change for one kelvin, and swing in a day."""
    if channel == "ber":
        decades = np.log10(np.maximum(values / model.ber_limit, BER_FLOOR))
        return 1 + decades / BER_DECADES, 0.1 / BER_DECADES, 0.02 / BER_DECADES, 0.3 / BER_DECADES
    if channel.endswith("power_dbm"):
        values, limit = np.maximum(values, DARK_DBM), model.power_limit_db
        return (_opening(starts, values) - values) / limit, 0.05 / limit, 0.02 / limit, 0.6 / limit
    if channel == "bias_rise":
        level, limit = values / model.bias_limit, model.bias_limit
    else:  # Bias is exponential in temperature, so its logarithm is linear.
        limit = math.log1p(model.bias_limit)
        level = np.log(values / _opening(starts, values)) / limit
    return level, 0.003 / limit, 0.005 / limit, 0.01 / limit


def _resolution(starts: Ints, level: Floats) -> float:
    """Readings that often repeat are quantised, and their usual change is one step."""
    steps = np.abs(np.diff(level[:_FITTED_SAMPLES]))
    steps = np.delete(steps, starts[(starts > 0) & (starts <= len(steps))] - 1)
    moved = steps[steps > 1e-9]
    return min(float(np.median(moved)), _COARSEST) if 0 < len(moved) < 0.7 * len(steps) else 0.0


def swings(signal: Signal, habits: Habits) -> Floats:
    """The swing to allow for at each sample: the lane's own so far, or the fleet's.

    Wear never recedes, so how far a level has ever fallen back measures its swing, and no wear-out adds to
    it. Until a whole day has been seen, the usual swing is assumed.
    """
    own = np.maximum(_recoveries(signal.starts, signal.level, signal.warmer_k, habits), habits.swing)
    first_s = np.repeat(signal.time_s[signal.starts[:-1].clip(max=len(own) - 1)], np.diff(signal.starts))
    return np.where(signal.time_s - first_s < _TELLING_S, np.maximum(own, signal.usual.swing), own)


@kernel
def reading_var(noise_var: float, swing: float, least_var: float, step_s: float) -> float:
    """What a reading is worth, as a variance. Sampling more often does not average a swing away."""
    return max(noise_var, least_var * _NOISE_S / step_s) + swing**2 / 8 * max(1.0, _SWING_S / step_s)


@kernel
def _recoveries(starts: Ints, level: Floats, warmer_k: Floats, habits: Habits) -> Floats:
    """The most that each series has fallen back so far, beyond what noise and heat explain.

    It moves in steps of a half, since the filter starts again at each.
    """
    found = np.zeros(len(level))
    for series in range(len(starts) - 1):
        peak, most = -1, 0.0
        for i in range(starts[series] + 2, starts[series + 1]):
            # The middle one of three readings counts, so that a glitch does not.
            a, b, c = level[i - 2], level[i - 1], level[i]
            now = i - 1 if (a <= b) == (b <= c) else i - 2 if (b <= a) == (a <= c) else i
            cooler_k = warmer_k[peak] - warmer_k[now]
            fall = level[peak] - level[now] - habits.level_per_k * cooler_k
            if peak < 0 or fall < 0:
                peak = now
            else:
                explained = _NOISE_SWING**2 * habits.noise_var + 2 * habits.level_per_k_var * cooler_k**2
                if fall**2 - explained > most**2:
                    most = min(max(math.sqrt(fall**2 - explained), 1.5 * most), 1.0)
            found[i] = most
    return found


def fit_habits(signal: Signal) -> Habits:
    """Moment estimates over the fleet, trimmed so that the few lasers in trouble do not count."""
    usual = signal.usual
    starts = signal.starts[: np.searchsorted(signal.starts, _FITTED_SAMPLES) + 1]
    counts = np.diff(starts)
    series = np.repeat(np.arange(len(counts)), counts)
    level, warmer_k, age_s = (v[: starts[-1]] for v in (signal.level, signal.warmer_k, signal.age_s))
    # Readings of one moment show no habit, and their differences would pass for a fleet that drifts wildly.
    fitted = counts > 2
    fitted[fitted] = signal.time_s[starts[1:][fitted] - 1] - signal.time_s[starts[:-1][fitted]] > ONE_MOMENT_S
    first, last = starts[:-1][fitted], starts[1:][fitted] - 1
    if not len(first):
        return usual._replace(swing=signal.resolution)

    steps = float(np.median(last - first))
    level_per_k, own_per_k = _fit_level_per_k(level, warmer_k, series, steps, usual)
    level = level - own_per_k * warmer_k
    span_s = age_s[last] - age_s[first]
    drifts = np.zeros(len(counts))
    drifts[fitted] = (level[last] - level[first]) / span_s
    long = fitted[series]
    residual, white = (level - drifts[series] * age_s)[long], usual._replace(level_per_k=0.0)
    noise_var, wander = _fit_noise(residual, series[long], steps, 0.0)
    noise_var = max(noise_var, signal.least_noise_var)
    own = _recoveries(starts, level, warmer_k, white._replace(noise_var=noise_var))[last]
    swing = max(float(np.quantile(own, 0.75, method="lower")), signal.resolution)
    wander = _fit_noise(residual, series[long], steps, swing)[1] / float(np.median(span_s / (last - first)))

    drifts = drifts[fitted]
    distance = np.abs(drifts - np.median(drifts))
    drifts = drifts[distance <= 7 * np.median(distance)]
    # Lanes may all swing together, so a change within one swing is no drift of the fleet.
    calendar_s = float(np.median(signal.time_s[last] - signal.time_s[first]))
    doubt = max(swing, usual.swing * (calendar_s < _TELLING_S)) / float(np.median(span_s))
    drift = math.copysign(max(abs(drifts.mean()) - doubt, 0), drifts.mean())
    blur = float(np.median(wander / span_s + 2 * noise_var / span_s**2))
    drift_var = max(drifts.var() - blur - doubt**2 / 2, 0) + (blur + drift**2) / len(drifts)
    per_k_var = max(usual.level_per_k_var, (0.3 * level_per_k) ** 2)
    # What happens within minutes is no guide to a week, so a short record counts for less.
    trust = min(float(np.median(span_s)) / _TELLING_S, 1.0)
    drift, drift_var = drift * trust**2, float(drift_var) * trust**4
    return Habits(noise_var, wander * trust, drift, drift_var, level_per_k, per_k_var, swing)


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


def _fit_noise(residual: Floats, series: Ints, steps: float, swing: float) -> tuple[float, float]:
    """The variance of a reading, and of the wander in one step, from changes over two lags."""
    lags = np.array([1, int(np.clip(steps // 3, 2, 48))])
    seen = np.array(
        [_trimmed_square((residual[k:] - residual[:-k])[series[k:] == series[:-k]]) for k in lags]
    )
    if steps < 4:
        return seen[0] / 2, max(seen[0] - swing**2, 0)
    # The drift was fitted to the same samples, and took a share of the wander with it.
    wander_weight = lags * (1 - lags / steps)
    wander = float(
        np.clip((np.diff(seen)[0] - swing**2) / np.diff(wander_weight)[0], 0, seen[0] / wander_weight[0])
    )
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
