"""One laser pool of a cluster file, as the options of `reserve`."""

import math
from dataclasses import replace
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.units import parse_count
from lightloom.formats.cluster_file import read_cluster
from lightloom.health.faults import laser_causes
from lightloom.model.faults import Parts
from lightloom.network.network import Network
from lightloom.options.declare import ClusterSource
from lightloom.options.reserve import ReserveOptions
from lightloom.spec.catalogue.parts import CO_PACKAGED


def with_hardware(options: ReserveOptions, source: ClusterSource) -> ReserveOptions:
    """The pool that `run` simulates gives every option that was left out."""
    cluster = read_cluster(source)
    pools, settings = _laser_pools(Network.of(cluster)), cluster.faults.lasers
    reliability = cluster.faults.reliability(pools)
    if reliability is None and options.p_laser is None:
        raise InputError("cluster: its lasers never fail. Give them a rate under faults, or give --p-laser.")
    # Faults of one part may overlap, so the mean number under repair is not yet a chance.
    under_repair = reliability.down_share() if reliability else 0.0
    chances = [-math.expm1(-cause.share * under_repair) for cause in laser_causes(settings)]
    lasers = pools.per_domain if options.lasers is None else parse_count(options.lasers, "lasers", 1, 2**53)
    housed = lasers * (1 + settings.spare_share)
    described = {
        "lasers": lasers,
        "enclosure": settings.enclosure,
        "cooling_paths": math.ceil(housed / settings.cooling_path),
        "power_feeds": math.ceil(housed / settings.power_feed),
        **dict(zip(("p_laser", "p_enclosure", "p_cooling", "p_power"), chances, strict=True)),
    }
    left_out: dict[str, Any] = {
        name: value for name, value in described.items() if getattr(options, name) is None
    }
    return replace(options, **left_out)


def _laser_pools(network: Network) -> Parts:
    """A laser for each link of the innermost co-packaged level, pooled by block."""
    for level, part, count in network.parts():
        if part.kind == "link" and level.tier.link == CO_PACKAGED:
            return Parts("lasers", "laser", count, domains=level.packing.blocks)
    raise InputError(
        "cluster: has no co-packaged links, and so no pool of lasers. Give a tier link: co-packaged."
    )
