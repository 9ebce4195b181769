"""Telemetry of optical modules in CSV: a row for each module, lane or metric at each time."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError, letters
from lightloom.formats.operator.capture import Capture, Rows, numbered
from lightloom.formats.operator.fields import note_text
from lightloom.formats.operator.names import Meaning, lacks_unit, meaning, metric_meaning, record
from lightloom.formats.operator.thinning import Thinner
from lightloom.formats.tables.cells import is_missing
from lightloom.formats.tables.codes import Block
from lightloom.formats.tables.measures import TIME_HEADINGS, measure, seconds, with_units
from lightloom.formats.tables.table import InputTable, find_table
from lightloom.model.fleet.port import State
from lightloom.model.fleet.telemetry import LANE_CHANNELS, PORT_CHANNELS, SURROUNDINGS

Parsed = TypeVar("Parsed")

_THREADS = 2
_MILLIAMPS = {"ma": 1.0, "ua": 1e-3, "a": 1e3}
_VOLTS = {"v": 1.0, "mv": 1e-3}
_DEGREES = ["c", "degc", "celsius", "f", "k"]
_PERCENT = ["%", "pct", "percent"]
_LIGHT = ["dbm", "mw", "uw"]
_NAMES = [
    "module",
    "id",
    "laser",
    "transceiver",
    "unit",
    "port",
    "interface",
    "iface",
    "link",
    "logical name",
    "serial",
    "name",
]
REQUIRED = {"module": with_units(_NAMES, ["id", "name", "number"])}
_CHANNELS = {
    "temperature_c": with_units(
        [f"{part} {word}" for part in ["laser", "", "module", "case"] for word in ["temperature", "temp"]],
        _DEGREES,
    ),
    "bias_ma": with_units(
        ["bias", "bias current", "tx bias", "tx bias current", "laser bias", "laser bias current", "current"],
        _MILLIAMPS,
    ),
    "voltage_v": with_units(["voltage", "vcc", "supply voltage", "module voltage"], _VOLTS),
    "bias_rise": with_units(["increase", "bias increase", "current increase", "bias rise"], _PERCENT[1:]),
    "tx_power_dbm": with_units(["tx power", "tx", "output power", "laser output power", "power"], _LIGHT),
    "rx_power_dbm": with_units(["rx power", "rx", "input power", "receive power"], _LIGHT),
    "ber": ["pre fec ber", "raw ber", "raw physical ber", "fec pre ber", "bit error rate"],
}
OPTIONAL = {
    "time": TIME_HEADINGS,
    "host": ["hostname", "switch", "device", "device name", "node"],
    "lane": ["lane id", "channel"],
    "impact": ["weight", "criticality"],
    "cost": ["replacement cost"],
    "metric": ["item", "measurement", "field", "counter"],
    "value": ["reading"],
    "statistic": ["stats type", "stat", "aggregation"],
    "state": ["status", "oper status", "link state", "link status"],
    **_CHANNELS,
}
_STATES = {
    **dict.fromkeys(("up", "connected", "active", "linkup"), State.UP),
    **dict.fromkeys(("down", "notconnect", "polling", "linkdown", "errdisabled"), State.DOWN),
    **dict.fromkeys(("shut", "shutdown", "disabled", "admindown"), State.SHUT),
}
_TYPICAL = ("instant", "", "mean", "average", "avg")  # from the least to the most trusted


_CHANNEL_OF = {
    re.sub("[^a-z]", "", name): channel for channel, names in _CHANNELS.items() for name in [channel, *names]
}
_LANE = re.compile(r"(?:lane|channel|ch)?[\W_]*(\d+)")


def is_telemetry_table(text: str, where: str) -> bool:
    try:
        table = find_table(text, where, REQUIRED, OPTIONAL)
    except InputError:
        return False
    return table is not None and ("value" in table or bool(_columns(table)))


def read_telemetry_table(
    blocks: Iterable[Block], saved_s: float, capture: Capture, thinner: Thinner | None, rows_per_byte: float
) -> None:
    """A table with no times is a snapshot, taken at `saved_s`."""
    blocks = iter(blocks)
    first = next(blocks)
    table, columns = first.head, _columns(first.head)
    if not len(first.lines):
        raise InputError(f"{table.where}: has no rows under its header. Add some.")
    by_metric = "metric" in table and "value" in table
    if not columns and not by_metric and "impact" not in table and "cost" not in table:
        raise InputError(
            f"{table.where}: has no column that shows wear. Add bias_ma, increase (in %), tx_power_dbm, "
            "rx_power_dbm, ber or a counter."
        )
    in_dbm = _is_in_dbm(first, columns, capture)
    thinner = thinner if thinner and thinner.is_needed(rows_per_byte * len(columns)) else None

    def parse(block: Block) -> tuple[Block, Rows, list[Rows]]:
        rows = _keys(block, saved_s, capture)
        return block, rows, [_with_readings(block, rows, *lane, in_dbm) for lane in columns.items()]

    for block, rows, lanes in _ahead(parse, chain([first], blocks)):
        if by_metric:
            _note_metrics(block, rows, capture)
        _note_facts(block, rows, capture)
        for lane in lanes:
            thinner.take(lane, capture) if thinner else capture.rows.append(lane)
    known = {table.heading(name) for name in [*REQUIRED, *OPTIONAL] if name in table}
    known |= {heading for headings in columns.values() for heading in headings.values()} | set(_facts(table))
    capture.unread |= dict.fromkeys(heading for heading in table.header if heading and heading not in known)


def _ahead(parse: Callable[[Block], Parsed], blocks: Iterable[Block]) -> Iterator[Parsed]:
    """Parses some blocks while the next is read. Each is large, so only a few may wait."""
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[Parsed]] = deque()
        for block in blocks:
            waiting.append(pool.submit(parse, block))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _is_in_dbm(block: Block, columns: dict[str, dict[str, str]], capture: Capture) -> bool:
    """Whether light with no unit is in dBm. Only dBm can be negative, and a table's columns agree."""
    light = [h for own in columns.values() for channel, h in own.items() if channel.endswith("power_dbm")]
    measured = {heading: measure(block.column(heading)[0], heading, _LIGHT) for heading in light}
    bare = {heading: values for heading, (values, unit) in measured.items() if not unit}
    if in_dbm := any((values < 0).any() for values in bare.values()):
        capture.notes[f"{', '.join(bare)}: taken as dBm, since some readings are negative."] = None
    return in_dbm


