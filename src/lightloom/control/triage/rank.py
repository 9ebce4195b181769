"""The one ranking: the predictor's risk from each lane's history, joined with every other finding."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.control.triage.budget import spend
from lightloom.control.triage.reasons import explain
from lightloom.health.findings_links import frame_losses, link_findings
from lightloom.health.findings_optics import FAILED, PAST_ALARM, optics_findings
from lightloom.health.laser import LaserModel
from lightloom.health.link_load import Load, link_loads
from lightloom.health.predict import predict
from lightloom.model.fleet.port import DOWN, SHUT, Port
from lightloom.model.fleet.risk import Finding
from lightloom.model.fleet.telemetry import LANE_CHANNELS, Fleet, Telemetry
from lightloom.model.fleet.triage import WORTH_ACTING, ModuleRisk

_DOUBT = 3.0  # an assumption: a finding's odds may be wrong by this factor
_WORTH_SAYING = 1e-3
_MOST_SAID = 4
_NO_LIGHT_DBM = -40.0  # JSON has no infinity
_NO_LOAD, _NO_PORT = Load(1.0, ""), Port()


class _Trend(NamedTuple):
    """The predictor's word on one module. Its times count from the latest sample."""

    risk: float
    low: float
    high: float
    text: str = ""
    level: float = -math.inf
    fails_in_s: float = math.inf
    earliest_s: float = math.inf
    latest_s: float = math.inf


def rank(fleet: Fleet, model: LaserModel, horizon_s: float, budget: float | None) -> list[ModuleRisk]:
    """Riskiest first. Among equal risks, the nearer forecast and then the greater impact go first."""
    trends, losses = {}, frame_losses(fleet)
    findings: list[Finding] = []
    latest = {channel: fleet.telemetry.latest(channel) for channel in LANE_CHANNELS}
    if ids := fleet.telemetry.ids:
        module = np.cumsum([False, *(a != b for a, b in pairwise(ids))])
        trends = _trends(fleet, module, model, horizon_s)
        findings += optics_findings(fleet, module, latest, model.ber_limit)
    by_module = _by_module([*findings, *link_findings(fleet, losses, fleet.span_s[1])])
    lanes = _newest(fleet.telemetry, latest)
    counters = _newest(
        fleet.counters, {channel: fleet.counters.latest(channel) for channel in fleet.counters.readings}
    )
    loads = link_loads(fleet.cabling) if fleet.cabling else {}
    base = -math.expm1(-(model.sudden_per_s + model.warned_per_s) * horizon_s)
    unknown, keyed = _Trend(base, base, 1.0), []
    for name, seen_at_s in _last_seen_s(fleet).items():
        trend, load, found = trends.get(name, unknown), loads.get(name, _NO_LOAD), by_module.get(name, [])
        if trend.fails_in_s == 0 and trend.risk >= PAST_ALARM:
            found = [finding for finding in found if finding.kind != FAILED]
        risk, low, high = _joined(trend, found)
        if trend.text:
            found = sorted([Finding(name, "trend", trend.risk, trend.text), *found], key=lambda f: -f.risk)
        has_level = trend.level > -math.inf
        ranked = ModuleRisk(
            id=name,
            risk=risk,
            low=low,
            high=high,
            reason=_reason(found, fleet.ports.get(name, _NO_PORT), has_level, name in counters),
            seen_at_s=seen_at_s,
            fails_at_s=seen_at_s + trend.fails_in_s,
            earliest_s=seen_at_s + trend.earliest_s,
            latest_s=seen_at_s + trend.latest_s,
            impact=fleet.impact.get(name, load.impact),
            cost=fleet.cost.get(name, 1.0),
            chosen=False,
            findings=found,
            carries=load.carries,
            frame_loss_ratio=losses[name][0] if name in losses else None,
            lanes=lanes.get(name, {}),
            counters=counters.get(name, {}).get("", {}),
        )
        keyed.append(((-risk, trend.fails_in_s, -ranked.impact, -trend.level, name), ranked))
    modules = [ranked for _, ranked in sorted(keyed, key=lambda item: item[0])]
    return modules if budget is None else _with_choices(modules, budget)


