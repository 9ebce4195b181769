"""Columns of a table whose unit is in the heading (`time_ms`, `Bias (mA)`) or in the cells (`72.4 W`)."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.units import parse_time
from lightloom.formats.tables.cells import is_missing
from lightloom.formats.tables.table import Table

_SHORT_TIME_UNITS = ["s", "sec", "seconds", "ms", "us", "min", "minutes", "h", "hr", "hours", "days"]
_BARE_TIME_UNITS = ["seconds", "minutes", "hours", "hour", "days", "day", "ms"]
_CELL_UNIT = re.compile(r"\s*[-+\N{MINUS SIGN}]?(?:[\d.,]+(?:[eE][-+]?\d+)?|inf)\s*([^\W\d][^\d]*?|%|°\w)\s*")


def with_units(names: Collection[str], units: Iterable[str]) -> list[str]:
    """Every heading made of one of the names and, or not, one of the units."""
    return [f"{name} {unit}".strip() for unit in ["", *units] for name in names]


TIME_HEADINGS = [
    *with_units(["timestamp", "time", "datetime", "date", "elapsed", "age", "t", "ts"], _SHORT_TIME_UNITS),
    *_BARE_TIME_UNITS,
]
DURATION_HEADINGS = with_units(["duration", "length"], _SHORT_TIME_UNITS)


def measure(table: Table, name: str, units: Collection[str]) -> tuple[Floats, str]:
    """A column's numbers, and which of `units` (in lower case) they are in, or "" if nothing says."""
    suffix = _cell_unit(table, name)
    stated = (
        (suffix or table.unit(name)).lower().replace("µ", "u").replace("μ", "u").strip("° ").replace(" ", "")
    )
    if stated and stated not in units:
        raise InputError(
            f"{table.where}: column {table.heading(name)!r} is in {stated!r}. Give it in: {', '.join(units)}."
        )
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", table.heading(name)).lower())
    return table.numbers(name, suffix), stated or (words[-1] if words and words[-1] in units else "")


def seconds(table: Table, name: str) -> tuple[Floats, bool]:
    """A column of times in seconds, and whether they are dates, which count from 1970."""
    if name == "duration" or table.holds_numbers(name) or _cell_unit(table, name):
        values, dated = _numbered_times(table, name)
    else:
        values, dated = table.times(name), True
    table.require(name, np.abs(values) < 1e11, "Give every row a time.")
    return values, dated


def _numbered_times(table: Table, name: str) -> tuple[Floats, bool]:
    if _cell_unit(table, name):  # the unit may change from row to row
        cells = zip(table.text(name), table.lines, strict=True)
        return np.array([parse_time(cell, f"{table.where}, line {line}") for cell, line in cells]), False
    values, unit = measure(table, name, [*_SHORT_TIME_UNITS, "hour", "day", "hrs", "d"])
    if unit:
        values = values * parse_time(f"1 {unit}")
        return values, bool((values > 1e9).all())
    for per_second in (1, 1e3, 1e6, 1e9):
        if not ((values < 1e9 * per_second) | (values > 5e9 * per_second)).any():
            return values / per_second, True
    heading = table.heading(name)
    raise InputError(
        f"{table.where}: column {heading!r} has numbers with no unit. "
        f"Name it like '{heading} (h)' or '{heading}_ms', or give dates."
    )


def _cell_unit(table: Table, name: str) -> str:
    first = next((cell for cell in table.text(name) if not is_missing(cell)), "")
    match = _CELL_UNIT.fullmatch(first)
    return match[1] if match else ""
