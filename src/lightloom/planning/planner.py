"""Plans from records in SI units. `api.plan` is the form that takes quantities as people type them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.units import format_count
from lightloom.collectives.library import build
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.planning.bounds import collective_bound_s, steps_bound_s
from lightloom.planning.failures import FailedPort, Survivors
from lightloom.planning.search.algorithms import Candidates, candidates
from lightloom.planning.search.contest import AlgorithmSearch
from lightloom.planning.search.methods import BASELINES, Method
from lightloom.planning.search.static import made_for_topology
from lightloom.planning.timeline import Circuits, assemble

EXACT_SECONDS = 60.0
_MOST_PORTS_LEFT_OUT = 8
_NOISE = 1.1  # once fewer ports are this much slower, fewer still will not be faster


def plan_collective(
    collective: str,
    size_bytes: float,
    fabric: Fabric,
    *,
    algorithm: str = "auto",
    method: str = "best",
    holding: Circuits | None = None,
    failed_nodes: Iterable[int] = (),
    failed_ports: Iterable[FailedPort] = (),
    baselines: bool = True,
    exact_seconds: float = EXACT_SECONDS,
    try_fewer_ports: bool = False,
) -> Plan:
    """Plan a collective among the live nodes. Under `auto`, each baseline has its own best algorithm.

    The search is not exhaustive, so it may do better on fewer ports. `try_fewer_ports` plans on those too.
    """

    def named(live: Fabric) -> Schedule:
        return build(collective, algorithm, live.nodes, size_bytes, ports=live.ports)

    def bound_s(live: Fabric) -> float:
        auto = algorithm == "auto"
        return (
            collective_bound_s(collective, size_bytes, live)
            if auto
            else steps_bound_s(named(live).steps, live)
        )

    def planned(survivors: Survivors, baselines: bool) -> Plan:
        live, ports = survivors.fabric, survivors.ports(holding)
        if algorithm != "auto":
            search = AlgorithmSearch(Candidates([named(live)]), live, ports)
            return _plan(search, survivors, method, baselines, exact_seconds)
        wanted = baselines or method in (Method.BEST, Method.HARVEST, Method.BEST_STATIC)
        static = (
            made_for_topology(collective, size_bytes, live, ports, try_fewer_ports)
            if wanted and method != Method.EXACT
            else None
        )
        search = AlgorithmSearch(candidates(collective, size_bytes, live), live, ports, static)
        return replace(
            _plan(search, survivors, method, baselines, exact_seconds), lower_bound_s=bound_s(live)
        )

    survivors = Survivors.of(fabric, failed_nodes, failed_ports)
    return _on_fewer_planes(planned(survivors, baselines), survivors, planned, bound_s, try_fewer_ports)


def plan_schedule(
    schedule: Schedule,
    fabric: Fabric,
    method: str = "best",
    *,
    holding: Circuits | None = None,
    failed_nodes: Iterable[int] = (),
    failed_ports: Iterable[FailedPort] = (),
    baselines: bool = True,
    exact_seconds: float = EXACT_SECONDS,
    try_fewer_ports: bool = False,
) -> Plan:
    """Plan the given steps."""
    survivors = Survivors.of(fabric, failed_nodes, failed_ports)
    ranked = survivors.ranked(schedule)

    def planned(survivors: Survivors, baselines: bool) -> Plan:
        search = AlgorithmSearch(Candidates([ranked]), survivors.fabric, survivors.ports(holding))
        return _plan(search, survivors, method, baselines, exact_seconds)

    bound_s = partial(steps_bound_s, ranked.steps)
    return _on_fewer_planes(planned(survivors, baselines), survivors, planned, bound_s, try_fewer_ports)


def _on_fewer_planes(
    plan: Plan,
    survivors: Survivors,
    planned: Callable[[Survivors, bool], Plan],
    bound_s: Callable[[Fabric], float],
    healthy_too: bool,
) -> Plan:
    """The plan, or a faster one without the planes that have a failed port, and then without others."""
    whole = survivors.whole
    healthy = sorted(set(range(whole.ports)) - {port for _, port in survivors.failed_ports})
    most = len(healthy) - (len(healthy) == survivors.fabric.ports)
    fewest = max(1, most - _MOST_PORTS_LEFT_OUT if healthy_too else len(healthy))
    for count in range(most, fewest - 1, -1) if plan.method == Method.BEST else ():
        fewer = Survivors.of(whole, survivors.failed_nodes, set(range(whole.ports)) - set(healthy[:count]))
        if bound_s(fewer.fabric) >= plan.time_s * (1 - 1e-9):
            break
        try:
            rival = planned(fewer, False)
        except InputError:  # too few ports for duplex links to join the nodes
            break
        if rival.time_s < plan.time_s * (1 - 1e-9):
            plan = _in_place_of(plan, rival)
        elif rival.time_s > _NOISE * plan.time_s:
            break
    return plan


def _in_place_of(plan: Plan, rival: Plan) -> Plan:
    """The rival's phases, on the fabric as it really is. A plane that it leaves out keeps what it held."""
    circuits, holding = list(rival.circuits), list(rival.holding)
    for port, held in enumerate(plan.holding):
        if held is not None and holding[port] is None:
            holding[port] = len(circuits)
            circuits.append(plan.circuits[held])
    return replace(
        rival,
        circuits=np.array(circuits),
        holding=tuple(holding),
        failed_ports=plan.failed_ports,
        baselines=plan.baselines,
        lower_bound_s=min(plan.lower_bound_s, rival.lower_bound_s),
    )


def _plan(
    search: AlgorithmSearch, survivors: Survivors, method: str, baselines: bool, seconds: float
) -> Plan:
    fabric, ports = search.fabric, search.ports
    if idle := [schedule for schedule in search.candidates.named if not schedule.steps]:
        plan = assemble(idle[0], fabric, [], method=method, holding=ports.held_receivers)
        return survivors.restored(
            replace(plan, baselines={name.value: 0.0 for name in BASELINES if baselines})
        )
    if not (found := search.plan(Method(method), seconds)):
        if method == Method.EVERY_STEP:
            raise InputError(
                f"method: every-step needs a port for each peer of a step, and {fabric.ports} will not do. "
                "Use another method or algorithm."
            )
        if fabric.duplex and not any(ports.dark):
            raise InputError(
                f"duplex: {method} finds no two-way circuits for these steps on "
                f"{format_count(fabric.ports, 'port')}. Give more ports, or --no-duplex."
            )
        raise InputError(
            f"failed ports: {method} finds no circuits that join the nodes left. Fail fewer ports."
        )
    times_s = {name.value: search.baseline(name) for name in BASELINES if baselines}
    return survivors.restored(replace(found, method=method, baselines=times_s))
