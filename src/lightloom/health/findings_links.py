"""What a port's counters, FEC histogram and link events say. Every risk here is an assumption."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.units import format_time
from lightloom.health.fec import (
    PRE_FEC_LIMIT,
    codeword_error_ratio,
    extrapolated_error_ratio,
    frame_loss_ratio,
)
from lightloom.health.link_load import far_ends
from lightloom.model.fleet.port import DOWN, FAULT, SHUT, UP, Port, PortEvent
from lightloom.model.fleet.risk import Finding
from lightloom.model.fleet.telemetry import FEC_BINS, ONE_MOMENT_S, Fleet, Telemetry

RECENT_S = 86400.0  # counters are judged by what they gained in this time
EVENTS_S = 7 * 86400.0
EACH_DROP, STILL_DOWN, MODULE_FAULT, OLD_EVENT = 0.15, 0.5, 0.5, 0.005
LOSING_FRAMES, LONG_TAIL = 0.9, 0.03
_FIRST_BAD_BIN = 7  # SONiC's own health test flags any codeword from here on
_SAME_DROP_S = 60.0  # several daemons log one drop
_USUAL_BYTES_PER_S = 50e9
_CER_AT_LIMIT = float(codeword_error_ratio(PRE_FEC_LIMIT))


class _Counter(NamedTuple):
    what: str
    kind: str
    gained: float  # the risk if it is rising
    total: float  # the risk if it is above zero and only one reading is known


_COUNTERS = {
    "fec_uncorrected": _Counter("uncorrectable FEC blocks", "fec", LOSING_FRAMES, 0.1),
    "rx_errors": _Counter("receive errors", "errors", 0.4, 0.05),
    "link_recoveries": _Counter("link recoveries", "errors", 0.2, 0.02),
    "pfc_storms": _Counter("PFC storms", "congestion", 0.1, 0.01),
    "retransmits": _Counter("RoCE retransmissions", "congestion", 0.005, 0.0),
    "discards": _Counter("discards", "congestion", 0.0, 0.0),
    "pfc_pauses": _Counter("PFC pauses", "congestion", 0.0, 0.0),
    "ecn_marks": _Counter("ECN marks", "congestion", 0.0, 0.0),
}


def gains(counters: Telemetry, channel: str) -> tuple[Floats, Floats]:
    """What each port's counter gained lately, and over how long; its total and 0 s if it was read once.

    A counter that fell was cleared, and has gained what it now shows.
    """
    gained, span_s = counters.latest(channel), np.zeros(len(counters.ids))
    if channel not in counters.readings:
        return gained, span_s
    given = np.flatnonzero(~np.isnan(counters.readings[channel]))
    values, time_s, port = counters.readings[channel][given], counters.time_s[given], counters.series[given]
    newest_s = time_s[np.searchsorted(port, port, side="right") - 1]
    step = (port[1:] == port[:-1]) & (time_s[1:] > newest_s[1:] - RECENT_S)
    rise = np.where(values[1:] < values[:-1], values[1:], np.diff(values))
    known_s = np.bincount(port[1:][step], np.diff(time_s)[step], len(gained))
    span_s[:] = np.where(known_s >= ONE_MOMENT_S, known_s, 0.0)
    return np.where(span_s > 0, np.bincount(port[1:][step], rise[step], len(gained)), gained), span_s


def frame_losses(fleet: Fleet) -> dict[str, tuple[float, str]]:
    """Each port's frame loss ratio, and how it is known. The highest of the estimates counts."""
    counters = fleet.counters
    found: dict[str, tuple[float, str]] = {}
    estimates = {
        "as the switch predicts it": counters.latest("predicted_flr"),
        "as the switch observed it": counters.latest("observed_flr"),
    }
    for how, ratios in estimates.items():
        for port in np.flatnonzero(ratios >= 0).tolist():
            found[counters.ids[port]] = max(
                (float(ratios[port]), how), found.get(counters.ids[port], (0, ""))
            )
    for module, histogram in _histograms(counters):
        if not math.isnan(cer := extrapolated_error_ratio(histogram)):
            ratio = float(frame_loss_ratio(cer, _bytes_per_s(fleet, module)))
            found[module] = max((ratio, "extrapolated from the FEC histogram"), found.get(module, (0, "")))
    return found


