"""The twin's fabric: its links, the job's connections, and the routes that switches give them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.chaos.fabrics import equipped, hops_from
from lightloom.model.cabling import UPLINK, Cabling
from lightloom.model.graph import LinkGraph, Paths
from lightloom.network.routing.ecmp import Router
from lightloom.sim.packet.fabric import entries
from lightloom.spec.roce import Roce


class Pairs(NamedTuple):
    src: Ints
    dst: Ints
    connection: Ints


class Avoided(NamedTuple):
    """Cables that are out of use: at their own ends, and in everybody's routes."""

    local: frozenset[int] = frozenset()
    everywhere: frozenset[int] = frozenset()


class RoundTrip(NamedTuple):
    out: Paths
    back: Paths


@dataclass(frozen=True, eq=False)
class Testbed:
    """Cable c is link 2c upwards and link 2c + 1 downwards."""

    __test__ = False  # pytest collects classes by name
    fabric: LinkGraph  # without its storage servers and extra NIC ports
    roce: Roce
    seed: int
    in_cluster: bool

    @cached_property
    def cabling(self) -> Cabling:
        return equipped(self.fabric, self.roce.nic_ports)[0]

    @cached_property
    def network(self) -> LinkGraph:
        return equipped(self.fabric, self.roce.nic_ports)[1]

    @property
    def bytes_per_s(self) -> float:
        """Of a host's port."""
        return float(self.fabric.bytes_per_s[0])

    @cached_property
    def ring(self) -> Pairs:
        """The all-reduce's queue pairs."""
        src = np.repeat(np.arange(self.fabric.ranks), self.roce.connections)
        return Pairs(src, (src + 1) % self.fabric.ranks, np.arange(len(src)) % self.roce.connections)

    @cached_property
    def sessions(self) -> Pairs:
        """A TCP connection from each host to the first, which holds the job's store."""
        src = np.arange(1, self.fabric.ranks)
        return Pairs(src, 0 * src, np.full(len(src), self.roce.connections))

    def routes(self, pairs: Pairs, avoided: Avoided, *, hashed: bool = False) -> RoundTrip:
        """Adaptive routing applies to RoCE only. Other traffic is `hashed`."""
        spray = self.roce.routing == "adaptive" and not hashed
        router = Router(self.network, "spray" if spray else "ecmp", self.seed)
        rates, never = self.network.bytes_per_s * self._usable(avoided), np.zeros(len(self.network.src), bool)
        ways = (pairs.src, pairs.dst), (pairs.dst, pairs.src)
        return RoundTrip(*(router.paths(src, dst, pairs.connection, rates, never)[0] for src, dst in ways))

    def cable_name(self, cable: int) -> str:
        ends, port = self.cabling.cables[cable], self.network.port[2 * cable]
        return f"{ends.lower}-{ends.upper}" + (f"#{port}" if port else "")

    def pair_name(self, pairs: Pairs, index: int) -> str:
        return f"{self.network.names[pairs.src[index]]} to {self.network.names[pairs.dst[index]]}"

    @cached_property
    def is_uplink(self) -> Bools:
        return np.array([cable.role == UPLINK for cable in self.cabling.cables])

    def _usable(self, avoided: Avoided) -> Bools:
        """A device repairs by itself only where it has another way up, or another LAG member."""
        network = self.network
        usable, local = np.ones(len(network.src), bool), np.zeros(len(network.src), bool)
        usable.reshape(-1, 2)[list(avoided.everywhere)] = False
        local.reshape(-1, 2)[list(avoided.local)] = True
        has_choice = np.bincount(self._groups, usable & ~local)[self._groups] > 0
        return usable & ~(local & has_choice)

    @cached_property
    def _groups(self) -> Ints:
        """Links have one number if they lead up from one device, or else join the same two."""
        src, dst = self.network.src, self.network.dst
        height = hops_from(self.network, np.arange(self.network.ranks))
        towards = np.where(height[dst] > height[src], -1, dst)
        return np.unique([src, towards], axis=1, return_inverse=True)[1]


def path_loss(paths: Paths, cable_loss: Floats) -> Floats:
    """The share of each flow's packets that do not arrive."""
    flow, entry = entries(paths)
    lost = paths.share[entry] * cable_loss[paths.link[entry] // 2]
    with np.errstate(divide="ignore"):
        kept = np.exp(np.bincount(flow, np.log1p(-np.minimum(lost, 1)), len(paths.first)))
    return np.where(np.isinf(paths.latency_s), 1.0, 1 - kept)
