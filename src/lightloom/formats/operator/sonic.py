"""SONiC's `show` commands for transceivers, FEC, port, PFC and queue counters, and its config_db.json."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.operator.fields import fields, note_identity, table_rows
from lightloom.formats.operator.names import meaning, quantity, record
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import DOWN, SHUT, UP, port_id
from lightloom.model.fleet.telemetry import LANE_CHANNELS, REPORTED

_MODULE = re.compile(r"^\s*(\S+) *: SFP (?:EEPROM )?(not )?detected", re.MULTILINE | re.IGNORECASE)
_EXTERNAL_LASER = re.compile(r"(?:ELS|RLM\d*)[ _]", re.IGNORECASE)
_BIN = re.compile(r"^\s*(BIN\d+):?[ \t]+([\d,]+)\s*$", re.MULTILINE | re.IGNORECASE)
_PORT_COLUMNS = ("iface", "interface", "port", "port rx", "port tx", "queue")
_QUEUE_COLUMNS = ("txq", "tx q", "voq")
_STATES = {"u": UP, "up": UP, "d": DOWN, "down": DOWN, "x": SHUT}


def read_modules(text: str, origin: Origin, capture: Capture) -> None:
    """An external laser is replaced on its own, so it is a module of its own."""
    parts = _MODULE.split(text)
    for port, absent, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        in_monitors = False
        for name, value in () if absent else fields(body):
            in_monitors = in_monitors or name.lower().endswith("values")
            laser = _EXTERNAL_LASER.match(name)
            module = origin.of(f"{port}/laser" if laser else port)
            name = name[laser.end() :] if laser else name
            note_identity(capture, module, origin.time_s, name, value)
            what = meaning(re.sub(r"(?i)(laser\d+)_power", r"\1 output power", name))
            if in_monitors and what and what.channel in LANE_CHANNELS:
                record(capture, module, origin.time_s, what, *quantity(value))


def read_histogram(text: str, origin: Origin, capture: Capture) -> None:
    for name, count in _BIN.findall(text):
        if what := meaning(name):
            record(capture, origin.module, origin.time_s, what, quantity(count)[0])


def read_tables(text: str, origin: Origin, capture: Capture) -> None:
    for row in table_rows(text):
        column = next(iter(row))
        if column not in _PORT_COLUMNS or not re.fullmatch(r"[A-Za-z][\w/.-]*\d(:\d+)?", row[column]):
            continue
        port, _, queue = row[column].partition(":")
        module, queue = origin.of(port), queue or "".join(row.get(name, "") for name in _QUEUE_COLUMNS)
        state = _STATES.get(row.get("state", row.get("oper", "")).lower(), "")
        state = SHUT if row.get("admin", "").lower() == "down" else state
        if state:
            capture.describe(module, origin.time_s, state=state)
        if speed := re.fullmatch(r"(\d+)G", row.get("speed", "")):
            capture.describe(module, origin.time_s, bytes_per_s=int(speed[1]) * 1e9 / 8)
        for heading, cell in row.items():
            what = meaning(heading)
            # A port that is not up receives no bits, and shows ratios of zero.
            if what and not (state in (DOWN, SHUT) and what.channel in ("ber", *REPORTED)):
                record(
                    capture, module, origin.time_s, what, *quantity(cell), of=f"{column} {queue} {heading}"
                )


def read_config(content: Any, origin: Origin, capture: Capture) -> None:
    """Speeds and neighbours. It holds no readings."""
    host = (
        next((str(row.get("hostname", "")) for _, row in _table(content, "DEVICE_METADATA")), "")
        or origin.host
    )
    for port, row in _table(content, "PORT"):
        megabits, _ = quantity(str(row.get("speed", 0)))
        bytes_per_s = megabits * 1e6 / 8 if 0 < megabits < 1e9 else 0.0
        capture.describe(port_id(host, port), origin.time_s, bytes_per_s=bytes_per_s)
    roles = {name: str(row.get("type", "")) for name, row in _table(content, "DEVICE_NEIGHBOR_METADATA")}
    for port, row in _table(content, "DEVICE_NEIGHBOR"):
        peer = str(row.get("name", ""))
        capture.neighbours.append(Neighbour(host, port, peer, str(row.get("port", "")), roles.get(peer, "")))


def _table(content: Any, name: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    table = content.get(name)
    return (
        (k, row)
        for k, row in (table.items() if isinstance(table, Mapping) else ())
        if isinstance(row, Mapping)
    )
