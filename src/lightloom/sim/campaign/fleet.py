"""Servers in scale-up domains, where a spare helps only if it can join the group that lost a server.

A domain supplies as many whole groups as its healthy blocks hold. The healthy servers left over are stranded.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Seating
from lightloom.sim.campaign.events import SERVERS, rows_at

WAIT_WEIGHT = 3  # An assumption: a job that waits wastes its hardware, and also comes late.
_MOST_TRIES = 12  # of the spares within each domain, and of those outside


@dataclass(frozen=True)
class ServerFleet:
    """The job's domains, and then those that hold only spares. Seats are numbered through them all."""

    seating: Seating
    local: int = 0  # spares in each of the job's domains
    apart: int = 0  # spares in domains of their own, which are filled like the job's
    down_share: float = 0.0  # the mean number of faults under repair on one server
    outages: tuple[tuple[int, float], ...] = ()  # of several servers at once: how many, and that mean

    @property
    def spares(self) -> int:
        return self.local * len(self.seating.filled) + self.apart

    @property
    def width(self) -> int:
        return max(self.seating.filled) + self.local

    @cached_property
    def sizes(self) -> Ints:
        whole, rest = divmod(self.apart, self.width)
        spare = np.array([self.width] * whole + [rest] * (rest > 0), np.int64)
        return np.concatenate([self._working + self.local, spare])

    @cached_property
    def _working(self) -> Ints:
        return np.array(self.seating.filled, np.int64)

    @cached_property
    def _seats(self) -> Ints:
        """Of the job's servers, and then of the spares."""
        domain, place = np.nonzero(np.arange(self.width) < self.sizes[:, None])
        spare = place >= np.pad(self._working, (0, len(self.sizes) - len(self._working)))[domain]
        return (domain * self.width + place)[np.argsort(spare, kind="stable")]

    def _usable(self, domain: Ints, blocks_down: Ints | int) -> Ints:
        seating = self.seating
        healthy = np.maximum(self.sizes[domain] // seating.block - blocks_down, 0) * seating.block
        if not seating.shrinks:
            return healthy // seating.group * seating.group
        # A whole spare group can take the place of one that has shrunk by a block.
        own = domain < len(self._working)
        working = self._working[np.where(own, domain, 0)]
        return np.where(own, np.minimum(healthy, working), healthy // seating.group * seating.block)

    @cached_property
    def surplus(self) -> int:
        """The usable servers beyond the job's own, while nothing is down."""
        return int(self._usable(np.arange(len(self.sizes)), 0).sum() - self._working.sum())

    def events(self, working: FaultEvents, servers: int, spare: FaultEvents) -> Floats:
        """How the usable servers change, given the faults of the job's `servers` and of the spares."""
        lost, seats = working.amount.astype(np.int64), int(self._working.sum())
        fault = np.repeat(np.arange(len(lost)), lost)
        server = working.part[fault] + np.arange(len(fault)) - np.repeat(np.cumsum(lost) - lost, lost)
        seat = self._seats[np.concatenate([server % servers * seats // servers, seats + spare.part])]
        times_s = np.concatenate([working.start_s[fault], spare.start_s, working.end_s[fault], spare.end_s])
        domain, place = np.divmod(np.tile(seat, 2), self.width)
        change = np.repeat([1, -1], len(seat))
        # Every fault ends, so a running sum starts from zero in each block, and again in each domain.
        order = np.lexsort((times_s, domain * self.width + place // self.seating.block))
        change = np.diff(np.cumsum(change[order]) > 0, prepend=0)
        times_s, domain = times_s[order], domain[order]
        order = np.lexsort((times_s, domain))
        times_s, domain, change = times_s[order], domain[order], change[order]
        down = np.cumsum(change)
        fewer = self._usable(domain, down - change) - self._usable(domain, down)
        return rows_at(times_s[fewer != 0], SERVERS, fewer[fewer != 0])

    def _kinds(self) -> Iterator[tuple[int, Ints, Floats]]:
        """A number of like domains, and for 0, 1, 2 ... blocks down the usable servers and the chance."""
        own, block = np.arange(len(self.sizes)) < len(self._working), self.seating.block
        _, firsts, counts = np.unique(2 * self.sizes + own, return_index=True, return_counts=True)
        for domain, count in zip(firsts.tolist(), counts.tolist(), strict=True):
            chances = _binomial(int(self.sizes[domain]) // block, block * self.down_share)
            yield count, self._usable(np.full(len(chances), domain), np.arange(len(chances))), chances

    @cached_property
    def usable(self) -> tuple[Ints, Floats]:
        """Numbers of usable servers, falling, and the share of time with each."""
        unit, kinds = self.seating.block if self.seating.shrinks else self.seating.group, list(self._kinds())
        most = sum(count * int(usable[0]) for count, usable, _ in kinds) // unit
        losses = [
            (count, np.bincount((usable[0] - usable) // unit, chances).astype(np.float64))
            for count, usable, chances in kinds
        ]
        shares = total_lost(losses, [(-(-lost // unit), mean) for lost, mean in self.outages])
        return np.maximum(most - np.arange(len(shares)), 0) * unit, shares

    @cached_property
    def shortage(self) -> float:
        """The share of time with too few groups for the job."""
        servers, shares = self.usable
        return min(float(shares[servers < self._working.sum()].sum()), 1.0)

    @property
    def stranded(self) -> float:
        """The mean number of servers that are healthy, but cannot be part of a group."""
        usable = sum(count * float(servers @ chances) for count, servers, chances in self._kinds())
        return max(int(self.sizes.sum()) * math.exp(-self.down_share) - usable, 0.0)


def total_lost(losses: Sequence[tuple[int, Floats]], outages: Sequence[tuple[int, float]]) -> Floats:
    """The chance that 0, 1, 2 ... units are lost in all.

    Each of `losses` is a number of like sources, and the chances for one. Each of `outages` is a number of
    units lost at once, and the Poisson mean of such faults.
    """
    mean, variance, largest = 0.0, 0.0, 1
    for count, chances in losses:
        units = np.arange(len(chances))
        own = float(units @ chances)
        mean, variance = mean + count * own, variance + count * float((units - own) ** 2 @ chances)
        largest = max(largest, len(chances))
    for lost, faults in outages:
        mean, variance, largest = mean + lost * faults, variance + lost**2 * faults, max(largest, lost)
    points = 2 ** math.ceil(math.log2(mean + 8 * math.sqrt(variance) + 4 * largest))
    if points > 2**23:
        raise InputError(
            "faults: millions of servers would be under repair. Give a longer mtbf or a shorter repair."
        )
    # Independent losses add up as their Fourier transforms multiply.
    means = np.bincount([0, *(lost for lost, _ in outages)], [0.0, *(faults for _, faults in outages)])
    total = np.exp(np.fft.rfft(means, points) - means.sum())
    for count, chances in losses:
        total *= np.fft.rfft(chances, points) ** count
    return np.fft.irfft(total, points).clip(0)


def _binomial(blocks: int, mean_faults: float) -> Floats:
    """The chance that 0, 1, 2 ... blocks have a fault."""
    mean_faults = min(max(mean_faults, 1e-300), 700)
    down = np.arange(blocks + 1)
    ways = np.append(0.0, np.cumsum(np.log(down[:0:-1] / down[1:])))
    return np.exp(ways + down * math.log(-math.expm1(-mean_faults)) - (blocks - down) * mean_faults)


@lru_cache(256)
def with_spares(bare: ServerFleet, spares: int) -> ServerFleet:
    """So many, put where they leave the job short least often."""
    domains = len(bare.seating.filled)
    fleets = [replace(bare, local=n, apart=spares - n * domains) for n in _local_choices(bare, spares)]
    return fleets[-1] if bare.seating.shrinks else min(fleets, key=lambda fleet: round(fleet.shortage, 9))


@lru_cache(256)
def cheapest(bare: ServerFleet, least: int) -> ServerFleet:
    """The spares whose price best balances the waits that they save: up to the job's own number.

    They are then made up to about `least`, the number for a fabric on which any spare replaces any server.
    """
    servers, group = sum(bare.seating.filled), bare.seating.group
    fleets = [
        each
        for local in _local_choices(bare, servers)
        for each in _with_spare_groups(replace(bare, local=local), max(servers, least))
    ]
    best = min(
        fleets, key=lambda fleet: (servers + fleet.spares) / max(1 - fleet.shortage, 1e-3) ** WAIT_WEIGHT
    )
    return replace(best, apart=best.apart + max(least - best.spares, 0) // group * group)


def _local_choices(bare: ServerFleet, spares: int) -> Sequence[int]:
    """Few blocks are tried one by one, and more in growing steps."""
    seating = bare.seating
    most = min(seating.places - max(seating.filled), spares // len(seating.filled)) // seating.block
    blocks = {0, most, *np.rint(np.geomspace(1, max(most, 1), _MOST_TRIES)).astype(int).tolist()}
    return [count * seating.block for count in sorted(blocks) if count <= most]


def _with_spare_groups(fleet: ServerFleet, most_spares: int) -> Iterator[ServerFleet]:
    """With no spare group, and with numbers from the mean that the job lacks to well above it."""
    group, needed = fleet.seating.group, sum(fleet.seating.filled)
    servers, shares = fleet.usable
    mean = float(servers @ shares)
    spread = math.sqrt(float((servers - mean) ** 2 @ shares))
    # Spare groups are out of use as often as the job's own.
    for_each = int(servers[0]) / max(mean, 1e-9) / group
    low, high = (min(max(needed - mean + n * spread, 0) * for_each, most_spares / group) for n in (0, 4))
    yield fleet
    for groups in np.unique(np.ceil(np.linspace(low, high + 1, _MOST_TRIES)).astype(int)).tolist():
        whole, rest = divmod(groups, fleet.width // group)
        more = replace(fleet, apart=whole * fleet.width + (rest and rest * group + fleet.width % group))
        if more.spares <= most_spares:
            yield more
