"""How consecutive ranks fill the blocks of a level, such as domains or pods."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.iteration import Group


@dataclass(frozen=True, eq=False)
class Packing:
    """Each `period` ranks start a new block, and are shared out evenly in whole runs of `unit` ranks.

    `spans` are the sizes of the runs that a job would like to keep whole, rising to all its ranks.
    """

    spans: tuple[int, ...]
    unit: int
    capacity: int  # the most ranks that a block could take
    edges: Ints  # the first rank of each block of one period, and then the period

    @classmethod
    def singly(cls, spans: tuple[int, ...]) -> Self:
        """Each rank is a block of its own."""
        return cls(spans, 1, 1, np.arange(2))

    def grouped(self, blocks: int) -> Self:
        """The packing whose blocks each hold up to so many of these."""
        room = blocks * self.capacity
        unit = max(span for span in self.spans if span <= room)
        period = min((span for span in self.spans if span > unit), default=unit)
        capacity = min(room // unit * unit, period)
        if unit >= self.period:
            pieces, blocks = np.arange(0, period + 1, unit), capacity // unit
        else:
            pieces = self.edges
        count = -(-(len(pieces) - 1) // blocks)
        return type(self)(
            self.spans, unit, capacity, pieces[-(-np.arange(count + 1) * (len(pieces) - 1) // count)]
        )

    @property
    def period(self) -> int:
        return int(self.edges[-1])

    @property
    def blocks(self) -> int:
        return self.spans[-1] // self.period * (len(self.edges) - 1)

    @cached_property
    def sizes(self) -> Counter[int]:
        """How many blocks there are with each number of ranks."""
        sizes, counts = np.unique(np.diff(self.edges), return_counts=True)
        return Counter(
            dict(zip(sizes.tolist(), (counts * (self.spans[-1] // self.period)).tolist(), strict=True))
        )

    @property
    def size(self) -> int:
        """The ranks of the fullest block."""
        return max(self.sizes)

    def block_of(self, ranks: Ints | int) -> Ints:
        periods, offset = np.divmod(ranks, self.period)
        return periods * (len(self.edges) - 1) + np.searchsorted(self.edges, offset, side="right") - 1

    def members(self, group: Group, *, fewest: bool = False) -> int:
        """Of one set of the group, in the fullest block or the emptiest."""
        runs = (min if fewest else max)(self.sizes) // self.unit
        return group.between(1, self.unit).size * min(runs, group.between(self.unit, self.period).size)

    def of_blocks(self, group: Group) -> Group:
        """The blocks that each set of the group touches, as a group of blocks."""
        return _of_blocks(group, self.unit, self.period, len(self.edges) - 1, self.spans[-1])


@lru_cache(2**14)
def _of_blocks(group: Group, unit: int, period: int, count: int, ranks: int) -> Group:
    split = [(count, 1)] * (group.between(unit, period).size > 1)
    outer = group.between(period, ranks).axes
    return Group.of("", *split, *((size, stride // period * count) for size, stride in outer))
