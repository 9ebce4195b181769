"""Slow plans, kept in the cache. Each serves one request and one version of Lightloom."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.cache import cache_folder, package_hash, read_entry, write_entry
from lightloom.base.records import pack_records, unpack_records
from lightloom.collectives.library import rebuild
from lightloom.model.graph import LinkGraph
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule

SLOW_S = 0.1
_MOST_BYTES = 500e6


def remembered(job: "partial[Plan]") -> Plan:
    """The job's plan, from the cache if it is there. An unusable cache is passed over."""
    if kept := read_entry(path := _path(job)):
        return _with_program(unpack_records(kept), job.args[0])
    started = time.perf_counter()
    plan = job()
    if time.perf_counter() - started >= SLOW_S:
        _keep(path, _unnamed(plan))
    return plan


def remembered_figures(job: "partial[Floats]") -> Floats:
    """The same for an array that sums up many plans."""
    if kept := read_entry(path := _path(job)):
        return np.asarray(unpack_records(kept))
    _keep(path, figures := job())
    return figures


def _path(job: "partial[Any]") -> Path:
    request = json.dumps([package_hash(), job.func.__name__, job.args, job.keywords], default=_identity)
    return cache_folder() / "plans" / f"{hashlib.sha256(request.encode()).hexdigest()}.plan"


def _keep(path: Path, value: object) -> None:
    if write_entry(path, pack_records(value)):
        with suppress(OSError):
            _trim(path.parent)


def _identity(value: Any) -> Any:
    if isinstance(value, Schedule):
        return [
            value.collective,
            value.algorithm,
            value.size_bytes,
            [[s.pattern.hex(), s.peak_bytes] for s in value.steps],
        ]
    if isinstance(value, LinkGraph):
        return hashlib.sha256(pack_records(value)).hexdigest()
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _trim(folder: Path) -> None:
    kept_bytes = 0
    for entry in sorted(folder.glob("*"), key=lambda path: -path.stat().st_mtime):
        kept_bytes += entry.stat().st_size
        if kept_bytes > _MOST_BYTES:
            entry.unlink()


def _unnamed(plan: Plan) -> Plan:
    """One entry serves any names for the nodes, and the caller puts its own back."""
    return replace(plan, schedule=replace(plan.schedule, names=None))


def _with_program(plan: Plan, given: object) -> Plan:
    """A program that a name can rebuild is not stored. It comes from that name, or the caller's schedule."""
    if isinstance(given, Schedule):
        kept = given.make_program if given.members == plan.schedule.members else None
        return replace(plan, schedule=replace(plan.schedule, make_program=kept))
    return replace(plan, schedule=rebuild(plan.schedule))
