"""Telemetry of optical modules in CSV: one row for each module, or lane, at each time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.progress import progress
from lightloom.formats.measures import TIME_HEADINGS, measure, seconds, with_units
from lightloom.formats.table import Table, read_table
from lightloom.model.telemetry import Fleet, Telemetry

_MILLIAMPS = {"ma": 1.0, "ua": 1e-3, "a": 1e3}
_DEGREES = ["c", "degc", "celsius", "f", "k"]
_PERCENT = ["%", "pct", "percent"]
_LIGHT = ["dbm", "mw", "uw"]
_NAMES = ["module", "id", "laser", "transceiver", "unit", "port", "interface", "link", "serial", "name"]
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
    "ber": ["pre fec ber", "raw ber", "raw physical ber", "bit error rate"],
}
_OPTIONAL = {
    "time": TIME_HEADINGS,
    "host": ["hostname", "switch", "device", "device name", "node"],
    "lane": ["lane id", "channel"],
    "impact": ["weight", "criticality"],
    "cost": ["replacement cost"],
    **_CHANNELS,
}


_CHANNEL_OF = {
    re.sub("[^a-z]", "", name): channel for channel, names in _CHANNELS.items() for name in [channel, *names]
}
_LANE = re.compile(r"(?:lane|channel|ch)?[\W_]*(\d+)")


@dataclass(frozen=True)
class _Rows:
    """A file's rows. Where lanes stand side by side, each lane's columns make one of these."""

    table: Table
    modules: list[str]
    lanes: list[str]
    time_s: Floats
    dated: bool
    headings: dict[str, str]  # by channel


def read_fleet(paths: Sequence[PathLike]) -> Fleet:
    """Files may cover other modules, other times or other channels, and may overlap where they agree."""
    files = [rows for path in progress(paths, "Reading telemetry") for rows in _read_rows(path)]
    known = set()
    for file in files:
        if file.dated != files[0].dated:
            raise InputError(f"{file.table.where}: only one of it and {paths[0]} has dates. Use one clock.")
        known |= {file.table.heading(name) for name in [*_MODULE, *_OPTIONAL] if name in file.table}
        known |= set(file.headings.values())
    headings = dict.fromkeys(heading for file in files for heading in file.table.header)
    return Fleet(
        telemetry=_merge(files),
        dated=files[0].dated,
        impact=_last_given(files, "impact"),
        cost=_last_given(files, "cost"),
        unread=[heading for heading in headings if heading and heading not in known],
    )


def _read_rows(path: PathLike) -> list[_Rows]:
    table = read_table(path, _MODULE, _OPTIONAL)
    if not len(table):
        raise InputError(f"{path}: has no rows under its header. Add some.")
    by_lane = {
        lane: headings
        for lane, headings in _headings_by_lane(table).items()
        if set(headings) - {"temperature_c"}
    }
    if not by_lane:
        raise InputError(
            f"{path}: has no column that shows wear. Add bias_ma, increase (in %), tx_power_dbm, "
            "rx_power_dbm or ber."
        )
    clock = seconds(table, "time") if "time" in table else (np.zeros(len(table)), False)
    modules, lanes = _modules(table), _names(table, "lane")
    return [
        _Rows(table, modules, [lane] * len(table) if lane else lanes, *clock, headings)
        for lane, headings in by_lane.items()
    ]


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


def _modules(table: Table) -> list[str]:
    names = _names(table, "module")
    if "" in names:
        raise table.refusal(names.index(""), "module", "is empty. Name the module in every row.")
    if "host" not in table:
        return names
    return [f"{host}:{name}" if host else name for host, name in zip(table.text("host"), names, strict=True)]


def _names(table: Table, column: str) -> list[str]:
    """Whole numbers that were saved as floats lose their `.0`."""
    names = table.text(column)
    return [name[:-2] for name in names] if all(re.fullmatch(r"\d+[.,]0", n) for n in set(names)) else names


def _channel(table: Table, channel: str, heading: str) -> Floats:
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


def _last_given(files: Sequence[_Rows], name: str) -> dict[str, float]:
    given: dict[str, float] = {}
    for file in files:
        if name in file.table:
            values = _within(file.table, name, file.table.numbers(name), 0, 1e15, "Give a number, 0 or more.")
            rows = np.argsort(file.time_s, kind="stable")
            given |= {file.modules[row]: float(values[row]) for row in rows[~np.isnan(values[rows])]}
    return given


def _merge(files: Sequence[_Rows]) -> Telemetry:
    modules, module = _numbered([name for file in files for name in file.modules])
    lanes, lane = _numbered([name for file in files for name in file.lanes])
    series = module * len(lanes) + lane
    time_s = np.concatenate([file.time_s for file in files])
    order = np.lexsort((time_s, series))
    series, time_s = series[order], time_s[order]
    is_new = (np.diff(series, prepend=-1) != 0) | (np.diff(time_s, prepend=0) != 0)
    sample = np.cumsum(is_new) - 1

    readings = {}
    for channel in dict.fromkeys(channel for file in files for channel in file.headings):
        parts = [
            _channel(file.table, channel, file.headings[channel])
            if channel in file.headings
            else np.full(len(file.table), np.nan)
            for file in files
        ]
        values = np.concatenate(parts)[order]
        given = np.flatnonzero(~np.isnan(values))
        readings[channel] = merged = np.full(sample[-1] + 1, np.nan)
        merged[sample[given[::-1]]] = values[given[::-1]]
        clashes = given[merged[sample[given]] != values[given]]
        if len(clashes):
            raise _clash(files, int(order[clashes].min()), channel)
    kept, starts = np.unique(series[is_new], return_index=True)
    return Telemetry(
        ids=[modules[i] for i in (kept // len(lanes)).tolist()],
        lanes=[lanes[i] for i in (kept % len(lanes)).tolist()],
        starts=np.append(starts, sample[-1] + 1),
        time_s=time_s[is_new],
        readings=readings,
    )


def _numbered(names: list[str]) -> tuple[list[str], Ints]:
    """The distinct names in order, so that the order of rows changes nothing, and each name's place."""
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    return list(places), np.fromiter(map(places.__getitem__, names), np.int64, len(names))


def _clash(files: Sequence[_Rows], row: int, channel: str) -> InputError:
    for file in files:
        if row < len(file.table):
            break
        row -= len(file.table)
    missing = " or ".join(repr(name) for name in ("time", "lane", "host") if name not in file.table)
    repair = f"Add a {missing} column, or remove one row." if missing else "Remove one row."
    return file.table.refusal(
        row,
        file.headings[channel],
        f"differs from another reading of {file.modules[row]} at that time. {repair}",
    )
