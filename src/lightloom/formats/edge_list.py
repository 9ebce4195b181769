"""A user's own fabric, as a table of cables."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import parse_rate, parse_time
from lightloom.formats.tables.cells import is_missing, is_number
from lightloom.formats.tables.table import Table, read_table

LIMIT_BYTES = 32 * 2**20
MAX_LINKS = 2_000_000
_ENDS = {
    "src": ["source", "from", "a", "u", "node1", "node a", "device a", "src node", "source node"],
    "dst": ["target", "destination", "dest", "to", "b", "v", "node2", "node b", "device b", "dst node"],
}
_RATE_UNITS, _TIME_UNITS = ("gbps", "mbps", "tbps"), ("ns", "us", "ms", "s")
_ONE_WAY = {"one way": True, "oneway": True, "simplex": True, "both": False, "duplex": False, "": False}


def with_units(names: list[str], units: tuple[str, ...]) -> list[str]:
    return [*names, *(f"{name} {unit}" for name in names for unit in units)]


_OPTIONAL = {
    "bandwidth": [*with_units(["bandwidth", "speed", "rate", "capacity", "bw"], _RATE_UNITS), *_RATE_UNITS],
    "latency": with_units(["latency", "delay"], _TIME_UNITS),
    "count": ["links", "cables"],
    "direction": [],
}


@dataclass(frozen=True, eq=False)
class Edges:
    """One-way links. Nodes are numbered in the natural order of their names."""

    names: list[str]
    src: Ints
    dst: Ints
    bytes_per_s: Floats
    latency_s: Floats


def read_edges(path: PathLike, bytes_per_s: float, latency_s: float) -> Edges:
    """`bytes_per_s` and `latency_s` are for a file that has no such column."""
    table = read_table(path, _ENDS, _OPTIONAL, LIMIT_BYTES)
    if not len(table):
        raise InputError(f"{path}: lists no links. Give one cable a row.")
    _refuse_unread_numbers(table)
    names, src, dst = _ends(table)
    rates = (
        quantities(table, "bandwidth", _rate) if "bandwidth" in table else np.full(len(table), bytes_per_s)
    )
    delays = (
        quantities(table, "latency", parse_time) if "latency" in table else np.full(len(table), latency_s)
    )
    table.require("bandwidth", (rates >= 1) & (rates <= 1e18), "Give a rate from 8 b/s to 8,000 Pb/s.")
    table.require("latency", delays <= 86400, "Give at most 1 day.")
    counts = np.nan_to_num(table.numbers("count"), nan=1.0)
    table.require("count", (counts >= 0) & (counts == np.floor(counts)), "Give a whole number of cables.")
    if 2 * counts.sum() > MAX_LINKS:
        raise InputError(f"{path}: has over {MAX_LINKS // 2:,} cables, the limit. Merge parallel ones.")
    rows = np.repeat(np.arange(len(table)), counts.astype(int))
    back = rows[~_one_way(table, src, dst)[rows]]
    both = np.append(rows, back)
    return Edges(
        names, np.append(src[rows], dst[back]), np.append(dst[rows], src[back]), rates[both], delays[both]
    )


def quantities(table: Table, name: str, parse: Callable[[str, str], float]) -> Floats:
    """A column whose unit is in each cell, or ends the heading: `delay (ns)`, `delay_ns`."""
    last_word = re.split(r"[\s_-]", table.heading(name))[-1]
    unit = table.unit(name) or (last_word if last_word.lower() in _RATE_UNITS + _TIME_UNITS else "")
    unit = unit.capitalize() if unit.lower() in _RATE_UNITS and unit[-3:] != "Bps" else unit
    if unit.endswith("B/S"):
        problem = f"{table.heading(name)!r} may be bits or bytes"
        raise InputError(f"{table.where}: {problem}. Write {unit[:-3]}b/s or {unit[:-3]}B/s.")
    cells = table.text(name)
    if unit and all(map(is_number, cells)):
        cells = [f"{number!r} {unit}" for number in table.numbers(name).tolist()]
    parsed, values = cache(parse), np.zeros(len(cells))
    for row, cell in enumerate(cells):
        try:
            values[row] = parsed(f"{cell} {unit}" if is_number(cell) else cell, "")
        except InputError as error:
            raise InputError(
                f"{table.where}, line {table.lines[row]}, column {table.heading(name)!r}{error}"
            ) from None
    return values


def _rate(text: str, where: str) -> float:
    """Ethernet's `400G` and `400GbE` are bits a second."""
    return parse_rate(re.sub(r"(?<=[\d\s])([GT])(?:bE|E)?$", r"\1b/s", text.strip()), where)


def _refuse_unread_numbers(table: Table) -> None:
    """A rate under a heading that is not known must not turn into the default."""
    read = {table.heading(name) for name in (*_ENDS, *_OPTIONAL) if name in table}
    for heading in table.header:
        for name, words in [
            ("bandwidth", r"band|speed|rate|capac|bps|b/s|weight"),
            ("latency", r"laten|delay"),
        ]:
            if name not in table and heading not in read and re.search(words, heading, re.IGNORECASE):
                raise InputError(
                    f"{table.where}: cannot tell what {heading!r} holds. Name it {name!r}, or remove it."
                )


def _ends(table: Table) -> tuple[list[str], Ints, Ints]:
    spelling: dict[str, str] = {}
    ends = [[spelling.setdefault(name.casefold(), name) for name in table.text(end)] for end in _ENDS]
    names = sorted(spelling.values(), key=_natural)
    number = {name: index for index, name in enumerate(names)}
    src, dst = (np.array([number[name] for name in column]) for column in ends)
    unnamed = np.array([is_missing(name) for name in names])
    table.require("src", ~unnamed[src], "Name the node.")
    table.require("dst", ~unnamed[dst] & (src != dst), "Name the node at the other end.")
    return names, src, dst


def _natural(name: str) -> list[tuple[int, str]]:
    """So that gpu10 follows gpu9."""
    parts = (part.lstrip("0") for part in re.split(r"(\d+)", name.casefold()))
    return [(len(part) if part.isdigit() else 0, part) for part in parts]


def _one_way(table: Table, src: Ints, dst: Ints) -> Bools:
    """A row is a cable, unless the file lists every link in both directions."""
    if "direction" in table:
        words = [word.lower().replace("-", " ") for word in table.text("direction")]
        table.require("direction", np.array([word in _ONE_WAY for word in words]), "Write one-way or both.")
        return np.array([_ONE_WAY[word] for word in words])
    pairs = list(zip(src.tolist(), dst.tolist(), strict=True))
    listed = Counter(pairs)
    if all(listed[v, u] == count for (u, v), count in listed.items()):
        return np.ones(len(pairs), bool)
    repair = "This pair is listed both ways and others are not. Add a column 'direction': one-way or both."
    table.require("src", np.array([(v, u) not in listed for u, v in pairs]), repair)
    return np.zeros(len(pairs), bool)
