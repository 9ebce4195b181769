"""Chakra traces as a collective to plan."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import format_time, parse_count
from lightloom.formats.schedules.ordering import in_steps
from lightloom.formats.workloads.chakra import TraceNode, read_trace, trace_files
from lightloom.model.schedule import COLLECTIVES, MAX_NODES, Schedule
from lightloom.model.step import Step

Expand = Callable[[str, int, float], Schedule]  # (collective, nodes, size_bytes)

_MAX_BYTES = 2**62
_AS_WORKLOAD = "Give it to `lightloom run` as job.trace."


def read_chakra(path: PathLike, nodes: int | None, expand: Expand | None) -> Schedule:
    """Sends and receives give steps themselves. A collective that is only named gets them from `expand`."""
    files = trace_files(path)
    if len(files) > MAX_NODES:
        raise InputError(f"{path}: has {len(files):,} ranks. Give at most {MAX_NODES:,}.")
    traces = {rank: read_trace(file) for rank, file in files.items()}
    for rank, trace in traces.items():
        _refuse_unknowns(trace, files[rank])
    name = Path(min(files.values()).stem).stem
    calls = [[node for node in trace if _is_call(node)] for trace in traces.values()]
    has_messages = any(node.kind in ("send", "receive") for trace in traces.values() for node in trace)
    if has_messages and any(calls):
        raise InputError(f"{path}: mixes collectives with sends, as a whole job does. {_AS_WORKLOAD}")
    if not has_messages and not any(calls):
        raise InputError(f"{path}: has no sends, and no collective with a comm_size. Give a trace that has.")
    if has_messages or len(files) > 1:
        for rank in set(range(len(files))) - set(files):
            raise InputError(f"{path}: has no file for rank {rank}. Give the files of all ranks.")
        nodes = len(files)
    if compute_s := max(
        sum(node.duration_s for node in trace if node.kind == "compute") for trace in traces.values()
    ):
        warnings.warn(
            f"{path}: its {format_time(compute_s)} of compute are left out. {_AS_WORKLOAD}", stacklevel=2
        )
    if has_messages:
        return Schedule.from_steps(name, len(files), _message_steps(files, traces))
    recorded = _group_size(traces[min(traces)], calls[0])
    if recorded and nodes not in (None, recorded):
        raise InputError(
            f"{path}: its process group has {recorded} ranks, not {nodes}. "
            "Give one rank's file, and no --nodes."
        )
    if (nodes := nodes or recorded) is None:
        raise InputError(f"{path}: is one rank's trace and names no rank count. Give --nodes.")
    named = _named_collectives(path, calls, nodes)
    if expand is None:
        raise InputError(f"{path}: names its collectives, but not their steps. Choose an algorithm for them.")
    schedules = [expand(collective, nodes, size_bytes) for collective, size_bytes in named]
    if len(schedules) == 1:
        return schedules[0]
    return Schedule.from_steps(name, nodes, [step for schedule in schedules for step in schedule.steps])


def _refuse_unknowns(trace: list[TraceNode], file: Path) -> None:
    for node in trace:
        if node.kind != "collective" or node.collective == "barrier":
            continue
        if "comm_size" not in node.attributes and not node.attributes.get(
            "is_cpu_op", node.collective is None
        ):
            raise InputError(f"{file}, node {node.id}: is a collective with no comm_size. Give it one.")
        dimensions = node.attributes.get("involved_dim")
        if isinstance(dimensions, list) and not all(dimensions):
            raise InputError(
                f"{file}, node {node.id}: runs on some dimensions of a network that the trace does not "
                "describe. Plan that collective by name, with the --nodes of its group."
            )


def _group_size(trace: list[TraceNode], calls: list[TraceNode]) -> int | None:
    """The ranks of the collectives' process group, where PyTorch recorded it."""
    records = "".join(node.inputs.replace("\\", "") for node in trace if "process_group:init" in node.name)
    sizes = dict(re.findall(r'"pg_name":\s*"([^"]*)"[^{}]{0,50000}?"group_size":\s*(\d{1,9})', records))
    named = {sizes.get(str(call.attributes.get("pg_name"))) for call in calls} - {None} or set(sizes.values())
    return int(str(named.pop())) if len(named) == 1 else None


