"""A collective as an ordered list of steps."""

from dataclasses import dataclass

from lightloom.model.step import Step

COLLECTIVES = ("all-reduce", "reduce-scatter", "all-gather", "all-to-all", "broadcast", "send-receive")
MAX_NODES = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    collective: str  # one of COLLECTIVES, or "custom" for bare demand
    algorithm: str
    nodes: int
    size_bytes: float  # as nccl-tests counts it
    steps: tuple[Step, ...]
