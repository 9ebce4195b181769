"""NVIDIA's `mlxlink`, as text or JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.commands.infiniband import LANE_BYTES_PER_S, note_width
from lightloom.formats.operator.fields import blocks, bytes_per_s, fields, note_text
from lightloom.formats.operator.names import meaning, quantity, record, words
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import State, Trouble
from lightloom.model.fleet.telemetry import LANE_CHANNELS, SURROUNDINGS

_SIGN = re.compile(
    "Operational Info|Module Info|Physical Counters|Histogram of FEC|Raw Physical BER|Power Current",
    re.IGNORECASE,
)
_REPORT = re.compile(r"^\s*Operational Info", re.MULTILINE | re.IGNORECASE)
_BIN = re.compile(r"^\s*Bin +\d+[\s:,]+\[(\d+)(:\d+)?\][\s,]+(\d+)", re.MULTILINE | re.IGNORECASE)
_RANGE = re.compile(r"\[(\S+?)\.\.(\S+?)\]")
_STATES = {"active": State.UP, "linkup": State.UP, "disable": State.SHUT, "disabled": State.SHUT}
_NO_ISSUE, _UNPLUGGED, _CLOSED = "0", "1024", "1"  # These are values of the status opcode.


def read_text(text: str, origin: Origin, capture: Capture) -> None:
    if not _SIGN.search(text):
        return
    reports = [block for _, block in blocks(_REPORT, text)]
    for place, report in enumerate(reports if len(reports) > 1 else [text], 1):
        named = [(name, value) for name, value in fields(report) if not name.lower().startswith("bin ")]
        port = f"{origin.module}#{place}" if len(reports) > 1 else origin.module
        _read([*named, *_bins(report, capture)], port, origin.time_s, capture)


def read_json(content: Any, origin: Origin, capture: Capture) -> None:
    result = content.get("result")
    output = result.get("output") if isinstance(result, Mapping) else None
    if isinstance(output, Mapping):
        _read(list(_flattened(output, capture)), origin.module, origin.time_s, capture)


def _bins(text: str, capture: Capture) -> Iterator[tuple[str, str]]:
    for symbols, last, count in _BIN.findall(text):
        if last:
            capture.skip("bins of the FEC histogram that span several counts of symbols")
        else:
            yield f"Bin {symbols}", count


def _flattened(output: Mapping[str, Any], capture: Capture) -> Iterator[tuple[str, str]]:
    """The fields as the text form has them."""
    for section in output.values():
        for name, value in section.items() if isinstance(section, Mapping) else ():
            values = value.get("values") if isinstance(value, Mapping) else [value]
            text = ",".join(map(str, values)) if isinstance(values, list) else ""
            yield from _bins(f"{name} {text}", capture) if name.startswith("Bin ") else [(name, text)]


def _read(named: Sequence[tuple[str, str]], port: str, time_s: float, capture: Capture) -> None:
    given = {words(name).removesuffix(" ext"): value for name, value in named}
    state = _state(given)
    _note_link(given, state, port, time_s, capture)
    for name, text in named:
        what = meaning(name)
        if not what or (what.channel.endswith("ber") and state not in (State.UP, None)):
            continue
        values = text.partition("[")[0].split(",")
        if what.channel in ("flag", "part", "serial", "module state"):
            note_text(capture, port, time_s, what, text)
            continue
        by_lane = len(values) > 1 or what.channel in set(LANE_CHANNELS) - {"ber", *SURROUNDINGS}
        for lane, value in enumerate(values, 1):
            record(
                capture, port, time_s, what._replace(lane=str(lane) if by_lane else ""), quantity(value)[0]
            )
        if alarms := _RANGE.search(text):
            for which, value in zip(("low_alarm", "high_alarm"), alarms.groups(), strict=True):
                record(capture, port, time_s, what._replace(threshold=which), quantity(value)[0])


def _state(given: Mapping[str, str]) -> State | None:
    state = given.get("state", given.get("physical state", "")).lower()
    if state in ("", "n/a") or ("state" not in given and state.startswith("eth_an")):
        return None
    down = {_UNPLUGGED: State.EMPTY, _CLOSED: State.SHUT}.get(given.get("status opcode", ""), State.DOWN)
    return _STATES.get(state, down)


def _note_link(
    given: Mapping[str, str], state: State | None, port: str, time_s: float, capture: Capture
) -> None:
    if "recommendation" in given:
        is_fine = given.get("status opcode") in (_NO_ISSUE, _UNPLUGGED, _CLOSED)
        is_fine = is_fine or given["recommendation"].lower().startswith(("no issue", "n/a"))
        text = f"mlxlink reports '{given['recommendation'].rstrip('.')}'."
        capture.trouble(port, time_s, Trouble.LINK, "" if is_fine else text)
    if state:
        capture.describe(port, time_s, state=state)
    if state not in (State.UP, None) or "speed" not in given:
        return
    lanes = quantity(given.get("width", "4x"))[0]
    enabled, supported = (
        _rates(given.get(name, "")) for name in ("enabled link speed", "supported cable speed")
    )
    capture.describe(
        port,
        time_s,
        bytes_per_s=max(_rates(given["speed"], lanes), default=None),
        has_fec=given["fec"].lower() != "no fec" if given.get("fec", "N/A") != "N/A" else None,
    )
    if given["speed"].upper().startswith("IB-"):
        note_width(capture, port, time_s, lanes, 2)  # A split port has two lanes.
        enabled, supported = (
            {rate * (0.5 if lanes == 2 else 1) for rate in rates} for rates in (enabled, supported)
        )
    capture.describe(port, time_s, full_bytes_per_s=max(enabled & supported, default=None))


def _rates(text: str, lanes: float = 4) -> set[float]:
    """Of names such as `IB-NDR` and `400G_4X`."""
    names = re.findall(r"[A-Z]DR(?:10)?|\d+G", re.sub(r"0X\w+", "", text.upper()))
    rates = (bytes_per_s(name) or LANE_BYTES_PER_S.get(name, 0) * lanes for name in names)
    return {rate for rate in rates if rate > 0}
