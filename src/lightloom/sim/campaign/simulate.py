"""The campaign as a whole: from a fabric's inventory to each policy's goodput."""

from dataclasses import replace

from lightloom.health.faults import Faults, Stream
from lightloom.model.fault_rates import DAY_S
from lightloom.model.faults import LOSS_MODELS, Checkpoint, FaultSettings, Inventory
from lightloom.sim.campaign.assumptions import fault_assumptions, fault_scope, job_assumptions
from lightloom.sim.campaign.domains import reactive_events
from lightloom.sim.campaign.outcome import Campaign
from lightloom.sim.campaign.sources import default_spares, find_sources, refuse_too_many
from lightloom.sim.campaign.trial import Policy, Response, Trial


def simulate_campaign(
    inventory: Inventory, checkpoint: Checkpoint, faults: FaultSettings, *, days: float, runs: int, seed: int
) -> Campaign:
    """Play `runs` independent stretches of `days`. One seed gives fabrics and policies the same faults."""
    span_s = days * DAY_S
    sources = find_sources(inventory, faults)
    refuse_too_many(sources, span_s, runs)
    spares = default_spares(sources) if inventory.spare_servers is None else inventory.spare_servers
    trial = Trial(
        sources=sources,
        settings=faults,
        checkpoint=checkpoint,
        spare_servers=spares,
        span_s=span_s,
        runs=runs,
        seed=seed,
    )
    outcomes, counts = trial.play({model: _reactive(trial, model) for model in LOSS_MODELS})
    return Campaign(
        span_s=span_s,
        runs=runs,
        spare_servers=spares,
        loss_model=faults.lasers.empty_pool,
        by_loss_model={model: {"reactive": outcomes[model]} for model in LOSS_MODELS},
        mechanisms={},
        faults=counts,
        scope=fault_scope(sources, faults),
        assumptions=(
            *job_assumptions(inventory, spares, checkpoint, outcomes[faults.lasers.empty_pool].interval_s),
            *fault_assumptions(sources, faults),
        ),
    )


def _reactive(trial: Trial, loss_model: str) -> Policy | None:
    if trial.sources.lasers is None:
        return None
    parts, lasers = trial.sources.lasers.parts, replace(trial.settings.lasers, empty_pool=loss_model)

    def respond(faults: Faults, _: Stream) -> Response:
        return Response(reactive_events(parts, lasers, faults, trial.span_s), {})

    return respond
