"""The policies that answer optical faults, and the variants that show what each mechanism adds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from lightloom.control.guard import GuardLimits
from lightloom.health.faults import Stream
from lightloom.health.risk_alarms import Monitor
from lightloom.health.telemetry import observe
from lightloom.model.fault_events import FaultEvents
from lightloom.sim.campaign.actions import CYCLE_S, ControlLimits
from lightloom.sim.campaign.domains import new_domains, react
from lightloom.sim.campaign.links import LinkWatch
from lightloom.sim.campaign.outcome import FaultCount, LaserPools, Outcome
from lightloom.sim.campaign.pools import PoolDesign, best_design, deployed_design, laser_losses
from lightloom.sim.campaign.predictive import predictive_events
from lightloom.sim.campaign.predictors import SILENT, Predictor
from lightloom.sim.campaign.sources import RatedSource
from lightloom.sim.campaign.trial import LaserPolicy, Response, Trial
from lightloom.spec.catalogue.reliability import DAY_S, HOUR_S
from lightloom.spec.faults import FaultSettings, LossModel

# The file's fixed ratio, the best size and sharing, or those and the best placement too.
Sizing = Literal["deployed", "tuned", "placed"]
_EXTRA_VISITS = ("retired_needlessly", "spares_moved", "needless_link_visits")
_WAITS = 4096  # for technicians who move spares; a run that needs more uses them again


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """`python -m benchmarks.predictive tune` searches these for each predictor."""

    plan_ahead_s: float = 48 * HOUR_S  # for how long a pool's spares should cover unannounced failures
    min_gain: float = 0.25  # of a move, as a share of the gain from giving an empty pool a spare
    retire_lead_s: float = 16 * HOUR_S
    caution: float = 0.1
    window_lead_s: float = 4 * HOUR_S  # a maintenance window any nearer to the failure is not waited for


_TUNED = {
    "clairvoyant": Tuning(plan_ahead_s=6 * HOUR_S, retire_lead_s=8 * HOUR_S),
    SILENT: Tuning(plan_ahead_s=DAY_S),
}


@dataclass(frozen=True)
class Variant:
    """Which mechanisms act, and on whose word. With the defaults it is the reactive policy."""

    loss_model: LossModel
    predictor: str | None = None
    pools: Sizing | PoolDesign = "deployed"
    reserve: bool = True  # LightReserve moves and warms spares
    triage: bool = True  # TriageGuard retires lasers
    links: bool = True  # and protects pluggable links
    limits: GuardLimits = field(default_factory=GuardLimits)
    tuning: Tuning | None = None  # None is the best found for the predictor
    monitor: Monitor = observe  # what turns a laser's true wear into telemetry

    @property
    def tuned(self) -> Tuning:
        return self.tuning or _TUNED.get(self.predictor or "", Tuning())


def play_variants(
    trial: Trial, variants: Iterable[Variant]
) -> tuple[dict[Variant, Outcome], tuple[FaultCount, ...]]:
    """On the same faults. Each outcome has its pools, and what it costs beyond the reactive policy."""
    lasers, variants = trial.sources.lasers, list(dict.fromkeys(variants))
    designs = {one: _design(trial, lasers, one) for one in variants} if lasers else {}
    policies = {one: _laser_policy(trial, lasers, one, designs[one]) if lasers else None for one in variants}
    # Steering round a dead uplink needs no prediction, so only the file's own policy goes without it.
    steering = {one for one in variants if one.predictor or one.pools != "deployed"}
    watches = {
        one: LinkWatch(one.predictor, one.limits, one.tuned.window_lead_s, one.monitor)
        for one in variants
        if one.predictor and one.links
    }
    played, counts = trial.play(policies, steering, watches)
    return {one: _priced(trial, played[one], designs.get(one)) for one in variants}, counts


def _priced(trial: Trial, outcome: Outcome, design: PoolDesign | None) -> Outcome:
    """A laser or link that would have failed costs its visit under any policy."""
    rated, prices, lasers = trial.sources.lasers, trial.prices, trial.settings.lasers
    visits = sum(outcome.actions.get(action, 0.0) for action in _EXTRA_VISITS)
    if not (rated and design):
        return replace(outcome, extra_cost=visits * prices.visit_s / trial.span_s)
    visits += outcome.actions.get("warm_spare_hours", 0.0) * HOUR_S / rated.reliability.mtbf_s
    owning = design.cost_share(rated, prices) - deployed_design(rated.parts, lasers).cost_share(rated, prices)
    parts = design.pooled(rated.parts)
    pools = LaserPools(
        count=parts.domains,
        lasers=parts.per_domain,
        spares=design.spares,
        warm=design.standby,
        spread=design.spread,
        coverage=float(laser_losses(design, np.array([design.spares]), rated, lasers).coverage[0]),
    )
    return replace(outcome, extra_cost=owning + visits * prices.visit_s / trial.span_s, pools=pools)


def _settings(trial: Trial, variant: Variant) -> FaultSettings:
    return replace(trial.settings, lasers=replace(trial.settings.lasers, empty_pool=variant.loss_model))


def _design(trial: Trial, rated: RatedSource, variant: Variant) -> PoolDesign:
    if isinstance(variant.pools, PoolDesign):
        return variant.pools
    if variant.pools == "deployed":
        return deployed_design(rated.parts, trial.settings.lasers)
    settings = _settings(trial, variant)
    return best_design(rated, settings, trial.prices, trial.interruption_s, places=variant.pools == "placed")


def _laser_policy(trial: Trial, rated: RatedSource, variant: Variant, design: PoolDesign) -> LaserPolicy:
    settings, span_s, repair = _settings(trial, variant), trial.span_s, rated.reliability.repair
    lasers, parts = settings.lasers, design.pooled(rated.parts)
    predictor = Predictor(
        name=variant.predictor or SILENT,
        source=rated,
        settings=settings,
        span_s=span_s,
        seed=trial.seed,
        monitor=variant.monitor,
    )
    controller = _controller(trial, variant, predictor, design)
    # A move is a technician's visit, and is waited for as a repair is.
    median_s = repair.median_s * (1 if lasers.move_s is None else lasers.move_s / max(repair.mean_s, 1))
    waits_s = median_s * Stream(trial.seed, 0, "moves").rng("waits").lognormal(0, repair.sigma, _WAITS)

    def respond(drawn: FaultEvents, stream: Stream) -> Response:
        faults = design.placed(drawn, rated.parts, lasers.enclosure)
        pools = new_domains(parts, lasers, design.spares, design.standby)
        if variant.predictor is None:
            return Response(react(pools, faults, span_s), {})
        forecast, truth = predictor(faults, stream)
        own_waits_s = np.roll(waits_s, stream.run * 997)
        return Response(
            *predictive_events(
                pools, faults, forecast, truth, controller, variant.limits, own_waits_s, span_s
            )
        )

    return respond


def _controller(trial: Trial, variant: Variant, predictor: Predictor, design: PoolDesign) -> ControlLimits:
    rated, budget, tuning = predictor.source, trial.settings.budget, variant.tuned
    parts, per_s = design.pooled(rated.parts), 1 / rated.reliability.mtbf_s
    spares = parts.domains * design.spares * variant.reserve
    unannounced_per_s = per_s if predictor.name == SILENT else predictor.model.sudden_per_s
    background = unannounced_per_s * parts.per_domain * tuning.plan_ahead_s
    repair_s, move_s = max(rated.reliability.repair.mean_s, 1.0), trial.settings.lasers.move_s
    # A move saves nothing if a repair refills the pool first.
    in_time = repair_s / (repair_s + (repair_s if move_s is None else move_s))
    break_even = trial.prices.visit_s / max(in_time * trial.interruption_s, 1.0)
    return ControlLimits(
        retirements_per_cycle=variant.triage * budget.retire_share_per_day * parts.count * CYCLE_S / DAY_S,
        moves_per_cycle=budget.move_share_per_day * spares * CYCLE_S / DAY_S,
        warm_spares=0 if design.standby else round(budget.warm_share * spares),
        background=background,
        min_gain=max(tuning.min_gain * -math.expm1(-background), break_even),
        retire_lead_s=tuning.retire_lead_s,
        caution=tuning.caution,
        interruption_s=trial.interruption_s,
        visit_s=trial.prices.visit_s,
        wear_per_cycle=per_s * CYCLE_S,
        repair_s=rated.reliability.repair.mean_s,
    )
