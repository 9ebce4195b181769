"""Optical circuit switches: each port of a node is on a switch plane of its own."""

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.fabric import Fabric
from lightloom.model.pods import PodFabric
from lightloom.network.levels.level import Level
from lightloom.network.wiring import Part, Wiring
from lightloom.spec.catalogue.switches import Switch

NEVER_S = 1e9  # a delay that no plan will pay
_CABLES = Switch(
    name="fixed cabling",
    description="No switch at all",
    ports=2**31,
    move_s=NEVER_S,
    relock_s=0.0,
    port_price_usd=0.0,
    port_power_w=0.0,
    sources={},
)


class CircuitLevel(Level):
    topology = "circuits"
    optical = True
    joins_pods = True

    @property
    def switch(self) -> Switch:
        return self.tier.switch or _CABLES

    @property
    def switch_ports(self) -> int:
        return self.places if self.tier.switch and self.block_nodes else 0

    @property
    def lost_together(self) -> int:
        """No spare can be cabled into a dead node's place."""
        return 1 if self.tier.switch else self.packing.size

    @property
    def only_pairs(self) -> bool:
        """Whether one two-way circuit is a node's only way to several others. That cannot be built."""
        outermost = bool(self.below or self.nics)
        return outermost and self.tier.two_way and self.ports == 1 and self.mesh_nodes > 2

    @property
    def two_way(self) -> bool:
        return self.tier.two_way and not self.only_pairs

    @property
    def mesh_nodes(self) -> int:
        """The most that can have circuits to each other."""
        return max(self.block_nodes, default=1)

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        each = self._planes_a_switch(self.places, self.switch.ports)
        self.join(wiring, ends, Part(self.role.switches, "switch", self.ports, max(self.block_nodes), each))
        return ends[:, 0]

    def join(self, wiring: Wiring, ends: Ints, switch: Part) -> None:
        """The nodes that can have circuits to each other."""
        tier, fibre = self.tier, Part(self.role.links, "link", self.ports)
        mesh = _even_mesh(*ends.shape)
        wiring.circuits(ends, mesh, tier.bytes_per_s, tier.hop_s, fibre, switch if tier.switch else None)

    def fabric(self) -> Fabric:
        """One block, as the planner sees it."""
        return Fabric(
            nodes=self.mesh_nodes,
            ports=self.ports,
            bytes_per_s=self.tier.bytes_per_s,
            startup_s=self.tier.startup_s,
            hop_s=self.tier.hop_s,
            reconfig_s=self.reconfig_s,
            duplex=self.two_way,
        )

    def pod_fabric(self) -> PodFabric:
        """One block, as steering sees it."""
        return PodFabric(
            pods=self.mesh_nodes, uplinks=self.ports, reconfig_s=self.reconfig_s, duplex=self.two_way
        )


class CabledLevel(CircuitLevel):
    """The best single topology for the job, cabled once."""

    topology = "cabled"
    optical = False


def _even_mesh(nodes: int, ports: int) -> Ints:
    """The port that each port is joined to, before any job has planned its own circuits.

    Ports go in pairs, ahead and back by a stride that grows from pair to pair. An odd one goes half way.
    """
    node, port = np.indices((nodes, ports))
    stride = (port // 2 % max(1, nodes // 2) + 1) * np.where(port % 2, -1, 1) * (nodes > 1)
    across = np.where(node < nodes // 2 * 2, (node + nodes // 2) % max(1, nodes // 2 * 2), node)
    paired = (port < ports // 2 * 2) & (nodes > 1)
    return np.where(paired, (node + stride) % nodes * ports + (port ^ 1), across * ports + port)
