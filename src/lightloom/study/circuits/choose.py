"""When the circuits of each optical level should change during an iteration."""

from collections import ChainMap, defaultdict
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.network.levels.circuits import NEVER_S
from lightloom.network.levels.level import Level
from lightloom.sim.analytic.placed import Cost, Costs, PlacedJob
from lightloom.study.circuits.port_groups import PortGroup, by_shape
from lightloom.study.circuits.static import best_static
from lightloom.workload.placement import HANDOFF, Demand

MAX_PLANNED_NODES = 1024
_WORTHWHILE = 1 - 1e-5
_MOST_KINDS = 6  # of traffic, of which every choice is tried on the NICs


@dataclass(frozen=True)
class Circuitry:
    static: Costs  # each optical level on its best single topology
    planned: Costs  # never slower than that
    between: dict[Level, list[Costs]]  # alternatives that retune only between collectives


def plan_circuits(job: PlacedJob, *, foldfit: bool = True) -> Circuitry:
    static = _held(job)
    # Changes of circuits are tried on the costs as they stand, and with no traffic going round by choice.
    between: dict[Level, list[Costs]] = {}
    planned, direct = static, _undiverted(static)
    # Circuits that several stages use at different times have to stay as they are.
    for level in (level for level in job.optical_levels if level.tier.switch and not job.is_shared(level)):
        groups = [PortGroup(job, demands, level.ports) for demands in by_shape(job.demands(level))]
        fixed = {demand: cost for group in groups for demand, cost in group.fixed.items()}
        pairs = [(group, demand) for group in groups for demand in group.demands]
        own = {d: group.planned(d, foldfit) for group, d in progress(pairs, f"Planning the {level.name}")}
        between[level] = [fixed, fixed | _static_in_the_loop(job, level, planned)]
        planned, direct = (_retuned(job, costs, level, [*between[level], own]) for costs in (planned, direct))
    if between:
        planned = _fastest(job, planned, *(_with_help_from_nics(job, costs) for costs in (planned, direct)))
    return Circuitry(static, planned, between)


def plan_design(job: PlacedJob) -> Circuitry:
    """For the user's own design, which is refused if some of its traffic has no way at all."""
    circuitry = plan_circuits(job)
    for demand in (demand for demand, cost in circuitry.planned.items() if cost.seconds >= NEVER_S):
        raise InputError(
            f"{demand.level.tier.key}: its {demand.level.name} cannot join the {job.graph.labels[demand]}, "
            "and there is no way round. Give more ports, or a scale_out whose rails meet."
        )
    return circuitry


def _held(job: PlacedJob) -> Costs:
    """Each optical level on one topology. What suits one level depends on the others, so it takes rounds."""
    # Until it is planned, a level counts as packet switches.
    stand_ins = dict(zip(job.network.levels, job.network.on_packet_switches().levels, strict=True))
    costs: Costs = {d: job.by_packets(d._replace(level=stand_ins[d.level])) for d in job.graph.counts}
    for level in job.optical_levels:
        _refuse_too_wide(job, level)
        costs = {**costs, **best_static(job, job.demands(level), costs)}
    best = _with_help_from_nics(job, costs)
    if best is not costs or len(job.optical_levels) > 1:
        for level in job.optical_levels:
            again = {**_undiverted(best), **best_static(job, job.demands(level), best)}
            best = _fastest(job, best, _with_help_from_nics(job, again))
    return best


def _retuned(job: PlacedJob, costs: Costs, level: Level, changes: list[Costs]) -> Costs:
    """Take each change whole, and then demand by demand, wherever that shortens the iteration."""
    for change in changes:
        costs = _fastest(job, costs, {**costs, **change})
    for demand in job.demands(level) if not _relays(costs, level) else ():
        costs = _fastest(
            job, costs, *({**costs, demand: change[demand]} for change in (changes[0], changes[-1]))
        )
    return costs


def _with_help_from_nics(job: PlacedJob, costs: Costs) -> Costs:
    """Idle NICs may take inner levels' traffic: any choice of its heaviest kinds, then one by one."""
    direct = _undiverted(costs)
    kinds: dict[object, dict[Demand, Cost]] = defaultdict(dict)
    for demand in sorted(direct, key=lambda demand: -job.graph.counts[demand] * direct[demand].seconds):
        if job.way_round(demand.level) and not direct[demand].by_nics:
            kinds[demand.level, demand.shape, demand.kind][demand] = replace(
                job.by_nics(demand), instead_of=direct[demand]
            )
    heaviest = list(kinds.values())[:_MOST_KINDS]
    choices = product(*(({}, kind) for kind in heaviest))
    best = _fastest(job, costs, *({**direct, **ChainMap(*choice)} for choice in choices))
    diverted = ChainMap(*kinds.values())
    while True:
        flipped = ({**best, d: direct[d] if best[d].by_nics else diverted[d]} for d in diverted)
        if (better := _fastest(job, best, *flipped)) is best:
            return best
        best = better


def _undiverted(costs: Costs) -> Costs:
    return {demand: cost.instead_of or cost for demand, cost in costs.items()}


def _refuse_too_wide(job: PlacedJob, level: Level) -> None:
    """Only scale-out can join too many nodes, as a domain's size is limited when it is read."""
    widest = max(job.demands(level), key=lambda demand: demand.shape.size)
    key, nodes = ("scale_out.pod", "pods") if level.below else ("scale_up.size", "domains")
    if widest.shape.size > MAX_PLANNED_NODES:
        raise InputError(
            f"{key}: one collective joins {widest.shape.size:,} {nodes}, and circuits are planned for up to "
            f"{MAX_PLANNED_NODES:,}. Give larger {nodes}."
        )


def _static_in_the_loop(job: PlacedJob, level: Level, others: Costs) -> dict[Demand, Cost]:
    """One topology for what every micro-batch sends, which a slow switch leaves only for the gradients."""
    demands = job.demands(level)
    repeated = [demand for demand in demands if demand in job.graph.repeated]
    if len(by_shape(repeated)) < 2:
        return {}
    costs = best_static(job, repeated, {**others, **dict.fromkeys(demands, Cost(0.0))})
    return {} if _relays(costs, level) else costs


def _relays(costs: Costs, level: Level) -> bool:
    """Whether the stages relay for each other on the level, so that none may retune on its own."""
    return any(cost.among for d, cost in costs.items() if d.level is level and d.kind == HANDOFF)


def _fastest(job: PlacedJob, costs: Costs, *others: Costs) -> Costs:
    """The first, unless another gains more than rounding."""
    times_s = job.times_s([costs, *others])
    return [costs, *others][int(np.argmax(_WORTHWHILE * times_s <= times_s.min()))]
