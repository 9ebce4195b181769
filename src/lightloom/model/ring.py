"""A bank of microrings beside a processor, and the power that the processor draws."""

from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError

WAITING_POWER_SHARE = 0.3  # of a GPU's full power, while it waits for the network: an assumption


@dataclass(frozen=True, kw_only=True)
class Microring:
    """Detuning is in kelvin: the resonance moves 80 pm for each. docs/thermal.md gives the sources."""

    count: int = 8
    lock_k: float = 0.24  # the detuning that a link survives
    tracker_k_per_s: float = 62.5  # how fast the lock loop can follow
    heater_tau_s: float = 8e-6
    heater_k_per_w: float = 3250.0
    heater_max_w: float = 0.02
    crosstalk: float = 0.03  # the share of a heater's warmth that reaches each neighbour
    die_tau_s: float = 0.025
    die_k_per_w: float = 10 / 600
    package_tau_s: float = 7.0
    package_k_per_w: float = 21 / 600
    rated_w: float | None = None  # the steady power at which the heaters reach zero; None is the job's peak
    sensor_noise_k: float = 0.01
    model_error: float = 0.05  # the spread of the true gains and time constants about those above


@dataclass(frozen=True, kw_only=True)
class PowerSchedule:
    """The phases of one iteration, which repeats. The controller knows them in advance."""

    durations_s: Floats
    power_w: Floats

    def __post_init__(self) -> None:
        _store_columns(self, "durations_s")
        if (self.durations_s < 0).any():
            raise InputError("durations_s: holds a negative time. Give each phase's length.")


@dataclass(frozen=True, kw_only=True)
class PowerTrace:
    """One processor's measured power. The controller knows each sample only once it is taken."""

    time_s: Floats
    power_w: Floats

    def __post_init__(self) -> None:
        _store_columns(self, "time_s")
        if len(self.time_s) < 2 or (np.diff(self.time_s) <= 0).any():
            raise InputError("time_s: must rise. Give two or more samples, in order of time.")


def _store_columns(record: PowerSchedule | PowerTrace, times: str) -> None:
    first, power_w = (np.asarray(getattr(record, name), dtype=float) for name in (times, "power_w"))
    if first.ndim != 1 or first.shape != power_w.shape or not np.isfinite([first, power_w]).all():
        raise InputError(f"{times} and power_w: must be finite, and as long as each other. Give two lists.")
    object.__setattr__(record, times, first)
    object.__setattr__(record, "power_w", power_w)


Ring = Microring  # The name that the manual of release 0.1.0 imports.
