"""Each lane's newest readings against the module's thresholds, its other lanes, its peers and its far end.

A threshold says that something is wrong, not how likely a failure is: every risk here is an assumption.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.fleet.port import NO_PORT, Limits, Port, State
from lightloom.model.fleet.risk import Action, Finding, FindingKind
from lightloom.model.fleet.telemetry import DARK_DBM, SURROUNDINGS, Fleet

PAST_ALARM, PAST_WARNING, AT_WARNING = 0.8, 0.3, 0.05
HALF_DARK, FLAGGED, PATH_LOSS = 0.3, 0.1, 0.05
UNLIKE_PEERS, UNLIKE_FLEET = 0.03, 0.005  # against its own part number, or against modules of unknown kind
_FEWEST_PEERS, _FEWEST_LANES = 8, 3
_OUTLIER_MADS = 7.4  # five standard deviations
_MOST_LOSS_DB = 6.0  # FR4 allows 4 dB, and each monitor may err by 1 dB or more
_OFF_DBM = -30.0  # Some monitors show this, and not -40 dBm, for a laser that is off.
# These hold for any module, and stand in where it states no thresholds. They are wider than the industrial
# grade, a 3.3 V supply, the weakest laser, and the receivers of all but the longest reaches.
ANY_MODULE = {
    "temperature_c": Limits(-40, math.nan, 75, 85),
    "voltage_v": Limits(2.9, math.nan, math.nan, 3.7),
    "tx_power_dbm": Limits(-20),
    "rx_power_dbm": Limits(math.nan, -26),
}


class _Channel(NamedTuple):
    name: str
    form: str
    worse: int  # The sign of a change for the worse.
    step: float  # This much more margin, in dB, K or V, makes a threshold ten times less urgent.
    gap: float  # The least difference from peers that matters.
    lane_gap: float  # The same, from the other lanes.
    lane_risk: float
    action: Action


_CHANNELS = {
    "rx_power_dbm": _Channel("receive power", "{:.2f} dBm", -1, 1.0, 3.0, 3.0, 0.1, Action.CLEAN),
    "tx_power_dbm": _Channel("transmit power", "{:.2f} dBm", -1, 1.0, 2.0, 2.5, 0.05, Action.REPLACE),
    "bias_ma": _Channel("bias", "{:.1f} mA", 1, 0.15, 0.8, 1.2, 0.02, Action.REPLACE),
    "temperature_c": _Channel("temperature", "{:.1f} C", 1, 3.0, 12.0, np.inf, 0, Action.RESEAT),
    "voltage_v": _Channel("supply", "{:.3f} V", -1, 0.02, np.inf, np.inf, 0, Action.RESEAT),
    "ber": _Channel("BER", "{:.1e}", 1, 10.0, 20.0, np.inf, 0, Action.CLEAN),
}
_NONE, _SIDES = Limits(), np.array([1, 1, -1, -1])
_LOWEST_BER = 1e-10  # lower rates do no harm, however they differ


@dataclass(frozen=True)
class _Lanes:
    """One entry a lane."""

    fleet: Fleet
    ports: list[Port]
    module: Ints
    latest: Mapping[str, Floats]
    working: Mapping[str, Floats]  # the same, but NaN where a lane is dark or off
    far_ends: Mapping[str, str]

    def finding(
        self, lane: int, kind: FindingKind, risk: float, text: str, action: Action | None, whole: bool = False
    ) -> Finding:
        name = "" if whole or not self.fleet.telemetry.lanes else self.fleet.telemetry.lanes[lane]
        text = f"Lane {name}: {text}" if name else text[0].upper() + text[1:]
        return Finding(self.fleet.telemetry.ids[lane], kind, risk, text, action)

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
    fleet: Fleet,
    module: Ints,
    slot: Ints,
    latest: Mapping[str, Floats],
    far_ends: Mapping[str, str],
    ber_limit: float,
) -> Iterator[Finding]:
    """`module` and `slot` number each lane's module and place in it. `latest` holds its newest readings."""
    ports = [fleet.ports.get(name, NO_PORT) for name in fleet.telemetry.ids]
    off = np.fromiter((port.state == State.SHUT for port in ports), bool, len(ports))
    unsent = (latest["tx_power_dbm"] <= _OFF_DBM) & ~(latest["bias_ma"] > 0)
    off |= unsent & (latest["rx_power_dbm"] <= _OFF_DBM)
    working = {
        c: np.where(_is_on(c, latest[c]) & (~off | (c in SURROUNDINGS)), latest[c], np.nan) for c in _CHANNELS
    }
    lanes = _Lanes(fleet, ports, np.unique(module, return_inverse=True)[1], latest, working, far_ends)
    if not ports:
        return _flags(lanes, set())
    found = [
        *_thresholds(lanes),
        *_failures(lanes, ber_limit),
        *_darkness(lanes),
        *_against_peers(lanes, slot),
        *_path_losses(lanes),
    ]
    explained = {f.port for f in found if f.kind == "threshold" and f.risk >= PAST_WARNING}
    return _blaming_senders([*found, *_flags(lanes, explained)], far_ends)


