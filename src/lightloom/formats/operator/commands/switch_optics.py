"""Optical modules on Arista EOS, Cisco NX-OS and IOS XR, and Junos.

ntc-templates has no parser for Junos's optics. Those for Cisco's lose the bias, the lanes or the serial
number of some layouts, so these are read here.
"""

import re
from collections.abc import Iterator, Sequence

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.commands.templates import parse, table_at
from lightloom.formats.operator.fields import blocks, bytes_per_s, fields, note_counter, note_fields
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import RaisedFlag, State

Named = Iterator[tuple[str, str]]

_EOS_TABLE = re.compile(r"^Port +\(Celsius\) +\(Volts\)", re.MULTILINE)
_EOS_DETAIL = re.compile(r"^ +High Alarm +High Warn", re.MULTILINE)
_EOS_COLUMNS = {"TEMP": "C", "VOLTAGE": "V", "BIAS_CURRENT": "mA", "TX_POWER": "dBm", "RX_POWER": "dBm"}
_NXOS_PORT = re.compile(r"^([A-Za-z]+\d[\d/]*)\s+(?:transceiver|sfp) is (not )?(?:present|applicable)", re.M)
_NXOS_ROW = re.compile(r"^ *(?:Temperature|Voltage|Current|[RT]x Power) +(?![ :]|Alarms).+", re.MULTILINE)
_XR_PORT = re.compile(
    r"^(?:(?:Operational data|PHY data|Management information|Statistics) for interface:? ([\w/]+)"
    r"|CPAK section:)",
    re.MULTILINE,
)
_XR_OPTICS = re.compile(r"^(?: *Port: +(\S+)\s+)? *Controller State: *(.*?) *$", re.MULTILINE)
_XR_THRESHOLDS = re.compile(r"^\s*(.+?)\.? Threshold\((?!mW)(\w+)\)((?: +\S+){4}) *$", re.MULTILINE)
_XR_LIGHT = re.compile(r"^\s*(\d+) +(\S+ mA|N/A) +(\S+ dBm) +(\S+ dBm)", re.MULTILINE)
# A controller is up while its link has no light, so that says nothing of the link.
_XR_STATES = {"Down": State.DOWN, "Administratively Down": State.SHUT}
_JUNOS_PORT = re.compile(r"^[ \t]*Physical interface: ([^\s,]+) *$", re.MULTILINE)
_LANE = re.compile(r"^\s*Lane (?:Number ?: ?)?(\d+)\b(?! *:)", re.MULTILINE)
_VALUE = r"(?:[-+]?(?:\d+\.\d+|inf)(?: *(?:C|Volt|V|mAmps|mA|mW|dBm)\b)?|N/A|n/a)"
_MONITOR = re.compile(
    rf"^\s*([A-Z][A-Za-z ]+?(?: \(\w+\))?):? +((?:{_VALUE}[-+ ]*?){{4,5}}) *$", re.MULTILINE
)
_XR_LANE = re.compile(rf"^\s*(\d+) +(?:\d+|{_VALUE})((?: +{_VALUE}){{3,5}}) *$", re.MULTILINE)
_CISCO_ORDER = ("high alarm", "low alarm", "high warning", "low warning")
_XR_ORDER = ("high alarm", "high warning", "low warning", "low alarm")