def _facts(table: InputTable) -> dict[str, Meaning]:
    """The columns of a module's part number, serial number and thresholds."""
    named = {h: what for h in table.header if h != table.heading("module") and (what := meaning(h))}
    return {
        heading: what
        for heading, what in named.items()
        if what.channel in ("part", "serial") or (what.threshold and not lacks_unit(what))
    }


def _note_facts(block: Block, rows: Rows, capture: Capture) -> None:
    for name, given in (("impact", capture.impact), ("cost", capture.cost)):
        given |= _last_given(block, rows, name)
    for heading, what in _facts(block.head).items():
        for port, time_s, text in _changes(block, rows, heading):
            note_text(capture, port, time_s, what, text)
    for port, time_s, text in _changes(block, rows, "state") if "state" in block.head else ():
        if state := _STATES.get(letters(text)):
            capture.describe(port, time_s, state=state)
        elif not is_missing(text):
            capture.skip(f"the {block.head.heading('state')} {text!r:.40}. Write up, down or shut")


def _changes(block: Block, rows: Rows, name: str) -> Iterator[tuple[str, float, str]]:
    """Each module's first cell in a column, and every later one that differs, with its time."""
    texts, codes = _labels(block, name)
    order = np.lexsort((rows.time_s, rows.module))
    is_new = (np.diff(rows.module[order], prepend=-1) != 0) | (np.diff(codes[order], prepend=-1) != 0)
    columns = (column[order[is_new]].tolist() for column in (rows.module, rows.time_s, codes))
    return (
        (rows.modules[module], time_s, texts[code]) for module, time_s, code in zip(*columns, strict=True)
    )


