"""The policies that learn nothing."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.control.steering.past import Observation, Past
from lightloom.control.steering.worth import PAYBACK, look_ahead, waiting
from lightloom.model.pods import RouteAction, TopoAction


class Policy(Protocol):
    def act(self, seen: Observation) -> tuple[TopoAction, RouteAction]: ...


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Matches circuits to smoothed traffic, when that pays back soon enough, and routes it optimally."""

    reconfigure: bool = True
    payback: float = PAYBACK  # the intervals within which a change must make up for its stall
    change_penalty: float = 1.0
    memory: int = 2  # which mean of the traffic is the forecast
    margin: float = 1.0  # deviations added to the forecast
    hedge: float = 2.0  # the burst to hedge against, in deviations
    window: float = 0.0  # for how many intervals after a failure a port is suspect
    suspect_risk: float = 0.3  # the risk of a suspect port
    risk_penalty: float = 1.0
    risk_aversion: float = 10.0

    def act(self, seen: Observation) -> tuple[TopoAction, RouteAction]:
        return self.given(seen, self.risk(seen.past))

    def risk(self, past: Past) -> Floats:
        return np.where(past.quiet < self.window, self.suspect_risk, 0.0)

    def usual(self, past: Past) -> Floats:
        return past.traffic[..., self.memory]

    def given(self, seen: Observation, risk: Floats) -> tuple[TopoAction, RouteAction]:
        """The rule's actions, with each port's risk supplied by the caller."""
        topo, route = self.propose(seen, risk)
        if self.reconfigure and self.payback < math.inf:
            pays = look_ahead(seen, topo, route, self.usual(seen.past)).payback < self.payback
            return topo if pays else waiting(topo), route
        return topo, route

    def propose(self, seen: Observation, risk: Floats) -> tuple[TopoAction, RouteAction]:
        """The actions if this were the time for a change."""
        demand = self.usual(seen.past) + self.margin * seen.past.spread[..., -1]
        return (
            TopoAction(risk, self.reconfigure, self.risk_penalty, self.change_penalty),
            RouteAction(demand, self.hedge * seen.past.spread[..., -1], self.risk_aversion),
        )


# `python -m benchmarks.steer tune` finds these settings.
STATIC = Rule(reconfigure=False, memory=1, margin=0.5, hedge=8.0)
REACTIVE = Rule(payback=3.0, change_penalty=0.02, memory=1, hedge=4.0)
FAILED_BEFORE = Rule(
    payback=5.0, change_penalty=0.1, margin=2.0, hedge=2.0, window=12, risk_penalty=20.0, risk_aversion=0.2
)
INFORMED = replace(FAILED_BEFORE, window=0.0)  # for true probabilities
