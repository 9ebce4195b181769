"""A plan file, checked and read back as a Plan."""

from itertools import chain
from typing import Any

import numpy as np

from lightloom.base.progress import progress
from lightloom.formats.schedules.pattern import schedule_of_plan
from lightloom.model.fabric import Fabric
from lightloom.model.plan import NO_RECEIVER, Phase, Plan, Retune, Routes
from lightloom.planning.checker import check_plan


def plan_from_dict(document: dict[str, Any], where: str) -> Plan:
    """The inverse of `Plan.to_dict`, without the baselines. Raises CheckError if the plan cannot run."""
    check_plan(document, where)
    fabric = Fabric(
        bytes_per_s=document["bandwidth_bytes_per_s"],
        **{key: document[key] for key in ("nodes", "ports", "startup_s", "hop_s", "reconfig_s")},
    )
    known: dict[bytes, Routes] = {}
    phases = tuple(
        tuple(_phase(phase, fabric, known, not order) for order, phase in enumerate(entry["phases"]))
        for entry in progress(document["steps"], "Reading the plan")
    )
    circuits = [[NO_RECEIVER if v is None else v for v in circuit] for circuit in document["circuits"]]
    return Plan(
        fabric=fabric,
        schedule=schedule_of_plan(document, where),
        method=str(document.get("method")),
        circuits=np.array(circuits, np.int64).reshape(-1, fabric.nodes),
        phases=phases,
        retunes=tuple(Retune(r["port"], r["circuit"], r["start_s"], r["end_s"]) for r in document["retunes"]),
        holding=tuple(document["holding"]),
        lower_bound_s=document["lower_bound_s"],
        failed_nodes=tuple(document["failed_nodes"]),
        failed_ports=tuple((node, port) for node, port in document["failed_ports"]),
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
