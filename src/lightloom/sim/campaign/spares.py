"""Spare servers: how many a job keeps, and how far they go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyval

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.health.faults import Stream, draw_faults
from lightloom.model.fault_events import NO_FAULTS, FaultEvents
from lightloom.model.faults import Inventory
from lightloom.sim.campaign.domains import outage_events, takes_servers_out
from lightloom.sim.campaign.events import INTERRUPTS, rows_at
from lightloom.sim.campaign.fleet import Fleet, cheapest, with_spares
from lightloom.sim.campaign.sources import FaultSources, RatedSource
from lightloom.spec.catalogue.reliability import Reliability, catalogue_reliability

SPARE_SHORTAGE = 5e-4  # the share of time for which the default spare servers may run out
_SHORTAGE_SIGMAS = 3.3  # the same, for a normal distribution


@dataclass(frozen=True)
class Spares:
    sources: FaultSources
    count: int
    fleet: Fleet | None = None  # None if any spare can replace any server
    idle: Reliability | None = None  # of the fleet's spares, since a group is of use only while it is whole

    @property
    def usable(self) -> int:
        return self.fleet.surplus if self.fleet else self.count

    @property
    def stranded(self) -> float:
        return self.fleet.stranded if self.fleet else 0.0

    def events(self, outages: Sequence[FaultEvents], seed: int, run: int, span_s: float) -> Floats:
        """Each outage interrupts the job. Its part is its first server, and its amount their number."""
        faults = FaultEvents._make(map(np.concatenate, zip(NO_FAULTS, *outages, strict=True)))
        if not self.fleet:
            return outage_events(faults)
        stream = Stream(seed, run, "spare servers")
        idle = draw_faults(stream, self.count, self.idle, span_s) if self.idle and self.count else NO_FAULTS
        changes = self.fleet.events(faults, self.sources.servers, idle)
        return np.concatenate([rows_at(faults.start_s, INTERRUPTS, 1), changes])

    def shortfall(self) -> tuple[Floats, Floats]:
        """Numbers of servers that the job is short of, and the share of time with each."""
        if self.fleet:
            servers, shares = self.fleet.usable
            return np.maximum(sum(self.fleet.seating.filled) - servers, 0.0), shares
        shares = servers_down(self.sources)
        return np.maximum(np.arange(len(shares)) - self.count, 0.0), shares


def spares_for(inventory: Inventory, sources: FaultSources) -> Spares:
    seating, stated = inventory.seating, inventory.spare_servers
    if seating is None:
        return Spares(sources, default_spares(sources) if stated is None else stated)
    outages = _outages(sources)
    scattered = peak = sum(mean for lost, mean in outages if lost == 1)
    if sources.replayed:
        # A trace's faults come in bursts, so plan for the steady rate that has the same peaks.
        most = default_spares(replace(sources, rated=()))
        shares = [(source.copies, source.servers_down()) for source in sources.replayed]
        mean = sum(copies * float(np.arange(len(each)) @ each) for copies, each in shares)
        scattered, peak = scattered + mean, peak + max(mean, most - _SHORTAGE_SIGMAS * math.sqrt(most))
    joint = tuple((lost, mean) for lost, mean in outages if lost > 1)
    bare = Fleet(seating, down_share=peak / sources.servers, outages=joint)
    if stated is None and not seating.shrinks:
        fleet = cheapest(bare, default_spares(sources))
    else:
        fleet = with_spares(bare, stated or 0)
    if not scattered:
        return Spares(sources, fleet.spares, fleet)
    usual = next(
        (r.reliability for r in sources.rated if r.parts.kind == "server"), catalogue_reliability("server")
    )
    idle = (
        replace(usual, mtbf_s=usual.repair.mean_s * sources.servers / scattered)
        if usual.repair.mean_s
        else None
    )
    return Spares(sources, fleet.spares, replace(fleet, down_share=scattered / sources.servers), idle)


def with_cheapest_remedies(
    sources: FaultSources, inventory: Inventory, interruption_s: float
) -> FaultSources:
    """Swap servers out where that costs less than running slower until the repair, and spares allow it."""
    for index, rated in enumerate(sources.rated):
        gain = _gain_from_swapping(rated, interruption_s) if rated.parts.slowdown else 0.0
        # Spare servers are capacity that stands idle.
        if gain > rated.parts.servers_lost / sources.servers:
            swapped = replace(rated, parts=replace(rated.parts, slowdown=()), swapped=True)
            changed = replace(sources, rated=(*sources.rated[:index], swapped, *sources.rated[index + 1 :]))
            free = replace(inventory, spare_servers=None)
            before, after = (spares_for(free, each).count for each in (sources, changed))
            stated = inventory.spare_servers
            if (after - before) / (sources.servers + after) < gain if stated is None else after <= stated:
                sources = changed
    return sources


def _gain_from_swapping(rated: RatedSource, interruption_s: float) -> float:
    """As a share of the cluster's time."""
    return rated.slowed_share - (0.0 if rated.parts.interrupts else rated.failures_per_s * interruption_s)


def default_spares(sources: FaultSources) -> int:
    """The fewest spare servers that cover those under repair for all but SPARE_SHORTAGE of the time."""
    return int(np.argmax(np.cumsum(servers_down(sources)) >= 1 - SPARE_SHORTAGE))


def _outages(sources: FaultSources) -> list[tuple[int, float]]:
    """Servers lost at once, and the mean number of such faults under repair, which is Poisson."""
    return [
        (r.parts.servers_lost, r.parts.count * r.reliability.down_share())
        for r in sources.rated
        if takes_servers_out(r.parts)
    ]


def servers_down(sources: FaultSources) -> Floats:
    """The share of time with 0, 1, 2 ... servers under repair."""
    outages = _outages(sources)
    recorded = [(source.copies, source.servers_down()) for source in sources.replayed]
    reach = sum(lost * (mean + 8 * math.sqrt(mean) + 4) for lost, mean in outages)
    reach += sum(math.ceil(copies) * len(shares) for copies, shares in recorded)
    points = 2 ** math.ceil(math.log2(reach + 2))
    if points > 2**23:
        raise InputError(
            "faults: millions of servers would be under repair. Give a longer mtbf or a shorter repair."
        )
    # Independent counts add up as their generating functions multiply.
    z = np.exp(-2j * np.pi * np.arange(points // 2 + 1) / points)
    total = np.ones_like(z)
    for copies, shares in recorded:
        whole, share = divmod(copies, 1)
        total *= polyval(z, shares) ** int(whole) * polyval(1 - share + share * z, shares)
    for lost, mean in outages:
        total *= np.exp(mean * (z**lost - 1))
    return np.fft.irfft(total)
