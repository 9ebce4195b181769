"""What a reader of a study must know: designs that cannot be built, and what the model assumes."""

from collections.abc import Iterator

from lightloom.base.units import format_size
from lightloom.model.cluster import Cluster
from lightloom.model.job import Job
from lightloom.network.levels.level import LEAST_CORE_SWITCHES, Level
from lightloom.network.network import Network
from lightloom.planning.online.estimate import SKEW_NOTE
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.spec.catalogue.switches import ASSUMPTION, SWITCHES, Switch
from lightloom.spec.section import Assumption
from lightloom.study.ownership import IDLE_POWER_SHARE
from lightloom.workload.memory import peak_memory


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
        if level.switch and level.places > level.switch.ports:
            yield _short_of_ports(level, level.switch)


def warnings_about(job: PlacedJob) -> Iterator[str]:
    for level in (levels[0] for levels in job.network.tiers):
        tier, packing = level.tier, level.packing
        if packing.size < tier.size and packing.blocks > 1:
            key = f"{tier.key}.{'pod' if level.nics else 'size'}"
            yield f"Whole groups of ranks fill only {packing.size:,} of the {tier.size:,} places in {key}."
        demands = job.demands(level)
        if tier.calibration and demands and (outside := tier.calibration.warning(demands[0].size_bytes)):
            yield f"{tier.key}.calibration: {outside}"


def _short_of_ports(level: Level, switch: Switch) -> str:
    what, repair = (
        ("pods", "Raise scale_out.pod") if level.below else ("GPUs of a domain", "Lower scale_up.size")
    )
    larger = [other.name for other in SWITCHES.values() if other.ports >= level.places]
    choice = f", or choose a switch with more: {', '.join(larger)}" if larger else ""
    return (
        f"The {level.tier.name} tier needs more ports than its switch has: {level.places:,} {what} on a "
        f"{switch.ports:,}-port {switch.name} switch. {repair}{choice}."
    )


def model_assumptions(cluster: Cluster, job: PlacedJob) -> Iterator[Assumption]:
    stated = {
        "rank order": ", ".join(cluster.job.parallel.order),
        "pipeline schedule": "one forward, one backward",
        "packet switches": "ideal spraying, with no congestion beyond the links' rates",
        "fat tree": "the packet fabric with the cheapest token for this job, on the design's GPUs and NICs",
        "core switches": f"a pod's uplinks are spread over at least {LEAST_CORE_SWITCHES}",
        "power": f"servers, network, and spares idling at {IDLE_POWER_SHARE:.0%}; no cooling or storage",
    }
    if any(demand.routed for demand in job.graph.counts):
        stated["expert routing"] = SKEW_NOTE
    return (Assumption(name, value, ASSUMPTION) for name, value in stated.items())
