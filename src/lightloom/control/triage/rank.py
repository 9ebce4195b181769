"""The one ranking: the predictor's risk from each lane's history, joined with every other finding."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.control.triage.budget import spend
from lightloom.control.triage.modules import LaneReadings, group_ports, lane_slots
from lightloom.control.triage.reasons import action_for, explain, reason_for
from lightloom.health.findings.counters import counter_findings, frame_losses
from lightloom.health.findings.dips import dip_findings
from lightloom.health.findings.links import link_findings, logged_drops
from lightloom.health.findings.optics import PAST_ALARM, optics_findings
from lightloom.health.laser import LaserModel
from lightloom.health.link_load import Load, far_ends, link_loads
from lightloom.health.predict import predict
from lightloom.model.fleet.port import NO_PORT, State
from lightloom.model.fleet.risk import Action, Finding
from lightloom.model.fleet.telemetry import COUNTERS, FEC_BINS, LANE_CHANNELS, Fleet, Telemetry
from lightloom.model.fleet.triage import WORTH_ACTING, ModuleRisk

_DOUBT = 3.0  # A finding's odds are assumed to be right within this factor.
_NO_LOAD = Load(1.0, "")
_SUMMED = {*COUNTERS, *FEC_BINS}


class _Trend(NamedTuple):
    """The predictor's word on one module. Its times count from the latest sample."""

    risk: float
    low: float
    high: float
    port: str = ""
    cause: str = ""
    text: str = ""
    level: float = -math.inf
    fails_in_s: float = math.inf
    earliest_s: float = math.inf
    latest_s: float = math.inf


def rank(fleet: Fleet, model: LaserModel, horizon_s: float, budget: float | None) -> list[ModuleRisk]:
    """Riskiest first. Among equal risks, the nearer forecast and then the greater impact go first."""
    seen_s, ends, losses = _last_seen_s(fleet), far_ends(fleet), frame_losses(fleet)
    groups = group_ports(seen_s, fleet.ports)
    place = {port: number for number, ports in enumerate(groups) for port in ports}
    drops, lanes = logged_drops(fleet, ends), fleet.telemetry
    findings = [
        *link_findings(fleet, drops, ends),
        *counter_findings(fleet, losses, drops.excused, model.ber_limit),
    ]
    latest = {channel: lanes.latest(channel) for channel in LANE_CHANNELS}
    module = np.fromiter(map(place.__getitem__, lanes.ids), np.int64, len(lanes.ids))
    slot = lane_slots(module, lanes.lanes)
    findings += [
        *optics_findings(fleet, module, slot, latest, ends, model.ber_limit),
        *dip_findings(lanes, model),
    ]
    trends = _trends(fleet, module, slot, model, horizon_s) if lanes.ids else {}
    by_module = _by_module(findings, place)
    channels, series = list(lanes.readings), _series(lanes)
    values, counters = (
        LaneReadings.table([latest[channel] for channel in channels]),
        _counters(fleet.counters),
    )
    loads = link_loads(fleet.cabling) if fleet.cabling else {}
    base = -math.expm1(-(model.sudden_per_s + model.warned_per_s) * horizon_s)
    unknown, keyed = _Trend(base, base, 1.0), []
    for number, ports in enumerate(groups):
        trend = trends.get(number, unknown)
        found, (risk, low, high) = _evidence(trend, by_module.get(number, []))
        name = found[0].port if found and found[0].risk >= WORTH_ACTING else ports[0]
        port, seen_at_s = fleet.ports.get(name, NO_PORT), max(seen_s[leg] for leg in ports)
        if port.state == State.EMPTY and risk < WORTH_ACTING:
            continue
        own_counters = _summed([counters[leg] for leg in ports if leg in counters])
        own_loads = [loads[leg] for leg in ports if leg in loads] or [_NO_LOAD]
        given_impacts = [fleet.impact[leg] for leg in ports if leg in fleet.impact]
        ranked = ModuleRisk(
            id=name,
            ports=ports,
            part=port.part,
            serial=port.serial,
            far_ends={leg: ends[leg] for leg in ports if leg in ends},
            action=action_for(found) if risk >= WORTH_ACTING else None,
            measured=bool(trend.cause),
            risk=risk,
            low=low,
            high=high,
            reason=reason_for(found, name, port, bool(trend.cause), bool(own_counters)),
            seen_at_s=seen_at_s,
            fails_at_s=seen_at_s + trend.fails_in_s,
            earliest_s=seen_at_s + trend.earliest_s,
            latest_s=seen_at_s + trend.latest_s,
            impact=sum(given_impacts or [load.impact for load in own_loads]),
            cost=max((fleet.cost[leg] for leg in ports if leg in fleet.cost), default=1.0),
            chosen=False,
            findings=found,
            carries=" and ".join(dict.fromkeys(load.carries for load in own_loads)),
            frame_loss_ratio=max((losses[leg][0] for leg in ports if leg in losses), default=None),
            lanes=LaneReadings(channels, values, lanes.lanes, _joined_ranges(series, ports)),
            counters=own_counters,
        )
        keyed.append(((-risk, trend.fails_in_s, -ranked.impact, -trend.level, name), ranked))
    modules = [ranked for _, ranked in sorted(keyed, key=lambda item: item[0])]
    return modules if budget is None else _with_choices(modules, budget)


