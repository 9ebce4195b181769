"""The one record of faults. Rates, traces, typed events and experiments all become it."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Bools, Floats, Ints

Row = tuple[float, float, int, int, float]  # one fault, with the fields of FaultEvents


class Effect(IntEnum):
    """What a fault does to its part, and what its amount means."""

    DOWN = 0  # Out of service. The amount counts the parts that go, from the one named onwards.
    WORN_OUT = 1  # The same, after a drift that telemetry can show.
    RETUNING = 2  # Dark on purpose, so routing knows at once and no timer runs.
    MUTE = 3  # Keeps its carrier but passes nothing, so only keep-alives notice.
    SLOW = 4  # The amount is the share of its rate that is left.
    LOSS = 5  # The amount is the share of packets that vanish. Keep-alives still pass.
    BIT_ERRORS = 6  # The amount is the bit error ratio before correction.
    AT_RISK = 7  # The amount is the chance of going down in each interval, which only a simulator knows.


class Marker(NamedTuple):
    """A moment that a report points out."""

    time_s: float
    label: str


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
        table = np.empty((5, *np.broadcast(start_s, end_s, part, effect, amount).shape))
        table[0], table[1], table[2], table[3], table[4] = start_s, end_s, part, effect, amount
        table = table.reshape(5, -1)
        starts, ends, parts, effects, amounts = table.take(table[0].argsort(kind="stable"), axis=1)
        return cls(starts, ends, parts.astype(np.int64), effects.astype(np.int64), amounts)

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        return cls.of(*zip(*rows, strict=True))

    @classmethod
    def joined(cls, records: Iterable["FaultEvents"]) -> Self:
        return cls.of(*map(np.concatenate, zip(*records, strict=True)))

    def rows(self) -> Iterator[Row]:
        return zip(*(np.asarray(column).tolist() for column in self), strict=True)

    def spans(self, effect: Effect) -> dict[int, list[tuple[float, float]]]:
        """By part, the start and end of each fault that has this effect."""
        spans: dict[int, list[tuple[float, float]]] = {}
        for start_s, end_s, part, _, _ in self.having(effect).rows():
            spans.setdefault(part, []).append((start_s, end_s))
        return spans

    def having(self, effect: Effect) -> Self:
        return self.where(self.effect == effect)

    def at(self, time_s: float) -> Self:
        """The faults that are in force then."""
        return self.where((self.start_s <= time_s) & (time_s < self.end_s))

    def where(self, chosen: Bools | Ints) -> Self:
        return type(self)._make(np.asarray(column)[chosen] for column in self)


NO_FAULTS = FaultEvents.of()
