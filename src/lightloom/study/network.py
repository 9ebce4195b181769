"""A job placed on a cluster's two tiers."""

from dataclasses import dataclass
from typing import Self

from lightloom.model.cluster import Tier
from lightloom.model.iteration import Group, Iteration
from lightloom.study.electrical import packet_s
from lightloom.workload.placement import NICS, PORTS, UPLINKS, Placement, Use
from lightloom.workload.timing import IterationTimer, Priced, Prices


@dataclass(frozen=True)
class Network:
    scale_up: Tier
    scale_out: Tier
    timer: IterationTimer

    @classmethod
    def of(cls, iteration: Iteration, scale_up: Tier, scale_out: Tier) -> Self:
        # Stages do not run in step, so circuits between them would tie up scale-up ports for good.
        on_ports = scale_up.switch is None
        placement = Placement.of(iteration, scale_up.size, scale_out.size)
        return cls(scale_up, scale_out, IterationTimer(iteration, placement, handoff_on_ports=on_ports))

    @property
    def placement(self) -> Placement:
        return self.timer.placement

    @property
    def reconfig_s(self) -> dict[str, float]:
        tiers = (self.scale_up, self.scale_out)
        return {tier.name: tier.switch.reconfig_s if tier.switch else 0.0 for tier in tiers}

    @property
    def optical_levels(self) -> list[str]:
        """Those that are switched optically and carry something."""
        return [level for level in (PORTS, UPLINKS) if self.tier(level).switch and self.uses(level)]

    def tier(self, level: str) -> Tier:
        return self.scale_up if level == PORTS else self.scale_out

    def uses(self, level: str) -> list[Use]:
        """Heaviest first."""
        counts = self.timer.counts
        return sorted(
            (use for use in counts if use.level == level), key=lambda use: -use.size_bytes * counts[use]
        )

    def time_s(self, prices: Prices) -> float:
        return self.timer.time_s(prices, self.reconfig_s)

    def by_packets(self, use: Use, working: float = 1.0) -> Priced:
        return Priced(packet_s(use, self.tier(use.level), self.placement.pods, working))

    def by_nics(self, use: Use) -> Priced:
        """Scale-up traffic sent through the pod's packet switches instead."""
        return Priced(self.by_packets(use._replace(level=NICS)).seconds, by_nics=True)

    def packet_prices(self) -> dict[Use, Priced]:
        return {use: self.by_packets(use) for use in self.timer.counts}


def by_shape(uses: list[Use]) -> dict[Group, list[Use]]:
    """Uses among the same nodes can share their circuits."""
    return {
        shape: [use for use in uses if use.shape == shape]
        for shape in dict.fromkeys(use.shape for use in uses)
    }
