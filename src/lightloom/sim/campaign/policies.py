"""The policies that answer laser faults, and the variants that show what each mechanism adds."""

import math
from dataclasses import dataclass, field, replace

from lightloom.control.guard import GuardLimits
from lightloom.health.faults import Stream
from lightloom.model.fault_events import FaultEvents
from lightloom.sim.campaign.actions import CYCLE_S, ControlLimits
from lightloom.sim.campaign.domains import new_domains, reactive_events
from lightloom.sim.campaign.predictive import predictive_events
from lightloom.sim.campaign.predictors import SILENT, Predictor
from lightloom.sim.campaign.trial import LaserPolicy, Response, Trial
from lightloom.spec.catalogue.reliability import DAY_S, HOUR_S
from lightloom.spec.faults import LossModel


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """`python -m benchmarks.predictive tune` searches these for each predictor."""

    plan_ahead_s: float = 6 * HOUR_S  # for how long a pool's spares should cover unannounced failures
    min_gain: float = 0.1  # of a move, as a share of the gain from giving an empty pool a spare
    retire_lead_s: float = 8 * HOUR_S
    caution: float = 0.1


_TUNED = {
    "clairvoyant": Tuning(plan_ahead_s=12 * HOUR_S, min_gain=0.25, retire_lead_s=CYCLE_S, caution=0.0),
    SILENT: Tuning(plan_ahead_s=12 * HOUR_S, min_gain=0.03),
}


@dataclass(frozen=True)
class Variant:
    """Which mechanisms act, and on whose word. With no predictor it is the reactive policy."""

    loss_model: LossModel
    predictor: str | None = None
    reserve: bool = True
    triage: bool = True
    limits: GuardLimits = field(default_factory=GuardLimits)
    tuning: Tuning | None = None  # None is the best found for the predictor


def laser_policy(trial: Trial, variant: Variant) -> LaserPolicy | None:
    rated = trial.sources.lasers
    if rated is None:
        return None
    lasers = replace(trial.settings.lasers, empty_pool=variant.loss_model)
    if variant.predictor is None:
        return lambda faults, _: Response(reactive_events(rated.parts, lasers, faults, trial.span_s), {})
    predictor = Predictor(
        name=variant.predictor, lasers=rated, settings=trial.settings, span_s=trial.span_s, seed=trial.seed
    )
    controller = _controller(trial, variant, predictor)

    def respond(faults: FaultEvents, stream: Stream) -> Response:
        pools, (forecast, truth) = new_domains(rated.parts, lasers), predictor(faults, stream)
        return Response(
            *predictive_events(pools, faults, forecast, truth, controller, variant.limits, trial.span_s)
        )

    return respond


def _controller(trial: Trial, variant: Variant, predictor: Predictor) -> ControlLimits:
    budget, parts = trial.settings.budget, predictor.lasers.parts
    tuning = variant.tuning or _TUNED.get(predictor.name, Tuning())
    spares = int(new_domains(parts, trial.settings.lasers).free.sum()) * variant.reserve
    per_s = 1 / predictor.lasers.reliability.mtbf_s
    unannounced_per_s = per_s if predictor.name == SILENT else predictor.model.sudden_per_s
    background = unannounced_per_s * parts.per_domain * tuning.plan_ahead_s
    return ControlLimits(
        retirements_per_cycle=variant.triage * budget.retire_share_per_day * parts.count * CYCLE_S / DAY_S,
        moves_per_cycle=budget.move_share_per_day * spares * CYCLE_S / DAY_S,
        warm_spares=round(budget.warm_share * spares),
        background=background,
        min_gain=tuning.min_gain * -math.expm1(-background),
        retire_lead_s=tuning.retire_lead_s,
        caution=tuning.caution,
        interruption_s=trial.recovery.interruption_s(trial.sources.interruptions_per_s(), trial.span_s),
        wear_per_cycle=per_s * CYCLE_S,
        repair_s=predictor.lasers.reliability.repair.mean_s,
    )
