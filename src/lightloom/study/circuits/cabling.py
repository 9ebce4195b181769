"""A design's rival with no optical switch: the best single topology, cabled once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from lightloom.model.cluster import Cluster
from lightloom.network.levels.level import Level
from lightloom.network.levels.torus import TorusLevel
from lightloom.network.physics import copper_reaches
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.spec.catalogue.parts import COPPER
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.circuits.static import ports_to_hold
from lightloom.study.estimate import StudyEstimate, estimate
from lightloom.study.layout import laid_out
from lightloom.study.place import loaded_network


def is_switched_optically(job: PlacedJob) -> bool:
    return any(level.switch_ports and job.demands(level) for level in job.network.levels)


class CabledRival(NamedTuple):
    cluster: Cluster
    job: PlacedJob
    costs: Costs
    contenders: tuple[StudyEstimate, ...] = ()  # its own first, then those that other prices could favour


def best_cabling(cluster: Cluster, job: PlacedJob, static: Costs) -> CabledRival:
    """The one that gives the cheapest token."""
    options = [*_with_each_medium(cluster, job, static), *_smaller_domains(cluster, job)]
    if len(options) == 1:
        return options[0]
    weighed = [(estimate(one.cluster, one.job, [one.costs]), one) for one in options]
    weighed.sort(key=lambda pair: pair[0].usd_per_iteration)
    return weighed[0][1]._replace(contenders=tuple(each for each, _ in weighed))


def _with_each_medium(cluster: Cluster, job: PlacedJob, static: Costs | None) -> Iterator[CabledRival]:
    """The design's own optics, and copper where that reaches."""
    switched = [level for level in job.network.levels if level.switch_ports]
    for copper in {False, any(_takes_copper(level) for level in switched)}:
        changes = {level: _without_switch(job, level, copper) for level in switched}
        rival = PlacedJob(job.iteration, job.network.with_levels(changes))
        pairs = dict(zip(job.network.levels, rival.network.levels, strict=True))
        if static and all((a.ports, a.tier.two_way) == (b.ports, b.tier.two_way) for a, b in pairs.items()):
            yield CabledRival(
                cluster, rival, {d._replace(level=pairs[d.level]): c for d, c in static.items()}
            )
        else:
            yield CabledRival(cluster, rival, plan_circuits(rival).static)


def _smaller_domains(cluster: Cluster, job: PlacedJob) -> Iterator[CabledRival]:
    """One dead server stops a whole cabled domain, so its buyer may prefer smaller ones."""
    level = job.network.levels[0]
    if isinstance(level, TorusLevel):
        cubes = -(-level.packing.size // level.tier.cube)
        sizes = {-(-cubes // 2**halvings) * level.tier.cube for halvings in range(cubes.bit_length() + 1)}
    else:
        sizes = {max(span, cluster.gpus.per_server) for span in level.packing.spans}
    for size in sorted(size for size in sizes if size < level.packing.size and level.switch_ports):
        smaller = replace(cluster, scale_up=replace(cluster.scale_up, size=size, shape=()))
        placed = laid_out(PlacedJob(job.iteration, loaded_network(smaller, job.iteration)))
        yield from _with_each_medium(smaller, placed, None)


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
