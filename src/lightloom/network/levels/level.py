"""One level of a network: blocks of nodes, each joined in the same way."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.cluster import Cluster, Tier
from lightloom.model.iteration import Group
from lightloom.network.packing import Packing
from lightloom.network.wiring import Part, Wiring
from lightloom.spec.catalogue.links import OPTICS
from lightloom.spec.catalogue.switches import Switch

TOPOLOGIES: dict[str, type["Level"]] = {}


class Role(NamedTuple):
    """What a level and its parts are called. Parts of one name meet the same faults in every fabric."""

    name: str
    block: str  # in the names of its nodes
    links: str
    switches: str
    inner_links: str
    upper_switches: str


PORTS = Role(
    "scale-up ports",
    "domain",
    "scale-up links",
    "scale-up switches",
    "scale-up spine links",
    "scale-up spines",
)
NICS = Role("NICs", "pod", "NIC links", "leaf switches", "leaf-spine links", "spine switches")
UPLINKS = Role("uplinks", "core", "uplinks", "core switches", "core links", "core spines")
REGION = Role("circuit NICs", "region", "circuit links", "regional switches", "", "")


class Path(NamedTuple):
    """What each member of a group gets from a level, while all the group's sets exchange data at once."""

    latency_s: float
    bytes_per_s: float


NO_WAY = Path(0.0, 1e-6)  # too slow ever to be chosen


