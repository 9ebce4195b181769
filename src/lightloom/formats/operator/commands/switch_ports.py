"""The state and counters of ports on Arista EOS, Cisco NX-OS and IOS XR, and Junos."""

import re
from collections.abc import Iterator
from textwrap import dedent

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.commands.templates import Row, parse, table_at
from lightloom.formats.operator.fields import blocks, bytes_per_s, note_counter
from lightloom.formats.operator.names import meaning
from lightloom.formats.operator.origin import Origin
from lightloom.formats.operator.port_names import is_logical
from lightloom.model.fleet.port import State, Trouble

_INTERFACE = re.compile(
    r"^[ \t]*(?:([A-Za-z][\w/.:-]*\d) is (?:administratively )?(?:up|down)\b"
    r"|Physical interface: ([^\s,]+),).*",
    re.M,
)
_EOS_STATUS = re.compile(r"^Port +Name +Status +Vlan +Duplex +Speed +Type.*\n(?!-)", re.MULTILINE)
# Its template knows a few states by name, and loses the ports that NX-OS disabled for errors.
_NXOS_STATUS = re.compile(r"^Port +Name +Status +Vlan +Duplex +Speed +Type *\n-", re.MULTILINE)
_NXOS_ROW = re.compile(
    r"(?P<PORT>\S+) .*?(?P<STATUS>\S+) +\S+ +(?:full|half|auto|--) +(?P<SPEED>\S+) *(?P<TYPE>.*?) *"
)
_TABLES = {
    "arista_eos_show_interfaces_status": _EOS_STATUS,
    "cisco_nxos_show_interface_status_err-disabled": re.compile(r"^Port +Name +Status +Reason", re.MULTILINE),
    "cisco_nxos_show_interface_brief": re.compile(r"^Ethernet +VLAN +Type +Mode +Status", re.MULTILINE),
    "cisco_xr_show_interface_brief": re.compile(r"^ +Intf +Intf +LineP", re.MULTILINE),
}
_STATE_FIELDS = ("ADMIN_STATE", "LINK_STATUS", "PROTOCOL_STATUS", "STATUS", "REASON", "INTF_STATE")
# The first that matches counts. NX-OS cuts its words short.
_STATES = {
    State.EMPTY: r"notpresent|not present|not inserted|absen",
    State.DOWN: r"err-?disab|error disab|flaperr|linkflap",
    State.SHUT: r"administratively|admin-down|admin state is down|disabled|inactive",
    State.UP: r"^(?!.*down).*\b(?:up|connected)\b",
}
_COUNT_FIRST = re.compile(r"(?<![\w.])(\d+) ([A-Za-z][A-Za-z ]*?)(?=,|  |$)", re.MULTILINE)
_COUNT_LAST = re.compile(r"(?:^ +|, )([A-Z][A-Za-z/ ]+?)(?:: *| {2,})(\d+)(?=,| |$)", re.MULTILINE)
_CLEARED = re.compile(r"Last clearing of .* counters (.*)|Statistics last cleared: .*\((.*)\)")
_AGE = re.compile(r"(\d+) ?([ywdh])|(\d+):(\d\d)(?::(\d\d))?")
_SECONDS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600}


