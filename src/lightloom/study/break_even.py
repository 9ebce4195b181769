"""The assumptions that decide a verdict, each with the value at which two fabrics' tokens cost the same.

One changes at a time, in both fabrics, and neither fabric is designed again.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal, NamedTuple

from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.network.levels.level import Level
from lightloom.sim.campaign.estimate import estimate_goodput
from lightloom.spec.catalogue.reliability import KINDS
from lightloom.spec.costs import CostTerms
from lightloom.study.ownership import Holdings, usd_per_hour
from lightloom.study.parts import recovery
from lightloom.study.result import FabricResult, Study

PRICE_RANGE, RATE_RANGE = 20, 100  # how many times higher or lower a value is tried
LONGEST_RELOCK_S = 10.0  # commodity optics take about 6 s
_SHORTEST_RELOCK_S = 1e-9
_LEAST_GAIN = 0.005
Unit = Literal["usd", "s", "times the price", "times the rate"]
Change = Callable[[FabricResult, float], float]  # a fabric's cost of an iteration, at a value


class BreakEven(NamedTuple):
    name: str
    unit: Unit
    assumed: float
    value: float

    @property
    def factor(self) -> float:
        """How many times higher or lower the value would have to be."""
        low, high = sorted((self.assumed, self.value))
        return high / low if low else math.inf


class RelockLimits(NamedTuple):
    """The re-lock times at which half, and a tenth, of what retuning a level gains is left."""

    level: str
    assumed_s: float
    half_s: float | None  # None if that is beyond LONGEST_RELOCK_S
    tenth_s: float | None


class _Trial(NamedTuple):
    name: str
    unit: Unit
    assumed: float
    probes: Sequence[Sequence[float]]  # going outwards from the assumed value, each way
    usd: Change


def break_evens(study: Study, rival: FabricResult) -> list[BreakEven]:
    """Nearest first. None is given for an assumption that does not turn the verdict within its range."""
    design, found = study.design, []
    costs = design.usd_per_iteration(), rival.usd_per_iteration()
    if math.isinf(sum(costs)) or math.isclose(*costs):
        return []
    for trial in (*_prices(design, rival), *_relocks(study), *_rates(study.cluster, design, rival)):

        def turned(value: float, usd: Change = trial.usd) -> bool:
            ours, theirs = usd(design, value), usd(rival, value)
            return ours > theirs if costs[0] < costs[1] else ours < theirs

        for probes in trial.probes:
            if (
                value := _first(turned, trial.assumed, probes, 7 if trial.unit == "times the rate" else 14)
            ) is not None:
                found.append(BreakEven(trial.name, trial.unit, trial.assumed, value))
    return sorted(found, key=lambda each: each.factor)


def relock_limits(study: Study) -> Iterator[RelockLimits]:
    """For each level whose retuning shortens the iteration noticeably."""
    for level in study.circuitry.between:
        assert level.switch
        time_s, assumed_s = cache(partial(relocked_s, study, level)), level.switch.relock_s
        fixed_s = time_s(1e6)
        gain = fixed_s / study.iteration_s - 1
        if gain >= _LEAST_GAIN:

            def left(share: float, relock_s: float, time_s: Callable[[float], float] = time_s) -> bool:
                return time_s(1e6) / time_s(relock_s) - 1 <= share

            start_s = max(assumed_s, _SHORTEST_RELOCK_S)
            limits = (_first(partial(left, gain / n), start_s, [LONGEST_RELOCK_S], 10) for n in (2, 10))
            yield RelockLimits(level.name, assumed_s, *limits)


def _first(holds: Callable[[float], bool], start: float, probes: Sequence[float], steps: int) -> float | None:
    """Where something begins to hold, on the way from `start` through the probes, by geometric halving."""
    near = max(start, 1e-9)
    for far in probes:
        if holds(far):
            for _ in range(steps):
                middle = math.sqrt(near * far)
                near, far = (near, middle) if holds(middle) else (middle, far)
            return math.sqrt(near * far)
        near = far
    return None


def _usd(fabric: FabricResult, held: Holdings, terms: CostTerms) -> float:
    return sum(usd_per_hour(held, terms).values()) / 3600 / fabric.iterations_per_s()


def _prices(design: FabricResult, rival: FabricResult) -> Iterator[_Trial]:
    def trial(name: str, assumed: float, usd: Change, unit: Unit = "usd") -> Iterator[_Trial]:
        if assumed:
            yield _Trial(name, unit, assumed, ([assumed * PRICE_RANGE], [assumed / PRICE_RANGE]), usd)

    def of_parts(parts: set[tuple[str, str]], assumed: float, fabric: FabricResult, value: float) -> float:
        spent = sum(line.price_usd for line in fabric.parts if (line.tier, line.part) in parts)
        held = fabric.holdings._replace(network_usd=fabric.cost_usd + spent * (value / assumed - 1))
        return _usd(fabric, held, fabric.terms)

    each = {(line.tier, line.part): line.price_usd / line.count for line in (*rival.parts, *design.parts)}
    for part, usd in each.items():
        yield from trial(" ".join(part), usd, partial(of_parts, {part}, usd))
    for name, other in (
        ("the parts that only yours has", rival),
        ("the parts that yours does without", design),
    ):
        if len(own := each.keys() - {(line.tier, line.part) for line in other.parts}) > 1:
            yield from trial(name, 1.0, partial(of_parts, own, 1.0), "times the price")
    held, terms = design.holdings, design.terms
    yield from trial("GPUs", held.gpu_usd, lambda f, usd: _usd(f, f.holdings._replace(gpu_usd=usd), terms))
    yield from trial("lasers", terms.laser, lambda f, usd: _usd(f, f.holdings, replace(terms, laser=usd)))
    yield from trial(
        "kWh", terms.electricity, lambda f, usd: _usd(f, f.holdings, replace(terms, electricity=usd))
    )


def _relocks(study: Study) -> Iterator[_Trial]:
    def usd(level: Level, fabric: FabricResult, relock_s: float) -> float:
        longer = relocked_s(study, level, relock_s) / study.iteration_s if fabric is study.design else 1.0
        return fabric.usd_per_iteration() * longer

    for level in study.circuitry.between:
        assert level.switch
        relock_s = level.switch.relock_s
        probes = [LONGEST_RELOCK_S] * (relock_s < LONGEST_RELOCK_S), [_SHORTEST_RELOCK_S] * (relock_s > 0)
        yield _Trial(level.name, "s", relock_s, probes, partial(usd, level))


def relocked_s(study: Study, level: Level, relock_s: float) -> float:
    """By the fastest of the plans already made. A retune within a collective pays the change in full."""
    assert level.switch
    job, planned, more_s = study.design.job, study.circuitry.planned, relock_s - level.switch.relock_s
    demands = job.demands(level)
    same = {
        demand: replace(cost, seconds=cost.seconds + max(more_s, 0.0) * cost.plan.reconfigurations)
        for demand in demands
        if (cost := planned[demand]).plan
    }
    static = {demand: study.circuitry.static[demand] for demand in demands}
    options = [{**planned, **costs} for costs in (same, static, *study.circuitry.between[level])]
    return float(job.times_s(options, {level: level.reconfig_s + more_s}).min())


def _rates(cluster: Cluster, design: FabricResult, rival: FabricResult) -> Iterator[_Trial]:
    """The campaign's result, moved by as much as the closed form moves."""

    @cache
    def estimated(fabric: FabricResult, scale: tuple[tuple[str, float], ...]) -> float:
        faults = replace(cluster.faults, scale={**cluster.faults.scale, **dict(scale)})
        answer = recovery(cluster, fabric.iteration_s)
        try:
            goodput, spares = estimate_goodput(fabric.inventory, answer, faults, days=cluster.days)
        except InputError:  # More faults than a campaign may hold decide nothing.
            return math.nan
        held = fabric.holdings._replace(spare_gpus=spares * cluster.gpus.per_server)
        return _usd(fabric, held, fabric.terms) / goodput if goodput > 0.01 else math.nan

    def usd(kind: str, fabric: FabricResult, times: float) -> float:
        scaled = ((kind, times * cluster.faults.scale.get(kind, 1.0)),)
        return fabric.usd_per_iteration() * estimated(fabric, scaled) / estimated(fabric, ())

    present = {"server"} | {parts.kind for fabric in (design, rival) for parts in fabric.inventory.parts}
    for kind in (kind for kind in KINDS if kind in present):
        yield _Trial(
            kind, "times the rate", 1.0, ([RATE_RANGE**0.5, RATE_RANGE], [1 / RATE_RANGE]), partial(usd, kind)
        )
