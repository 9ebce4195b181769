"""What a port's counters and FEC histogram say. Errors count by their rate."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.units import format_count, format_time
from lightloom.health.fec import (
    PRE_FEC_LIMIT,
    codeword_error_ratio,
    extrapolated_error_ratio,
    frame_loss_ratio,
)
from lightloom.health.findings.links import EVENTS_S, GRAVEST, after_drops, times
from lightloom.model.fleet.port import NO_PORT
from lightloom.model.fleet.risk import Action, Finding, FindingKind
from lightloom.model.fleet.telemetry import FEC_BINS, ONE_MOMENT_S, Fleet, Telemetry

RECENT_S = 86400.0  # Counters are judged by what they gained in this time.
UNKNOWN_AGE_S, OF_UNKNOWN_AGE = 30 * 86400.0, 0.5  # A total may be that old, and counts for this share.
LONG_TAIL = 0.03
POST_FEC_LIMIT = 1e-12  # Ethernet and InfiniBand both promise at least this.
_FIRST_BAD_BIN = 7  # SONiC's own health test flags any codeword from here on.
_BOOT_DROPS = 2
_USUAL_BYTES_PER_S = 50e9
_CER_AT_LIMIT = float(codeword_error_ratio(PRE_FEC_LIMIT))


class _Counter(NamedTuple):
    what: str
    kind: FindingKind
    most: float = 0.0  # The risk at a very high rate.
    half_per_hour: float = 1.0  # The rate that gives half of it.
    action: Action | None = None
    full: int = -1  # InfiniBand's short counters stop at this value.


_COUNTERS = {
    "fec_uncorrected": _Counter("uncorrectable FEC block", "fec", GRAVEST, 10, Action.CLEAN),
    "symbol_errors": _Counter("uncorrected symbol error", "errors", GRAVEST, 100, Action.CLEAN, 65535),
    "rx_errors": _Counter("receive error", "errors", GRAVEST, 100, Action.CLEAN, 65535),
    "link_recoveries": _Counter("link recovery", "errors", 0.6, 1, Action.RESEAT, 255),
    "pfc_storms": _Counter("PFC storm", "congestion", 0.4, 1, Action.FAR_END),
    "retransmits": _Counter("RoCE retransmission", "congestion", 0.008, 100),
    "discards": _Counter("discard", "congestion"),
    "pfc_pauses": _Counter("PFC pause", "congestion"),
    "ecn_marks": _Counter("ECN mark", "congestion"),
}


def gains(counters: Telemetry, channel: str, at_boot: float = 0) -> tuple[Floats, Floats]:
    """What each port's counter gained lately, and over how long; its total and 0 s if it was read once.

    A counter that fell was cleared, and has gained what it now shows, less what booting adds.
    """
    total, span_s = np.maximum(counters.latest(channel) - at_boot, 0), np.zeros(len(counters.ids))
    if channel not in counters.readings:
        return total, span_s
    given = np.flatnonzero(~np.isnan(counters.readings[channel]))
    values, time_s, port = counters.readings[channel][given], counters.time_s[given], counters.series[given]
    newest_s = time_s[np.searchsorted(port, port, side="right") - 1]
    step = (port[1:] == port[:-1]) & (time_s[1:] > newest_s[1:] - RECENT_S)
    rise = np.where(values[1:] < values[:-1], np.maximum(values[1:] - at_boot, 0), np.diff(values))
    known_s = np.bincount(port[1:][step], np.diff(time_s)[step], len(total))
    span_s[:] = np.where(known_s >= ONE_MOMENT_S, known_s, 0.0)
    return np.where(span_s > 0, np.bincount(port[1:][step], rise[step], len(total)), total), span_s


def frame_losses(fleet: Fleet) -> dict[str, tuple[float, str]]:
    """Each port's frame loss ratio, and how it is known. The highest of the estimates counts."""
    counters = fleet.counters
    found: dict[str, tuple[float, str]] = {}
    for channel, how in (("predicted_flr", "predicts"), ("observed_flr", "observed")):
        ratios = counters.latest(channel)
        for i in np.flatnonzero(ratios >= 0).tolist():
            port = counters.ids[i]
            found[port] = max((float(ratios[i]), f"as the switch {how} it"), found.get(port, (0, "")))
    for port, histogram in _histograms(counters):
        if not math.isnan(cer := extrapolated_error_ratio(histogram)):
            ratio = float(frame_loss_ratio(cer, _bytes_per_s(fleet, port)))
            found[port] = max((ratio, "extrapolated from the FEC histogram"), found.get(port, (0, "")))
    return found


def counter_findings(
    fleet: Fleet,
    losses: Mapping[str, tuple[float, str]],
    excused: Mapping[str, list[float]],
    ber_limit: float,
) -> Iterator[Finding]:
    """`excused` holds the times of each port's drops that a reboot or a person caused."""
    for port, (ratio, how) in losses.items():
        if ratio > 0:
            limit = float(frame_loss_ratio(_CER_AT_LIMIT, _bytes_per_s(fleet, port)))
            text = f"Frame loss {ratio:.1e}, {how} (limit {limit:.1e})."
            yield Finding(port, "fec", GRAVEST * _share(ratio, limit), text, Action.CLEAN)
    for port, histogram in _histograms(fleet.counters):
        if tail := np.nansum(histogram[_FIRST_BAD_BIN:]):
            most = np.flatnonzero(histogram > 0)[-1]
            text = f"{tail:,.0f} codewords had {_FIRST_BAD_BIN} or more bad symbols; the worst, {most}."
            yield Finding(port, "fec", LONG_TAIL * 1.4 ** float(most - _FIRST_BAD_BIN), text, Action.CLEAN)
    yield from _error_ratios(fleet, ber_limit)
    yield from _counted(fleet)
    yield from _counted_drops(fleet, excused)


