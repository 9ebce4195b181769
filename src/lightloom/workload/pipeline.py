"""The one-forward-one-backward pipeline schedule, with or without interleaving."""

from functools import lru_cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.kernel import entry_kernel

NONE = -1


@lru_cache(4)
def pass_table(stages: int, interleave: int, micro_batches: int) -> Ints:
    """[stage, position] -> (backward, chunk, micro-batch), in the order that each stage runs its passes."""
    # Micro-batches go through a chunk in rounds, each long enough to fill the pipeline.
    rounds = np.array_split(np.arange(micro_batches), max(1, micro_batches // stages))
    micro = np.concatenate([np.tile(batch, interleave) for batch in rounds])
    chunk = np.concatenate([np.repeat(np.arange(interleave), len(batch)) for batch in rounds])
    forward = np.stack((np.zeros_like(chunk), chunk, micro), axis=1)
    backward = np.stack((np.ones_like(chunk), interleave - 1 - chunk, micro), axis=1)
    passes, position = np.concatenate((forward, backward)), np.arange(len(micro))
    later = np.arange(stages)[::-1]
    ahead = later if interleave == 1 else 2 * later + (interleave - 1) * len(rounds[0])
    return np.stack([passes[np.argsort(np.append(position, position + lead + 0.5))] for lead in ahead])


@lru_cache(4)
def all_passes(stages: int, interleave: int, micro_batches: int) -> Ints:
    """Rows of (stage, backward, chunk, micro-batch, the row whose result it takes or NONE).

    Every row comes after the one that it takes from, and after the earlier passes of its own stage.
    """
    backward, chunk, micro = pass_table(stages, interleave, micro_batches).reshape(-1, 3).T
    stage = np.arange(len(micro)) // (len(micro) // stages)
    depth = chunk * stages + stage
    step = np.where(backward, 2 * stages * interleave - 1 - depth, depth)  # on its micro-batch's way
    row_of = np.full((2 * stages * interleave + 1, micro_batches), NONE)
    row_of[step, micro] = np.arange(len(micro))
    source, place = row_of[step - 1, micro], np.full(len(micro) + 1, NONE)
    placed = _place(source.reshape(stages, -1), np.zeros(stages, np.int64), place)
    assert placed == len(micro), "the pipeline schedule is deadlocked"
    return np.stack((stage, backward, chunk, micro, place[source]), axis=1)[np.argsort(place[:-1])]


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
