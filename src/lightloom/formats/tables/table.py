"""Delimited text as people save it: any common separator, title and blank rows, headers in any case."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from lightloom.base.arrays import Bools, Floats
from lightloom.base.errors import InputError, letters
from lightloom.base.files import PathLike, read_text
from lightloom.formats.tables.cells import (
    CellError,
    is_missing,
    is_number,
    parse_numbers,
    parse_times,
    proven_mark,
)
from lightloom.formats.tables.units import BRACKETED, Dimension

MAX_TABLE_BYTES = 256 * 2**20
SEPARATORS = "\t;,|"
COMMENTS = ("#", "```")
_SAMPLE_ROWS = 100  # a header must be among these
_SAMPLE_CELLS = 20_000
_DOWN = frozenset(["down", "linkdown", "admindown", "failed", "dead", "disabled", "blocked", "offline"])

Columns = Mapping[str, Sequence[str]]  # our name for a column -> other names that people give it


class Quantity(list[str]):
    """The other names of a column whose heading may end with a unit, as `size_MiB` does, or be one."""

    def __init__(self, dimension: Dimension, names: Sequence[str]) -> None:
        super().__init__(names)
        self.dimension = dimension


@dataclass(frozen=True, eq=False)
class InputTable:
    """The rows below a header. A column is named by its key in `places`, or by its heading."""

    where: str
    separator: str
    header: tuple[str, ...]
    places: Mapping[str, int]
    cells: list[str]  # row after row
    lines: list[int]  # of each row in the file
    title: str = ""  # all that stands above the header
    unread: tuple[str, ...] = ()  # the headings that the reader did not ask for

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.places

    def heading(self, name: str) -> str:
        return self.header[self.places[name]]

    def unit(self, name: str) -> str:
        """What the heading ends with in brackets: `mA` for `Bias (mA)`."""
        match = BRACKETED.search(self.heading(name)) if name in self else None
        return match[1].strip() if match else ""

    def text(self, name: str) -> list[str]:
        return list(map(str.strip, self._column(name)))

    def holds_numbers(self, name: str) -> bool:
        return is_number(next((cell for cell in self._column(name) if not is_missing(cell)), ""))

    def numbers(self, name: str, unit: str = "") -> Floats:
        """NaN where a value is missing. Cells may end with `unit`."""
        cells = [cell.removesuffix(unit) for cell in self.text(name)] if unit else self._column(name)
        return self._parsed(name, cells, lambda cells: parse_numbers(cells, self.decimal_mark))

    def times(self, name: str) -> Floats:
        """Seconds since 1970, taking a date with no zone as UTC. NaN where a value is missing."""
        return self._parsed(name, self._column(name), parse_times)

    def require(self, name: str, ok: Bools, repair: str) -> None:
        """Refuse the first row that is not `ok`."""
        if not ok.all():
            raise self.refusal(int(ok.argmin()), name, f"cannot be used. {repair}")

    def refuse_unread(self, words: str, repair: str, harmless: float | None = None) -> None:
        """Refuse an unread column whose heading has one of `words`, as it could change the answer."""
        for heading in self.unread:
            if re.search(words, heading.replace("_", " "), re.IGNORECASE):
                for row, cell in enumerate(self.text(heading)):
                    if not is_missing(cell) and not _equals(cell, harmless):
                        raise self.refusal(row, heading, f"would be ignored. {repair}")

    def refuse_unread_down(self, repair: str, unless: Bools | None = None) -> None:
        """Refuse a row that an unread column marks as out of service, unless the reader knows it is."""
        for heading in self.unread:
            cells = self.text(heading)
            down = {cell for cell in set(cells) if letters(cell) in _DOWN}
            for row, cell in enumerate(cells if down else ()):
                if cell in down and (unless is None or not unless[row]):
                    raise self.refusal(row, heading, f"would be ignored. {repair}")

    def refusal(self, row: int, name: str, problem: str) -> InputError:
        cell = self._column(name)[row].strip()[:60]
        heading = self.heading(name) if name in self else name
        shown = repr(cell) if cell else "an empty cell"
        return InputError(f"{self.where}, line {self.lines[row]}, column {heading!r}: {shown} {problem}")

    def _column(self, name: str) -> list[str]:
        return self.cells[self.places[name] :: len(self.header)] if name in self else [""] * len(self)

    def _parsed(self, name: str, cells: list[str], parse: Callable[[list[str]], Floats]) -> Floats:
        try:
            return parse(cells)
        except CellError as error:
            raise self.refusal(cells.index(error.cell), name, str(error)) from None

    def decimal_mark(self, doubtful: str) -> str | None:
        return proven_mark(self.cells[:_SAMPLE_CELLS]) or usual_mark(self.separator, doubtful)


def read_table(
    path: PathLike, required: Columns, optional: Columns | None = None, limit_bytes: int = MAX_TABLE_BYTES
) -> InputTable:
    return parse_table(read_text(path, limit_bytes), str(path), required, optional)


def parse_table(text: str, where: str, required: Columns, optional: Columns | None = None) -> InputTable:
    table = find_table(text, where, required, optional)
    if table is None:
        heads = (row for mark in SEPARATORS for _, row in islice(split_rows(text, where, mark), _SAMPLE_ROWS))
        found = max((_places(row, required) for row in heads), key=len, default={})
        absent = next(name for name in required if name not in found)
        names = " or ".join(repr(name) for name in dict.fromkeys([absent, *required[absent][:2]]))
        raise InputError(f"{where}: has no column {names}. Give it a header with: {', '.join(required)}.")
    return table


def find_table(
    text: str, where: str, required: Columns, optional: Columns | None = None
) -> InputTable | None:
    """The table under the first row that names every required column, or None if no row does."""
    separators = sorted(SEPARATORS, key=lambda mark: mark not in text[:_SAMPLE_CELLS])
    # A row of one cell, such as "Power in kW", is a title if a wider row can be the header.
    for least_width, separator in product((2, 1) if len(required) == 1 else (2,), separators):
        rows = split_rows(text, where, separator)
        above: list[str] = []
        for _, row in islice(rows, _SAMPLE_ROWS):
            if filled_width(row) >= least_width and len(_places(row, required)) == len(required):
                cells, lines = body_cells(rows, where, row)
                if any("\n" in cell for cell in cells[-len(row) :]) and text.count('"') % 2:
                    raise InputError(f"{where}: a quote after line {[0, *lines][-2]} has no end. Close it.")
                table = _table(where, separator, row, {**required, **(optional or {})}, cells, lines)
                return replace(table, title=" ".join(above))
            above += row
    return None


def _table(
    where: str, separator: str, heads: list[str], columns: Columns, cells: list[str], lines: list[int]
) -> InputTable:
    width, header = len(heads), tuple(cell.strip() for cell in heads)
    named = _places(header, columns)
    _refuse_twins(where, header, named)
    if _is_units(cells[:width], cells[width : 2 * width]):
        units = (unit.strip("[]() ") for unit in cells[:width])
        header = tuple(
            h if is_missing(unit) else f"{h} [{unit}]" for h, unit in zip(header, units, strict=True)
        )
        del cells[:width], lines[0]
    places = {heading: place for place, heading in enumerate(header)} | named
    unread = tuple(heading for heading in header if places[heading] not in named.values())
    return InputTable(where, separator, header, places, cells, lines, unread=unread)


def split_rows(text: str, where: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line."""
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if row and (row[0].strip() or "".join(row).strip()):
                yield reader.line_num, row
    except csv.Error:
        if separator in text[:_SAMPLE_CELLS]:  # else a long row is merely one cell under the wrong separator
            raise InputError(
                f"{where}, line {reader.line_num}: a cell has no end. Close its quote."
            ) from None


