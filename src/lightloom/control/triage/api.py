"""TriageGuard on an operator's files: every module's risk, the reason for it, and what to act on."""

import math
import os
from collections.abc import Sequence
from numbers import Real

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import format_time, parse_time
from lightloom.control.triage.rank import rank
from lightloom.formats.operator.files import read_fleet
from lightloom.health.laser import FIT_PER_S, LaserModel
from lightloom.model.fleet.telemetry import ONE_MOMENT_S, Fleet
from lightloom.model.fleet.triage import Triage
from lightloom.spec.catalogue.reliability import DAY_S

_COHERENT_BER = 5e-4  # a link with KP4 FEC would lose several blocks a second


def triage(
    telemetry: PathLike | Sequence[PathLike] | Fleet,
    *,
    budget: float | None = None,
    horizon: str | None = None,
    first: str | None = None,
    bias_limit: float = LaserModel.bias_limit,
    power_limit_db: float = LaserModel.power_limit_db,
    ber_limit: float = LaserModel.ber_limit,
    fit: float = 100.0,
) -> Triage:
    """Rank modules by their risk of failing within `horizon`, and spend `budget` on them.

    `telemetry` names files or folders of dumps, logs, metrics and CSVs. `first` keeps only that much of the
    history, to check a forecast against what came later. The horizon defaults to twice the history, but 7
    to 180 days. `fit` is a laser's failures in 10^9 hours at 55 C.
    """
    rate_per_s = _between("fit", fit, 0.01, 1e6, "failures in 10^9 hours") * FIT_PER_S
    model = LaserModel(
        warned_per_s=rate_per_s / 2,
        sudden_per_s=rate_per_s / 2,
        bias_limit=_between("bias_limit", bias_limit, 0.01, 2, "a share, such as 0.2 for 20%,"),
        power_limit_db=_between("power_limit_db", power_limit_db, 0.1, 30, "decibels"),
        ber_limit=_between("ber_limit", ber_limit, 1e-15, 0.5, "an error rate"),
    )
    budget = None if budget is None else _between("budget", budget, 0, 1e18, "an amount")
    fleet = telemetry if isinstance(telemetry, Fleet) else read_fleet(_paths(telemetry))
    if first is not None:
        fleet = fleet.during(-math.inf, fleet.span_s[0] + parse_time(first, "first"))
    history_s = _history_s(fleet)
    horizon_s = min(max(2 * history_s, 7 * DAY_S), 180 * DAY_S) if horizon is None else _horizon_s(horizon)
    return Triage(
        modules=rank(fleet, model, horizon_s, budget),
        horizon_s=horizon_s,
        history_s=history_s,
        dated=fleet.dated,
        budget=budget,
        channels=[*fleet.telemetry.readings, *fleet.counters.readings],
        unread=fleet.unread,
        unknown_names=fleet.unknown_names,
        understood=fleet.understood,
        skipped=fleet.skipped,
        skipped_parts=fleet.skipped_parts,
        notes=[*fleet.notes, *_doubt_about_limit(fleet, model.ber_limit)],
    )


def _history_s(fleet: Fleet) -> float:
    """The longest record of one lane or port. Dumps of different modules on different days are no history."""
    records = (fleet.telemetry, fleet.counters)
    longest_s = max(float(np.max(t.seen_at_s - t.time_s[t.starts[:-1]], initial=0)) for t in records)
    return longest_s if longest_s >= ONE_MOMENT_S else 0.0


def _doubt_about_limit(fleet: Fleet, ber_limit: float) -> list[str]:
    ber = fleet.telemetry.latest("ber")
    over = np.count_nonzero(ber > _COHERENT_BER)
    if ber_limit != LaserModel.ber_limit or over < max(3, np.count_nonzero(ber >= 0) / 4):
        return []
    return [f"{over:,} links are far past KP4's limit. If they are coherent optics, give --ber-limit."]


def _paths(given: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not paths:
        raise InputError("telemetry: no file was given. Name at least one.")
    return paths


def _between(name: str, value: float, least: float, most: float, what: str) -> float:
    if not isinstance(value, Real) or not least <= value <= most:
        raise InputError(f"{name}: {value!r} is out of range. Give {what} from {least:g} to {most:g}.")
    return float(value)


def _horizon_s(horizon: str) -> float:
    horizon_s = parse_time(horizon, "horizon")
    if not 0 < horizon_s <= 3653 * DAY_S:
        raise InputError(f"horizon: {format_time(horizon_s)} is out of range. Give a time up to 10 years.")
    return horizon_s
