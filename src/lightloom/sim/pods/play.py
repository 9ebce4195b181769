"""What a policy's actions cost, interval by interval."""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.control.steering.past import Observation
from lightloom.control.steering.rules import Policy
from lightloom.control.steering.step import effective_capacity, rewire, split
from lightloom.control.steering.topology import bundles, usable
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import RouteAction, TopoAction
from lightloom.network.routing.mlu import Routing, balance, reachable
from lightloom.network.routing.relay_descent import link_loads
from lightloom.sim.pods.episode import Episode

LOSS_WEIGHT = 5.0  # 1% of the traffic meeting a failure is as bad as 5% more MLU
GAP = 0.02


class Score(NamedTuple):
    mlu: float  # with the ports that failed in the interval out
    lost: float  # the share of its traffic
    changed: float  # the share of ports that got a new circuit
    cost: float  # the MLU over the busiest pod's own load, plus the weighted loss


class Play:
    """One run through an episode, a step for each interval."""

    def __init__(self, episode: Episode, circuits: Ints | None = None) -> None:
        self.episode, self.now = episode, episode.intervals.start
        self.circuits = episode.first_circuits if circuits is None else circuits
        self.routing: Routing | None = None  # once the last interval's failures were routed round

    @property
    def over(self) -> bool:
        return self.now == self.episode.intervals.stop

    def seen(self) -> Observation:
        down = self.episode.faults.down[self.now - self.over]
        return Observation(self.episode.fabric, self.circuits, down, self.episode.pasts[self.now])

    def step(self, topo: TopoAction, route: RouteAction) -> Score:
        """Rewire and route for the forecast. Then traffic comes, ports fail, and routing is redone."""
        seen, fabric = self.seen(), self.episode.fabric
        demand, failed = self.episode.demand[self.now], self.episode.faults.failed[self.now]
        circuits = rewire(seen, topo, route)
        routing = split(seen, circuits, topo.risk, route, GAP)
        count, failing = bundles(usable(circuits, seen.down), failed.astype(np.float64))
        hit_load = float((link_loads(demand, routing.splits) * failing / np.maximum(count, 1)).sum())
        capacity = effective_capacity(fabric, seen.circuits, usable(circuits, seen.down | failed))
        if failing.any():
            same = np.ones_like(capacity)
            routing = balance(capacity, route.demand, same, gap=GAP, burst=route.burst, start=routing)
        mlu = float((link_loads(demand, routing.splits) / np.where(capacity > 0, capacity, np.inf)).max())
        # A failure comes halfway through the interval, on average.
        stranded = float((demand * (1 - (reachable(count) * 1.0 + reachable(capacity)) / 2)).sum())
        reroute_share = fabric.reroute_s / fabric.interval_s
        lost = (hit_load * reroute_share + stranded) / (demand.sum() or 1.0)
        changed = float(np.mean((circuits != seen.circuits) & (circuits != NO_RECEIVER)))
        self.circuits, self.routing, self.now = circuits, routing, self.now + 1
        return Score(
            mlu, lost, changed, mlu / _least_mlu(demand, fabric.uplinks) + LOSS_WEIGHT * lost / reroute_share
        )

    def through(self, policy: Policy) -> Score:
        """The means over the rest of the episode."""
        scores = [self.step(*policy.act(self.seen())) for _ in range(self.now, self.episode.intervals.stop)]
        return Score(*np.mean(scores, axis=0).tolist())


def _least_mlu(demand: Floats, uplinks: int) -> float:
    """The busiest pod's load on its own uplinks, which no circuits can improve on."""
    return float(max(demand.sum(0).max(), demand.sum(1).max())) / uplinks or 1.0
