"""Link flaps in a campaign. The timers that chaos experiments test decide what each does to the job."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.health.faults import Stream, draw_faults
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign.events import INTERRUPTS, STALL, rows_at
from lightloom.sim.timers.transport import flap_retry
from lightloom.spec.catalogue.reliability import DAY_S, FLAPS, Reliability, Repair
from lightloom.spec.faults import FROM_FILE, FaultSettings, Flaps
from lightloom.spec.roce import Roce

_SIGMA = 0.87  # an assumption: 95% of flaps last within a factor of 5.5 of the median
_SIGMAS = np.linspace(-5, 5, 501)  # A flap meets the fate of the nearest of these lengths.
_EDGES = (_SIGMAS[1:] + _SIGMAS[:-1]) / 2
_CHANCES = np.exp(-(_SIGMAS**2) / 2) / np.exp(-(_SIGMAS**2) / 2).sum()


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
        sigmas = np.log((flaps.end_s - flaps.start_s) / self.reliability.repair.median_s) / _SIGMA
        survived, stall_s = self._fates[:, np.searchsorted(_EDGES, sigmas)]
        rows = rows_at(flaps.start_s, STALL, stall_s * survived)
        rows[:, INTERRUPTS] = 1 - survived
        return rows[flaps.start_s >= 0]

    @property
    def interruptions_per_s(self) -> float:
        return self.per_s * float((1 - self._fates[0]) @ _CHANCES)

    @property
    def stalled_share(self) -> float:
        return self.per_s * float(self._fates.prod(axis=0) @ _CHANCES)

    @cached_property
    def _fates(self) -> Floats:
        to_host = not self.parts.slowdown
        way_round = not to_host or self.roce.nic_ports > 1
        return _fates_by_length(self.roce, self.reliability.repair.median_s, way_round, to_host)


def flapping_links(inventory: Inventory, settings: FaultSettings) -> Iterator[FlapSource]:
    """With no `flaps` key they follow the catalogue, unless `mtbf` or `scale` turns its links off."""
    stated, usual = settings.flaps, settings.mtbf_s is None and settings.scale.get("link") != 0
    lasts_s = (stated or Flaps(every_s=math.inf)).lasts_s
    lasts = Repair(median_s=lasts_s, mean_s=lasts_s * math.exp(_SIGMA**2 / 2), source=FROM_FILE)
    for parts in inventory.parts:
        if parts.kind == "link" and parts.technology in FLAPS and parts.count and (stated or usual):
            every_s, source = (stated.every_s, FROM_FILE) if stated else FLAPS[parts.technology]
            every_s /= 1 if stated else parts.size
            if every_s < math.inf:
                yield FlapSource(
                    parts, Reliability(mtbf_s=every_s, source=source, repair=lasts), settings.roce
                )


def under_timers(parts: Parts, roce: Roce) -> Parts:
    """A fault that has a way round still interrupts the job, if NCCL gives up before routing finds it."""
    rerouted = parts.kind in ("link", "switch") and parts.slowdown
    too_slow = rerouted and not flap_retry(roce, DAY_S, way_round=True, to_host=False).survived
    return replace(parts, interrupts=True) if too_slow else parts


@cache
def _fates_by_length(roce: Roce, median_s: float, way_round: bool, to_host: bool) -> Floats:
    """Whether the job survives, and when it goes on, for each of `_SIGMAS`."""
    lengths_s = (median_s * np.exp(_SIGMA * _SIGMAS)).tolist()
    return np.array([flap_retry(roce, s, way_round=way_round, to_host=to_host) for s in lengths_s], float).T
