"""A collective chunk by chunk: what each rank reads, sends and adds."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Round:
    """Moves that all read their data as it was when the round began. Copies land first, then sums.

    Move i takes `count[i]` chunks from `src_slot[i]` on rank `src[i]` to `dst_slot[i]` on rank `dst[i]`.
    """

    src: Ints
    src_slot: Ints
    dst: Ints
    dst_slot: Ints
    count: Ints
    adds: Bools  # to what the destination holds, rather than replacing it

    @classmethod
    def of(
        cls,
        src: ArrayLike,
        src_slot: ArrayLike,
        dst: ArrayLike,
        dst_slot: ArrayLike,
        count: ArrayLike = 1,
        adds: ArrayLike = False,
    ) -> Self:
        """Build from arguments that broadcast."""
        *places, sums = np.broadcast_arrays(src, src_slot, dst, dst_slot, count, adds)
        a, b, c, d, e = (place.astype(np.int32).ravel() for place in places)
        return cls(a, b, c, d, e, sums.astype(np.bool_).ravel())

    @classmethod
    def joined(cls, rounds: Iterable["Round"]) -> Self:
        """All the moves of `rounds` at once."""
        parts = list(rounds)
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    @property
    def is_local(self) -> bool:
        return bool((self.src == self.dst).all())


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    """Every rank has the same row of slots, one chunk each: input, output, then scratch.

    Input and output are `chunks` slots each, and are the same slots when `in_place`. An all-gather's input
    and a reduce-scatter's output are only the rank's own block of those slots.
    The rounds that are not local are the schedule's steps, in order.
    """

    chunks: int  # equal pieces of the collective's size
    rounds: tuple[Round, ...]
    in_place: bool = True
    scratch: int = 0
    root: int = 0  # of a broadcast

    @property
    def output_slot(self) -> int:
        return 0 if self.in_place else self.chunks

    @property
    def scratch_slot(self) -> int:
        return self.output_slot + self.chunks

    @property
    def slots(self) -> int:
        return self.scratch_slot + self.scratch

    def to_dict(self) -> dict[str, Any]:
        rounds = [{name: column.tolist() for name, column in vars(moves).items()} for moves in self.rounds]
        return vars(self) | {"rounds": rounds}
