"""Interacting Kalman filters that follow one signal: steady ageing, and wear-out at several speeds.

A belief has one row a mode. It holds the mode's chance, and a Gaussian over the signal's level (X), its
drift (D) and its response to temperature (K).
"""

import math
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel, lean_kernel
from lightloom.health.predict_signals import Habits, reading_var

CHANCE, X, D, K, XX, XD, XK, DD, DK, KK = range(10)
_COLUMNS = 10
_STEADY = 0
_GLITCH_SIGMAS = 6.0
_SLIGHT = 1e-4  # A mode that is no likelier than this cannot move a quantile.
_NEVER_S = 30 * 365.25 * 86400


class WearOut(NamedTuple):
    """The ways to wear out. Entry m of each array belongs to mode m + 1."""

    onsets_per_s: Floats
    drift_per_s: Floats
    drift_var: Floats
    stalls_per_level: float
    wander_var_per_level: float


class Samples(NamedTuple):
    """One signal's samples, as `follow` takes them."""

    starts: Ints
    level: Floats
    warmer_k: Floats
    time_s: Floats
    age_s: Floats
    swing: Floats
    ahead_s: Floats  # The horizon, as an age.
    least_noise_var: float


@kernel
def no_beliefs(count: int, wear: WearOut) -> Floats:
    return np.zeros((count, len(wear.drift_per_s) + 1, _COLUMNS))


@kernel
def follow(samples: Samples, habits: Habits, wear: WearOut, risk: Floats) -> Floats:
    """The belief after each series' last sample.

    Unless `risk` is empty, it receives the risk as it stood at each sample. When a larger swing comes to
    light, what was taken for a wear-out must be judged afresh, so the filter starts again.
    """
    starts, swing = samples.starts, samples.swing
    beliefs = no_beliefs(len(starts) - 1, wear)
    spare = np.zeros((2, _COLUMNS))
    for series in range(len(starts) - 1):
        since, end = starts[series], starts[series + 1]
        for i in range(since, end):
            if i == end - 1 or (len(risk) and swing[i + 1] != swing[i]):
                _pass(beliefs[series], samples, series, since, i, habits, wear, spare, risk)
                since = i + 1
    return beliefs


@kernel
def _pass(
    belief: Floats,
    samples: Samples,
    series: int,
    since: int,
    last: int,
    habits: Habits,
    wear: WearOut,
    spare: Floats,
    risk: Floats,
) -> None:
    """Follow a series up to `last`, with the swing known there, and give the risks from `since` on."""
    level, warmer_k, swing = samples.level, samples.warmer_k, samples.swing[last]
    first, roughness, skipped = samples.starts[series], 1.0, False
    for i in range(first, last + 1):
        if i == first:
            _begin(belief, level[i], warmer_k[i], habits.noise_var + swing**2 / 4, habits, wear)
        else:
            step_s = samples.age_s[i] - samples.age_s[i - 1]
            if i > first + 1:  # A laser that is noisier than the fleet is believed less.
                bend = level[i] - 2 * level[i - 1] + level[i - 2]
                bend -= belief[_STEADY, K] * (warmer_k[i] - 2 * warmer_k[i - 1] + warmer_k[i - 2])
                usual = 6 * habits.noise_var + 2 * habits.wander_var_per_s * step_s
                roughness += (min(bend**2 / usual, 9 * roughness) - roughness) / min(i - first + 4, 24)
            noise_var = habits.noise_var * max(1.0, roughness / 1.5)
            gap_s = samples.time_s[i] - samples.time_s[i - 1]
            worth = reading_var(noise_var, swing, samples.least_noise_var, gap_s)
            _advance(belief, step_s, habits, wear, spare)
            # One wild reading is a glitch. A second, or the newest, is a real step.
            wild = _is_wild(belief, level[i], warmer_k[i], noise_var + swing**2 / 8)
            skipped = wild and not skipped and i < samples.starts[series + 1] - 1
            if not skipped:
                _correct(belief, level[i], warmer_k[i], noise_var + swing**2 / 8 if wild else worth, wild)
        if len(risk) and i >= since:
            risk[i] = _crossing(belief, samples.ahead_s[i], habits, wear, True, 0.0)


@kernel
def _begin(
    belief: Floats, level: float, warmer_k: float, noise_var: float, habits: Habits, wear: WearOut
) -> None:
    belief[:] = 0.0
    belief[_STEADY, CHANCE] = 1.0
    for mode in range(len(belief)):
        belief[mode, X] = level - habits.level_per_k * warmer_k
        belief[mode, XX] = noise_var + habits.level_per_k_var * warmer_k**2
        belief[mode, XK] = -habits.level_per_k_var * warmer_k
        belief[mode, K], belief[mode, KK] = habits.level_per_k, habits.level_per_k_var
        if mode == _STEADY:
            belief[mode, D], belief[mode, DD] = habits.drift_per_s, habits.drift_var
        else:
            belief[mode, D], belief[mode, DD] = wear.drift_per_s[mode - 1], wear.drift_var[mode - 1]
            belief[mode, CHANCE] = min(wear.onsets_per_s[mode - 1] / wear.drift_per_s[mode - 1], 0.05)
            belief[_STEADY, CHANCE] -= belief[mode, CHANCE]


