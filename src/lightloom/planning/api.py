"""`lightloom.plan`."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.collectives.library import build
from lightloom.collectives.replay import replay
from lightloom.model.fabric import MAX_PORTS, Fabric
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule, collective_name
from lightloom.options.declare import takes
from lightloom.options.planning import PlanOptions
from lightloom.planning import request
from lightloom.planning.planner import plan_collective, plan_schedule
from lightloom.planning.search.methods import METHODS
from lightloom.planning.store import remembered


@takes(PlanOptions)
def plan(options: PlanOptions) -> Plan:
    """Choose when and how a fabric's circuits change during one collective.

    Give a collective's name with `size` and `nodes`, a `Schedule`, or a file as `steps`. The fabric has
    2 ports of 800 Gb/s, 500 ns of startup and of hop, and 10 us to reconfigure, unless the arguments,
    a `cluster` file or mapping, a `switch` from the catalogue or a `calibration` file say otherwise.
    docs/plan.md has the rest.
    """
    collective, steps, nodes = options.collective, options.steps, options.nodes
    if (collective is None) == (steps is None):
        raise InputError("plan: give either a collective, such as all-reduce, or a file of steps.")
    request.refuse_two_delays(options.switch, options.reconfig)
    method, algorithm = choose("method", options.method, METHODS), str(options.algorithm).strip().lower()
    size_bytes = None if options.size is None else request.collective_size(options.size)
    name = collective_name(collective) if isinstance(collective, str) else None
    built = _of_cluster(options)
    fabric = request.fabric_from(built or _calibrated(options.calibration, name, size_bytes), options)
    schedule: Schedule | None = None
    if steps:
        schedule = _read_steps(steps, size_bytes, nodes, algorithm, fabric, options.switch)
    elif not name:
        schedule = _given(collective, nodes, options.size, algorithm)
    elif nodes is None and built:
        nodes = built.nodes
    elif nodes is None:
        raise InputError(f"{name}: needs a node count, such as --nodes 64.")
    fabric = request.sized(fabric, schedule.nodes if schedule else nodes, options.switch)
    if built and fabric.nodes > built.nodes:
        raise InputError(
            f"nodes: the cluster's circuits join {built.nodes:,}, too few for {fabric.nodes:,}. "
            "Give fewer, or change the cluster file."
        )
    names = schedule.names if schedule else None
    settings: dict[str, Any] = {
        "method": method,
        "holding": None if options.holding is None else request.held_circuits(options.holding, fabric, names),
        "failed_nodes": request.listed(options.failed_nodes, "failed_nodes"),
        "failed_ports": request.listed(options.failed_ports, "failed_ports"),
        "exact_seconds": request.delay(options.time_limit, "time_limit"),
    }
    if names and names.numbers:  # failed node 3 is the one called gpu3, wherever that stands
        settings["failed_nodes"] = names.places(
            list(map(str, settings["failed_nodes"])), "failed_nodes"
        ).tolist()
        settings["failed_ports"] = [
            (int(names.places([str(port[0])], "failed_ports")[0]), *port[1:])
            if isinstance(port, tuple | list) and port
            else port
            for port in settings["failed_ports"]
        ]
    if schedule:
        is_matrix = steps and Path(steps).suffix.lower() != ".json" and schedule.collective == "custom"
        solver = _plan_matrix if is_matrix and len(schedule.steps) == 1 else plan_schedule
        job = partial(solver, schedule, fabric, **settings)
    elif name and size_bytes:
        job = partial(plan_collective, name, size_bytes, fabric, algorithm=algorithm, **settings)
    else:
        raise InputError(f"{name}: needs a size, such as --size 64MiB.")
    found = remembered(job) if options.cache else job()
    return replace(found, schedule=replace(found.schedule, names=names)) if names else found


def _of_cluster(options: PlanOptions) -> Fabric | None:
    """One block of the cluster's circuits: the GPUs of a domain, or the pods."""
    if options.cluster is None:
        if options.tier:
            raise InputError("tier: applies only to a cluster file. Give one, or leave it out.")
        return None
    if options.calibration:
        raise InputError("calibration: the cluster file has its own. Name it there, under the tier.")
    from lightloom.formats.cluster_file import read_cluster
    from lightloom.network.network import NICS, PORTS, UPLINKS, Network
    from lightloom.planning.calibration.tiers import with_calibrations

    tiers = {"scale-up": [PORTS], "scale-out": [NICS, UPLINKS]}
    roles = tiers[choose("tier", options.tier, tiers)] if options.tier else [PORTS, NICS, UPLINKS]
    level = Network.of(with_calibrations(read_cluster(options.cluster))).circuits(*roles)
    fabric = level.fabric()
    if fabric.nodes > level.switch.ports and not (options.switch or options.reconfig):
        raise InputError(
            f"cluster: its {level.switch.name} switch has {level.switch.ports} ports, too few for "
            f"{fabric.nodes:,} nodes. Choose another switch, or give the tier a larger radix."
        )
    if options.ports is None:
        parse_count(fabric.ports, f"cluster, the {level.name} of a node", 1, MAX_PORTS)
    return fabric


