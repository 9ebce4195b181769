"""A user's own fabric, as a table of cables."""

from collections import Counter

import numpy as np

from lightloom.base.arrays import Bools, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.tables.measures import name_columns, quantities
from lightloom.formats.tables.table import InputTable, Quantity, read_table
from lightloom.formats.tables.units import RATE, TIME
from lightloom.model.edges import Edges, check_cables

LIMIT_BYTES = 32 * 2**20
_ENDS = {
    "src": ["source", "from", "a", "u", "node1", "node a", "device a", "src node", "source node"],
    "dst": ["target", "destination", "dest", "to", "b", "v", "node2", "node b", "device b", "dst node"],
}
_ONE_WAY = {"one way": True, "oneway": True, "simplex": True, "both": False, "duplex": False, "": False}
_OPTIONAL = {
    "bandwidth": Quantity(RATE, ["speed", "rate", "capacity", "bw"]),
    "latency": Quantity(TIME, ["delay"]),
    "count": ["links", "cables"],
    "direction": [],
    "error_rate": ["loss rate", "packet loss", "packet error rate"],
}


def read_edges(path: PathLike, bytes_per_s: float, latency_s: float) -> Edges:
    """`bytes_per_s` and `latency_s` are for a file that has no such column. Nodes are in natural order."""
    table = read_table(path, _ENDS, _OPTIONAL, LIMIT_BYTES)
    if not len(table):
        raise InputError(f"{path}: lists no links. Give one cable a row.")
    _refuse_unread(table)
    names, (src, dst) = name_columns(table, _ENDS, "node")
    table.require("dst", src != dst, "Name the node at the other end.")
    rates = quantities(table, "bandwidth", RATE) if "bandwidth" in table else np.full(len(table), bytes_per_s)
    delays = quantities(table, "latency", TIME) if "latency" in table else np.full(len(table), latency_s)
    table.require("bandwidth", (rates >= 1) & (rates <= 1e18), "Give a rate from 8 b/s to 8,000 Pb/s.")
    table.require("latency", (delays >= 0) & (delays <= 86400), "Give a time of at most 1 day.")
    counts = np.nan_to_num(table.numbers("count"), nan=1.0)
    table.require("count", (counts >= 0) & (counts == np.floor(counts)), "Give a whole number of cables.")
    check_cables(str(path), counts.sum())
    loss = np.nan_to_num(table.numbers("error_rate"))
    table.require("error_rate", (loss >= 0) & (loss < 1), "Give a share of the packets, from 0 to below 1.")
    rows = np.repeat(np.arange(len(table)), counts.astype(int))
    back = rows[~_one_way(table, src, dst)[rows]]
    both = np.append(rows, back)
    return Edges(
        str(path),
        list(names.labels),
        0,
        np.append(src[rows], dst[back]),
        np.append(dst[rows], src[back]),
        rates[both],
        delays[both],
        loss[both],
    )


def _refuse_unread(table: InputTable) -> None:
    """A link must not get the default rate, latency or health where its row gives another."""
    table.refuse_unread(
        r"error|loss|drop|\bber\b", "Give the column 'error_rate' instead, as a share of the packets.", 0
    )
    table.refuse_unread_down("Remove the row, or take the link down with --event.")
    for name, words in [
        ("bandwidth", r"band|speed|rate|capac|bps|b/s|weight|lanes|width"),
        ("latency", r"laten|delay|length|distance"),
        ("count", r"\bcount\b|quantity|qty|parallel|\bnum\w* ?(links|cables)"),
        ("direction", r"direct|duplex|one.?way"),
    ]:
        if name not in table:
            table.refuse_unread(words, f"Give the column {name!r} instead, or remove this one.", 0)


def _one_way(table: InputTable, src: Ints, dst: Ints) -> Bools:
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
