"""A pool of lasers, for a person."""

import math

from lightloom.base.units import format_count
from lightloom.control.reserve.pool import Pool
from lightloom.report.document import Block, Heading, Table


def pool_blocks(pool: Pool) -> list[Block]:
    ratio = f"{100 * pool.spares / pool.lasers:.3g}%"
    verdict = "meets" if pool.coverage >= pool.target - 1e-12 else "misses"
    blocks: list[Block] = [
        Heading(
            f"{format_count(pool.spares, 'spare')} for {format_count(pool.lasers, 'working laser')} ({ratio})"
        ),
        f"Coverage is {_coverage(pool.shortfall)}, which {verdict} the target of {100 * pool.target:.10g}%.",
    ]
    if pool.shortfall_with_one_fewer is not None:
        blocks.append(f"With one spare fewer it is {_coverage(pool.shortfall_with_one_fewer)}.")
    rows = [[f"{lasers:,}", f"{spares:,}", _coverage(short)] for lasers, spares, short in pool.growth()]
    limit = pool.limiting_shortfall()
    return [
        *blocks,
        *_placement(pool),
        "",
        Heading(f"Other pools with {ratio} spares"),
        Table(
            ["Lasers", "Spares", "Coverage"],
            [*rows, ["limit", "", _coverage(limit) if limit else "100%"]],
            [0, 1],
        ),
        _ceiling(limit),
    ]


def _placement(pool: Pool) -> list[str]:
    placement = pool.placement
    shared = [format_count(placement.cooling_paths, "cooling path")] if pool.hazards.p_cooling else []
    shared += [format_count(placement.power_feeds, "power feed")] if pool.hazards.p_power else []
    if placement.per_enclosure == 1 and not shared:
        return []
    dealt = f", dealt in turn to {' and '.join(shared)}" if shared else ""
    return [
        f"Placement: {format_count(pool.enclosures, 'enclosure')} "
        f"of up to {placement.per_enclosure:,}{dealt}."
    ]


def _ceiling(limit: float) -> str:
    if limit == 0:
        return "Independent failures set no ceiling. Shared ones do: see --p-cooling and --p-power."
    if limit == 1:
        return "At this ratio a large pool has more lasers dark on average than it has spares."
    return "Shared cooling and power set this ceiling. A higher ratio, or more paths and feeds, lifts it."


def _coverage(shortfall: float) -> str:
    """With enough digits to show the shortfall."""
    if shortfall < 1e-11:
        return "over 99.999999999%"
    return f"{100 * (1 - shortfall):.{max(math.ceil(-math.log10(shortfall)), 2)}f}%"
