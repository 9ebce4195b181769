"""A link's present state, and the drops in its log. A drop that a reboot or a person caused is no flap."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from lightloom.base.units import format_rate
from lightloom.model.cabling import HOST
from lightloom.model.fleet.port import NO_PORT, Port, PortEvent, State, Trouble, host_of
from lightloom.model.fleet.risk import Action, Finding, FindingKind
from lightloom.model.fleet.telemetry import Fleet

EVENTS_S = 7 * 86400.0
GRAVEST = 0.9
EACH_DROP, STILL_DOWN, MAYBE_UNUSED, LOGGED_FAULT, OLD_EVENT = 0.15, 0.5, 0.1, 0.5, 0.005
SLOW, VERY_SLOW, SLOWER_THAN_PEERS = 0.3, 0.6, 0.05
_TROUBLES: dict[Trouble, tuple[FindingKind, float, Action]] = {
    Trouble.MODULE: ("flag", 0.8, Action.REPLACE),
    Trouble.LINK: ("failed", 0.5, Action.CLEAN),
    Trouble.WIDTH: ("degraded", VERY_SLOW, Action.RESEAT),
    Trouble.STORM: ("storm", 0.6, Action.FAR_END),
}
_SAME_DROP_S = 60.0  # Several daemons log one drop.
_BEFORE_REBOOT_S, _AFTER_REBOOT_S = 600.0, 300.0  # A host that crashes logs nothing until it has booted.
_TOGETHER_S = 10.0
_FEWEST_TOGETHER, _FEWEST_PEERS = 4, 3
_NIC = re.compile(r":(?:eth\d+|(?:en|ib)\w+)$")


class Drops(NamedTuple):
    """The log's drops of each port, oldest first."""

    flaps: dict[str, list[PortEvent]]
    excused: dict[str, list[float]]  # These are the times of those that are no fault of the link.


def after_drops(drops: float) -> float:
    return min(1 - (1 - EACH_DROP) ** float(drops), GRAVEST)


def times(count: float) -> str:
    return "once" if count == 1 else f"{count:,.0f} times"


def logged_drops(fleet: Fleet, far_ends: Mapping[str, str]) -> Drops:
    by_port = _by_port(fleet.events)
    drops = {port: _distinct_drops(events) for port, events in by_port.items()}
    outages_s = _outages_s(fleet, drops, far_ends)
    found = Drops({}, {})
    for port, own in drops.items():
        ends = (port, far_ends.get(port, port))
        shut_s = np.array([e.time_s for end in ends for e in by_port.get(end, ()) if e.kind == State.SHUT])
        together_s = np.array([time_s for end in ends for time_s in outages_s.get(host_of(end), ())])
        boots = (e for end in ends for e in by_port.get(host_of(end), ()) if e.kind == State.REBOOT)
        boot_s = np.array([event.time_s for event in boots])
        for drop in own:
            if (
                (np.abs(shut_s - drop.time_s) <= 2).any()
                or (np.abs(together_s - drop.time_s) <= _TOGETHER_S).any()
                or (
                    (boot_s - _BEFORE_REBOOT_S <= drop.time_s) & (drop.time_s <= boot_s + _AFTER_REBOOT_S)
                ).any()
            ):
                found.excused.setdefault(port, []).append(drop.time_s)
            else:
                found.flaps.setdefault(port, []).append(drop)
    return found


def _by_port(events: Sequence[PortEvent]) -> dict[str, list[PortEvent]]:
    found: dict[str, list[PortEvent]] = {}
    for event in events:
        found.setdefault(event.port, []).append(event)
    return found


def _distinct_drops(events: list[PortEvent]) -> list[PortEvent]:
    changes = [event for event in events if event.kind in (State.UP, State.DOWN, State.SHUT)]
    return [
        event
        for before, event in zip([None, *changes], changes, strict=False)
        if event.kind == State.DOWN
        and not (before and before.kind != State.UP and event.time_s - before.time_s < _SAME_DROP_S)
    ]


def _outages_s(
    fleet: Fleet, drops: Mapping[str, list[PortEvent]], far_ends: Mapping[str, str]
) -> dict[str, list[float]]:
    """When several of one server's NICs lost their links at once. No one module can cause that."""
    roles = fleet.cabling.roles if fleet.cabling else {}
    by_host: dict[str, list[tuple[float, str]]] = {}
    for port, own in drops.items():
        for end in {port, far_ends.get(port, port)}:
            if roles.get(host_of(end), HOST if _NIC.search(end) else "") == HOST:
                by_host.setdefault(host_of(end), []).extend((drop.time_s, end) for drop in own)
    found: dict[str, list[float]] = {}
    for host, seen in by_host.items():
        seen.sort()
        ends = np.searchsorted([time_s for time_s, _ in seen], [time_s + _TOGETHER_S for time_s, _ in seen])
        for first, end_place in enumerate(ends.tolist()):
            if len({nic for _, nic in seen[first:end_place]}) >= _FEWEST_TOGETHER:
                found.setdefault(host, []).append(seen[first][0])
    return found


