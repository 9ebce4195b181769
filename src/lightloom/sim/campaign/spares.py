"""Spare servers: how many a job keeps, and how far they go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Polynomial

from lightloom.base.arrays import Floats, Ints
from lightloom.health.faults import Stream, draw_faults
from lightloom.model.fault_events import NO_FAULTS, FaultEvents
from lightloom.model.faults import Inventory
from lightloom.sim.campaign.domains import takes_servers_out
from lightloom.sim.campaign.events import INTERRUPTS, SERVERS, SLOWDOWN, TIME, in_order, rows_at
from lightloom.sim.campaign.fleet import WAIT_WEIGHT, ServerFleet, cheapest, total_lost, with_spares
from lightloom.sim.campaign.sources import FaultSources, RatedSource
from lightloom.spec.catalogue.reliability import Reliability, catalogue_reliability

SPARE_SHORTAGE = 5e-4  # the share of time for which the default spare servers may run out
SPARE_EXCESS = 0.03  # of the cluster's price: the most that is paid for that, beyond the spares that pay
_SPARE_TRIES = 6
_LEAST_GAIN = 5e-4  # of the job's time, for which servers are swapped
_SHORTAGE_SIGMAS = 3.3  # the same, for a normal distribution


@dataclass(frozen=True)
class Spares:
    sources: FaultSources
    count: int
    fleet: ServerFleet | None = None  # None if any spare can replace any server
    idle: Reliability | None = None  # of the fleet's spares, since a group is of use only while it is whole

    @property
    def usable(self) -> int:
        return self.fleet.surplus if self.fleet else self.count

    @property
    def stranded(self) -> float:
        return self.fleet.stranded if self.fleet else 0.0

    def events(
        self,
        outages: Sequence[FaultEvents],
        swaps: Sequence[tuple[float, FaultEvents]],
        stream: Stream,
        span_s: float,
    ) -> list[Floats]:
        """Each fault interrupts the job. Its part is its first server, and its amount their number.

        `swaps` are faults that take only the spares that are free, each with the slowdown if none is.
        """
        idle = draw_faults(stream, self.count, self.idle, span_s) if self.idle and self.count else NO_FAULTS
        faults = FaultEvents.joined([NO_FAULTS, *outages])
        events = [rows_at(faults.start_s, INTERRUPTS, 1), self._changes(faults, idle)]
        for slowdown, own in sorted(swaps, key=lambda swap: -swap[0]):
            faults = FaultEvents.joined([faults, own])
            rows = in_order([self._changes(faults, idle), rows_at(np.append(own.start_s, own.end_s))])
            times_s = rows[:, TIME]
            began, ended = (np.searchsorted(np.sort(s), times_s, "right") for s in (own.start_s, own.end_s))
            slow = (np.cumsum(rows[:, SERVERS]) > self.usable) & (began > ended)
            events += [
                rows_at(own.start_s, INTERRUPTS, 1),
                rows_at(times_s, SLOWDOWN, np.diff(slow * slowdown, prepend=0)),
            ]
        return events

    def _changes(self, faults: FaultEvents, idle: FaultEvents) -> Floats:
        if self.fleet:
            return self.fleet.events(faults, self.sources.servers, idle)
        return rows_at(
            np.append(faults.start_s, faults.end_s), SERVERS, np.append(faults.amount, -faults.amount)
        )

    def shortfall(self, more: int = 0) -> tuple[Floats, Floats]:
        """Numbers of servers that the job lacks with so many `more` down, and the share of time with each."""
        if self.fleet:
            servers, shares = self.fleet.usable
            return np.maximum(sum(self.fleet.seating.filled) + more - servers, 0.0), shares
        shares = servers_down(self.sources)
        return np.maximum(np.arange(len(shares)) + more - self.count, 0.0), shares


def spares_for(inventory: Inventory, sources: FaultSources) -> Spares:
    seating, stated = inventory.seating, inventory.spare_servers
    if seating is None:
        return Spares(sources, default_spares(sources) if stated is None else stated)
    outages = _outages(sources)
    scattered = peak = sum(mean for lost, mean in outages if lost == 1)
    if sources.replayed:
        # A trace's faults come in bursts, so plan for the steady rate that has the same peaks.
        most = _ample_spares(replace(sources, rated=()))
        shares = [(source.copies, source.servers_down) for source in sources.replayed]
        mean = sum(copies * float(np.arange(len(each)) @ each) for copies, each in shares)
        scattered, peak = scattered + mean, peak + max(mean, most - _SHORTAGE_SIGMAS * math.sqrt(most))
    joint = tuple((lost, mean) for lost, mean in outages if lost > 1)
    bare = ServerFleet(seating, down_share=peak / sources.servers, outages=joint)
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
) -> tuple[FaultSources, Spares]:
    """Swap servers out where restarts and any further spares cost less than running slower."""
    needed = sources
    spares = spares_for(inventory, needed)
    for index, rated in sorted(enumerate(sources.rated), key=lambda pair: -pair[1].slowed_share):
        parts = rated.parts
        restarts = 0.0 if parts.interrupts else rated.failures_per_s * interruption_s
        if (gain := rated.slowed_share - restarts) < _LEAST_GAIN:
            continue
        swapped = replace(rated, parts=replace(parts, slowdown=()), fallback=parts.slowdown[0])
        changed = _with(sources, index, swapped)
        ample = min(
            spares_for(inventory, changed).count, spares.count + gain * (sources.servers + spares.count)
        )
        options = []
        for count in np.unique(
            np.linspace(spares.count, max(ample, spares.count), _SPARE_TRIES).astype(int)
        ).tolist():
            short, shares = spares_for(replace(inventory, spare_servers=count), changed).shortfall(
                parts.servers_lost
            )
            left = rated.slowed_share * float(shares[short > 0].sum())
            options.append(((sources.servers + count) / max(1 - restarts - left, 1e-9), count, left))
        cost, count, left = min(options)
        if cost < (sources.servers + spares.count) / (1 - rated.slowed_share):
            sources = _with(sources, index, replace(swapped, fallback_share=left))
            spares = (
                spares
                if count == spares.count
                else spares_for(replace(inventory, spare_servers=count), needed)
            )
    return sources, spares


def _with(sources: FaultSources, index: int, rated: RatedSource) -> FaultSources:
    return replace(sources, rated=(*sources.rated[:index], rated, *sources.rated[index + 1 :]))


def default_spares(sources: FaultSources) -> int:
    """Ample spares, but no more than a small cluster can afford.

    Fabrics that need whole spare groups buy only those that pay, so a larger excess would decide verdicts.
    """
    covered = np.cumsum(servers_down(sources))[: _ample_spares(sources) + 1]
    costs = _weighed(sources.servers + np.arange(len(covered)), covered)
    return int(np.flatnonzero(costs <= costs.min() * (1 + SPARE_EXCESS))[-1])


def _ample_spares(sources: FaultSources) -> int:
    """The fewest spare servers that cover lone faults for all but SPARE_SHORTAGE of the time.

    A switch takes many servers at once, and so seldom that spares are kept for it only if they pay.
    """
    lone = replace(sources, rated=tuple(r for r in sources.rated if r.parts.servers_lost == 1))
    least = int(np.argmax(np.cumsum(servers_down(lone)) >= 1 - SPARE_SHORTAGE))
    covered = np.cumsum(servers_down(sources))[least:]
    return least + int(np.argmin(_weighed(sources.servers + least + np.arange(len(covered)), covered)))


def _weighed(servers: Ints, covered: Floats) -> Floats:
    """The price of so many servers, for the share of time in which they are enough."""
    return servers / covered.clip(1e-3, 1 - SPARE_SHORTAGE) ** WAIT_WEIGHT


def _outages(sources: FaultSources) -> list[tuple[int, float]]:
    """Servers lost at once, and the mean number of such faults under repair, which is Poisson."""
    return [
        (r.parts.servers_lost, r.parts.count * r.reliability.down_share())
        for r in sources.rated
        if takes_servers_out(r.parts)
    ]


def servers_down(sources: FaultSources) -> Floats:
    """The share of time with 0, 1, 2 ... servers under repair."""
    recorded: list[tuple[int, Floats]] = []
    for source in sources.replayed:
        shares, (whole, part) = source.servers_down, divmod(source.copies, 1)
        # A part of a copy has each of the recorded servers with that chance.
        thinned = Polynomial(shares)(Polynomial([1 - part, part])).coef.astype(np.float64)
        recorded += [(int(whole), shares), (1, thinned)]
    return total_lost(recorded, _outages(sources))
