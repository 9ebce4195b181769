"""Many captures as one fleet, with each lane's samples in order of time."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.formats.operator.cabling import cabling_of
from lightloom.formats.operator.capture import Capture, Neighbour, Rows
from lightloom.formats.operator.port_names import in_full, renamings
from lightloom.model.fleet.port import NO_PORT, Limits, Port, State, host_of, port_id
from lightloom.model.fleet.telemetry import LANE_CHANNELS, NO_TELEMETRY, Fleet, Telemetry


def merge(captures: Sequence[Capture], *, strict: bool = False) -> Fleet:
    """Where readings disagree the later capture counts; `strict` refuses that among rows of a table."""
    tables = [capture.all_rows() for capture in captures]
    named = _namer(captures, tables)
    said = [
        [(time_s, named(name), Port(**facts)) for (time_s, name), facts in capture.ports.items()]
        for capture in captures
    ]
    ports, inserted_s = _ports(item for own in said for item in own)
    notes = [
        f"{module} held another module before. Only the readings of the newest count."
        for module in sorted(inserted_s)
    ]
    lanes, counters = [], []
    for own, own_tables in zip(said, tables, strict=True):
        removed = {name for _, name, _ in own if name in inserted_s}
        removed -= {name for _, name, port in own if not _differs(port, ports[name])}
        for rows in own_tables:
            rows = replace(rows, modules=list(map(named, rows.modules)))
            of_lanes, of_ports = _split(_since_inserted(rows, inserted_s, removed))
            lanes += of_lanes
            counters += of_ports
    events = {event._replace(port=named(event.port)) for capture in captures for event in capture.events}
    telemetry, clashes = _telemetry(lanes)
    if clashes and strict:
        raise InputError(f"{clashes[0]} Add a time, lane or host column, or remove one row.")
    return Fleet(
        telemetry=telemetry,
        dated=all(capture.dated for capture in captures),
        counters=_telemetry(counters)[0],
        ports=_with_inventory(ports),
        events=sorted(e for e in events if e.time_s >= inserted_s.get(e.port, -math.inf)),
        cabling=cabling_of(_renamed(n, named) for capture in captures for n in capture.neighbours),
        impact={named(name): value for capture in captures for name, value in capture.impact.items()},
        cost={named(name): value for capture in captures for name, value in capture.cost.items()},
        unread=list({name: None for capture in captures for name in capture.unread}),
        unknown_names=sorted({name for capture in captures for name in capture.unknown_names}),
        notes=[
            *{note: None for capture in captures for note in capture.notes},
            *notes,
            *(f"{clash} The later row counts." for clash in clashes[:1]),
        ],
    )


def _namer(captures: Sequence[Capture], tables: Sequence[Sequence[Rows]]) -> Callable[[str], str]:
    """Gives each port one name, however many the files have for it."""
    names: set[str] = set().union(*(rows.modules for own in tables for rows in own))
    for capture in captures:
        names.update(name for _, name in capture.ports)
        names.update(event.port for event in capture.events)
        names.update(port_id(*end) for n in capture.neighbours for end in (n[:2], n[2:4]))
        names.update(capture.impact, capture.cost)
    better = renamings(names, {node: name for capture in captures for node, name in capture.aliases.items()})
    return lambda name: better.get(name, name)


def _renamed(neighbour: Neighbour, named: Callable[[str], str]) -> Neighbour:
    def end(device: str, port: str) -> tuple[str, str]:
        name = named(port_id(device, port))
        return (device, port) if name == port_id(device, port) else (host_of(name), name.split(":", 1)[-1])

    return Neighbour(*end(*neighbour[:2]), *end(*neighbour[2:4]), neighbour.peer_role)


def _ports(said: Iterable[tuple[float, str, Port]]) -> tuple[dict[str, Port], dict[str, float]]:
    """The newest word on each port, and when the module was first seen in those where it was changed."""
    ports: dict[str, Port] = {}
    inserted_s = {}
    for time_s, name, new in sorted(said, key=lambda item: item[0]):
        old = ports.get(name, NO_PORT)
        if _differs(old, new):
            old, inserted_s[name] = Port(state=old.state, state_at_s=old.state_at_s), time_s
        # A monitor that finds no module cannot tell that the port was shut.
        state = State.SHUT if (old.state, new.state) == (State.SHUT, State.EMPTY) else new.state
        ports[name] = Port(
            part=new.part or old.part,
            serial=new.serial or old.serial,
            kind=new.kind or old.kind,
            cage=new.cage or old.cage,
            limits={**old.limits, **_stated(new.limits)},
            flags=old.flags if new.flags is None else new.flags,
            troubles={**old.troubles, **new.troubles},
            bytes_per_s=new.bytes_per_s or old.bytes_per_s,
            full_bytes_per_s=new.full_bytes_per_s or max(old.full_bytes_per_s, old.bytes_per_s),
            has_fec=old.has_fec if new.has_fec is None else new.has_fec,
            counted_s=new.counted_s or old.counted_s,
            state=state or old.state,
            state_at_s=max(time_s, new.state_at_s) if state else old.state_at_s,
        )
    return ports, inserted_s


def _with_inventory(ports: dict[str, Port]) -> dict[str, Port]:
    """EOS lists the module of Et1/1 to Et1/4 under Et1, which is no port."""
    cages = {in_full(name): name for name, port in ports.items() if port.serial and not port.state}
    used = set()
    for name, port in ports.items() if cages else ():
        cage, _, leg = in_full(name).rpartition("/")
        if cage in cages and "Ethernet" in cage and leg.isdecimal():
            module = ports[cages[cage]]
            ports[name] = replace(port, part=module.part, serial=module.serial)
            used.add(cages[cage])
    return {name: port for name, port in ports.items() if name not in used}


def _differs(one: Port, other: Port) -> bool:
    """Commands spell one module's part number in different ways, so the serial number decides."""
    if one.serial and other.serial:
        return one.serial != other.serial
    return bool(one.part and other.part and one.part != other.part)


def _stated(limits: Mapping[str, Limits]) -> dict[str, Limits]:
    """A module shows the same value, zero, for both of a pair of thresholds that it does not set."""
    found = {}
    for channel, four in limits.items():
        if four.low_warning == four.high_warning:
            four = four._replace(low_warning=math.nan, high_warning=math.nan)
        if four.low_alarm == four.high_alarm:
            four = four._replace(low_alarm=math.nan, high_alarm=math.nan)
        if any(value and not math.isnan(value) for value in four):
            found[channel] = four
    return found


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
            given = ~np.isnan(values)
            at, values = (places, values) if given.all() else (places[given], values[given])
            before = readings[channel][at if rows.lines is not None else slice(0)]
            readings[channel][at] = values
            if rows.lines is not None and len(at):
                clashing = (readings[channel][at] != values) | ((before != values) & ~np.isnan(before))
                clashes += [
                    _clash(rows, row, channel) for row in np.flatnonzero(given)[clashing][:1].tolist()
                ]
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
