"""Packet switches: each port of a node is on a folded Clos network of its own."""

import math
from functools import cached_property

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Group
from lightloom.network.clos import Clos
from lightloom.network.levels.level import Level, Path
from lightloom.network.levels.rails import RailLevel
from lightloom.network.packing import Packing
from lightloom.network.wiring import Part, Wiring


class ClosLevel(Level):
    topology = "clos"

    @classmethod
    def of_nics(cls, cluster: Cluster, domains: Packing) -> Level:
        if cluster.scale_out.nic_ports > cluster.scale_out.planes:
            return RailLevel.of_nics(cluster, domains)
        return super().of_nics(cluster, domains)

    @property
    def _plane_uplinks(self) -> int:
        return -(-self.uplinks * self.breakout // self.ports)

    @cached_property
    def plane(self) -> Clos:
        used = max(self.block_nodes, default=1)
        return Clos.sized(self.places, used, self.tier.radix, self._plane_uplinks, self.oversubscription)

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        tier, plane, role, nodes = self.tier, self.plane, self.role, max(self.block_nodes)
        each, on_leaf = (
            self._planes_a_switch(self.places + self._plane_uplinks, tier.radix),
            min(plane.children[0], nodes),
        )
        leaf_uplinks = self.ports * math.ceil(on_leaf / self.oversubscription)
        upper = (
            Part(role.inner_links, "link", leaf_uplinks, on_leaf),
            Part(role.upper_switches, "switch", self.ports * math.prod(plane.parents), nodes),
        )
        edge = Part(role.links, "link", self.ports), Part(role.switches, "switch", self.ports, on_leaf, each)
        parts = [edge] + [upper] * (len(plane.children) - 1)
        tops = [
            plane.wire(
                wiring,
                ends[:, ports],
                tier.bytes_per_s,
                tier.hop_s,
                prefix=prefix + name,
                parts=parts,
                planes=planes,
            )
            for name, ports, planes in wiring.planes(self.ports, each)
        ]
        return np.concatenate(tops)

    def path(self, group: Group, *, neighbours: bool = False) -> Path:
        """In closed form. Only the share of a member's traffic that leaves its leaf is oversubscribed."""
        tier, on_leaf = self.tier, self.plane.children[0]
        rate = self.ports * tier.bytes_per_s
        if group.span <= on_leaf and (on_leaf % group.span == 0 or len(self.plane.children) == 1):
            return Path(2 * tier.hop_s, rate)
        latency_s = 2 * len(self.plane.children) * tier.hop_s
        if self.oversubscription == 1:
            return Path(latency_s, rate)
        return super().path(group, neighbours=neighbours)
