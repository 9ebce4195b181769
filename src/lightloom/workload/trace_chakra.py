"""One rank's Chakra trace as an iteration that every rank runs."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.workloads.chakra import TraceNode, read_trace, trace_files
from lightloom.model.iteration import Collective, Compute, Group, Op
from lightloom.model.job import Parallel

# Those that the planner lacks take the time of the one that loads the busiest rank alike.
_TIMED_AS = {
    "reduce": "broadcast",
    "gather": "all-gather",
    "scatter": "reduce-scatter",
    "barrier": "all-reduce",
}
# A receive is the other end of a send, which is timed.
_WITHOUT_WORK = ("invalid", "metadata", "receive")
_PROCESS_GROUP = re.compile(r'"pg_name":\s*"([^"]*)"[^{}]{0,500}?"ranks":\s*"?\[([0-9, ]*)\]')


def chakra_ops(path: PathLike, parallel: Parallel) -> tuple[Op, ...]:
    first, *others = (_ops(rank, file, parallel) for rank, file in _end_files(path, parallel))
    if any(_kinds(other) != _kinds(first) for other in others):
        raise InputError(
            f"{path}: its first and last ranks run different collectives, as the stages of a pipeline do. "
            "Name one rank's file to run it on all the job's ranks."
        )
    return first


def _kinds(ops: Sequence[Op]) -> Counter[str]:
    return Counter(op.kind for op in ops if isinstance(op, Collective))


def _ops(rank: int, file: Path, parallel: Parallel) -> tuple[Op, ...]:
    nodes = read_trace(file)
    if len(steps := {node.name for node in nodes if node.name.startswith("ProfilerStep#")}) > 1:
        raise InputError(f"{file}: holds {len(steps)} profiler steps. Record one, which is one iteration.")
    groups = _process_groups(nodes, file, parallel)
    # Host nodes only launch the device's, and wrap its collectives without their sizes.
    device = [node for node in nodes if not node.attributes.get("is_cpu_op")]
    device = sorted((n for n in device if n.kind not in _WITHOUT_WORK), key=lambda n: n.start_s)
    ops: list[Op] = []
    following = None
    for node in reversed(device):
        if node.kind not in ("collective", "send"):
            seconds = _seconds(node, file)
            if ops and isinstance(later := ops[-1], Compute):
                seconds += later.seconds
                ops.pop()
            ops.append(Compute("compute", seconds))
            following = node
        elif (group := _group(node, rank, groups, file, parallel)).size > 1 and _size_bytes(node, file):
            ops.append(_collective(node, following, group, file))
    return tuple(reversed(ops))


def _end_files(path: PathLike, parallel: Parallel) -> list[tuple[int, Path]]:
    """The one file that was named, or those of the first and the last rank."""
    files = trace_files(path)
    if Path(path).is_file():
        return [(next((rank for rank, file in files.items() if file.name == Path(path).name), 0), Path(path))]
    if len(files) > 1 and max(files) + 1 != parallel.ranks:
        raise InputError(
            f"{path}: is a trace of {max(files) + 1} ranks, and the job has {parallel.ranks}. "
            "Make them agree, or name one rank's file to run it on all the job's ranks."
        )
    return [(rank, files[rank]) for rank in sorted({min(files), max(files)})]


def _process_groups(nodes: Sequence[TraceNode], file: Path, parallel: Parallel) -> dict[str, list[int]]:
    """The ranks of each group that PyTorch recorded. None are listed for a group of all ranks."""
    records = (node.inputs.replace("\\", "") for node in nodes if "process_group:init" in node.name)
    groups = {
        name: sorted(map(int, re.findall("[0-9]{1,9}", ranks)))
        for record in records
        for name, ranks in _PROCESS_GROUP.findall(record)
    }
    highest = max((rank for ranks in groups.values() for rank in ranks), default=0)
    if highest >= parallel.ranks:
        raise InputError(
            f"{file}: names rank {highest}, and the job has {parallel.ranks} GPUs. Make them agree."
        )
    return groups


def _group(
    node: TraceNode, rank: int, groups: Mapping[str, list[int]], file: Path, parallel: Parallel
) -> Group:
    ranks = parallel.ranks
    if node.kind == "send":
        stride = math.gcd(int(_number(node, "comm_dst", file)) - rank, ranks)
        return Group.of("point-to-point", (ranks // stride, stride))
    name = str(node.attributes.get("pg_name", "0"))  # PyTorch's group of all ranks is "0".
    if name != "0" and name not in groups:
        raise InputError(
            f"{file}: node {node.id} runs on process group {name[:40]!r}, whose ranks are not recorded. "
            "Convert a trace that holds its process_group:init node."
        )
    if members := groups.get(name):
        size, stride = len(members), members[1] - members[0] if len(members) > 1 else 1
        if (
            not stride
            or members != list(range(members[0], members[-1] + 1, stride))
            or ranks % (size * stride)
        ):
            raise InputError(
                f"{file}: the group of node {node.id} does not tile the job's {ranks} ranks evenly. "
                "Give the job as many GPUs as the trace had."
            )
    else:
        # Generated traces mark the dimensions that take part: tensor first, then data.
        dimensions = node.attributes.get("involved_dim")
        inner, outer = (
            (dimensions[0], dimensions[-1]) if isinstance(dimensions, list) and dimensions else (1, 1)
        )
        stride = 1 if inner else parallel.tensor
        size = (ranks if outer else parallel.tensor) // stride
    found = Group.of(f"{size}-rank", (size, stride))
    known = (parallel.group(name) for name in ("data", "tensor", "expert", "context", "expert-data"))
    return next((g for g in known if g.axes == found.axes), found)


def _collective(node: TraceNode, following: TraceNode | None, group: Group, file: Path) -> Collective:
    """Traffic between replicas on a stream of its own overlaps the next kernel, unless that waits for it."""
    kind = "send-receive" if node.kind == "send" else node.collective
    if kind is None:
        raise InputError(f"{file}: node {node.id} has an unknown comm_type. Convert it again.")
    # Chakra counts what a rank puts in, and nccl-tests the gathered whole.
    size_bytes = _size_bytes(node, file) * (group.size if kind in ("all-gather", "gather") else 1)
    background = (
        following is not None
        and _stream(node) != _stream(following)
        and node.id not in following.data_deps
        and kind in ("all-reduce", "reduce-scatter", "all-gather")
        and group.name != "tensor"
    )
    return Collective(kind, _TIMED_AS.get(kind, kind), size_bytes, group, background)


def _size_bytes(node: TraceNode, file: Path) -> float:
    if "comm_size" not in node.attributes and node.collective != "barrier":
        raise InputError(f"{file}: node {node.id} communicates but has no comm_size. Convert it again.")
    return _number(node, "comm_size", file)


def _stream(node: TraceNode) -> object:
    return node.attributes.get("stream", node.attributes.get("tid"))


def _seconds(node: TraceNode, file: Path) -> float:
    if not node.duration_s and (node.attributes.get("num_ops") or node.kind in ("load", "store")):
        raise InputError(f"{file}: node {node.id} does work but has no duration. Give a timed trace.")
    return node.duration_s


def _number(node: TraceNode, name: str, file: Path) -> float:
    value = node.attributes.get(name, 0)
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(
            f"{file}: the {name} of node {node.id} is not a number of 0 or more. Convert it again."
        )
    return float(value)
