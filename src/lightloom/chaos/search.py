"""The least attenuation, bit error ratio and flap rate that break the job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lightloom.base.progress import progress
from lightloom.chaos.clusters import Bench
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import FAILED
from lightloom.model.cabling import CABLE_ROLES
from lightloom.spec.experiment import Experiment, Fault, FaultKind, Selector

FAULT_S = 300
_STEPS, _HALVINGS = 24, 7


@dataclass(frozen=True, slots=True)
class Threshold:
    name: str  # with its unit, as JSON has it
    survives: float | None  # the most that was seen to pass below `breaks`; None if the least tried breaks
    breaks: float | None  # None if nothing tried does
    why: str


# By the level's name: the least and the most that is tried, and the fault's fields at a level.
_AXES: dict[str, tuple[float, float, Callable[[float], dict[str, object]]]] = {
    "attenuation_db": (0.5, 30, lambda db: {"kind": FaultKind.ATTENUATION, "attenuation_db": db}),
    "ber": (1e-5, 1e-2, lambda ber: {"kind": FaultKind.BIT_ERRORS, "ber": ber, "period_s": 3600.0}),
    "flaps_per_s": (1 / 60, 10, lambda rate: {"kind": FaultKind.LINK_FLAP, "period_s": 1 / rate}),
}


def search(bench: Bench, select: str, throughput: float, seed: int) -> Iterator[Threshold]:
    """The job breaks when it fails, or keeps less than `throughput` of its speed."""
    cables = Selector(role=select) if select in CABLE_ROLES else Selector(ends=(select.strip(),))
    limits = {"job_failures": 0, "throughput": throughput}

    def why_it_breaks(name: str, level: float) -> str:
        fault = Fault.of(**_AXES[name][2](level), select=cables, length_s=FAULT_S)
        verdict = run_on_twin(Experiment(**bench._asdict(), faults=(fault,), limits=limits), seed, fix=False)
        return next((check.why for check in verdict.checks if check.status == FAILED), "")

    for name, (least, most, _) in progress(_AXES.items(), "Searching"):
        yield _threshold(name, np.geomspace(least, most, _STEPS).tolist(), partial(why_it_breaks, name))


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
