"""Demand matrices, alone or in a series: a square table, a list of transfers, or a NumPy file."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError, letters
from lightloom.base.files import PathLike, read_text
from lightloom.base.names import Names
from lightloom.formats.arrays import read_array
from lightloom.formats.tables.cells import CellError, is_missing, is_number, parse_times, plain_name
from lightloom.formats.tables.grid import Grid, parse_grid
from lightloom.formats.tables.measures import TOTALS, name_columns, quantities, seconds
from lightloom.formats.tables.table import MAX_TABLE_BYTES, InputTable, Quantity, find_table
from lightloom.formats.tables.units import TIME, Dimension, traffic_in
from lightloom.model.schedule import MAX_NODES

_KINDS = ("", "pod", "node", "rank", "gpu", "host", "id", "name")
_ENDS = {
    "src": [f"{end} {kind}" for kind in _KINDS for end in ("source", "from", "sender", "src")],
    "dst": [
        f"{end} {kind}"
        for kind in _KINDS
        for end in ("destination", "to", "dest", "receiver", "target", "dst")
    ],
}
_END_OF = {heading.split()[0]: end for end, headings in _ENDS.items() for heading in headings}
_WITH_ROLE = re.compile(r"(?i)(from|to|src|dst)(?:[\W_]+|(?=\d))(.+)")
_SIZES = ["size", "demand", "traffic", "volume", "data", "amount", "rate", "value", "weight"]
_ORDER = {
    "step": ["round", "phase", "stage", "interval", "iteration"],
    "time": Quantity(TIME, ["timestamp", "date", "datetime", "t"]),
}
_LIST_WORDS = re.compile(
    r"(?i)(?:.*[\W_])?(?:src|dst|source|dest|destination|sender|receiver|size|bytes)(?:[\W_]\D*)?"
)
_LIST_REPAIR = "Head a list with src,dst,bytes, or label both the rows and the columns of a matrix."
_MAX_VALUES = 2**26


@dataclass(frozen=True, eq=False)
class DemandSeries:
    """One or more matrices between the same nodes, in order of time."""

    series: Floats  # bytes [matrix, sender, receiver], finite and not negative
    names: Names | None  # in the file's order; None if the file has no labels
    times_s: Floats | None = None  # of each matrix, if the file says
    is_list: bool = False  # a list leaves out the nodes that are idle

    @property
    def nodes(self) -> int:
        return self.series.shape[1]

    def placed(self, names: Names, places: Ints) -> Self:
        """Among `names`, with node i at `places[i]`. The other nodes are idle."""
        series = np.zeros((len(self.series), len(names), len(names)))
        series[:, places[:, None], places] = self.series
        return replace(self, series=series, names=names)

    def in_natural_order(self) -> Self:
        """Nodes that a list gives by bare number count from 0, so idle ones are filled in."""
        if self.names is None:
            return self
        names = self.names.sorted()
        if self.is_list and names.numbers and all(map(str.isdecimal, names.labels)):
            count = names.numbers[-1] + 1
            _refuse_large((len(self.series), count, count), names)
            names = Names.counted(count, names.noun, names.where)
        return self.placed(names, names.distinct_places(self.names))


def read_demand(path: PathLike, noun: str = "node", interval_s: float | None = None) -> DemandSeries:
    """A table of rates gives what they carry in `interval_s`."""
    return _read(path, noun, traffic_in(interval_s), flattened=Path(path).suffix.lower() == ".hist")


def read_traffic(path: PathLike, interval_s: float = 1.0) -> DemandSeries:
    """A series between pods. Unlike a demand, a grid holds one flattened matrix a line."""
    demand = _read(path, "pod", traffic_in(interval_s), flattened=True)
    return replace(demand, series=checked_traffic(demand.series, str(path)))


def checked_demand(demand: object, where: str = "demand") -> Floats:
    try:
        matrix = np.ascontiguousarray(demand, np.float64)
    except (ValueError, TypeError):
        raise InputError(f"{where}: is not a matrix of numbers. Give n rows of n sizes in bytes.") from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not 2 <= len(matrix) <= MAX_NODES:
        raise InputError(
            f"{where}: has shape {matrix.shape}. Give a square matrix of 2 to {MAX_NODES:,} nodes, "
            "or a list under the header src,dst,bytes."
        )
    _refuse_negative(matrix[None], where)
    return matrix


def checked_traffic(values: Floats, where: str) -> Floats:
    """`[interval, sender, receiver]` with an empty diagonal, from that or from flattened matrices."""
    if values.ndim == 2:
        pods = math.isqrt(values.shape[1])
        if values.shape[1] - pods**2 in (0, 1):  # one more column is the time
            values = values[:, values.shape[1] - pods**2 :].reshape(len(values), pods, pods)
    if values.ndim != 3 or not len(values) or not 2 <= values.shape[1] == values.shape[2]:
        raise InputError(
            f"{where}: has shape {values.shape}. Give n x n numbers a line, or an array [interval, n, n]."
        )
    values = np.where(np.eye(values.shape[1], dtype=bool), 0.0, values)
    _refuse_negative(values, where)
    return values


def _refuse_negative(series: Floats, where: str) -> None:
    bad = np.argwhere(~(np.isfinite(series) & (series >= 0)))
    if len(bad):
        index, src, dst = bad[0]
        place = f"{where}, matrix {index + 1}" if len(series) > 1 else where
        raise InputError(
            f"{place}: the demand from {src} to {dst} is {series[index, src, dst]}. Give 0 or more."
        )


def _read(path: PathLike, noun: str, dimension: Dimension, flattened: bool) -> DemandSeries:
    where = str(path)
    if Path(path).suffix.lower() == ".npy":
        values = read_array(path, MAX_TABLE_BYTES)
        return DemandSeries(
            checked_traffic(values, where) if flattened else checked_demand(values, where)[None], None
        )
    text = read_text(path, MAX_TABLE_BYTES)
    table = find_table(text, where, _ENDS, {"bytes": Quantity(dimension, _SIZES), **_ORDER})
    if table is not None:
        return _from_list(table, noun, dimension)
    grid = parse_grid(text, where)
    if flattened or (len(grid.rows) == 1 and math.isqrt(grid.width) ** 2 == grid.width > 1):
        return _from_flattened(grid, noun, dimension)
    return _from_matrix(grid, noun, dimension)


def _from_list(table: InputTable, noun: str, dimension: Dimension) -> DemandSeries:
    if "bytes" not in table:
        raise InputError(
            f"{table.where}: lists transfers, but no column is known to hold their sizes. "
            "Name it 'bytes', or like 'size (MiB)'."
        )
    if not len(table):
        raise InputError(f"{table.where}: has a header and no transfers. Add rows of src,dst,bytes.")
    table.refuse_unread(
        r"\b(count|repeats?|times|messages|multiplier|scale)\b", "Multiply the sizes by it.", 1
    )
    table.refuse_unread(r"direction|duplex", "Give each direction a row, and remove the column.")
    table.refuse_unread(r"\b(time|step|iter)", "Name the column 'time' or 'step', or remove it.")
    sizes = quantities(table, "bytes", dimension, bare=1.0)
    table.require("bytes", np.isfinite(sizes) & (sizes >= 0), "Give a size of 0 or more.")
    names, (src, dst) = name_columns(table, _ENDS, noun)
    if all(map(is_number, names.labels)):
        whole = np.array([label.isdecimal() for label in names.labels])
        for end, places in zip(_ENDS, (src, dst), strict=True):
            table.require(end, whole[places], "Give a whole number or a name.")
    times_s, moments = None, np.zeros(len(table))
    if "step" in table:
        moments = table.numbers("step")
        table.require("step", np.isfinite(moments), "Number the step.")
    elif "time" in table and len(set(table.text("time"))) > 1:
        moments = seconds(table, "time")[0]
        times_s = np.unique(moments)
    matrix = np.unique(moments, return_inverse=True)[1]
    shape = (int(matrix.max()) + 1, len(names), len(names))
    _refuse_large(shape, names)
    series = np.zeros(shape)
    np.add.at(series, (matrix, src, dst), sizes)
    return DemandSeries(series, names, times_s, is_list=True)


def _refuse_large(shape: tuple[int, int, int], names: Names) -> None:
    if not 2 <= shape[1] <= MAX_NODES:
        raise InputError(f"{names.where}: spans {shape[1]:,} {names.noun}s. Give 2 to {MAX_NODES:,}.")
    if math.prod(shape) > _MAX_VALUES:
        raise InputError(f"{names.where}: spans over {_MAX_VALUES:,} pairs in all. Give fewer matrices.")


def _from_matrix(grid: Grid, noun: str, dimension: Dimension) -> DemandSeries:
    may_be_list = _may_be_list(grid)
    _take_numbered_labels(grid)
    rows_receive = _rows_receive(grid)
    values = grid.values(dimension)
    sides, tops = grid.sides, grid.tops
    if sides and letters(sides[-1]) in TOTALS:
        values, sides = _without_totals(values, grid.where), sides[:-1]
    if tops and letters(tops[-1]) in TOTALS:
        values, tops = _without_totals(values.T, grid.where).T, tops[:-1]
    if not sides and any(map(_LIST_WORDS.fullmatch, tops)):
        raise InputError(f"{grid.where}: cannot tell what {', '.join(tops[:5])[:80]} hold. {_LIST_REPAIR}")
    names = None
    if values.shape == (len(values), len(values)) and (sides or tops):
        sides, tops = _without_roles(sides), _without_roles(tops)
        names = Names.listed(sides or tops, noun, grid.where)
        if sides and tops:
            columns = Names.listed(tops, noun, "its top row")
            values = values[:, columns.distinct_places(names)]
    if values.shape == (len(values), len(values)):
        if may_be_list and np.nan_to_num(values.diagonal()).any():
            raise InputError(f"{grid.where}: may be a list of transfers or a matrix. {_LIST_REPAIR}")
        np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    empty = np.argwhere(np.isnan(values))
    if len(empty):
        line = grid.lines[empty[0, 0]]
        raise InputError(f"{grid.where}, line {line}: a value is missing. Write 0 for no traffic.")
    return DemandSeries(checked_demand(values.T if rows_receive else values, grid.where)[None], names)


def _rows_receive(grid: Grid) -> bool:
    """Whether the labels, or a corner such as `dst\\src`, say that a row is a receiver."""
    if roles := {_role(grid.sides), {"src": "dst", "dst": "src"}.get(_role(grid.tops))} - {None, ""}:
        if len(roles) > 1:
            raise InputError(f"{grid.where}: rows and columns have the same role. Make the rows senders.")
        return roles == {"dst"}
    corner = "".join(grid.header[: -grid.width])
    ends = [_END_OF[word] for word in re.findall(r"[a-z]+", corner.lower()) if word in _END_OF]
    if ends[:1] == ["dst"] and not (ends == ["dst", "src"] and "\\" in corner):
        raise InputError(
            f"{grid.where}: the corner {corner[:60]!r} leaves open whether a row sends or receives. "
            "Write src\\dst if it sends, or dst\\src."
        )
    return ends[:1] == ["dst"]


def _role(labels: list[str]) -> str:
    """`src` or `dst`, if the labels are like `from a` or `to a`."""
    matches = [_WITH_ROLE.fullmatch(label) for label in labels if letters(label) not in TOTALS]
    roles = {_END_OF[match[1].lower()] if match else "" for match in matches}
    return roles.pop() if len(roles) == 1 else ""


def _may_be_list(grid: Grid) -> bool:
    """Whether each row could be two different small node numbers and a size."""
    if grid.width != 3 or grid.sides:
        return False
    pairs = ((plain_name(row[0]), plain_name(row[1])) for row in grid.rows)
    return all(a != b and re.fullmatch(r"\d{1,3} \d{1,3}", f"{a} {b}") for a, b in pairs)


def _take_numbered_labels(grid: Grid) -> None:
    """A first row or column of whole numbers holds labels if the matrix is square only without it."""
    top, side = list(map(plain_name, grid.rows[0])), [plain_name(row[0]) for row in grid.rows]
    if not grid.header and len(grid.rows) > 2:
        mirrored = is_missing(top[0]) and sorted(top[1:]) == sorted(side[1:]) and _are_numbers(top[1:])
        # A symmetric matrix with an empty diagonal has that look too, but its first row does not count up.
        mirrored = mirrored and (_count_up(top[1:]) or not is_missing(grid.rows[1][1]))
        if mirrored or (len(grid.rows) == grid.width + 1 and _count_up(top)):
            grid.take_header()
            del side[0]
    as_on_top = _are_numbers(side) and sorted(side) == sorted(grid.tops[-len(side) :])
    if not grid.sides and grid.width == len(grid.rows) + 1 and (_count_up(side) or as_on_top):
        grid.take_sides()


def _are_numbers(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells)


def _count_up(cells: list[str]) -> bool:
    numbers = sorted(map(int, cells)) if _are_numbers(cells) else []
    return bool(numbers) and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1


def _without_roles(labels: list[str]) -> list[str]:
    """`a` and `b` for `from a` and `from b`."""
    matches = list(map(_WITH_ROLE.fullmatch, labels))
    return [match[2] for match in matches if match] if all(matches) else labels


def _without_totals(values: Floats, where: str) -> Floats:
    """Drop a last row of sums, once it is seen to be one."""
    if not np.allclose(np.nansum(values[:-1], 0), np.nan_to_num(values[-1]), rtol=0.05):
        raise InputError(f"{where}: the totals are not the sums of the other values. Repair or remove them.")
    return values[:-1]


def _from_flattened(grid: Grid, noun: str, dimension: Dimension) -> DemandSeries:
    """One matrix a line, perhaps after its time, and perhaps under headings such as `pod0>pod1`."""
    if not grid.sides and grid.width > 1 and _first_column_is_time(grid):
        grid.take_sides()
    values = grid.values(dimension)
    moments, dated = _moments(grid.sides, len(values), grid.where)
    order = np.argsort(moments, kind="stable")
    values, times_s = values[order], moments[order] if dated else None
    pairs = [_pair(label) for label in grid.tops]
    if not pairs or not all(pairs):
        if any(map(_LIST_WORDS.fullmatch, grid.tops)):
            raise InputError(f"{grid.where}: looks like a list. Head it with time,src,dst,bytes.")
        return DemandSeries(checked_traffic(values, grid.where), None, times_s)
    names = Names.mentioned((end for pair in pairs for end in pair), noun, grid.where)
    _refuse_large((len(values), len(names), len(names)), names)
    src, dst = (names.places(ends, grid.where) for ends in zip(*pairs, strict=True))
    series = np.zeros((len(values), len(names), len(names)))
    np.add.at(series, (np.arange(len(values))[:, None], src, dst), values)
    return DemandSeries(checked_traffic(series, grid.where), names, times_s)


def _pair(label: str) -> tuple[str, ...]:
    for mark in (r"-?>|→", r"(?i)[\W_]to[\W_]", "-", "_"):
        if len(ends := re.split(mark, label)) == 2:
            ends = [end.strip() for end in ends]
            # `col_7` is no pair, as its parts are not names of one kind.
            if mark not in "-_" or is_number(ends[0]) == is_number(ends[1]):
                return tuple(ends)
    return ()


def _first_column_is_time(grid: Grid) -> bool:
    if len(grid.tops) > 1 and _pair(grid.tops[1]):
        return not _pair(grid.tops[0])
    return math.isqrt(grid.width - 1) ** 2 == grid.width - 1


def _moments(labels: list[str], count: int, where: str) -> tuple[Floats, bool]:
    """What puts the lines in order, and whether it is their dates."""
    if labels and all(re.fullmatch(r"[0-9]+(\.[0-9]*)?", label) for label in labels):
        return np.array(labels, np.float64), False
    if labels and re.match(r"\d+[-/.]\d+[-/.]\d", labels[0]):
        try:
            return parse_times(labels), True
        except CellError as error:
            raise InputError(f"{where}: {error.cell[:60]!r} {error}") from None
    return np.arange(count, dtype=np.float64), False