def read_arista(text: str, origin: Origin, capture: Capture) -> None:
    """EOS has a row for each lane, and names lane 3 of Et1 as the port Et1/3."""
    rows: dict[str, list[tuple[str, str]]] = {}
    for row in _rows("transceiver", table_at(_EOS_TABLE, text), capture):
        rows.setdefault(row["PORT"], []).extend((c, f"{row[c]} {unit}") for c, unit in _EOS_COLUMNS.items())
    for row in _rows("transceiver_detail", table_at(_EOS_DETAIL, text), capture):
        unit = " dBm" * ("Power" in row["TYPE"])
        for column, value in row.items():
            if column.endswith(("VALUE", "THRESHOLD")):
                name = f"{row['TYPE']} {column.removeprefix('CURRENT_VALUE')}"
                rows.setdefault(row["PORT"], []).append((name, value + unit))
    for port, named in rows.items():
        cage, _, lane = port.rpartition("/")
        # On a chassis, Et3/1 is a port of card 3. Only the lanes of one module share a temperature.
        heat = next((value for name, value in named if name.lower().startswith("temp")), "")
        is_lane = cage and lane.isdecimal() and int(lane) <= 8
        named = [(f"{name} lane {lane}" if is_lane else name, value) for name, value in named]
        note_fields(capture, origin.of(port), origin.time_s, named)
        is_shared = is_lane and heat[:1].isdecimal()
        capture.describe(origin.of(port), origin.time_s, cage=f"{cage} {heat}" if is_shared else "")
    if re.search(r"^Name: \S+\n(?:Media type|Module presence)", text, re.MULTILINE):
        for row in parse("arista_eos_show_interfaces_transceiver_hardware", text):
            state = State.EMPTY if row["MODULE_PRESENCE"] == "not detected" else None
            capture.describe(origin.of(row["NAME"]), origin.time_s, kind=row["MEDIA_TYPE"], state=state)
    slots = re.search(
        r"^System has \d+ (?:switched )?transceiver slots(?s:.*?)(?=^System has|\Z)", text, re.M
    )
    for row in parse("arista_eos_show_inventory", text) if slots else ():
        if (
            slots
            and row["SN"]
            and re.search(rf"^ *{re.escape(row['PORT'])} .*{re.escape(row['SN'])}", slots[0], re.M)
        ):
            capture.describe(origin.of(f"Et{row['PORT']}"), origin.time_s, part=row["PID"], serial=row["SN"])


def _rows(command: str, text: str, capture: Capture) -> list[dict[str, str]]:
    # The template for details wants a space after each rule, and neither allows an alarm's mark or a day.
    text = re.sub(r"(?<=\d) +(?:\+\+?|--?)(?= )|\d+ days?, ", "", text).replace("-\n", "- \n")
    return parse(f"arista_eos_show_interfaces_{command}", text, capture) if text else []


def read_nxos(text: str, origin: Origin, capture: Capture) -> None:
    for match, block in blocks(_NXOS_PORT, text):
        port = origin.of(match[1])
        if match[2]:
            state = State.EMPTY if "present" in match[0] else None
            capture.describe(port, origin.time_s, state=state)
            continue
        for row in parse("cisco_nxos_show_interface_transceiver", block)[:1]:
            capture.describe(
                port, origin.time_s, part=row["PART_NUMBER"], serial=row["SERIAL"], kind=row["TYPE"]
            )
        for lane, own in _by_lane(block):
            named = [*fields(own), *_monitors(own, _CISCO_ORDER)]
            for row in (row for row in _NXOS_ROW.findall(own) if not _MONITOR.match(row)):
                capture.skip(f"the row '{' '.join(row.split()):.80}' of {port}")
            note_fields(capture, port, origin.time_s, ((name + lane, value) for name, value in named))


def read_iosxr(text: str, origin: Origin, capture: Capture) -> None:
    """`show controllers`, alone or with `phy`, `stats` or `all`. A CPAK's section gives only its serial."""
    by_serial: dict[str, str] = {}
    for match, block in blocks(_XR_PORT, text):
        # Of "0.6 mW (-2.2 dBm)" the milliwatts are kept. A value in alarm has a letter after it.
        block = re.sub(r" \(<? *[-+.\d]+ dBm\)| *\((?:rev|ver)\..*|(?<=\d) ?\(?[HhLl]\)?(?=\s)", "", block)
        block = re.sub(r"(?m)^ *Part Number: \d+-\d+-\d+ *$", "", block)  # That is Cisco's own number.
        said = dict(reversed(list(fields(block))))
        name = match[1] or by_serial.get(said.get("Vendor SN", ""))
        if not name:
            capture.skip("a CPAK section whose serial number is on no port")
            continue
        port, by_serial[said.get("Serial number", "none")] = origin.of(name), name
        for counter, count in re.findall(r"(?m)^ +(Input (?:error|drop) [\w ]+?) += (\d+)", block):
            note_counter(capture, port, origin.time_s, counter, count)
        single = [(name, value) for name, value in fields(block) if len(re.findall(_VALUE, value)) < 2]
        note_fields(capture, port, origin.time_s, [*single, *_monitors(block, _XR_ORDER), *_xr_lanes(block)])
        state = _xr_state(said, block)
        speed = bytes_per_s(said.get("Speed", "")) if state == State.UP else None
        fec = said.get("Forward error correction")
        has_fec = fec != "Disabled" if fec and state == State.UP else None
        capture.describe(port, origin.time_s, state=state, bytes_per_s=speed, has_fec=has_fec)
        if alarms := re.search(r"DOM alarms:\n((?: {9,}\S.*\n)+)", block):
            lines = [line.strip().lower() for line in alarms[1].splitlines()]
            capture.flag(port, origin.time_s, (RaisedFlag("", line) for line in lines if line != "no alarms"))