def _columns(table: InputTable) -> dict[str, dict[str, str]]:
    """The heading of each channel, by lane. Temperature alone shows no wear."""
    by_lane = _headings_by_lane(table)
    for heading in table.header:
        what = meaning(heading)
        if what and what.channel in PORT_CHANNELS:
            by_lane[""].setdefault(what.channel, heading)
    return {lane: headings for lane, headings in by_lane.items() if set(headings) - set(SURROUNDINGS)}


def _headings_by_lane(table: InputTable) -> dict[str, dict[str, str]]:
    """Columns such as `tx1bias` or `Bias lane 2 (mA)` belong to a lane, which shares the temperature."""
    whole = {channel: table.heading(channel) for channel in _CHANNELS if channel in table}
    shared = {channel: heading for channel, heading in whole.items() if channel in SURROUNDINGS}
    by_lane = {"": whole}
    for heading in table.header:
        lane = _LANE.search(heading.lower())
        name = re.sub(r"[(\[].*|[^a-z]", "", _LANE.sub("", heading.lower()))
        if lane and (channel := _CHANNEL_OF.get(name)) and channel != "voltage_v":
            by_lane.setdefault(lane[1], dict(shared))[channel] = heading
    return by_lane


def _keys(block: Block, saved_s: float, capture: Capture) -> Rows:
    """Each row's module, lane and time."""
    modules, module = _labels(block, "module")
    if "host" in block.head:
        hosts, host = _labels(block, "host")
        pair = host.astype(np.int64) * len(modules) + module
        runs = np.flatnonzero(np.diff(pair, prepend=-1))  # A module's lanes usually follow one another.
        pairs, module = np.unique(pair[runs], return_inverse=True)
        module = np.repeat(module, np.diff(runs, append=len(pair)))
        host, port = divmod(pairs, len(modules))
        prefixes = np.array([f"{name}:" if name else "" for name in hosts], object)
        modules = (prefixes[host] + np.array(modules, object)[port]).tolist()
    time_s = np.full(len(module), saved_s)
    if "time" in block.head:
        table, codes = block.column("time")
        distinct_s, capture.dated = seconds(table, "time")
        time_s = distinct_s[codes]
    lanes, lane = _labels(block, "lane")
    return Rows(
        modules=list(map(sys.intern, modules)),  # every block and file names the same modules again
        module=module.astype(np.int32),
        lanes=lanes,
        lane=lane,
        time_s=time_s,
        readings={},
        where=block.head.where,
        lines=block.lines,
    )


def _labels(block: Block, name: str) -> tuple[list[str], Ints]:
    if name not in block.head:
        return [""], np.broadcast_to(np.int32(0), len(block.lines))
    table, codes = block.column(name)
    names = _names(table, name)
    if name == "module" and "" in names:
        raise table.refusal(names.index(""), name, "is empty. Name the module in every row.")
    labels, places = numbered(names)
    return labels, places[codes]


def _names(table: InputTable, column: str) -> list[str]:
    """Whole numbers that were saved as floats lose their `.0`."""
    names = table.text(column)
    return [name[:-2] for name in names] if all(re.fullmatch(r"\d+[.,]0", n) for n in set(names)) else names


def _values(block: Block, name: str, read: Callable[[InputTable], Floats]) -> Floats:
    table, codes = block.column(name)
    return read(table)[codes]


def _with_readings(block: Block, rows: Rows, lane: str, headings: dict[str, str], in_dbm: bool) -> Rows:
    readings = {
        channel: _values(block, heading, partial(_channel, channel=channel, heading=heading, in_dbm=in_dbm))
        for channel, heading in headings.items()
    }
    return replace(rows, readings=readings, lanes=[lane] * len(rows.lanes) if lane else rows.lanes)


