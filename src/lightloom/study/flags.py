"""What a reader of a study must know: designs that cannot be built, and what the model assumes."""

from collections.abc import Iterator

from lightloom.base.units import format_size
from lightloom.model.cluster import Cluster, Tier
from lightloom.planning.online.estimate import SKEW_NOTE
from lightloom.spec.catalogue.switches import ASSUMPTION, SWITCHES
from lightloom.spec.section import Assumption
from lightloom.study.network import Network
from lightloom.study.parts import LEAST_CORE_SWITCHES
from lightloom.workload.memory import Memory
from lightloom.workload.placement import NICS, PORTS

IDLE_POWER_SHARE = 0.25


def obstacles_to(cluster: Cluster, network: Network, memory: Memory | None) -> Iterator[str]:
    """Why the design cannot be built, or the job cannot run on it."""
    capacity, placement = cluster.gpus.kind.memory_bytes, network.placement
    if memory and memory.total_bytes > capacity:
        states = memory.total_bytes - memory.activations_bytes
        repair = (
            "Raise job.zero" if states > capacity / 2 else "Lower job.micro_batch, set job.recompute to full"
        )
        yield (
            f"The job exceeds GPU memory: it needs {format_size(memory.total_bytes)} "
            f"of {format_size(capacity)}. {repair}, or split the model over more GPUs."
        )
    yield from _short_of_ports(
        cluster.scale_up, cluster.scale_up.size, "GPUs of a domain", "Lower scale_up.size"
    )
    yield from _short_of_ports(cluster.scale_out, placement.pods, "pods", "Raise scale_out.pod")


def warnings_about(cluster: Cluster, network: Network) -> Iterator[str]:
    placement = network.placement
    for key, given, used, blocks in (
        ("scale_up.size", cluster.scale_up.size, placement.domain, placement.domains),
        ("scale_out.pod", cluster.scale_out.size, placement.pod, placement.pods),
    ):
        if used < given and blocks > 1:
            yield f"Whole groups of ranks fill only {used:,} of the {given:,} places in {key}."
    for level in (PORTS, NICS):
        tier = network.tier(level)
        if (
            tier.calibration
            and (uses := network.uses(level))
            and (outside := tier.calibration.warning(uses[0].size_bytes))
        ):
            yield f"{tier.key}.calibration: {outside}"


def _short_of_ports(tier: Tier, needed: int, what: str, repair: str) -> Iterator[str]:
    if tier.switch and needed > tier.switch.ports:
        larger = [switch.name for switch in SWITCHES.values() if switch.ports >= needed]
        choice = f", or choose a switch with more: {', '.join(larger)}" if larger else ""
        yield (
            f"The {tier.name} tier needs more ports than its switch has: {needed:,} {what} on a "
            f"{tier.switch.ports:,}-port {tier.switch.name} switch. {repair}{choice}."
        )


def model_assumptions(network: Network) -> Iterator[Assumption]:
    stated = {
        "rank order": "tensor, expert, context, data, pipeline",
        "pipeline schedule": "one forward, one backward",
        "packet switches": "ideal spraying, with no congestion beyond the links' rates",
        "fat tree": "the design's ports and uplinks on packet switches, over copper within a rack",
        "core switches": f"a pod's uplinks are spread over at least {LEAST_CORE_SWITCHES}",
        "power": f"servers, network, and spares idling at {IDLE_POWER_SHARE:.0%}; no cooling or storage",
    }
    if any(use.routed for use in network.timer.counts):
        stated["expert routing"] = SKEW_NOTE
    return (Assumption(name, value, ASSUMPTION) for name, value in stated.items())
