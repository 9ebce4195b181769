"""One step of a PyTorch profiler trace, plain or gzipped: the GPU's kernels, and which are collectives."""

import gzip
import io
import json
import math
import re
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lightloom.base.errors import InputError, letters
from lightloom.base.files import PathLike, read_bytes
from lightloom.base.units import format_size

LIMIT_BYTES = 512 * 2**20  # once unpacked

_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_LAUNCHES = ("cuda_runtime", "cuda_driver", "runtime")
# By the start of PyTorch's name. Those that the planner lacks are timed as the one that is most alike.
_KINDS = {
    "allreduce": "all-reduce",
    "allgather": "all-gather",
    "reducescatter": "reduce-scatter",
    "alltoall": "all-to-all",
    "broadcast": "broadcast",
    "barrier": "all-reduce",
    "reduce": "broadcast",
    "gather": "all-gather",
    "scatter": "reduce-scatter",
    "send": "send-receive",
    "recv": "",
}
_VALUE_BYTES = {
    **dict.fromkeys(("byte", "char", "bool", "float8"), 1),
    **dict.fromkeys(("half", "bfloat16", "short"), 2),
    **dict.fromkeys(("float", "int"), 4),
    **dict.fromkeys(("double", "long", "complexfloat"), 8),
}


class ProfiledTransfer(NamedTuple):
    kind: str  # empty for a receive, which is the other end of a send
    size_bytes: float  # as nccl-tests counts it
    members: int
    stride: int | None  # between the group's ranks, if they are recorded


class Kernel(NamedTuple):
    start_s: float
    end_s: float
    message: ProfiledTransfer | None  # None for compute


@dataclass(frozen=True)
class Profile:
    ranks: int | None  # of the recorded job
    kernels: list[Kernel]  # in the order that they started


def read_profile(path: PathLike) -> Profile:
    document = _document(path)
    try:
        events = [event for event in document["traceEvents"] if event.get("ph") == "X"]
        ranks = (document.get("distributedInfo") or {}).get("world_size")
        calls = {_field(e, "External id"): e["args"] for e in events if e.get("name") == "record_param_comms"}
        kernels = sorted((_kernel(event, calls, path) for event in _one_step(events)), key=lambda k: k[:2])
        profile = Profile(None if ranks is None else int(ranks), kernels)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{path}: is not a PyTorch profiler trace, or is damaged. Give what export_chrome_trace wrote."
        ) from None
    if not kernels:
        raise InputError(f"{path}: holds no GPU kernels. Profile with ProfilerActivity.CUDA.")
    return profile


def _document(path: PathLike) -> Any:
    data = read_bytes(path, LIMIT_BYTES)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(LIMIT_BYTES + 1)
        if len(data) <= LIMIT_BYTES:
            return json.loads(data, strict=False)  # The profiler leaves control characters in names.
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON, plain or gzipped ({error}). Export it again.") from None
    raise InputError(f"{path}: unpacks to over {format_size(LIMIT_BYTES)}. Profile fewer steps.")


def _field(event: Mapping[str, Any], name: str) -> Any:
    return event.get("args", {}).get(name)


def _one_step(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The GPU's events that were launched in the profiler step of median length, or all if none is marked."""
    by_category = defaultdict(list)
    for event in events:
        by_category[str(event.get("cat")).lower()].append(event)
    on_gpu = [event for category in _ON_THE_GPU for event in by_category[category]]
    marks = by_category["user_annotation"] + by_category["cpu_op"] + by_category["operator"]
    starts = sorted(float(mark["ts"]) for mark in marks if mark["name"].startswith("ProfilerStep#"))
    launched = {_field(e, "correlation"): e["ts"] for category in _LAUNCHES for e in by_category[category]}
    launched.pop(None, None)
    steps = defaultdict(list)
    for event in on_gpu:
        steps[bisect_right(starts, float(launched.get(_field(event, "correlation"), event["ts"])))].append(
            event
        )
    marked = [step for number, step in steps.items() if number] or [on_gpu]
    return sorted(marked, key=lambda step: sum(float(event["dur"]) for event in step))[len(marked) // 2]


def _kernel(event: Mapping[str, Any], calls: Mapping[Any, Any], path: PathLike) -> Kernel:
    start_s, seconds = float(event["ts"]) / 1e6, float(event["dur"]) / 1e6
    if not (math.isfinite(start_s) and 0 <= seconds < math.inf):
        raise ValueError
    # Older versions describe a collective only on the host's call.
    fields = calls.get(_field(event, "External id"), {}) | event.get("args", {})
    is_collective = re.match("[nr]ccl|mscclKernel", event["name"]) or _field(event, "Collective name")
    message = _message(fields, f"{path}: {event['name'][:40]}") if is_collective else None
    return Kernel(start_s, start_s + seconds, message)


def _message(fields: Mapping[str, Any], where: str) -> ProfiledTransfer:
    if any(name not in fields for name in ("Collective name", "In msg nelems", "Group size", "dtype")):
        raise InputError(f"{where} does not say its size and group. Profile with a later PyTorch.")
    name, dtype = letters(fields["Collective name"]), letters(fields["dtype"])
    kind = next((kind for start, kind in _KINDS.items() if name.startswith(start)), None)
    value_bytes = _VALUE_BYTES.get("float8" if dtype.startswith("float8") else dtype)
    if kind is None or value_bytes is None:
        raise InputError(f"{where} is a {name[:40]} of {dtype[:40]}, which is unknown. Give another trace.")
    members, values = int(fields["Group size"]), int(fields["In msg nelems"])
    if members < 1 or not 0 <= values < 2**62:
        raise ValueError
    ranks = [int(rank) for rank in re.findall("[0-9]+", str(fields.get("Process Group Ranks", "")))[:2]]
    stride = ranks[1] - ranks[0] if len(ranks) == 2 else fields.get("Global rank stride")
    size_bytes = values * value_bytes * (members if kind == "all-gather" else 1)
    return ProfiledTransfer(kind, float(size_bytes), members, int(stride) if stride and stride > 0 else None)
