"""Handing an algorithm to a runtime, once the replay has proved it."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.outputs import MSCCL, write_output
from lightloom.base.units import parse_size
from lightloom.collectives.library import algorithm_names, build, rebuild
from lightloom.collectives.replay import replay
from lightloom.formats.msccl.elements import MAX_BYTES, to_xml
from lightloom.formats.msccl.write import MAX_BLOCKS, to_msccl
from lightloom.formats.schedules.pattern import read_listed_steps
from lightloom.model.schedule import Schedule

# The runtimes that load MSCCL XML, and the thread blocks that each allows on a GPU.
RUNTIMES = {"azure": MAX_BLOCKS, "rccl": 64}
_REACH = 2**0.5  # so the files for sizes that double meet, and do not overlap


@dataclass(frozen=True, kw_only=True)
class Export:
    path: str
    collective: str
    algorithm: str
    nodes: int
    steps: int
    chunks: int
    scratch_chunks: int
    in_place: bool
    thread_blocks: int  # on the GPU that has most
    channels: int
    min_bytes: int  # a runtime uses the file for the calls in this range
    max_bytes: int
    runtimes: tuple[str, ...]  # that can load it

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def chosen_schedule(source: str, algorithm: str | None, nodes: int | None, ports: int) -> Schedule:
    """The algorithm of a plan file, or one that is named for a collective."""
    if Path(source).suffix:
        if algorithm or nodes:
            raise InputError(f"{source}: a plan names its algorithm and nodes. Leave out those options.")
        return rebuild(read_listed_steps(source))
    names = algorithm_names(source)
    if nodes is None:
        raise InputError(f"{source}: needs a number of GPUs. Give --nodes.")
    if algorithm in (None, "auto") and len(names) > 1:
        raise InputError(
            f"{source}: needs an algorithm. Give --algorithm ({', '.join(names)}), "
            "or export a file from `lightloom plan --out` to get the planner's choice."
        )
    return build(source, algorithm or names[0], nodes, 1.0, ports=ports)


def export_msccl(
    schedule: Schedule,
    path: PathLike,
    *,
    out_of_place: bool = False,
    min_size: str | float | None = None,
    max_size: str | float | None = None,
    runtime: str = "azure",
) -> Export:
    """Write the algorithm for calls of about the schedule's size, or of any if that is 1 byte."""
    if schedule.collective == "send-receive":
        raise InputError(
            "send-receive: MSCCL has no such collective, and one file that it cannot parse stops every job. "
            "Export another collective."
        )
    runtime, sized = choose("runtime", runtime, RUNTIMES), schedule.size_bytes > 1
    least, most = (schedule.size_bytes / _REACH, schedule.size_bytes * _REACH) if sized else (0, MAX_BYTES)
    least = math.ceil(least if min_size is None else parse_size(min_size, "min_size"))
    most = math.floor(most if max_size is None else parse_size(max_size, "max_size"))
    if not least <= most or not 0 < most < 2**62:
        raise InputError(
            f"size range: no call has from {least:,} to {most:,} bytes. Correct --min-size or --max-size."
        )
    algorithm = replace(to_msccl(schedule, out_of_place=out_of_place), sizes_bytes=(least, most))
    if (blocks := max(map(len, algorithm.gpus))) > RUNTIMES[runtime]:
        raise InputError(
            f"{schedule.algorithm}: needs {blocks} thread blocks on a GPU, and {runtime} allows "
            f"{RUNTIMES[runtime]}. Use fewer nodes, or an algorithm with fewer peers."
        )
    replay(schedule)
    write_output(path, to_xml(algorithm), MSCCL)
    return Export(
        path=str(path),
        collective=schedule.collective,
        algorithm=schedule.algorithm,
        nodes=len(algorithm.gpus),
        steps=len(schedule.steps),
        chunks=algorithm.chunks,
        scratch_chunks=algorithm.scratch,
        in_place=algorithm.in_place,
        thread_blocks=blocks,
        channels=algorithm.channels,
        min_bytes=least,
        max_bytes=most,
        runtimes=tuple(name for name, limit in RUNTIMES.items() if blocks <= limit),
    )
