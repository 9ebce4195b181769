"""The reactive policy's goodput in closed form, for searches that cannot wait for a campaign."""

import math
from typing import NamedTuple

import numpy as np

from lightloom.model.faults import Inventory
from lightloom.sim.campaign.pools import deployed_design, laser_losses
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.routine import routine_goodput
from lightloom.sim.campaign.simulate import new_trial
from lightloom.spec.faults import FaultSettings


class GoodputEstimate(NamedTuple):
    goodput: float
    spare_servers: int


def estimate_goodput(
    inventory: Inventory, recovery: Recovery, faults: FaultSettings, *, days: float
) -> GoodputEstimate:
    """It leaves out microrings, and a second lost link or switch in one domain."""
    trial = new_trial(inventory, recovery, faults, days=days, runs=1, seed=0)
    sources, rate = trial.sources, trial.sources.interruptions_per_s()
    stalled = sum(links.stalled_share for links in sources.flapping)
    kept = math.prod(1 - rated.slowed_share for rated in sources.rated)
    if sources.lasers:
        design = deployed_design(sources.lasers.parts, faults.lasers)
        lost = laser_losses(design, np.array([design.spares]), sources.lasers, faults.lasers)
        rate += float(lost.interruptions_per_s[0])
        stalled += float(lost.stalled_share[0])
        kept /= 1 + float(lost.slowdown[0])
    short, shares = trial.spares.shortfall()
    kept *= max(1 - float(recovery.missing(short) @ shares), 0.0) * math.exp(-stalled)
    kept *= recovery.goodput(rate, trial.span_s) * routine_goodput(
        sources.servers, faults, recovery.checkpoint
    )
    return GoodputEstimate(kept, trial.spares.count)
