"""One entry for every file that describes a collective."""

from dataclasses import replace
from os.path import isfile
from pathlib import Path

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.demand import read_demand
from lightloom.formats.msccl.read import read_msccl
from lightloom.formats.schedules.chakra import Expand, read_chakra
from lightloom.formats.schedules.pattern import read_listed_steps
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step

_TABLES = (".csv", ".tsv", ".txt", ".npy")


def read_schedule(
    path: PathLike, *, size_bytes: float | None = None, nodes: int | None = None, expand: Expand | None = None
) -> Schedule:
    """Read MSCCL XML, Chakra traces, a pattern or plan in JSON, or a demand matrix, by the path's ending.

    `size_bytes` sizes an MSCCL algorithm and resizes a named collective. `nodes` must agree with the file.
    `expand(collective, nodes, size_bytes)` gives the steps of a collective that a trace only names.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".xml":
        schedule = read_msccl(path, 1.0 if size_bytes is None else size_bytes)
        if size_bytes is None:
            raise InputError(f"{path}: an MSCCL file counts chunks, not bytes. Give --size.")
    elif suffix == ".json":
        schedule = read_listed_steps(path)
    elif suffix in _TABLES or (suffix != ".et" and isfile(path)):  # noqa: PTH113 (it never raises)
        schedule = _from_demand(path)
    else:
        schedule = read_chakra(path, nodes, expand and _sized(expand, size_bytes))
    if nodes not in (None, schedule.nodes):
        raise InputError(f"{path}: has {schedule.nodes} nodes, not {nodes}. Leave out --nodes.")
    return schedule if size_bytes in (None, schedule.size_bytes) else _resized(schedule, size_bytes, path)


def _sized(expand: Expand, size_bytes: float | None) -> Expand:
    """The best algorithm depends on the size, so it is chosen for the one that will be used."""
    return lambda collective, nodes, traced: expand(collective, nodes, size_bytes or traced)


def _from_demand(path: PathLike) -> Schedule:
    """Each matrix is a step. Labels with no numbers keep their order, which may be that of a ring."""
    demand = read_demand(path)
    if demand.names and demand.names.numbers:
        demand = demand.in_natural_order()
    steps = []
    for sizes in demand.series:
        src, dst = np.nonzero(sizes)
        steps.append(Step.from_transfers(demand.nodes, src, dst, sizes[src, dst]))
    names = None if demand.names is None or demand.names.are_positions else demand.names
    return replace(Schedule.from_steps(Path(path).stem, demand.nodes, steps), names=names)


def _resized(schedule: Schedule, size_bytes: float, path: PathLike) -> Schedule:
    if schedule.collective == "custom" or not schedule.size_bytes:
        raise InputError(f"{path}: gives the bytes of every transfer itself. Leave out --size.")
    sized = {step: step.scaled(size_bytes / schedule.size_bytes) for step in set(schedule.steps)}
    steps = tuple(sized[step] for step in schedule.steps) if size_bytes else ()
    return replace(schedule, size_bytes=size_bytes, steps=steps)
