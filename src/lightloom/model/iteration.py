"""One training iteration: compute and collectives, by pipeline stage."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from lightloom.base.arrays import Amount, Ints

Pipelining = Literal["1f1b", "zero-bubble", "dualpipe"]


@dataclass(frozen=True, slots=True)
class Group:
    """A way to split the ranks into sets, which all work at once.

    A set's members differ only along `axes`. Each is (size, stride), and the innermost comes first.
    """

    name: str
    axes: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, name: str, *axes: tuple[int, int]) -> Self:
        """Axes that continue one another become one, so that groups with the same members are equal."""
        merged: list[tuple[int, int]] = []
        for size, stride in sorted((axis for axis in axes if axis[0] > 1), key=lambda axis: axis[1]):
            if merged and math.prod(merged[-1]) == stride:
                merged[-1] = merged[-1][0] * size, merged[-1][1]
            else:
                merged.append((size, stride))
        return cls(name, tuple(merged))

    @property
    def size(self) -> int:
        return math.prod(size for size, _ in self.axes)

    @property
    def span(self) -> int:
        """The shortest run of ranks that holds whole sets."""
        return math.prod(self.axes[-1]) if self.axes else 1

    def between(self, low: int, high: int) -> Self:
        """The part that lies within runs of `high` ranks, and across runs of `low`."""
        strides = ((max(stride, low), min(size * stride, high)) for size, stride in self.axes)
        return self.of("", *((span // stride, stride) for stride, span in strides))

    def first(self, members: int) -> Self:
        """The group that each set's first so many members form."""
        axes = []
        for size, stride in self.axes:
            axes.append((min(size, members), stride))
            members = -(-members // size)
        return self.of("", *axes)

    def beyond(self, members: int) -> Self:
        """The group that joins like members of each run of so many."""
        axes = []
        for size, stride in self.axes:
            inner = min(size, members)
            axes.append((size // inner, stride * inner))
            members = -(-members // size)
        return self.of("", *axes)

    def members(self, ranks: int) -> Ints:
        """[set, member] -> rank, for `ranks` consecutive ranks, a multiple of the span."""
        rank, offsets = np.arange(ranks), np.zeros(1, np.int64)
        for size, stride in self.axes:
            rank = rank[rank // stride % size == 0]
            offsets = (stride * np.arange(size)[:, None] + offsets).ravel()
        return rank[:, None] + offsets


@dataclass(frozen=True, slots=True)
class Compute:
    name: str
    seconds: float


class Fanout(NamedTuple):
    """Where a token's experts may lie, for a dispatcher that sends it only once to each place."""

    active: int
    groups: int = 1
    active_groups: int = 1

    def share(self, places: Amount) -> Amount:
        """The copies that go to so many GPUs or domains, as a share of one for each expert."""
        unchosen = (1 - self.active_groups / self.groups) ** np.maximum(1, self.groups / places)
        reachable = np.maximum(1, places * (1 - unchosen))
        return reachable * (1 - (1 - 1 / reachable) ** self.active) / self.active


@dataclass(frozen=True, slots=True)
class Collective:
    name: str
    kind: str  # one of model.schedule.COLLECTIVES
    size_bytes: float  # as nccl-tests counts it
    group: Group  # within one stage
    background: bool = False  # runs beside what follows it, and must end before its list does
    routed: bool = False  # an all-to-all whose sizes follow a mixture of experts' router
    exposed: float = 0.0  # the share of a background collective that still holds up compute
    fanout: Fanout | None = None  # of an all-to-all that merges a token's copies


Op = Compute | Collective


@dataclass(frozen=True, slots=True)
class Chunk:
    """What every rank of a stage does for one micro-batch on one run of layers, in order."""

    forward: tuple[Op, ...]
    backward: tuple[Op, ...] = ()
    weights: tuple[Op, ...] = ()  # the gradients of the weights, where the schedule puts them off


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
        passes = [(chunk.forward + chunk.backward + chunk.weights, micro_batches) for chunk in self.chunks]
        return ((op, count) for ops, count in [(self.opening, 1), *passes, (self.closing, 1)] for op in ops)

    def collectives(self, micro_batches: int) -> Iterator[tuple[Collective, int]]:
        return ((op, count) for op, count in self.ops(micro_batches) if isinstance(op, Collective))

    def compute_s(self, micro_batches: int) -> float:
        return sum(op.seconds * count for op, count in self.ops(micro_batches) if isinstance(op, Compute))


@dataclass(frozen=True, slots=True, kw_only=True)
class Iteration:
    """The stages share out the ranks equally, and all have as many chunks.

    A micro-batch goes forward through chunk 0 of every stage, then chunk 1 of every stage, and so on, and
    backward in reverse. After each pass, every rank hands `handoff_bytes` to its peer in the next stage.
    Under DualPipe the two chunks are ways of their own: chunk 1 starts at the last stage.
    """

    ranks: int
    stages: tuple[Stage, ...]
    micro_batches: int = 1  # that go through each chunk
    schedule: Pipelining = "1f1b"
    handoff_bytes: float = 0.0
    handoff_blocks: bool = False  # whether the sender waits for its hand-off to arrive
    stage_stride: int | None = None  # from a rank to its peer in the next stage; None puts stages outermost
    tokens: int | None = None  # of the whole batch, where it is known

    @property
    def interleave(self) -> int:
        return len(self.stages[0].chunks)

    @property
    def pipeline(self) -> Group:
        return Group.of("pipeline", (len(self.stages), self.stage_stride or self.ranks // len(self.stages)))

    def handoff_step(self, stage: int, chunk: int, direction: int) -> int | None:
        """The step to the stage that takes a pass's result: forward if `direction` is 1, and back if -1."""
        stages = len(self.stages)
        if self.schedule == "dualpipe":
            step = -direction if chunk else direction
            return step if 0 <= stage + step < stages else None
        return direction if 0 <= chunk * stages + stage + direction < stages * self.interleave else None

    @property
    def spans(self) -> set[int]:
        """The runs of consecutive ranks that hold whole groups."""
        groups = {self.pipeline} | {op.group for stage in self.stages for op, _ in stage.collectives(1)}
        return {1} | {
            edge for group in groups for size, stride in group.axes for edge in (stride, size * stride)
        }

    @property
    def compute_s(self) -> float:
        """Of the stage that has most."""
        return max(stage.compute_s(self.micro_batches) for stage in self.stages)
