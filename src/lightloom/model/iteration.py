"""One training iteration: compute and collectives, by pipeline stage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Ints


@dataclass(frozen=True, slots=True)
class Group:
    """A way to split the ranks into sets of `size` members, `stride` apart. All the sets work at once."""

    name: str
    size: int
    stride: int

    @property
    def span(self) -> int:
        return self.size * self.stride

    def members(self, ranks: int) -> Ints:
        """[set, member] -> rank, for `ranks` consecutive ranks, a multiple of the span."""
        return np.arange(ranks).reshape(-1, self.size, self.stride).swapaxes(1, 2).reshape(-1, self.size)


@dataclass(frozen=True, slots=True)
class Compute:
    name: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Collective:
    name: str
    kind: str  # one of model.schedule.COLLECTIVES
    size_bytes: float  # as nccl-tests counts it
    group: Group  # within one stage
    background: bool = False  # runs beside what follows it, and must end before its list does
    routed: bool = False  # an all-to-all whose sizes follow a mixture of experts' router


Op = Compute | Collective


@dataclass(frozen=True, slots=True)
class Chunk:
    """What every rank of a stage does for one micro-batch on one run of layers, in order."""

    forward: tuple[Op, ...]
    backward: tuple[Op, ...] = ()


@dataclass(frozen=True, slots=True)
class Stage:
    """`opening` comes once before the first pass, and `closing` once after the last.

    Background collectives of `opening` run beside the first micro-batch's forward passes. Those of
    `closing` run beside the last micro-batch's backward passes, and end before the rest of it starts.
    """

    chunks: tuple[Chunk, ...]
    opening: tuple[Op, ...] = ()
    closing: tuple[Op, ...] = ()

    def ops(self, micro_batches: int) -> Iterator[tuple[Op, int]]:
        """Each op as it is listed, with how often it runs in an iteration."""
        passes = [(chunk.forward + chunk.backward, micro_batches) for chunk in self.chunks]
        return ((op, count) for ops, count in [(self.opening, 1), *passes, (self.closing, 1)] for op in ops)

    def collectives(self, micro_batches: int) -> Iterator[tuple[Collective, int]]:
        return ((op, count) for op, count in self.ops(micro_batches) if isinstance(op, Collective))

    def compute_s(self, micro_batches: int) -> float:
        return sum(op.seconds * count for op, count in self.ops(micro_batches) if isinstance(op, Compute))


@dataclass(frozen=True, slots=True, kw_only=True)
class Iteration:
    """Stage s is the s-th equal run of consecutive ranks, and all stages have as many chunks.

    A micro-batch goes forward through chunk 0 of every stage, then chunk 1 of every stage, and so on, and
    backward in reverse. After each pass, every rank hands `handoff_bytes` to its peer in the next stage.
    """

    ranks: int
    stages: tuple[Stage, ...]
    micro_batches: int = 1
    handoff_bytes: float = 0.0
    handoff_blocks: bool = False  # whether the sender waits for its hand-off to arrive
    tokens: int | None = None  # of the whole batch, where it is known

    @property
    def interleave(self) -> int:
        return len(self.stages[0].chunks)

    @property
    def pipeline(self) -> Group:
        return Group("pipeline", len(self.stages), self.ranks // len(self.stages))

    @property
    def compute_s(self) -> float:
        """Of the stage that has most."""
        return max(stage.compute_s(self.micro_batches) for stage in self.stages)
