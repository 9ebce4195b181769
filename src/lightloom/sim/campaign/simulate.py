"""The campaign as a whole: from a fabric's inventory to each policy's goodput."""

from collections.abc import Mapping
from dataclasses import replace

from lightloom.model.faults import Inventory
from lightloom.sim.campaign.assumptions import fault_assumptions, fault_scope, job_assumptions
from lightloom.sim.campaign.outcome import Campaign, Outcome
from lightloom.sim.campaign.policies import Variant, play_variants
from lightloom.sim.campaign.pools import Prices
from lightloom.sim.campaign.predictors import SILENT
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.rings import RingSlowdown, ring_assumptions, ring_slowdown, slowed
from lightloom.sim.campaign.sources import (
    find_sources,
    refuse_too_many,
)
from lightloom.sim.campaign.spares import spares_for, with_cheapest_remedies
from lightloom.sim.campaign.trial import Trial
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.faults import CHEAPEST, LOSS_MODELS, FaultSettings, LossModel

# By name: what answers laser faults, and the share by which microrings slow the job.
_Policies = dict[str, tuple[Variant, float]]


def simulate_campaign(
    inventory: Inventory,
    recovery: Recovery,
    faults: FaultSettings,
    *,
    days: float,
    runs: int,
    seed: int,
    ablate: bool = False,
    prices: Prices | None = None,
    steered: Mapping[str, tuple[float, ...]] | None = None,
) -> Campaign:
    """Play `runs` independent stretches of `days`. One seed gives fabrics and policies the same faults.

    `ablate` also plays each mechanism alone, and the clairvoyant controller. `steered` gives, by the
    name of the parts, the slowdowns that the tuned and predictive policies meet once circuits are steered.
    Without `prices`, spare lasers and visits are free.
    """
    trial = new_trial(inventory, recovery, faults, days=days, runs=runs, seed=seed)
    trial = replace(trial, prices=prices or Prices(), steered=steered or {})
    slowdown, chosen = ring_slowdown(inventory.bursts, faults.rings, seed), faults.lasers.empty_pool
    policies = {model: _policies(model, faults.predictor, slowdown) for model in LOSS_MODELS}
    mechanisms = _mechanisms(chosen, faults.predictor, slowdown) if ablate else {}
    tuned: _Policies = {model: (Variant(model, pools="tuned"), slowdown.feedback) for model in LOSS_MODELS}
    variants = (variant for named in (*policies.values(), tuned, mechanisms) for variant, _ in named.values())
    played, counts = play_variants(trial, variants)

    def outcomes(named: _Policies) -> dict[str, Outcome]:
        return {name: slowed(played[variant], slowdown) for name, (variant, slowdown) in named.items()}

    return Campaign(
        span_s=trial.span_s,
        runs=runs,
        spare_servers=trial.spares.count,
        spares_stated=inventory.spare_servers is not None,
        stranded_servers=trial.spares.stranded,
        loss_model=chosen,
        by_loss_model={model: outcomes(named) for model, named in policies.items()},
        tuned=outcomes(tuned),
        mechanisms=outcomes(mechanisms),
        faults=counts,
        scope=fault_scope(trial.sources, faults),
        assumptions=(
            *job_assumptions(inventory, trial.spares, recovery, played[Variant(chosen)].interval_s),
            *fault_assumptions(trial.sources, faults),
            *ring_assumptions(inventory.bursts, faults.rings),
        ),
    )


def new_trial(
    inventory: Inventory, recovery: Recovery, faults: FaultSettings, *, days: float, runs: int, seed: int
) -> Trial:
    span_s, sources = days * DAY_S, find_sources(inventory, faults)
    refuse_too_many(sources, faults, span_s, runs)
    if faults.remedy == CHEAPEST:
        interruption_s = recovery.interruption_s(sources.interruptions_per_s(), span_s)
        sources, spares = with_cheapest_remedies(sources, inventory, interruption_s)
    else:
        spares = spares_for(inventory, sources)
    return Trial(
        sources=sources,
        settings=faults,
        recovery=recovery,
        spares=spares,
        span_s=span_s,
        runs=runs,
        seed=seed,
    )


def _policies(loss_model: LossModel, predictor: str, slowdown: RingSlowdown) -> _Policies:
    return {
        "reactive": (Variant(loss_model), slowdown.feedback),
        "predictive": (Variant(loss_model, predictor, "placed"), slowdown.thermalead),
    }


def _mechanisms(loss_model: LossModel, predictor: str, slowdown: RingSlowdown) -> _Policies:
    """Each is added alone to the tuned reactive policy."""
    tuned = Variant(loss_model, pools="tuned")
    nothing = replace(tuned, predictor=predictor, reserve=False, triage=False, links=False)
    return {
        "light_reserve": (replace(nothing, pools="placed", reserve=True), slowdown.feedback),
        "triage_guard": (replace(nothing, triage=True), slowdown.feedback),
        "link_protection": (replace(nothing, links=True), slowdown.feedback),
        "thermalead": (tuned, slowdown.thermalead),
        "predictive": (Variant(loss_model, predictor, "placed"), slowdown.thermalead),
        "clairvoyant": (Variant(loss_model, "clairvoyant", "placed"), slowdown.exact_timing),
        "no_telemetry": (Variant(loss_model, SILENT, "placed", links=False), slowdown.feedback),
    }
