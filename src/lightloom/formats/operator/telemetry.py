"""Telemetry of optical modules in CSV: a row for each module, lane or metric at each time."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from io import BufferedIOBase

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.formats.operator.capture import Capture, Rows, numbered
from lightloom.formats.operator.names import Meaning, lacks_unit, meaning, metric_meaning, record
from lightloom.formats.tables.codes import Block, read_blocks
from lightloom.formats.tables.measures import TIME_HEADINGS, measure, seconds, with_units
from lightloom.formats.tables.table import Table, find_table
from lightloom.model.fleet.port import port_id
from lightloom.model.fleet.telemetry import LANE_CHANNELS, PORT_CHANNELS

_MILLIAMPS = {"ma": 1.0, "ua": 1e-3, "a": 1e3}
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
_MODULE = {"module": with_units(_NAMES, ["id", "name", "number"])}
_CHANNELS = {
    "temperature_c": with_units(
        [f"{part} {word}" for part in ["laser", "", "module", "case"] for word in ["temperature", "temp"]],
        _DEGREES,
    ),
    "bias_ma": with_units(
        ["bias", "bias current", "tx bias", "tx bias current", "laser bias", "laser bias current", "current"],
        _MILLIAMPS,
    ),
    "bias_rise": with_units(["increase", "bias increase", "current increase", "bias rise"], _PERCENT[1:]),
    "tx_power_dbm": with_units(["tx power", "tx", "output power", "laser output power", "power"], _LIGHT),
    "rx_power_dbm": with_units(["rx power", "rx", "input power", "receive power"], _LIGHT),
    "ber": ["pre fec ber", "raw ber", "raw physical ber", "fec pre ber", "bit error rate"],
}
_OPTIONAL = {
    "time": TIME_HEADINGS,
    "host": ["hostname", "switch", "device", "device name", "node"],
    "lane": ["lane id", "channel"],
    "impact": ["weight", "criticality"],
    "cost": ["replacement cost"],
    "metric": ["item", "measurement", "field", "counter"],
    "value": ["reading"],
    "statistic": ["stats type", "stat", "aggregation"],
    **_CHANNELS,
}
_TYPICAL = ("instant", "", "mean", "average", "avg")  # from the least to the most trusted


_CHANNEL_OF = {
    re.sub("[^a-z]", "", name): channel for channel, names in _CHANNELS.items() for name in [channel, *names]
}
_LANE = re.compile(r"(?:lane|channel|ch)?[\W_]*(\d+)")


def is_telemetry_table(text: str, where: str) -> bool:
    try:
        table = find_table(text, where, _MODULE, _OPTIONAL)
    except InputError:
        return False
    return table is not None and ("value" in table or bool(_columns(table)))


def read_telemetry_table(
    head: bytes, file: BufferedIOBase, where: str, saved_s: float, capture: Capture, limit_bytes: int
) -> None:
    """Reads `head` and the rest of `file`. A table with no times is a snapshot, taken at `saved_s`."""
    for block in read_blocks(head, file, where, _MODULE, _OPTIONAL, limit_bytes):
        table = block.head
        if not len(block.lines):
            raise InputError(f"{where}: has no rows under its header. Add some.")
        columns, by_metric = _columns(table), "metric" in table and "value" in table
        if not columns and not by_metric and "impact" not in table and "cost" not in table:
            raise InputError(
                f"{where}: has no column that shows wear. Add bias_ma, increase (in %), tx_power_dbm, "
                "rx_power_dbm, ber or a counter."
            )
        rows = _keys(block, saved_s, capture)
        if by_metric:
            _note_metrics(block, rows, capture)
        capture.rows += [_with_readings(block, rows, lane, headings) for lane, headings in columns.items()]
        for name, given in (("impact", capture.impact), ("cost", capture.cost)):
            given |= _last_given(block, rows, name)
        known = {table.heading(name) for name in [*_MODULE, *_OPTIONAL] if name in table}
        known |= {heading for headings in columns.values() for heading in headings.values()}
        capture.unread |= dict.fromkeys(
            heading for heading in table.header if heading and heading not in known
        )


def _columns(table: Table) -> dict[str, dict[str, str]]:
    """The heading of each channel, by lane. Temperature alone shows no wear."""
    by_lane = _headings_by_lane(table)
    for heading in table.header:
        what = meaning(heading)
        if what and what.channel in PORT_CHANNELS:
            by_lane[""].setdefault(what.channel, heading)
    return {lane: headings for lane, headings in by_lane.items() if set(headings) - {"temperature_c"}}


def _headings_by_lane(table: Table) -> dict[str, dict[str, str]]:
    """Columns such as `tx1bias` or `Bias lane 2 (mA)` belong to a lane, which shares the temperature."""
    whole = {channel: table.heading(channel) for channel in _CHANNELS if channel in table}
    shared = {channel: heading for channel, heading in whole.items() if channel == "temperature_c"}
    by_lane = {"": whole}
    for heading in table.header:
        lane = _LANE.search(heading.lower())
        name = re.sub(r"[(\[].*|[^a-z]", "", _LANE.sub("", heading.lower()))
        if lane and (channel := _CHANNEL_OF.get(name)):
            by_lane.setdefault(lane[1], dict(shared))[channel] = heading
    return by_lane


def _keys(block: Block, saved_s: float, capture: Capture) -> Rows:
    """Each row's module, lane and time."""
    modules, module = _labels(block, "module")
    if "host" in block.head:
        hosts, host = _labels(block, "host")
        pairs, module = np.unique(host.astype(np.int64) * len(modules) + module, return_inverse=True)
        host, port = divmod(pairs, len(modules))
        modules = [port_id(hosts[h], modules[p]) for h, p in zip(host.tolist(), port.tolist(), strict=True)]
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


