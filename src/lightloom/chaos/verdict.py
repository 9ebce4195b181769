"""What a target observed, and the verdict on it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from lightloom.base.units import finite_or_none
from lightloom.chaos.probes import PROBES
from lightloom.spec.experiment import Experiment

SCHEMA = "lightloom.verdict/1"


class Status(StrEnum):
    """From the worst to the best."""

    FAILED = "failed"
    NOT_RUN = "not run"
    UNKNOWN = "unknown"  # A switch's configuration does not say.
    ASSUMED = "assumed"  # It holds, but on settings that nobody stated.
    PASSED = "passed"


FAILED, NOT_RUN, UNKNOWN, ASSUMED, PASSED = Status


@dataclass(frozen=True, slots=True, order=True)
class Event:
    at_s: float
    track: Literal["fault", "network", "monitor", "job", "storage"]  # its row in the timeline
    text: str


@dataclass(frozen=True, slots=True)
class Reading:
    value: float  # infinite if what is waited for never happens
    at_s: float | None = None
    why: str = ""  # the cause of this value, shown if it breaks its limit
    limit: float | None = None  # for the probes whose limit is derived


@dataclass(frozen=True, slots=True, kw_only=True)
class Observed:
    readings: Mapping[str, Reading]  # by probe; one that is left out was not run
    events: Sequence[Event] = ()
    iterations: Sequence[tuple[float, float]] = ()  # the start and the end of each
    notes: Sequence[str] = ()  # such as why a probe was not run


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    probe: str
    status: Status
    measured: float | None
    limit: float
    at_s: float | None = None
    why: str = ""
    assumed: tuple[str, ...] = ()  # settings that it rests on, and that nobody stated
    restates: tuple[str, ...] = ()  # timers that alone give its value, so that it shows nothing new

    def to_dict(self) -> dict[str, Any]:
        probe = PROBES[self.probe]
        return {
            "name": self.probe,
            "passed": {PASSED: True, FAILED: False}.get(self.status),
            "status": self.status.value,
            "measured": finite_or_none(self.measured),
            "limit": finite_or_none(self.limit),
            "limit_is": "minimum" if probe.at_least else "maximum",
            "unit": probe.unit.name,
            "at_s": self.at_s,
            "why": self.why,
            "assumed": list(self.assumed),
            "restates": list(self.restates),
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    name: str
    target: str
    checks: tuple[Check, ...]
    observed: Observed
    fix: Mapping[str, object] = field(default_factory=dict)  # settings with which a second run passed
    drawbacks: tuple[str, ...] = ()  # what the fix would make worse

    @property
    def failed(self) -> bool:
        """A check that did not run is no success either. `status` tells the two apart."""
        return self.status in (FAILED, NOT_RUN)

    @property
    def status(self) -> Status:
        return worst_of(check.status for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "name": self.name,
            "target": self.target,
            "status": self.status.value,
            "checks": [check.to_dict() for check in self.checks],
            "fix": dict(self.fix) or None,
            "drawbacks": list(self.drawbacks),
            "events": [{"at_s": e.at_s, "lane": e.track, "text": e.text} for e in self.observed.events],
            "notes": list(self.observed.notes),
        }


def worst_of(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=list(Status).index)


def judge(
    experiment: Experiment,
    observed: Observed,
    target: str,
    assumed: Mapping[str, Sequence[str]] | None = None,
) -> Verdict:
    """Hold each reading to its limit. `assumed` lists, by probe, the unstated settings that it rests on."""
    checks = (
        _check(name, experiment.limits[name], observed.readings.get(name), (assumed or {}).get(name, ()))
        for name in PROBES
        if name in experiment.limits
    )
    return Verdict(name=experiment.name, target=target, checks=tuple(checks), observed=observed)


def _check(name: str, limit: float, reading: Reading | None, assumed: Sequence[str]) -> Check:
    if reading is None:
        return Check(probe=name, status=NOT_RUN, measured=None, limit=limit)
    limit = limit if reading.limit is None else reading.limit
    holds = PROBES[name].holds(reading.value, limit) and not math.isinf(reading.value)
    return Check(
        probe=name,
        status=FAILED if not holds else ASSUMED if assumed else PASSED,
        measured=reading.value,
        limit=limit,
        at_s=reading.at_s,
        why="" if holds else reading.why,
        assumed=tuple(assumed),
    )