def _lines(text: str) -> Iterator[str]:
    """In pieces, so that a look at the first rows does not copy a large file."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 2**16) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline="")
        start = end


def body_cells(
    rows: Iterator[tuple[int, list[str]]], where: str, header: list[str], pad: bool = True
) -> tuple[list[str], list[int]]:
    cells: list[str] = []
    lines = []
    width = len(header)
    for line, row in rows:
        if len(row) != width:
            if row[0].startswith(COMMENTS):
                continue
            if filled_width(row) > width or (len(row) < width and not pad):
                raise InputError(
                    f"{where}, line {line}: has {filled_width(row)} cells where {width} are expected. "
                    "Add the missing cells, or quote those that hold the separator."
                )
            row = (row + [""] * width)[:width]
        if row != header:  # files that were joined repeat it
            cells += row
            lines.append(line)
    return cells, lines


def filled_width(row: Sequence[str]) -> int:
    """The width of a row without its trailing empty cells."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def _places(row: Sequence[str], columns: Columns) -> dict[str, int]:
    bare = {letters(BRACKETED.sub("", cell)): place for place, cell in reversed(list(enumerate(row)))}
    spelled = bare | {letters(cell): place for place, cell in enumerate(row)}
    matches = {
        name: [spelled[key] for key in map(letters, (name, *aliases)) if key in spelled]
        or _places_with_unit(row, name, aliases)
        for name, aliases in columns.items()
    }
    return {name: places[0] for name, places in matches.items() if places}


def _places_with_unit(row: Sequence[str], name: str, aliases: Sequence[str]) -> list[int]:
    if not isinstance(aliases, Quantity):
        return []
    keys = set(map(letters, (name, *aliases)))
    split = map(aliases.dimension.split_heading, row)
    return [
        place
        for place, (rest, unit) in enumerate(split)
        if unit and (letters(rest) in keys or (not rest and len(unit) > 1))
    ]


def _equals(cell: str, number: float | None) -> bool:
    try:
        return float(cell.replace(",", ".").removesuffix("%")) == number
    except ValueError:
        return False


def _refuse_twins(where: str, header: Sequence[str], named: Mapping[str, int]) -> None:
    counts = Counter(map(letters, header))
    for place in named.values():
        if counts[letters(header[place])] > 1:
            raise InputError(f"{where}: two columns are named {header[place]!r}. Rename or remove one.")


def usual_mark(separator: str, doubtful: str) -> str | None:
    """1.234 is a fraction except between semicolons, where it is often a thousand; 1,234 is never sure."""
    return "." if separator != ";" and "," not in doubtful else None


def _is_units(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a first row has no digit, and words only where the next has numbers or dates."""
    words = [under for cell, under in zip(row, below, strict=False) if not is_missing(cell)]
    has_digit = re.compile("[0-9]").search
    return (
        bool(below)
        and not has_digit("".join(row))
        and all(map(has_digit, words))
        and any(map(is_number, words or below))
    )
