"""Link flaps in a campaign. The timers that chaos experiments test decide what each does to the job."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.health.faults import Stream, draw_faults
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign.job import EVENT_COLUMNS, INTERRUPTS, STALL, TIME
from lightloom.sim.timers.transport import Retry, flap_retry
from lightloom.spec.catalogue.parts import COPPER
from lightloom.spec.catalogue.reliability import DAY_S, Reliability, Repair
from lightloom.spec.faults import FROM_FILE, FaultSettings
from lightloom.spec.roce import Roce

_SIGMA = 0.87  # an assumption: 95% of flaps last within a factor of 5.5 of the median
_GRAIN = 0.005  # lengths this near, in their logarithm, share one verdict
_PILOT_FLAPS = 20_000


@dataclass(frozen=True)
class FlapSource:
    parts: Parts
    reliability: Reliability
    roce: Roce

    @property
    def per_s(self) -> float:
        return self.parts.count / self.reliability.mtbf_s

    def events(self, seed: int, run: int, span_s: float) -> Floats:
        """A flap that the job survives stalls it. Any other interrupts it, once the last retry has failed."""
        flaps = draw_faults(
            Stream(seed, run, f"{self.parts.name} flaps"), self.parts.count, self.reliability, span_s
        )
        grains, which = np.unique(np.round(np.log(flaps.end_s - flaps.start_s) / _GRAIN), return_inverse=True)
        to_host = not self.parts.slowdown
        way_round = not to_host or self.roce.nic_ports > 1
        fates = np.array([_fate(self.roce, grain, way_round, to_host) for grain in grains.tolist()])
        survived, stall_s = fates.reshape(-1, 2)[which].T
        rows = np.zeros((len(which), EVENT_COLUMNS))
        rows[:, TIME], rows[:, INTERRUPTS], rows[:, STALL] = flaps.start_s, 1 - survived, stall_s * survived
        return rows[flaps.start_s >= 0]

    @cached_property
    def interruptions_per_s(self) -> float:
        span_s = _PILOT_FLAPS / self.per_s
        return float(self.events(0, 2**31, span_s)[:, INTERRUPTS].sum()) / span_s


def flapping_links(inventory: Inventory, settings: FaultSettings) -> Iterator[FlapSource]:
    if flaps := settings.flaps:
        lasts = Repair(
            median_s=flaps.lasts_s, mean_s=flaps.lasts_s * math.exp(_SIGMA**2 / 2), source=FROM_FILE
        )
        reliability = Reliability(mtbf_s=flaps.every_s, source=FROM_FILE, repair=lasts)
        optical = (p for p in inventory.parts if p.kind == "link" and p.technology != COPPER and p.count)
        yield from (FlapSource(parts, reliability, settings.roce) for parts in optical)


def under_timers(parts: Parts, roce: Roce) -> Parts:
    """A fault that has a way round still interrupts the job, if NCCL gives up before routing finds it."""
    rerouted = parts.kind in ("link", "switch") and parts.slowdown
    too_slow = rerouted and not flap_retry(roce, DAY_S, way_round=True, to_host=False).survived
    return replace(parts, interrupts=True) if too_slow else parts


@cache
def _fate(roce: Roce, grain: float, way_round: bool, to_host: bool) -> Retry:
    return flap_retry(roce, math.exp(grain * _GRAIN), way_round=way_round, to_host=to_host)
