"""A collective's steps as traffic that the network routes."""

from collections.abc import Callable, Iterable

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.units import format_size
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.model.traffic import Pattern, Traffic, check_flows
from lightloom.sim.flow.script import After, Caption, Script

Placer = Callable[[Pattern], Pattern]  # turns flows among a schedule's nodes into flows among ranks


def schedule_traffic(schedule: Schedule, startup_s: float, connections: int = 1) -> Traffic:
    script, members = Script(), np.arange(schedule.nodes)[None]
    RoutedSteps(schedule, members, startup_s, connections).play(script, Caption("", "steps"), ())
    return Traffic(describe(schedule), schedule.nodes, tuple(script.stages))


class RoutedSteps:
    """A schedule, run by every row of `members` at once, with each transfer as `connections` equal flows."""

    def __init__(
        self,
        schedule: Schedule,
        members: Ints,
        startup_s: float,
        connections: int = 1,
        place: Placer = lambda pattern: pattern,
    ) -> None:
        shapes = distinct_shapes(schedule.steps)
        distinct = dict.fromkeys(shapes.values())
        check_flows(connections * members.size * sum(len(step.src) / step.period for step in distinct))
        patterns = {step: place(_pattern(step, members.astype(np.int32), connections)) for step in distinct}
        self._startup_s = startup_s
        self._steps = [(patterns[shapes[step]], growth(step, shapes[step])) for step in schedule.steps]

    def play(self, script: Script, cue: Caption, after: After) -> After:
        for number, (pattern, grown) in enumerate(self._steps):
            named = cue._replace(label=cue.label or f"step {number}")
            after = script.add(named, after, "startup", self._startup_s, pattern, grown)
        return after


def distinct_shapes(steps: Iterable[Step]) -> dict[Step, Step]:
    """For each step, the first that differs from it only by a factor in size."""
    first: dict[bytes, Step] = {}
    return {step: first.setdefault(step.pattern, step) for step in steps}


def growth(step: Step, shape: Step) -> float:
    return step.peak_bytes / (shape.peak_bytes or 1.0)


def describe(schedule: Schedule) -> str:
    size, nodes = format_size(schedule.size_bytes), f"{schedule.nodes:,}"
    if schedule.collective == "custom":
        return f"{schedule.algorithm} ({nodes} ranks, up to {size} from each)"
    return f"{schedule.algorithm} {schedule.collective} of {size} among {nodes} ranks"


def _pattern(step: Step, members: Ints, connections: int) -> Pattern:
    senders, receivers, size_bytes = step.transfers()
    src, dst = (np.repeat(members[:, ends], connections) for ends in (senders, receivers))
    return Pattern(
        src=src,
        dst=dst,
        size_bytes=np.repeat(np.tile(size_bytes / connections, len(members)), connections),
        src_thread=src,
        dst_thread=dst,
        connection=np.arange(len(src)) % connections if connections > 1 else 0,
    )