def _calibrated(path: PathLike | None, collective: str | None, size_bytes: float | None) -> Fabric:
    if path is None:
        return request.TYPICAL
    from lightloom.planning.calibration.file import read_calibration

    fit = read_calibration(path, collective)
    if size_bytes and (warning := fit.warning(size_bytes)):
        warnings.warn(warning, stacklevel=3)
    return replace(
        request.TYPICAL,
        ports=fit.ports,
        bytes_per_s=fit.bytes_per_s,
        startup_s=fit.startup_s,
        hop_s=fit.hop_s,
    )


def _read_steps(
    path: PathLike,
    size_bytes: float | None,
    nodes: int | None,
    algorithm: str,
    fabric: Fabric,
    switch: str | None,
) -> Schedule:
    from lightloom.formats.steps import read_schedule

    expanded = []

    def expand(collective: str, count: int, traced_bytes: float) -> Schedule:
        """The steps of a collective that a trace only names."""
        expanded.append(collective)
        if algorithm != "auto":
            return build(collective, algorithm, count, traced_bytes, ports=fabric.ports)
        return plan_collective(
            collective, traced_bytes, request.sized(fabric, count, switch), baselines=False
        ).schedule

    schedule = read_schedule(path, size_bytes=size_bytes, nodes=nodes, expand=expand)
    if not expanded and algorithm != "auto":
        raise InputError(f"algorithm: {path} gives the steps already. Leave it out.")
    if not expanded and schedule.make_program:
        replay(schedule)
    return schedule


def _given(schedule: object, nodes: int | None, size: object, algorithm: str) -> Schedule:
    if not isinstance(schedule, Schedule):
        raise InputError(f"collective: {schedule!r} is neither a name, such as 'all-reduce', nor a Schedule.")
    if nodes not in (None, schedule.nodes) or size is not None or algorithm != "auto":
        raise InputError("plan: a Schedule has its own nodes, size and algorithm. Leave those out.")
    return schedule


def _plan_matrix(schedule: Schedule, fabric: Fabric, **options: Any) -> Plan:
    """A demand matrix has no order, so FoldFit may cut it into steps."""
    from lightloom.planning.foldfit.plans import plan_demand

    whole = plan_schedule(schedule, fabric, **options)
    if options["method"] != "best" or whole.failed_nodes or whole.failed_ports:
        return whole
    src, dst, size_bytes = schedule.steps[0].transfers()
    demand = np.zeros((fabric.nodes, fabric.nodes))
    demand[src, dst] = size_bytes
    cut = plan_demand(demand, fabric, holding=options["holding"])
    best = min(whole, cut, key=lambda either: either.time_s)
    return replace(best, method="best", baselines=whole.baselines, lower_bound_s=cut.lower_bound_s)