def link_findings(fleet: Fleet, losses: Mapping[str, tuple[float, str]], now_s: float) -> Iterator[Finding]:
    for module, (ratio, how) in losses.items():
        if ratio > 0:
            limit = float(frame_loss_ratio(_CER_AT_LIMIT, _bytes_per_s(fleet, module)))
            risk = LOSING_FRAMES / (1 + math.sqrt(limit / ratio))
            yield Finding(module, "fec", risk, f"Frame loss {ratio:.1e}, {how} (limit {limit:.1e}).")
    for module, histogram in _histograms(fleet.counters):
        if tail := np.nansum(histogram[_FIRST_BAD_BIN:]):
            most = np.flatnonzero(histogram > 0)[-1]
            text = f"{tail:,.0f} codewords had {_FIRST_BAD_BIN} or more bad symbols; the worst, {most}."
            yield Finding(module, "fec", LONG_TAIL * 1.4 ** float(most - _FIRST_BAD_BIN), text)
    yield from _counted(fleet.counters)
    logged = list(_logged(fleet, now_s))
    yield from logged
    for module in far_ends(fleet).keys() - {
        finding.module for finding in logged if finding.risk >= STILL_DOWN
    }:
        if fleet.ports.get(module, Port()).state == DOWN:
            yield Finding(module, "flaps", STILL_DOWN, "The link is down, though it is cabled.")
    yield from _counted_drops(fleet.counters, {f.module: f.risk for f in logged if f.kind == "flaps"})


def _bytes_per_s(fleet: Fleet, module: str) -> float:
    return fleet.ports.get(module, Port()).bytes_per_s or _USUAL_BYTES_PER_S


def _histograms(counters: Telemetry) -> Iterator[tuple[str, Floats]]:
    if FEC_BINS[1] in counters.readings:
        histograms = np.column_stack([gains(counters, name)[0] for name in FEC_BINS])
        for port in np.flatnonzero(~np.isnan(histograms[:, 1])).tolist():
            yield counters.ids[port], histograms[port]


def _since(span_s: float) -> str:
    return f"in {format_time(span_s)}" if span_s else "since the counter was cleared"


def _counted(counters: Telemetry) -> Iterator[Finding]:
    for channel, counter in _COUNTERS.items():
        gained, span_s = gains(counters, channel)
        for port in np.flatnonzero(gained > 0).tolist():
            risk = counter.gained if span_s[port] else counter.total
            aside = "" if counter.gained else ", which is congestion and not wear"
            text = f"{gained[port]:,.0f} {counter.what} {_since(span_s[port])}{aside}."
            yield Finding(counters.ids[port], counter.kind, risk, text)


def _counted_drops(counters: Telemetry, logged: Mapping[str, float]) -> Iterator[Finding]:
    """A total of unknown age counts for a tenth, and its first two drops may be from booting."""
    drops, span_s = gains(counters, "link_downs")
    for port in np.flatnonzero(drops > np.where(span_s > 0, 0, 2)).tolist():
        risk = _after_drops(drops[port]) * (1 if span_s[port] else 0.1)
        if risk > logged.get(counters.ids[port], 0):
            text = f"The link went down {_times(drops[port])} {_since(span_s[port])}."
            yield Finding(counters.ids[port], "flaps", risk, text)


def _after_drops(drops: float) -> float:
    return min(1 - (1 - EACH_DROP) ** float(drops), LOSING_FRAMES)


def _times(count: float) -> str:
    return "once" if count == 1 else f"{count:,.0f} times"


def _logged(fleet: Fleet, now_s: float) -> Iterator[Finding]:
    for module, group in groupby(
        sorted(fleet.events, key=lambda event: event.port), lambda event: event.port
    ):
        events = list(group)
        for fault in [event for event in events if event.kind == FAULT][-1:]:
            risk = MODULE_FAULT if now_s - fault.time_s <= EVENTS_S else OLD_EVENT
            yield Finding(
                module, "flag", risk, f"The driver logged '{fault.detail}' at {_date(fault.time_s)}."
            )
        changes = [event for event in events if event.kind != FAULT]
        drops = _drops(changes)
        recent = [drop for drop in drops if now_s - drop.time_s <= EVENTS_S]
        if drops:
            last, risk = drops[-1], _after_drops(len(recent)) or OLD_EVENT
            up_s = [event.time_s for event in changes if event.kind in (UP, SHUT)]
            is_down = (
                max(up_s, default=-math.inf) < last.time_s and fleet.ports.get(module, Port()).state != UP
            )
            text = f"The link went down {_times(len(recent or drops))}, last at {_date(last.time_s)}"
            text += f" ({last.detail})" * bool(last.detail) + ", and is not seen to return" * is_down
            yield Finding(module, "flaps", max(risk, STILL_DOWN * bool(is_down and recent)), text + ".")
        elif changes:
            yield Finding(module, "note", 0.0, "The log shows no drop of the link, other than by hand.")


def _drops(changes: list[PortEvent]) -> list[PortEvent]:
    """Without those that repeat a drop, or come with shutting the port."""
    shut_s = np.array([event.time_s for event in changes if event.kind == SHUT])
    drops = []
    before: PortEvent | None = None
    for event in changes:
        repeats = before and before.kind != UP and event.time_s - before.time_s < _SAME_DROP_S
        if event.kind == DOWN and not repeats and not (np.abs(shut_s - event.time_s) <= 2).any():
            drops.append(event)
        before = event
    return drops


def _date(time_s: float) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=time_s):%Y-%m-%d %H:%M}"
