"""Slow plans, kept on disk as plain arrays. Each serves one request and one version of Lightloom."""

import hashlib
import io
import json
import time
from contextlib import suppress
from dataclasses import asdict, astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lightloom.base.cache import cache_folder, package_hash, read_entry, write_entry
from lightloom.collectives.library import rebuild
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Phase, Plan, Retune, Routes
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step

SLOW_S = 0.5
_MOST_BYTES = 500e6
_STEP_ARRAYS, _ROUTE_ARRAYS = ("src", "dst", "size_bytes"), ("start", "path", "split")


def remembered(job: "partial[Plan]") -> Plan:
    """The job's plan, from the cache if it is there. An unusable cache is passed over."""
    request = json.dumps([package_hash(), job.func.__name__, job.args, job.keywords], default=_identity)
    path = cache_folder() / "plans" / f"{hashlib.sha256(request.encode()).hexdigest()}.npz"
    if kept := read_entry(path):
        return _with_program(_unpack(kept), job.args[0])
    started = time.perf_counter()
    plan = job()
    if time.perf_counter() - started >= SLOW_S and write_entry(path, _pack(plan)):
        with suppress(OSError):
            _trim(path.parent)
    return plan


def _identity(value: Any) -> Any:
    if isinstance(value, Schedule):
        return [
            value.collective,
            value.algorithm,
            value.size_bytes,
            [[s.pattern.hex(), s.peak_bytes] for s in value.steps],
        ]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _trim(folder: Path) -> None:
    kept_bytes = 0
    for entry in sorted(folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime):
        kept_bytes += entry.stat().st_size
        if kept_bytes > _MOST_BYTES:
            entry.unlink()


def _pack(plan: Plan) -> bytes:
    steps = {step: i for i, step in enumerate(dict.fromkeys(plan.schedule.steps))}
    routes = {each: i for i, each in enumerate(dict.fromkeys(phase.routes for phase in plan.all_phases()))}
    schedule = plan.schedule
    rest = {
        "fabric": asdict(plan.fabric),
        "schedule": {
            key: getattr(schedule, key) for key in ("collective", "algorithm", "nodes", "size_bytes")
        },
        "steps": [steps[step] for step in schedule.steps],
        "step_periods": [step.period for step in steps],
        "route_periods": [each.period for each in routes],
        "phases": [
            [
                [p.share, p.ports, routes[p.routes], p.hops, p.busiest_bytes, p.start_s, p.end_s]
                for p in phases
            ]
            for phases in plan.phases
        ],
        "retunes": [astuple(retune) for retune in plan.retunes],
        "plain": {key: getattr(plan, key) for key in ("method", "lower_bound_s", "baselines", "gap")},
        "tuples": {key: getattr(plan, key) for key in ("holding", "failed_nodes", "failed_ports")},
    }
    arrays: dict[str, Any] = {
        "circuits": plan.circuits,
        "rest": np.frombuffer(json.dumps(rest).encode(), np.uint8),
    }
    for records, names in ((steps, _STEP_ARRAYS), (routes, _ROUTE_ARRAYS)):
        for name in names:
            parts = [getattr(record, name) for record in records]
            arrays |= {
                name: np.concatenate(parts or [[]]),
                f"{name}_ends": np.cumsum([*map(len, parts)], dtype=int),
            }
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _unpack(packed: bytes) -> Plan:
    with np.load(io.BytesIO(packed), allow_pickle=False) as file:
        rest, circuits = json.loads(file["rest"].tobytes()), file["circuits"]
        parts = {
            name: np.split(file[name], file[f"{name}_ends"])[:-1] for name in _STEP_ARRAYS + _ROUTE_ARRAYS
        }
    fabric = Fabric(**rest["fabric"])
    steps = list(
        map(partial(Step, fabric.nodes), rest["step_periods"], *(parts[name] for name in _STEP_ARRAYS))
    )
    routes = list(map(Routes, rest["route_periods"], *(parts[name] for name in _ROUTE_ARRAYS)))
    return Plan(
        fabric=fabric,
        schedule=Schedule(**rest["schedule"], steps=tuple(steps[i] for i in rest["steps"])),
        circuits=circuits,
        phases=tuple(
            tuple(Phase(share, tuple(ports), routes[i], *times) for share, ports, i, *times in phases)
            for phases in rest["phases"]
        ),
        retunes=tuple(Retune(*retune) for retune in rest["retunes"]),
        **rest["plain"],
        **{key: _as_tuple(value) for key, value in rest["tuples"].items()},
    )


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value


def _with_program(plan: Plan, given: object) -> Plan:
    """Chunk programs are not stored. They come from the caller's schedule, or from the algorithm's name."""
    if plan.failed_nodes:
        return plan
    if isinstance(given, Schedule):
        return replace(plan, schedule=replace(plan.schedule, make_program=given.make_program))
    return replace(plan, schedule=rebuild(plan.schedule))
