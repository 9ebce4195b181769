"""The agents behind the guard. Each of their two predictions is scored, and falls back on its own."""

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.control.guard import Guard, GuardLimits
from lightloom.control.steering.agents import Agents
from lightloom.control.steering.features import Estimate
from lightloom.control.steering.past import Observation, Past
from lightloom.control.steering.rules import REACTIVE
from lightloom.control.steering.worth import Outlook, look_ahead, waiting
from lightloom.model.pods import RouteAction, TopoAction

# The agents were tested before they were put in service, so they start trusted.
LIMITS = GuardLimits(hold=1, miss_cost=1, start_record=GuardLimits().record_max)
_LEAST_RATE = 1e-3
_TOLERANCE = 1.25  # a forecast is wrong if it misses by this much more than the rule's


class GuardedAgents:
    """Once an interval, call `act`, or the two `watch_` methods where no decision is needed."""

    def __init__(self, agents: Agents) -> None:
        self.agents = agents
        self.risk_guard, self.traffic_guard = Guard(LIMITS), Guard(LIMITS)
        self._risk: Floats | None = None
        self._forecasts: tuple[Floats, Floats] | None = None

    def act(self, seen: Observation) -> tuple[TopoAction, RouteAction]:
        estimate = Estimate(self.watch_ports(seen.past, seen.down), *self.watch_traffic(seen.past))
        estimate = self.trusted(seen, estimate)
        topo, route = self.propose(seen, estimate)
        now = self.is_time(seen, estimate, look_ahead(seen, topo, route, estimate.demand))
        return topo if now else waiting(topo), route

    def trusted(self, seen: Observation, estimate: Estimate) -> Estimate:
        if self.traffic_guard.passing:
            return estimate
        return estimate._replace(demand=REACTIVE.usual(seen.past), spread=seen.past.spread[..., -1])

    def propose(self, seen: Observation, estimate: Estimate) -> tuple[TopoAction, RouteAction]:
        """An agent whose guard is closed gives way to the reactive policy."""
        topo, route = self.agents.propose(seen, estimate)
        plain_topo, plain_route = REACTIVE.propose(seen, REACTIVE.risk(seen.past))
        return (
            topo if self.risk_guard.passing else plain_topo,
            route if self.traffic_guard.passing else plain_route,
        )

    def is_time(self, seen: Observation, estimate: Estimate, outlook: Outlook) -> bool:
        if self.risk_guard.passing:
            return self.agents.is_time(seen, estimate, outlook)
        return outlook.payback < REACTIVE.payback

    def notes(self) -> list[str]:
        guards = {"Topo-Agent's risks": self.risk_guard, "Route-Agent's forecasts": self.traffic_guard}
        closed = [name for name, guard in guards.items() if not guard.passing]
        return [f"The {name} were often wrong, so the guard chose the reactive policy." for name in closed]

    def watch_ports(self, past: Past, down: Bools) -> Floats:
        """Score the last risks, and return the next: zeros if they may not pass."""
        risk = self.agents.risk(past, down)
        was_right = None if self._risk is None else _risk_was_right(self._risk, past)
        self._risk = risk
        return self.risk_guard.choose(
            risk, np.zeros(risk.shape), confidence=_sound(risk), was_right=was_right
        )

    def watch_traffic(self, past: Past) -> tuple[Floats, Floats]:
        predicted, was_right = self.agents.traffic(past), None
        if self._forecasts:
            ours, plain = (np.abs(forecast - past.traffic[..., 0]).sum() for forecast in self._forecasts)
            was_right = bool(ours <= _TOLERANCE * plain + 0.02 * past.traffic[..., 0].sum())
        self._forecasts = predicted[0], REACTIVE.usual(past)
        deployed = self._forecasts[1], past.spread[..., -1]
        return self.traffic_guard.choose(
            predicted, deployed, confidence=_sound(sum(predicted)), was_right=was_right
        )


def _sound(prediction: Floats | float) -> float:
    """Full confidence, or NaN, which the guard takes as invalid."""
    return 1.0 if np.isfinite(prediction).all() else np.nan


def _risk_was_right(risk: Floats, past: Past) -> bool | None:
    """Whether the risks explain the last interval clearly better or worse than one rate for all ports."""

    def likelihood(chance: Floats) -> float:
        return float(np.log(np.where(past.quiet == 0, chance, 1 - chance) + 1e-9).sum())

    lead = likelihood(risk) - likelihood(np.maximum(past.failures[..., -1].mean(), _LEAST_RATE))
    return None if abs(lead) < 1 else lead > 0
