"""AICB's CSV: one rank's operations in order, as a generated workload or as the log of a run."""

import math
import re
from typing import NamedTuple

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_text
from lightloom.formats.tables.table import InputTable, parse_table
from lightloom.formats.workloads.aicb import MAX_WORKLOAD_BYTES

_KINDS = {
    **dict.fromkeys(("all_reduce", "barrier"), "all-reduce"),
    **dict.fromkeys(("all_gather", "all_gather_into_tensor"), "all-gather"),
    **dict.fromkeys(("reduce_scatter", "reduce_scatter_tensor"), "reduce-scatter"),
    **dict.fromkeys(("broadcast", "reduce"), "broadcast"),
    "all_to_all": "all-to-all",
}
_GROUPS = {
    "tp_group": "tensor",
    "dp_group": "data",
    "ep_group": "expert",
    "ep_dp_group": "expert-data",
    "ep_tp_group": "expert-and-tensor",
    **dict.fromkeys(("all", "all_nodes"), "all"),
}
_MOST_REPEATS = 1000


class Product(NamedTuple):
    flops: float
    seconds: float | None  # where it was measured


class Call(NamedTuple):
    kind: str
    group: str  # a value of _GROUPS
    members: int | None
    size_bytes: float
    overlapped: bool


def read_aicb_csv(path: PathLike) -> list[Product | Call]:
    """The last iteration, since the first may only set the job up."""
    required = dict.fromkeys(("comm_type", "comm_group", "msg_size"), ())
    optional = dict.fromkeys(("comm_group_size", "additional", "elapsed_time", "count"), ())
    text = read_text(path, MAX_WORKLOAD_BYTES)
    if "pp_stage" in text:
        raise InputError(f"{path}: lists the stages of a pipeline. Give AICB's .txt workload for that job.")
    table = parse_table(text, str(path), required, optional)
    kinds, groups = (
        [cell.lower().rpartition(".")[2] for cell in table.text(name)] for name in list(required)[:2]
    )
    last = max((row for row, kind in enumerate(kinds) if kind != "epoch_end"), default=None)
    if last is None:
        raise InputError(f"{path}: has no operations. Give a CSV that AICB wrote.")
    first = max((row + 1 for row in range(last) if kinds[row] == "epoch_end"), default=0)
    is_call = np.array([kind in _KINDS for kind in kinds])
    elapsed, members, repeats = (table.numbers(name) for name in ("elapsed_time", "comm_group_size", "count"))
    table.require("elapsed_time", ~(elapsed < 0), "Give a time of 0 or more.")
    table.require("count", ~((repeats < 0) | (repeats > _MOST_REPEATS)), f"Give 0 to {_MOST_REPEATS:,}.")
    # A run's log times its collectives too, in milliseconds. A workload times its compute in nanoseconds.
    tick_s = 1e-3 if np.isfinite(elapsed[is_call]).any() else 1e-9
    sizes, notes = table.text("msg_size"), table.text("additional")
    rows: list[Product | Call] = []
    for row in range(first, last + 1):
        if kinds[row] == "computation":
            seconds = None if math.isnan(elapsed[row]) else float(elapsed[row]) * tick_s
            item: Product | Call = Product(0.0 if seconds else _flops(table, row, sizes[row]), seconds)
        else:
            _check_call(table, row, kinds[row], groups[row], sizes[row])
            size = int(members[row]) if 0 < members[row] < math.inf else None
            item = Call(
                _KINDS[kinds[row]], _GROUPS[groups[row]], size, float(sizes[row]), notes[row] == "overlap"
            )
        rows += [item] * (1 if math.isnan(repeats[row]) else int(repeats[row]))
    return rows


def _check_call(table: InputTable, row: int, kind: str, group: str, size: str) -> None:
    if kind in ("isend", "irecv") or group == "pp_group":
        raise table.refusal(
            row, "comm_type", "belongs to one stage of a pipeline. Give AICB's .txt workload."
        )
    if kind not in _KINDS:
        raise table.refusal(row, "comm_type", f"is not an operation. Give one of {', '.join(_KINDS)}.")
    if group not in _GROUPS:
        raise table.refusal(row, "comm_group", f"is not a group. Give one of {', '.join(_GROUPS)}.")
    if not re.fullmatch(r"[0-9]{1,18}(\.0*)?|[0-9](\.[0-9]+)?[eE]\+?[01]?[0-9]", size):
        raise table.refusal(row, "msg_size", "is not a size. Give whole bytes, in digits.")


def _flops(table: InputTable, row: int, cell: str) -> float:
    """Of a product, from the shapes of its two operands: `((4096 1 8192) (8192 1024))`."""
    shapes = [
        list(map(int, shape.split())) for shape in re.findall(r"\(([0-9]{1,9}(?: [0-9]{1,9}){0,4})\)", cell)
    ]
    if len(shapes) != 2:
        raise table.refusal(
            row, "msg_size", "is not the shapes of two matrices, and has no time. Give either."
        )
    return 2.0 * math.prod(shapes[0]) * shapes[1][-1]
