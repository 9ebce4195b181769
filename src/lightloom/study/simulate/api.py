"""`lightloom.simulate`."""

import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike, read_json
from lightloom.base.units import parse_count
from lightloom.collectives.library import USUAL_ALGORITHMS, build
from lightloom.formats.link_events import link_faults, read_events
from lightloom.formats.schedules.pattern import LIMIT_BYTES
from lightloom.model.graph import LinkGraph
from lightloom.model.plan import SCHEMA as PLAN_SCHEMA
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule, collective_name
from lightloom.model.traffic import Traffic, check_flows
from lightloom.network.routing.ecmp import MAX_HOPS, ROUTINGS, Router
from lightloom.options.declare import takes
from lightloom.options.planning import PortOptions
from lightloom.options.simulate import SceneOptions, SimulateOptions
from lightloom.planning.fabrics import (
    CIRCUITS,
    SHAPING,
    Hardware,
    fabric_kind,
    fixed_network,
    placed,
    sized_network,
)
from lightloom.planning.request import TYPICAL, collective_size, delay, fabric_from
from lightloom.sim.flow.plans import plan_traffic
from lightloom.sim.flow.result import Simulation
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.schedules import distinct_shapes, schedule_traffic
from lightloom.sim.flow.settings import Settings, rerouting_after, timeout_s
from lightloom.sim.timers.transport import ack_timeout_s
from lightloom.spec.roce import Roce
from lightloom.study.bundled import cluster_path, example_names
from lightloom.study.simulate.roce import run_roce

Work = str | os.PathLike[str] | Plan | Schedule | dict[str, Any]
_MANY_FLOWS, _SAMPLED_FLOWS = 500_000, 4096


class Scene(NamedTuple):
    network: LinkGraph
    traffic: Traffic
    routing: str  # unless the caller says otherwise
    planned_s: float | None = None
    reconfig_s: float | None = None  # of a link that an event retunes; None where the plan holds the circuits
    roce: Roce = Roce()
    obstacles: tuple[str, ...] = ()


@takes(SimulateOptions)
def simulate(options: SimulateOptions) -> Simulation:
    """Play a plan, a collective or a training iteration, flow by flow.

    `work` is a Plan or plan file, a collective's name, a Schedule or a file of steps, or a cluster
    file, mapping or bundled example. An event is text such as "2ms down leaf0-spine1", or the path of a
    table of them. `timeline` keeps each link's load over time. `engine="packet"` moves packets. `roce`
    changes RoCE settings, which also give the defaults of `reroute` and `timeout`.
    docs/simulate.md has the rest.
    """
    settings = Settings(
        barriers=choose("sync", options.sync, ("rank", "barrier")) == "barrier",
        by_bytes=choose("sharing", options.sharing, ("fair", "bytes")) == "bytes",
        seed=parse_count(options.seed, "seed", 0, 2**63 - 1),
        tolerance=_number(options.tolerance, "tolerance", 0, 0.1),
        sampled=options.timeline,
    )
    routing = options.routing and choose("routing", options.routing, ROUTINGS)
    packets = choose("engine", options.engine, ("flow", "packet")) == "packet"
    scene = _scene(options.work, _Given(options, packets), routing)
    chosen = run_roce(scene.roce, options.roce or {}, packets=packets)
    own_timers = (options.reroute, options.timeout) != (None, None) and "nccl.timeout" not in chosen.given
    settings = replace(
        settings,
        retry_s=0.0 if own_timers else ack_timeout_s(chosen),
        routing=routing or ("ecmp" if packets and not chosen.reorder else scene.routing),
        timers=chosen
        if options.reroute is None
        else rerouting_after(chosen, delay(options.reroute, "reroute")),
        timeout_s=timeout_s(chosen) if options.timeout is None else delay(options.timeout, "timeout"),
    )
    commands = read_events([events] if isinstance(events := options.events, str | os.PathLike) else events)
    network, faults, markers = link_faults(commands, scene.network, scene.reconfig_s)
    if packets:
        from lightloom.sim.packet.run import run_packets

        found = run_packets(network, scene.traffic, settings, faults, chosen)
    else:
        found = run_traffic(network, scene.traffic, settings, faults)
    return replace(found, planned_s=scene.planned_s, obstacles=scene.obstacles, scheduled=markers)


