"""TriageGuard on an operator's files: every module's risk, the reason for it, and what to act on."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import format_time, parse_time
from lightloom.control.triage import spend
from lightloom.control.triage_reasons import explain
from lightloom.formats.telemetry import read_fleet
from lightloom.health.laser import FIT_PER_S, LaserModel
from lightloom.health.predict import predict
from lightloom.model.telemetry import Fleet, Telemetry

SCHEMA = "lightloom.triage/1"
WORTH_ACTING = 0.01  # under this risk, a replacement is about as likely to fail as the module
_DAY_S = 86400.0


@dataclass(frozen=True, kw_only=True)
class ModuleRisk:
    """Intervals are 90%. Times are on the files' clock, and infinite where no failure is in sight."""

    id: str
    risk: float
    low: float
    high: float
    reason: str
    seen_at_s: float
    fails_at_s: float
    earliest_s: float
    latest_s: float
    impact: float
    cost: float
    chosen: bool

    def to_dict(self) -> dict[str, Any]:
        def finite(time_s: float) -> float | None:
            return time_s if math.isfinite(time_s) else None

        return {
            "id": self.id,
            "risk": self.risk,
            "reason": self.reason,
            "risk_interval": [self.low, self.high],
            "seen_at_s": self.seen_at_s,
            "fails_in_s": finite(self.fails_at_s - self.seen_at_s),
            "fails_at_s": finite(self.fails_at_s),
            "fails_at_interval_s": [finite(self.earliest_s), finite(self.latest_s)],
            "impact": self.impact,
            "cost": self.cost,
            "chosen": self.chosen,
        }


@dataclass(frozen=True, kw_only=True)
class Triage:
    modules: Sequence[ModuleRisk]  # riskiest first
    horizon_s: float
    history_s: float
    dated: bool
    budget: float | None
    channels: Sequence[str]
    unread: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "horizon_s": self.horizon_s,
            "history_s": self.history_s,
            "clock": "unix" if self.dated else "file",
            "budget": self.budget,
            "channels": list(self.channels),
            "unread_columns": list(self.unread),
            "modules": [module.to_dict() for module in self.modules],
        }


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

    `first` keeps only that much of the history, to check a forecast against what came later. The horizon
    defaults to twice the history, but 7 to 180 days. `fit` is a laser's failures in 10^9 hours at 55 C.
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
    seen = fleet.telemetry
    if first is not None:
        seen = seen.only(seen.time_s - seen.time_s.min() <= parse_time(first, "first"))
    history_s = float(np.ptp(seen.time_s))
    horizon_s = min(max(2 * history_s, 7 * _DAY_S), 180 * _DAY_S) if horizon is None else _horizon_s(horizon)
    return Triage(
        modules=_rank(fleet, seen, model, horizon_s, budget),
        horizon_s=horizon_s,
        history_s=history_s,
        dated=fleet.dated,
        budget=budget,
        channels=list(seen.readings),
        unread=fleet.unread,
    )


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
    if not 0 < horizon_s <= 3653 * _DAY_S:
        raise InputError(f"horizon: {format_time(horizon_s)} is out of range. Give a time up to 10 years.")
    return horizon_s


def _rank(
    fleet: Fleet, seen: Telemetry, model: LaserModel, horizon_s: float, budget: float | None
) -> list[ModuleRisk]:
    """A module fails when any of its lanes does, and its worst lane gives its reason and forecast."""
    lanes = predict(seen, model, horizon_s)
    is_first = np.array([True, *(a != b for a, b in pairwise(seen.ids))])
    firsts, module = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    in_use = np.array(lanes.cause) != ""
    urgency = np.lexsort((-lanes.level, lanes.fails_in_s, -lanes.risk, ~in_use))
    worst = urgency[np.unique(module[urgency], return_index=True)[1]]
    in_use[worst] = True

    def any_lane(chance: Floats) -> Floats:
        """To three digits, so that the forecast ranks modules whose risks are as good as equal."""
        return np.array([float(f"{p:.3g}") for p in 1 - np.multiply.reduceat(1 - chance * in_use, firsts)])

    risk, low, high = any_lane(lanes.risk), any_lane(lanes.low), any_lane(lanes.high)
    impact, cost = (
        np.array([given.get(seen.ids[i], 1.0) for i in firsts.tolist()])
        for given in (fleet.impact, fleet.cost)
    )
    order = np.lexsort((-lanes.level[worst], lanes.fails_in_s[worst], -risk))
    chosen = np.zeros(len(firsts), dtype=bool)
    if budget is not None:
        worthwhile = order[risk[order] >= WORTH_ACTING]
        chosen[worthwhile[spend(risk[worthwhile], impact[worthwhile], cost[worthwhile], budget)]] = True
    reasons = explain(seen, lanes, worst, model)
    seen_at_s = seen.time_s[seen.starts[1:] - 1][worst]
    return [
        ModuleRisk(
            id=seen.ids[worst[i]],
            risk=float(risk[i]),
            low=float(low[i]),
            high=float(high[i]),
            reason=reasons[i],
            seen_at_s=float(seen_at_s[i]),
            fails_at_s=float(seen_at_s[i] + lanes.fails_in_s[worst[i]]),
            earliest_s=float(seen_at_s[i] + lanes.earliest_s[worst[i]]),
            latest_s=float(seen_at_s[i] + lanes.latest_s[worst[i]]),
            impact=float(impact[i]),
            cost=float(cost[i]),
            chosen=bool(chosen[i]),
        )
        for i in order.tolist()
    ]
