"""What a real target hands to the runner."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from lightloom.devices.change import Change
from lightloom.devices.journal import Journal
from lightloom.devices.observations import Observations
from lightloom.sim.timers.links import Span, merged

JOB_PROBES = ("steady_before", "job_failures", "stall", "throughput", "recovery", "steady_after")

Wait = Callable[[Callable[[], bool], float], bool]  # until a condition holds, for at most so many seconds


class TimedChange(NamedTuple):
    at_s: float
    injects: bool  # or else undoes
    change: Change

    @property
    def text(self) -> str:
        return self.change.action if self.injects else self.change.undoing


@dataclass(frozen=True, kw_only=True)
class Rig:
    """Making one touches nothing. `running` checks the network, and probes it until its context ends."""

    journal: Journal
    steps: Sequence[TimedChange]
    running: Callable[[Observations, Wait], AbstractContextManager[None]]
    probes: Sequence[str]  # that it can measure
    unproduced: Sequence[str]  # a sentence for each fault that it cannot inject
    notes: Sequence[str] = ()

    @property
    def has_job(self) -> bool:
        return "job_failures" in self.probes


def steps_of(timed: Iterable[tuple[Change, Sequence[Span]]]) -> list[TimedChange]:
    """A change that two faults share lasts while either does."""
    spans: dict[Change, list[Span]] = defaultdict(list)
    for change, own in timed:
        spans[change] += own
    steps = (
        step
        for change, own in spans.items()
        for start_s, end_s in merged(own)
        for step in (TimedChange(start_s, True, change), TimedChange(end_s, False, change))
    )
    return sorted(steps, key=lambda step: (step.at_s, step.injects))
