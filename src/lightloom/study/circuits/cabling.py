"""A design's rival with no optical switch: the best single topology, cabled once."""

from dataclasses import replace
from typing import Any

from lightloom.model.cluster import Cluster
from lightloom.network.levels.level import Level
from lightloom.network.physics import copper_reaches
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.spec.catalogue.parts import COPPER
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.circuits.static import ports_to_hold
from lightloom.study.estimate import estimate


def is_switched_optically(job: PlacedJob) -> bool:
    return any(level.switch_ports and job.demands(level) for level in job.network.levels)


def best_cabling(cluster: Cluster, job: PlacedJob, static: Costs) -> tuple[PlacedJob, Costs]:
    """With the design's own optics, or with copper where that reaches and gives a cheaper token."""
    switched = [level for level in job.network.levels if level.switch_ports]
    options: list[tuple[PlacedJob, Costs]] = []
    for copper in {False, any(_takes_copper(level) for level in switched)}:
        changes = {level: _without_switch(job, level, copper) for level in switched}
        rival = PlacedJob(job.iteration, job.network.with_levels(changes))
        pairs = dict(zip(job.network.levels, rival.network.levels, strict=True))
        if all((a.ports, a.tier.two_way) == (b.ports, b.tier.two_way) for a, b in pairs.items()):
            options.append((rival, {d._replace(level=pairs[d.level]): cost for d, cost in static.items()}))
        else:
            options.append((rival, plan_circuits(rival).static))
    if len(options) > 1:
        options.sort(key=lambda option: estimate(cluster, option[0], option[1:]).usd_per_iteration)
    return options[0]


def _takes_copper(level: Level) -> bool:
    """Copper cables are two-way, so a node needs two to be in a ring."""
    return copper_reaches(level) and COPPER in level.tier.costs and level.ports > 1


def _without_switch(job: PlacedJob, level: Level, copper: bool) -> dict[str, Any]:
    tier = replace(level.tier, switch=None, circulators=False, duplex=level.tier.two_way)
    if copper and _takes_copper(level):
        tier = replace(tier, link=COPPER, duplex=True)
    # Where the switch lends a NIC's ports to one group after another, cables need a port for each.
    split = -(-ports_to_hold(job.demands(level)) // level.ports) if level.nics else 1
    if split <= 1:
        return {"tier": tier}
    split = 1 << (split - 1).bit_length()
    tier = replace(tier, bytes_per_s=tier.bytes_per_s / split)
    return {"tier": tier, "ports": level.ports * split, "breakout": level.breakout * split}
