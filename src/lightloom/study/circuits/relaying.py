"""What a plan costs the GPUs that pass on other GPUs' data."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lightloom.model.plan import Plan
from lightloom.network.levels.level import Level
from lightloom.sim.analytic.placed import Cost


def with_forwarding(cost: Cost, level: Level) -> Cost:
    """Add it to a cost that so far has only the time on the links."""
    if level.below or cost.plan is None:
        return cost
    forwarding_s = float(
        np.mean([level.forwarding_s(*_relayed(plan)) for plan in cost.samples or [cost.plan]])
    )
    return replace(cost, seconds=cost.seconds + forwarding_s, forwarding_s=forwarding_s)


@lru_cache(1024)
def _relayed(plan: Plan) -> tuple[int, float]:
    """The relays on each phase's longest route, and the bytes that a node passes on, on average."""
    relays, relayed_bytes = 0, 0.0
    uses = zip(plan.schedule.steps, plan.phases, strict=True)
    for (step, routes, share, hops), times in Counter(
        (step, p.routes, p.share, p.hops) for step, phases in uses for p in phases if p.hops > 1
    ).items():
        src, dst, size_bytes = step.transfers(np.lcm(routes.period, step.period).item())
        pairs = (
            routes.path[routes.start[:-1]].astype(np.int64) * step.nodes + routes.path[routes.start[1:] - 1]
        )
        sizes = size_bytes[np.searchsorted(src * step.nodes + dst, pairs)] * routes.split
        relays += times * (hops - 1)
        relayed_bytes += times * share * float(sizes @ (np.diff(routes.start) - 2)) / routes.period
    return relays, relayed_bytes