def _names(table: Table, column: str) -> list[str]:
    """Whole numbers that were saved as floats lose their `.0`."""
    names = table.text(column)
    return [name[:-2] for name in names] if all(re.fullmatch(r"\d+[.,]0", n) for n in set(names)) else names


def _values(block: Block, name: str, read: Callable[[Table], Floats]) -> Floats:
    table, codes = block.column(name)
    return read(table)[codes]


def _with_readings(block: Block, rows: Rows, lane: str, headings: dict[str, str]) -> Rows:
    readings = {
        channel: _values(block, heading, partial(_channel, channel=channel, heading=heading))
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


def _channel(table: Table, channel: str, heading: str) -> Floats:
    if channel not in LANE_CHANNELS:
        return _within(table, heading, table.numbers(heading), 0, 1e30, "Give a count, 0 or more.")
    if channel.endswith("power_dbm"):
        return _light_dbm(table, heading)
    if channel == "temperature_c":
        values, unit = measure(table, heading, _DEGREES)
        values = (values - 32) / 1.8 if unit == "f" else values - 273.15 if unit == "k" else values
        return _within(
            table, heading, values, -60, 200, "Give -60 to 200 C, or name the unit, as in 'temp (K)'."
        )
    if channel == "bias_ma":
        values, unit = measure(table, heading, _MILLIAMPS)
        return _within(table, heading, values * _MILLIAMPS.get(unit, 1), 0, 1e6, "Give a current, 0 or more.")
    if channel == "bias_rise":
        values, _ = measure(table, heading, _PERCENT)
        return _within(table, heading, values / 100, -1, 1e3, "Give the rise since new, in percent.")
    return _within(table, heading, table.numbers(heading), 0, 1, "Give an error rate from 0 to 1, like 2e-8.")


def _light_dbm(table: Table, heading: str) -> Floats:
    values, unit = measure(table, heading, _LIGHT)
    if not unit and (values >= 0).any() and not (values < 0).any():
        raise InputError(
            f"{table.where}: column {heading!r} may be dBm or mW. Name it like '{heading} (dBm)'."
        )
    if unit in ("mw", "uw"):
        _within(table, heading, values, 0, np.inf, "Give a power, 0 or more.")
        with np.errstate(divide="ignore"):
            values = 10 * np.log10(values) - (30 if unit == "uw" else 0)
    return _within(table, heading, values, -np.inf, 40, "Give an optical power of at most 40 dBm.")


def _within(table: Table, name: str, values: Floats, least: float, most: float, repair: str) -> Floats:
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
