"""An experiment: a fabric, its job, the faults to inject, and what must hold meanwhile."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Self

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.model.cabling import CABLE_ROLES, HOST_PORT, STORAGE_PORT, UPLINK
from lightloom.model.graph import LinkGraph
from lightloom.spec.roce import Roce, RoceSection
from lightloom.spec.section import Section, key, refusal, required
from lightloom.spec.values import ON_OFF, PATH, TEXT, UNREAD, Value, count, number, one_of, rate, size, time

SCHEMA = "lightloom.experiment/1"


class FaultKind(StrEnum):
    LINK_FLAP = "link-flap"
    BIT_ERRORS = "bit-errors"
    POWER_CYCLE = "spine-power-cycle"
    PAUSE_STORM = "pause-storm"
    BUFFER_EXHAUSTION = "buffer-exhaustion"
    INCAST = "incast"
    DEADLOCK = "pfc-deadlock"
    ATTENUATION = "attenuation"
    SILENT_DROP = "silent-drop"
    CORRUPTION = "silent-corruption"
    PULLED_PORT = "pulled-port"
    STORAGE_PATH = "storage-path"


# These live in queues, so they need packets.
PACKET_FAULTS = (FaultKind.PAUSE_STORM, FaultKind.BUFFER_EXHAUSTION, FaultKind.INCAST, FaultKind.DEADLOCK)
TIERS = ("scale_up", "scale_out")
MAX_HOSTS, MAX_FAULTS, MAX_PULSES, LONGEST_S = 1024, 64, 20_000, 6 * 3600

# The fields that apply to each kind, with their defaults.
_OWN_FIELDS: dict[FaultKind, dict[str, object]] = {
    FaultKind.LINK_FLAP: {"period_s": 5.0, "pulse_s": None},
    FaultKind.BIT_ERRORS: {"ber": 1e-3, "period_s": 1.0, "burst_s": None},
    FaultKind.POWER_CYCLE: {"carrier": False},
    FaultKind.PAUSE_STORM: {"priorities": "roce"},
    FaultKind.INCAST: {"senders": 16},
    FaultKind.ATTENUATION: {"attenuation_db": 4.0, "ramp_s": 0.0},
    FaultKind.SILENT_DROP: {"loss": 0.01},
    FaultKind.CORRUPTION: {"loss": 0.01},
    FaultKind.PULLED_PORT: {"carrier": False},
}
_USUAL_ROLES = {
    FaultKind.STORAGE_PATH: STORAGE_PORT,
    FaultKind.PAUSE_STORM: STORAGE_PORT,
    FaultKind.BUFFER_EXHAUSTION: HOST_PORT,
    FaultKind.INCAST: HOST_PORT,
}
_DELAY, _LENGTH, _PERIOD = time(0, LONGEST_S), time(1e-6, LONGEST_S), time(1e-3, LONGEST_S)


def _patterns(value: object, where: str) -> tuple[str, ...]:
    patterns = value if isinstance(value, list) else [value]
    if not all(isinstance(pattern, str) and len(pattern) < 200 for pattern in patterns):
        raise InputError(f"{where}: needs names of devices or ports, like [leaf0, 'spine*'] or leaf0:eth9.")
    return tuple(str(pattern).strip() for pattern in patterns)


def _count_or_all(value: object, where: str) -> int | None:
    return None if str(value).lower() == "all" else count(1, 10**6)(value, where)


class Selector(Section):
    """Cables of a role, with an end that matches each pattern."""

    role: str | None = key(one_of(CABLE_ROLES), None, "With no ends, the kind's usual one.")
    ends: tuple[str, ...] = key(Value(_patterns, {}), (), "Each `device` or `device:port`, with * and ?.")
    count: int | None = key(Value(_count_or_all, {}), 1, "How many of those that match, or all.")
    random: bool = key(ON_OFF, False, "Or else the first.")

    @classmethod
    def expanded(cls, content: object) -> object:
        """For short, a role, a pattern or a list of patterns."""
        if isinstance(content, str | list):
            return {"role" if content in CABLE_ROLES else "ends": content}
        return content


class Fault(Section):
    kind: FaultKind = required(one_of(FaultKind), "link-flap", "The kind of fault.")
    select: Selector = key(Selector, Selector(), "The cables that it hits.")
    start_s: float = key(_DELAY, 5.0, "When it starts.", name="at")
    length_s: float = key(_LENGTH, 60.0, "Until it is rolled back.", name="for")
    period_s: float | None = key(_PERIOD, None, "Of flaps and bursts.", name="every")
    pulse_s: float | None = key(_LENGTH, None, "How long each lasts. Else half the period.", name="down")
    burst_s: float | None = key(_LENGTH, None, "The same for bit errors.")
    ber: float = key(number(1e-15, 0.5), 0.0, "The pre-FEC BER of a burst.")
    loss: float = key(number(1e-12, 1), 0.0, "The share of packets that a silent fault takes.")
    attenuation_db: float = key(number(0, 60, "dB"), 0.0, "The light that is lost.", name="by")
    ramp_s: float = key(_DELAY, 0.0, "The time over which attenuation grows from nothing.")
    carrier: bool = key(ON_OFF, False, "The far end keeps seeing light, so only keep-alives notice.")
    priorities: str = key(one_of(["roce", "all"]), "roce", "Those that a storm pauses.")
    senders: int = key(count(2, MAX_HOSTS), 0, "Of an incast, as far as the fabric has them.")

    def checked(self) -> Self:
        own = _OWN_FIELDS.get(self.kind, {})
        known = ["kind", "select", "at", "for", *(self.declared()[name].name for name in own)]
        if foreign := self.given.difference(known):
            raise InputError(
                f": {min(foreign)!r} is not known for {self.kind}. Use one of: {', '.join(known)}."
            )
        fault = self.filled(**own)
        if not (self.select.role or self.select.ends):
            fault = replace(fault, select=replace(self.select, role=_USUAL_ROLES.get(self.kind, UPLINK)))
        if fault.period_s is None:
            return fault
        pulse_s = fault.pulse_s or fault.burst_s or fault.period_s / 2
        if pulse_s > fault.period_s:
            raise refusal("every", f"is shorter than each one lasts, {format_time(pulse_s)}.")
        if fault.length_s / fault.period_s > MAX_PULSES:
            raise refusal("every", f"repeats over {MAX_PULSES:,} times. Give a shorter 'for'.")
        return replace(fault, pulse_s=pulse_s)

    @property
    def end_s(self) -> float:
        return self.start_s + self.length_s

    def spans(self) -> list[tuple[float, float]]:
        """When it acts: each flap or burst, or else its whole length."""
        if self.period_s is None or self.pulse_s is None:
            return [(self.start_s, self.end_s)]
        pulses = int((self.end_s - self.start_s) / self.period_s - 1e-9) + 1
        starts = (self.start_s + pulse * self.period_s for pulse in range(pulses))
        return [(start, min(start + self.pulse_s, self.end_s)) for start in starts]


class Workload(Section):
    """Each iteration computes, then runs a ring all-reduce over all hosts."""

    size_bytes: float = key(size(1024, 2**42), 2.0**30, "Of the all-reduce.")
    compute_s: float = key(time(0, 3600), 1.0, "The time between two all-reduces.")


class Hypothesis(Section):
    """The keys of an experiment file that need no other file."""

    faults: tuple[Fault, ...] = required([Fault], "[{kind: link-flap}]", "The faults to inject.")
    name: str = key(TEXT, "", "Else the file's name.")
    workload: Workload = key(Workload, Workload(), "The job that runs meanwhile.")
    tolerance: float = key(number(0, 100), 0.1, "The slowdown that is steady.", name="steady_state.tolerance")
    steady_s: float | None = key(_LENGTH, None, "The longest that is steady.", name="steady_state.iteration")
    settle_s: float = key(_PERIOD, 60.0, "For the steady state to return.", name="rollback.within")
    targets: Mapping[str, object] = key(UNREAD, {}, "A section for each real target.")


class Experiment(Hypothesis):
    fabric: LinkGraph  # whose ranks are the job's hosts
    roce: Roce
    limits: Mapping[str, float]  # by probe
    unlisted: frozenset[str] = frozenset()  # probes that the file's own list leaves out, yet are added
    folder: Path = Path()  # that the file's paths are relative to
    in_cluster: bool = False  # The fabric is a part of a cluster, so many of its cables may be idle.

    @property
    def rollback_s(self) -> float:
        return max(fault.end_s for fault in self.faults)

    @property
    def end_s(self) -> float:
        return self.rollback_s + self.settle_s


class FabricSection(Section):
    """A leaf-spine. With a cluster file and only `hosts` or `tier`, a part of the cluster's network."""

    hosts: int = key(count(2, MAX_HOSTS), None, "Servers in the ring.")
    leaves: int = key(count(2, MAX_HOSTS), None, "Leaf switches, no more than the hosts.")
    spines: int = key(count(1, 128), None, "Spine switches.")
    lag: int = key(count(1, 16), None, "Cables between a leaf and a spine.")
    bytes_per_s: float = key(rate(1e6, 1e12), None, "Of each cable, one way.", name="bandwidth")
    hop_s: float = key(time(1e-9, 1e-3), None, "The delay of each cable.")
    tier: str = key(one_of(TIERS), None, "The cluster's network to test. Else scale_out.")


class ExperimentFile(Hypothesis):
    cluster: Path | None = key(PATH, None, "A cluster file, which gives the fabric, settings and workload.")
    fabric: FabricSection = key(FabricSection, FabricSection(), "The network.")
    roce: RoceSection = key(RoceSection, RoceSection(), "The switches' and NCCL's settings.")
    probes: object = key(UNREAD, None, "What is measured, and the limits. Else the faults' usual probes.")
    version: str | None = key(one_of([SCHEMA]), None, "Pins the file to this format.", name="schema")

    def checked(self) -> Self:
        if not 0 < len(self.faults) <= MAX_FAULTS:
            raise refusal("faults", f"needs a list of 1 to {MAX_FAULTS} faults, like [{{kind: link-flap}}].")
        if not isinstance(self.targets or {}, Mapping):
            raise refusal("targets", "needs a section for each target, like {lab: {...}}.")
        return self
