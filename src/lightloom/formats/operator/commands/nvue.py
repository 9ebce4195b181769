"""NVIDIA NVUE: `nv show platform transceiver`, and `nv show interface` with `transceiver` or `link`."""

import re
from collections.abc import Iterator

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.fields import blocks, bytes_per_s, note_counter, note_fields
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import RaisedFlag, State, Trouble

_MODULE_SIGN = re.compile(r"^\s*(?:vendor-[ps]n *:|ch-\d+-[rt]x-power *:|channel-\d+:)", re.MULTILINE)
_PORT = re.compile(r"^\s*(sw\w+\d):\s*$", re.MULTILINE)
_FIELD = re.compile(r"^( *)([\w-]+) *:(.*)$", re.MULTILINE)
_COLUMNS = re.compile(r"^ +High Alarm +High Warn +Low Warn +Low Alarm *\n +Ch +Value", re.MULTILINE)
_ROW = re.compile(r"^([a-z-]*) +(?:-|(\d+)) +(\S+) (C|V|dBm|mA)((?: +\S+){4})", re.MULTILINE)
_LINK_SIGN = re.compile(r"^ +operational\b", re.MULTILINE)
_SETTING = re.compile(r"^ *([a-z][\w-]*) {2,}(\S+)", re.MULTILINE)


def read_modules(text: str, origin: Origin, capture: Capture) -> None:
    if not _MODULE_SIGN.search(text):
        return
    named = [(origin.of(match[1]), block) for match, block in blocks(_PORT, text)]
    for port, block in named or [(origin.module, text)]:
        for lane, parent, name, value in _nested(block):
            if name == "alarm":
                raised = (
                    [RaisedFlag(lane, f"{parent.replace('-', ' ')} alarm")] if value.lower() != "off" else []
                )
                capture.flag(port, origin.time_s, raised)
            elif name == "error-status" and value != "N/A":
                capture.trouble(port, origin.time_s, Trouble.MODULE, f"The switch reports '{value}'.")
            elif name == "status" and value == "unplugged":
                capture.describe(port, origin.time_s, state=State.EMPTY)
            else:
                full = f"{parent} {name}" if "thresh" in name else parent or name
                note_fields(capture, port, origin.time_s, [(f"{full} lane {lane}" if lane else full, value)])


def _nested(text: str) -> Iterator[tuple[str, str, str, str]]:
    """Each value's lane, the monitor that it stands under, its name and its text."""
    above: list[tuple[int, str]] = []
    for indent, name, value in _FIELD.findall(text):
        above = [(depth, parent) for depth, parent in above if depth < len(indent)]
        if not value.strip():
            above.append((len(indent), name))
            continue
        names = [parent for _, parent in above if not _PORT.match(f"{parent}:")]
        lane = next(
            (parent.removeprefix("channel-") for parent in names if parent.startswith("channel-")), ""
        )
        yield lane, names[-1] if names else "", name, value.strip()


def read_thresholds(text: str, origin: Origin, capture: Capture) -> None:
    """`transceiver thresholds`, which names a monitor only beside its first lane."""
    name = ""
    for monitor, lane, value, unit, limits in _ROW.findall(text) if _COLUMNS.search(text) else ():
        name = monitor or name
        which = (f"lane {lane}" if lane else "", "high alarm", "high warning", "low warning", "low alarm")
        cells = zip(which, [value, *limits.split()], strict=True)
        note_fields(capture, origin.module, origin.time_s, ((f"{name} {k}", f"{v} {unit}") for k, v in cells))


def read_link(text: str, origin: Origin, capture: Capture) -> None:
    """Only the operational column counts, and it comes first."""
    sign = _LINK_SIGN.search(text)
    said = dict(_SETTING.findall(text[sign.end() :])) if sign else {}
    state = {"up": State.UP, "down": State.DOWN}.get(said.get("oper-status", said.get("state", "")))
    if state:
        state = State.SHUT if said.get("admin-status") == "down" else state
        speed = bytes_per_s(said.get("speed", ""))
        has_fec = said["fec"] != "off" if "fec" in said and state == State.UP else None
        capture.describe(origin.module, origin.time_s, state=state, bytes_per_s=speed, has_fec=has_fec)
    for name, value in said.items():
        if re.fullmatch(r"[\d.]+(E-\d+)?", value):
            note_counter(capture, origin.module, origin.time_s, name, value)
