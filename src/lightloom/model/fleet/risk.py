"""The chance that parts fail, as every predictor states it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from lightloom.base.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Risks:
    """One entry a part. Intervals are 90%, and times count from the part's latest sample."""

    ids: Sequence[str]
    horizon_s: float
    risk: Floats  # the chance of failing within the horizon
    low: Floats
    high: Floats
    fails_in_s: Floats  # the median if the drift carries on; infinite where no failure is in sight
    earliest_s: Floats
    latest_s: Floats
    cause: Sequence[str]  # the channel that gives the risk; empty where none has a reading
    level: Floats  # how far that channel has gone, corrected for temperature: 1 is its limit
    level_per_s: Floats


class Action(StrEnum):
    CLEAN = "clean"
    RESEAT = "reseat"
    REPLACE = "replace"
    FAR_END = "look at the far end"


FindingKind = Literal[
    "trend", "dips", "threshold", "margin", "failed", "flag", "dark", "lanes", "peers", "fibre",
    "fec", "errors", "flaps", "degraded", "storm", "congestion", "note",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Finding:
    """One piece of evidence about a module, and the risk that it stands for on its own."""

    port: str
    kind: FindingKind
    risk: float
    text: str
    action: Action | None = None
