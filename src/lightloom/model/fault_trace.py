"""Faults that a real cluster met."""

from dataclasses import dataclass

from lightloom.base.arrays import Floats, Ints
from lightloom.spec.catalogue.reliability import KINDS


@dataclass(frozen=True, eq=False, kw_only=True)
class FaultTrace:
    """Outages of servers. Those of one server never overlap."""

    servers: int  # with those that never failed, which take the highest numbers
    span_s: float
    start_s: Floats  # from the start of the recording
    end_s: Floats
    server: Ints
    kind: Ints  # of the part that took the server out, as an index into KINDS
    notes: tuple[str, ...] = ()  # what the reader did about the file's irregularities

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(kind for index, kind in enumerate(KINDS) if index in self.kind)
