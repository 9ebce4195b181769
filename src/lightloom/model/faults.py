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
