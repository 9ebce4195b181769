"""LightReserve: the smallest pool of lasers, and its placement, that meets a coverage target."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from lightloom.base.errors import CheckError, InputError
from lightloom.base.progress import progress
from lightloom.base.units import parse_count
from lightloom.control.reserve.domains import Domain, chance_of_more_dark, distribute, domain_of
from lightloom.options.declare import takes
from lightloom.options.reserve import ReserveOptions

MOST_LASERS = 2_000_000  # working ones; there may be as many spares again
MOST_COVERAGE = 1 - 1e-10  # the FFT's rounding would show beyond this
GROWTH_SIZES = (64, 512, 4096, 32768, 262144)
_CHOICES_TRIED = 6


@dataclass(frozen=True)
class Unavailability:
    """The chance that each kind of part is down at a given moment."""

    p_laser: float
    p_enclosure: float
    p_cooling: float
    p_power: float


@dataclass(frozen=True)
class LaserPlacement:
    """Lasers fill enclosures in order, and enclosures are dealt in turn to cooling paths and power feeds.

    Whichever of paths and feeds are more numerous are themselves dealt in turn to the others.
    """

    per_enclosure: int
    cooling_paths: int
    power_feeds: int


@dataclass(frozen=True, kw_only=True)
class Pool:
    lasers: int
    spares: int
    target: float
    shortfall: float  # the chance that more lasers are dark than there are spares
    shortfall_with_one_fewer: float | None
    placement: LaserPlacement
    hazards: Unavailability

    @property
    def coverage(self) -> float:
        return 1 - self.shortfall

    @property
    def enclosures(self) -> int:
        return -(-(self.lasers + self.spares) // self.placement.per_enclosure)

    def growth(self) -> list[tuple[int, int, float]]:
        """Lasers, spares and shortfall of other pools with this spare ratio, on the same paths and feeds."""
        pools = [(lasers, lasers * self.spares // self.lasers) for lasers in GROWTH_SIZES]
        pools = [(lasers, spares) for lasers, spares in pools if spares <= MOST_LASERS]
        return [(*pool, _shortfall(*pool, self.placement, self.hazards)) for pool in pools]

    def limiting_shortfall(self) -> float:
        """What is left of the shortfall as the pool grows without end: one minus the ceiling.

        By the law of large numbers, independent failures then take a fixed share of every path. So the pool
        is covered just when enough whole paths are up.
        """
        paths = _shared(self.placement, self.hazards)[0][0]
        lit = (1 - self.hazards.p_laser) * (1 - self.hazards.p_enclosure) * (1 + self.spares / self.lasers)
        needed = math.ceil(paths / lit - 1e-12)
        return _too_few_paths(needed, self.placement, self.hazards) if needed <= paths else 1.0

    def to_dict(self) -> dict[str, Any]:
        fewer = self.shortfall_with_one_fewer
        return {
            "lasers": self.lasers,
            "spares": self.spares,
            "coverage": self.coverage,
            "target": self.target,
            "coverage_with_one_fewer": None if fewer is None else 1 - fewer,
            "placement": {"enclosures": self.enclosures, **asdict(self.placement)},
            "unavailability": asdict(self.hazards),
            "growth": [{"lasers": n, "spares": s, "coverage": 1 - short} for n, s, short in self.growth()],
            "ceiling": 1 - self.limiting_shortfall(),
        }


@takes(ReserveOptions)
def reserve(options: ReserveOptions) -> Pool:
    """The fewest spares with which no more lasers are dark than there are spares, with chance `coverage`.

    Each p is the chance of being down at a given moment. `enclosure` is how many lasers one holds.
    `enclosures`, `cooling_paths` and `power_feeds` are how many may be used; without `enclosures`, each is
    filled. Given `spares`, that pool is rated instead, spread as widely as it can be. A `cluster` file
    or mapping gives the hardware that is left out.
    """
    if options.cluster is not None:
        from lightloom.control.reserve.hardware import with_hardware

        options = with_hardware(options, options.cluster)
    if options.lasers is None or options.p_laser is None:
        raise InputError(
            "reserve: needs the pool's hardware. Give --lasers and --p-laser, or --cluster FILE."
        )
    spares, enclosures = options.spares, options.enclosures
    lasers = parse_count(options.lasers, "lasers", 1, MOST_LASERS)
    enclosure = _count(options.enclosure, "enclosure", MOST_LASERS)
    hazards = Unavailability(
        **{p.name: _chance(p.name, getattr(options, p.name) or 0.0, 0.5) for p in fields(Unavailability)}
    )
    target = _chance("coverage", options.coverage, MOST_COVERAGE)
    least = 0 if spares is None else parse_count(spares, "spares", 0, MOST_LASERS)
    if enclosures is not None:
        parse_count(enclosures, "enclosures", -(-(lasers + least) // enclosure), 2 * MOST_LASERS)
    available = LaserPlacement(
        enclosure,
        _count(options.cooling_paths, "cooling_paths", 100_000),
        _count(options.power_feeds, "power_feeds", 100_000),
    )
    choices = [
        (placement, placement.per_enclosure * enclosures - lasers if enclosures else MOST_LASERS)
        for placement in _placements(
            available, hazards, -(-(lasers + least) // enclosures) if enclosures else None
        )
    ]
    if spares is None:
        spares, placement = _smallest(lasers, choices, hazards, target)
    else:
        placement = choices[0][0]
    return Pool(
        lasers=lasers,
        spares=spares,
        target=target,
        shortfall=_shortfall(lasers, spares, placement, hazards),
        shortfall_with_one_fewer=_shortfall(lasers, spares - 1, placement, hazards) if spares else None,
        placement=placement,
        hazards=hazards,
    )


def _count(value: int | None, name: str, most: int) -> int:
    return 1 if value is None else parse_count(value, name, 1, most)


def _chance(name: str, value: float, most: float) -> float:
    if not isinstance(value, Real) or not 0 <= value <= most:
        raise InputError(
            f"{name}: {value!r} is out of range. Give a chance from 0 to {most:.10g}, not a percentage."
        )
    return float(value)


def _shared(placement: LaserPlacement, hazards: Unavailability) -> list[tuple[int, float]]:
    """The count and chance of the shared domains, the inner kind first."""
    kinds = [
        (placement.cooling_paths, hazards.p_cooling),
        (placement.power_feeds, hazards.p_power),
    ]
    return sorted(kinds, reverse=True)


def _shortfall(lasers: int, spares: int, placement: LaserPlacement, hazards: Unavailability) -> float:
    laser = Domain(hazards.p_laser, 1)
    full, rest = divmod(lasers + spares, placement.per_enclosure)
    parts = [
        (domain_of(hazards.p_enclosure, [(laser, placement.per_enclosure)]), full),
        (domain_of(hazards.p_enclosure, [(laser, rest)]), 1),
    ]
    for count, p in _shared(placement, hazards):
        parts = distribute(p, parts, count)
    return chance_of_more_dark(domain_of(0, parts), spares)


def _placements(
    available: LaserPlacement, hazards: Unavailability, least_fill: int | None
) -> Iterator[LaserPlacement]:
    """The widest spread comes first. It is usually best, but each domain in use is one more that can fail."""
    size = available.per_enclosure
    fills = _sample_range(least_fill, size)[::-1] if least_fill and hazards.p_enclosure else [size]
    paths = _sample_range(1, available.cooling_paths) if hazards.p_cooling else [1]
    feeds = _sample_range(1, available.power_feeds) if hazards.p_power else [1]
    # Domains are equally loaded only when one count divides the other.
    pairs = [
        pair for c in paths for f in feeds for pair in [(c, f), (c - c % f, f) if c > f else (c, f - f % c)]
    ]
    return (LaserPlacement(fill, *pair) for pair in dict.fromkeys(pairs) for fill in fills)


def _sample_range(least: int, most: int) -> list[int]:
    """From most to least: every number if they are few, and otherwise a geometric choice."""
    if most - least < 8:
        return list(range(most, least - 1, -1))
    return list(dict.fromkeys(np.geomspace(most, least, _CHOICES_TRIED).round().astype(int).tolist()))


def _smallest(
    lasers: int, options: list[tuple[LaserPlacement, int]], hazards: Unavailability, target: float
) -> tuple[int, LaserPlacement]:
    """`options` are placements, each with the most spares that it has room for."""
    best = None
    for placement, room in progress(options, "Trying placements"):
        spares = _fewest(lasers, placement, hazards, target, min(room, best[0] - 1 if best else MOST_LASERS))
        best = best if spares is None else (spares, placement)
    if best is None:
        raise CheckError(_infeasibility(lasers, options, hazards, target))
    return best


def _fewest(
    lasers: int, placement: LaserPlacement, hazards: Unavailability, target: float, most: int
) -> int | None:
    """One more spare adds at most one dark laser, so coverage never falls as spares are added."""

    def enough(spares: int) -> bool:
        return 1 - _shortfall(lasers, spares, placement, hazards) >= target

    if (
        most < 0
        or _exceeds_budget(_too_few_paths(1, placement, hazards), target)
        or (most < MOST_LASERS and not enough(most))
    ):
        return None
    too_few, spares = -1, 0
    while not enough(spares):
        if spares == most:
            return None
        too_few, spares = spares, min(4 * spares + 4, most)
    while spares - too_few > 1:
        middle = (too_few + spares) // 2
        too_few, spares = (too_few, middle) if enough(middle) else (middle, spares)
    return spares


def _too_few_paths(needed: int, placement: LaserPlacement, hazards: Unavailability) -> float:
    """The chance that fewer than `needed` of the inner shared domains are up. Each stands as one laser."""
    paths = _shared(placement, hazards)[0][0]
    shared_only = replace(hazards, p_laser=0, p_enclosure=0)
    return _shortfall(needed, paths - needed, replace(placement, per_enclosure=1), shared_only)


def _exceeds_budget(blackout: float, target: float) -> bool:
    """A blackout as likely as the target allows leaves no room for any other failure."""
    return blackout >= (1 - target) * (1 - 1e-9)


def _infeasibility(
    lasers: int, options: list[tuple[LaserPlacement, int]], hazards: Unavailability, target: float
) -> str:
    blackout = min(_too_few_paths(1, placement, hazards) for placement, _ in options)
    if _exceeds_budget(blackout, target):
        return (
            f"no pool reaches a coverage of {target:.10g}: cooling or power darkens every laser at once with "
            f"chance {blackout:.3g}. Add cooling paths or power feeds, or lower the target."
        )
    room = min(max(room for _, room in options), MOST_LASERS)
    return (
        f"no pool reaches a coverage of {target:.10g}: {room:,} spares, the most that fit, are too few for "
        f"{lasers:,} lasers. Add enclosures, cooling paths or power feeds, or lower the target."
    )
