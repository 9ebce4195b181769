"""Plan, simulate and protect optical fabrics for AI training."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `lightloom --help` does not wait for Numba.
_HOMES = {
    "CheckError": "lightloom.base.errors",
    "InputError": "lightloom.base.errors",
    "Program": "lightloom.model.program",
    "Round": "lightloom.model.program",
    "Schedule": "lightloom.model.schedule",
    "Step": "lightloom.model.step",
    "Fabric": "lightloom.model.fabric",
    "Guard": "lightloom.control.guard",
    "build": "lightloom.collectives.library",
    "calibrate": "lightloom.planning.calibration.fit",
    "checklist": "lightloom.chaos.api",
    "run_experiment": "lightloom.chaos.api",
    "check": "lightloom.planning.verdict",
    "pack": "lightloom.planning.foldfit.packing",
    "plan": "lightloom.planning.api",
    "plan_demand": "lightloom.planning.foldfit.plans",
    "plan_moe": "lightloom.planning.online.api",
    "replay": "lightloom.collectives.replay",
    "reserve": "lightloom.control.reserve.pool",
    "route": "lightloom.network.routing.mlu",
    "simulate": "lightloom.study.simulate.api",
    "steer": "lightloom.control.steering.api",
    "sweep": "lightloom.study.sweep.api",
    "train": "lightloom.learning.train",
    "run": "lightloom.study.run",
    "thermal": "lightloom.control.thermal.api",
    "triage": "lightloom.control.triage.api",
    "verify": "lightloom.control.circuit.proof",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lightloom' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
