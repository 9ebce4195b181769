"""The twin's fabric: its links, the job's connections, and the routes that switches give them."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.cabling import HOST, STORAGE, UPLINK, Cabling, LeafSpine
from lightloom.model.graph import LinkGraph, Paths
from lightloom.network.routing.ecmp import Router
from lightloom.network.wiring import Wiring
from lightloom.sim.packet.fabric import entries
from lightloom.spec.roce import Roce

_LENGTH_SPREAD = 0.1  # an assumption. Cables of one length would never reorder sprayed packets.


class Pairs(NamedTuple):
    src: Ints
    dst: Ints
    connection: Ints


class Avoided(NamedTuple):
    """Cables that are out of use: at their own ends, and in everybody's routes."""

    local: frozenset[int] = frozenset()
    everywhere: frozenset[int] = frozenset()


class Routes(NamedTuple):
    out: Paths
    back: Paths


@dataclass(frozen=True, eq=False)
class Testbed:
    """Cable c is link 2c upwards and link 2c + 1 downwards."""

    __test__ = False  # pytest collects classes by name
    fabric: LeafSpine
    roce: Roce
    seed: int

    @cached_property
    def cabling(self) -> Cabling:
        return _wired(self.fabric, self.roce.nic_ports)[0]

    @cached_property
    def network(self) -> LinkGraph:
        return _wired(self.fabric, self.roce.nic_ports)[1]

    @cached_property
    def ring(self) -> Pairs:
        """The all-reduce's queue pairs."""
        src = np.repeat(np.arange(self.fabric.hosts), self.roce.connections)
        return Pairs(src, (src + 1) % self.fabric.hosts, np.arange(len(src)) % self.roce.connections)

    @cached_property
    def sessions(self) -> Pairs:
        """A TCP connection from each host to the first, which holds the job's store."""
        src = np.arange(1, self.fabric.hosts)
        return Pairs(src, 0 * src, np.full(len(src), self.roce.connections))

    def routes(self, pairs: Pairs, avoided: Avoided, *, hashed: bool = False) -> Routes:
        """Adaptive routing applies to RoCE only. Other traffic is `hashed`."""
        spray = self.roce.routing == "adaptive" and not hashed
        router = Router(self.network, "spray" if spray else "ecmp", self.seed)
        rates, never = self.network.bytes_per_s * self._usable(avoided), np.zeros(len(self.network.src), bool)
        ways = (pairs.src, pairs.dst), (pairs.dst, pairs.src)
        return Routes(*(router.paths(src, dst, pairs.connection, rates, never)[0] for src, dst in ways))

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
        downwards = np.arange(len(usable)) % 2
        _, group = np.unique(network.src * len(usable) + downwards * (network.dst + 1), return_inverse=True)
        has_choice = np.bincount(group, usable & ~local)[group] > 0
        return usable & ~(local & has_choice)


def path_loss(paths: Paths, cable_loss: Floats) -> Floats:
    """The share of each flow's packets that do not arrive."""
    flow, entry = entries(paths)
    lost = paths.share[entry] * cable_loss[paths.link[entry] // 2]
    with np.errstate(divide="ignore"):
        kept = np.exp(np.bincount(flow, np.log1p(-np.minimum(lost, 1)), len(paths.first)))
    return np.where(np.isinf(paths.latency_s), 1.0, 1 - kept)


@cache
def _wired(fabric: LeafSpine, nic_ports: int) -> tuple[Cabling, LinkGraph]:
    cabling = fabric.cabling(nic_ports)
    number = {name: index for index, name in enumerate(cabling.roles)}
    ends = np.array([(number[cable.lower], number[cable.upper]) for cable in cabling.cables])
    wiring = Wiring(list(number), len(cabling.devices(HOST)) + len(cabling.devices(STORAGE)))
    lengths = 1 + _LENGTH_SPREAD * np.random.default_rng(0).uniform(-1, 1, (len(ends), 1))
    wiring.link(ends, ends[:, ::-1], fabric.bytes_per_s, fabric.hop_s * lengths)
    description = f"{fabric.hosts} hosts on {fabric.leaves} leaves and {fabric.spines} spines"
    return cabling, wiring.graph(description, ranks_forward=False)
