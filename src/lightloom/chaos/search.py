"""The least attenuation, bit error ratio and flap rate that break the job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lightloom.base.progress import progress
from lightloom.chaos.clusters import Bench
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import FAILED
from lightloom.model.cabling import CABLE_ROLES
from lightloom.spec.experiment import Experiment, Fault, Selector

FAULT_S = 300
_STEPS, _HALVINGS = 24, 7


@dataclass(frozen=True, slots=True)
class Threshold:
    name: str  # with its unit, as JSON has it
    survives: float | None  # the most that was seen to pass below `breaks`; None if the least tried breaks
    breaks: float | None  # None if nothing tried does
    why: str


@dataclass(frozen=True, slots=True)
class _Axis:
    name: str
    least: float
    most: float
    fault: Callable[[float], dict[str, object]]


_AXES = (
    _Axis("attenuation_db", 0.5, 30, lambda db: {"kind": "attenuation", "attenuation_db": db}),
    _Axis("ber", 1e-5, 1e-2, lambda ber: {"kind": "bit-errors", "ber": ber, "period_s": 3600.0}),
    _Axis("flaps_per_s", 1 / 60, 10, lambda rate: {"kind": "link-flap", "period_s": 1 / rate}),
)


def search(bench: Bench, select: str, throughput: float, seed: int) -> Iterator[Threshold]:
    """The job breaks when it fails, or keeps less than `throughput` of its speed."""
    for axis in progress(_AXES, "Searching"):
        yield _threshold(
            axis.name,
            np.geomspace(axis.least, axis.most, _STEPS).tolist(),
            _trial(bench, axis, select, throughput, seed),
        )


def _trial(bench: Bench, axis: _Axis, select: str, throughput: float, seed: int) -> Callable[[float], str]:
    cables = Selector(role=select) if select in CABLE_ROLES else Selector(ends=(select.strip(),))

    def why_it_breaks(level: float) -> str:
        faults = (Fault.of(**axis.fault(level), select=cables, length_s=FAULT_S),)
        limits = {"job_failures": 0, "throughput": throughput}
        experiment = Experiment(name=axis.name, **bench._asdict(), faults=faults, limits=limits)
        return next(
            (c.why for c in run_on_twin(experiment, seed, fix=False).checks if c.status == FAILED), ""
        )

    return why_it_breaks


def _threshold(name: str, levels: list[float], why_it_breaks: Callable[[float], str]) -> Threshold:
    """Climb, then bisect. Bisection alone would miss, since a worse fault may be isolated sooner."""
    survives = None
    for breaks in levels:
        if why := why_it_breaks(breaks):
            break
        survives = breaks
    else:
        return Threshold(name, survives, None, "")
    if survives is None:
        return Threshold(name, None, breaks, why)
    for _ in range(_HALVINGS):
        middle = float(np.sqrt(survives * breaks))
        found = why_it_breaks(middle)
        survives, breaks, why = (survives, middle, found) if found else (middle, breaks, why)
    return Threshold(name, survives, breaks, why)
