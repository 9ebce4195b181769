"""Demand matrices: a square table, a list of transfers, or a NumPy file."""

import io
import math
import re
import tokenize
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_bytes, read_text
from lightloom.base.units import parse_size
from lightloom.formats.tables.table import MAX_TABLE_BYTES, Matrix, Table, find_table, parse_matrix
from lightloom.model.schedule import MAX_NODES

_TRANSFERS = {
    "src": ["source", "from", "sender", "src rank"],
    "dst": ["destination", "dest", "to", "receiver", "target", "dst rank"],
    "bytes": ["size", "size bytes", "demand", "traffic", "volume", "value", "weight"],
}
_TOTALS = ("total", "totals", "sum", "grand total", "all")


def read_demand(path: PathLike) -> Floats:
    """Bytes `[sender, receiver]`, finite and not negative."""
    if Path(path).suffix.lower() == ".npy":
        return checked_demand(parse_array(read_bytes(path, MAX_TABLE_BYTES), str(path)), str(path))
    text = read_text(path, MAX_TABLE_BYTES)
    table = find_table(text, str(path), _TRANSFERS)
    demand = _from_matrix(parse_matrix(text, str(path)), str(path)) if table is None else _from_list(table)
    return checked_demand(demand, str(path))


def parse_array(data: bytes, where: str) -> Floats:
    """The numbers of a .npy file. Pickled objects are refused, and so is a shape larger than the file."""
    stream = io.BytesIO(data)
    try:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, by_column, kind = read_header(stream)
        if kind.kind not in "biuf":
            raise ValueError
        flat = np.frombuffer(data, kind, math.prod(shape), stream.tell())
        return flat.reshape(shape, order="F" if by_column else "C").astype(np.float64, order="C")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError):
        raise InputError(f"{where}: is not a whole .npy file of numbers. Write it with numpy.save.") from None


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
    bad = np.argwhere(~(np.isfinite(matrix) & (matrix >= 0)))
    if len(bad):
        src, dst = bad[0]
        raise InputError(f"{where}: the demand from {src} to {dst} is {matrix[src, dst]}. Give 0 or more.")
    return matrix


def _from_matrix(matrix: Matrix, where: str) -> Floats:
    values, sides, tops, lines = matrix.values, matrix.row_labels, matrix.column_labels, matrix.lines
    if sides and sides[-1].lower() in _TOTALS:
        values, sides = values[:-1], sides[:-1]
    if tops and tops[-1].lower() in _TOTALS:
        values, tops = values[:, :-1], tops[:-1]
    if not values.size:
        return values
    if tops is None and _counts_up(values[0, 1:]) and _numbered_top(values):
        values, lines = values[1:], lines[1:]
    if sides is None and values.shape[1] == len(values) + 1 and _counts_up(values[:, 0]):
        values = values[:, 1:]
    if sides and tops and sorted(sides) == sorted(tops):
        values = values[:, np.argsort(tops)[np.argsort(np.argsort(sides))]]
    if values.shape == (len(values), len(values)):
        np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    empty = np.argwhere(np.isnan(values))
    if len(empty):
        raise InputError(f"{where}, line {lines[empty[0, 0]]}: a value is missing. Write 0 for no traffic.")
    return values


def _counts_up(labels: Floats) -> bool:
    return len(labels) > 0 and labels[0] in (0, 1, 2) and bool((np.diff(labels) == 1).all())


def _numbered_top(values: Floats) -> bool:
    """Whether a first row that counts up is labels: it is one row too many, or has an empty corner."""
    rows, columns = values.shape
    return rows == columns + 1 or (np.isnan(values[0, 0]) and np.array_equal(values[0, 1:], values[1:, 0]))


def _from_list(table: Table) -> Floats:
    if not len(table):
        raise InputError(f"{table.where}: has a header and no transfers. Add rows of src,dst,bytes.")
    sizes = table.numbers("bytes")
    table.require("bytes", np.isfinite(sizes) & (sizes >= 0), "Give a size of 0 or more.")
    if table.unit("bytes"):
        sizes = sizes * parse_size(f"1 {table.unit('bytes')}", f"{table.where}, {table.heading('bytes')}")
    src, dst = _numbered_ends(table) if table.holds_numbers("src") else _named_ends(table)
    nodes = int(max(src.max(), dst.max())) + 1
    if nodes > MAX_NODES:
        raise InputError(f"{table.where}: has {nodes:,} nodes. Give at most {MAX_NODES:,}.")
    demand = np.zeros((nodes, nodes))
    np.add.at(demand, (src.astype(np.int64), dst.astype(np.int64)), sizes)
    return demand


def _numbered_ends(table: Table) -> list[Floats]:
    ends = [table.numbers(name) for name in ("src", "dst")]
    for name, ranks in zip(("src", "dst"), ends, strict=True):
        whole = (ranks >= 0) & (ranks < MAX_NODES) & (ranks == np.floor(ranks))
        table.require(name, whole, f"Give a node from 0 to {MAX_NODES - 1:,}.")
    return ends


def _named_ends(table: Table) -> list[Floats]:
    """Nodes are numbered in natural order, gpu2 before gpu10, whatever the order of the rows."""
    ends = [table.text(name) for name in ("src", "dst")]
    for name, names in zip(("src", "dst"), ends, strict=True):
        table.require(name, np.array(list(map(bool, names))), "Name the node.")
    known = sorted({*ends[0], *ends[1]}, key=lambda n: (re.sub(r"\d+", lambda m: m[0].zfill(12), n), n))
    rank = {name: place for place, name in enumerate(known)}
    return [np.array([rank[name] for name in names], np.float64) for names in ends]
