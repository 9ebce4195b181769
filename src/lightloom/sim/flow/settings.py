"""How a run is played, apart from its network and traffic."""

import math
from dataclasses import dataclass

from lightloom.model.roce import Roce
from lightloom.sim.timers.links import believe
from lightloom.sim.timers.transport import outage_limit_s

TIMER_KEYS = (  # of a `roce:` section, those that the two functions below depend on
    *("link.hold_down", "routing.repair", "routing.converge", "routing.bfd", "routing.bgp_hold"),
    *("nccl.timeout", "nccl.retries", "nccl.collective_timeout"),
)


def reroute_s(roce: Roce) -> float:
    """From a link's going dark until every switch avoids it."""
    return believe(roce, [(0.0, math.inf)], [], [], to_host=False).everywhere[0][0]


def timeout_s(roce: Roce) -> float:
    """The longest that a flow can be without a path and still arrive."""
    return min(outage_limit_s(roce), roce.collective_timeout_s)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    barriers: bool = False  # a stage waits for all ranks, not only for the two ends of each flow
    by_bytes: bool = False  # flows share a link in proportion to their sizes, not equally
    routing: str = "ecmp"
    seed: int = 0
    reroute_s: float = reroute_s(Roce())  # from a change of a link until routing knows of it
    timeout_s: float = timeout_s(Roce())  # without a path
    tolerance: float = 1e-4  # of each rate, relative to the max-min fair one
    sampled: bool = False  # keep each link's load over time
