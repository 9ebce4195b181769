"""An operator's files, turned into what a steering policy sees."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.control.guard import GuardLimits, judge_risk
from lightloom.formats.demand import checked_demand, read_demand
from lightloom.formats.steering.circuits import checked_circuits, read_circuits
from lightloom.formats.steering.history import read_history
from lightloom.formats.steering.risk import read_risks, triaged_risks
from lightloom.formats.steering.traffic import read_traffic
from lightloom.model.pods import PodFabric, PortFaults

MAX_PODS = 256
_REMEMBERED = 200  # intervals of history, which is four times the longest memory
_MATRICES = 48


def demand_of(source: PathLike | ArrayLike) -> Floats:
    demand = read_demand(source) if isinstance(source, str | os.PathLike) else checked_demand(source)
    if len(demand) > MAX_PODS:
        raise InputError(f"demand: is between {len(demand):,} pods. Give at most {MAX_PODS}.")
    return demand * (1 - np.eye(len(demand)))


def circuits_of(source: PathLike | ArrayLike, pods: int) -> Ints:
    if isinstance(source, str | os.PathLike):
        return read_circuits(source, pods)
    return checked_circuits(source, pods, "current")


def earlier_traffic(path: PathLike, pods: int) -> Floats:
    series = read_traffic(path)
    if series.shape[1] != pods:
        raise InputError(
            f"{path}: is between {series.shape[1]} pods, and the demand {pods}. Give the same pods."
        )
    return series[-_MATRICES:]


def recorded_faults(path: PathLike, fabric: PodFabric) -> PortFaults:
    history = read_history(path)
    _require_on_fabric(history.ports, fabric, str(path))
    return history.record(fabric.interval_s, (fabric.uplinks, fabric.pods), _REMEMBERED)


def given_risk(source: PathLike | Mapping[str, Any], fabric: PodFabric) -> tuple[Floats, list[str]]:
    """Each port's risk, and notes. One that the guard finds too uncertain counts at its low end."""
    where = "risk" if isinstance(source, Mapping) else str(source)
    found = triaged_risks(source, where) if isinstance(source, Mapping) else read_risks(source)
    _require_on_fabric(found.ports, fabric, where)
    risk, doubted = np.zeros((fabric.uplinks, fabric.pods)), 0
    for (pod, port), (chance, low, high) in zip(found.ports, found.risk.tolist(), strict=True):
        valid, confidence = judge_risk(chance, low, high)
        sound = valid and confidence >= GuardLimits().min_confidence
        risk[port, pod] = max(risk[port, pod], chance if sound else low if valid else 0.0)
        doubted += not sound
    notes = (
        [f"Risks too uncertain for the guard, and taken at their low end: {doubted:,}."] if doubted else []
    )
    if found.others:
        notes.append(
            f"Left out, as not named as uplinks: {len(found.others):,} modules, such as {found.others[0]!r}."
        )
    return risk, notes


def _require_on_fabric(ports: Ints, fabric: PodFabric, where: str) -> None:
    outside = ports[(ports >= (fabric.pods, fabric.uplinks)).any(1)]
    if len(outside):
        raise InputError(
            f"{where}: names pod{outside[0, 0]}/port{outside[0, 1]}, but there are {fabric.pods} pods of "
            f"{fabric.uplinks} uplinks. Count both from 0, or give --uplinks."
        )
