"""Steps listed in JSON: Harvest's `collective_pattern/v1`, and the transfers of our own plan files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json
from lightloom.base.names import stored_names
from lightloom.base.progress import progress
from lightloom.base.units import parse_count, parse_size
from lightloom.model.plan import SCHEMA as PLAN_SCHEMA
from lightloom.model.program import Program, Round
from lightloom.model.schedule import COLLECTIVES, MAX_NODES, Schedule
from lightloom.model.step import Step

PATTERN_SCHEMA = "collective_pattern/v1"
LIMIT_BYTES = 512 * 2**20
_MAX_BYTES = 2.0**62
_REPEATS = ("repeat", "repeats", "iterations")


def read_listed_steps(path: PathLike) -> Schedule:
    document = read_json(path, LIMIT_BYTES)
    schema = document.get("schema") if isinstance(document, dict) else None
    if schema == PLAN_SCHEMA:
        schedule = schedule_of_plan(document, path)
        return replace(schedule, steps=tuple(step for step in schedule.steps if len(step.src)))
    if str(schema).strip().lower() == PATTERN_SCHEMA:
        return _from_pattern(document, path)
    problem = "names no schema" if schema is None else f"has the schema {str(schema)[:40]!r}"
    raise InputError(
        f'{path}: {problem}. Give a file whose "schema" is "{PATTERN_SCHEMA}" or "{PLAN_SCHEMA}".'
    )


def _from_pattern(document: dict[str, Any], path: PathLike) -> Schedule:
    nodes = _node_count(document, "n", path)
    steps = _steps(document, "demand", nodes, path)
    entries = document["steps"]
    for index, entry in enumerate([document, *entries], -1):
        where = f"{path}, steps[{index}]" if index >= 0 else str(path)
        for key in _REPEATS:
            if entry.get(key, 1) != 1:
                raise InputError(f'{where}: "{key}" would be ignored. List each repeat as a step.')
    shared = document.get("units") or document.get("unit") or ""
    units = (entry.get("units") or entry.get("unit") or shared for entry in entries)
    scales = [parse_size(f"1 {unit}", f'{path}, "units"') for unit in units]
    steps = [step if scale == 1 else step.scaled(scale) for step, scale in zip(steps, scales, strict=True)]
    steps = [steps[index] for index in _order([entry.get("id") for entry in entries], path)]
    return Schedule.from_steps(str(document.get("collective") or Path(path).stem), nodes, steps)


def _order(ids: list[object], path: PathLike) -> list[int]:
    """Steps run in the order of their ids if those are numbers, and otherwise as listed."""
    numbers = [float(str(id_)) for id_ in ids if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]*)?", str(id_))]
    if len(numbers) == len(ids):
        return sorted(range(len(ids)), key=numbers.__getitem__)
    if numbers != sorted(numbers):
        raise InputError(
            f'{path}: only some steps have a number as "id", and those are out of order. Number all.'
        )
    return list(range(len(ids)))


def schedule_of_plan(document: dict[str, Any], path: PathLike) -> Schedule:
    nodes = _node_count(document, "nodes", path)
    name = str(document.get("algorithm") or Path(path).stem)
    steps = tuple(
        _steps(document, "transfers", nodes, path)
    )  # An empty one keeps its place beside its phases.
    schedule = replace(
        Schedule.from_steps(name, nodes, steps),
        steps=steps,
        names=stored_names(document, "node", nodes, str(path)),
    )
    if document.get("collective") not in COLLECTIVES:
        return schedule
    size_bytes = parse_size(document.get("size_bytes"), f'{path}, "size_bytes"')
    failed = document.get("failed_nodes")
    return replace(
        schedule,
        collective=document["collective"],
        size_bytes=size_bytes,
        program=_program(document["program"], f'{path}, "program"') if "program" in document else None,
        members=tuple(node for node in range(nodes) if node not in failed)
        if failed and isinstance(failed, list)
        else None,
    )


def _program(stored: Any, where: str) -> Program:
    """The moves are taken as they stand. The replay finds any that lie outside the buffers."""
    try:
        counts = {
            key: parse_count(stored[key], f"{where}, {key}", 0, 2**31)
            for key in ("chunks", "scratch", "root")
        }
        rounds = tuple(Round.of(**moves) for moves in stored["rounds"])
        return Program(rounds=rounds, in_place=bool(stored["in_place"]), **counts)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(f"{where}: is malformed. Write it again with `lightloom plan --out`.") from None


def _node_count(document: dict[str, Any], key: str, path: PathLike) -> int:
    value = document.get(key)
    whole = re.fullmatch(r"\s*([0-9]{1,9})(\.0*)?\s*", str(value))
    return parse_count(int(whole[1]) if whole else value, f'{path}, "{key}"', 1, MAX_NODES)


def _steps(document: dict[str, Any], key: str, nodes: int, path: PathLike) -> list[Step]:
    entries = document.get("steps")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f'{path}: has no list of steps. Write "steps": [{{"{key}": [[src, dst, bytes]]}}].')
    steps: list[Step] = []
    for index, entry in enumerate(progress(entries, "Reading the steps")):
        repeats = index and entry.get(key) == entries[index - 1].get(key)
        steps.append(steps[-1] if repeats else _step(entry.get(key), nodes, f"{path}, steps[{index}].{key}"))
    return steps


def _step(listed: object, nodes: int, where: str) -> Step:
    try:
        if not isinstance(listed, list):
            raise TypeError
        rows = np.array(listed, np.float64).reshape(len(listed), 3)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{where}: is not a list of [src, dst, bytes]. Give three numbers a transfer."
        ) from None
    ends, sizes = rows[:, :2], rows[:, 2]
    for good, repair in [
        (
            ((ends >= 0) & (ends < nodes) & (ends == np.floor(ends))).all(axis=1),
            f"nodes from 0 to {nodes - 1}",
        ),
        ((sizes >= 0) & (sizes <= _MAX_BYTES), "a size from 0 to 2^62 bytes"),
    ]:
        if not good.all():
            raise InputError(f"{where}: the transfer {listed[good.argmin()]} is out of range. Give {repair}.")
    return Step.from_transfers(nodes, ends[:, 0], ends[:, 1], sizes)