def link_findings(fleet: Fleet, drops: Drops, far_ends: Mapping[str, str]) -> Iterator[Finding]:
    now_s, by_port = fleet.span_s[1], _by_port([e for e in fleet.events if e.kind != State.REBOOT])
    for name, events in by_port.items():
        yield from _logged(name, events, drops, fleet.ports.get(name, NO_PORT), now_s)
    yield from _slower_than_peers(fleet.ports)
    has_module = {
        *fleet.telemetry.ids,
        *(name for name, port in fleet.ports.items() if port.part or port.kind),
    }
    down_counts = dict(zip(fleet.counters.ids, fleet.counters.latest("link_downs").tolist(), strict=True))
    for name, port in fleet.ports.items():
        for trouble, text in port.troubles.items() if port.state != State.SHUT else ():
            kind, risk, action = _TROUBLES[trouble]
            if text:
                is_dark = trouble == Trouble.LINK and "signal not detected" in text.lower()
                yield Finding(name, kind, risk, text, Action.FAR_END if is_dark else action)
        if port.state in (State.UP, None) and 0 < port.bytes_per_s < port.full_bytes_per_s:
            speed, full = format_rate(port.bytes_per_s), format_rate(port.full_bytes_per_s)
            risk = VERY_SLOW if port.bytes_per_s <= port.full_bytes_per_s / 4 else SLOW
            yield Finding(name, "degraded", risk, f"It runs at {speed}, and can do {full}.", Action.RESEAT)
        later = [event.kind for event in by_port.get(name, ()) if event.time_s > port.state_at_s]
        if port.state in (State.DOWN, State.EMPTY) and not {State.UP, State.SHUT} & set(later):
            far = fleet.ports.get(far_ends[name], NO_PORT) if name in far_ends else None
            yield from _down(name, port, far, name in has_module, down_counts.get(name, math.nan))


def _down(name: str, port: Port, far: Port | None, has_module: bool, drops: float) -> Iterator[Finding]:
    if far and far.state == State.SHUT:
        yield Finding(name, "note", 0.0, "The link is down because its far end is shut.")
    elif far:
        text = "The link is down" if port.state == State.DOWN else "No module is detected"
        yield Finding(name, "flaps", STILL_DOWN, f"{text}, though it is cabled.", Action.RESEAT)
    elif port.state == State.EMPTY:
        return
    elif has_module or drops > 0 or any(port.troubles.values()):
        yield Finding(name, "flaps", STILL_DOWN, "The link is down, though it is not shut.", Action.RESEAT)
    elif drops == 0:
        yield Finding(name, "note", 0.0, "The link is down and has never dropped, so it may be unused.")
    else:
        text = "The link is down, though it is not shut. It may be unused."
        yield Finding(name, "flaps", MAYBE_UNUSED, text, Action.RESEAT)


def _slower_than_peers(ports: Mapping[str, Port]) -> Iterator[Finding]:
    """Peers are a device's other ports with the same kind of module. The speed may be meant."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, port in ports.items():
        if port.state == State.UP and port.bytes_per_s and (port.part or port.kind):
            groups.setdefault((host_of(name), port.part or port.kind), []).append(name)
    for (_, kind), names in groups.items():
        ((usual, count),) = Counter(ports[name].bytes_per_s for name in names).most_common(1)
        for name in names if count >= max(_FEWEST_PEERS, 0.75 * len(names)) else ():
            if (speed := ports[name].bytes_per_s) < usual:
                text = f"It runs at {format_rate(speed)}, against {format_rate(usual)} on other {kind} ports."
                yield Finding(name, "degraded", SLOWER_THAN_PEERS, text, Action.RESEAT)


def _logged(name: str, events: list[PortEvent], drops: Drops, port: Port, now_s: float) -> Iterator[Finding]:
    for fault in [event for event in events if event.kind == State.FAULT][-1:]:
        risk = LOGGED_FAULT if now_s - fault.time_s <= EVENTS_S else OLD_EVENT
        action = Action.CLEAN if re.search(r"(?i)\brx\b", fault.detail) else Action.REPLACE
        yield Finding(name, "flag", risk, f"The log says '{fault.detail}' at {_date(fault.time_s)}.", action)
    changes = [event for event in events if event.kind != State.FAULT]
    flaps, excused = drops.flaps.get(name, []), drops.excused.get(name, [])
    recent = [drop for drop in flaps if now_s - drop.time_s <= EVENTS_S]
    stays_down = bool(changes) and changes[-1].kind == State.DOWN
    stays_down = stays_down and not (port.state != State.DOWN and port.state_at_s >= changes[-1].time_s)
    was_shut = any(e.kind == State.SHUT and changes[-1].time_s - e.time_s < _SAME_DROP_S for e in changes)
    if flaps:
        last, is_down = flaps[-1], stays_down and not was_shut
        text = f"The link went down {times(len(recent or flaps))}, last at {_date(last.time_s)}"
        text += f" ({last.detail})" * bool(last.detail) + ", and is not seen to return" * is_down
        risk = max(after_drops(len(recent)) or OLD_EVENT, STILL_DOWN * bool(is_down and recent))
        yield Finding(name, "flaps", risk, text + ".", Action.RESEAT)
    elif stays_down and not was_shut and _BEFORE_REBOOT_S < now_s - changes[-1].time_s <= EVENTS_S:
        text = (
            f"The link went down with its device or far end at {_date(changes[-1].time_s)}, and stays down."
        )
        yield Finding(name, "flaps", STILL_DOWN, text, Action.FAR_END)
    elif excused and not was_shut:
        text = f"The link went down {times(len(excused))}, but only in a reboot or with its whole device."
        yield Finding(name, "note", 0.0, text)
    elif changes:
        yield Finding(name, "note", 0.0, "The log shows no drop of the link, other than by hand.")


def _date(time_s: float) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=time_s):%Y-%m-%d %H:%M}"
