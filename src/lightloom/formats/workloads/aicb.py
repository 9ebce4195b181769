"""Workload files of AICB and SimAI: a header, a count, and one row of twelve fields for each layer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from lightloom.base.errors import InputError, suggestion
from lightloom.base.files import PathLike, read_text

MAX_WORKLOAD_BYTES = 64 * 2**20

_KINDS = {
    "allreduce": "all-reduce",
    "allgather": "all-gather",
    "reducescatter": "reduce-scatter",
    "alltoall": "all-to-all",
    "broadcast": "broadcast",
    "none": "",
}
_SCOPES = {"": "", "ep": "expert", "dp_ep": "expert-data"}
_KEYS = {
    "model_parallel_npu_group": "tensor",
    "ep": "expert",
    "pp": "pipeline",
    "ga": "micro_batches",
    "all_gpus": "ranks",
    "pp_comm": "handoff_bytes",
}
# `vpp` is the number of layers on a stage, which the rows already show.
_WITHOUT_EFFECT = ("vpp", "checkpoints", "checkpoint_initiates")
_FIELD = re.compile(r'[^\s,;:"]+')
_TICK_S = 1e-9


class AicbStep(NamedTuple):
    """Compute, and then a collective unless `kind` is empty."""

    compute_s: float
    kind: str
    scope: str  # "expert", "expert-data", or empty for the column's usual group
    size_bytes: float


class AicbRow(NamedTuple):
    name: str
    forward: AicbStep
    input_gradient: AicbStep
    weight_gradient: AicbStep


@dataclass(frozen=True)
class AicbWorkload:
    header: Mapping[str, int]  # those values of _KEYS that the file gives
    layers: list[AicbRow]


def read_aicb(path: PathLike) -> AicbWorkload:
    lines = enumerate(read_text(path, MAX_WORKLOAD_BYTES).splitlines(), 1)
    rows = [(number, fields) for number, line in lines if (fields := _FIELD.findall(line))]
    start = next(
        (i for i, (_, row) in enumerate(rows[:20]) if i and len(row) == 1 and row[0].isdecimal()), None
    )
    if start is None:
        raise InputError(
            f"{path}: is not an AICB workload, which starts with a header and then the number of rows. "
            "Give such a file, or a Chakra .et file."
        )
    header = _header(rows[start - 1][1], f"{path}, line {rows[start - 1][0]}")
    layers = [_layer(fields, f"{path}, line {number}") for number, fields in rows[start + 1 :]]
    line, (count,) = rows[start]
    if not layers or count.lstrip("0") != str(len(layers)):
        raise InputError(
            f"{path}, line {line}: announces {count[:20]} rows but {len(layers)} follow. "
            "Give the whole file, or correct the number."
        )
    return AicbWorkload(header, layers)


def _header(fields: list[str], where: str) -> dict[str, int]:
    policy, *settings = (field.lower() for field in fields)
    if not policy.startswith("hybrid_transformer"):
        raise InputError(
            f"{where}: under {fields[0][:40]!r} the columns belong to other groups of GPUs. "
            "Give a HYBRID_TRANSFORMER workload."
        )
    header = {}
    for key, value in zip_longest(settings[::2], settings[1::2], fillvalue=""):
        if key == "checkpoints" and _amount(value, where):
            raise InputError(
                f"{where}: checkpoint lists are not supported. Write recomputation into the rows."
            )
        if key in _KEYS:
            header[_KEYS[key]] = int(_amount(value, where))
        elif key not in _WITHOUT_EFFECT:
            raise InputError(f"{where}: {key[:40]!r} is not a header field. {suggestion(key[:40], _KEYS)}")
    if header.get("pipeline", 1) > 1 and "handoff_bytes" not in header:
        raise InputError(f"{where}: has a pipeline but no pp_comm. Add the bytes that a stage hands on.")
    return {key: value for key, value in header.items() if value}


def _layer(fields: list[str], where: str) -> AicbRow:
    if len(fields) != 12:
        raise InputError(f"{where}: has {len(fields)} fields. Give 12, as AICB writes them.")
    forward, input_gradient, weight_gradient = (_work(fields[at : at + 3], where) for at in (2, 5, 8))
    update_s = _amount(fields[11], where) * _TICK_S if weight_gradient.kind else 0.0
    weight_gradient = weight_gradient._replace(compute_s=weight_gradient.compute_s + update_s)
    return AicbRow(fields[0], forward, input_gradient, weight_gradient)


def _work(fields: list[str], where: str) -> AicbStep:
    ticks, collective, size = fields
    kind, _, scope = collective.lower().partition("_")
    if kind not in _KINDS or scope not in _SCOPES:
        raise InputError(f"{where}: {collective[:40]!r} is not a collective. {suggestion(kind[:40], _KINDS)}")
    return AicbStep(_amount(ticks, where) * _TICK_S, _KINDS[kind], _SCOPES[scope], _amount(size, where))


def _amount(field: str, where: str) -> float:
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]*)?([eE][-+]?[01]?[0-9])?", field):
        raise InputError(f"{where}: {field[:40]!r} is not a number of 0 or more. Repair it.")
    return float(field)
