"""Many captures as one fleet, with each lane's samples in order of time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.formats.operator.cabling import cabling_of
from lightloom.formats.operator.capture import Capture, Rows
from lightloom.model.fleet.port import Limits, Port
from lightloom.model.fleet.telemetry import LANE_CHANNELS, NO_TELEMETRY, Fleet, Telemetry


def merge(captures: Sequence[Capture], *, strict: bool = False) -> Fleet:
    """Where readings disagree the later capture counts; `strict` refuses that among rows of a table."""
    ports, inserted_s = _ports(captures)
    notes = [
        f"{module} held another module before. Only the readings of the newest count."
        for module in sorted(inserted_s)
    ]
    lanes, counters = [], []
    for capture in captures:
        removed = {module for (_, module), port in capture.ports.items() if module in inserted_s}
        removed -= {
            module for (_, module), port in capture.ports.items() if not _differs(port, ports[module])
        }
        for rows in capture.all_rows():
            of_lanes, of_ports = _split(_since_inserted(rows, inserted_s, removed))
            lanes += of_lanes
            counters += of_ports
    events = sorted({event for capture in captures for event in capture.events})
    telemetry, clashes = _telemetry(lanes)
    if clashes and strict:
        raise InputError(f"{clashes[0]} Add a time, lane or host column, or remove one row.")
    return Fleet(
        telemetry=telemetry,
        dated=all(capture.dated for capture in captures),
        counters=_telemetry(counters)[0],
        ports=ports,
        events=events,
        cabling=cabling_of(neighbour for capture in captures for neighbour in capture.neighbours),
        impact={module: value for capture in captures for module, value in capture.impact.items()},
        cost={module: value for capture in captures for module, value in capture.cost.items()},
        unread=list({name: None for capture in captures for name in capture.unread}),
        notes=[*notes, *(f"{clash} The later row counts." for clash in clashes[:1])],
    )


def _ports(captures: Sequence[Capture]) -> tuple[dict[str, Port], dict[str, float]]:
    """The newest word on each port, and when the module was first seen in those where it was changed."""
    ports: dict[str, Port] = {}
    inserted_s = {}
    said = sorted(
        (item for capture in captures for item in capture.ports.items()), key=lambda item: item[0][0]
    )
    for (time_s, module), new in said:
        old = ports.get(module, new)
        if _differs(old, new):
            old, inserted_s[module] = Port(bytes_per_s=old.bytes_per_s, state=old.state), time_s
        ports[module] = Port(
            part=new.part or old.part,
            serial=new.serial or old.serial,
            limits={**old.limits, **_stated(new.limits)} if old is not new else _stated(new.limits),
            flags=new.flags if new.flags or new.part or new.limits else old.flags,
            bytes_per_s=new.bytes_per_s or old.bytes_per_s,
            state=new.state or old.state,
        )
    return ports, inserted_s


def _differs(one: Port, other: Port) -> bool:
    return any(a and b and a != b for a, b in ((one.part, other.part), (one.serial, other.serial)))


def _stated(limits: Mapping[str, Limits]) -> dict[str, Limits]:
    """A module with no thresholds shows the same value, zero, for all of them."""
    given = {channel: [value for value in four if not math.isnan(value)] for channel, four in limits.items()}
    return {
        channel: limits[channel]
        for channel, values in given.items()
        if len(set(values)) > 1 or (len(values) == 1 and values[0])
    }


def _since_inserted(rows: Rows, inserted_s: Mapping[str, float], removed: set[str]) -> Rows:
    if not inserted_s:
        return rows
    since_s = np.array([math.inf if m in removed else inserted_s.get(m, -math.inf) for m in rows.modules])
    return rows.only(rows.time_s >= since_s[rows.module])


def _split(rows: Rows) -> tuple[list[Rows], list[Rows]]:
    """The readings of lanes, and those of whole ports."""
    of_lanes = {channel: values for channel, values in rows.readings.items() if channel in LANE_CHANNELS}
    of_ports = {channel: values for channel, values in rows.readings.items() if channel not in of_lanes}
    return (
        [replace(rows, readings=of_lanes)] if of_lanes else [],
        [replace(rows, readings=of_ports, lanes=[""] * len(rows.lanes))] if of_ports else [],
    )


def _telemetry(parts: Sequence[Rows]) -> tuple[Telemetry, list[str]]:
    """Also says where rows of a table disagree."""
    parts = [rows for rows in parts if len(rows.time_s)]
    if not parts:
        return NO_TELEMETRY, []
    modules, lanes = _places(rows.modules for rows in parts), _places(rows.lanes for rows in parts)
    series = np.concatenate(
        [
            _renumbered(r.modules, modules)[r.module] * len(lanes) + _renumbered(r.lanes, lanes)[r.lane]
            for r in parts
        ]
    )
    sample, series, time_s = _samples(series, np.concatenate([rows.time_s for rows in parts]))
    readings: dict[str, Floats] = {}
    clashes = []
    ends = np.cumsum([len(rows.time_s) for rows in parts])
    for rows, places in zip(parts, np.split(sample, ends[:-1]), strict=True):
        for channel, values in rows.readings.items():
            if channel not in readings:
                readings[channel] = np.full(len(time_s), np.nan)
            given = np.flatnonzero(~np.isnan(values))
            at, values = places[given], values[given]
            before = readings[channel][at]
            readings[channel][at] = values
            if rows.lines is not None and len(at):
                clashing = (readings[channel][at] != values) | ((before != values) & ~np.isnan(before))
                clashes += [_clash(rows, row, channel) for row in given[clashing][:1].tolist()]
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    module, lane = divmod(series[starts], len(lanes))
    module_names, lane_names = list(modules), list(lanes)
    telemetry = Telemetry(
        ids=[module_names[i] for i in module.tolist()],
        lanes=[lane_names[i] for i in lane.tolist()],
        starts=np.append(starts, len(series)),
        time_s=time_s,
        readings=readings,
    )
    return telemetry, clashes


def _samples(series: Ints, time_s: Floats) -> tuple[Ints, Ints, Floats]:
    """Each row's sample, and each sample's series and time."""
    order = np.argsort(time_s, kind="stable")
    order = order[np.argsort(series[order], kind="stable")]
    series, time_s = series[order], time_s[order]
    is_new = np.concatenate([[True], (series[1:] != series[:-1]) | (time_s[1:] != time_s[:-1])])
    sample = np.empty(len(order), np.int32)
    sample[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return sample, series[is_new], time_s[is_new]


def _places(lists: Iterable[Sequence[str]]) -> dict[str, int]:
    """In order of name, so that the order of rows and files changes nothing."""
    return {name: place for place, name in enumerate(sorted(set().union(*lists)))}


def _renumbered(names: Sequence[str], places: Mapping[str, int]) -> Ints:
    return np.fromiter(map(places.__getitem__, names), np.int64, len(names))


def _clash(rows: Rows, row: int, channel: str) -> str:
    assert rows.lines is not None
    return (
        f"{rows.where}, line {rows.lines[row]}: its {channel} differs from another reading of "
        f"{rows.modules[rows.module[row]]} at that time."
    )
