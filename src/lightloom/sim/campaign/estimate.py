"""The reactive policy's goodput in closed form, for searches that cannot wait for a campaign."""

import math
from typing import NamedTuple

from lightloom.model.faults import Inventory
from lightloom.sim.campaign.job import best_interval_s
from lightloom.sim.campaign.simulate import new_trial
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.faults import Checkpoint, FaultSettings


class GoodputEstimate(NamedTuple):
    goodput: float
    spare_servers: int


def estimate_goodput(
    inventory: Inventory, checkpoint: Checkpoint, faults: FaultSettings, *, days: float
) -> GoodputEstimate:
    trial = new_trial(inventory, checkpoint, faults, days=days, runs=1, seed=0)
    rate = trial.sources.interruptions_per_s()
    interval_s = checkpoint.interval_s or best_interval_s(rate, checkpoint.write_s, days * DAY_S)
    cycle_s = interval_s + checkpoint.write_s
    kept = interval_s / cycle_s
    if rate:
        kept = (
            rate
            * interval_s
            * math.exp(-rate * (checkpoint.restart_s + cycle_s))
            / -math.expm1(-rate * cycle_s)
        )
    for rated in trial.sources.rated:
        if slowdown := rated.parts.slowdown:
            degraded = -math.expm1(-rated.parts.count * rated.reliability.down_share())
            kept *= 1 - degraded * slowdown[0] / (1 + slowdown[0])
    return GoodputEstimate(kept, trial.spare_servers)
