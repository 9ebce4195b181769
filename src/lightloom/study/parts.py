"""A fabric's parts: all that is bought, and what a fault in each does to the job."""

import math
from collections.abc import Sequence
from functools import cache, partial

from lightloom.model.cluster import Cluster, Gpus
from lightloom.model.faults import Bursts, Inventory, Parts, Seating
from lightloom.model.iteration import Compute
from lightloom.network.levels.level import Level
from lightloom.network.network import Line, Network
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.sim.campaign.domains import spares_per_pool
from lightloom.sim.campaign.pools import Prices
from lightloom.sim.campaign.recovery import DropReplica, Recovery, ShrinkGroup
from lightloom.spec.catalogue.parts import CO_PACKAGED, COPPER
from lightloom.spec.recovery import DROP_REPLICA, SHRINK_GROUP
from lightloom.study.circuits.degraded import slowdowns
from lightloom.study.ownership import HOURS_A_MONTH, Holdings, annuity, usd_per_hour


def holdings(cluster: Cluster, bill: Sequence[Line], failing: Inventory, spare_servers: int) -> Holdings:
    gpus, pooled = cluster.gpus, [parts for parts in failing.parts if parts.kind == "laser"]
    return Holdings(
        gpus=gpus.count,
        spare_gpus=spare_servers * gpus.per_server,
        gpu_usd=gpus.price_usd,
        gpu_w=gpus.power_w,
        network_usd=sum(line.price_usd for line in bill),
        network_w=sum(line.power_w for line in bill),
        lasers=sum(p.count + p.domains * spares_per_pool(p, cluster.faults.lasers) for p in pooled),
        laser_faults_per_s=sum(
            p.count / found.mtbf_s for p in pooled if (found := cluster.faults.reliability(p))
        ),
    )


def prices(cluster: Cluster, bill: Sequence[Line], failing: Inventory) -> Prices:
    """Against the whole cost without spare servers, whose number the campaign has yet to find."""
    held, terms = holdings(cluster, bill, failing, 0), cluster.costs
    whole = sum(usd_per_hour(held, terms).values())
    if not whole:
        return Prices()
    a_dollar = annuity(terms) / HOURS_A_MONTH / whole
    return Prices(3600 * terms.visit / whole, terms.laser * a_dollar, terms.laser_reach * a_dollar)


def inventory(job: PlacedJob, cluster: Cluster, alternatives: Sequence[Costs]) -> Inventory:
    """The `alternatives` are the costs that the job runs on, then any that it can fall back on."""
    gpus, slowdown_of = cluster.gpus, cache(partial(slowdowns, job, alternatives))
    found: list[Parts] = []
    lasers: list[Parts] = []
    for level, part, count in job.network.parts():
        if inside_servers(level, gpus):
            continue
        # A switch takes its share from every node, and a link only from its own.
        slowdown = slowdown_of(level, part.width, planes=part.kind == "switch")[
            part.shares - 1 :: part.shares
        ]
        switch = "optical" if level.switch_ports else "electrical"
        technology = (part.link or level.tier.link) if part.kind == "link" else switch
        domains, servers = (
            max(1, round(count * part.shares / part.width)),
            part.nodes * level.node_gpus / gpus.per_server,
        )
        found.append(
            Parts(
                part.name,
                part.kind,
                count,
                technology,
                domains,
                slowdown,
                min(math.ceil(servers), gpus.servers),
                size=1 / level.breakout if part.kind == "link" else 1.0,  # A split cable is still one.
            )
        )
        if technology == CO_PACKAGED and not lasers:
            lasers.append(_lasers(found[-1], level.packing.blocks))
    bursts, seats = _bursts(job, gpus, alternatives[0]), seating(cluster, job.network)
    return Inventory(gpus.servers, gpus.spare_servers, (*found, *lasers), bursts, seats, gpus.per_server)


def seating(cluster: Cluster, network: Network) -> Seating | None:
    """Tensor, expert and context groups stay within a domain, as far as they fit in one."""
    levels, parallel, per_server = network.tiers[0], cluster.job.parallel, cluster.gpus.per_server
    packing, shrinks = levels[-1].packing, cluster.recovery.method == SHRINK_GROUP
    span = max(parallel.group(axis).span for axis in ("tensor", "expert", "context"))
    block = -(-max(level.lost_together for level in levels) // per_server)
    group = -(-min(span, packing.size) // (per_server * block)) * block
    if group == 1 or levels[-1].regroups:
        return None
    sizes = sorted(packing.sizes.elements(), reverse=True)
    filled = tuple(-(-size // (per_server * group)) * group for size in sizes)
    places = max(cluster.scale_up.size // per_server, filled[0])
    return Seating(filled=filled, places=places, group=group, block=block, shrinks=shrinks)


def recovery(cluster: Cluster, iteration_s: float) -> Recovery:
    settings, parallel, servers = cluster.recovery, cluster.job.parallel, cluster.gpus.servers
    common, replicas = (cluster.checkpoint, iteration_s), settings.replicas or 1
    if settings.method == DROP_REPLICA:
        return DropReplica(*common, stall_s=settings.stall_s, replicas=replicas, servers=servers)
    if settings.method == SHRINK_GROUP:
        groups = parallel.ranks // parallel.tensor // replicas
        return ShrinkGroup(*common, stall_s=settings.stall_s, groups=groups, servers=servers)
    return Recovery(*common)


def inside_servers(level: Level, gpus: Gpus) -> bool:
    """Such a level's faults are among the server's own."""
    return level.tier.link == COPPER and level.places <= gpus.per_server and not (level.nics or level.below)


def _lasers(links: Parts, pools: int) -> Parts:
    """One for each co-packaged link, pooled by block. Dark channels are spread over a pool's GPUs."""
    nodes = -(-links.domains // pools)
    slowdown = tuple(extra for extra in links.slowdown for _ in range(nodes))
    return Parts("lasers", "laser", links.count, domains=pools, slowdown=slowdown)


def _bursts(job: PlacedJob, gpus: Gpus, costs: Costs) -> Bursts | None:
    """The mean stretch of compute between the collectives that leave a GPU on co-packaged optics."""
    iteration = job.iteration
    levels = [tier[0] for tier in job.network.tiers[:2] if tier and tier[0].tier.link == CO_PACKAGED]
    counts = {demand: job.graph.counts[demand] for level in levels for demand in job.demands(level)}
    if not counts:
        return None
    waiting_s = sum(count * costs[demand].seconds for demand, count in counts.items())
    ops = iteration.stages[0].ops(iteration.micro_batches)
    stretches = max(1, min(sum(counts.values()), sum(count for op, count in ops if isinstance(op, Compute))))
    return Bursts(iteration.compute_s / stretches, waiting_s / stretches, gpus.kind.power_w)
