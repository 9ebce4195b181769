"""A table of flows or probes, each with the path that it took and the packets that it lost."""

import re

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.tables.table import read_table

LIMIT_BYTES = 256 * 2**20
COLUMNS = {"path": ["route", "hops"], "lost": ["losses", "drops", "retransmits", "packet_seq_err"]}


def read_flows(path: PathLike) -> tuple[list[list[str]], Floats]:
    """The devices on each flow's path, and its lost packets."""
    table = read_table(path, required=COLUMNS, optional={}, limit_bytes=LIMIT_BYTES)
    if not len(table):
        raise InputError(f"{path}: has no flows. Give a row for each, like host0>leaf0>host1,0.")
    lost = table.numbers("lost")
    table.require("lost", lost >= 0, "Give the flow's lost or retransmitted packets, 0 if none.")
    routes = [re.split(r"\s*(?:-?>|→)\s*|\s+", text) for text in table.text("path")]
    table.require(
        "path", np.array([len(r) > 1 and all(r) for r in routes]), "Write it like host0>leaf0>host1."
    )
    return routes, lost