def _note_metrics(block: Block, rows: Rows, capture: Capture) -> None:
    """For a table with the metric's name in one column and its value in another. Extremes are left out."""
    (metrics, metric), (statistics, statistic) = _labels(block, "metric"), _labels(block, "statistic")
    meanings = [_metric(name) for name in metrics]
    for place, what in enumerate(meanings):
        if not what or lacks_unit(what):
            meanings[place], capture.unread[metrics[place] + (" (no unit)" if what else "")] = None, None
    trust = np.array([_TYPICAL.index(s.lower()) if s.lower() in _TYPICAL else -1 for s in statistics])[
        statistic
    ]
    if others := [name for name in statistics if name.lower() not in _TYPICAL]:
        capture.skip(f"the rows whose statistic is {', '.join(others):.80}. Only averages and instants count")
    order = np.argsort(trust, kind="stable")[np.count_nonzero(trust < 0) :]
    values = _values(block, "value", lambda table: table.numbers("value"))
    columns = (column[order].tolist() for column in (metric, rows.module, rows.lane, rows.time_s, values))
    for name, module, lane, time_s, value in zip(*columns, strict=True):
        if what := meanings[name]:
            what = what._replace(lane=rows.lanes[lane]) if rows.lanes[lane] else what
            record(capture, rows.modules[module], time_s, what, value)


def _metric(name: str) -> Meaning | None:
    what = meaning(name) or metric_meaning(name)
    return what if what and what.channel in (*LANE_CHANNELS, *PORT_CHANNELS) else None


def _channel(table: InputTable, channel: str, heading: str, in_dbm: bool) -> Floats:
    if channel not in LANE_CHANNELS:
        return _within(table, heading, table.numbers(heading), 0, 1e30, "Give a count, 0 or more.")
    if channel.endswith("power_dbm"):
        return _light_dbm(table, heading, in_dbm)
    if channel == "temperature_c":
        values, unit = measure(table, heading, _DEGREES)
        values = (values - 32) / 1.8 if unit == "f" else values - 273.15 if unit == "k" else values
        return _within(
            table, heading, values, -60, 200, "Give -60 to 200 C, or name the unit, as in 'temp (K)'."
        )
    if channel == "bias_ma":
        values, unit = measure(table, heading, _MILLIAMPS)
        return _within(table, heading, values * _MILLIAMPS.get(unit, 1), 0, 1e6, "Give a current, 0 or more.")
    if channel == "voltage_v":  # A supply of 0 V means that there is no monitor.
        values, unit = measure(table, heading, _VOLTS)
        values = np.where(values == 0, np.nan, values * _VOLTS.get(unit, 1))
        return _within(table, heading, values, 0, 60, "Give volts, or name the unit, as in 'voltage (mV)'.")
    if channel == "bias_rise":
        values, _ = measure(table, heading, _PERCENT)
        return _within(table, heading, values / 100, -1, 1e3, "Give the rise since new, in percent.")
    return _within(table, heading, table.numbers(heading), 0, 1, "Give an error rate from 0 to 1, like 2e-8.")


def _light_dbm(table: InputTable, heading: str, in_dbm: bool) -> Floats:
    values, unit = measure(table, heading, _LIGHT)
    if not unit and not in_dbm and (values >= 0).any() and not (values < 0).any():
        raise InputError(
            f"{table.where}: column {heading!r} may be dBm or mW. Name it like '{heading} (dBm)'."
        )
    if unit in ("mw", "uw"):
        _within(table, heading, values, 0, np.inf, "Give a power, 0 or more.")
        with np.errstate(divide="ignore"):
            values = 10 * np.log10(values) - (30 if unit == "uw" else 0)
    return _within(table, heading, values, -np.inf, 40, "Give an optical power of at most 40 dBm.")


def _within(table: InputTable, name: str, values: Floats, least: float, most: float, repair: str) -> Floats:
    table.require(name, ~((values < least) | (values > most)), repair)
    return values


def _last_given(block: Block, rows: Rows, name: str) -> dict[str, float]:
    if name not in block.head:
        return {}
    repair = "Give a number, 0 or more."
    values = _values(block, name, lambda table: _within(table, name, table.numbers(name), 0, 1e15, repair))
    order = np.argsort(rows.time_s, kind="stable")
    order = order[~np.isnan(values[order])]
    last = np.full(len(rows.modules), np.nan)
    last[rows.module[order]] = values[order]
    return {module: value for module, value in zip(rows.modules, last.tolist(), strict=True) if value >= 0}
