"""Microrings out of lock, as a steady slowdown on the job under feedback and under ThermaLead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lightloom.base.units import format_time
from lightloom.model.faults import Bursts
from lightloom.model.ring import WAITING_POWER_SHARE, Microring, PowerSchedule
from lightloom.sim.campaign.outcome import Outcome
from lightloom.spec.faults import FROM_FILE, RingSettings
from lightloom.spec.section import Assumption

# An assumption. Lock is lost as much after the rise in power, when no collective waits, as after the fall.
_STALLING_SHARE = 0.5


@dataclass(frozen=True)
class RingSlowdown:
    """The share by which an iteration is longer."""

    feedback: float = 0.0
    thermalead: float = 0.0
    exact_timing: float = 0.0  # ThermaLead, if the job kept to its schedule


def ring_slowdown(bursts: Bursts | None, settings: RingSettings | None, seed: int) -> RingSlowdown:
    if bursts is None or settings is None:
        return RingSlowdown()
    from lightloom.control.thermal.compare import LONGEST_ITERATION_S, compare_on_schedule
    from lightloom.control.thermal.plant import STEP_S

    schedule = PowerSchedule(
        durations_s=np.clip([bursts.compute_s, bursts.wait_s], (STEP_S, 0), LONGEST_ITERATION_S / 2),
        power_w=bursts.gpu_w * np.array([1, WAITING_POWER_SHARE]),
    )
    real, exact = (
        compare_on_schedule(schedule, _ring(settings), jitter_s=jitter_s, seed=seed)
        for jitter_s in (settings.jitter_s, 0.0)
    )
    locks = (real.feedback, real.thermalead, exact.thermalead)
    return RingSlowdown(*(_STALLING_SHARE * lock.unlocked_share for lock in locks))


def _ring(settings: RingSettings) -> Microring:
    rate = settings.tracker_k_per_s
    return Microring() if rate is None else Microring(tracker_k_per_s=rate)


def slowed(outcome: Outcome, slowdown: float) -> Outcome:
    lost = {**outcome.lost, "ring_lock": outcome.goodput * slowdown / (1 + slowdown)}
    return replace(outcome, goodputs=outcome.goodputs / (1 + slowdown), lost=lost)


def ring_assumptions(bursts: Bursts | None, settings: RingSettings | None) -> Iterator[Assumption]:
    if bursts and settings:
        value = f"{_ring(settings).tracker_k_per_s:g} K/s; jitter {format_time(settings.jitter_s)}"
        yield Assumption(
            "microring tracker", value, "assumption" if settings == RingSettings() else FROM_FILE
        )
        value = (
            f"{format_time(bursts.compute_s)} at {bursts.gpu_w:,.0f} W, then {format_time(bursts.wait_s)} "
            f"at {WAITING_POWER_SHARE:.0%} of it; {_STALLING_SHARE:.0%} of time out of lock stalls the job"
        )
        yield Assumption("power beside the microrings", value, "assumption")
    elif settings:
        yield Assumption("microrings", "none, despite faults.rings", "no optics sit beside the GPUs")
    elif bursts:
        yield Assumption("microrings", "never out of lock", "assumption; faults.rings models them")
