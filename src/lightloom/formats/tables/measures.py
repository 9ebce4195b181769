"""Columns of names, and of quantities with a unit in the cells, another column, the heading or the title."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError, letters
from lightloom.base.names import Names
from lightloom.formats.tables.cells import CellError, is_missing, plain_name
from lightloom.formats.tables.table import InputTable
from lightloom.formats.tables.units import TIME, Dimension, parse_quantities, split_cell

TOTALS = ("total", "totals", "sum", "grandtotal", "all")
_SHORT_TIME_UNITS = ["s", "sec", "seconds", "ms", "us", "min", "minutes", "h", "hr", "hours", "days"]
_BARE_TIME_UNITS = ["seconds", "minutes", "hours", "hour", "days", "day", "ms"]


def with_units(names: Collection[str], units: Iterable[str]) -> list[str]:
    """Every heading made of one of the names and, or not, one of the units."""
    return [f"{name} {unit}".strip() for unit in ["", *units] for name in names]


TIME_HEADINGS = [
    *with_units(["timestamp", "time", "datetime", "date", "elapsed", "age", "t", "ts"], _SHORT_TIME_UNITS),
    *_BARE_TIME_UNITS,
]


def name_cells(table: InputTable, name: str) -> list[str]:
    names, codes = _distinct_names(table, name)
    return [names[code] for code in codes.tolist()]


def name_columns(table: InputTable, columns: Iterable[str], noun: str) -> tuple[Names, list[Ints]]:
    """The names that the columns share, and each row's place among them for each column."""
    distinct = [_distinct_names(table, column) for column in columns]
    mentions: Counter[str] = Counter()
    for spellings, codes in distinct:
        for spelling, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
            mentions[spelling] += count
    names = Names.mentioned(mentions, noun, table.where)
    return names, [names.places(spellings, table.where)[codes] for spellings, codes in distinct]


def _distinct_names(table: InputTable, name: str) -> tuple[list[str], Ints]:
    """The name in each distinct cell of a column, and each row's place among those."""
    cells = table.text(name)
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    for cell in codes:
        if is_missing(cell) or cell.startswith(("-", "#")) or letters(cell) in TOTALS:
            raise table.refusal(cells.index(cell), name, "names nothing. Give a name, or remove the row.")
    return list(map(plain_name, codes)), np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))


def quantities(
    table: InputTable, name: str, dimension: Dimension, bare: float | None = None, may_mix: bool = False
) -> Floats:
    """A column in SI units, with NaN where a value is missing.

    If the table states no unit, the numbers are multiplied by `bare`, or refused if that is None.
    """
    cells, unit = table.text(name), _stated_unit(table, name, dimension)
    try:
        return parse_quantities(cells, dimension, unit, bare, table.decimal_mark, may_mix)
    except CellError as error:
        raise table.refusal(cells.index(error.cell), name, str(error)) from None


def measure(table: InputTable, name: str, units: Collection[str]) -> tuple[Floats, str]:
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
    titled = re.findall(r"(?:\bin |[\[(])([a-z]{2,})\b", table.title.lower())
    implied = next((word for word in (*words[-1:], *titled) if word in units), "")
    return table.numbers(name, suffix), stated or implied


def seconds(table: InputTable, name: str) -> tuple[Floats, bool]:
    """A column of times in seconds, and whether they are dates, which count from 1970."""
    suffix = _cell_unit(table, name)
    if name != "duration" and not suffix and not table.holds_numbers(name):
        values, dated = table.times(name), True
    elif suffix or _stated_unit(table, name, TIME):
        values = quantities(table, name, TIME)
        dated = bool((values > 1e9).all())
    else:
        values, dated = _unix_times(table, name), True
    table.require(name, np.abs(values) < 1e11, "Give every row a time.")
    return values, dated


def _unix_times(table: InputTable, name: str) -> Floats:
    values, heading = table.numbers(name), table.heading(name)
    for per_second in (1, 1e3, 1e6, 1e9):
        if not ((values < 1e9 * per_second) | (values > 5e9 * per_second)).any():
            return values / per_second
    raise InputError(
        f"{table.where}: column {heading!r} has numbers with no unit. "
        f"Name it like '{heading} (h)' or '{heading}_ms', or give dates."
    )


def _stated_unit(table: InputTable, name: str, dimension: Dimension) -> str | list[str]:
    """The unit of the whole column, or of each row. The statement nearest to the number wins."""
    heading = table.heading(name)
    rest, unit = dimension.split_heading(heading)
    for other in table.unread:
        owner = re.fullmatch(r"(.*?)(?:units?|uom)", letters(other))
        if owner and owner[1] in ("", letters(rest), letters(name)):
            units = [unit if is_missing(cell) else cell for cell in table.text(other)]
            # A plain `unit` column may belong to another quantity, but one with no other owner is ours.
            if owner[1] or (not unit and not _cell_unit(table, name) and dimension is not TIME):
                return units
            if any(dimension.is_unit(cell) for cell in set(table.text(other))):
                return units
    if unit and letters(heading) != "bytes":
        return unit
    titled = dimension.title_unit(table.title, table.where)
    if unit and titled and dimension.scale(titled, table.where) != 1:
        raise InputError(
            f"{table.where}: the title says {titled} and the heading bytes. Name it 'size ({titled})'."
        )
    return titled


def _cell_unit(table: InputTable, name: str) -> str:
    return split_cell(next((cell for cell in table.text(name) if not is_missing(cell)), ""))[1]
