"""A cluster's two tiers as one network of links."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.traffic import Pattern
from lightloom.network.shapes import Wiring, tree_shape, wire_tree
from lightloom.study.network import Network
from lightloom.study.simulate.uplinks import PodRoutes, wire_uplinks
from lightloom.workload.placement import UPLINKS, Leg, Use
from lightloom.workload.timing import Prices


@dataclass(frozen=True, eq=False)
class WiredCluster:
    """Optical scale-up has no links yet: the plans that run on it add theirs."""

    wiring: Wiring
    domain: Ints  # of each rank
    pod: Ints
    scale_up: Ints  # links
    scale_out: Ints
    routes: dict[Use, PodRoutes]

    def steer(self, leg: Leg, pattern: Pattern) -> Pattern:
        """The pattern, with the planner's routes for those of its flows that go between pods."""
        return self.routes[leg[-1]].steer(pattern) if leg[-1] in self.routes else pattern

    @classmethod
    def of(cls, network: Network, prices: Prices) -> Self:
        """A GPU's electrical ports are one link, and so are the uplinks that are planned as one plane."""
        placement, up, out = network.placement, network.scale_up, network.scale_out
        wiring = Wiring.of_ranks(network.timer.iteration.ranks, "gpu")
        domain, pod = (
            _block_of(wiring.ranks, size, placement.spans) for size in (placement.domain, placement.pod)
        )
        if up.switch is None:
            for number, gpus in enumerate(_runs(domain)):
                shape, rate = tree_shape(len(gpus), up.radix), up.ports * up.bytes_per_s
                wire_tree(
                    wiring,
                    gpus,
                    shape,
                    rate,
                    up.hop_s,
                    oversubscription=up.oversubscription,
                    prefix=f"domain{number}.",
                )
        inside = wiring.links
        gateways = wiring.add_switches("pod", pod[-1] + 1)
        for number, gpus in enumerate(_runs(pod)):
            shape = tree_shape(len(gpus), out.radix)
            tops = wire_tree(wiring, gpus, shape, out.bytes_per_s, out.hop_s, prefix=f"pod{number}.")
            wiring.cable(tops, gateways[number], out.ports * out.bytes_per_s, 0.0)
        if out.switch is None:
            wiring.cable(gateways, wiring.add_switches("core", 1), out.ports * out.bytes_per_s, out.hop_s)
        plans = {use: p.plan for use, p in prices.items() if use.level == UPLINKS and p.plan}
        routes = wire_uplinks(wiring, pod, gateways, plans)
        return cls(wiring, domain, pod, np.arange(inside), np.arange(inside, wiring.links), routes)


def _block_of(ranks: int, block: int, spans: tuple[int, ...]) -> Ints:
    """Each rank's domain or pod, where every group that is wider than one starts a new one."""
    rank, inner = np.arange(ranks), next((span for span in spans if span > block), ranks)
    return rank // inner * -(-inner // block) + rank % inner // block


def _runs(block: Ints) -> list[Ints]:
    return np.split(np.arange(len(block)), np.flatnonzero(np.diff(block)) + 1)