def read_interfaces(text: str, origin: Origin, capture: Capture) -> None:
    """`show interfaces`. The templates leave out most error counters, so those are found by name."""
    for match, block in blocks(_INTERFACE, text):
        name = match[1] or match[2]
        if is_logical(name):
            capture.describe(origin.of(name), origin.time_s)  # It was understood, and is no module.
            continue
        # The templates allow no margin, which a dump gains when it is pasted into a ticket.
        port, block = origin.of(name), dedent(block.partition("Logical interface")[0]).lstrip()
        (row, *_) = parse(_template(match[0].lstrip(), block), block) or [{}]
        if match[1] and "line protocol" not in match[0] and row.get("ADMIN_STATE") == "down":
            row["ADMIN_STATE"] = "admin-down"
        speed = re.search(r"(?:duplex, |Speed: )(\d+ ?[GMm]b(?:/s|ps))", block)
        _note_state(
            row | {"LINK_STATUS": match[0], "SPEED": speed[1] if speed else ""}, port, origin, capture
        )
        for label, count in _counts(block):
            note_counter(capture, port, origin.time_s, label, count)
        if cleared := _CLEARED.search(block):
            capture.describe(port, origin.time_s, counted_s=_age_s(cleared[1] or cleared[2]))
        if alarms := re.search(r"Active alarms *: (.*)", block):
            text = (
                f"The switch raises '{alarms[1].strip()}'."
                if not alarms[1].startswith(("None", "LINK"))
                else ""
            )
            capture.trouble(port, origin.time_s, Trouble.LINK, text)


def read_status(text: str, origin: Origin, capture: Capture) -> None:
    for row in _status_rows(text, capture):
        name = row.get("PORT") or row["INTERFACE"]
        if is_logical(name):
            capture.describe(origin.of(name), origin.time_s)
        else:
            _note_state(row, origin.of(name), origin, capture)


def _status_rows(text: str, capture: Capture) -> Iterator[Row]:
    for template, heading in _TABLES.items():
        yield from parse(template, table, capture) if (table := table_at(heading, text)) else ()
    for line in re.findall(r"(?m)^[A-Za-z][\w-]*\d\S*\s.*", table_at(_NXOS_STATUS, text)):
        if row := _NXOS_ROW.fullmatch(line):
            yield row.groupdict()
        else:
            capture.skip(f"the row '{' '.join(line.split()):.80}'")


def _counts(block: str) -> Iterator[tuple[str, str]]:
    """`0 runts, 3 CRC` on EOS and Cisco, and `Bit errors    3` on Junos. Other numbers are settings."""
    for line in re.sub(r"Input errors:\s*Errors:", "\n Input errors:", block).splitlines():
        is_counts = re.match(r" +\d+ (?!minute|second)", line)
        found = [(label, count) for count, label in _COUNT_FIRST.findall(line)] if is_counts else []
        found += [pair for pair in _COUNT_LAST.findall(line) if meaning(pair[0]) or "rror" in pair[0]]
        yield from ((label.strip(), count) for label, count in found if meaning(label) or int(count))


def _template(first_line: str, block: str) -> str:
    if first_line.startswith("Physical"):
        return "juniper_junos_show_interfaces"
    if "line protocol" not in first_line:
        return "cisco_nxos_show_interface"
    return "cisco_xr_show_interfaces" if "state transitions" in block else "arista_eos_show_interfaces"


def _note_state(row: Row, port: str, origin: Origin, capture: Capture) -> None:
    said = " ".join(row.get(field, "") for field in _STATE_FIELDS).lower()
    said += " not present" * (row.get("TYPE") == "Not Present")
    state = next((state for state, pattern in _STATES.items() if re.search(pattern, said)), State.DOWN)
    speed = bytes_per_s(row.get("SPEED", "").partition("(")[0]) if state == State.UP else None
    kind = row.get("TYPE", "") if re.search("(?i)base-?[^T-]", row.get("TYPE", "")) else ""
    capture.describe(port, origin.time_s, state=state, bytes_per_s=speed, kind=kind)
    errors = re.search(_STATES[State.DOWN], said)
    capture.trouble(port, origin.time_s, Trouble.LINK, "The switch disabled it for errors." if errors else "")


def _age_s(text: str) -> float:
    """Of `2w1d`, `3 days, 0:15:31 ago` or `never`, which gives 0."""
    return sum(
        int(count) * _SECONDS[unit] if unit else 3600 * int(hours) + 60 * int(minutes) + int(seconds or 0)
        for count, unit, hours, minutes, seconds in _AGE.findall(text)
    )
