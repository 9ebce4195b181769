"""The circuits that the switches hold now: an earlier answer of `steer`, or a table of cross-connects."""

from pathlib import Path

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json, read_text
from lightloom.formats.steering.ports import counted
from lightloom.formats.tables.table import parse_table
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import MAX_UPLINKS

MAX_CIRCUITS_BYTES = 512 * 2**20  # an answer for 256 pods holds their splits too
_COLUMNS = {
    "switch": ["ocs", "uplink", "port", "plane"],
    "src": ["source", "from", "sender"],
    "dst": ["destination", "dest", "to", "receiver"],
}


def read_circuits(path: PathLike, pods: int) -> Ints:
    text = read_text(path, MAX_CIRCUITS_BYTES)
    if text.lstrip().startswith(("{", "[")) or Path(path).suffix.lower() == ".json":
        content = read_json(path, MAX_CIRCUITS_BYTES)
        return checked_circuits(
            content.get("circuits") if isinstance(content, dict) else content, pods, str(path)
        )
    table = parse_table(text, str(path), _COLUMNS, {})
    if not len(table):
        raise InputError(f"{path}: has a header and no circuits. Add rows of switch,src,dst.")
    switch, src, dst = (counted(table, column) for column in _COLUMNS)
    for column, ends in ("src", src), ("dst", dst):
        table.require(column, ends < pods, f"The demand has pods 0 to {pods - 1}.")
    circuits = np.full((switch.max() + 1, pods), NO_RECEIVER)
    circuits[switch, src] = dst
    table.require("src", circuits[switch, src] == dst, "A pod sends to one pod on each switch.")
    return checked_circuits(circuits, pods, str(path))


def checked_circuits(rows: object, pods: int, where: str) -> Ints:
    """A row for each switch, with each pod's receiver, or None."""
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    if not isinstance(rows, list | tuple) or not 1 <= len(rows) <= MAX_UPLINKS:
        raise InputError(
            f"{where}: has no circuits for 1 to {MAX_UPLINKS:,} switches. Give what `steer --out` wrote."
        )
    for switch, row in enumerate(rows):
        if not isinstance(row, list | tuple) or len(row) != pods:
            raise InputError(
                f"{where}: switch {switch} does not list the demand's {pods} pods. Give one receiver a pod."
            )
        taken: set[int] = set()
        for src, dst in enumerate(row):
            if dst not in (None, NO_RECEIVER):
                if type(dst) is not int or not 0 <= dst < pods or dst == src or dst in taken:
                    raise InputError(
                        f"{where}: on switch {switch}, pod {src} cannot send to {dst!r}. "
                        f"Give another pod from 0 to {pods - 1} that has no sender on that switch."
                    )
                taken.add(dst)
    return np.array([[NO_RECEIVER if dst is None else dst for dst in row] for row in rows], np.int64)
