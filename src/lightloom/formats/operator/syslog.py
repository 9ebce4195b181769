"""Link events in the logs of Arista EOS, Cisco IOS, IOS XR and NX-OS, Junos, SONiC and Linux."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import DOWN, FAULT, SHUT, UP, PortEvent, port_id

_EVENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"Interface (?P<port>[^\s,]+)(?: \(.*\))?, changed state to (?P<state>administratively down|down|up)",
        r"%ETHPORT-\d-IF_\w+: Interface (?P<port>\S+) is (?P<state>down|up)(?: \((?P<detail>.*)\))?",
        r"SNMP_TRAP_LINK_(?P<state>DOWN|UP):.*ifAdminStatus (?P<admin>\w+).*ifName (?P<port>[^\s.]+)(?:\s|$)",
        r"Set operation status (?P<state>DOWN|UP) to host interface (?P<port>\S+)",
        r"Port (?P<port>\S+) oper state set from \w+ to (?P<state>down|up)",
        r"(?P<port>[\w.-]+):? (?:NIC )?Link (?:is )?(?P<state>down|up)(?: \d.*| - .*|,.*)?$",
        r"(?:(?P<port>\w{4}:\w\w:\w\w\.\d).*)?Port module event\[error\]: "
        r"module (?P<module>\d+), (?P<detail>.*)",
    )
]
_WORTH_A_LOOK = re.compile(
    r"changed state|ETHPORT|TRAP_LINK|oper(?:ation)? stat|ink (?:is )?[uUdD]|module event"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = re.compile(
    r"(?P<iso>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[-+]\d\d:?\d\d)?)"
    rf"|(?:(?P<year>20\d\d) )?(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d+) (?:(?P<mid>20\d\d) )?"
    r"(?P<clock>\d\d:\d\d:\d\d[.\d]*)(?: (?P<late>20\d\d)\b)?",
    re.IGNORECASE,
)
_HOST_FIRST = re.compile(r"\d+: ([A-Za-z][\w.-]*)[: ]")  # Cisco: after a sequence number
_HOST_NEXT = re.compile(r" (\w[\w.-]*) ")
_LOGICAL = re.compile(
    r"(?i)(vlan|lo(opback)?|port-?channel|bundle-ether|tunnel|ae|irb|bond|veth|docker|br)[-\d]"
)
_SKEW_S = 2 * 86400


def read_log(text: str, origin: Origin, capture: Capture) -> None:
    for line in text.splitlines() if _WORTH_A_LOOK.search(text) else ():
        if _WORTH_A_LOOK.search(line) and (event := _event(line.strip()[:1000], origin)):
            capture.events.append(event)


def is_log(text: str) -> bool:
    """A log with no link event is understood, and good news."""
    lines = [line[:80] for line in text[:2000].splitlines() if line.strip()]
    return 2 * sum(bool(_TIME.search(line)) and " " in line and "," not in line[:35] for line in lines) > len(
        lines
    )


def is_logical(port: str) -> bool:
    return port == "lo" or bool(_LOGICAL.match(port)) or port.startswith(("veth", "cali", "virbr"))


def _event(line: str, origin: Origin) -> PortEvent | None:
    match = next(filter(None, (pattern.search(line) for pattern in _EVENTS)), None)
    if match is None:
        return None
    said = match.groupdict("")
    port = said["port"] or f"module{said['module']}"
    if is_logical(port):
        return None
    state, detail = said.get("state", FAULT).lower(), said.get("detail", "")
    by_hand = "administratively" in f"{state} {detail.lower()}" or said.get("admin", "").lower() == DOWN
    time = _TIME.search(line, endpos=match.start())
    host = time and (_HOST_NEXT.match(line, time.end()) or _HOST_FIRST.search(line, endpos=time.start()))
    return PortEvent(
        _time_s(time, origin.time_s) if time else origin.time_s,
        port_id(host[1] if host else origin.host, port),
        UP if state == UP else SHUT if by_hand else state,
        detail,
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
