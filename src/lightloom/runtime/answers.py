"""Seeded inputs, and the outputs that they are owed, from the collectives' definitions alone.

Rank r's element i is scale[r] * noise[i] + offset[r], modulo 2^32. So any rank can work out any other's
input, or the sum of all, at the cost of one vector, and a misplaced element almost surely differs.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightloom.runtime.script import Transfers

ITEM_BYTES = 4
Words = NDArray[np.int32]


class Answers:
    def __init__(self, seed: Sequence[int], rank: int, ranks: int) -> None:
        self._random, self._rank, self._ranks = np.random.default_rng(seed), rank, ranks
        self._scale, self._offset = self._noise(ranks) | 1, self._noise(ranks)

    def of_collective(self, collective: str, size_bytes: float, root: int) -> tuple[Words, Words]:
        """The rank's input, and its right output."""
        rank, ranks = self._rank, self._ranks
        blocks = ranks if collective in ("all-gather", "reduce-scatter", "all-to-all") else 1
        noise = self._noise(blocks * math.ceil(size_bytes / ITEM_BYTES / blocks)).reshape(blocks, -1)
        given = self._of(rank, noise[0] if collective == "all-gather" else noise.ravel())
        match collective:
            case "all-reduce" | "reduce-scatter":
                scale, offset = self._scale.sum(dtype=np.int32), self._offset.sum(dtype=np.int32)
                return given, scale * noise[rank % blocks] + offset
            case "all-gather" | "all-to-all":
                block = noise[rank if collective == "all-to-all" else 0]
                return given, np.concatenate([self._of(sender, block) for sender in range(ranks)])
        return given, self._of(root if collective == "broadcast" else (rank - 1) % ranks, noise[0])

    def of_step(self, moved: Transfers) -> tuple[Words, Words]:
        """What the rank sends in a step of bare transfers, and what it is to receive."""
        noise = self._noise(int(moved.elements.max(initial=0)))

        def joined(own: NDArray[np.bool_]) -> Words:
            chosen = zip(*(column[own] for column in moved), strict=True)
            return np.concatenate([noise[:0], *(self._of(v, self._of(u, noise[:n])) for u, v, n in chosen)])

        return joined(moved.src == self._rank), joined(moved.dst == self._rank)

    def _of(self, rank: int, noise: Words) -> Words:
        return self._scale[rank] * noise + self._offset[rank]

    def _noise(self, count: int) -> Words:
        return self._random.integers(-(2**31), 2**31, count, np.int32)
