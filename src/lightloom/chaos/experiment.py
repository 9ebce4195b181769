"""An experiment: a fabric, its job, the faults to inject, and what must hold meanwhile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lightloom.model.cabling import LeafSpine
from lightloom.model.roce import Roce

SCHEMA = "lightloom.experiment/1"
FAULT_KINDS = (
    LINK_FLAP := "link-flap",
    BIT_ERRORS := "bit-errors",
    POWER_CYCLE := "spine-power-cycle",
    PAUSE_STORM := "pause-storm",
    BUFFER_EXHAUSTION := "buffer-exhaustion",
    DEADLOCK := "pfc-deadlock",
    ATTENUATION := "attenuation",
    SILENT_DROP := "silent-drop",
    CORRUPTION := "silent-corruption",
    PULLED_PORT := "pulled-port",
    STORAGE_PATH := "storage-path",
)
PACKET_FAULTS = (PAUSE_STORM, BUFFER_EXHAUSTION, DEADLOCK)  # these live in queues, so need packets


@dataclass(frozen=True, slots=True, kw_only=True)
class Selector:
    """Cables of a role, with an end that matches each pattern. A pattern is `device` or `device:port`."""

    role: str | None = None
    ends: tuple[str, ...] = ()  # with * and ? as wildcards
    count: int | None = 1  # None is all that match
    random: bool = False  # or else the first


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    kind: str
    select: Selector
    start_s: float
    end_s: float  # when it is rolled back
    period_s: float | None = None  # of flaps and bursts
    pulse_s: float | None = None  # how long each lasts
    ber: float = 0.0
    loss: float = 0.0  # the share of packets that a silent fault takes
    attenuation_db: float = 0.0
    ramp_s: float = 0.0  # over which attenuation grows from nothing
    carrier: bool = False  # the far end keeps seeing light, so only keep-alives notice

    def spans(self) -> list[tuple[float, float]]:
        """When it acts: each flap or burst, or else its whole length."""
        if self.period_s is None or self.pulse_s is None:
            return [(self.start_s, self.end_s)]
        pulses = int((self.end_s - self.start_s) / self.period_s - 1e-9) + 1
        starts = (self.start_s + pulse * self.period_s for pulse in range(pulses))
        return [(start, min(start + self.pulse_s, self.end_s)) for start in starts]


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """Each iteration computes, then runs a ring all-reduce over all hosts."""

    size_bytes: float = 2.0**30
    compute_s: float = 1.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Experiment:
    name: str
    fabric: LeafSpine
    roce: Roce
    workload: Workload
    faults: tuple[Fault, ...]
    limits: Mapping[str, float]  # by probe
    tolerance: float = 0.1  # an iteration this much longer than a healthy one is still steady
    steady_s: float | None = None  # the longest that a steady iteration may take, if the file says
    settle_s: float = 60.0  # after the last rollback, the steady state must return within this time
    targets: Mapping[str, object] = field(default_factory=dict)  # each real target's own section, unread
    folder: Path = Path()  # that the file's paths are relative to

    @property
    def rollback_s(self) -> float:
        return max(fault.end_s for fault in self.faults)

    @property
    def end_s(self) -> float:
        return self.rollback_s + self.settle_s