@dataclass
class _Given:
    """The caller's options. One that has no effect on the work is refused, not passed over."""

    options: SceneOptions
    packets: bool
    _read: set[str] = field(default_factory=set)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return default if (value := getattr(self.options, name)) is None else value

    def refuse_others(self, what: str) -> None:
        for name in (each.name for each in fields(SceneOptions)):
            if getattr(self.options, name) is not None and name not in self._read:
                raise InputError(f"{name.replace('_', '-')}: does not apply to {what}. Leave it out.")


def _scene(work: Work, given: _Given, routing: str | None) -> Scene:
    source = _source(work)
    if isinstance(source, dict) or (isinstance(source, Path) and source.suffix.lower() in (".yaml", ".yml")):
        given.refuse_others("a cluster file, which describes its own fabric")
        return _iteration(source)
    fabric = given.get("fabric", CIRCUITS)
    if fabric_kind(fabric) != CIRCUITS:
        return _routed(source, fabric, given, routing)
    plan = source if isinstance(source, Plan) else _planned(source, given)
    given.refuse_others("a plan, which has its own circuits or links")
    return Scene(*plan_traffic(plan), "spray", plan.time_s)


def _iteration(source: Path | dict[str, Any]) -> Scene:
    """On the circuits that `run` chooses."""
    from lightloom.formats.cluster_file import read_cluster
    from lightloom.study.circuits.choose import plan_design
    from lightloom.study.flags import obstacles_to
    from lightloom.study.place import place
    from lightloom.study.simulate.iteration import iteration_traffic

    cluster, job = place(read_cluster(source))
    costs, obstacles = plan_design(job).planned, tuple(obstacles_to(cluster, job.network))
    return Scene(
        *iteration_traffic(job, costs), "spray", job.time_s(costs), None, cluster.faults.roce, obstacles
    )


def _source(work: Work) -> str | Path | Plan | Schedule | dict[str, Any]:
    """A collective's name, a plan, a cluster's mapping, or the path of a cluster file or of steps."""
    if isinstance(work, Plan | Schedule):
        return work
    if isinstance(work, dict):
        return _read_plan(work, "plan") or work
    if not isinstance(work, str | os.PathLike):
        raise InputError(
            f"simulate: cannot run a {type(work).__name__}. Give a plan, a collective or a file."
        )
    path = cluster_path(work) if work in example_names() else Path(work)
    if path.suffix.lower() == ".json":
        return _read_plan(read_json(path, LIMIT_BYTES), str(path)) or path
    if not isinstance(work, str) or path.suffix:
        return path
    try:
        return collective_name(work)
    except InputError:
        if len(path.parts) > 1 or os.path.exists(path):  # noqa: PTH110 (it never raises)
            return path
        raise


def _read_plan(document: Any, where: str) -> Plan | None:
    from lightloom.planning.plan_file import plan_from_dict

    is_plan = isinstance(document, dict) and document.get("schema") == PLAN_SCHEMA
    return plan_from_dict(document, where) if is_plan else None


def _planned(source: str | Path | Schedule, given: _Given) -> Plan:
    from lightloom.planning.api import plan

    chosen = {
        name: given.get(name)
        for name in ("size", "nodes", "ports", "bandwidth", "startup", "hop", "reconfig")
    }
    chosen["algorithm"] = given.get("algorithm", "auto")
    given.refuse_others("circuits")
    return plan(steps=source, **chosen) if isinstance(source, Path) else plan(source, **chosen)