def read_iosxr_optics(text: str, origin: Origin, capture: Capture) -> None:
    """`show controllers optics`. Only with `*` does the output name the port."""
    for match, block in blocks(_XR_OPTICS, text):
        port = origin.of(match[1]) if match[1] else origin.module
        state = State.EMPTY if "Optics not present" in block else _XR_STATES.get(match[2])
        capture.describe(port, origin.time_s, state=state)
        note_fields(capture, port, origin.time_s, fields(block.partition("Vendor Details")[2]))
        if state != State.EMPTY and not re.search(r"Voltage = 0\.00 V", block):  # Copper prints zeros.
            note_fields(capture, port, origin.time_s, _xr_optics_readings(block))


def _xr_optics_readings(block: str) -> Named:
    yield from re.findall(r"(?m)^\s*(?:Actual )?([RT]X Power|Temperature|Voltage) = (.*)", block)
    for lane, *values in _XR_LIGHT.findall(block):
        yield from zip(
            (f"{name} lane {lane}" for name in ("bias", "tx power", "rx power")), values, strict=True
        )
    for name, unit, cells in _XR_THRESHOLDS.findall(block):
        for which, value in zip(_CISCO_ORDER, cells.split(), strict=True):
            yield f"{name.replace('LBC', 'bias')} {which}", f"{value} {unit}"


def _xr_state(said: dict[str, str], block: str) -> State | None:
    if said.get("Administrative state") == "disabled" or re.search(
        r"^\s*(?:Port disabled|Oper. Status/Control: Tx Disabled)", block, re.MULTILINE
    ):
        return State.SHUT
    link = re.search(r"Operational state: (\w+)|Hardware link (\w+)", block)
    return link and (State.UP if (link[1] or link[2]).lower() == "up" else State.DOWN)


def _xr_lanes(block: str) -> Named:
    """Some releases number every lane 00, so they are counted."""
    for lane, (_, cells) in enumerate(_XR_LANE.findall(block)):
        values = re.findall(_VALUE, cells)
        if len(values) == 5:  # These are dBm and mW sent, dBm and mW received, and the bias.
            values = [values[4], f"{values[0]} dBm", f"{values[2]} dBm"]
        names = (f"{name} lane {lane}" for name in ("bias", "tx power", "rx power"))
        yield from zip(names, values, strict=False)


def read_junos(text: str, origin: Origin, capture: Capture) -> None:
    """`show interfaces diagnostics optics`."""
    for match, block in blocks(_JUNOS_PORT, text):
        for lane, own in _by_lane(block):
            named = ((name + lane, value) for name, value in fields(own))
            note_fields(capture, origin.of(match[1]), origin.time_s, named)


def _by_lane(block: str) -> Named:
    """What comes before any lane, and then each lane's lines, with the suffix for their names."""
    first = _LANE.search(block)
    yield "", block[: first.start()] if first else block
    yield from ((f" lane {match[1]}", own) for match, own in blocks(_LANE, block))


def _monitors(text: str, order: Sequence[str]) -> Named:
    """Rows of four thresholds, with or without the reading before them."""
    for name, cells in _MONITOR.findall(text):
        values = re.findall(_VALUE, cells)
        for which, value in zip(["", *order][-len(values) :], values, strict=True):
            yield f"{which} {name}", value
