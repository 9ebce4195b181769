"""A plan file, checked and read back as a Plan."""

from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.collectives.library import rebuild
from lightloom.formats.schedules.pattern import schedule_of_plan
from lightloom.model.fabric import Fabric
from lightloom.model.graph import LinkGraph
from lightloom.model.plan import NO_RECEIVER, Phase, Plan, Retune, Routes
from lightloom.planning.checker import check_plan


def plan_from_dict(document: dict[str, Any], where: str) -> Plan:
    """The inverse of `Plan.to_dict`, without the baselines. Raises CheckError if the plan cannot run."""
    check_plan(document, where)
    fabric = Fabric(
        bytes_per_s=document["bandwidth_bytes_per_s"],
        **{key: document[key] for key in ("nodes", "ports", "startup_s", "hop_s", "reconfig_s")},
        **{key: document[key] for key in ("call_s", "message_s", "duplex") if key in document},
    )
    schedule = schedule_of_plan(document, where)
    with suppress(InputError):  # steps that give only bytes have no program
        schedule = rebuild(schedule)
    known: dict[bytes, Routes] = {}
    phases = tuple(
        tuple(
            _phase(phase, fabric, known, 0.0 if order else fabric.step_s(step))
            for order, phase in enumerate(entry["phases"])
        )
        for step, entry in zip(schedule.steps, progress(document["steps"], "Reading the plan"), strict=True)
    )
    circuits = [[NO_RECEIVER if v is None else v for v in circuit] for circuit in document["circuits"]]
    return Plan(
        fabric=fabric,
        schedule=schedule,
        method=str(document.get("method")),
        circuits=np.array(circuits, np.int64).reshape(-1, fabric.nodes),
        phases=phases,
        retunes=tuple(Retune(r["port"], r["circuit"], r["start_s"], r["end_s"]) for r in document["retunes"]),
        holding=tuple(document["holding"]),
        lower_bound_s=document["lower_bound_s"],
        failed_nodes=tuple(document["failed_nodes"]),
        failed_ports=tuple((node, port) for node, port in document["failed_ports"]),
        network=_network(document["network"], str(document.get("fabric"))) if "network" in document else None,
    )


def _network(stored: dict[str, Any], description: str) -> LinkGraph:
    links = np.array(stored["links"], float).reshape(-1, 5).T
    (src, dst, port), (bytes_per_s, latency_s) = links[:3].astype(np.int64), links[3:].copy()
    return LinkGraph(
        description=description,
        names=tuple(map(str, stored["names"])),
        ranks=stored["ranks"],
        ranks_forward=bool(stored["ranks_forward"]),
        src=src,
        dst=dst,
        port=port,
        bytes_per_s=bytes_per_s,
        latency_s=latency_s,
        preferred=np.zeros(len(src), bool),
    )


def _phase(entry: dict[str, Any], fabric: Fabric, known: dict[bytes, Routes], startup_s: float) -> Phase:
    """Equal routes become one object, as they are in a plan that was never saved."""
    period, paths, splits = (entry["routes"][key] for key in ("period", "paths", "splits"))
    start, path = np.cumsum([0, *map(len, paths)]), np.fromiter(chain.from_iterable(paths), np.int64)
    routes = Routes(period, start, path, np.array(splits, float))
    routes = known.setdefault(np.concatenate(([period], start, path, routes.split)).tobytes(), routes)
    hops = int(np.diff(start).max(initial=1)) - 1
    sending_s = entry["end_s"] - entry["start_s"] - startup_s - hops * fabric.hop_s
    busiest_bytes = max(0.0, sending_s) * fabric.bytes_per_s
    return Phase(
        entry["share"], tuple(entry["ports"]), routes, hops, busiest_bytes, entry["start_s"], entry["end_s"]
    )
