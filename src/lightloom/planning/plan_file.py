"""A plan file, checked and read back as a Plan."""

from itertools import chain
from typing import Any

import numpy as np

from lightloom.base.names import stored_names
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER, Phase, Plan, Retune, Routes
from lightloom.model.schedule import COLLECTIVES, Schedule
from lightloom.model.step import Step
from lightloom.planning.checker import check_plan


def plan_from_dict(document: dict[str, Any], where: str) -> Plan:
    """The inverse of `Plan.to_dict`, without the baselines. Raises CheckError if the plan cannot run."""
    check_plan(document, where)
    fabric = Fabric(
        bytes_per_s=document["bandwidth_bytes_per_s"],
        **{key: document[key] for key in ("nodes", "ports", "startup_s", "hop_s", "reconfig_s")},
    )
    steps, phases = [], []
    known: dict[bytes, Routes] = {}
    for entry in progress(document["steps"], "Reading the plan"):
        src, dst, size_bytes = np.array(entry["transfers"], float).reshape(-1, 3).T
        steps.append(Step.from_transfers(fabric.nodes, src, dst, size_bytes))
        phases.append(
            tuple(_phase(phase, fabric, known, not order) for order, phase in enumerate(entry["phases"]))
        )
    circuits = [[NO_RECEIVER if v is None else v for v in circuit] for circuit in document["circuits"]]
    return Plan(
        fabric=fabric,
        schedule=_schedule(document, steps, where),
        method=str(document.get("method")),
        circuits=np.array(circuits, np.int64).reshape(-1, fabric.nodes),
        phases=tuple(phases),
        retunes=tuple(Retune(r["port"], r["circuit"], r["start_s"], r["end_s"]) for r in document["retunes"]),
        holding=tuple(document["holding"]),
        lower_bound_s=document["lower_bound_s"],
        failed_nodes=tuple(document["failed_nodes"]),
        failed_ports=tuple((node, port) for node, port in document["failed_ports"]),
    )


def _schedule(document: dict[str, Any], steps: list[Step], where: str) -> Schedule:
    collective, size_bytes = document.get("collective"), document.get("size_bytes")
    return Schedule(
        collective=str(collective) if collective in COLLECTIVES else "custom",
        algorithm=str(document.get("algorithm")),
        nodes=document["nodes"],
        size_bytes=size_bytes if isinstance(size_bytes, int | float) else 0.0,
        steps=tuple(steps),
        names=stored_names(document, "node", document["nodes"], where),
    )


def _phase(entry: dict[str, Any], fabric: Fabric, known: dict[bytes, Routes], starts_step: bool) -> Phase:
    """Equal routes become one object, as they are in a plan that was never saved."""
    period, paths, splits = (entry["routes"][key] for key in ("period", "paths", "splits"))
    start, path = np.cumsum([0, *map(len, paths)]), np.fromiter(chain.from_iterable(paths), np.int64)
    routes = Routes(period, start, path, np.array(splits, float))
    routes = known.setdefault(np.concatenate(([period], start, path, routes.split)).tobytes(), routes)
    hops = int(np.diff(start).max(initial=1)) - 1
    sending_s = entry["end_s"] - entry["start_s"] - starts_step * fabric.startup_s - hops * fabric.hop_s
    busiest_bytes = max(0.0, sending_s) * fabric.bytes_per_s
    return Phase(
        entry["share"], tuple(entry["ports"]), routes, hops, busiest_bytes, entry["start_s"], entry["end_s"]
    )
