"""LightReserve's design of the laser pools: their size, their sharing and their place, in closed form."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Parts
from lightloom.sim.campaign.domains import spares_per_pool
from lightloom.sim.campaign.fleet import total_lost
from lightloom.sim.campaign.sources import RatedSource
from lightloom.spec.faults import WINDOW, FaultSettings, LaserSettings


class Prices(NamedTuple):
    """Measured against the whole cost of the cluster, so that they can be weighed against its time."""

    visit_s: float = 0.0  # the cluster's time that costs as much as a technician's visit
    spare_share: float = 0.0  # of the whole cost, for owning one spare laser
    reach_share: float = 0.0  # likewise, for each further domain that the spare can serve


@dataclass(frozen=True)
class PoolDesign:
    spares: int  # in each pool
    sharing: int = 1  # the neighbouring domains that draw on one pool
    spread: int = 1  # the neighbouring pools among which a cooling path or a power feed is divided
    standby: int = 0  # of a pool's spares, those that are always warm

    def pooled(self, parts: Parts) -> Parts:
        """Dark channels are spread over all the domains of a pool."""
        slowdown = tuple(extra for extra in parts.slowdown for _ in range(self.sharing))
        return replace(parts, domains=parts.domains // self.sharing, slowdown=slowdown)

    def placed(self, faults: FaultEvents, parts: Parts, enclosure: int) -> FaultEvents:
        """Enclosures are dealt in turn to the pools, so a larger fault takes a little from each."""
        if self.spread == 1:
            return faults
        pieces = np.ceil(faults.amount / enclosure).astype(np.int64)
        fault = np.repeat(np.arange(len(pieces)), pieces)
        nth = np.arange(len(fault)) - (np.cumsum(pieces) - pieces)[fault]
        pool = parts.per_domain * self.sharing
        row, place = np.divmod(faults.part[fault] + nth * enclosure, pool * self.spread)
        turn, target = np.divmod(place // enclosure, self.spread)
        dealt = (row * self.spread + target) * pool + turn * enclosure
        # Smaller faults strike every pool alike wherever it is placed, so they stay as they were drawn.
        whole = pieces[fault] == 1
        return faults.where(fault)._replace(
            part=np.where(whole, faults.part[fault], dealt),
            amount=np.minimum(faults.amount[fault], enclosure),
        )

    def cost_share(self, rated: RatedSource, prices: Prices) -> float:
        """Of owning the spares, and of replacing the warm ones, which fail as working lasers do."""
        return float(_cost_share(self, np.array(self.spares), rated, prices))


class LaserLosses(NamedTuple):
    """Each has an entry for each number of spares that was asked about."""

    coverage: Floats  # a lower bound on the chance that a pool has no dark channel at a given moment
    interruptions_per_s: Floats
    stalled_share: Floats
    slowdown: Floats


def deployed_design(parts: Parts, lasers: LaserSettings) -> PoolDesign:
    return PoolDesign(spares_per_pool(parts, lasers))


def laser_losses(design: PoolDesign, spares: Ints, rated: RatedSource, lasers: LaserSettings) -> LaserLosses:
    """Without prediction. A pool's lasers under repair are compound Poisson, whatever the repairs' law.

    That counts dark lasers as able to fail again, so the true coverage is no lower.
    """
    parts = design.pooled(rated.parts)
    down = parts.per_domain * rated.reliability.down_share()
    sizes = [min(cause.size, parts.per_domain) for cause in rated.causes]
    if design.spread > 1:
        sizes = [max(-(-size // design.spread), min(size, lasers.enclosure)) for size in sizes]
    causes = list(zip(rated.causes, sizes, strict=True))
    chances = total_lost([], [(size, down * cause.share / size) for cause, size in causes])
    at_most = np.append(0.0, np.cumsum(chances) / chances.sum())

    def no_more_than(count: Ints) -> Floats:
        return at_most[np.clip(count + 1, 0, len(chances))]

    uncovered, stalled = np.zeros((2, len(spares)))
    for cause, size in causes:
        per_s = rated.failures_per_s * cause.share / cause.size
        enough = no_more_than(spares - size) ** (cause.size / size)
        uncovered += per_s * (1 - enough)
        stalled += per_s * enough * (lasers.warm_switch_s if size <= design.standby else lasers.cold_switch_s)
    rises = np.diff(parts.slowdown, prepend=0.0)
    steps = np.flatnonzero(rises)
    slowdown = (1 - no_more_than(spares[:, None] + steps) ** parts.domains) @ rises[steps]
    interrupts = lasers.empty_pool == WINDOW or not parts.slowdown
    return LaserLosses(no_more_than(spares), uncovered * interrupts, stalled, slowdown)


def best_design(
    rated: RatedSource, settings: FaultSettings, prices: Prices, interruption_s: float, *, places: bool
) -> PoolDesign:
    """The pools with the lowest whole cost for the work that is kept. It spreads them only if it `places`."""
    parts, lasers = rated.parts, settings.lasers
    options = []
    for layout in _layouts(parts, lasers, places):
        most = math.ceil(parts.per_domain * layout.sharing * max(lasers.max_spare_share, lasers.spare_share))
        for standby in sorted({0, 1, lasers.enclosure}):
            spares = np.arange(most + 1)
            spares = spares[standby <= np.ceil(spares * settings.budget.warm_share)]
            if not len(spares):
                continue
            design = replace(layout, standby=standby)
            lost = laser_losses(design, spares, rated, lasers)
            waste = lost.interruptions_per_s * interruption_s + lost.stalled_share + np.log1p(lost.slowdown)
            waste += np.log1p(_cost_share(design, spares, rated, prices))
            options.append((waste.min(), replace(design, spares=int(spares[np.argmin(waste)]))))
    return min(options, key=lambda option: option[0])[1]


def _layouts(parts: Parts, lasers: LaserSettings, places: bool) -> list[PoolDesign]:
    """Domains are joined only in equal groups, and only as far as a laser's fibre reaches."""
    if parts.count % parts.domains:
        return [PoolDesign(0)]
    spans = [span for span in range(1, lasers.reach + 1) if parts.domains % span == 0]
    spreads = places and parts.per_domain % lasers.enclosure == 0
    return [
        PoolDesign(0, sharing, span // sharing)
        for span in spans
        for sharing in spans
        if span == sharing or (spreads and span % sharing == 0)
    ]


def _cost_share(design: PoolDesign, spares: Ints, rated: RatedSource, prices: Prices) -> Floats:
    each = prices.spare_share + (design.sharing - 1) * prices.reach_share
    wear = design.standby * prices.visit_s / rated.reliability.mtbf_s
    return (spares * each + wear) * (rated.parts.domains // design.sharing)
