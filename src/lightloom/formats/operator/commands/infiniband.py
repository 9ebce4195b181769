"""`perfquery`, `ibqueryerrors`, `ibnetdiscover` and ibdiagnet. Ports go by GUID or LID until merged."""

import csv
import re
from collections.abc import Mapping
from contextlib import suppress

from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.operator.fields import blocks, note_counter, note_text
from lightloom.formats.operator.names import lacks_unit, meaning
from lightloom.formats.operator.origin import Origin
from lightloom.formats.topologies.ibnetdiscover import NODE
from lightloom.model.cabling import HOST
from lightloom.model.fleet.port import State, Trouble, port_id

_GIGABITS = {
    "SDR": 2,
    "DDR": 4,
    "QDR": 8,
    "FDR10": 10,
    "FDR": 14,
    "EDR": 25,
    "HDR": 50,
    "NDR": 100,
    "XDR": 200,
}
LANE_BYTES_PER_S = {name: gigabits * 1e9 / 8 for name, gigabits in _GIGABITS.items()}
DATABASE = re.compile(r"^START_(\w+)\s*$", re.MULTILINE)
_SPEED_BITS = {"SDR": 0, "DDR": 1, "QDR": 2, "FDR": 8, "EDR": 9, "HDR": 10, "NDR": 11, "XDR": 12, "FDR10": 16}
_WIDTH_BITS = {1: 0, 4: 1, 8: 2, 12: 3, 2: 4}
_QUERY = re.compile(r"^# .*[Cc]ounters.*: (?:Lid (\d+)|(DR path .*?)) port (\d+)", re.MULTILINE)
_DOTTED = re.compile(r"^(\w+):\.*(\d+)\s*$", re.MULTILINE)
_ERRORS_FOR = re.compile(r'^Errors for (?:0x\w+ )?"(.*)"', re.MULTILINE)
_ERRORS = re.compile(r"GUID (0x[0-9a-fA-F]+) port (\d+):(.*)")
_CABLE = re.compile(r'^\s*\[(\d+)\][^"\n]*"([A-Z])-(\w+)"\[(\d+)\](.*)', re.MULTILINE)
_ALL_PORTS = "255"
_NOT_COUNTED = 2**63  # ibdiagnet writes -1, or nearly 2^64, for a counter that the port lacks.
_KEYS = ("nodeguid", "portguid", "portnum", "portnumber")

Row = Mapping[str, str]


def guid(text: str) -> str:
    """Tools differ in their leading zeros."""
    return f"0x{text[2:].lower():0>16}" if text[:2].lower() == "0x" else text


def note_width(capture: Capture, port: str, time_s: float, lanes: float, full: float) -> None:
    text = f"The link is only {lanes:g}x wide." if lanes < full else ""
    capture.trouble(port, time_s, Trouble.WIDTH, text)


def read_queries(text: str, origin: Origin, capture: Capture) -> None:
    for match, block in blocks(_QUERY, text):
        if match[3] == _ALL_PORTS:
            capture.skip(f"'{match[0]}', which sums all the ports. Leave out -a, or add -l")
            continue
        port = port_id(f"lid{match[1]}" if match[1] else match[2], match[3])
        for name, value in _DOTTED.findall(block):
            if not name.endswith("Select"):
                note_counter(capture, port, origin.time_s, name, value)
    for match, block in blocks(_ERRORS_FOR, text):
        for node, number, counts in _ERRORS.findall(block):
            capture.aliases[guid(node)] = match[1]
            for name, value in re.findall(r"\[(\w+) == (\d+)", counts):
                note_counter(capture, port_id(guid(node), number), origin.time_s, name, value)


def read_topology(text: str, origin: Origin, capture: Capture) -> None:
    """`ibnetdiscover` lists the links that are up. A width of 2x may be a split port, and 1x never is."""
    for match, block in blocks(NODE, text):
        node, description = guid(f"0x{match[2].partition('-')[2]}"), match[3] or ""
        if "aggregation node" in description.lower():  # It is part of a switch, for SHARP.
            continue
        capture.aliases[node] = description
        if lid := re.search(r"(?:port 0|#) lid (\d+) lmc", block):
            capture.aliases[f"lid{lid[1]}"] = description or node
        for number, kind, far, far_number, comment in _CABLE.findall(block):
            if "aggregation node" in comment.lower():
                continue
            capture.neighbours.append(
                Neighbour(node, number, guid(f"0x{far}"), far_number, HOST * (kind == "H"))
            )
            port, rate = port_id(node, number), re.search(r"\b(\d+)x(\w+)", comment.rpartition('"')[2])
            capture.describe(port, origin.time_s, state=State.UP)
            if rate and rate[2] in LANE_BYTES_PER_S:
                capture.describe(port, origin.time_s, bytes_per_s=int(rate[1]) * LANE_BYTES_PER_S[rate[2]])
                note_width(capture, port, origin.time_s, int(rate[1]), 2)


