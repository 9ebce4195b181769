"""Handing an algorithm to a runtime, once the replay has proved it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.outputs import MSCCL, write_output
from lightloom.collectives.library import algorithm_names, build, rebuild
from lightloom.collectives.replay import replay
from lightloom.formats.msccl.elements import to_xml
from lightloom.formats.msccl.write import to_msccl
from lightloom.formats.schedules.pattern import read_listed_steps
from lightloom.model.schedule import Schedule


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


def export_msccl(schedule: Schedule, path: PathLike, *, out_of_place: bool = False) -> Export:
    algorithm = to_msccl(schedule, out_of_place=out_of_place)
    replay(schedule)
    write_output(path, to_xml(algorithm), MSCCL)
    return Export(
        path=str(path),
        collective=schedule.collective,
        algorithm=schedule.algorithm,
        nodes=schedule.nodes,
        steps=len(schedule.steps),
        chunks=algorithm.chunks,
        scratch_chunks=algorithm.scratch,
        in_place=algorithm.in_place,
        thread_blocks=max(map(len, algorithm.gpus)),
        channels=algorithm.channels,
    )
