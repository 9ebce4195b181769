"""Work for a simulator: stages of flows, and what each waits for."""

from dataclasses import dataclass
from typing import NamedTuple

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.model.graph import Paths

MAX_FLOWS = 20_000_000  # in all patterns together; a pattern that is run again counts once
MAX_STAGES = 2_000_000
MAX_TASKS = 100_000_000  # stages times threads


class Detours(NamedTuple):
    """Flows whose way is planned between two switches, and routed on either side of them."""

    flows: Ints  # of a pattern
    enter: Ints  # the node where each one's planned part begins
    leave: Ints
    planned: Paths


@dataclass(frozen=True, kw_only=True, eq=False)
class Pattern:
    """Flows between nodes. Each starts when both of its threads have reached the stage."""

    src: Ints
    dst: Ints
    size_bytes: Floats
    src_thread: Ints
    dst_thread: Ints
    connection: Ints | int = 0  # ECMP hashes the connections of one pair separately
    weight: Floats | float = 1.0  # of each flow's claim on a link
    over: Ints | list[int] | None = None  # the links that they may use; None is all
    pinned: Paths | None = None  # taken for as long as their links are up
    detours: Detours | None = None  # likewise


@dataclass(frozen=True, kw_only=True, slots=True)
class Activity:
    """Each thread waits for its own part of the stages in `after`, then `delay_s`, then for its flows."""

    label: str
    track: str  # the row of the timeline
    kind: str  # what the delay is: "startup", "retune" or "compute"
    after: tuple[int, ...]  # earlier stages
    delay_s: float
    pattern: Pattern | None = None
    scale: float = 1.0  # of the pattern's sizes
    joint: bool = False  # waits for every thread
    repeats: float = 1  # the runs in a row, or the part of one, that it stands for: bytes and delays scale


@dataclass(frozen=True, eq=False)
class Traffic:
    """A thread is one rank's line of work. Stages that share a pattern use it one after another."""

    description: str
    threads: int
    stages: tuple[Activity, ...]


def check_flows(flows: float) -> None:
    if flows > MAX_FLOWS:
        raise InputError(
            f"the steps have {flows:,.0f} distinct flows, over the limit of {MAX_FLOWS:,}. "
            "Use fewer ranks or connections, or an algorithm with fewer pairs."
        )


def check_stages(stages: int) -> None:
    if stages > MAX_STAGES:
        raise InputError(f"the work has over {MAX_STAGES:,} stages, the limit. Use fewer micro-batches.")
