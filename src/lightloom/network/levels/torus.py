"""Fixed cables from node to node, with no switch. Nodes forward for each other."""

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.network.levels.level import Level
from lightloom.network.wiring import Part, Wiring


class TorusLevel(Level):
    """Two ports go to each of up to three dimensions, and any further pairs double them in turn."""

    topology = "torus"
    most_dimensions = 3

    @property
    def lost_together(self) -> int:
        """No spare can be cabled into a dead node's place."""
        return self.packing.size

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        if self.ports % 2:
            raise InputError(
                f"{self.tier.key}.topology: a {self.topology} needs its ports in pairs, and a node has "
                f"{self.ports}. Give an even number, or another topology."
            )
        sides = squarest(len(ends), min(self.most_dimensions, self.ports // 2))
        grid, part = ends.reshape(*sides, -1), Part(self.role.links, "link", self.ports)
        for pair in range(self.ports // 2 if sides else 0):
            # Neighbouring ranks lie along the last axis, which gets the first pair.
            ahead = np.roll(grid[..., 2 * pair + 1], -1, -1 - pair % len(sides))
            wiring.cable(grid[..., 2 * pair], ahead, self.tier.bytes_per_s, self.tier.hop_s, part)
        return ends[:, 0]


class RingLevel(TorusLevel):
    topology = "ring"
    most_dimensions = 1


def squarest(nodes: int, dimensions: int) -> tuple[int, ...]:
    """Sides above 1, rising, that multiply to `nodes` and are as near to equal as they can be."""
    if nodes == 1 or dimensions == 1:
        return (nodes,) * (nodes > 1)
    side = max(side for side in range(1, int(nodes ** (1 / dimensions) + 1e-9) + 1) if nodes % side == 0)
    return (side,) * (side > 1) + squarest(nodes // side, dimensions - 1)
