"""Tables with a row for each port or queue, as SONiC, NVUE, EOS and NX-OS print them."""

import re
from collections.abc import Iterator, Mapping

from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.operator.fields import bytes_per_s, note_counter, note_fields, tables
from lightloom.formats.operator.names import meaning
from lightloom.formats.operator.origin import Origin
from lightloom.formats.operator.port_names import is_logical
from lightloom.model.cabling import HOST
from lightloom.model.fleet.port import State, Trouble
from lightloom.model.fleet.telemetry import REPORTED

_PORT_COLUMNS = ("iface", "interface", "port", "port rx", "port tx", "queue", "local port", "transceiver")
_QUEUE_COLUMNS = ("txq", "tx q", "voq")
_PORT = re.compile(r"[A-Za-z][\w/.-]*\d(:\d+)?")
_STATES = {"u": State.UP, "up": State.UP, "d": State.DOWN, "down": State.DOWN, "x": State.SHUT}
_NO_MODULE_ERROR = ("OK", "Unplugged", "N/A", "")
# Cisco and Arista put no dashes, or one long row of them, under a heading.
_COUNTS = re.compile(r"^(Port(?: +[\w-]+)+) *\n(?:[- ]+\n)?((?:\S+(?: +(?:\d+|--|N/A))+ *(?:\n|$))+)", re.M)


def read_tables(text: str, origin: Origin, capture: Capture) -> None:
    for headings, rows in [*tables(text), *_counts(text)]:
        for row in rows if headings[0] in _PORT_COLUMNS and _is_known(headings) else ():
            if _PORT.fullmatch(row[headings[0]]) and not is_logical(row[headings[0]]):
                _note_row(row, headings[0], origin, capture)


def unknown_tables(text: str) -> Iterator[str]:
    """The headings of those that name ports, and hold nothing known."""
    for headings, rows in tables(text):
        if rows and headings[0] in _PORT_COLUMNS and not _is_known(headings):
            yield " | ".join(headings)


def _counts(text: str) -> Iterator[tuple[list[str], list[dict[str, str]]]]:
    for heading, body in _COUNTS.findall(text):
        headings, rows = heading.lower().split(), [line.split() for line in body.splitlines()]
        yield headings, [dict(zip(headings, row, strict=True)) for row in rows if len(row) == len(headings)]


def _is_known(headings: list[str]) -> bool:
    named = {"state", "oper", "oper status", "remote device", "remote host", "error status", "presence"}
    return any(heading in named or meaning(_counter(headings[0], heading)) for heading in headings[1:])


def _counter(first: str, heading: str) -> str:
    """Only the first heading says which way a table of PFC frames counts."""
    return f"{first} {heading}" if first in ("port rx", "port tx") else heading


def _note_row(row: Mapping[str, str], first: str, origin: Origin, capture: Capture) -> None:
    name, _, queue = row[first].partition(":")
    port, time_s = origin.of(name), origin.time_s
    if peer := row.get("remote device") or row.get("remote host"):
        role = HOST if row.get("capability") in ("S", "O") else ""
        peer_port = row.get("remote port id") or row.get("remote port", "")
        capture.neighbours.append(Neighbour(origin.host, name, peer, peer_port, role))
    if first == "local port":
        return
    state = _state(row)
    kind = row.get("type", "") if "oper" in row and row.get("type") != "N/A" else ""
    capture.describe(port, time_s, state=state, bytes_per_s=bytes_per_s(row.get("speed", "")), kind=kind)
    if first == "transceiver":
        note_fields(capture, port, time_s, row.items())
        return
    if state == State.UP and "fec" in row and row["fec"] != "N/A":
        capture.describe(port, time_s, has_fec=row["fec"] != "none")
    if first == "queue" and "status" in row:
        text = f"The PFC watchdog has found a storm on queue {queue}, and it is not over."
        capture.trouble(port, time_s, Trouble.STORM, text if row["status"] == "stormed" else "")
    if (error := row.get("error status")) is not None:
        text = f"The switch reports '{error}' for the module."
        capture.trouble(port, time_s, Trouble.MODULE, "" if error in _NO_MODULE_ERROR else text)
    queue = queue or "".join(row.get(column, "") for column in _QUEUE_COLUMNS)
    for heading, cell in row.items():
        what = meaning(counter := _counter(first, heading))
        # A port that is not up receives no bits, and shows ratios of zero.
        is_idle = what and state not in (State.UP, None) and what.channel in ("ber", *REPORTED)
        if cell[:1].isdecimal() and not is_idle and (what or not {"oper", "oper status"} & row.keys()):
            note_counter(capture, port, time_s, counter, cell, of=queue)


def _state(row: Mapping[str, str]) -> State | None:
    if row.get("admin", row.get("admin status", "")).lower() == "down":
        return State.SHUT
    state = _STATES.get(row.get("oper", row.get("oper status", row.get("state", ""))).lower())
    is_empty = row.get("presence") == "Not present" or (state == State.DOWN and row.get("type") == "N/A")
    return State.EMPTY if is_empty else state
