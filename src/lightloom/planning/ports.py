"""Failed ports, and the circuits that remain possible."""

from dataclasses import dataclass
from functools import lru_cache

from lightloom.base.arrays import Ints
from lightloom.model.plan import NO_RECEIVER
from lightloom.network.routing.topology import Circuit, Topology
from lightloom.planning.topologies.duplex import duplexed, without_dark_links


@dataclass(frozen=True)
class PortState:
    """The state of the ports before a collective."""

    held: tuple[Circuit | None, ...]  # None where the first circuit is free
    dark: tuple[frozenset[int], ...]  # [port]: the nodes that can neither send nor receive on it
    duplex: bool = False

    def allowed(self, topology: Topology) -> Topology:
        """The topology itself or, if links must be duplex, the nearest one that is."""
        return duplexed(topology) if self.duplex else topology

    @property
    def held_receivers(self) -> list[Ints | None]:
        return [circuit.receivers if circuit else None for circuit in self.held]

    def repaired(self, topology: Topology) -> Topology:
        """Each port's circuit, with its dark nodes spliced out."""
        if not any(self.dark):
            return topology
        if self.duplex:
            return without_dark_links(topology, self.dark)
        return Topology(tuple(map(spliced, topology.circuits, self.dark)))

    def holds(self, topology: Topology) -> bool:
        """Whether the topology can be had at once."""
        return all(
            held in (None, circuit) for held, circuit in zip(self.held, topology.circuits, strict=True)
        )

    def completions(self, filler: Topology) -> list[Topology]:
        """What the ports hold, with any free ones taken from `filler` or copied from a held one."""
        held = [circuit for circuit in self.held if circuit]
        fillers = [filler.circuits, held * len(self.held)] if held else []
        return [
            Topology(tuple(own or other for own, other in zip(self.held, f, strict=False))) for f in fillers
        ]


@lru_cache(4096)
def spliced(circuit: Circuit, dark: frozenset[int]) -> Circuit:
    """Whoever sent to a dark node now sends to the next lit node along the circuit."""
    if not dark:
        return circuit
    receivers = circuit.receivers.copy()
    for node in dark:
        receivers[receivers == node] = receivers[node]
        receivers[node] = NO_RECEIVER
    return Circuit.from_receivers(receivers)