def read_database(text: str, origin: Origin, capture: Capture) -> None:
    tables = {match[1]: block for match, block in blocks(DATABASE, text)}

    def rows(name: str) -> list[Row]:
        lines = tables.pop(name, "").partition(f"END_{name}")[0].splitlines()[1:]
        try:
            return [row for row in csv.DictReader(filter(None, lines), restval="") if None not in row]
        except csv.Error as error:
            capture.skip(f"the table {name} ({error})")
            return []

    nodes = {guid(_cell(row, "NodeGUID")): row for row in rows("NODES")}
    capture.aliases |= {node: _cell(row, "NodeDesc") for node, row in nodes.items()}
    far_ends = {}
    for row in rows("LINKS"):
        ends = [(guid(_cell(row, f"NodeGuid{end}")), _cell(row, f"PortNum{end}")) for end in "12"]
        for near, far in (ends, ends[::-1]):
            is_adapter = _cell(nodes.get(far[0], {}), "NodeType") == "1"
            capture.neighbours.append(Neighbour(*near, *far, HOST if is_adapter else ""))
            far_ends[port_id(*near)] = port_id(*far)
    ports = {_port(row): row for row in rows("PORTS")}
    for port, row in ports.items():
        node, _, number = port.partition(":")
        if _number(row, "LID") > 0:
            capture.aliases[f"lid{_number(row, 'LID')}"] = capture.aliases.get(node, node)
        if number != "0":  # That is the switch's own management port.
            _note_link(row, ports.get(far_ends.get(port, ""), {}), port, origin.time_s, capture)
    for row in rows("PM_INFO"):
        for name in row if not _port(row).endswith(":0") else ():
            if name.lower() not in _KEYS and 0 <= (count := _whole(row[name])) < _NOT_COUNTED:
                note_counter(capture, _port(row), origin.time_s, name, str(count))
    _note_cables(rows("CABLE_INFO"), origin.time_s, capture)
    if tables:
        capture.skip(f"the tables {', '.join(tables)}")


def _note_link(row: Row, far: Row, port: str, time_s: float, capture: Capture) -> None:
    physical = _number(row, "PortPhyState")
    state = {-1: None, 5: State.UP, 3: State.SHUT}.get(physical, State.DOWN)
    capture.describe(port, time_s, state=state)
    if state != State.UP:
        return

    def lanes(mask: int) -> int:
        return max((count for count, bit in _WIDTH_BITS.items() if max(mask, 0) >> bit & 1), default=0)

    def rate(mask: int) -> float:
        rates = (LANE_BYTES_PER_S[name] for name, bit in _SPEED_BITS.items() if max(mask, 0) >> bit & 1)
        return max(rates, default=0.0)

    def shared(column: str) -> int:
        return max(_number(row, column), 0) & max(_number(far, column), 0)

    if width := lanes(_number(row, "LinkWidthActv")):
        note_width(capture, port, time_s, width, lanes(shared("LinkWidthEn")) or 2)
        speed, full = rate(_number(row, "LinkSpeedActv")), rate(shared("LinkSpeedEn"))
        capture.describe(port, time_s, bytes_per_s=width * speed, full_bytes_per_s=width * full)


def _note_cables(rows: list[Row], time_s: float, capture: Capture) -> None:
    """The table gives no unit for light, but only dBm can be negative."""
    light = [name for row in rows[:1] for name in row if (what := meaning(name)) and lacks_unit(what)]
    unit = "dBm" if any(re.match(r"-\d*\.\d", row[name]) for row in rows for name in light) else ""
    for row in rows:
        for name, text in row.items():
            if what := meaning(name):
                note_text(capture, _port(row), time_s, what._replace(unit=what.unit or unit), text)
            elif name.lower() not in _KEYS:
                capture.unknown(name)


def _cell(row: Row, name: str) -> str:
    """The tables differ in the case of `GUID`."""
    return next((text.strip() for heading, text in row.items() if heading.lower() == name.lower()), "")


def _port(row: Row) -> str:
    return port_id(guid(_cell(row, "NodeGUID")), _cell(row, "PortNum") or _cell(row, "PortNumber"))


def _number(row: Row, name: str) -> int:
    return _whole(row.get(name, ""))


def _whole(text: str) -> int:
    with suppress(ValueError):
        return int(text, 0)
    return -1
