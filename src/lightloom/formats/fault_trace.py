"""Fault traces: InfiniteHBD's JSON list of events, or a table with a row for each fault."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError, choose
from lightloom.base.files import read_text
from lightloom.base.units import format_time
from lightloom.formats.tables.cells import is_missing, is_number
from lightloom.formats.tables.measures import TOTALS, quantities
from lightloom.formats.tables.table import InputTable, Quantity, parse_table
from lightloom.formats.tables.units import TIME, split_cell
from lightloom.model.fault_events import FaultEvents
from lightloom.spec.catalogue.reliability import DAY_S, HOUR_S, KINDS
from lightloom.spec.faults import TraceSource
from lightloom.spec.values import number

MAX_TRACE_BYTES = 64 * 2**20
_UNIX_TIME_S = 20 * 365 * DAY_S  # no recording waits this long for its first fault: such times are dates
_SUMMARIES = (*TOTALS, "grand total", "average", "mean")
_MOST_INCOMPLETE = 0.05  # the share of rows that may lack a server or a start
_UNITS_S = {"seconds": 1.0, "minutes": 60.0, "hours": HOUR_S, "days": DAY_S}
_DAYS = number(0, 100_000)
_KIND_WORDS = {  # The first that matches decides, so a power cable or a PCIe switch is the server's own part.
    "server": r"gpu|cpu|pcie?|nv ?(link|switch)|power|psu|fans?|sata|sas|nvme|disks?|raid|riser|usb|kvm|bmc",
    "laser": r"lasers?",
    "switch": r"switch(es)?|ocs|tor",
    "link": r"links?|cables?|fib(er|re)s?|transceivers?|optics?",
}
_REQUIRED = {
    "server": ["node", "host", "node id", "server id", "hostname", "machine", "nodenum"],
    "start": Quantity(TIME, ["start time", "fault start", "failed at", "time", "timestamp", "prob started"]),
}
_OPTIONAL = {
    "end": Quantity(TIME, ["end time", "fault end", "repaired at", "prob fixed"]),
    "duration": Quantity(TIME, ["downtime", "repair"]),
    "kind": ["type", "class", "fault type", "cause", "component"],
}


class Recording(NamedTuple):
    """Outages of servers, by the kind of part to blame. Those of one server never overlap."""

    outages: dict[str, FaultEvents]
    servers: int  # with those that never failed, which take the highest numbers
    span_s: float
    notes: tuple[str, ...]  # what the reader inferred or left out


class _Row(NamedTuple):
    server: str
    start_s: float
    end_s: float  # NaN if the recording stops before the repair
    label: str


def read_fault_trace(source: TraceSource) -> Recording:
    """A study asks many times, so the last recording is kept for as long as the text stays the same."""
    return _parse(read_text(source.path, MAX_TRACE_BYTES), source)


@lru_cache(1)
def _parse(text: str, source: TraceSource) -> Recording:
    where = str(source.path)
    notes: list[str] = []
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", text) or '"event_type":' in text[:1000]
    rows = _event_rows(text, where, notes) if is_json else _table_rows(text, source, notes)
    if not rows:
        raise InputError(f"{where}: holds no faults. Give a trace with at least one.")
    return _assemble(rows, source, notes)


def _assemble(rows: list[_Row], source: TraceSource, notes: list[str]) -> Recording:
    names = {name: index for index, name in enumerate(sorted({row.server for row in rows}))}
    if len(names) > source.servers:
        raise InputError(
            f"faults.trace.servers: {source.servers:,} is fewer than the {len(names):,} servers that "
            f"{source.path} names. Give the size of the recorded cluster."
        )
    first_s = min(row.start_s for row in rows)
    origin_s = first_s if first_s > _UNIX_TIME_S else 0.0
    span_s = _span_s(rows, origin_s, source)
    if not source.span_s:
        notes.append("with no span given, it ends at its last event")
    if unrepaired := sum(math.isnan(row.end_s) for row in rows):
        notes.append(f"{unrepaired:,} with no repair last to the end")
    last_s = origin_s + span_s
    outages = _merged([row._replace(end_s=last_s) if math.isnan(row.end_s) else row for row in rows])
    if len(outages) < len(rows):
        notes.append(f"{len(rows) - len(outages):,} on a server already down extend that outage")
    by_kind = {kind: [row for row in outages if _kind_of(row.label) == kind] for kind in KINDS}
    faults = {}
    for kind, own in by_kind.items():
        if own:
            servers, start_s, end_s, labels = zip(*own, strict=True)
            times_s = np.minimum([start_s, end_s], last_s) - origin_s
            faults[kind] = FaultEvents.of(times_s[0], times_s[1], [names[server] for server in servers])
            if kind != "server":
                notes.append(f"{len(own):,} labelled {_some(labels)} are {kind} faults")
    return Recording(faults, source.servers, span_s, tuple(notes))


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(repr(name[:40]) for name in distinct[:4]) + " and so on" * (len(distinct) > 4)


def _span_s(rows: list[_Row], origin_s: float, source: TraceSource) -> float:
    last_start_s = max(row.start_s for row in rows) - origin_s
    span_s = source.span_s or max(max(row.start_s, row.end_s) for row in rows) - origin_s
    if span_s < max(last_start_s, 1.0):
        raise InputError(
            f"faults.trace.span: {format_time(span_s)} is too short for {source.path}, whose last fault "
            f"is {format_time(last_start_s)} in. Give the length of the recording."
        )
    return span_s


def _merged(rows: list[_Row]) -> list[_Row]:
    outages: list[_Row] = []
    for row in sorted(rows):
        last = outages[-1] if outages else None
        if last and last.server == row.server and (row.start_s < last.end_s or row.start_s == last.start_s):
            outages[-1] = last._replace(end_s=max(last.end_s, row.end_s))
        else:
            outages.append(row)
    return outages


@cache
def _kind_of(label: str) -> str:
    words = " ".join(re.findall(r"[a-z]+", label.lower()))
    found = (kind for kind, pattern in _KIND_WORDS.items() if re.search(rf"\b({pattern})\b", words))
    return next(found, "server")


class _Event(NamedTuple):
    time_s: float
    is_end: bool
    server: str
    cause: tuple[str, str]  # its class, which is the label, and its description


def _event_rows(text: str, where: str, notes: list[str]) -> list[_Row]:
    try:
        listed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: is not valid JSON ({error}). Repair it there.") from None
    if not isinstance(listed, list):
        raise InputError(f"{where}: is not a list of events. Give a list of fault_start and fault_end.")
    rows: list[_Row] = []
    unrepaired: dict[str, list[tuple[_Event, int]]] = defaultdict(list)  # by server, with their rows
    orphans = 0
    # Starts sort before ends, so a fault that lasts no time still pairs up.
    for event in sorted(_event(raw, f"{where}, event {place}") for place, raw in enumerate(listed, 1)):
        waiting = unrepaired[event.server]
        if not event.is_end:
            waiting.append((event, len(rows)))
            rows.append(_Row(event.server, event.time_s, math.nan, event.cause[0]))
        elif waiting:
            # A repair that names none of the server's open faults ends the oldest.
            same = (place for place, (start, _) in enumerate(waiting) if start.cause == event.cause)
            _, index = waiting.pop(next(same, 0))
            rows[index] = rows[index]._replace(end_s=event.time_s)
        else:
            orphans += 1
    if orphans:
        notes.append(f"{orphans:,} repairs with no fault before them are left out")
    return rows


def _event(raw: Any, where: str) -> _Event:
    for key in ("node_id", "event_time", "event_type"):
        if not isinstance(raw, dict) or raw.get(key) is None:
            raise InputError(f"{where}: has no {key!r}. Give node_id, event_time and event_type.")
    days = _DAYS(raw["event_time"], f"{where}, event_time in days")
    edge = raw["event_type"]
    if edge not in ("fault_start", "fault_end"):  # Asking first is much quicker on a long trace.
        edge = choose(where, str(edge)[:60], ("fault_start", "fault_end"))
    fault = raw.get("fault_type") or ""
    name, detail = (fault.get("Class", ""), fault.get("Desc", "")) if isinstance(fault, dict) else (fault, "")
    return _Event(days * DAY_S, edge == "fault_end", str(raw["node_id"]).casefold(), (str(name), str(detail)))


def _table_rows(text: str, source: TraceSource, notes: list[str]) -> list[_Row]:
    table = _table(text, source)
    if "end" not in table and "duration" not in table:
        raise InputError(
            f"{table.where}: has no column 'end' or 'duration'. "
            "Add one, or give its heading in faults.trace.columns."
        )
    if table.unread:
        notes.append(f"every row counts, whatever is under {_some(table.unread)}")
    servers = [name.casefold() for name in table.text("server")]
    table.require("server", ~np.isin(servers, _SUMMARIES), "Remove the row that sums up the others.")
    single = np.array([not re.search(r"[,;]|\[\d+-", name) for name in servers])
    table.require("server", single, "Give each server a row of its own.")
    named, start_s = np.array([*map(bool, servers)], bool), _seconds(table, "start", source.unit_s)
    whole = named & ~np.isnan(start_s)
    few = np.sum(~whole) <= min(max(1, _MOST_INCOMPLETE * len(table)), len(table) - 1)
    table.require("server", named | few, "Name the server.")
    begun = (start_s >= 0) & (start_s < 1e10) | np.isnan(start_s) & few
    table.require("start", begun, "Give the time at which the fault began.")
    if not whole.all():
        first = table.lines[int(whole.argmin())]
        notes.append(f"{np.sum(~whole):,} with no server or no start are left out, from line {first:,}")
    ends_s = _ends_s(table, start_s, source.unit_s, notes)
    return list(compress(map(_Row, servers, start_s.tolist(), ends_s.tolist(), table.text("kind")), whole))


def _table(text: str, source: TraceSource) -> InputTable:
    """A column that the cluster file names has to be there, and no other heading stands for it."""
    own = source.columns
    required, optional = (
        {n: a for n, a in usual.items() if n not in own} for usual in (_REQUIRED, _OPTIONAL)
    )
    try:
        table = parse_table(text, str(source.path), {name: [] for name in own.values()} | required, optional)
    except InputError as error:
        hint = " Or give its own headings in faults.trace.columns." * ("has no column" in str(error))
        raise InputError(f"{error}{hint}") from None
    places = {name: table.places[heading] for name, heading in own.items()}
    # A heading that is spoken for no longer stands for the column that it usually would.
    others = {n: at for n, at in table.places.items() if n not in optional or at not in places.values()}
    return replace(table, places=others | places)


def _ends_s(table: InputTable, start_s: Floats, unit_s: float | None, notes: list[str]) -> Floats:
    """From the end, or else from the duration. Where a row has both, they must agree."""
    end_s = np.full(len(table), math.nan)
    for name in ("end", "duration"):
        if name not in table:
            continue
        if name == "duration" and not np.isnan(end_s).all():
            unit_s = unit_s or _unit_that_fits(table, end_s - start_s, notes)
        own_s = _seconds(table, name, unit_s) + (start_s if name == "duration" else 0)
        table.require(name, ~(own_s < start_s), "A repair cannot come before its fault.")
        table.require(name, ~(own_s - start_s > _UNIX_TIME_S), "Write it in the same way as the start.")
        rounding_s = np.maximum(HOUR_S, 0.1 * (end_s - start_s))
        repair = "It differs from the end minus the start. Correct it, or remove one of the two columns."
        table.require(name, ~(abs(own_s - end_s) > rounding_s), repair)
        end_s = np.where(np.isnan(end_s), own_s, end_s)
    return end_s


def _unit_that_fits(table: InputTable, lengths_s: Floats, notes: list[str]) -> float | None:
    """Of durations that are bare numbers, as the rows that also have an end show it."""
    bare, in_minutes = (quantities(table, "duration", TIME, unit_s) for unit_s in (1.0, 60.0))
    telling = (bare != in_minutes) & (bare > 0) & (lengths_s > 0)
    if not telling.any():
        return None
    ratio = float(np.median(lengths_s[telling] / bare[telling]))
    name, unit_s = min(_UNITS_S.items(), key=lambda unit: abs(math.log(unit[1] / ratio)))
    notes.append(f"the ends show that {table.heading('duration')!r} is in {name}")
    return unit_s


def _seconds(table: InputTable, name: str, unit_s: float | None) -> Floats:
    """A column of dates, or of times with a unit. An empty cell gives NaN."""
    first = next((cell for cell in table.text(name) if not is_missing(cell)), "0")
    is_date = name != "duration" and not is_number(first) and not split_cell(first)[1]
    return table.times(name) if is_date else quantities(table, name, TIME, unit_s)