@lean_kernel
def _advance(belief: Floats, step_s: float, habits: Habits, wear: WearOut, spare: Floats) -> None:
    """Let time pass: levels drift, wear-outs begin somewhere within the step, and some stall."""
    for mode in range(len(belief)):
        belief[mode, X] += belief[mode, D] * step_s
        belief[mode, XX] += step_s * (2 * belief[mode, XD] + step_s * belief[mode, DD])
        belief[mode, XX] += step_s * _wander_var_per_s(belief, mode, habits, wear)
        belief[mode, XD] += step_s * belief[mode, DD]
        belief[mode, XK] += step_s * belief[mode, DK]
    for column in range(_COLUMNS):
        spare[0, column] = belief[_STEADY, column]
    for mode in range(1, len(belief)):
        hazard = wear.stalls_per_level * max(belief[mode, D], 0.0) * step_s
        _switch(belief, mode, spare, hazard / (1 + hazard), habits.drift_per_s, habits.drift_var)
        belief[mode, CHANCE] -= spare[1, CHANCE]
        _merge(belief, _STEADY, spare)

        drift, drift_var = wear.drift_per_s[mode - 1], wear.drift_var[mode - 1]
        _switch(spare, 0, spare, min(wear.onsets_per_s[mode - 1] * step_s, 0.1), drift, drift_var)
        spare[1, X] += drift * step_s / 2
        spare[1, XX] += step_s**2 * (drift_var / 3 + drift**2 / 12)
        spare[1, XD] = drift_var * step_s / 2
        belief[_STEADY, CHANCE] -= spare[1, CHANCE]
        _merge(belief, mode, spare)


@lean_kernel
def _switch(source: Floats, row: int, spare: Floats, share: float, drift: float, drift_var: float) -> None:
    """Put in `spare[1]` a share of a mode, with its drift drawn anew."""
    for column in range(_COLUMNS):
        spare[1, column] = source[row, column]
    spare[1, CHANCE] *= share
    spare[1, D], spare[1, DD], spare[1, XD], spare[1, DK] = drift, drift_var, 0.0, 0.0


@lean_kernel
def _merge(belief: Floats, mode: int, spare: Floats) -> None:
    """Add `spare[1]` to a mode, and keep the mean and covariance of the two together."""
    belief[mode, CHANCE] += spare[1, CHANCE]
    share = spare[1, CHANCE] / max(belief[mode, CHANCE], 1e-300)
    x, d, k = spare[1, X] - belief[mode, X], spare[1, D] - belief[mode, D], spare[1, K] - belief[mode, K]
    for column in range(X, _COLUMNS):
        belief[mode, column] += share * (spare[1, column] - belief[mode, column])
    _add_outer(belief, mode, share * (1 - share), x, d, k)


@lean_kernel
def _add_outer(belief: Floats, mode: int, weight: float, x: float, d: float, k: float) -> None:
    belief[mode, XX] += weight * x * x
    belief[mode, XD] += weight * x * d
    belief[mode, XK] += weight * x * k
    belief[mode, DD] += weight * d * d
    belief[mode, DK] += weight * d * k
    belief[mode, KK] += weight * k * k


@lean_kernel
def _surprise(belief: Floats, mode: int, level: float, warmer_k: float) -> tuple[float, float]:
    """How far a reading is from what a mode expects, and the variance of that expectation."""
    spread = belief[mode, XX] + warmer_k * (2 * belief[mode, XK] + warmer_k * belief[mode, KK])
    return level - belief[mode, X] - warmer_k * belief[mode, K], spread


@lean_kernel
def _is_wild(belief: Floats, level: float, warmer_k: float, noise_var: float) -> bool:
    for mode in range(len(belief)):
        error, spread = _surprise(belief, mode, level, warmer_k)
        if error**2 <= _GLITCH_SIGMAS**2 * (spread + noise_var):
            return False
    return True


@lean_kernel
def _correct(belief: Floats, level: float, warmer_k: float, noise_var: float, wild: bool) -> None:
    """Take in one reading."""
    total = 0.0
    for mode in range(len(belief)):
        error, spread = _surprise(belief, mode, level, warmer_k)
        jump_var = error**2 if wild else 0.0
        belief[mode, XX] += jump_var
        weight = 1 / (spread + jump_var + noise_var)
        x = belief[mode, XX] + warmer_k * belief[mode, XK]
        d = belief[mode, XD] + warmer_k * belief[mode, DK]
        k = belief[mode, XK] + warmer_k * belief[mode, KK]
        belief[mode, X] += x * weight * error
        belief[mode, D] += d * weight * error
        belief[mode, K] += k * weight * error
        _add_outer(belief, mode, -weight, x, d, k)
        belief[mode, CHANCE] *= math.exp(-0.5 * min(error**2 * weight, 400.0)) * math.sqrt(weight)
        total += belief[mode, CHANCE]
    for mode in range(len(belief)):
        belief[mode, CHANCE] /= total


