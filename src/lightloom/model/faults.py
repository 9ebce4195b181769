"""What can fail, and what that does to the job."""

from dataclasses import dataclass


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
    size: float = 1.0  # of a unit, over that of the one whose rate the catalogue gives

    @property
    def per_domain(self) -> int:
        return -(-self.count // self.domains)


@dataclass(frozen=True, slots=True)
class Bursts:
    """A GPU's usual stretch of compute, and the wait for the optical collective that follows it."""

    compute_s: float
    wait_s: float
    gpu_w: float  # while it computes


@dataclass(frozen=True, slots=True, kw_only=True)
class Seating:
    """How a job's servers sit in scale-up domains. Every number counts servers."""

    filled: tuple[int, ...]  # the job's own in each of its domains, in whole groups
    places: int  # that a domain is built for
    group: int  # that must share a domain, in whole blocks
    block: int = 1  # that one dead server takes out of use
    shrinks: bool = False  # a group goes on with the blocks that it has left


@dataclass(frozen=True, slots=True)
class Inventory:
    servers: int  # that the job runs on
    spare_servers: int | None = None  # None is what the repair times require
    parts: tuple[Parts, ...] = ()
    bursts: Bursts | None = None  # None if no optics sit beside the GPUs
    seating: Seating | None = None  # None if any spare can replace any server
    server_gpus: int = 8
