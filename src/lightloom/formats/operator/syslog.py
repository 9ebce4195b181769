"""Link events and reboots in the logs of Arista EOS, Cisco IOS, IOS XR and NX-OS, Junos, SONiC and Linux."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.origin import Origin
from lightloom.formats.operator.port_names import is_logical
from lightloom.model.fleet.port import PortEvent, State, port_id

_EVENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"Interface (?P<port>[^\s,]+)(?: \(.*\))?, changed state to (?P<state>administratively down|down|up)",
        r"%ETHPORT-\d-IF_\w+: Interface (?P<port>\S+) is (?P<state>down|up)(?: \((?P<detail>.*)\))?",
        r"SNMP_TRAP_LINK_(?P<state>DOWN|UP):.*ifAdminStatus (?P<admin>\w+).*ifName (?P<port>\S+)",
        r"Set operation status (?P<state>DOWN|UP) to host interface (?P<port>\S+)",
        r"Port (?P<port>\S+) oper state set from \w+ to (?P<state>down|up)",
        r"(?P<port>[\w.-]+)(?::| NIC|: NIC) Link (?:is )?(?P<state>down|up)(?: \d.*| - .*|,.*)?$",
        r"(?:(?P<port>\w{4}:\w\w:\w\w\.\d).*)?Port module event\[error\]: "
        r"module (?P<module>\d+), (?P<detail>.*)",
        r"THRESHOLD_VIOLATION: (?P<port>[^\s:]+): (?P<detail>.* alarm)",
        r"IF_SFP_ALARM: Interface (?P<port>[^\s,]+), (?P<detail>.* alarm)$",
    )
]
_REBOOT = re.compile(
    r"systemd-shutdown|kernel:.* Linux version \d|System is (?:rebooting|powering down)"
    r"|reboot: (?:Restart|Power)|issued 'reboot'|%SYS-\d-(?:RELOAD|RESTART|SYSTEM_RESTARTED)|PFM_SYSTEM_RESET"
    r"|UI_(?:REBOOT|HALT)_EVENT"
)
_WORTH_A_LOOK = (
    *(
        "changed state",
        "ETHPORT",
        "TRAP_LINK",
        "oper stat",
        "operation stat",
        "module event",
        "THRESHOLD_VIOL",
    ),
    *("ink u", "ink U", "ink d", "ink D", "ink is ", "ransceiver", "TRANSCEIVER", "SFP", "PFC storm"),
    *("systemd-shutdown", "Linux version", "System is ", "reboot", "%SYS-", "PFM_SYSTEM_RESET", "_EVENT"),
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = re.compile(
    r"(?P<iso>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[-+]\d\d:?\d\d)?)"
    rf"|(?:(?P<year>20\d\d) )?(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d+) (?:(?P<mid>20\d\d) )?"
    r"(?P<clock>\d\d:\d\d:\d\d[.\d]*)(?: (?P<late>20\d\d)\b)?",
    re.IGNORECASE,
)
_UPTIME = re.compile(r"^\[ *(\d+\.\d+)\]", re.MULTILINE)
_HOST_FIRST = re.compile(r"\d+: ([A-Za-z][\w.-]*)[: ]")  # Cisco puts it after a sequence number.
_HOST_NEXT = re.compile(r" (\w[\w.-]*) ")
_SKEW_S = 2 * 86400
_TIE_S = 1e-5


def read_log(text: str, origin: Origin, capture: Capture) -> None:
    lines = _lines_with(_WORTH_A_LOOK, text)
    if not lines:
        return
    booted_s = origin.time_s - max(map(float, _UPTIME.findall(text)), default=0)
    ties: dict[tuple[str, float], tuple[int, State]] = {}
    unknown = []
    for line in lines:
        match = next(filter(None, (pattern.search(line) for pattern in (*_EVENTS, _REBOOT))), None)
        stamp = _TIME.search(line, endpos=match.start() if match else 80)
        if match is None:
            unknown += [line] if stamp and re.search("(?i)link|port|sfp|transceiver|pfc", line) else []
            continue
        host = stamp and (
            _HOST_NEXT.match(line, stamp.end()) or _HOST_FIRST.search(line, endpos=stamp.start())
        )
        if stamp:
            time_s = _time_s(stamp, origin.time_s)
        else:
            capture.notes["Log lines with no date are taken to end when their file was saved."] = None
            time_s = booted_s + float(uptime[1]) if (uptime := _UPTIME.match(line)) else origin.time_s
        if event := _event(match, host[1] if host else origin.host, time_s):
            # Events of one port in one second keep the order of their lines.
            changes, kind = ties.get((event.port, time_s), (0, event.kind))
            changes += kind != event.kind
            ties[event.port, time_s] = changes, event.kind
            capture.events.append(event._replace(time_s=time_s + changes * _TIE_S))
    if unknown:
        capture.skip(
            f"{len(unknown):,} of the log's lines about links or modules, such as '{unknown[0][-90:]}'"
        )


def _lines_with(cues: Sequence[str], text: str) -> list[str]:
    """In their order. Nearly all the lines of a log have none, so it is searched whole."""
    starts = {text.rfind("\n", 0, match.start()) + 1 for cue in cues for match in re.finditer(cue, text)}
    return [text[start : start + 1000].partition("\n")[0].strip() for start in sorted(starts)]


def is_log(text: str) -> bool:
    """A log with no link event is understood, and good news."""
    lines = [line for line in text[:2000].splitlines() if line.strip()]
    return 2 * sum(map(_is_entry, lines)) > len(lines)


def other_lines(text: str) -> list[str]:
    """Those that are no entries of a log."""
    return [line.strip() for line in text.splitlines() if line.strip() and not _is_entry(line)]


def _is_entry(line: str) -> bool:
    stamp = _TIME.search(line, endpos=80)
    return bool(
        _UPTIME.match(line) or (stamp and line[stamp.end() :].count(" ") > 1 and "," not in line[:35])
    )


def _event(match: re.Match[str], host: str, time_s: float) -> PortEvent | None:
    if match.re is _REBOOT:
        return PortEvent(time_s, host, State.REBOOT)
    said = match.groupdict("")
    port = said["port"] or f"module{said['module']}"
    if is_logical(port):
        return None
    state, detail = said.get("state", State.FAULT).lower(), said.get("detail", "")
    by_hand = "administratively" in f"{state} {detail.lower()}" or said.get("admin", "").lower() == "down"
    return PortEvent(
        time_s, port_id(host, port), State.SHUT if by_hand and state != "up" else State(state), detail
    )


def _time_s(match: re.Match[str], saved_s: float) -> float:
    """A date with no year is the last such date before the log was saved. No zone means UTC."""
    stated, latest = match["year"] or match["mid"] or match["late"], datetime.fromtimestamp(saved_s, UTC).year
    for year in [stated] if stated else range(latest + 1, latest - 5, -1):
        with suppress(ValueError):
            month = match["month"] and _MONTHS.index(match["month"].lower()) + 1
            moment = datetime.fromisoformat(
                match["iso"] or f"{year}-{month:02}-{match['day']:0>2} {match['clock']}"
            )
            time_s = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            if stated or match["iso"] or time_s <= saved_s + _SKEW_S:
                return time_s
    return saved_s