@lean_kernel
def _wander_var_per_s(belief: Floats, mode: int, habits: Habits, wear: WearOut) -> float:
    wearing = 0.0 if mode == _STEADY else wear.wander_var_per_level * abs(belief[mode, D])
    return habits.wander_var_per_s + wearing


@lean_kernel
def _outlook(
    belief: Floats, mode: int, ahead_s: float, habits: Habits, wear: WearOut
) -> tuple[float, float, float]:
    """How far past the limit the level will be, and that figure's variance from doubt and from chance."""
    doubt = belief[mode, XX] + ahead_s * (2 * belief[mode, XD] + ahead_s * belief[mode, DD])
    luck = ahead_s * _wander_var_per_s(belief, mode, habits, wear) + habits.noise_var
    return belief[mode, X] + ahead_s * belief[mode, D] - 1, max(doubt, 1e-18), luck


@lean_kernel
def _normal_cdf(z: float) -> float:
    return 0.5 * math.erfc(-z / math.sqrt(2.0))


@kernel
def _crossing(
    belief: Floats, ahead_s: float, habits: Habits, wear: WearOut, may_stall: bool, least: float
) -> float:
    """The chance that the level reaches its limit within `ahead_s`, from modes likelier than `least`."""
    total = 0.0
    for mode in range(len(belief)):
        if belief[mode, CHANCE] <= least:
            continue
        receding = belief[mode, D] < 0 and belief[mode, X] > 1
        excess, doubt, luck = _outlook(belief, mode, 0.0 if receding else ahead_s, habits, wear)
        chance = belief[mode, CHANCE] * _normal_cdf(excess / math.sqrt(doubt + luck))
        if may_stall and mode != _STEADY:
            chance *= math.exp(-wear.stalls_per_level * max(1 - belief[mode, X], 0.0))
        total += chance
    return min(total, 1.0)


@kernel
def _risk_quantile(belief: Floats, ahead_s: float, habits: Habits, wear: WearOut, share: float) -> float:
    """A quantile of the risk that one who knew the laser's true state would give, stalls aside."""
    low, high = -8.0, 8.0
    for step in range(17):
        z, below = (low + high) / 2 if step else low, 0.0  # Most lasers are settled by the first try.
        for mode in range(len(belief)):
            excess, doubt, luck = _outlook(belief, mode, ahead_s, habits, wear)
            below += belief[mode, CHANCE] * _normal_cdf((z * math.sqrt(luck) - excess) / math.sqrt(doubt))
        low, high = (z, high) if below < share else (low, z)
        if low == high:
            break
    return _normal_cdf(low)


@kernel
def _time_quantile(belief: Floats, habits: Habits, wear: WearOut, share: float) -> float:
    if _crossing(belief, 0.0, habits, wear, False, _SLIGHT) >= share:
        return 0.0
    if _crossing(belief, _NEVER_S, habits, wear, False, _SLIGHT) < share:
        return math.inf
    low, high = 1.0, _NEVER_S
    for _ in range(18):
        middle = math.sqrt(low * high)
        reached = _crossing(belief, middle, habits, wear, False, _SLIGHT) >= share
        low, high = (low, middle) if reached else (middle, high)
    return high


@kernel
def concerns(beliefs: Floats, ahead_s: Floats, habits: Habits, wear: WearOut) -> Floats:
    """Each belief's risk. Among those with next to none, the one whose level will be highest gets more."""
    found = np.empty(len(beliefs))
    for i in range(len(beliefs)):
        level = beliefs[i, _STEADY, X] + ahead_s[i] * beliefs[i, _STEADY, D]
        risk = _crossing(beliefs[i], ahead_s[i], habits, wear, True, 0.0)
        found[i] = max(risk, 1e-6) + 1e-7 * math.tanh(level)
    return found


@kernel
def summarise(beliefs: Floats, ahead_s: Floats, habits: Habits, wear: WearOut) -> Floats:
    """Rows of risk, low, high, and the median, earliest and latest age to go; one column a belief."""
    rows = np.zeros((6, len(beliefs)))
    for i in range(len(beliefs)):
        belief = beliefs[i]
        risk = _crossing(belief, ahead_s[i], habits, wear, True, 0.0)
        carries_on = risk / max(_crossing(belief, ahead_s[i], habits, wear, False, 0.0), 1e-300)
        rows[0, i] = risk
        rows[1, i] = min(risk, carries_on * _risk_quantile(belief, ahead_s[i], habits, wear, 0.05))
        rows[2, i] = max(risk, carries_on * _risk_quantile(belief, ahead_s[i], habits, wear, 0.95))
        rows[3, i] = _time_quantile(belief, habits, wear, 0.5)
        rows[4, i] = _time_quantile(belief, habits, wear, 0.05)
        rows[5, i] = _time_quantile(belief, habits, wear, 0.95)
    return rows