def _trends(fleet: Fleet, module: Ints, model: LaserModel, horizon_s: float) -> dict[str, _Trend]:
    """A module fails when any of its lanes does, and its worst lane gives its reason and forecast."""
    seen = _without_shut_light(fleet)
    lanes = predict(seen, model, horizon_s)
    firsts = np.flatnonzero(np.diff(module, prepend=-1))
    has_cause = np.array(lanes.cause) != ""
    urgency = np.lexsort((-lanes.level, lanes.fails_in_s, -lanes.risk, ~has_cause))
    worst = urgency[np.unique(module[urgency], return_index=True)[1]]
    in_use = has_cause.copy()
    in_use[worst] = True
    chances = (
        1 - np.multiply.reduceat(1 - chance * in_use, firsts)
        for chance in (lanes.risk, lanes.low, lanes.high)
    )
    level = np.where(has_cause, lanes.level, -np.inf)
    columns = (
        *(chance.tolist() for chance in chances),
        explain(seen, lanes, worst, model),
        *(column[worst].tolist() for column in (level, lanes.fails_in_s, lanes.earliest_s, lanes.latest_s)),
    )
    return {
        seen.ids[i]: _Trend(*row) for i, row in zip(worst.tolist(), zip(*columns, strict=True), strict=True)
    }


def _without_shut_light(fleet: Fleet) -> Telemetry:
    """Light that went out because someone shut the port is no failure."""
    seen, shut = fleet.telemetry, {name for name, port in fleet.ports.items() if port.state == SHUT}
    if not shut.intersection(seen.ids):
        return seen
    off = np.array([name in shut for name in seen.ids])[seen.series]
    light = {
        c: np.where(off, np.nan, values) for c, values in seen.readings.items() if c.endswith("power_dbm")
    }
    return replace(seen, readings={**seen.readings, **light})


def _by_module(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    found: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: -finding.risk):
        found.setdefault(finding.module, []).append(finding)
    return found


def _joined(trend: _Trend, findings: list[Finding]) -> Iterator[float]:
    """Risk, low and high. Findings of one kind are one piece of evidence, and kinds are independent.

    To three digits, so that the forecast ranks modules whose risks are as good as equal.
    """
    gravest = {finding.kind: finding.risk for finding in reversed(findings)}.values()
    for chance, odds in zip(trend[:3], (1, 1 / _DOUBT, _DOUBT), strict=True):
        for risk in gravest:
            chance += (1 - chance) * odds * risk / (1 - risk + odds * risk)
        yield float(f"{chance:.3g}")


def _reason(findings: list[Finding], port: Port, has_readings: bool, has_counters: bool) -> str:
    """What adds to the risk, or else what was looked at."""
    grave = [finding for finding in findings if finding.risk >= _WORTH_SAYING]
    said = grave + [f for f in findings if f.risk < _WORTH_SAYING and (f.kind == "congestion" or not grave)]
    if any(finding.kind == "trend" for finding in said):
        said = [finding for finding in said if finding.kind != "margin"]
    texts = [finding.text for finding in said[:_MOST_SAID]]
    if port.state == SHUT:
        texts.append("The port is shut down.")
    elif port.state == DOWN and not any("down" in text for text in texts):
        texts.append("The link is down.")
    if texts:
        return " ".join(texts)
    if has_readings:
        return "Nothing stands out, and one sample shows no trend."
    unknown = "reading of bias, light or BER, so its health is unknown."
    return f"Its counters show no fault. There is no {unknown}" if has_counters else f"No {unknown}"


def _newest(record: Telemetry, latest: Mapping[str, Floats]) -> dict[str, dict[str, dict[str, float]]]:
    """Each module's readings, by lane and channel."""
    channels = list(record.readings)
    columns = (np.where(np.isneginf(latest[c]), _NO_LIGHT_DBM, latest[c]).tolist() for c in channels)
    found: dict[str, dict[str, dict[str, float]]] = {}
    for name, lane, *values in zip(record.ids, record.lanes or [""] * len(record.ids), *columns, strict=True):
        given = {
            channel: value for channel, value in zip(channels, values, strict=True) if not math.isnan(value)
        }
        found.setdefault(name, {})[lane] = given
    return found


def _last_seen_s(fleet: Fleet) -> dict[str, float]:
    """Of every module to rank. One that only a configuration names is left out, having no state."""
    seen_s = dict.fromkeys(
        (name for name, port in fleet.ports.items() if port.state or port.part), fleet.span_s[1]
    )
    times = [(event.time_s, event.port) for event in fleet.events]
    for record in (fleet.telemetry, fleet.counters):
        times += zip(record.seen_at_s.tolist(), record.ids, strict=True)
    return seen_s | {name: time_s for time_s, name in sorted(times)}


def _with_choices(modules: list[ModuleRisk], budget: float) -> list[ModuleRisk]:
    worthwhile = [module for module in modules if module.risk >= WORTH_ACTING]
    risk, impact, cost = np.array([(m.risk, m.impact, m.cost) for m in worthwhile]).reshape(-1, 3).T.copy()
    chosen = set(spend(risk, impact, cost, budget).tolist())
    return [
        replace(module, chosen=True) if place in chosen else module for place, module in enumerate(modules)
    ]
