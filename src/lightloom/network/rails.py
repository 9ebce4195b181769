"""Rails: the GPUs that have the same position in their servers share a leaf switch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.network.clos import Clos
from lightloom.network.wiring import Parts, Wiring


@dataclass(frozen=True, slots=True)
class Rails:
    """A server is a run of `rails` GPUs. The servers form `units`, and a unit has a leaf for each rail."""

    rails: int
    units: int
    on_leaf: int  # the servers of a unit
    homes: int = 1  # the leaves that each NIC is cabled to
    a_switch: int = 1  # rails so small that they share their leaf

    @classmethod
    def of(cls, gpus: int, rails: int, room: int, homes: int = 1) -> Self:
        """The fewest units whose leaves each serve at most `room` servers, all about as full."""
        units = -(-gpus // (rails * room))
        return cls(rails, units, -(-gpus // (rails * units)), homes)

    @property
    def leaves(self) -> int:
        return self.units * -(-self.rails // self.a_switch) * self.homes

    def wire(
        self,
        wiring: Wiring,
        ends: Ints,
        tree: Clos,
        bytes_per_s: float,
        latency_s: float,
        *,
        prefix: str = "",
        parts: Parts = (),
        planes: int = 1,
    ) -> Ints:
        """Join `ends[gpu, port]` by a tree that has these leaves, and return its top switches."""
        gpu, home = np.divmod(np.arange(len(ends) * self.homes), self.homes)
        server, rail = np.divmod(gpu, self.rails)
        first = server // self.on_leaf * (self.leaves // self.units)
        leaf = first + rail // self.a_switch * self.homes + home
        order = np.argsort(leaf, kind="stable")
        return tree.wire(
            wiring,
            ends[gpu[order]],
            bytes_per_s,
            latency_s,
            prefix=prefix,
            parts=parts,
            planes=planes,
            leaves=leaf[order],
        )

    def cross(
        self, wiring: Wiring, gpus: Ints, bytes_per_s: float, latency_s: float, prefix: str = ""
    ) -> None:
        """Let a sender change rails inside its own server, so that a NIC carries only its own rail."""
        servers = wiring.add_switches(f"{prefix}server", len(gpus) // self.rails).repeat(self.rails)
        wiring.link(gpus, servers, bytes_per_s, latency_s, preferred=True)
        wiring.link(servers, gpus, bytes_per_s, latency_s)
