"""The one-forward-one-backward pipeline schedule, with or without interleaving."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel


class Pass(NamedTuple):
    backward: bool
    chunk: int
    micro_batch: int


def pass_order(stage: int, stages: int, interleave: int, micro_batches: int) -> list[Pass]:
    """The passes of one stage, in the order that it runs them."""
    rows = pass_table(stages, interleave, micro_batches)[stage].tolist()
    return [Pass(bool(backward), chunk, micro) for backward, chunk, micro in rows]


@lru_cache(4)
def pass_table(stages: int, interleave: int, micro_batches: int) -> Ints:
    """[stage, position] -> (backward, chunk, micro-batch)."""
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


def finish_times(start_s: Floats, busy_s: Floats, arrive_s: Floats, micro_batches: int) -> Floats:
    """When each stage ends its last pass, if it may begin at `start_s`.

    By [stage, backward, chunk], a pass keeps its stage for `busy_s`, and its result reaches the next
    stage `arrive_s` after it began.
    """
    stages, _, interleave = busy_s.shape
    arrived_s = np.full((2 * stages * interleave + 1, micro_batches), np.nan)
    arrived_s[0] = 0.0
    clock_s, done = start_s.copy(), np.zeros(stages, np.int64)
    table = pass_table(stages, interleave, micro_batches)
    _play(table, busy_s, arrive_s, arrived_s, clock_s, done)
    assert (done == table.shape[1]).all(), "the pipeline schedule is deadlocked"
    return clock_s


@kernel
def _play(
    table: Ints, busy_s: Floats, arrive_s: Floats, arrived_s: Floats, clock_s: Floats, done: Ints
) -> None:
    """Row i of `arrived_s` is for a micro-batch's i-th pass, and is NaN until the one before has run."""
    stages, moved = len(table), True
    while moved:
        moved = False
        for stage in range(stages):
            while done[stage] < table.shape[1]:
                row = table[stage, done[stage]]
                backward, chunk, micro = row[0], row[1], row[2]
                depth = chunk * stages + stage
                step = len(arrived_s) - 2 - depth if backward else depth
                if math.isnan(arrived_s[step, micro]):
                    break
                begin_s = max(clock_s[stage], arrived_s[step, micro])
                clock_s[stage] = begin_s + busy_s[stage, backward, chunk]
                arrived_s[step + 1, micro] = begin_s + arrive_s[stage, backward, chunk]
                done[stage] += 1
                moved = True
