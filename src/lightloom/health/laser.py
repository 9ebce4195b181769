"""How a laser ages and wears out. Wear runs from 0, when new, to 1, when it fails."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Bools, Floats, Ints

REFERENCE_C = 55.0
ACTIVATION_EV = 0.6  # a worked 1550 nm example by Bechou et al.
WANDER = 0.01  # variance that the wear gains for each unit that it rises
FIT_PER_S = 1e-9 / 3600
_BOLTZMANN_EV_PER_K = 8.617333e-5
_QUIET_SAMPLES = 24  # recorded before a wear-out begins, and after it stalls
_LONGEST_WEAR_OUT_SAMPLES = 5000


@dataclass(frozen=True, kw_only=True)
class LaserModel:
    """A fleet of lasers and its monitoring. Rates and times hold at 55 C. All defaults are assumptions."""

    warned_per_s: float = 50 * FIT_PER_S  # failures of one laser that follow a wear-out
    sudden_per_s: float = 50 * FIT_PER_S  # failures that nothing announces
    warning_s: float = 86400.0  # the median length of a wear-out
    warning_sigma: float = 0.8
    stall_share: float = 0.25  # wear-outs that stop short of failure
    life_s: float = 25 * 365.25 * 86400  # the time that steady ageing alone would take
    temperature_c: float = REFERENCE_C
    period_s: float = 3600.0  # between samples of telemetry
    bias_limit: float = 0.1  # the rise in bias current that counts as failure
    power_limit_db: float = 3.0  # the fall in light that does
    ber_limit: float = 2.4e-4  # the most that KP4 FEC corrects

    @property
    def stalls_per_wear(self) -> float:
        return math.log(1 / (1 - self.stall_share))


@dataclass(frozen=True, kw_only=True)
class Histories:
    """The hidden state of some lasers. Laser i is samples `starts[i]:starts[i + 1]`."""

    starts: Ints
    time_s: Floats
    temperature_c: Floats
    wear: Floats
    fail_s: Floats  # one a laser; infinite if it outlives its history

    @property
    def fails(self) -> Bools:
        return np.isfinite(self.fail_s)


def acceleration(temperature_c: ArrayLike) -> Floats:
    """How much faster than at 55 C a laser ages (Arrhenius)."""
    kelvin = np.asarray(temperature_c, dtype=float) + 273.15
    return np.exp(ACTIVATION_EV / _BOLTZMANN_EV_PER_K * (1 / (REFERENCE_C + 273.15) - 1 / kelvin))


def steady_histories(model: LaserModel, lasers: int, samples: int, rng: np.random.Generator) -> Histories:
    """Lasers that age at their ordinary pace."""
    return _histories(model, np.full(lasers, samples), np.zeros(lasers), np.zeros(lasers), rng)


def wear_out_histories(model: LaserModel, lasers: int, rng: np.random.Generator) -> Histories:
    """Lasers that begin to wear out after a quiet spell, each followed until it fails or has stalled."""
    wear_per_s = rng.lognormal(-math.log(model.warning_s), model.warning_sigma, lasers)
    with np.errstate(divide="ignore"):
        stalls_at = rng.exponential(size=lasers) / np.float64(model.stalls_per_wear)
    wear_per_sample = wear_per_s * model.period_s * acceleration(model.temperature_c)
    # Half as long again as the mean path needs, so that hardly any is cut short.
    active = np.minimum(1.5 * np.minimum(stalls_at, 1) / wear_per_sample, _LONGEST_WEAR_OUT_SAMPLES)
    return _histories(model, 2 * _QUIET_SAMPLES + active.astype(int), wear_per_s, stalls_at, rng)


def _histories(
    model: LaserModel, samples: Ints, wear_per_s: Floats, stalls_at: Floats, rng: np.random.Generator
) -> Histories:
    lasers = len(samples)
    laser = np.repeat(np.arange(lasers), samples)
    first = (np.cumsum(samples) - samples)[laser]
    index = np.arange(len(laser)) - first
    time_s = index * model.period_s

    def running_total(steps: Floats) -> Floats:
        total = np.cumsum(steps)
        return total - total[first]

    temperature_c = _temperatures(model, laser, time_s, rng)
    ageing_s = model.period_s * acceleration(temperature_c)
    worn_share = np.clip(index - _QUIET_SAMPLES + rng.random(lasers)[laser], 0, 1)
    mean_path = np.minimum(running_total(wear_per_s[laser] * ageing_s * worn_share), stalls_at[laser])
    rise = np.maximum(np.diff(mean_path, prepend=0), 0)
    wear = mean_path + running_total(np.sqrt(WANDER * rise) * rng.standard_normal(len(laser)))
    wear += running_total(ageing_s / model.life_s)

    over = np.flatnonzero(wear >= 1)
    failed, where = np.unique(laser[over], return_index=True)
    last = over[where]
    fail_s = np.full(lasers, np.inf)
    fail_s[failed] = time_s[last] - model.period_s * (wear[last] - 1) / (wear[last] - wear[last - 1])
    alive = time_s < fail_s[laser]
    return Histories(
        starts=np.searchsorted(laser[alive], np.arange(lasers + 1)),
        time_s=time_s[alive],
        temperature_c=temperature_c[alive],
        wear=wear[alive],
        fail_s=fail_s,
    )


def _temperatures(model: LaserModel, laser: Ints, time_s: Floats, rng: np.random.Generator) -> Floats:
    """A place in the rack, a daily swing, changes of load, and for one laser in five a cooling fault."""
    lasers = laser[-1] + 1
    place = rng.normal(0, 2, lasers)[laser]
    day = 2 * np.sin(2 * np.pi * (time_s / 86400 + rng.random(lasers)[laser]))
    load = rng.normal(0, 1, len(laser))
    fault_s = np.where(rng.random(lasers) < 0.2, rng.uniform(0, 3 * 86400, lasers), np.inf)[laser]
    fault = 10.0 * ((fault_s <= time_s) & (time_s < fault_s + 6 * 3600))
    return model.temperature_c + place + day + load + fault
