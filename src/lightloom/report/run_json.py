"""The main job's result as JSON."""

from dataclasses import asdict
from typing import Any

from lightloom.report.study.goodput import campaign_json
from lightloom.study.result import FabricResult, Study
from lightloom.workload.placement import Use

SCHEMA = "lightloom.run/1"


def study_json(study: Study) -> dict[str, Any]:
    job, memory, design = study.job, study.memory, study.design
    assumptions = (*study.assumptions, *design.campaign.assumptions)
    return {
        "schema": SCHEMA,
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
        "collectives": [_use_json(use, fabric) for use in fabric.prices],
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


def _use_json(use: Use, fabric: FabricResult) -> dict[str, Any]:
    priced, timer = fabric.prices[use], fabric.network.timer
    return {
        "name": timer.labels[use],
        "level": use.level,
        "collective": use.kind,
        "nodes": use.shape.size,
        "size_bytes": use.size_bytes,
        "count": timer.counts[use],
        "time_s": priced.seconds,
        "algorithm": priced.plan.algorithm if priced.plan else None,
        "ports": priced.ports if priced.plan else None,
        "reconfigurations": priced.plan.reconfigurations if priced.plan else 0,
        "online": priced.online,
        "by_nics": priced.by_nics,
    }
