"""ThermaLead on a user's power schedule or trace."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.progress import progress
from lightloom.base.units import format_count, parse_count, parse_time
from lightloom.control.thermal.compare import LockComparison, compare_on_schedule, compare_on_traces
from lightloom.formats.workloads.power import read_power
from lightloom.model.ring import Microring, PowerSchedule, PowerTrace

JITTERS = ("0 ms", "1 ms", "2 ms", "5 ms", "10 ms", "20 ms", "50 ms")
_RANGES = {
    "lock_k": (1e-3, 100),
    "tracker_k_per_s": (1e-2, 1e6),
    "heater_tau_s": (1e-9, 1),
    "heater_k_per_w": (1, 1e6),
    "heater_max_w": (1e-6, 10),
    "crosstalk": (0, 0.4),
    "die_tau_s": (1e-5, 100),
    "die_k_per_w": (0, 10),
    "package_tau_s": (1e-5, 1e4),
    "package_k_per_w": (0, 10),
    "rated_w": (0, 1e5),
    "sensor_noise_k": (0, 10),
    "model_error": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class ThermalStudy:
    source: str
    ring: Microring
    cases: Sequence[tuple[float | None, LockComparison]]  # by jitter in seconds; a trace has one, with None

    def to_dict(self) -> dict[str, Any]:
        cases = [{"jitter_s": jitter_s, **asdict(comparison)} for jitter_s, comparison in self.cases]
        return {"source": self.source, "simulated": True, "ring": asdict(self.ring), "cases": cases}


def example_schedule() -> PowerSchedule:
    """An assumed mixture-of-experts iteration: 8 layers forward, 8 backward, and a gradient exchange."""
    forward_ms, backward_ms, layer_w = [12, 20, 25, 20], [50, 20, 24, 20], [650, 150, 700, 150]
    durations_ms = np.array([*forward_ms * 8, *backward_ms * 8, 150])
    return PowerSchedule(durations_s=durations_ms / 1e3, power_w=np.array([*layer_w * 16, 120.0]))


def thermal(
    power: PathLike | PowerSchedule | list[PowerTrace] | None = None,
    *,
    jitter: str | Sequence[str] | None = None,
    ring: Microring | None = None,
    seed: int = 0,
) -> ThermalStudy:
    """The time out of lock under tuned feedback and under ThermaLead. With no `power`, on an example.

    `jitter` is how far a schedule's phases stray from their times, and defaults to a sweep.
    """
    ring = _checked(ring or Microring())
    if power is None:
        power, source = example_schedule(), "an example mixture-of-experts schedule"
    elif isinstance(power, PowerSchedule | list):
        source = "the given power"
    else:
        power, source = read_power(power), str(power)
    if isinstance(power, list):
        if jitter is not None:
            raise InputError(f"jitter: applies to a schedule, but {source} is a trace. Leave it out.")
        cases = [(None, compare_on_traces(power, ring, seed=seed))]
        return ThermalStudy(source=f"{source} ({format_count(len(power), 'GPU')})", ring=ring, cases=cases)
    jitters_s = [
        parse_time(each, "jitter") for each in ([jitter] if isinstance(jitter, str) else jitter or JITTERS)
    ]
    sweep = [
        (jitter_s, compare_on_schedule(power, ring, jitter_s=jitter_s, seed=seed))
        for jitter_s in progress(jitters_s, "Sweeping jitter")
    ]
    return ThermalStudy(source=source, ring=ring, cases=sweep)


def _checked(ring: Microring) -> Microring:
    parse_count(ring.count, "rings", 1, 128)
    for name, (least, most) in _RANGES.items():
        value = getattr(ring, name)
        if (name, value) != ("rated_w", None) and not (
            isinstance(value, Real) and least <= float(value) <= most
        ):
            raise InputError(f"{name}: {value!r} is out of range. Give a number from {least:g} to {most:g}.")
    return ring
