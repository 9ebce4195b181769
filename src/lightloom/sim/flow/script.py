"""Traffic under construction."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lightloom.model.traffic import Activity, Pattern

After = tuple[int, ...]  # the stages that whatever comes next has to wait for


class Caption(NamedTuple):
    """Where in the timeline some stages go, and how many runs in a row they stand for."""

    label: str
    track: str
    repeats: float = 1


@dataclass
class Script:
    stages: list[Activity] = field(default_factory=list)

    def add(
        self,
        cue: Caption,
        after: After,
        kind: str,
        delay_s: float,
        pattern: Pattern | None = None,
        scale: float = 1.0,
    ) -> After:
        self.stages.append(
            Activity(
                label=cue.label,
                track=cue.track,
                repeats=cue.repeats,
                kind=kind,
                after=after,
                delay_s=delay_s,
                pattern=pattern,
                scale=scale,
                joint=kind == "retune",  # a switch plane moves for all its ranks at once
            )
        )
        return (len(self.stages) - 1,)