def _blaming_senders(findings: list[Finding], far_ends: Mapping[str, str]) -> Iterator[Finding]:
    """Weak light is not the fault of the fibre if the far end sends too little."""
    weak = {f.port for f in findings if "ransmit power" in f.text and f.risk >= AT_WARNING}
    for finding in findings:
        is_starved = finding.action == Action.CLEAN and far_ends.get(finding.port) in weak
        yield replace(finding, action=Action.FAR_END) if is_starved else finding


def _is_on(channel: str, values: Floats) -> Bools:
    return values > (DARK_DBM if channel.endswith("dbm") else 0 if channel == "bias_ma" else -np.inf)


def _scaled(channel: str, values: Floats) -> Floats:
    """Bias and BER differ by ratios, so they are compared in decibels too."""
    if channel in ("bias_ma", "ber"):
        return 10 * np.log10(np.maximum(values, _LOWEST_BER))
    return values


def _thresholds(lanes: _Lanes) -> Iterator[Finding]:
    """Every channel that is past a threshold, and for the other modules the nearest that one comes."""
    nearest: dict[int, Finding] = {}
    past = set()
    stated = {channel for port in lanes.fleet.ports.values() for channel in port.limits}
    for channel, spec in _CHANNELS.items():
        own = np.array([p.limits.get(channel, _NONE) for p in lanes.ports] if channel in stated else [_NONE])
        is_own = np.broadcast_to(~np.isnan(own).all(axis=1), len(lanes.ports))
        limits = np.where(is_own[:, None], own, ANY_MODULE.get(channel, _NONE))
        margins = (_scaled(channel, lanes.working[channel])[:, None] - _scaled(channel, limits)) * _SIDES
        risks = np.where(margins < 0, [PAST_ALARM, PAST_WARNING, PAST_WARNING, PAST_ALARM], 0.0)
        side = slice(2, 4) if spec.worse > 0 else slice(0, 2)
        approach = AT_WARNING * 10 ** -np.clip(margins[is_own, side] / spec.step, 0, 200)
        risks[is_own, side] = np.fmax(risks[is_own, side], approach)
        for lane in lanes.worst(risks.max(axis=1)):
            which, module = int(risks[lane].argmax()), int(lanes.module[lane])
            risk, name = float(risks[lane, which]), Limits._fields[which].replace("_", " ")
            if risk < AT_WARNING / 10 and (
                module in past or (module in nearest and risk <= nearest[module].risk)
            ):
                continue
            verb = "past" if risk >= PAST_WARNING else "near" if risk >= AT_WARNING / 10 else "clear of"
            limit = spec.form.format(limits[lane, which])
            against = f"its {name} of {limit}" if is_own[lane] else f"{limit}, a {name} for any module"
            text = f"{lanes.reading(channel, lane)} is {verb} {against}."
            action = Action.REPLACE if channel == "temperature_c" and risk == PAST_ALARM else spec.action
            action = Action.FAR_END if channel == "rx_power_dbm" and which > 1 else action
            finding = lanes.finding(lane, "threshold", risk, text, action, whole=spec.lane_gap == np.inf)
            if risk >= AT_WARNING / 10:
                past.add(module)
                yield finding
            else:
                nearest[module] = finding
    for module, finding in nearest.items():
        if module not in past:
            yield replace(finding, kind="margin", text=f"Within its thresholds. {finding.text}")


def _flags(lanes: _Lanes, explained: set[str]) -> Iterator[Finding]:
    """Modules raise low alarms on unused lanes, and alarms that a threshold has explained already."""
    flagged = {
        name: port for name, port in lanes.fleet.ports.items() if port.flags and port.state != State.SHUT
    }
    telemetry = lanes.fleet.telemetry
    named = zip(telemetry.ids, telemetry.lanes, strict=False) if flagged else ()
    places = {key: lane for lane, key in enumerate(named) if key[0] in flagged}
    for name, port in flagged.items():
        raised: dict[bool, Finding] = {}
        for flag in port.flags or ():
            is_fault, lane = flag.name.endswith("fault"), places.get((name, flag.lane))
            if lane is None:  # With no reading, only a link that is up shows that the lane is unused.
                in_use = is_fault or not flag.lane or port.state != State.UP
            else:
                channels = ["rx_power_dbm"] if "rx" in flag.name else ["tx_power_dbm"]
                channels += ["bias_ma", "rx_power_dbm"] * is_fault
                in_use = not flag.lane or any(lanes.working[channel][lane] > -np.inf for channel in channels)
            if in_use and (is_fault or name not in explained):
                text = f"Lane {flag.lane}: the" if flag.lane else "The"
                action = Action.REPLACE if is_fault else Action.CLEAN if "rx" in flag.name else Action.RESEAT
                risk = PAST_ALARM if is_fault else FLAGGED
                raised.setdefault(
                    is_fault, Finding(name, "flag", risk, f"{text} module raises '{flag.name}'.", action)
                )
        yield from raised.values()


