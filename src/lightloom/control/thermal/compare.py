"""ThermaLead against a feedback loop that is tuned on the same power."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.base.units import format_time
from lightloom.control.thermal.plant import (
    FEEDBACK,
    GUARD,
    GUARDED,
    HEATER,
    PASSING,
    STEP_S,
    UNGUARDED,
    Plant,
    build_plant,
    simulate,
)
from lightloom.model.ring import Microring, PowerSchedule, PowerTrace

TUNINGS = np.array(list(product([0.003, 0.03, 0.2, 0.5, 0.9], [0.0, 0.5, 0.85])))  # gain, momentum
LONGEST_ITERATION_S = 600.0
LONGEST_TRACES_S = 48 * 3600.0
_SETTLE_S, _MEASURE_S = 40.0, 60.0
_SCORED_S, _LONGEST_SCORED_S = 2.0, 4.0  # scores over shorter times open the guard by chance
_TUNE_STEPS = 20_000
_PIECE_STEPS = 1_200_000  # a long trace is simulated in pieces, to bound memory
_MOST_PHASES = 10_000_000
_JITTER_MEMORY_S = 0.05


@dataclass(frozen=True)
class LockQuality:
    """A bank is out of lock while any of its rings is."""

    unlocked_share: float
    mean_detuning_k: float  # of the worst ring


@dataclass(frozen=True, kw_only=True)
class LockComparison:
    feedback: LockQuality
    thermalead: LockQuality
    unguarded: LockQuality  # what ThermaLead would do without the guard
    passing_share: float  # of the time in which the guard let ThermaLead act
    heater_w: float  # the mean for one ring
    measured_s: float


def compare_on_schedule(
    schedule: PowerSchedule, ring: Microring | None = None, *, jitter_s: float = 0.0, seed: int = 0
) -> LockComparison:
    """Repeat an iteration, whose phases truly begin `jitter_s` (one sigma) from their times.

    The first 40 s, in which the guard gains its record, are left out: a job runs for days.
    """
    ring, rng = ring or Microring(), np.random.default_rng(seed)
    iteration_s = float(schedule.durations_s.sum())
    if not STEP_S <= iteration_s <= LONGEST_ITERATION_S:
        raise InputError(
            f"schedule: lasts {format_time(iteration_s)}. Give one iteration, "
            f"of {format_time(STEP_S)} to {format_time(LONGEST_ITERATION_S)}."
        )
    settling, measured = (math.ceil(span_s / iteration_s) for span_s in (_SETTLE_S, _MEASURE_S))
    if len(schedule.power_w) * (settling + measured) > _MOST_PHASES:
        raise InputError(
            f"schedule: has phases far shorter than a step of {format_time(STEP_S)}. Merge them."
        )
    edges_s = np.concatenate([[0], np.cumsum(np.tile(schedule.durations_s, settling + measured))])
    power_w = np.tile(schedule.power_w, settling + measured)
    expected_w = _each_step(edges_s, power_w)
    scored_s = min(math.ceil(_SCORED_S / iteration_s) * iteration_s, _LONGEST_SCORED_S)
    plant = build_plant(ring, schedule.power_w.max(), scored_s, rng)
    tuning = _tune(plant, _each_step(_jittered(edges_s, jitter_s, rng), power_w), expected_w)
    true_w = _each_step(_jittered(edges_s, jitter_s, rng), power_w)
    result = simulate(plant, GUARD, tuning, true_w.mean(), true_w, expected_w)
    return _comparison([result[:, round(settling * iteration_s / STEP_S) :]], ring)


def compare_on_traces(
    traces: Sequence[PowerTrace], ring: Microring | None = None, *, seed: int = 0
) -> LockComparison:
    """The true power runs straight from sample to sample, and the controller expects the latest to last."""
    ring, rng = ring or Microring(), np.random.default_rng(seed)
    spans_s = [trace.time_s[-1] - trace.time_s[0] for trace in traces]
    if min(spans_s) < STEP_S or sum(spans_s) > LONGEST_TRACES_S:
        raise InputError(
            f"power: a trace must last at least {format_time(STEP_S)}, and all together at most "
            f"{format_time(LONGEST_TRACES_S)}. Check the unit of time, or give a part of the file."
        )
    plant = build_plant(ring, max(trace.power_w.max() for trace in traces), _SCORED_S, rng)
    pieces = [
        (trace, first, min(first + _PIECE_STEPS, int(span_s / STEP_S)))
        for trace, span_s in zip(traces, spans_s, strict=True)
        for first in range(0, int(span_s / STEP_S), _PIECE_STEPS)
    ]
    powers = (_replay(*piece) for piece in progress(pieces, "Simulating rings"))
    results = (
        simulate(plant, GUARD, _tune(plant, true_w, expected_w), true_w[0], true_w, expected_w)
        for true_w, expected_w in powers
    )
    return _comparison(results, ring)


def _each_step(edges_s: Floats, power_w: Floats) -> Floats:
    """The mean power in each step, so that phases shorter than one still count."""
    energy_j = np.concatenate([[0], np.cumsum(np.diff(edges_s) * power_w)])
    return np.diff(np.interp(np.arange(round(edges_s[-1] / STEP_S) + 1) * STEP_S, edges_s, energy_j)) / STEP_S


def _jittered(edges_s: Floats, jitter_s: float, rng: np.random.Generator) -> Floats:
    """Edges that are close together slip together, and none overtakes another."""
    knot, between = np.divmod(edges_s / _JITTER_MEMORY_S, 1)
    slips = rng.normal(0, jitter_s, int(knot[-1]) + 2)
    angle, knot = between * np.pi / 2, knot.astype(int)
    slipped = edges_s + np.cos(angle) * slips[knot] + np.sin(angle) * slips[knot + 1]
    slipped[[0, -1]] = edges_s[[0, -1]]
    return np.clip(np.maximum.accumulate(slipped), 0, edges_s[-1])


def _replay(trace: PowerTrace, first: int, end: int) -> tuple[Floats, Floats]:
    """The true power in steps `first` to `end`, and the latest sample, which is NaN once it is overdue."""
    time_s = trace.time_s - trace.time_s[0]
    now_s = np.arange(first, end) * STEP_S
    latest = np.searchsorted(time_s, now_s, side="right") - 1
    overdue = now_s - time_s[latest] > 3 * np.median(np.diff(time_s))
    return np.interp(now_s + STEP_S / 2, time_s, trace.power_w), np.where(
        overdue, np.nan, trace.power_w[latest]
    )


def _tune(plant: Plant, power_w: Floats, expected_w: Floats) -> Floats:
    """Each loop's best tuning, from the same list, on the seconds in which the power moves most."""
    starts = np.arange(0, max(len(power_w) - _TUNE_STEPS, 0) + 1, _TUNE_STEPS)
    start = max(starts, key=lambda first: power_w[first : first + _TUNE_STEPS].std())
    true_w, expected_w = power_w[start : start + _TUNE_STEPS], expected_w[start : start + _TUNE_STEPS]
    costs = []
    for tuning in TUNINGS:
        detuning_k = simulate(plant, GUARD, np.array([tuning, tuning]), true_w.mean(), true_w, expected_w)[:2]
        costs.append((detuning_k > plant.lock_k).mean(axis=1) + 1e-3 * detuning_k.mean(axis=1))
    return TUNINGS[np.argmin(costs, axis=0)]


def _comparison(results: Iterable[Floats], ring: Microring) -> LockComparison:
    """The means over all steps of one or more simulations."""
    sums, unlocked, steps = np.zeros(PASSING + 1), np.zeros(GUARDED + 1), 0
    for result in results:
        sums += result.sum(axis=1)
        unlocked += (result[: GUARDED + 1] > ring.lock_k).sum(axis=1)
        steps += result.shape[1]
    means, shares = (sums / steps).tolist(), (unlocked / steps).tolist()
    return LockComparison(
        feedback=LockQuality(shares[FEEDBACK], means[FEEDBACK]),
        thermalead=LockQuality(shares[GUARDED], means[GUARDED]),
        unguarded=LockQuality(shares[UNGUARDED], means[UNGUARDED]),
        passing_share=means[PASSING],
        heater_w=means[HEATER] / ring.heater_k_per_w,
        measured_s=steps * STEP_S,
    )
