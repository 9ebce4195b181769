"""What can fail, what that does to the job, and the `faults:` section of a cluster file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lightloom.model.roce import Roce
from lightloom.spec.catalogue.reliability import DAY_S, Reliability, Repair, catalogue_reliability

WINDOW, DARK_CHANNELS = LOSS_MODELS = ("window", "dark-channels")
CHEAPEST, REROUTE = REMEDIES = ("cheapest", "reroute")
PREDICTORS = ("telemetry", "clairvoyant", "random", "inverted", "frozen", "absent", "nan")
FROM_FILE = "the cluster file"


@dataclass(frozen=True, slots=True)
class Checkpoint:
    write_s: float
    restart_s: float  # detection included
    interval_s: float | None = None  # without the write; None is the optimum


@dataclass(frozen=True, slots=True)
class Parts:
    """Like units, spread evenly over `domains`. The job goes at the pace of its worst domain.

    With k units of a domain down, an iteration is longer by the share `slowdown[k - 1]`. With more down
    than `slowdown` covers, the domain is cut off: the job is interrupted, and `servers_lost` servers need
    spares until the repair. For lasers a domain is a pool, and k counts the channels left dark.
    """

    name: str  # parts of one name meet the same random faults in every fabric
    kind: str
    count: int
    technology: str = ""
    domains: int = 1
    slowdown: tuple[float, ...] = ()
    servers_lost: int = 1
    interrupts: bool = False  # even a fault that is routed round restarts the job

    @property
    def per_domain(self) -> int:
        return -(-self.count // self.domains)


@dataclass(frozen=True, slots=True)
class Bursts:
    """A GPU's usual stretch of compute, and the wait for the optical collective that follows it."""

    compute_s: float
    wait_s: float
    gpu_w: float  # while it computes


@dataclass(frozen=True, slots=True)
class Inventory:
    servers: int  # that the job runs on
    spare_servers: int | None = None  # None is what the repair times require
    parts: tuple[Parts, ...] = ()
    bursts: Bursts | None = None  # None if no optics sit beside the GPUs


@dataclass(frozen=True, slots=True)
class Assumption:
    name: str
    value: str
    source: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceSource:
    path: Path
    servers: int  # in the cluster that was recorded, with those that never failed
    span_s: float | None = None  # of the recording; None is up to its last event


@dataclass(frozen=True, slots=True, kw_only=True)
class Flaps:
    every_s: float  # on one optical link
    lasts_s: float  # the median


@dataclass(frozen=True, slots=True, kw_only=True)
class LaserSettings:
    spare_share: float = 1 / 16  # spare lasers for each working one
    enclosure: int = 8  # lasers that share one
    cooling_path: int = 32
    power_feed: int = 64
    common_share: float = 0.05  # of failed lasers, those that something shared took down
    warned_share: float = 0.5  # of lone failures, those that drift first
    warning_s: float = DAY_S
    cold_switch_s: float = 15.0  # the job stalls while a spare starts and the link locks
    warm_switch_s: float = 5.7  # the link's lock alone
    empty_pool: str = WINDOW


@dataclass(frozen=True, slots=True, kw_only=True)
class RingSettings:
    """Microrings that each GPU's heat can push out of lock."""

    tracker_k_per_s: float | None = None  # how fast the feedback loop follows; None is the usual ring's
    jitter_s: float = 1e-3  # how far the job's phases stray from their schedule


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """What predictive control may spend. Shares are of the working lasers, or of the spares."""

    retire_share_per_day: float = 0.005
    move_share_per_day: float = 0.02
    warm_share: float = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class FaultSettings:
    mtbf_s: Mapping[str, float] | None = None  # if given, no other kind fails by a rate
    scale: Mapping[str, float] = field(default_factory=dict)
    repair_s: Mapping[str, float] = field(default_factory=dict)
    trace: TraceSource | None = None
    remedy: str = CHEAPEST  # for a fault that the job could route round
    lasers: LaserSettings = LaserSettings()
    rings: RingSettings | None = None
    budget: Budget = Budget()
    predictor: str = "telemetry"
    flaps: Flaps | None = None
    roce: Roce = field(default_factory=Roce)  # its timers decide what a flap or a reroute does to the job

    def reliability(self, parts: Parts) -> Reliability | None:
        """The catalogue's figures with these settings applied, or None if the parts do not fail."""
        kind, scale = parts.kind, self.scale.get(parts.kind, 1.0)
        if not scale or not parts.count or (self.mtbf_s is not None and kind not in self.mtbf_s):
            return None
        found = catalogue_reliability(kind, parts.technology)
        if self.mtbf_s is not None:
            found = replace(found, mtbf_s=self.mtbf_s[kind], source=FROM_FILE)
        if scale != 1:
            source = f"faults.scale multiplies by {scale:,g} this rate: {found.source}"
            found = replace(found, mtbf_s=found.mtbf_s / scale, source=source)
        if kind in self.repair_s:
            mean_s = self.repair_s[kind]
            median_s = mean_s * found.repair.median_s / found.repair.mean_s
            found = replace(found, repair=Repair(median_s=median_s, mean_s=mean_s, source=FROM_FILE))
        return found
