"""The main job's result as JSON."""

from dataclasses import asdict
from typing import Any

from lightloom.report.study.goodput import campaign_json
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
        "flops_per_s_per_gpu": study.flops_per_s_per_gpu,
        "recompute": job.recompute if job else None,
        "memory": asdict(memory) | {"total_bytes": memory.total_bytes} if memory else None,
        **campaign_json(design.campaign, design.fault_free_tokens_per_s, design.power_w),
        "fabrics": {name: _fabric_json(fabric, study) for name, fabric in study.fabrics.items()},
        "steering": [asdict(gain) for gain in study.steering],
        "warnings": list(study.warnings),
        "defaults": [asdict(default) for default in study.cluster.defaults],
        "assumptions": [asdict(assumption) for assumption in assumptions],
        "days": study.cluster.days,
        "runs": study.cluster.runs,
        "seed": study.seed,
    }


def _fabric_json(fabric: FabricResult, study: Study) -> dict[str, Any]:
    result = {
        "iteration_s": fabric.iteration_s,
        "breakdown": asdict(fabric.breakdown),
        "policies": campaign_json(fabric.campaign, fabric.fault_free_tokens_per_s, fabric.power_w)[
            "policies"
        ],
        "network_cost_usd": fabric.cost_usd,
        "network_power_w": fabric.network_power_w,
        "power_w": fabric.power_w,
        "parts": [asdict(line) for line in fabric.parts],
        "slowdown_of_one_fault": {
            p.name: p.slowdown[0] if p.slowdown else None for p in fabric.inventory.parts
        },
        "collectives": [_demand_json(demand, fabric) for demand in fabric.costs],
    }
    if fabric is study.design:
        return result
    return result | {
        "design_lead": {policy: _lead_json(fabric, study, policy) for policy in fabric.campaign.policies}
    }


def _lead_json(fabric: FabricResult, study: Study, policy: str) -> dict[str, Any]:
    tokens = study.iteration.tokens
    lead = study.design.iterations_per_s(policy) - fabric.iterations_per_s(policy)
    interval = study.design.lead_ci95(fabric, policy)
    return {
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
        "online": cost.online,
        "by_nics": cost.by_nics,
    }
