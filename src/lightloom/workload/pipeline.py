"""The order in which the stages of a pipeline run their passes."""

from functools import lru_cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.kernel import entry_kernel
from lightloom.model.iteration import Pipelining

NONE = -1
FORWARD, BACKWARD, WEIGHTS = range(3)  # the kinds of pass


@lru_cache(4)
def pass_table(stages: int, interleave: int, micro_batches: int, schedule: Pipelining = "1f1b") -> Ints:
    """[stage, position] -> (kind, chunk, micro-batch), in the order that each stage runs its passes."""
    if schedule == "dualpipe":
        return _dualpipe(stages, micro_batches)
    # Micro-batches go through a chunk in rounds, each long enough to fill the pipeline.
    rounds = np.array_split(np.arange(micro_batches), max(1, micro_batches // stages))
    micro = np.concatenate([np.tile(batch, interleave) for batch in rounds])
    chunk = np.concatenate([np.repeat(np.arange(interleave), len(batch)) for batch in rounds])
    forward = np.stack((np.zeros_like(chunk), chunk, micro), axis=1)
    backward = np.stack((np.ones_like(chunk), interleave - 1 - chunk, micro), axis=1)
    passes, position = np.concatenate((forward, backward)), np.arange(len(micro))
    later = np.arange(stages)[::-1]
    ahead = later if interleave == 1 else 2 * later + (interleave - 1) * len(rounds[0])
    turns = [np.broadcast_to(position, (stages, len(position))), position + ahead[:, None] + 0.5]
    if schedule == "zero-bubble":
        # Stage s puts off its weights' gradients by s passes, which costs no more memory than stage 0 needs.
        passes = np.concatenate((passes, backward + np.array([WEIGHTS - BACKWARD, 0, 0])))
        turns.append(turns[1] + np.arange(stages)[:, None] + 0.25)
    return passes.take(np.hstack(turns).argsort(axis=1, kind="stable"), axis=0)


def _dualpipe(stages: int, micro_batches: int) -> Ints:
    """DeepSeek's DualPipe, for so many micro-batches from each end."""
    text = "".join(_dualpipe_phases(stage, stages, micro_batches) for stage in range(stages))
    letter, way = np.frombuffer(text.encode(), np.uint8).reshape(stages, -1, 2).transpose(2, 0, 1)
    forward, whole, hurried, at_once, later = (letter == ord(each) for each in "fBbWw")
    kind = np.where(forward, FORWARD, np.where(whole | hurried, BACKWARD, WEIGHTS))
    chunk = (way == ord("1")) ^ (np.arange(stages) >= stages // 2)[:, None]
    micro = np.zeros_like(kind)
    for alike in (passes & own for passes in (forward, whole | hurried) for own in (chunk, ~chunk)):
        micro[alike] = np.tile(np.arange(micro_batches), stages)
    micro[at_once], micro[later], chunk[later] = micro[whole], micro[hurried], chunk[hurried]
    return np.stack((kind, chunk, micro), axis=-1)


def _dualpipe_phases(stage: int, stages: int, micro_batches: int) -> str:
    """The eight phases of one stage. A pass is a letter and a way: 0 starts at the nearer end.

    `B` is a backward pass whose weights' gradients, `W`, follow at once. `b` puts them off, and `w` takes up
    the oldest that were put off.
    """
    inner = min(stage, stages - 1 - stage) + 1
    outer = stages // 2 - inner
    text = "f0" * 2 * outer + "f0f1" * inner + "b1w0f1" * outer
    text += "f0B1f1B0" * (micro_batches - stages + inner) + "B1f1B0" * outer
    text += "".join(f"{'B' if turn < inner else 'b'}{1 - turn % 2}" for turn in range(2 * inner))
    text += "w0b0" * outer + "w0" * inner
    return text.replace("B0", "B0W0").replace("B1", "B1W1")


@lru_cache(4)
def all_passes(stages: int, interleave: int, micro_batches: int, schedule: Pipelining = "1f1b") -> Ints:
    """Rows of (stage, kind, chunk, micro-batch, the row whose result it takes or NONE).

    Every row comes after the one that it takes from, and after the earlier passes of its own stage.
    """
    kind, chunk, micro = pass_table(stages, interleave, micro_batches, schedule).reshape(-1, 3).T
    stage = np.arange(stages).repeat(len(micro) // stages)
    depth, length, way = chunk * stages + stage, stages * interleave, micro
    if schedule == "dualpipe":
        depth, length, way = np.where(chunk, stages - 1 - stage, stage), stages, 2 * micro + chunk
    step = np.where(kind == FORWARD, depth, 2 * length - 1 - depth)  # on its micro-batch's way
    row_of, hands_on = np.full((2 * length + 1, way.max() + 1), NONE), kind != WEIGHTS
    row_of[step[hands_on], way[hands_on]] = np.flatnonzero(hands_on)
    source, place = np.where(hands_on, row_of[step - 1, way], NONE), np.full(len(micro) + 1, NONE)
    placed = _place(source.reshape(stages, -1), np.zeros(stages, np.int64), place)
    assert placed == len(micro), "the pipeline schedule is deadlocked"
    order = np.empty_like(stage)
    order[place[:-1]] = np.arange(len(order))
    return np.array([column[order] for column in (stage, kind, chunk, micro, place[source])]).T


@entry_kernel
def _place(source: Ints, done: Ints, place: Ints) -> int:
    """Go round the stages, each taking its next passes for as long as their sources have a place."""
    placed, before, passes = 0, -1, source.shape[1]
    while placed > before:
        before = placed
        for stage in range(len(source)):
            while done[stage] < passes:
                needed = source[stage, done[stage]]
                if needed != NONE and place[needed] == NONE:
                    break
                place[stage * passes + done[stage]] = placed
                placed += 1
                done[stage] += 1
    return placed