def _is_call(node: TraceNode) -> bool:
    """PyTorch wraps each collective in CPU nodes of the same kind, which have no size."""
    return (
        node.kind == "collective" and bool(node.attributes.get("comm_size")) and node.collective != "barrier"
    )


def _attribute(node: TraceNode, name: str, where: object, most: int) -> int:
    return parse_count(node.attributes.get(name), f"{where}, node {node.id}, {name}", 0, most)


def _named_collectives(path: PathLike, calls: list[list[TraceNode]], nodes: int) -> list[tuple[str, float]]:
    listed = [
        [(node.collective or "unknown", _attribute(node, "comm_size", path, _MAX_BYTES)) for node in rank]
        for rank in calls
    ]
    groups = {str(node.attributes.get("pg_name")) for rank in calls for node in rank}
    if len(groups) > 1 or any(rank != listed[0] for rank in listed):
        raise InputError(f"{path}: its collectives are not the same on all ranks and groups. {_AS_WORKLOAD}")
    for collective, _ in listed[0]:
        if collective not in COLLECTIVES:
            raise InputError(
                f"{path}: has a collective of type {collective}. Use only {', '.join(COLLECTIVES[:5])}."
            )
    # comm_size is a rank's input, whereas our size of an all-gather is its output.
    return [(name, size * (nodes if name == "all-gather" else 1)) for name, size in listed[0]]


def _message_steps(files: dict[int, Path], traces: dict[int, list[TraceNode]]) -> list[Step]:
    operations = [(rank, node) for rank, trace in traces.items() for node in trace]
    index_of = {(rank, node.id): index for index, (rank, node) in enumerate(operations)}
    # Real traces have dependencies on nodes that were left out, and nodes that name themselves.
    waits = [
        [
            index_of[rank, i]
            for i in node.data_deps + node.control_deps
            if (rank, i) in index_of and i != node.id
        ]
        for rank, node in operations
    ]
    if lost := [
        (rank, node.id) for rank, node in operations if any((rank, i) not in index_of for i in node.data_deps)
    ]:
        warnings.warn(
            f"{files[lost[0][0]]}, node {lost[0][1]}: waits for data from a node that the file lacks, so the "
            "steps may be too few.",
            stacklevel=2,
        )
    sender = _senders(files, operations)
    steps_over = in_steps(waits, sender, lambda i: f"{files[operations[i][0]]}, node {operations[i][1].id}")
    transfers = defaultdict(list)
    for receive, send in sender.items():
        (src, node), (dst, _) = operations[send], operations[receive]
        transfers[steps_over[send]].append((src, dst, float(node.attributes["comm_size"])))
    return [
        Step.from_transfers(len(files), *zip(*transfers[step], strict=True)) for step in sorted(transfers)
    ]


def _senders(files: dict[int, Path], operations: list[tuple[int, TraceNode]]) -> dict[int, int]:
    """For each receive, its send: the same two ranks and tag, in the order of the files."""
    ends: dict[tuple[int, int, str], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, (rank, node) in enumerate(operations):
        if node.kind in ("send", "receive"):
            receives = node.kind == "receive"
            peer = _attribute(node, "comm_src" if receives else "comm_dst", files[rank], MAX_NODES - 1)
            src, dst = (peer, rank) if receives else (rank, peer)
            own = node.attributes.get("comm_dst" if receives else "comm_src", rank)
            if own != rank:
                raise InputError(
                    f"{files[rank]}, node {node.id}: belongs to rank {own}. Correct the file's name."
                )
            if peer not in files:
                raise InputError(f"{files[rank]}, node {node.id}: names rank {peer}. Add that rank's file.")
            ends[src, dst, str(node.attributes.get("comm_tag", 0))][receives].append(index)
    sender: dict[int, int] = {}
    for (src, dst, tag), queues in ends.items():
        sent, taken = (
            [_attribute(operations[i][1], "comm_size", files[rank], _MAX_BYTES) for i in queue]
            for rank, queue in zip((src, dst), queues, strict=True)
        )
        if sent != taken:
            raise InputError(
                f"{files[src]}: its {len(sent)} sends to rank {dst} with tag {tag} ({sum(sent):,} bytes) "
                f"do not match that rank's {len(taken)} receives ({sum(taken):,} bytes). "
                "Give the files of one whole run."
            )
        sender.update(zip(queues[1], queues[0], strict=True))
    return sender
