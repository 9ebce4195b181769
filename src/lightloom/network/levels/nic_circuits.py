"""Optical switches that the NICs plug straight into: photonic rails, and circuits beside packets."""

from dataclasses import dataclass, replace

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.network.levels.circuits import CircuitLevel
from lightloom.network.levels.clos import ClosLevel
from lightloom.network.levels.level import NICS, REGION, Level
from lightloom.network.packing import Packing
from lightloom.network.wiring import Part, Wiring


@dataclass(frozen=True, kw_only=True, eq=False)
class AcrossDomains(CircuitLevel):
    """Circuits that join each GPU to its like in other domains, so a switch has a port for each domain."""

    joins_pods = False

    domain: int  # GPUs

    @property
    def mesh_nodes(self) -> int:
        return -(-self.packing.size // self.domain)

    @property
    def switch_ports(self) -> int:
        return self.mesh_nodes if self.tier.switch else 0


class PhotonicRails(AcrossDomains):
    """Each rail has optical switches of its own, and nothing joins the rails but the scale-up domains."""

    topology = "photonic-rails"

    @classmethod
    def scale_out(cls, cluster: Cluster, domains: Packing) -> tuple[Level, ...]:
        _refuse_sites(cluster)
        nics = ClosLevel.of_nics(cluster, domains)
        return (cls(**nics.settings(), domain=domains.size),)

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        # When a rail's switch is down, its GPUs send through the other rails.
        switch = Part(self.role.switches, "switch", self.ports * self.domain, len(ends))
        for rail in range(min(self.domain, len(ends))):
            self.join(wiring, ends[rail :: self.domain], switch)
        return ends[:, 0]


class RegionLevel(AcrossDomains):
    """MixNet's hybrid: some of a domain's NICs are on its region's optical switch, the rest on packets.

    A domain's GPUs share its NICs, so each GPU is timed with its share of every one.
    """

    topology = "hybrid"

    @classmethod
    def scale_out(cls, cluster: Cluster, domains: Packing) -> tuple[Level, ...]:
        _refuse_sites(cluster)
        tier, gpus, domain = cluster.scale_out, cluster.gpus.count, domains.size
        packets = max(1, (cluster.scale_up.size - tier.optical_nics) * domain // cluster.scale_up.size)
        region = cls(
            role=REGION,
            tier=replace(tier, bytes_per_s=tier.bytes_per_s / domain),
            packing=domains.grouped(tier.size // cluster.scale_up.size),
            places=tier.size,
            ports=max(1, domain - packets),
            domain=domain,
        )
        nics = SharedNics(
            role=NICS,
            tier=replace(tier, bytes_per_s=tier.bytes_per_s * packets / domain),
            packing=region.packing.grouped(gpus),
            places=gpus,
            ports=1,
            nics=True,
            domain=domain,
            shared=packets,
        )
        return region, nics

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        whole = replace(self, tier=replace(self.tier, bytes_per_s=self.tier.bytes_per_s * self.domain))
        owners = _owners(ends, self.domain, np.arange(self.domain - self.ports, self.domain))
        whole.join(wiring, owners, Part(self.role.switches, "switch", self.ports, self.packing.size))
        return ends[:, 0]


@dataclass(frozen=True, kw_only=True, eq=False)
class SharedNics(ClosLevel):
    """A non-blocking fabric with a plane for each of the few NICs that a domain's GPUs share."""

    domain: int
    shared: int

    @property
    def node_gpus(self) -> int:
        """Its parts are cabled to whole domains."""
        return self.domain

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        if not wiring.physical:
            return super().wire(wiring, ends, prefix)
        owners = _owners(ends, self.domain, np.arange(self.shared))
        by_domain = ClosLevel(
            role=self.role,
            tier=replace(self.tier, bytes_per_s=self.tier.bytes_per_s * self.domain / self.shared),
            packing=Packing.singly((1, len(owners))).grouped(len(owners)),
            places=len(owners),
            ports=self.shared,
            nics=True,
        )
        return by_domain.wire(wiring, owners, prefix)

    def _one_block(self, nodes: int) -> Wiring:
        wiring = Wiring([""] * nodes, nodes, physical=True)
        self.wire(wiring, np.arange(nodes)[:, None], "")
        return wiring


def _owners(ends: Ints, domain: int, places: Ints) -> Ints:
    """[domain, NIC] -> the GPU beside that NIC."""
    return ends[(np.arange(0, len(ends), domain)[:, None] + places).clip(max=len(ends) - 1), 0]


def _refuse_sites(cluster: Cluster) -> None:
    if cluster.scale_across:
        raise InputError(
            f"scale_across: long links are not modelled on a {cluster.scale_out.topology} fabric. "
            "Give one site, or another scale_out.topology."
        )
