"""One iteration, placed on a network, as the tasks and dependencies that every engine reads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Ints
from lightloom.model.iteration import Collective, Compute, Iteration, Op, Pipelining, Stage
from lightloom.network.network import Network
from lightloom.workload.pipeline import FORWARD, NONE, all_passes
from lightloom.workload.placement import HANDOFF, Demand, Leg, handoff_leg, legs_of

# A stage's lists of tasks. Those of its passes follow: forward, backward and weights, for each chunk.
GATHERING, OPENING, REDUCING, CLOSING, FIRST_PASS = range(5)
# What a stage does in one go. Each pass has two: the usual one, and that of the first or last micro-batch.
BEFORE_PASSES, AFTER_PASSES, FIRST_PASS_SLOT = range(3)
_LONGEST_LAYER = 64  # in tasks


class Transfer(NamedTuple):
    """One leg of a collective."""

    op: Collective
    leg: Leg
    direction: int = 0  # of a hand-off: 1 is to the next stage, and -1 to the one before
    share: float = 1.0  # of the leg
    background: bool = False

    @property
    def label(self) -> str:
        return f"{self.op.group.name} {self.op.kind}"


class TaskArrays(NamedTuple):
    """Stages that are alike are one kind, and a run of equal layers is listed once."""

    background: Bools  # by task
    order: Ints  # the tasks of every run
    runs: Ints  # (first, end, repeats), into `order`
    lists: Ints  # [kind, list] -> (first, end) into `runs`, and the hand-off that follows or NONE
    kind_of: Ints  # by stage
    rows: Ints  # (stage, slot, the row whose hand-off it waits for or NONE), each after what it waits for
    sharers: Ints  # [level, stage] -> the first stage whose traffic takes the same links
    handoff_blocks: bool


def pass_list(chunk: int, kind: int) -> int:
    return FIRST_PASS + 3 * chunk + kind


def pass_slot(chunk: int, kind: int, outermost: int) -> int:
    """`outermost` is the first micro-batch going forward, and the last going backward. Arrays will do."""
    return FIRST_PASS_SLOT + 6 * chunk + 2 * kind + outermost


def slot_rows(stages: int, interleave: int, micro_batches: int, schedule: Pipelining) -> Ints:
    """The `rows` of `TaskArrays`."""
    stage, kind, chunk, micro, source = all_passes(stages, interleave, micro_batches, schedule).T
    slot = pass_slot(chunk, kind, micro == (kind != FORWARD) * (micro_batches - 1))
    rows = np.full((len(stage) + 2 * stages, 3), NONE)
    before, passes, after = rows[:stages].T, rows[stages:-stages].T, rows[-stages:].T
    before[0], before[1], after[0], after[1] = range(stages), BEFORE_PASSES, range(stages), AFTER_PASSES
    passes[0], passes[1], passes[2] = stage, slot, source + stages * (source != NONE)
    return rows


class TaskGraph:
    """All the ranks of a stage run the same tasks, so none is listed by rank."""

    def __init__(self, iteration: Iteration, network: Network) -> None:
        self.iteration, self.network = iteration, network
        self._numbers: dict[Compute | Transfer, int] = {}
        self._background = set[int]()
        self._of_op = cache(self._tasks_of)
        stages = [self._lists(number, stage) for number, stage in enumerate(iteration.stages)]
        kinds = {lists: kind for kind, lists in enumerate(dict.fromkeys(stages))}
        self.tasks = list(self._numbers)
        self.longest_list = max(len(tasks) for lists in kinds for tasks, _ in lists)
        self.counts = Counter[Demand]()  # runs in an iteration, on the stage that has most
        self.repeated = set[Demand]()  # those of every micro-batch
        self.labels = {d: task.label for task in self.tasks if isinstance(task, Transfer) for d in task.leg}
        for lists in kinds:
            self._count(lists)
        self.arrays = TaskArrays(
            np.isin(np.arange(len(self.tasks)), list(self._background)),
            *_as_runs(kinds),
            np.array([kinds[lists] for lists in stages]),
            slot_rows(len(stages), iteration.interleave, iteration.micro_batches, iteration.schedule),
            self._sharers(),
            iteration.handoff_blocks,
        )

    def _lists(self, number: int, stage: Stage) -> tuple[tuple[tuple[int, ...], int], ...]:
        def listed(ops: Iterable[Op], handoff: int = NONE) -> tuple[tuple[int, ...], int]:
            return tuple(task for op in ops for task in self._of_op(op)), handoff

        once = (
            (tuple(task for task in listed(ops)[0] if (task in self._background) == background), NONE)
            for ops, background in product((stage.opening, stage.closing), (True, False))
        )
        passes = (
            listed(ops, self._handoff(number, index, direction) if direction else NONE)
            for index, chunk in enumerate(stage.chunks)
            for ops, direction in ((chunk.forward, 1), (chunk.backward, -1), (chunk.weights, 0))
        )
        return (*once, *passes)

    def _tasks_of(self, op: Op) -> list[int]:
        if isinstance(op, Compute):
            return [self._number(op)]
        legs, exposed = legs_of(op, self.iteration, self.network), op.exposed if op.background else 1.0
        waited_for = [self._number(Transfer(op, leg, share=exposed)) for leg in legs if exposed > 0]
        hidden = [
            self._number(Transfer(op, leg, share=1 - exposed, background=True)) for leg in legs if exposed < 1
        ]
        self._background.update(hidden)
        return waited_for + hidden

    def _handoff(self, stage: int, chunk: int, direction: int) -> int:
        iteration, stages = self.iteration, len(self.iteration.stages)
        step = iteration.handoff_step(stage, chunk, direction)
        if not (step and iteration.handoff_bytes and stages > 1):
            return NONE
        op = Collective("activations", HANDOFF, iteration.handoff_bytes, iteration.pipeline)
        leg = handoff_leg(iteration, stage, step, self.network)
        return self._number(Transfer(op, leg, step))

    def _number(self, task: Compute | Transfer) -> int:
        return self._numbers.setdefault(task, len(self._numbers))

    def _count(self, lists: tuple[tuple[tuple[int, ...], int], ...]) -> None:
        counts = Counter[Demand]()
        for index, (tasks, handoff) in (
            *enumerate(lists[FIRST_PASS:], FIRST_PASS),
            *enumerate(lists[:FIRST_PASS]),
        ):
            for number, times in Counter((*tasks, handoff)).items():
                if number != NONE and isinstance(task := self.tasks[number], Transfer):
                    repeats = self.iteration.micro_batches if index >= FIRST_PASS else 1
                    is_second_part = task.background and task.share < 1
                    counts.update(dict.fromkeys(task.leg, 0 if is_second_part else times * repeats))
                    self.repeated.update(task.leg if index >= FIRST_PASS else ())
        self.counts |= counts

    def _sharers(self) -> Ints:
        """Stages that sit in one pod compete for its uplinks."""
        pipeline = self.iteration.pipeline
        first_ranks = pipeline.members(pipeline.span)[0]
        nodes = (
            level.below.packing.block_of(first_ranks) if level.below else first_ranks
            for level in self.network.levels
        )
        return np.array([np.searchsorted(node, node) for node in nodes])


def _as_runs(kinds: Iterable[tuple[tuple[tuple[int, ...], int], ...]]) -> tuple[Ints, Ints, Ints]:
    order: list[int] = []
    runs: list[tuple[int, int, int]] = []

    @cache
    def stored(tasks: tuple[int, ...]) -> tuple[int, int]:
        first = len(runs)
        for layer, repeats in _folded(tasks):
            runs.append((len(order), len(order) + len(layer), repeats))
            order.extend(layer)
        return first, len(runs)

    lists = np.array([[(*stored(tasks), handoff) for tasks, handoff in kind] for kind in kinds])
    return np.array(order, np.int64), np.array(runs, np.int64).reshape(-1, 3), lists


def _folded(tasks: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each run of equal layers as one layer, with how many it stands for."""
    start = 0

    def repeats(length: int) -> int:
        layer, count = tasks[start : start + length], 1
        while tasks[start + count * length : start + (count + 1) * length] == layer:
            count += 1
        return count

    while start < len(tasks):
        ahead = tasks[start + 1 : start + _LONGEST_LAYER + 1]
        lengths = [1, *(length for length, task in enumerate(ahead, 1) if task == tasks[start])]
        length = max(lengths, key=lambda length: length * (repeats(length) - 1))
        count = repeats(length)
        yield tasks[start : start + length], count
        start += length * count
