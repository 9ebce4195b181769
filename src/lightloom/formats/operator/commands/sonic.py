"""SONiC's `show` commands for transceivers and the FEC histogram, and its config_db.json."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.operator.fields import blocks, bytes_per_s, fields, note_counter, note_fields
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import State, port_id

_MODULE = re.compile(
    r"^[ \t]*(?:(\S+) *: SFP (?:EEPROM )?(not )?detected|(Ethernet\S+):\s*\n(?=\s+(?:CMIS State|Tx fault)))",
    re.MULTILINE | re.IGNORECASE,
)
_EXTERNAL_LASER = re.compile(r"(?:ELS|RLM\d*)[ _]", re.IGNORECASE)
_BIN = re.compile(r"^\s*(BIN\d+):?[ \t]+([\d,]+)\s*$", re.MULTILINE | re.IGNORECASE)


def read_modules(text: str, origin: Origin, capture: Capture) -> None:
    """An external laser is replaced on its own, so it is a module of its own."""
    for match, block in blocks(_MODULE, text):
        port = origin.of(match[1] or match[3])
        if match[2]:
            capture.describe(port, origin.time_s, state=State.EMPTY)
            continue
        named = list(fields(block))
        note_fields(capture, port, origin.time_s, named)
        of_laser = [(name[m.end() :], value) for name, value in named if (m := _EXTERNAL_LASER.match(name))]
        note_fields(capture, f"{port}/laser", origin.time_s, of_laser)


def read_histogram(text: str, origin: Origin, capture: Capture) -> None:
    for name, count in _BIN.findall(text):
        note_counter(capture, origin.module, origin.time_s, name, count)


def read_config(content: Any, origin: Origin, capture: Capture) -> None:
    """Speeds and neighbours. It holds no readings."""
    named = (str(row.get("hostname", "")) for _, row in _table(content, "DEVICE_METADATA"))
    host = next(named, "") or origin.host
    for port, row in _table(content, "PORT"):
        speed = bytes_per_s(str(row.get("speed", "")))
        capture.describe(port_id(host, port), origin.time_s, bytes_per_s=speed)
    roles = {name: str(row.get("type", "")) for name, row in _table(content, "DEVICE_NEIGHBOR_METADATA")}
    for port, row in _table(content, "DEVICE_NEIGHBOR"):
        peer = str(row.get("name", ""))
        capture.neighbours.append(Neighbour(host, port, peer, str(row.get("port", "")), roles.get(peer, "")))


def _table(content: Any, name: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    table = content.get(name)
    rows = table.items() if isinstance(table, Mapping) else ()
    return ((key, row) for key, row in rows if isinstance(row, Mapping))