def _routed(
    source: str | Path | Plan | Schedule, fabric: PathLike, given: _Given, routing: str | None
) -> Scene:
    """A plan lends its steps, rate and latencies."""
    kind, own = fabric_kind(fabric), source.fabric if isinstance(source, Plan) else TYPICAL
    shaping = {name: given.get(name) for name, kinds in SHAPING.items() if kind in kinds}
    timing = {name: given.get(name) for name in ("bandwidth", "startup", "hop", "reconfig")}
    link = fabric_from(replace(own, reconfig_s=TYPICAL.reconfig_s), PortOptions(**timing))
    hardware = Hardware.of(link, shaping)
    startup_s, reconfig_s = link.startup_s, link.reconfig_s
    connections = parse_count(given.get("connections", 1), "connections", 1, 1024)
    network = fixed_network(fabric, hardware, packets=given.packets)
    schedule = _schedule(source, network.ranks if network else None, given)
    given.refuse_others(f"this work on the fabric {str(fabric)!r}")
    network = network or sized_network(fabric, schedule.nodes, hardware)
    schedule, network = placed(schedule, network, fabric)
    usual = "spray" if kind in ("torus", "mesh", "ring") else "ecmp"
    _refuse_long_routes(schedule, connections, Router(network, routing or usual))
    return Scene(network, schedule_traffic(schedule, startup_s, connections), usual, reconfig_s=reconfig_s)


def _refuse_long_routes(schedule: Schedule, connections: int, router: Router) -> None:
    """Routing millions of flows to find them over the limit takes minutes, so a sample is routed first."""
    steps = list(dict.fromkeys(distinct_shapes(schedule.steps).values()))
    counts = np.array([len(step.src) * step.nodes // step.period for step in steps])
    check_flows(flows := connections * int(counts.sum()))
    if flows < _MANY_FLOWS:
        return
    rng, ends = np.random.default_rng(0), []
    for step, count in zip(steps, rng.multinomial(_SAMPLED_FLOWS, counts / counts.sum()), strict=True):
        if count:
            picked = rng.integers(len(step.src), size=count)
            shift = step.period * rng.integers(step.nodes // step.period, size=count)
            ends.append((np.stack([step.src[picked], step.dst[picked]]) + shift) % step.nodes)
    (src, dst), rates = np.hstack(ends), router.network.bytes_per_s
    paths, _ = router.paths(src, dst, np.zeros_like(src), rates, np.ones(len(rates), bool))
    hops = len(paths.link) * flows / _SAMPLED_FLOWS
    if hops > 1.1 * MAX_HOPS:  # a closer case is left to the exact count
        raise InputError(
            f"the routes cross about {hops / 1e6:,.0f} million links in all, over the limit of "
            f"{MAX_HOPS / 1e6:,.0f} million. Use fewer nodes, or an algorithm or fabric with shorter routes."
        )


def _schedule(source: str | Path | Plan | Schedule, ranks: int | None, given: _Given) -> Schedule:
    if isinstance(source, Plan | Schedule):
        return source.schedule if isinstance(source, Plan) else source

    def expand(collective: str, nodes: int, size_bytes: float) -> Schedule:
        algorithm = str(given.get("algorithm", "auto")).strip().lower()
        usual = USUAL_ALGORITHMS[collective]
        return build(collective, usual if algorithm == "auto" else algorithm, nodes, size_bytes)

    size_bytes = None if given.get("size") is None else collective_size(given.get("size"))
    if isinstance(source, Path):
        from lightloom.formats.steps import read_schedule

        return read_schedule(source, size_bytes=size_bytes, nodes=given.get("nodes"), expand=expand)
    if size_bytes is None or given.get("nodes", ranks) is None:
        raise InputError(f"{source}: needs a size and a node count, such as --size 64MiB --nodes 64.")
    return expand(source, given.get("nodes", ranks), size_bytes)


def _number(value: object, where: str, least: float, most: float) -> float:
    if not isinstance(value, int | float) or not least <= value <= most:
        raise InputError(f"{where}: {value!r} is out of range. Give a number from {least:,} to {most:,}.")
    return float(value)