def _trends(fleet: Fleet, module: Ints, slot: Ints, model: LaserModel, horizon_s: float) -> dict[int, _Trend]:
    """A module fails when any of its lanes does, and its worst lane gives its reason and forecast."""
    seen = _without_shut_light(fleet)
    lanes = predict(seen, model, horizon_s)
    has_cause = np.fromiter(map(bool, lanes.cause), bool, len(module))
    urgency = np.lexsort((-lanes.level, lanes.fails_in_s, -lanes.risk, ~has_cause))
    modules, first = np.unique(module[urgency], return_index=True)
    worst = urgency[first]
    counted = urgency[np.unique(slot[urgency], return_index=True)[1]]
    counted = np.union1d(counted[has_cause[counted]], worst)
    with np.errstate(divide="ignore"):
        chances = [
            -np.expm1(np.bincount(module[counted], np.log1p(-chance[counted])))[modules].round(15) + 0.0
            for chance in (lanes.risk, lanes.low, lanes.high)
        ]
    level = np.where(has_cause, lanes.level, -np.inf)
    columns = (
        *(chance.tolist() for chance in chances),
        *([column[i] for i in worst.tolist()] for column in (seen.ids, lanes.cause)),
        explain(seen, lanes, worst, model),
        *(column[worst].tolist() for column in (level, lanes.fails_in_s, lanes.earliest_s, lanes.latest_s)),
    )
    return dict(zip(modules.tolist(), map(_Trend._make, zip(*columns, strict=True)), strict=True))


def _without_shut_light(fleet: Fleet) -> Telemetry:
    """Light that went out because someone shut the port is no failure."""
    seen, shut = fleet.telemetry, {name for name, port in fleet.ports.items() if port.state == State.SHUT}
    if not shut.intersection(seen.ids):
        return seen
    off = np.array([name in shut for name in seen.ids])[seen.series]
    light = {
        c: np.where(off, np.nan, values) for c, values in seen.readings.items() if c.endswith("power_dbm")
    }
    return replace(seen, readings={**seen.readings, **light})


def _by_module(findings: Iterable[Finding], place: Mapping[str, int]) -> dict[int, list[Finding]]:
    """Gravest first. What several legs of a breakout repeat is said once."""
    found: dict[int, dict[str, Finding]] = {}
    for finding in sorted(findings, key=lambda finding: (-finding.risk, len(finding.port), finding.port)):
        if finding.port in place:
            found.setdefault(place[finding.port], {}).setdefault(finding.text, finding)
    return {module: list(own.values()) for module, own in found.items()}


def _evidence(trend: _Trend, found: list[Finding]) -> tuple[list[Finding], Iterable[float]]:
    """The findings with the trend among them, and the risk, low and high that they give together."""
    if trend.fails_in_s == 0 and trend.risk >= PAST_ALARM:
        found = [finding for finding in found if finding.kind != "failed"]
    chances = list(_joined(trend, found))
    if trend.text:
        action = Action.CLEAN if trend.cause in ("rx_power_dbm", "ber") else Action.REPLACE
        own = Finding(trend.port, "trend", trend.risk, trend.text, action)
        found = sorted([own, *found], key=lambda finding: -finding.risk)
    return found, chances


def _joined(trend: _Trend, findings: list[Finding]) -> Iterator[float]:
    """Risk, low and high. Findings of one kind are one piece of evidence, and kinds are independent.

    To three digits, so that the forecast ranks modules whose risks are as good as equal.
    """
    gravest = {finding.kind: finding.risk for finding in reversed(findings)}.values()
    for chance, odds in zip(trend[:3], (1, 1 / _DOUBT, _DOUBT), strict=True):
        for risk in gravest:
            chance += (1 - chance) * odds * risk / (1 - risk + odds * risk)
        yield float(f"{chance:.3g}")


def _series(record: Telemetry) -> dict[str, range]:
    found, first = {}, 0
    for port, lanes in groupby(record.ids):
        found[port] = range(first, first := first + len(list(lanes)))
    return found


def _joined_ranges(series: Mapping[str, range], ports: Sequence[str]) -> Sequence[int]:
    return series.get(ports[0], ()) if len(ports) == 1 else [i for leg in ports for i in series.get(leg, ())]


def _counters(record: Telemetry) -> dict[str, dict[str, float]]:
    columns = (record.latest(channel).tolist() for channel in record.readings)
    return {
        port: {c: value for c, value in zip(record.readings, values, strict=True) if not math.isnan(value)}
        for port, *values in zip(record.ids, *columns, strict=True)
    }


def _summed(legs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Of a ratio, the highest counts."""
    channels = dict.fromkeys(channel for leg in legs for channel in leg)
    return {c: (sum if c in _SUMMED else max)(leg[c] for leg in legs if c in leg) for c in channels}


def _last_seen_s(fleet: Fleet) -> dict[str, float]:
    """Of every port to rank. One that only a configuration names is left out, having no state."""
    described = (
        name
        for name, port in fleet.ports.items()
        if port.state or port.part or port.serial or port.kind or port.flags is not None or port.troubles
    )
    seen_s: dict[str, float] = {}
    times: list[Iterable[tuple[str, float]]] = [
        ((event.port, event.time_s) for event in fleet.events if event.kind != State.REBOOT)
    ]
    times += [zip(r.ids, r.seen_at_s.tolist(), strict=True) for r in (fleet.telemetry, fleet.counters)]
    for name, time_s in chain(*times):
        seen_s[name] = max(time_s, seen_s.get(name, time_s))
    return dict.fromkeys(described, fleet.span_s[1]) | seen_s


def _with_choices(modules: list[ModuleRisk], budget: float) -> list[ModuleRisk]:
    worthwhile = [module for module in modules if module.risk >= WORTH_ACTING]
    risk, impact, cost = np.array([(m.risk, m.impact, m.cost) for m in worthwhile]).reshape(-1, 3).T.copy()
    chosen = set(spend(risk, impact, cost, budget).tolist())
    return [
        replace(module, chosen=True) if place in chosen else module for place, module in enumerate(modules)
    ]
