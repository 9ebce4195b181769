"""Numbers and dates as people spell them in the cells of a table."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from lightloom.base.arrays import Floats

MISSING = frozenset(["", "-", "--", "?", "na", "n/a", "#n/a", "[n/a]", "nan", "null", "none"])

_SPACING = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys("\xa0\u2009\u202f'\u2019", " "))
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")


class CellError(ValueError):
    """What is wrong with one cell, for the table to place on its line."""

    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(problem)
        self.cell = cell


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    plain = _plain(cell)
    return any(s.fullmatch(plain) for s in _SPELLINGS.values()) or plain.lower().lstrip("+-") == "inf"


def plain_name(cell: str) -> str:
    """A cell as a name. A whole number that was saved as `3.0` or `3.000e+00` is `3`."""
    name = unicodedata.normalize("NFKC", cell).strip()
    if re.fullmatch(r"[0-9]{1,9}[.,]00?|[0-9]([.,][0-9]+)?[eE]\+0?[0-8]", name):
        number = float(name.replace(",", "."))
        return str(int(number)) if number.is_integer() else name
    return name


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in one way only."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(_plain(cell))]
            if len(marks) == 1:
                return marks[0]
    return None


def parse_numbers(cells: Sequence[str], table_mark: Callable[[str], str | None]) -> Floats:
    """`table_mark(cell)` gives the decimal mark when no cell of this column settles it."""
    joined = "\n".join(cells)
    marked = (c for c in cells if ("," in c or "." in c) and is_number(c))
    mark = "."
    if ("," in joined or "." in joined) and (doubtful := next(marked, "")):
        mark = proven_mark(cells) or table_mark(doubtful) or ""
        if not mark:
            raise CellError(doubtful, "may have a decimal or a thousands mark. Write it as 1234 or 1.2340.")
    if "_" not in joined and (mark == "." or "." not in joined):
        with suppress(ValueError):
            pointed = cells if mark == "." else joined.replace(",", ".").split("\n")
            if len(pointed) == len(cells):
                return np.array([cell or "nan" for cell in pointed] if "" in pointed else pointed, np.float64)
    return _each_distinct(cells, lambda cell: _number(cell, mark))


def parse_times(cells: Sequence[str]) -> Floats:
    """Seconds since 1970. A time with no zone is in UTC."""
    day_first = _day_first(dict.fromkeys(cells))
    return _each_distinct(cells, lambda cell: _time(cell.strip(), day_first, cell))


def _each_distinct(cells: Sequence[str], parse: Callable[[str], float]) -> Floats:
    values = {cell: math.nan if is_missing(cell) else parse(cell) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


def _plain(cell: str) -> str:
    return (cell if cell.isascii() and "'" not in cell else cell.translate(_SPACING)).strip()


def _number(cell: str, mark: str) -> float:
    plain = _plain(cell)
    if _SPELLINGS[mark].fullmatch(plain):
        return float(plain.replace(" ", "").replace("," if mark == "." else ".", "").replace(",", "."))
    if plain.lower().lstrip("+-") == "inf" and len(plain) <= 4:
        return float(plain)
    if is_number(cell):
        raise CellError(cell, f"does not use the decimal mark '{mark}' of other values. Use one mark.")
    raise CellError(cell, "is not a number. Write one there.")


def _day_first(cells: Iterable[str]) -> bool | None:
    """Whether 01/02/2024 is in February, as other dates of the column show; None if none does."""
    dotted = None
    for cell in cells:
        if match := _YEAR_LAST.match(cell.strip()):
            if max(int(match[1]), int(match[3])) > 12:
                return int(match[1]) > 12
            dotted = True if match[2] == "." else dotted  # nobody writes month.day.year
    return dotted


def _time(text: str, day_first: bool | None, cell: str) -> float:
    if match := _YEAR_LAST.match(text):
        if day_first is None and int(match[1]) != int(match[3]):
            raise CellError(cell, "may have the day or the month first. Write dates as 2024-01-31.")
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        century = "" if len(match[4]) == 4 else "20"
        text = f"{century}{match[4]}-{month:0>2}-{day:0>2}{match[5]}"
    elif text[4:8:3] != "--" and (match := _YEAR_FIRST.match(text)):
        text = f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}{match[4]}"
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _spelled_out(text, cell)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _spelled_out(text: str, cell: str) -> datetime:
    from dateutil import parser

    with suppress(ValueError, ArithmeticError, Warning), warnings.catch_warnings():
        warnings.simplefilter("error")  # an unknown zone must not pass as UTC
        # Two defaults expose a missing year, month or day.
        first, second = (parser.parse(text, default=datetime(2000 + 4 * i, 1 + 2 * i, 1 + i)) for i in (0, 1))
        if first == second and not is_number(text):
            first.utcoffset()  # refuses an offset of more than a day
            return first
    raise CellError(cell, "is not a full date. Write it like 2024-01-31 14:05:00+01:00.")