def _share(value: float, half: float) -> float:
    """From 0 to 1, and still rising over many decades, so that a higher rate ranks higher."""
    return 1 / (1 + math.sqrt(half / value))


def _bytes_per_s(fleet: Fleet, port: str) -> float:
    return fleet.ports.get(port, NO_PORT).bytes_per_s or _USUAL_BYTES_PER_S


def _histograms(counters: Telemetry) -> Iterator[tuple[str, Floats]]:
    if FEC_BINS[1] in counters.readings:
        histograms = np.column_stack([gains(counters, name)[0] for name in FEC_BINS])
        for i in np.flatnonzero(~np.isnan(histograms[:, 1])).tolist():
            yield counters.ids[i], histograms[i]


def _error_ratios(fleet: Fleet, ber_limit: float) -> Iterator[Finding]:
    counters, lanes = fleet.counters, fleet.telemetry
    after = dict(zip(counters.ids, counters.latest("post_fec_ber").tolist(), strict=True))
    bare = {name for name, port in fleet.ports.items() if port.has_fec is False}
    for port, ber in zip(lanes.ids, lanes.latest("ber").tolist(), strict=True) if bare else ():
        after[port] = np.fmax(after.get(port, math.nan), ber if port in bare else math.nan)
    for port, ber in after.items():
        if ber > POST_FEC_LIMIT / 1e4:
            text = f"BER {ber:.1e} {'with no' if port in bare else 'after'} FEC (limit {POST_FEC_LIMIT:.0e})."
            yield Finding(port, "fec", GRAVEST * _share(ber, POST_FEC_LIMIT), text, Action.CLEAN)
    (corrected, span_s), (received, _) = gains(counters, "corrected_bits"), gains(counters, "received_bits")
    for i in np.flatnonzero(corrected > 0).tolist():
        port = counters.ids[i]
        known = fleet.ports.get(port, NO_PORT)
        bits = received[i] if received[i] > 0 else 8 * known.bytes_per_s * (span_s[i] or known.counted_s)
        if bits > 0 and (ber := corrected[i] / bits) > ber_limit / 100:
            text = f"Its counters give a pre-FEC BER of {ber:.1e} (limit {ber_limit:.1e})."
            yield Finding(port, "fec", 0.8 * min(ber / ber_limit, 1) ** 2, text, Action.CLEAN)


def _age(fleet: Fleet, port: str, span_s: float) -> tuple[float, float, str]:
    """The time that a count took, how far that is trusted, and the words for it."""
    if span_s := span_s or fleet.ports.get(port, NO_PORT).counted_s:
        return span_s, 1.0, f"in {format_time(span_s)}"
    return UNKNOWN_AGE_S, OF_UNKNOWN_AGE, "since the counter was cleared"


def _count(number: float, noun: str) -> str:
    return format_count(round(number), noun).replace("recoverys", "recoveries")


def _counted(fleet: Fleet) -> Iterator[Finding]:
    for channel, counter in _COUNTERS.items():
        gained, span_s = gains(fleet.counters, channel)
        full = fleet.counters.latest(channel) == counter.full
        for i in np.flatnonzero((gained > 0) | full).tolist():
            port = fleet.counters.ids[i]
            age_s, trust, since = _age(fleet, port, span_s[i])
            # One error says little about a rate, so each count is taken as a half less.
            per_hour = max(gained[i] - 0.5, 1e-9) * 3600 / age_s
            risk = trust * counter.most * _share(per_hour, counter.half_per_hour)
            aside = "" if counter.most else ", which is congestion and not wear"
            text = f"{_count(gained[i], counter.what)} {since}{aside}."
            if full[i]:
                risk = max(risk, counter.most / 2)
                text = f"{_count(counter.full, counter.what)} or more: the counter is full, so clear it."
            yield Finding(port, counter.kind, risk, text, counter.action)


def _counted_drops(fleet: Fleet, excused: Mapping[str, list[float]]) -> Iterator[Finding]:
    drops, span_s = gains(fleet.counters, "link_downs", _BOOT_DROPS)
    totals, seen_at_s = fleet.counters.latest("link_downs"), fleet.counters.seen_at_s
    for i in np.flatnonzero(drops > 0).tolist():
        port = fleet.counters.ids[i]
        age_s, trust, since = _age(fleet, port, span_s[i])
        own = drops[i] - sum(0 <= seen_at_s[i] - time_s <= age_s for time_s in excused.get(port, ()))
        if own > 0:
            text = f"The link went down {times(own if span_s[i] else totals[i])} {since}."
            risk = trust * after_drops(own * min(EVENTS_S / age_s, 1))
            yield Finding(port, "flaps", risk, text, Action.RESEAT)
