"""`lightloom.plan`."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.names import Names
from lightloom.base.units import parse_count
from lightloom.collectives.library import build
from lightloom.collectives.replay import replay
from lightloom.model.calibration import Fit
from lightloom.model.fabric import MAX_PORTS, Fabric
from lightloom.model.graph import LinkGraph
from lightloom.model.plan import Plan
from lightloom.model.schedule import MAX_NODES, Schedule, collective_name
from lightloom.options.declare import takes
from lightloom.options.planning import PlanOptions
from lightloom.planning import fabrics, request
from lightloom.planning.planner import plan_collective, plan_schedule
from lightloom.planning.search.methods import METHODS
from lightloom.planning.store import remembered


@takes(PlanOptions)
def plan(options: PlanOptions) -> Plan:
    """Choose when and how a fabric's circuits change during one collective.

    Give a collective's name with `size` and `nodes`, a `Schedule`, or a file as `steps`. The fabric has
    2 ports of 800 Gb/s, 500 ns of startup and of hop, and 10 us to reconfigure, unless the arguments,
    a `cluster` file or mapping, a `switch` from the catalogue or a `calibration` file say otherwise.
    `fabric` names links that never change, such as "torus:8x8". docs/plan.md has the rest.
    """
    collective = options.collective
    if (collective is None) == (options.steps is None):
        raise InputError("plan: give either a collective, such as all-reduce, or a file of steps.")
    request.refuse_two_delays(options.switch, options.reconfig)
    algorithm = str(options.algorithm).strip().lower()
    size_bytes = None if options.size is None else request.collective_size(options.size)
    name = collective_name(collective) if isinstance(collective, str) else None
    built, fit = _of_cluster(options), _read_fit(options.calibration, name, options.nodes)
    fabric = _stated(options, built or _calibrated(fit, size_bytes))
    shape = _Shape.of(options, fabric)
    work: Schedule | tuple[str, float, str]
    if name:
        whole = built.nodes if built else shape.network.ranks if shape and shape.network else None
        if (nodes := whole if options.nodes is None else options.nodes) is None:
            raise InputError(f"{name}: needs a node count, such as --nodes 64.")
        if not size_bytes:
            raise InputError(f"{name}: needs a size, such as --size 64MiB.")
        work = (name, size_bytes, algorithm)
    else:
        if options.steps:
            work = _read_steps(
                options.steps, size_bytes, options.nodes, algorithm, fabric, options.switch, shape
            )
        else:
            work = _given(collective, options.nodes, options.size, algorithm)
        nodes = work.nodes
        if fit and not size_bytes:  # the size is known only now
            fabric = _stated(options, _calibrated(fit, work.size_bytes))
            shape = _Shape.of(options, fabric)
    fabric = request.sized(fabric, nodes, options.switch)
    if built and fabric.nodes > built.nodes:
        raise InputError(
            f"nodes: the cluster's circuits join {built.nodes:,}, too few for {fabric.nodes:,}. "
            "Give fewer, or change the cluster file."
        )
    return _on_fixed_links(work, fabric, shape, options) if shape else _on_circuits(work, fabric, options)


def _on_circuits(work: Schedule | tuple[str, float, str], fabric: Fabric, options: PlanOptions) -> Plan:
    names = work.names if isinstance(work, Schedule) else None
    settings: dict[str, Any] = _failures(options, names) | {
        "method": choose("method", options.method, METHODS),
        "holding": None if options.holding is None else request.held_circuits(options.holding, fabric, names),
        "exact_seconds": request.delay(options.time_limit, "time_limit"),
        # Given steps have loose bounds, so on a large fabric this would often double a long search.
        "try_fewer_ports": fabric.nodes <= 256 or (isinstance(work, tuple) and work[2] == "auto"),
    }
    if isinstance(work, Schedule):
        is_matrix = (
            options.steps and Path(options.steps).suffix.lower() != ".json" and work.collective == "custom"
        )
        job = partial(
            _plan_matrix if is_matrix and len(work.steps) == 1 else plan_schedule, work, fabric, **settings
        )
    else:
        job = partial(plan_collective, work[0], work[1], fabric, algorithm=work[2], **settings)
    found = remembered(job) if options.cache else job()
    return replace(found, schedule=replace(found.schedule, names=names)) if names else found


def _on_fixed_links(
    work: Schedule | tuple[str, float, str], fabric: Fabric, shape: "_Shape", options: PlanOptions
) -> Plan:
    from lightloom.planning.fixed import plan_on_network

    network = shape.sized(fabric.nodes)
    if isinstance(work, Schedule):
        work, network = fabrics.placed(work, network, shape.name)
        fabric = replace(fabric, nodes=work.nodes)
    is_file = fabrics.fabric_kind(shape.name) == fabrics.EDGE_LIST
    names = Names(network.names[: fabric.nodes], "node", network.description) if is_file else None
    job = partial(plan_on_network, work, network, fabric, **_failures(options, names))
    return remembered(job) if options.cache else job()


def _failures(options: PlanOptions, names: Names | None) -> dict[str, Any]:
    nodes = request.listed(options.failed_nodes, "failed_nodes")
    ports = request.listed(options.failed_ports, "failed_ports")
    if names and names.numbers:  # failed node 3 is the one called gpu3, wherever that stands
        nodes = names.places(list(map(str, nodes)), "failed_nodes").tolist()
        ports = [
            (int(names.places([str(port[0])], "failed_ports")[0]), *port[1:])
            if isinstance(port, tuple | list) and port
            else port
            for port in ports
        ]
    return {"failed_nodes": nodes, "failed_ports": ports}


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
    cluster = with_calibrations(read_cluster(options.cluster))
    level = Network.of(cluster).circuits(*roles)
    fabric = level.fabric()
    if fabric.nodes > level.switch.ports and not (options.switch or options.reconfig):
        raise InputError(
            f"cluster: its {level.switch.name} switch has {level.switch.ports} ports, too few for "
            f"{fabric.nodes:,} nodes. Choose another switch, or give the tier a larger radix."
        )
    if options.ports is None:
        parse_count(fabric.ports, f"cluster, the {level.name} of a node", 1, MAX_PORTS)
    tier = cluster.scale_up if level.role == PORTS else cluster.scale_out
    if (
        tier.calibration
        and tier.startup_s == tier.calibration.startup_s
        and (fit := _read_fit(tier.calibration_path, None, None))
    ):
        return replace(fabric, least_latency_s=fit.terms_s(fit.sizes_bytes[0])[0])
    return fabric


def _read_fit(path: PathLike | None, collective: str | None, nodes: int | None) -> Fit | None:
    if path is None:
        return None
    from lightloom.planning.calibration.file import read_fit

    return read_fit(
        path, collective, nodes=None if nodes is None else parse_count(nodes, "nodes", 1, MAX_NODES)
    )


def _calibrated(fit: Fit | None, size_bytes: float | None) -> Fabric:
    if not fit or not fit.calibration:
        return request.TYPICAL
    if size_bytes and (warning := fit.calibration.warning(size_bytes)):
        warnings.warn(warning, stacklevel=3)
    return fit.fabric(size_bytes or fit.sizes_bytes[-1], request.TYPICAL.reconfig_s)


def _stated(options: PlanOptions, base: Fabric) -> Fabric:
    return request.with_costs(request.fabric_from(base, options), options)


@dataclass(frozen=True)
class _Shape:
    """The fixed fabric that the caller names."""

    name: PathLike
    hardware: fabrics.Hardware
    network: LinkGraph | None  # if the name or file says how large it is

    @classmethod
    def of(cls, options: PlanOptions, link: Fabric) -> Self | None:
        """None for circuits. An option that does not apply is refused."""
        kind = fabrics.fabric_kind(options.fabric or fabrics.CIRCUITS)
        spelt = str(options.fabric or kind)
        unused = [name for name, kinds in fabrics.SHAPING.items() if kind not in kinds]
        if kind != fabrics.CIRCUITS:
            unused += ["ports", "reconfig", "switch", "duplex", "holding", "cluster"]
            unused += ["method"] * (choose("method", options.method, METHODS) != "best")
        for name in (name for name in unused if getattr(options, name) is not None):
            raise InputError(
                f"{name.replace('_', '-')}: does not apply to the fabric {spelt!r}. Leave it out."
            )
        if not options.fabric or kind == fabrics.CIRCUITS:
            return None
        hardware = fabrics.Hardware.of(link, {name: getattr(options, name) for name in fabrics.SHAPING})
        return cls(options.fabric, hardware, fabrics.fixed_network(options.fabric, hardware))

    def sized(self, nodes: object) -> LinkGraph:
        count = parse_count(nodes, "nodes", 1, MAX_NODES)
        network = self.network or fabrics.sized_network(self.name, count, self.hardware)
        fabrics.refuse_too_small(network, count, self.name)
        return network


def _read_steps(
    path: PathLike,
    size_bytes: float | None,
    nodes: int | None,
    algorithm: str,
    fabric: Fabric,
    switch: str | None,
    shape: _Shape | None,
) -> Schedule:
    from lightloom.formats.steps import read_schedule

    expanded = []

    def expand(collective: str, count: int, traced_bytes: float) -> Schedule:
        """The steps of a collective that a trace only names."""
        expanded.append(collective)
        if algorithm != "auto":
            return build(collective, algorithm, count, traced_bytes, ports=fabric.ports)
        sized = request.sized(fabric, count, switch)
        if shape:
            from lightloom.planning.fixed import plan_on_network

            return plan_on_network((collective, traced_bytes, algorithm), shape.sized(count), sized).schedule
        return plan_collective(collective, traced_bytes, sized, baselines=False).schedule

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
    if options["method"] != "best" or whole.failed_nodes or whole.failed_ports or fabric.duplex:
        return whole
    src, dst, size_bytes = schedule.steps[0].transfers()
    demand = np.zeros((fabric.nodes, fabric.nodes))
    demand[src, dst] = size_bytes
    cut = plan_demand(demand, fabric, holding=options["holding"])
    best = min(whole, cut, key=lambda either: either.time_s)
    return replace(best, method="best", baselines=whole.baselines, lower_bound_s=cut.lower_bound_s)
