"""The reactive policy's goodput in closed form, for searches that cannot wait for a campaign."""

import math
from typing import NamedTuple

import numpy as np

from lightloom.model.faults import Inventory
from lightloom.sim.campaign.domains import spares_per_pool
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.routine import routine_goodput
from lightloom.sim.campaign.simulate import new_trial
from lightloom.sim.campaign.sources import RatedSource
from lightloom.spec.faults import WINDOW, FaultSettings, LaserSettings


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
        uncovered_per_s, covered_per_s = _laser_faults_per_s(sources.lasers, faults.lasers)
        rate += uncovered_per_s * (faults.lasers.empty_pool == WINDOW)
        stalled += covered_per_s * faults.lasers.cold_switch_s
        slowdown = sources.lasers.parts.slowdown[0] if sources.lasers.parts.slowdown else 0.0
        kept /= 1 - slowdown * math.expm1(-uncovered_per_s * sources.lasers.reliability.repair.mean_s)
    short, shares = trial.spares.shortfall()
    kept *= max(1 - float(recovery.missing(short) @ shares), 0.0) * math.exp(-stalled)
    kept *= recovery.goodput(rate, trial.span_s) * routine_goodput(
        sources.servers, faults, recovery.checkpoint
    )
    return GoodputEstimate(kept, trial.spares.count)


def _laser_faults_per_s(rated: RatedSource, lasers: LaserSettings) -> tuple[float, float]:
    """Those that find too few spares in their pool, and those that find enough."""
    parts, spares = rated.parts, spares_per_pool(rated.parts, lasers)
    mean = parts.per_domain * rated.reliability.down_share()
    in_use = np.cumprod([math.exp(-mean), *(mean / np.arange(1, spares))])  # Poisson, from none
    uncovered = covered = 0.0
    for cause in rated.causes:
        per_s = rated.failures_per_s * cause.share / cause.size
        enough = float(in_use[: max(spares - min(cause.size, parts.per_domain) + 1, 0)].sum())
        uncovered, covered = uncovered + per_s * max(1 - enough, 0.0), covered + per_s * enough
    return uncovered, covered
