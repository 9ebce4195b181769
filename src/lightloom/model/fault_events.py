"""The one record of faults. Rates, traces, typed events and experiments all become it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Bools, Floats, Ints


class Effect(IntEnum):
    """What a fault does to its part, and what its amount means."""

    DOWN = 0  # Out of service. The amount counts the parts that go, from the one named onwards.
    WORN_OUT = 1  # The same, after a drift that telemetry can show.
    RETUNING = 2  # Dark on purpose, so routing knows at once and no timer runs.
    MUTE = 3  # Keeps its carrier but passes nothing, so only keep-alives notice.
    SLOW = 4  # The amount is the share of its rate that is left.
    LOSS = 5  # The amount is the share of packets that vanish. Keep-alives still pass.
    BIT_ERRORS = 6  # The amount is the bit error ratio before correction.
    AT_RISK = 7  # The amount is the chance of going down meanwhile, which only a simulator knows.


class FaultEvents(NamedTuple):
    """Arrays with an entry for each fault, in order of start. It is a tuple so that kernels can take it."""

    start_s: Floats  # below 0 if the fault is already there when the run begins
    end_s: Floats  # infinite if it is never repaired
    part: Ints
    effect: Ints
    amount: Floats

    @classmethod
    def of(
        cls,
        start_s: ArrayLike = (),
        end_s: ArrayLike = np.inf,
        part: ArrayLike = 0,
        effect: ArrayLike = Effect.DOWN,
        amount: ArrayLike = 1.0,
    ) -> Self:
        """The arguments are broadcast together, so a column of times and a row of parts give every pair."""
        columns = np.broadcast_arrays(start_s, end_s, part, effect, amount)
        order = np.argsort(columns[0], axis=None, kind="stable")
        types = (np.float64, np.float64, np.int64, np.int64, np.float64)
        return cls._make(
            column.ravel()[order].astype(kind, copy=False)
            for column, kind in zip(columns, types, strict=True)
        )

    @classmethod
    def joined(cls, records: Iterable["FaultEvents"]) -> Self:
        return cls.of(*map(np.concatenate, zip(*records, strict=True)))

    def where(self, chosen: Bools) -> Self:
        return self._make(np.asarray(column)[chosen] for column in self)
