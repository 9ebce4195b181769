"""The circuits that the switches hold now: an earlier answer of `steer`, or a table of cross-connects."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json, read_text
from lightloom.base.names import Names, stored_names
from lightloom.formats.tables.measures import name_columns
from lightloom.formats.tables.table import InputTable, parse_table
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import MAX_PODS, MAX_UPLINKS

MAX_CIRCUITS_BYTES = 512 * 2**20  # an answer for 256 pods holds their splits too
_COLUMNS = {
    "switch": ["ocs", "uplink", "port", "plane"],
    "src": ["source", "from", "sender", "src pod"],
    "dst": ["destination", "dest", "to", "receiver", "dst pod"],
}


class CrossConnects(NamedTuple):
    circuits: Ints  # [switch, sender] -> receiver, or NO_RECEIVER
    pods: Names | None  # None if the file gives only positions
    switches: Names
    is_table: bool = False  # a table leaves out the pods and switches that hold no circuit


def read_circuits(path: PathLike) -> CrossConnects:
    text, where = read_text(path, MAX_CIRCUITS_BYTES), str(path)
    if not text.lstrip().startswith(("{", "[")) and Path(path).suffix.lower() != ".json":
        return _from_table(parse_table(text, where, _COLUMNS))
    content = read_json(path, MAX_CIRCUITS_BYTES)
    answer = content if isinstance(content, dict) else {"circuits": content}
    found = checked_circuits(answer.get("circuits"), where)
    switches, pods = found.circuits.shape
    return found._replace(
        pods=stored_names(answer, "pod", pods, where),
        switches=stored_names(answer, "switch", switches, where) or found.switches,
    )


def checked_circuits(rows: object, where: str) -> CrossConnects:
    """From a row for each switch, with each pod's receiver, or None."""
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    if not isinstance(rows, list | tuple) or not 1 <= len(rows) <= MAX_UPLINKS:
        raise InputError(
            f"{where}: has no circuits for 1 to {MAX_UPLINKS:,} switches. Give what `steer --out` wrote."
        )
    for switch, row in enumerate(rows):
        if not isinstance(row, list | tuple) or not 2 <= len(row) == len(rows[0]) <= MAX_PODS:
            raise InputError(
                f"{where}: switch {switch} does not list all pods (2 to {MAX_PODS}). Give one receiver each."
            )
        taken: set[int] = set()
        for src, dst in enumerate(row):
            if dst not in (None, NO_RECEIVER):
                if type(dst) is not int or not 0 <= dst < len(row) or dst == src or dst in taken:
                    raise InputError(
                        f"{where}: on switch {switch}, pod {src} cannot send to {dst!r}. "
                        f"Give another pod from 0 to {len(row) - 1} that has no sender on that switch."
                    )
                taken.add(dst)
    circuits = np.array([[NO_RECEIVER if dst is None else dst for dst in row] for row in rows], np.int64)
    return CrossConnects(circuits, None, Names.counted(len(rows), "switch", where))


def _from_table(table: InputTable) -> CrossConnects:
    if not len(table):
        raise InputError(f"{table.where}: has a header and no circuits. Add rows of switch,src,dst.")
    table.refuse_unread_down("Remove the row, or give its port a risk of 1.")
    table.refuse_unread(r"direction|duplex", "Give each direction a row, and remove the column.")
    switches, (switch,) = name_columns(table, ["switch"], "switch")
    pods, (src, dst) = name_columns(table, ["src", "dst"], "pod")
    if len(pods) > MAX_PODS or len(switches) > MAX_UPLINKS:
        raise InputError(f"{table.where}: is over the limit of {MAX_PODS} pods or {MAX_UPLINKS:,} switches.")
    table.require("dst", src != dst, "A circuit joins two pods.")
    circuits, senders = (np.full((len(switches), len(pods)), NO_RECEIVER) for _ in range(2))
    circuits[switch, src], senders[switch, dst] = dst, src
    table.require("src", circuits[switch, src] == dst, "A pod sends to one pod on each switch.")
    table.require("dst", senders[switch, dst] == src, "A pod receives from one pod on each switch.")
    return CrossConnects(circuits, pods, switches, is_table=True)
