"""Plans from records in SI units. `api.plan` is the form that takes quantities as people type them."""

from collections.abc import Iterable
from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.collectives.library import build
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.model.schedule import Schedule
from lightloom.planning.bounds import collective_bound_s
from lightloom.planning.failures import FailedPort, Survivors
from lightloom.planning.search.algorithms import Candidates, candidates
from lightloom.planning.search.contest import AlgorithmSearch
from lightloom.planning.search.methods import BASELINES, Method
from lightloom.planning.timeline import Circuits, assemble

EXACT_SECONDS = 60.0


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
) -> Plan:
    """Plan a collective among the live nodes. Under `auto`, each baseline has its own best algorithm."""
    survivors = Survivors.of(fabric, failed_nodes, failed_ports)
    live = survivors.fabric
    if algorithm != "auto":
        named = Candidates([build(collective, algorithm, live.nodes, size_bytes, ports=live.ports)])
        return _plan(named, survivors, method, holding, baselines, exact_seconds)
    plan = _plan(
        candidates(collective, size_bytes, live), survivors, method, holding, baselines, exact_seconds
    )
    return replace(plan, lower_bound_s=collective_bound_s(collective, size_bytes, live))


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
) -> Plan:
    """Plan the given steps."""
    survivors = Survivors.of(fabric, failed_nodes, failed_ports)
    return _plan(
        Candidates([survivors.ranked(schedule)]), survivors, method, holding, baselines, exact_seconds
    )


def _plan(
    schedules: Candidates,
    survivors: Survivors,
    method: str,
    holding: Circuits | None,
    baselines: bool,
    seconds: float,
) -> Plan:
    fabric, ports = survivors.fabric, survivors.ports(holding)
    if idle := [schedule for schedule in schedules.named if not schedule.steps]:
        plan = assemble(idle[0], fabric, [], method=method, holding=ports.held_receivers)
        return survivors.restored(
            replace(plan, baselines={name.value: 0.0 for name in BASELINES if baselines})
        )
    search = AlgorithmSearch(schedules, fabric, ports)
    if not (found := search.plan(Method(method), seconds)):
        if method == "every-step":
            raise InputError(
                f"method: every-step needs a port for each peer of a step, and {fabric.ports} will not do. "
                "Use another method or algorithm."
            )
        raise InputError(
            f"failed ports: {method} finds no circuits that join the nodes left. Fail fewer ports."
        )
    partitions = {name.value: search.partition(name) for name in BASELINES if baselines}
    times_s = {name: float(partition.time_s) if partition else None for name, partition in partitions.items()}
    return survivors.restored(replace(found, method=method, baselines=times_s))
