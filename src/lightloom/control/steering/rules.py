"""The policies that learn nothing."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.control.steering.past import Observation, Past
from lightloom.model.pods import RouteAction, TopoAction


class Policy(Protocol):
    def act(self, seen: Observation) -> tuple[TopoAction, RouteAction]: ...


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Matches circuits to smoothed traffic, and routes it optimally."""

    reconfigure: bool = True
    change_penalty: float = 1.0
    memory: int = 2  # which mean of the traffic is the forecast
    margin: float = 1.0  # deviations added to the forecast
    hedge: float = 16.0  # the burst to hedge against, in deviations
    window: float = 0.0  # for how many intervals after a failure a port is suspect
    suspect_risk: float = 0.3  # the risk of a suspect port
    risk_penalty: float = 1.0
    risk_aversion: float = 10.0

    def act(self, seen: Observation) -> tuple[TopoAction, RouteAction]:
        return self.given(seen, np.where(seen.past.quiet < self.window, self.suspect_risk, 0.0))

    def usual(self, past: Past) -> Floats:
        return past.traffic[..., self.memory]

    def given(self, seen: Observation, risk: Floats) -> tuple[TopoAction, RouteAction]:
        """The rule's actions, with each port's risk supplied by the caller."""
        demand = self.usual(seen.past) + self.margin * seen.past.spread[..., -1]
        return (
            TopoAction(risk, self.reconfigure, self.risk_penalty, self.change_penalty),
            RouteAction(demand, self.hedge * seen.past.spread[..., -1], self.risk_aversion),
        )


# `python -m benchmarks.steer tune` finds these settings.
STATIC = Rule(reconfigure=False, margin=0.5)
REACTIVE = Rule(change_penalty=3.0, memory=1, hedge=12.0)
FAILED_BEFORE = Rule(window=6, risk_penalty=3.0, risk_aversion=50.0)
INFORMED = Rule(risk_penalty=5.0)  # for true probabilities
