"""All that a controller knows: running summaries of the failures and traffic that it has seen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.pods import PodFabric

PORT_MEMORIES = np.array([1.0, 2.5, 6.0, 16.0, 50.0])  # in intervals
TRAFFIC_MEMORIES = np.array([1.0, 1.5, 2.5, 5.0, 12.0])
_SPREAD_MEMORIES = np.array([2.5, 12.0])
_NEVER = 1e6


@dataclass(frozen=True, eq=False, slots=True)
class Past:
    """Exponential moving averages. A memory is the time constant of one, in intervals."""

    failures: Floats  # [switch, pod, memory]: the share of recent intervals in which the port failed
    quiet: Floats  # [switch, pod]: intervals since it last failed
    rested: Floats  # [switch, pod]: intervals since it was last down
    traffic: Floats  # [sender, receiver, memory]: mean demand; the first is the latest
    spread: Floats  # [sender, receiver, memory]: mean absolute deviation from the middle mean
    matrices: int = 0  # seen so far

    @classmethod
    def empty(cls, fabric: PodFabric) -> Self:
        ports, pairs = (fabric.uplinks, fabric.pods), (fabric.pods, fabric.pods)
        return cls(
            np.zeros((*ports, len(PORT_MEMORIES))),
            np.full(ports, _NEVER),
            np.full(ports, _NEVER),
            np.zeros((*pairs, len(TRAFFIC_MEMORIES))),
            np.zeros((*pairs, len(_SPREAD_MEMORIES))),
        )

    def with_ports(self, down: Bools, failed: Bools) -> Self:
        """The summaries after one more interval of ports."""
        return replace(
            self,
            failures=self.failures + (failed[..., None] - self.failures) / PORT_MEMORIES,
            quiet=(self.quiet + 1) * ~failed,
            rested=(self.rested + 1) * ~down,
        )

    def with_traffic(self, demand: Floats) -> Self:
        seen = self.matrices + 1
        miss = np.abs(demand - self.traffic[..., 2]) if self.matrices else 0.1 * demand
        return replace(
            self,
            traffic=self.traffic + (demand[..., None] - self.traffic) / np.minimum(TRAFFIC_MEMORIES, seen),
            spread=self.spread + (miss[..., None] - self.spread) / np.minimum(_SPREAD_MEMORIES, seen),
            matrices=seen,
        )


@dataclass(frozen=True, eq=False, slots=True)
class Observation:
    """What a policy knows as an interval starts."""

    fabric: PodFabric
    circuits: Ints
    down: Bools
    past: Past