def _failures(lanes: _Lanes, ber_limit: float) -> Iterator[Finding]:
    """The predictor may take these for noise, when a short record of a few modules holds little else."""
    for lane in lanes.worst(lanes.latest["ber"] - ber_limit):
        text = f"{lanes.reading('ber', lane)} is past the limit of {ber_limit:.1e}."
        yield lanes.finding(lane, "failed", PAST_ALARM, text, Action.CLEAN)
    for channel, action in (("tx_power_dbm", Action.REPLACE), ("rx_power_dbm", Action.FAR_END)):
        for lane in lanes.worst((lanes.latest[channel] <= DARK_DBM) & ~_never_lit(lanes, channel)):
            if lanes.ports[lane].state != State.SHUT:
                text = f"{_CHANNELS[channel].name} has gone dark."
                yield lanes.finding(lane, "failed", PAST_ALARM, text, action)


def _darkness(lanes: _Lanes) -> Iterator[Finding]:
    """Lanes that were never lit. One that is dark both ways is unused."""
    sends, receives = (~np.isnan(lanes.working[channel]) for channel in ("tx_power_dbm", "rx_power_dbm"))
    if (
        not (lanes.latest["rx_power_dbm"] <= DARK_DBM).any()
        and not (lanes.latest["tx_power_dbm"] <= DARK_DBM).any()
    ):
        return
    unsent, unreceived = (_never_lit(lanes, channel) for channel in ("tx_power_dbm", "rx_power_dbm"))
    # A link that is up has all the lanes that it needs.
    in_doubt = np.array([port.state not in (State.UP, State.SHUT) for port in lanes.ports])
    for lane in lanes.worst(in_doubt & unsent & receives):
        yield lanes.finding(
            lane,
            "dark",
            HALF_DARK,
            "light arrives, but none leaves: a dead or disabled laser.",
            Action.REPLACE,
        )
    for lane in lanes.worst(in_doubt & unreceived & sends & lanes.any_lane(receives)):
        text = "light leaves but none arrives, unlike on other lanes: a broken fibre or an open breakout leg."
        yield lanes.finding(lane, "dark", HALF_DARK, text, Action.FAR_END)
    for lane in lanes.worst(in_doubt & unreceived & ~lanes.any_lane(receives)):
        if lanes.fleet.telemetry.ids[lane] in lanes.far_ends:
            yield lanes.finding(
                lane, "dark", HALF_DARK, "no light arrives, though it is cabled.", Action.FAR_END, whole=True
            )
        else:
            yield lanes.finding(lane, "note", 0.0, "no light arrives, so it may be unused.", None, whole=True)


def _never_lit(lanes: _Lanes, channel: str) -> Bools:
    telemetry, dark = lanes.fleet.telemetry, lanes.latest[channel] <= DARK_DBM
    return dark & (telemetry.last_marked(telemetry.readings[channel] > DARK_DBM) < 0) if dark.any() else dark


def _against_peers(lanes: _Lanes, slot: Ints) -> Iterator[Finding]:
    parts, part = np.unique([port.part for port in lanes.ports], return_inverse=True)
    modules = np.bincount(part[np.unique(lanes.module, return_index=True)[1]], minlength=len(parts))[part]
    once = np.full(len(slot), np.nan)
    once[np.unique(slot, return_index=True)[1]] = 1.0
    for channel, spec in _CHANNELS.items():
        badness = spec.worse * _scaled(channel, lanes.working[channel]) * once
        if np.isnan(badness).all():
            continue
        usual, count = _medians(lanes.module, badness)
        odd = (badness - usual > spec.lane_gap) & (count >= _FEWEST_LANES)
        for lane in lanes.worst(np.where(odd, badness - usual, 0)):
            text = (
                f"{lanes.reading(channel, lane)}, against {_shown(channel, usual[lane])} on its other lanes."
            )
            yield lanes.finding(lane, "lanes", spec.lane_risk, text, spec.action)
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
            yield lanes.finding(lane, "peers", risk, text, spec.action, whole=channel == "temperature_c")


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
    ends, ids = lanes.far_ends, lanes.fleet.telemetry.ids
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
        yield lanes.finding(lane, "fibre", PATH_LOSS, text, Action.CLEAN)
