"""When the circuits of each optical level should change during an iteration."""

from dataclasses import dataclass

from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.network.levels.level import Level
from lightloom.sim.analytic.placed import Cost, Costs, PlacedJob
from lightloom.study.circuits.port_groups import PortGroup, by_shape
from lightloom.study.circuits.static import best_static
from lightloom.workload.placement import Demand

MAX_PLANNED_NODES = 1024
_WORTHWHILE = 1 - 1e-5  # a change of circuits has to gain more than rounding


@dataclass(frozen=True)
class Circuitry:
    static: Costs  # each optical level on its best single topology
    planned: Costs  # never slower than that
    between: dict[Level, list[Costs]]  # alternatives that retune only between collectives


def plan_circuits(job: PlacedJob) -> Circuitry:
    # A level is planned before those further out, which meanwhile count as packet switches.
    packets = job.network.on_packet_switches()
    stand_ins = dict(zip(job.network.levels, packets.levels, strict=True))
    static: Costs = {d: job.by_packets(d._replace(level=stand_ins[d.level])) for d in job.graph.counts}
    for level in job.network.levels:
        if level in job.optical_levels:
            _refuse_too_wide(job, level)
            static = {**static, **best_static(job, job.demands(level), static)}
        if job.way_round(level):
            static = _with_help_from_nics(job, level, static)
    planned = static
    between: dict[Level, list[Costs]] = {}
    # Circuits that several stages use at different times have to stay as they are.
    for level in (level for level in job.optical_levels if not job.is_shared(level)):
        groups = [PortGroup(job, demands, level.ports) for demands in by_shape(job.demands(level))]
        fixed = {demand: cost for group in groups for demand, cost in group.fixed.items()}
        pairs = [(group, demand) for group in groups for demand in group.demands]
        own = {
            demand: group.planned(demand) for group, demand in progress(pairs, f"Planning the {level.name}")
        }
        between[level] = [fixed, fixed | _static_in_the_loop(job, level, planned)]
        for change in (*between[level], own):
            planned = _faster(job, planned, change)
        for demand in fixed:
            for change in (fixed, own):
                planned = _faster(job, planned, {demand: change[demand]})
        if planned is not static and job.way_round(level):
            planned = _with_help_from_nics(job, level, planned)
    return Circuitry(static, planned, between)


def _with_help_from_nics(job: PlacedJob, level: Level, costs: Costs) -> Costs:
    """Idle NICs may take some of the level's traffic."""
    demands = job.demands(level)
    for some in (demands, *by_shape(demands), *([demand] for demand in demands)):
        costs = _faster(job, costs, {demand: job.by_nics(demand) for demand in some})
    return costs


def _refuse_too_wide(job: PlacedJob, level: Level) -> None:
    """Only pods can be too many, as a domain's size is limited when it is read."""
    widest = max(demand.shape.size for demand in job.demands(level))
    if widest > MAX_PLANNED_NODES:
        raise InputError(
            f"scale_out.pod: one collective joins {widest:,} pods, and circuits are planned for up to "
            f"{MAX_PLANNED_NODES:,}. Give larger pods."
        )


def _static_in_the_loop(job: PlacedJob, level: Level, others: Costs) -> dict[Demand, Cost]:
    """One topology for what every micro-batch sends, which a slow switch leaves only for the gradients."""
    demands = job.demands(level)
    repeated = [demand for demand in demands if demand in job.graph.repeated]
    if len(by_shape(repeated)) < 2:
        return {}
    return best_static(job, repeated, {**others, **dict.fromkeys(demands, Cost(0.0))})


def _faster(job: PlacedJob, costs: Costs, change: Costs) -> Costs:
    changed = {**costs, **change}
    before_s, after_s = job.times_s([costs, changed])
    return changed if after_s < _WORTHWHILE * before_s else costs
