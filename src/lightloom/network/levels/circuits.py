"""Optical circuit switches: each port of a node is on a switch plane of its own."""

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.pods import PodFabric
from lightloom.network.levels.level import Level
from lightloom.network.wiring import Part, Wiring
from lightloom.spec.catalogue.switches import Switch


class CircuitLevel(Level):
    topology = "circuits"
    optical = True
    joins_pods = True

    @property
    def switch(self) -> Switch:
        assert self.tier.switch, "the network gives circuits only to a tier with an optical switch"
        return self.tier.switch

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        role, tier, nodes = self.role, self.tier, max(self.block_nodes)
        each = self._planes_a_switch(self.places, self.switch.ports)
        fibre, switch = (
            Part(role.links, "link", self.ports),
            Part(role.switches, "switch", self.ports, nodes, each),
        )
        wiring.circuits(ends, _even_mesh(*ends.shape), tier.bytes_per_s, tier.hop_s, fibre, switch)
        return ends[:, 0]

    def fabric(self) -> Fabric:
        """One block, as the planner sees it."""
        return Fabric(
            nodes=max(self.block_nodes, default=1),
            ports=self.ports,
            bytes_per_s=self.tier.bytes_per_s,
            startup_s=self.tier.startup_s,
            hop_s=self.tier.hop_s,
            reconfig_s=self.reconfig_s,
        )

    def pod_fabric(self) -> PodFabric:
        """One block, as steering sees it."""
        return PodFabric(
            pods=max(self.block_nodes, default=1), uplinks=self.ports, reconfig_s=self.reconfig_s
        )


def _even_mesh(nodes: int, ports: int) -> Ints:
    """The port that each port is joined to, before any job has planned its own circuits.

    Ports go in pairs, ahead and back by a stride that grows from pair to pair. An odd one goes half way.
    """
    node, port = np.indices((nodes, ports))
    stride = (port // 2 % max(1, nodes // 2) + 1) * np.where(port % 2, -1, 1) * (nodes > 1)
    across = np.where(node < nodes // 2 * 2, (node + nodes // 2) % max(1, nodes // 2 * 2), node)
    paired = (port < ports // 2 * 2) & (nodes > 1)
    return np.where(paired, (node + stride) % nodes * ports + (port ^ 1), across * ports + port)
