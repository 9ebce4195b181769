"""What a reader of a study must know: designs that cannot be built, and what the model assumes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from math import inf

from lightloom.base.units import format_rate, format_size, format_time
from lightloom.model.cluster import SCALE_ACROSS, SCALE_UP, Cluster
from lightloom.model.job import Job
from lightloom.network.levels.circuits import CircuitLevel
from lightloom.network.levels.level import LEAST_CORE_SWITCHES, NICS, REGION, UPLINKS, Level
from lightloom.network.levels.torus import TorusLevel
from lightloom.network.network import Network
from lightloom.network.physics import Link
from lightloom.planning.online.estimate import SKEW_NOTE
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.spec.catalogue.switches import ASSUMPTION, SWITCHES, Switch
from lightloom.spec.recovery import DROP_REPLICA
from lightloom.spec.section import Assumption
from lightloom.study.ownership import IDLE_POWER_SHARE
from lightloom.workload.memory import peak_memory
from lightloom.workload.roofline import operand_bytes


def obstacles_to(cluster: Cluster, network: Network) -> Iterator[str]:
    """Why the design cannot be built, or the job cannot run on it."""
    capacity = cluster.gpus.kind.memory_bytes
    memory = peak_memory(cluster.job) if isinstance(cluster.job, Job) else None
    if memory and memory.total_bytes > capacity:
        states = memory.total_bytes - memory.activations_bytes
        repair = (
            "Raise job.zero" if states > capacity / 2 else "Lower job.micro_batch, set job.recompute to full"
        )
        yield (
            f"The job exceeds GPU memory: it needs {format_size(memory.total_bytes)} "
            f"of {format_size(capacity)}. {repair}, or split the model over more GPUs."
        )
    for level in network.levels:
        if level.tier.switch and level.switch_ports > level.tier.switch.ports:
            yield _short_of_ports(level, level.tier.switch)
        if isinstance(level, CircuitLevel) and level.only_pairs:
            key = f"{level.tier.key}.{'uplinks' if level.below else 'nic_ports'}"
            yield f"One two-way circuit joins nodes only in pairs, so it is timed as one-way. Give {key}: 2."
    for links in _links(network).values():
        # The longest links of a tier speak for the rest.
        yield from next((found for link in links[::-1] if (found := [*link.obstacles()])), ())


def _links(network: Network) -> dict[str, list[Link]]:
    """By tier. The long links between sites have line systems of their own."""
    links = defaultdict(list)
    for level in network.levels:
        if level.block_nodes and level.tier.name != SCALE_ACROSS:
            links[level.tier.key].append(Link.of(level))
    return links


def _at_odds(cluster: Cluster) -> Iterator[str]:
    """Settings of the job that its GPUs or its other settings do not allow."""
    job, gpu = cluster.job, cluster.gpus.kind
    if not isinstance(job, Job):
        return
    narrowest = 4 if gpu.fp4_speedup > gpu.fp8_speedup else 8 if gpu.fp8_speedup > 1 else 16
    if 8 * operand_bytes(job) < narrowest:
        yield (
            f"The {gpu.name} has no {job.precision} arithmetic, so products are timed at its {narrowest}-bit "
            "rate. Change job.precision or gpus.kind."
        )
    if cluster.recovery.method == DROP_REPLICA and job.zero and (replicas := cluster.recovery.replicas):
        ranks = job.parallel.data * job.parallel.context
        shard = job.parallel.shard or ranks
        if (ranks // replicas) % shard:
            yield (
                f"To be dropped, each of the {replicas:,} replicas must hold the whole state, but the time "
                f"and memory are those of ZeRO over {shard:,} ranks. Give job.parallel.shard: "
                f"{ranks // replicas}, with fewer job.recovery.replicas if that does not fit."
            )


def warnings_about(cluster: Cluster, job: PlacedJob) -> Iterator[str]:
    yield from _at_odds(cluster)
    for link in chain(*_links(job.network).values()):
        yield from link.warnings()
    for level in (levels[0] for levels in job.network.tiers):
        tier, packing = level.tier, level.packing
        if packing.size < tier.size and packing.blocks > 1:
            key = f"{tier.key}.{'size' if tier.name == SCALE_UP else 'pod'}"
            yield f"Whole groups of ranks fill only {packing.size:,} of the {tier.size:,} places in {key}."
        demands = job.demands(level)
        if tier.calibration and demands and (outside := tier.calibration.warning(demands[0].size_bytes)):
            yield f"{tier.key}.calibration: {outside}"


def _short_of_ports(level: Level, switch: Switch) -> str:
    what, repair = {
        UPLINKS: ("pods", "Raise scale_out.pod"),
        NICS: ("domains", "Raise scale_up.size"),
        REGION: ("domains of a region", "Lower scale_out.pod"),
    }.get(level.role, ("GPUs of a domain" if level.switch else "ports for its cubes", "Lower scale_up.size"))
    larger = [other.name for other in SWITCHES.values() if other.ports >= level.switch_ports]
    choice = f", or choose a switch with more: {', '.join(larger)}" if larger else ""
    return (
        f"The {level.tier.name} tier needs more ports than its switch has: {level.switch_ports:,} {what} "
        f"on a {switch.ports:,}-port {switch.name} switch. {repair}{choice}."
    )


def model_assumptions(cluster: Cluster, job: PlacedJob) -> Iterator[Assumption]:
    stated = {
        "rank order": ", ".join(cluster.job.parallel.order),
        "packet switches": "ideal spraying, with no congestion beyond the links' rates",
        "fat tree": "the packet fabric with the cheapest token for this job, on the design's GPUs and NICs",
        "core switches": f"a pod's uplinks are spread over at least {LEAST_CORE_SWITCHES}",
        "power": f"servers, network, and spares idling at {IDLE_POWER_SHARE:.0%}; no cooling or storage",
    }
    stated |= {link.name: str(link) for link in chain(*_links(job.network).values())}
    for level in (level for level in job.network.levels if not level.below):
        tier = level.tier
        if (level.switch or isinstance(level, TorusLevel)) and level.forwarding_s(1, 1):
            copying = f", and copying at {format_rate(tier.forward_bytes_per_s)}" * (
                tier.forward_bytes_per_s < inf
            )
            stated[f"relaying on the {level.name}"] = f"{format_time(tier.forward_s)} at each GPU{copying}"
        if isinstance(level, TorusLevel) and level.block_nodes:
            stated[f"{tier.key}.shape"] = "x".join(map(str, level.layout_of().sides))
    if any(demand.routed for demand in job.graph.counts):
        stated["expert routing"] = SKEW_NOTE
    return (Assumption(name, value, ASSUMPTION) for name, value in stated.items())
