"""The main job's result as plain values, ready for JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from lightloom.base.units import finite_or_none
from lightloom.network.outline import Outline
from lightloom.sim.campaign.outcome import Campaign, Outcome
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.costs import CostTerms
from lightloom.study.break_even import break_evens, relock_limits
from lightloom.study.model_error import RESOLUTION, is_decided, model_error
from lightloom.study.result import FabricResult, Study
from lightloom.workload.placement import Demand

SCHEMA = "lightloom.run/1"


def study_json(study: Study) -> dict[str, Any]:
    job, memory, design = study.job, study.memory, study.design
    assumptions = (*study.assumptions, *design.campaign.assumptions)
    return {
        "schema": SCHEMA,
        "buildable": study.buildable,
        "model": job.model.name if job else None,
        "parameters": study.parameters,
        "active_parameters": job.model.parameters(active=True) if job else None,
        "gpus": study.iteration.ranks,
        "tokens_per_iteration": study.iteration.tokens,
        "iteration_s": study.iteration_s,
        "model_error": asdict(error) if (error := model_error(study.cluster)) else None,
        "model_resolution": RESOLUTION,
        "compute_scale": study.cluster.compute_scale,
        "flops_per_s_per_gpu": study.flops_per_s_per_gpu,
        "recompute": job.recompute if job else None,
        "memory": asdict(memory) | {"total_bytes": memory.total_bytes} if memory else None,
        **campaign_json(design.campaign, design.fault_free_tokens_per_s, design.power_w),
        "fabrics": {name: _fabric_json(fabric, study) for name, fabric in study.fabrics.items()},
        "relock_limits": [limits._asdict() for limits in relock_limits(study)],
        "steering": [asdict(gain) for gain in study.steering],
        "warnings": list(study.warnings),
        "defaults": [asdict(default) for default in study.cluster.defaults],
        "assumptions": [asdict(assumption) for assumption in assumptions],
        "costs": {name: getattr(study.cluster.costs, name) for name in CostTerms.declared()},
        "days": study.cluster.days,
        "runs": study.cluster.runs,
        "seed": study.seed,
    }


def _fabric_json(fabric: FabricResult, study: Study) -> dict[str, Any]:
    training = fabric.training(study.cluster.tokens)
    result = {
        "iteration_s": fabric.iteration_s,
        "layout": fabric.layout,
        "breakdown": asdict(fabric.breakdown),
        "policies": campaign_json(fabric.campaign, fabric.fault_free_tokens_per_s, fabric.power_w)[
            "policies"
        ],
        "network_cost_usd": fabric.cost_usd,
        "network_power_w": fabric.network_power_w,
        "power_w": fabric.power_w,
        "usd_per_million_tokens": finite_or_none(fabric.usd_per_million_tokens()),
        "usd_per_iteration": finite_or_none(fabric.usd_per_iteration()),
        "days_to_train": training and training.time_s / DAY_S,
        "usd_to_train": training and training.usd,
        "spare_servers": fabric.campaign.spare_servers,
        "stranded_gpus": fabric.campaign.stranded_servers * study.cluster.gpus.per_server,
        "holdings": fabric.holdings._asdict(),
        "capital_usd": fabric.capital_usd,
        "usd_per_hour": fabric.usd_per_hour,
        "scale_out": Outline.of(fabric.job.network)._asdict(),
        "parts": [asdict(line) for line in fabric.parts],
        "slowdown_of_one_fault": {
            p.name: p.slowdown[0] if p.slowdown else None for p in fabric.inventory.parts
        },
        "collectives": [_demand_json(demand, fabric) for demand in fabric.costs],
    }
    if fabric is study.design:
        return result
    return result | {
        "design_lead": {policy: _lead_json(fabric, study, policy) for policy in fabric.campaign.policies},
        "break_even": [found._asdict() for found in break_evens(study, fabric)],
    }


def _lead_json(fabric: FabricResult, study: Study, policy: str) -> dict[str, Any]:
    tokens = study.iteration.tokens
    lead = study.design.iterations_per_s(policy) - fabric.iterations_per_s(policy)
    interval = study.design.lead_ci95(fabric, policy)
    return {
        "decided": is_decided(study.design.iterations_per_s(policy), fabric.iterations_per_s(policy)),
        "iterations_per_s": lead,
        "iterations_per_s_ci95": list(interval),
        "tokens_per_s": tokens * lead if tokens else None,
        "tokens_per_s_ci95": [tokens * end for end in interval] if tokens else None,
    }


def _demand_json(demand: Demand, fabric: FabricResult) -> dict[str, Any]:
    cost, graph = fabric.costs[demand], fabric.job.graph
    return {
        "name": graph.labels[demand],
        "level": demand.level.name,
        "collective": demand.kind,
        "nodes": demand.shape.size,
        "size_bytes": demand.size_bytes,
        "count": graph.counts[demand],
        "time_s": cost.seconds,
        "algorithm": cost.plan.algorithm if cost.plan else None,
        "ports": cost.ports if cost.plan else None,
        "reconfigurations": cost.plan.reconfigurations if cost.plan else 0,
        "online": cost.scheduler == "online",
        "foldfit": cost.scheduler == "foldfit",
        "by_nics": cost.by_nics,
    }


def campaign_json(campaign: Campaign, tokens_per_s: float | None, power_w: float) -> dict[str, Any]:
    def outcome(one: Outcome, model: str) -> dict[str, Any]:
        reactive, tuned = campaign.by_loss_model[model]["reactive"], campaign.tuned[model]
        return _outcome_json(one, reactive, tuned, tokens_per_s, power_w)

    def outcomes(named: Mapping[str, Outcome], model: str) -> dict[str, Any]:
        return {name: outcome(one, model) for name, one in named.items()}

    result = {
        "policies": outcomes(campaign.policies, campaign.loss_model),
        "loss_model": campaign.loss_model,
        "loss_models": {name: outcomes(each, name) for name, each in campaign.by_loss_model.items()},
        "tuned_reactive": {model: outcome(one, model) for model, one in campaign.tuned.items()},
        "spare_servers": campaign.spare_servers,
        "faults": [asdict(count) for count in campaign.faults],
        "fault_scope": campaign.scope,
    }
    if campaign.mechanisms:
        result["mechanisms"] = outcomes(campaign.mechanisms, campaign.loss_model) | {
            "foldfit": {"tokens_per_s_gain": campaign.foldfit_gain}
        }
    return result


def _outcome_json(
    outcome: Outcome, reactive: Outcome, tuned: Outcome, tokens_per_s: float | None, power_w: float
) -> dict[str, Any]:
    result = {
        "goodput": outcome.goodput,
        "goodput_ci95": list(outcome.goodput_ci95),
        "interruptions": outcome.interruptions,
        "tokens_per_s": None if tokens_per_s is None else outcome.goodput * tokens_per_s,
        "tokens_per_s_per_mw": per_mw(outcome, tokens_per_s, power_w),
        "checkpoint_interval_s": outcome.interval_s,
        "lost": dict(outcome.lost),
        "laser_pools": asdict(outcome.pools) if outcome.pools else None,
    }
    if outcome is reactive:
        return result
    ours, theirs = outcome.at_equal_cost(), tuned.at_equal_cost()
    return result | {
        "gain": outcome.goodput - reactive.goodput,
        "gain_ci95": list(outcome.gain_ci95(reactive)),
        "extra_cost": outcome.extra_cost,
        "gain_at_equal_cost": ours.goodput - theirs.goodput,
        "gain_at_equal_cost_ci95": list(ours.gain_ci95(theirs)),
        "capacity_saved": capacity_saved(outcome, reactive),
        "actions": dict(outcome.actions),
    }


def per_mw(outcome: Outcome, tokens_per_s: float | None, power_w: float) -> float | None:
    return None if tokens_per_s is None else outcome.goodput * tokens_per_s / (power_w / 1e6)


def capacity_saved(outcome: Outcome, reactive: Outcome) -> float:
    """The share of the cluster that is not needed to train as much as under the reactive policy."""
    return 1 - reactive.goodput / outcome.goodput if outcome.goodput else 0.0
