"""Each lane's newest readings against the module's thresholds, its other lanes, its peers and its far end.

A threshold says that something is wrong, not how likely a failure is: every risk here is an assumption.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.health.link_load import far_ends
from lightloom.model.fleet.port import DOWN, SHUT, UP, Limits, Port
from lightloom.model.fleet.risk import Finding
from lightloom.model.fleet.telemetry import DARK_DBM, Fleet

FAILED = "failed"  # the kind of finding that the predictor usually makes too
PAST_ALARM, PAST_WARNING, AT_WARNING = 0.8, 0.3, 0.05
HALF_DARK, FLAGGED, PATH_LOSS = 0.3, 0.1, 0.05
UNLIKE_PEERS, UNLIKE_FLEET = 0.03, 0.005  # against its own part number, or against modules of unknown kind
_FEWEST_PEERS, _FEWEST_LANES = 8, 3
_OUTLIER_MADS = 7.4  # five standard deviations
_MOST_LOSS_DB = 6.0  # FR4 allows 4 dB, and each monitor may err by 1 dB or more
_NO_PORT = Port()


class _Channel(NamedTuple):
    name: str
    form: str
    worse: int  # the sign of a change for the worse
    step: (
        float  # in decibels, kelvins or volts: this much more margin makes a threshold ten times less urgent
    )
    gap: float  # the least difference from peers that matters
    lane_gap: float  # likewise from the other lanes
    lane_risk: float


_CHANNELS = {
    "rx_power_dbm": _Channel("receive power", "{:.2f} dBm", -1, 1.0, 3.0, 3.0, 0.1),
    "tx_power_dbm": _Channel("transmit power", "{:.2f} dBm", -1, 1.0, 2.0, 2.5, 0.05),
    "bias_ma": _Channel("bias", "{:.1f} mA", 1, 0.15, 0.8, 1.2, 0.02),
    "temperature_c": _Channel("temperature", "{:.1f} C", 1, 3.0, 12.0, np.inf, 0),
    "voltage_v": _Channel("supply", "{:.3f} V", -1, 0.02, np.inf, np.inf, 0),
    "ber": _Channel("BER", "{:.1e}", 1, 10.0, 20.0, np.inf, 0),
}
_LOWEST_BER = 1e-10  # lower rates do no harm, however they differ


@dataclass(frozen=True)
class _Lanes:
    """One entry a lane."""

    fleet: Fleet
    ports: list[Port]
    module: Ints
    latest: Mapping[str, Floats]
    working: Mapping[str, Floats]  # the same, but NaN where a lane is dark or off

    def finding(self, lane: int, kind: str, risk: float, text: str, whole: bool = False) -> Finding:
        name = "" if whole or not self.fleet.telemetry.lanes else self.fleet.telemetry.lanes[lane]
        text = f"Lane {name}: {text}" if name else text[0].upper() + text[1:]
        return Finding(self.fleet.telemetry.ids[lane], kind, risk, text)

    def reading(self, channel: str, lane: int) -> str:
        return f"{_CHANNELS[channel].name} {_CHANNELS[channel].form.format(self.working[channel][lane])}"

    def worst(self, score: Floats | Bools) -> list[int]:
        """In each module, the lane with the highest score, if any is above zero."""
        lanes = np.flatnonzero(score > 0)
        lanes = lanes[np.argsort(-1.0 * score[lanes], kind="stable")]
        return lanes[np.unique(self.module[lanes], return_index=True)[1]].tolist()

    def any_lane(self, marked: Bools) -> Bools:
        return np.bincount(self.module, marked)[self.module] > 0


def optics_findings(
    fleet: Fleet, module: Ints, latest: Mapping[str, Floats], ber_limit: float
) -> Iterator[Finding]:
    """`module` numbers each lane's module, and `latest` holds each lane's newest readings."""
    working = {
        channel: np.where(_is_on(channel, latest[channel]), latest[channel], np.nan) for channel in _CHANNELS
    }
    ports = [fleet.ports.get(name, _NO_PORT) for name in fleet.telemetry.ids]
    lanes = _Lanes(fleet, ports, module, latest, working)
    thresholds = list(_thresholds(lanes))
    yield from thresholds
    yield from _flags(lanes, {finding.module for finding in thresholds if finding.risk >= PAST_WARNING})
    yield from _failures(lanes, ber_limit)
    yield from _darkness(lanes)
    yield from _against_peers(lanes)
    yield from _path_losses(lanes)


def _is_on(channel: str, values: Floats) -> Bools:
    return values > (DARK_DBM if channel.endswith("dbm") else 0 if channel == "bias_ma" else -np.inf)


def _scaled(channel: str, values: Floats) -> Floats:
    """Bias and BER differ by ratios, so they are compared in decibels too."""
    if channel in ("bias_ma", "ber"):
        return 10 * np.log10(np.maximum(values, _LOWEST_BER))
    return values


def _thresholds(lanes: _Lanes) -> Iterator[Finding]:
    """Every channel that is past a threshold, and for the other modules the nearest that one comes."""
    nearest: dict[int, tuple[float, Finding]] = {}
    past = set()
    for channel in dict.fromkeys(channel for port in lanes.fleet.ports.values() for channel in port.limits):
        if channel not in _CHANNELS:
            continue
        spec, limits = _CHANNELS[channel], np.array([p.limits.get(channel, Limits()) for p in lanes.ports])
        margins = (_scaled(channel, lanes.working[channel])[:, None] - _scaled(channel, limits)) * [
            1,
            1,
            -1,
            -1,
        ]
        risks = np.where(margins < 0, [PAST_ALARM, PAST_WARNING, PAST_WARNING, PAST_ALARM], 0.0)
        side = slice(2, 4) if spec.worse > 0 else slice(0, 2)
        approach = AT_WARNING * 10 ** -np.clip(margins[:, side] / spec.step, 0, 200)
        risks[:, side] = np.fmax(risks[:, side], approach)
        for lane in lanes.worst(risks.max(axis=1)):
            which, module = int(risks[lane].argmax()), int(lanes.module[lane])
            risk, name = float(risks[lane, which]), Limits._fields[which].replace("_", " ")
            verb = (
                "is past" if risk >= PAST_WARNING else "is near" if risk >= AT_WARNING / 10 else "is clear of"
            )
            limit = spec.form.format(limits[lane, which])
            text = f"{lanes.reading(channel, lane)} {verb} its {name} of {limit}."
            finding = lanes.finding(lane, "threshold", risk, text, whole=spec.lane_gap == np.inf)
            if risk >= AT_WARNING / 10:
                past.add(module)
                yield finding
            elif risk > nearest.get(module, (0,))[0]:
                nearest[module] = risk, finding
    for module, (risk, finding) in nearest.items():
        if module not in past:
            yield Finding(finding.module, "margin", risk, f"Within its thresholds. {finding.text}")


def _flags(lanes: _Lanes, explained: set[str]) -> Iterator[Finding]:
    """Modules raise low alarms on unused lanes, and alarms that a threshold has explained already."""
    sends, receives = (~np.isnan(lanes.working[channel]) for channel in ("bias_ma", "rx_power_dbm"))
    lit = ~np.isnan(lanes.working["tx_power_dbm"])
    raised: dict[tuple[str, bool], Finding] = {}
    for lane, port in enumerate(lanes.ports):
        for flag in port.flags:
            module, name = lanes.fleet.telemetry.ids[lane], lanes.fleet.telemetry.lanes[lane]
            is_fault = flag.name.endswith("fault")
            in_use = receives[lane] if "rx" in flag.name else lit[lane]
            in_use = in_use or (is_fault and (sends[lane] or receives[lane]))
            if (
                flag.lane in ("", name)
                and (in_use or not flag.lane)
                and (is_fault or module not in explained)
            ):
                risk, text = PAST_ALARM if is_fault else FLAGGED, f"the module raises '{flag.name}'."
                raised.setdefault((module, is_fault), lanes.finding(lane, "flag", risk, text, not flag.lane))
    yield from raised.values()


def _failures(lanes: _Lanes, ber_limit: float) -> Iterator[Finding]:
    """The predictor may take these for noise, when a short record of a few modules holds little else."""
    for lane in lanes.worst(lanes.latest["ber"] - ber_limit):
        text = f"{lanes.reading('ber', lane)} is past the limit of {ber_limit:.1e}."
        yield lanes.finding(lane, FAILED, PAST_ALARM, text)
    for channel in ("tx_power_dbm", "rx_power_dbm"):
        for lane in lanes.worst((lanes.latest[channel] <= DARK_DBM) & ~_never_lit(lanes, channel)):
            if lanes.ports[lane].state != SHUT:
                yield lanes.finding(lane, FAILED, PAST_ALARM, f"{_CHANNELS[channel].name} has gone dark.")


def _darkness(lanes: _Lanes) -> Iterator[Finding]:
    """Lanes that were never lit. One that is dark both ways is unused."""
    sends, receives = (~np.isnan(lanes.working[channel]) for channel in ("tx_power_dbm", "rx_power_dbm"))
    if (
        not (lanes.latest["rx_power_dbm"] <= DARK_DBM).any()
        and not (lanes.latest["tx_power_dbm"] <= DARK_DBM).any()
    ):
        return
    unsent, unreceived = (_never_lit(lanes, channel) for channel in ("tx_power_dbm", "rx_power_dbm"))
    state = np.array([port.state for port in lanes.ports])
    in_doubt = ~np.isin(state, (UP, SHUT))  # a link that is up has all the lanes that it needs
    for lane in lanes.worst(in_doubt & unsent & receives):
        yield lanes.finding(
            lane, "dark", HALF_DARK, "light arrives, but none leaves: a dead or disabled laser."
        )
    for lane in lanes.worst(in_doubt & unreceived & sends & lanes.any_lane(receives)):
        text = "light leaves but none arrives, unlike on other lanes: a broken fibre or an open breakout leg."
        yield lanes.finding(lane, "dark", HALF_DARK, text)
    cabled = far_ends(lanes.fleet)
    for lane in lanes.worst(in_doubt & unreceived & ~lanes.any_lane(receives)):
        if lanes.fleet.telemetry.ids[lane] in cabled:
            yield lanes.finding(lane, "dark", HALF_DARK, "no light arrives, though it is cabled.", whole=True)
        else:
            text = f"no light arrives{' and the link is down' * (state[lane] == DOWN)}, so it may be unused."
            yield lanes.finding(lane, "note", 0.0, text, whole=True)


def _never_lit(lanes: _Lanes, channel: str) -> Bools:
    telemetry, dark = lanes.fleet.telemetry, lanes.latest[channel] <= DARK_DBM
    return dark & (telemetry.last_marked(telemetry.readings[channel] > DARK_DBM) < 0) if dark.any() else dark


def _against_peers(lanes: _Lanes) -> Iterator[Finding]:
    parts, part = np.unique([port.part for port in lanes.ports], return_inverse=True)
    modules = np.bincount(part[np.unique(lanes.module, return_index=True)[1]])[part]
    for channel, spec in _CHANNELS.items():
        badness = spec.worse * _scaled(channel, lanes.working[channel])
        if np.isnan(badness).all():
            continue
        usual, count = _medians(lanes.module, badness)
        odd = (badness - usual > spec.lane_gap) & (count >= _FEWEST_LANES)
        for lane in lanes.worst(np.where(odd, badness - usual, 0)):
            text = (
                f"{lanes.reading(channel, lane)}, against {_shown(channel, usual[lane])} on its other lanes."
            )
            yield lanes.finding(lane, "lanes", spec.lane_risk, text)
        usual, count = _medians(part, badness)
        gap = np.maximum(spec.gap, _OUTLIER_MADS * _medians(part, np.abs(badness - usual))[0])
        unlike = (
            (badness - usual > gap) & (np.minimum(modules, count) >= _FEWEST_PEERS) & ~lanes.any_lane(odd)
        )
        for lane in lanes.worst(np.where(unlike, badness - usual, 0)):
            peers = f"other {parts[part[lane]]} modules" if parts[part[lane]] else "the other modules"
            text = f"{lanes.reading(channel, lane)}, against {_shown(channel, usual[lane])} on {peers}."
            text += " It ages faster." * (channel == "temperature_c")
            risk = UNLIKE_PEERS if parts[part[lane]] else UNLIKE_FLEET
            yield lanes.finding(lane, "peers", risk, text, whole=channel == "temperature_c")


def _shown(channel: str, badness: float) -> str:
    spec = _CHANNELS[channel]
    value = 10 ** (badness / 10) if channel in ("bias_ma", "ber") else spec.worse * badness
    return ("at most " if channel == "ber" and value < 1.01 * _LOWEST_BER else "") + spec.form.format(value)


def _medians(group: Ints, values: Floats) -> tuple[Floats, Ints]:
    """For each value, its group's median and how many values that rests on. NaN is left out."""
    counts = np.bincount(group, ~np.isnan(values)).astype(np.int64)
    firsts = np.cumsum(np.bincount(group)) - np.bincount(group)
    ordered = values[np.lexsort((values, group))]
    middle = (ordered[firsts + np.maximum(counts - 1, 0) // 2] + ordered[firsts + counts // 2]) / 2
    return middle[group], counts[group]


def _path_losses(lanes: _Lanes) -> Iterator[Finding]:
    """Light that leaves the far end and does not arrive is lost in the fibre: no new module will help."""
    ends, ids = far_ends(lanes.fleet), lanes.fleet.telemetry.ids
    if not ends:
        return
    sent_dbm = dict(zip(ids, _medians(lanes.module, lanes.working["tx_power_dbm"])[0].tolist(), strict=True))
    loss_db = (
        np.array([sent_dbm.get(ends.get(name, ""), np.nan) for name in ids]) - lanes.working["rx_power_dbm"]
    )
    for lane in lanes.worst(loss_db - _MOST_LOSS_DB):
        text = (
            f"{loss_db[lane]:.1f} dB is lost on the way from {ends[ids[lane]]}, so inspect the fibre first."
        )
        yield lanes.finding(lane, "fibre", PATH_LOSS, text)
