"""How a run is played, apart from its network and traffic."""

import math
from dataclasses import dataclass, field, replace

from lightloom.sim.timers.links import believe
from lightloom.sim.timers.transport import outage_limit_s
from lightloom.spec.roce import Roce

TIMER_KEYS = (  # of a `roce:` section, those that the flow simulator feels
    *("link.hold_down", "link.hold_up", "nccl.timeout", "nccl.retries", "nccl.collective_timeout"),
    *(f"routing.{key}" for key in ("repair", "converge", "rejoin", "bfd", "bgp_hold", "lacp")),
    *(f"damping.{key}" for key in ("enabled", "penalty", "suppress", "reuse", "half_life", "max_suppress")),
)


def rerouting_after(roce: Roce, delay_s: float) -> Roce:
    """Timers under which routing learns of every change after one delay, and the waits that were stated."""
    rejoin_s = roce.rejoin_s if "routing.rejoin" in roce.given else 0.0
    return replace(roce, hold_down_s=0.0, repair_s=delay_s, converge_s=delay_s, rejoin_s=rejoin_s)


def timeout_s(roce: Roce) -> float:
    """The longest that a flow can be without a path and still arrive."""
    return min(outage_limit_s(roce), roce.collective_timeout_s)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    barriers: bool = False  # a stage waits for all ranks, not only for the two ends of each flow
    by_bytes: bool = False  # flows share a link in proportion to their sizes, not equally
    routing: str = "ecmp"
    seed: int = 0
    timers: Roce = field(default_factory=Roce)  # they decide when routing avoids a link, and returns to it
    timeout_s: float = timeout_s(Roce())  # without a path
    retry_s: float = 0.0  # A flow that lost its path goes on only a multiple of this later, or at once if 0.
    tolerance: float = 1e-4  # of each rate, relative to the max-min fair one
    sampled: bool = False  # keep each link's load over time

    @property
    def reroute_s(self) -> float:
        """From a link's going dark until every switch avoids it."""
        return believe(self.timers, [(0.0, math.inf)], [], [], to_host=False).everywhere[0][0]
