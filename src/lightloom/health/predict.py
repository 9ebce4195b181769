"""The risk that each laser fails, from its telemetry alone."""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Floats
from lightloom.base.progress import progress
from lightloom.health.laser import WANDER, LaserModel
from lightloom.health.predict_filter import (
    CHANCE,
    D,
    Samples,
    WearOut,
    X,
    concerns,
    follow,
    no_beliefs,
    summarise,
)
from lightloom.health.predict_signals import Habits, Signal, climate, fit_habits, signals, swings
from lightloom.model.fleet.risk import Risks
from lightloom.model.fleet.telemetry import SURROUNDINGS, Telemetry

_BLOCK_SAMPLES = 250_000
_MOST_THREADS = 8


def learn_habits(telemetry: Telemetry, model: LaserModel) -> dict[str, Habits]:
    """The noise, drift and response to temperature of each channel, over a fleet that is mostly healthy."""
    return {channel: fit_habits(signal) for channel, signal in signals(telemetry, model).items()}


def predict(
    telemetry: Telemetry, model: LaserModel, horizon_s: float, habits: Mapping[str, Habits] | None = None
) -> Risks:
    """Each laser's risk as of its latest sample, set by its worst channel.

    Without `habits`, they are learned from the same telemetry.
    """
    blocks = _blocks(telemetry)
    if habits is None:
        habits = {}
        for block in blocks:  # each channel's are learned from the first block that has it
            wanted = (c for c in block.readings if c not in habits and c not in SURROUNDINGS)
            if any(not np.isnan(block.readings[channel]).all() for channel in wanted):
                habits = learn_habits(block, model) | habits
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        work = pool.map(partial(_worst, model=model, horizon_s=horizon_s, habits=habits), blocks)
        rows, causes = zip(*progress(work, "Predicting", len(blocks)), strict=True)
    worst, cause = np.hstack(rows), np.concatenate(causes)
    risk, low, high = worst[:3]
    return Risks(
        ids=telemetry.ids,
        horizon_s=horizon_s,
        risk=risk,
        low=low,
        high=np.where(cause == "", 1.0, high),
        fails_in_s=worst[3],
        earliest_s=worst[4],
        latest_s=worst[5],
        cause=cause.tolist(),
        level=worst[6],
        level_per_s=worst[7],
    )


def _blocks(telemetry: Telemetry) -> list[Telemetry]:
    """Whole series, few enough at a time that the signals of a large fleet need little memory."""
    cuts = np.searchsorted(telemetry.starts, np.arange(_BLOCK_SAMPLES, telemetry.starts[-1], _BLOCK_SAMPLES))
    return [telemetry.between(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), len(telemetry.ids)}))]


def _worst(
    telemetry: Telemetry, model: LaserModel, horizon_s: float, habits: Mapping[str, Habits]
) -> tuple[Floats, NDArray[np.object_]]:
    """Intervals and forecasts are costly, so they are worked out for each lane's worst channel only."""
    lanes, wear = len(telemetry.ids), _wear_out(model)
    pace, concern, cause = np.ones(lanes), np.zeros(lanes), np.full(lanes, "", dtype=object)
    beliefs = no_beliefs(lanes, wear)
    for channel, signal in signals(telemetry, model).items():
        series = np.flatnonzero(np.diff(signal.starts))
        own, own_pace = _follow(signal, habits[channel], model, horizon_s, np.empty(0)), np.ones(lanes)
        own_pace[series] = signal.pace[signal.starts[series + 1] - 1]
        own_concern = concerns(own, own_pace * horizon_s, habits[channel], wear)
        worse = series[own_concern[series] > concern[series]]
        beliefs[worse], pace[worse], concern[worse], cause[worse] = (
            own[worse],
            own_pace[worse],
            own_concern[worse],
            channel,
        )
    worst = np.zeros((8, lanes))
    worst[3:6] = np.inf
    for channel in set(cause.tolist()) - {""}:
        series = np.flatnonzero(cause == channel)
        worst[:, series] = _assess(beliefs[series], pace[series], habits[channel], wear, horizon_s)
    worst[:3] = _or_unseen(worst[:3], climate(telemetry)[2][telemetry.starts[1:] - 1] * horizon_s, model)
    return worst, cause


def risk_over_time(
    telemetry: Telemetry, model: LaserModel, horizon_s: float, habits: Mapping[str, Habits]
) -> Floats:
    """The risk as it stood at every sample."""
    worst = np.zeros(len(telemetry.time_s))
    for channel, signal in signals(telemetry, model).items():
        risk = np.empty(len(signal.level))
        _follow(signal, habits[channel], model, horizon_s, risk)
        worst[signal.samples] = np.maximum(worst[signal.samples], risk)
    return _or_unseen(worst, climate(telemetry)[2] * horizon_s, model)


def _assess(beliefs: Floats, pace: Floats, habits: Habits, wear: WearOut, horizon_s: float) -> Floats:
    rows = summarise(beliefs, pace * horizon_s, habits, wear)
    level, drift = ((beliefs[:, :, CHANCE] * beliefs[:, :, column]).sum(axis=1) for column in (X, D))
    return np.vstack([rows[:3], rows[3:] / pace, level, drift * pace])


def _follow(signal: Signal, habits: Habits, model: LaserModel, horizon_s: float, risk: Floats) -> Floats:
    columns = signal.starts, signal.level, signal.warmer_k, signal.time_s, signal.age_s
    samples = Samples(*columns, swings(signal, habits), signal.pace * horizon_s, signal.least_noise_var)
    return follow(samples, habits, _wear_out(model), risk)


def _or_unseen(risk: Floats, ahead_s: Floats, model: LaserModel) -> Floats:
    """Add the failures that show nothing yet: sudden ones, and wear-outs that are still to begin."""
    expected = model.sudden_per_s * ahead_s + model.warned_per_s * np.maximum(ahead_s - model.warning_s, 0)
    return risk - (1 - risk) * np.expm1(-expected)


def _wear_out(model: LaserModel) -> WearOut:
    """Three speeds that stand for the lognormal, and a rare creep over weeks that the model does not know."""
    step = math.exp(1.4 * model.warning_sigma)
    drift_per_s = np.array([step, 1, 1 / step, 1 / 30]) / model.warning_s
    return WearOut(
        onsets_per_s=np.array([0.2, 0.58, 0.2, 0.02]) * model.warned_per_s / (1 - model.stall_share),
        drift_per_s=drift_per_s,
        drift_var=(np.array([0.5, 0.4, 0.4, 1.0]) * drift_per_s) ** 2,
        stalls_per_level=model.stalls_per_wear,
        wander_var_per_level=WANDER,
    )