@dataclass(frozen=True, kw_only=True, eq=False)
class Level(ABC):
    """A new kind of level needs a `topology` and a `wire` method. Its bill, faults and speed follow.

    A topology that is made of other levels than the usual ones overrides `scale_up` or `scale_out`.
    """

    topology: ClassVar[str]  # in a cluster file
    optical: ClassVar[bool | None] = False  # whether its tier has an optical switch; None allows either
    joins_pods: ClassVar[bool] = False  # as `scale_out.topology`, it joins the pods and not a pod's NICs

    role: Role
    tier: Tier  # its rates, latencies and prices
    packing: Packing  # of the ranks into its blocks
    places: int  # the nodes that a block is built for
    ports: int  # of a node
    below: "Level | None" = None  # whose blocks are its nodes, and which its traffic crosses; else GPUs are
    nics: bool = False  # each port is a NIC
    uplinks: int = 0  # that the next level takes from each block
    oversubscription: float = 1.0
    breakout: int = 1  # of its cables and ports, so many are bought as one

    def __init_subclass__(cls) -> None:
        if "topology" in vars(cls):
            TOPOLOGIES[cls.topology] = cls

    @classmethod
    def scale_up(cls, cluster: Cluster, ranks: Packing) -> tuple["Level", ...]:
        """The levels that this topology stands for as `scale_up.topology`. The last holds the domains."""
        tier = cluster.scale_up
        level = cls(
            role=PORTS,
            tier=tier,
            packing=ranks.grouped(tier.size),
            places=tier.size,
            ports=tier.ports,
            oversubscription=tier.oversubscription,
        )
        return (level,)

    @classmethod
    def scale_out(cls, cluster: Cluster, domains: Packing) -> tuple["Level", ...]:
        """Likewise as `scale_out.topology`. The last level has one block, which holds all the GPUs."""
        packets = TOPOLOGIES["clos"]
        nics = (packets if cls.joins_pods else cls).of_nics(cluster, domains)
        uplinks = (cls if cls.joins_pods else packets)(
            role=UPLINKS,
            tier=cluster.scale_out,
            packing=nics.packing.grouped(cluster.gpus.count),
            places=nics.packing.blocks,
            ports=cluster.scale_out.ports,
            below=nics,
        )
        return nics, uplinks

    @classmethod
    def of_nics(cls, cluster: Cluster, domains: Packing) -> "Level":
        """The level that joins the NICs of each pod. A NIC's ports share its rate, and split switch ports."""
        tier, gpus, lanes = cluster.scale_out, cluster.gpus.count, cluster.scale_out.nic_ports
        pods = domains.grouped(gpus if tier.size >= gpus else tier.size // cluster.scale_up.size)
        return cls(
            role=NICS,
            tier=replace(tier, bytes_per_s=tier.bytes_per_s / lanes, radix=tier.radix * lanes),
            packing=pods,
            places=min(tier.size, gpus),
            ports=lanes,
            breakout=lanes,
            nics=True,
            uplinks=tier.ports * (pods.blocks > 1),
        )

    @abstractmethod
    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        """Join one block, given the graph's node for each `[node, port]`. Returns those that hold uplinks."""

    def settings(self) -> dict[str, Any]:
        """What another kind of level needs to take this one's place."""
        return {field.name: getattr(self, field.name) for field in fields(Level)}

    def forwarding_s(self, relays: float, relayed_bytes: float) -> float:
        """What relaying costs a GPU. Where the nodes are pods, their switches relay for nothing."""
        tier = self.tier
        return 0.0 if self.below else relays * tier.forward_s + relayed_bytes / tier.forward_bytes_per_s

    @property
    def name(self) -> str:
        return self.role.name

    @property
    def switch(self) -> Switch | None:
        """The optical switch, if the level's circuits can be planned."""
        return None

    @property
    def switch_ports(self) -> int:
        """That each of its optical switches needs. None, if its links pass through no such switch."""
        return 0

    @property
    def reconfig_s(self) -> float:
        return self.switch.reconfig_s if self.switch else 0.0

    @property
    def lost_together(self) -> int:
        """The GPUs that one dead GPU takes out of use. On a switch, any healthy server can stand in."""
        return 1

    @property
    def regroups(self) -> bool:
        """Whether its blocks are formed afresh from the healthy servers, so that any spare serves any."""
        return False

    @property
    def flight_s(self) -> float:
        """Its delay, if that is so long that the levels within have to allow for it."""
        return 0.0

    @property
    def node_gpus(self) -> int:
        return self.below.packing.size if self.below else 1

    @cached_property
    def block_nodes(self) -> Counter[int]:
        """How many blocks there are with each number of nodes. None, if the level has nothing to join."""
        if self.places == 1 and not self.nics:
            return Counter()
        if self.below is None:
            return self.packing.sizes
        counts = np.diff(self.below.packing.block_of(self.packing.edges)).tolist()
        return Counter(counts * (self.packing.blocks // len(counts)))

    @cached_property
    def parts(self) -> tuple[Counter[Part], Counter[str]]:
        """The cables and switches, and the hardware that is paid for. Like blocks are wired only once."""
        parts, hardware = Counter[Part](), Counter[str]()
        for nodes, blocks in self.block_nodes.items():
            wiring = self._one_block(nodes)
            parts.update({part: blocks * count for part, count in wiring.counts.items()})
            hardware.update({name: blocks * count for name, count in wiring.hardware.items()})
            hardware["nic"] += blocks * nodes * self.ports * self.nics
        # Light is switched fibre by fibre, however many ports share a transceiver.
        pairs = hardware.pop("optical_port", 0) * OPTICS[self.tier.optics].pairs
        bought = Counter({name: -(-count // self.breakout) for name, count in hardware.items()})
        halved = self.tier.circulators
        return +parts, bought + Counter(optical_port=-(-pairs // (1 + halved)), circulator=pairs * halved)

    def path(self, group: Group, *, neighbours: bool = False) -> Path:
        """With each member sending evenly to all the others, or else to the next, over all shortest paths."""
        from lightloom.network.routing.ecmp import Router

        nodes = max(self.block_nodes)
        graph = self._one_block(nodes).graph(self.name, ranks_forward=True)
        members = group.members(-(-nodes // group.span) * group.span)
        shifts = np.arange(1, 2 if neighbours else group.size)
        src, dst = np.broadcast_arrays(
            members[..., None], members[:, np.arange(group.size)[:, None] - shifts]
        )
        present = (src < nodes) & (dst < nodes)
        src, dst, unmerged = src[present], dst[present], np.zeros(len(graph.src), bool)
        paths, _ = Router(graph, "spray").paths(src, dst, 0 * src, graph.bytes_per_s, unmerged)
        load = np.bincount(paths.link, paths.share, len(graph.src)) / graph.bytes_per_s
        return Path(float(paths.latency_s.max()), len(shifts) / float(load.max()))

    def _one_block(self, nodes: int) -> Wiring:
        wiring = Wiring([""] * nodes, 0 if self.below else nodes)
        self.wire(wiring, np.broadcast_to(np.arange(nodes)[:, None], (nodes, self.ports)), "")
        return wiring

    def _planes_a_switch(self, plane_ports: int, radix: int) -> int:
        """Between blocks, a switch with ports to spare holds several planes, but never most of them."""
        return max(1, min(radix // plane_ports, self.ports // LEAST_CORE_SWITCHES)) if self.below else 1


LEAST_CORE_SWITCHES = 4
