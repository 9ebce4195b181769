"""The policies that learn nothing."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.control.steering.past import Past, Seen
from lightloom.model.pods import RouteAction, TopoAction


class Policy(Protocol):
    def act(self, seen: Seen) -> tuple[TopoAction, RouteAction]: ...


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Matches circuits to smoothed traffic, and routes it optimally."""

    reconfigure: bool = True
    thrift: float = 1.0
    memory: int = 2  # which mean of the traffic is the forecast
    margin: float = 1.0  # spreads added to it
    hedge: float = 16.0  # the burst to hedge against, in spreads
    window: float = 0.0  # "it failed before": for so many intervals after a failure...
    suspicion: float = 0.3  # ...a port has this risk
    caution: float = 1.0
    aversion: float = 10.0

    def act(self, seen: Seen) -> tuple[TopoAction, RouteAction]:
        return self.given(seen, np.where(seen.past.quiet < self.window, self.suspicion, 0.0))

    def usual(self, past: Past) -> Floats:
        return past.traffic[..., self.memory]

    def given(self, seen: Seen, risk: Floats) -> tuple[TopoAction, RouteAction]:
        """With risks that come from elsewhere."""
        demand = self.usual(seen.past) + self.margin * seen.past.spread[..., -1]
        return (
            TopoAction(risk, self.reconfigure, self.caution, self.thrift),
            RouteAction(demand, self.hedge * seen.past.spread[..., -1], self.aversion),
        )


# `python -m benchmarks.steer tune` finds these settings.
STATIC = Rule(reconfigure=False, margin=0.5)
REACTIVE = Rule(thrift=3.0, memory=1, hedge=12.0)
FAILED_BEFORE = Rule(window=6, caution=3.0, aversion=50.0)
INFORMED = Rule(caution=5.0)  # for true probabilities
