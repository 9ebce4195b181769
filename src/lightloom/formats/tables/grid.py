"""A grid of numbers, with or without a title and labels along its top and side."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.formats.tables.cells import CellError, is_missing, is_number, plain_name
from lightloom.formats.tables.table import (
    COMMENTS,
    SEPARATORS,
    body_cells,
    filled_width,
    split_rows,
    usual_mark,
)
from lightloom.formats.tables.units import Dimension, parse_quantities, split_cell, traffic_in

_TRAFFIC = traffic_in(1.0)
_PROSE = re.compile(r"(?i)in|of|between|per|for|the|matrix|traffic|demand|units?:?")


@dataclass(eq=False)
class Grid:
    """Labels that are numbers look like data, so the reader says when a first row or column holds them."""

    where: str
    separator: str
    title: str
    header: list[str]  # the corner, if there is one, and the columns' labels
    sides: list[str]  # the rows' labels
    rows: list[list[str]]
    lines: list[int]

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def tops(self) -> list[str]:
        return self.header[-self.width :]

    def take_header(self) -> None:
        self.header = list(map(plain_name, self.rows.pop(0)))
        del self.lines[0]

    def take_sides(self) -> None:
        self.sides = [plain_name(row.pop(0)) for row in self.rows]

    def values(self, dimension: Dimension) -> Floats:
        """In SI units, with NaN where a cell is empty. Units that end the labels are taken off them."""
        stated = [self.title, *(f"({cell})" for cell in self.header[: -self.width])]
        tops = self.tops
        for labels in (tops, self.sides):
            split = list(map(dimension.split_heading, labels))
            if all(rest and dimension.is_unit(unit) for rest, unit in split):
                labels[:] = [rest for rest, _ in split]
                stated += [f"({unit})" for _, unit in split]
        self.header = tops
        unit = dimension.title_unit(" ".join(dict.fromkeys(stated)), self.where)
        cells = list(chain.from_iterable(self.rows))
        try:
            values = parse_quantities(cells, dimension, unit, 1.0, partial(usual_mark, self.separator))
        except CellError as error:
            line = self.lines[cells.index(error.cell) // self.width]
            raise InputError(f"{self.where}, line {line}: {error.cell.strip()[:60]!r} {error}") from None
        return values.reshape(len(self.rows), self.width)


def parse_grid(text: str, where: str) -> Grid:
    separator = _separator(text, where)
    rows = list(split_rows(text, where, separator))
    widths = Counter(filled_width(row) for _, row in rows if any(map(_is_value, row[:3])))
    if not widths:
        raise InputError(f"{where}: holds no rows of numbers. Give a matrix with one row a line.")
    usual_width, start = widths.most_common(1)[0][0], 0
    while start + 1 < len(rows) and _precedes_data(rows[start][1], rows[start + 1][1], usual_width):
        start += 1
    above = [list(map(plain_name, row[: filled_width(row)])) for _, row in rows[:start]]
    body = [(line, row) for line, row in rows[start:] if not row[0].startswith(("# ", "```"))] or rows[start:]
    width = max(filled_width(row) for _, row in body)
    cells, lines = body_cells(iter(body), where, [""] * width, pad=False)
    grid = Grid(
        where, separator, "", [], [], [cells[i : i + width] for i in range(0, len(cells), width)], lines
    )
    if not lines:
        raise InputError(f"{where}: holds no rows of numbers. Give a matrix with one row a line.")
    if width > 1 and _are_labels(cells[::width]):
        grid.take_sides()
    for row in reversed(above):
        if labels := _header(row, grid.width):
            grid.header = labels
            above.remove(row)
            break
    grid.title = " ".join(chain.from_iterable(above))
    return grid


def _separator(text: str, where: str) -> str:
    for separator in SEPARATORS:
        sample = [row for _, row in islice(split_rows(text, where, separator), 20)]
        if 2 * sum(any(map(_is_value, row[1:3])) for row in sample[-4:]) >= min(len(sample), 4):
            return separator
    return " "


def _is_value(cell: str) -> bool:
    return is_number(cell) or (len(unit := split_cell(cell)[1]) > 1 and _TRAFFIC.is_unit(unit))


def _are_labels(cells: Sequence[str]) -> bool:
    return not all(map(is_missing, cells)) and not any(map(_is_value, cells))


def _precedes_data(row: Sequence[str], below: Sequence[str], width: int) -> bool:
    """Whether a row is a title or a header."""
    begins_with_word = not is_missing(row[0]) and not _is_value(row[0])
    short = filled_width(row) < max(width - 1, 2)
    return (
        row[0].startswith(COMMENTS)
        or _are_labels(row[1:])
        or (begins_with_word and (short or _is_value(below[0])))
    )


def _header(row: list[str], width: int) -> list[str]:
    """The row if it labels the columns, and nothing if it is a title or a row of units."""
    if row[0].startswith("#"):  # NumPy writes its header as a comment
        row = [cell for cell in (row[0].lstrip("# "), *row[1:]) if cell]
        if not all(re.search(r"\D\d+$", cell) for cell in row):
            return []
    labels = row[-width:]
    is_title = any(map(_PROSE.fullmatch, row[1:])) or all(map(_TRAFFIC.is_unit, labels))
    return row if len(row) in (width, width + 1) and not is_title else []
