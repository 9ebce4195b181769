"""The parts of a network: how many, at what price and power, and what their faults do to the job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lightloom.model.cluster import Gpus, Tier
from lightloom.model.faults import Bursts, Inventory, Parts
from lightloom.model.iteration import Compute
from lightloom.spec.catalogue.parts import CO_PACKAGED, COPPER, PLUGGABLE
from lightloom.study.degraded import slowdowns
from lightloom.study.electrical import Clos, domain_plane, pod_network
from lightloom.study.network import Network
from lightloom.workload.placement import NICS, PORTS, UPLINKS
from lightloom.workload.timing import Prices

LEAST_CORE_SWITCHES = 4  # so that no one switch holds all of a pod's uplinks
_NAMES = {
    "nic": "NICs",
    "electrical_port": "electrical switch ports",
    "optical_port": "optical switch ports",
    COPPER: "copper cable ends",
    PLUGGABLE: "pluggable transceivers",
    CO_PACKAGED: "co-packaged transceivers",
}


@dataclass(frozen=True, slots=True)
class Line:
    """Of a bill of materials."""

    tier: str
    part: str
    count: int
    price_usd: float  # of them all
    power_w: float


def bill_of_materials(network: Network, gpus: Gpus) -> tuple[Line, ...]:
    counted = (
        (network.scale_up, _scale_up_counts(network, gpus)),
        (network.scale_out, _scale_out_counts(network, gpus)),
    )
    return tuple(
        Line(
            tier.name,
            _NAMES[part],
            count,
            count * tier.costs[part].price_usd,
            count * tier.costs[part].power_w,
        )
        for tier, counts in counted
        for part, count in counts.items()
        if count
    )


def inventory(network: Network, gpus: Gpus, ways: Sequence[Prices]) -> Inventory:
    """`ways` are the prices that the job runs on, then any that it can fall back on."""
    parts = [
        *_scale_up_parts(network, gpus, ways),
        *_pod_parts(network, gpus, ways),
        *_uplink_parts(network, gpus, ways),
    ]
    links = [p for p in parts if p.technology == CO_PACKAGED]
    lasers = [_lasers(links[0], network)] if links else []
    present = tuple(p for p in (*parts, *lasers) if p.count)
    return Inventory(gpus.servers, gpus.spare_servers, present, _bursts(network, gpus, ways[0]))


def _bursts(network: Network, gpus: Gpus, prices: Prices) -> Bursts | None:
    """The mean stretch of compute between scale-up collectives, where optics sit beside the GPU."""
    counts = {use: network.timer.counts[use] for use in network.uses(PORTS)}
    if network.scale_up.link != CO_PACKAGED or not counts:
        return None
    waiting_s = sum(count * prices[use].seconds for use, count in counts.items())
    iteration = network.timer.iteration
    ops = iteration.stages[0].ops(iteration.micro_batches)
    stretches = max(1, min(sum(counts.values()), sum(count for op, count in ops if isinstance(op, Compute))))
    return Bursts(iteration.compute_s / stretches, waiting_s / stretches, gpus.kind.power_w)


def _inside_servers(tier: Tier, gpus: Gpus) -> bool:
    """Such a tier's faults are among the server's own."""
    return tier.size == 1 or (tier.link == COPPER and tier.size <= gpus.per_server)


def _scale_up_counts(network: Network, gpus: Gpus) -> dict[str, int]:
    tier, plane = network.scale_up, domain_plane(network.scale_up)
    ends = gpus.count * tier.ports
    if tier.size == 1:
        return {}
    if tier.switch:
        return {"optical_port": ends, tier.link: ends}
    return {
        "electrical_port": ends * plane.ports // plane.endpoints,
        tier.link: 2 * ends * (plane.endpoints + plane.inner_links) // plane.endpoints,
    }


def _scale_out_counts(network: Network, gpus: Gpus) -> dict[str, int]:
    tier, pods = network.scale_out, network.placement.pods
    pod, core = pod_network(tier, gpus.count, pods), Clos(pods, tier.radix)
    uplinks = pods * pod.uplinks
    packet_planes = 0 if tier.switch else pod.uplinks
    return {
        "nic": gpus.count,
        "electrical_port": pods * pod.ports + packet_planes * core.ports,
        "optical_port": uplinks if tier.switch else 0,
        tier.link: 2 * (gpus.count + pods * pod.inner_links) + uplinks + packet_planes * core.ports,
    }


def _scale_up_parts(network: Network, gpus: Gpus, ways: Sequence[Prices]) -> Iterator[Parts]:
    tier, domains = network.scale_up, network.placement.domains
    if _inside_servers(tier, gpus):
        return
    one_link, whole_plane = (
        slowdowns(network, ways, PORTS, tier.ports, planes=planes) for planes in (False, True)
    )
    yield Parts("scale-up links", "link", gpus.count * tier.ports, tier.link, gpus.count, one_link)
    plane = domain_plane(tier)
    switches = domains * tier.ports * (1 if tier.switch else plane.leaves + plane.upper_switches)
    servers = -(-network.placement.domain // gpus.per_server)
    yield Parts("scale-up switches", "switch", switches, _technology(tier), domains, whole_plane, servers)


def _pod_parts(network: Network, gpus: Gpus, ways: Sequence[Prices]) -> Iterator[Parts]:
    """A GPU has one NIC on one leaf, so there is no way round either."""
    tier, pods = network.scale_out, network.placement.pods
    pod = pod_network(tier, gpus.count, pods)
    leaves, servers = pods * pod.leaves, -(-pod.leaf_endpoints // gpus.per_server)
    yield Parts("NIC links", "link", gpus.count, tier.link, gpus.count)
    yield Parts("leaf switches", "switch", leaves, "electrical", leaves, servers_lost=servers)
    if pod.levels > 1:
        slowdown = slowdowns(network, ways, NICS, pod.leaf_endpoints, planes=False)
        yield Parts("leaf-spine links", "link", pods * pod.inner_links, tier.link, leaves, slowdown, servers)
        slowdown = slowdowns(network, ways, NICS, pod.upper_switches, planes=True)
        spines = pods * pod.upper_switches
        yield Parts("spine switches", "switch", spines, "electrical", pods, slowdown, servers * pod.leaves)


def _uplink_parts(network: Network, gpus: Gpus, ways: Sequence[Prices]) -> Iterator[Parts]:
    tier, pods = network.scale_out, network.placement.pods
    if pods == 1:
        return
    one_link, whole_plane = (
        slowdowns(network, ways, UPLINKS, tier.ports, planes=planes) for planes in (False, True)
    )
    yield Parts(
        "uplinks", "link", pods * tier.ports, tier.link, pods, one_link, -(-tier.size // gpus.per_server)
    )
    ports, radix = (pods, tier.switch.ports) if tier.switch else (Clos(pods, tier.radix).ports, tier.radix)
    planes_each = max(1, min(radix // ports, tier.ports // LEAST_CORE_SWITCHES))
    switches = -(-tier.ports // planes_each) * -(-ports // radix)
    slowdown = whole_plane[planes_each - 1 :: planes_each]
    yield Parts("core switches", "switch", switches, _technology(tier), 1, slowdown, gpus.servers)


def _lasers(links: Parts, network: Network) -> Parts:
    """One for each co-packaged link, pooled by domain or pod. Dark channels are spread over a pool's GPUs."""
    pools = network.placement.domains if links.name == "scale-up links" else network.placement.pods
    nodes = -(-links.domains // pools)
    slowdown = tuple(extra for extra in links.slowdown for _ in range(nodes))
    return Parts("lasers", "laser", links.count, domains=pools, slowdown=slowdown)


def _technology(tier: Tier) -> str:
    return "optical" if tier.switch else "electrical"
