"""Packet-switched networks: their size, and the time of a collective on them."""

from dataclasses import dataclass

from lightloom.model.cluster import Tier
from lightloom.planning.online.estimate import skew_factor
from lightloom.workload.placement import NICS, PORTS, Use


@dataclass(frozen=True, slots=True)
class Clos:
    """A folded Clos network over `endpoints`, whose top level also holds `uplinks`."""

    endpoints: int
    radix: int
    uplinks: int = 0
    oversubscription: float = 1.0  # above the leaves

    @property
    def levels(self) -> int:
        levels, reach = 1, self.radix
        while reach < self.endpoints + self.uplinks:
            levels, reach = levels + 1, reach * (self.radix // 2)
        return levels

    @property
    def leaf_endpoints(self) -> int:
        share = self.oversubscription / (1 + self.oversubscription)
        return self.endpoints if self.levels == 1 else int(self.radix * share)

    @property
    def leaves(self) -> int:
        return -(-self.endpoints // self.leaf_endpoints)

    @property
    def inner_links(self) -> int:
        return round((self.levels - 1) * self.endpoints / self.oversubscription)

    @property
    def ports(self) -> int:
        return self.endpoints + 2 * self.inner_links + self.uplinks

    @property
    def upper_switches(self) -> int:
        """Those above the leaves."""
        if self.levels == 1:
            return 0
        leaf_ports = self.endpoints + self.inner_links // (self.levels - 1)
        return -(-(self.ports - leaf_ports) // self.radix)


def domain_plane(tier: Tier) -> Clos:
    """What joins one port of each GPU of a scale-up domain."""
    return Clos(tier.size, tier.radix, oversubscription=tier.oversubscription)


def pod_network(tier: Tier, gpus: int, pods: int) -> Clos:
    return Clos(tier.size, tier.radix, tier.ports) if pods > 1 else Clos(min(tier.size, gpus), tier.radix)


def packet_s(use: Use, tier: Tier, pods: int, working: float = 1.0) -> float:
    """The best that the cost model allows when every node reaches every other, as with ideal spraying.

    `working` is the share of the links that is up.
    """
    levels, bytes_per_s = _path(use, tier, pods)
    latency_s = tier.startup_s + 2 * levels * tier.hop_s
    members, whole_s = use.shape.size, use.size_bytes / (bytes_per_s * working)
    exchange_s = latency_s + whole_s * (members - 1) / members * (skew_factor(members) if use.routed else 1)
    if use.kind in ("all-reduce", "broadcast"):
        two_steps_s = 2 * exchange_s if use.kind == "all-reduce" else 2 * latency_s + whole_s
        return min(two_steps_s, latency_s + whole_s * (members - 1))
    return exchange_s if use.kind in ("all-gather", "reduce-scatter", "all-to-all") else latency_s + whole_s


def _path(use: Use, tier: Tier, pods: int) -> tuple[int, float]:
    """The levels of switches that a use climbs, and the rate of one of its nodes."""
    if use.level == PORTS:
        plane = domain_plane(tier)
        if use.shape.span <= plane.leaf_endpoints:
            return 1, tier.ports * tier.bytes_per_s
        return plane.levels, tier.ports * tier.bytes_per_s / tier.oversubscription
    if use.level == NICS:
        return Clos(tier.size, tier.radix, tier.ports).levels, tier.bytes_per_s
    return Clos(pods, tier.radix).levels, tier.ports * tier.bytes_per_s
