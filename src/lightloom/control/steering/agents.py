"""TopoCrafter's two agents, run by NumPy."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.control.steering.features import (
    Estimate,
    outlook_features,
    pair_features,
    pod_features,
    port_features,
    traffic_frame,
)
from lightloom.control.steering.nets import (
    AGENTS,
    DENSE_NETS,
    TOPO,
    Array,
    Weights,
    change_logit,
    choices,
    failure_logits,
    forecast,
    new_weights,
)
from lightloom.control.steering.past import Observation, Past
from lightloom.control.steering.worth import Outlook, look_ahead, waiting
from lightloom.formats.steering.weights import read_weights
from lightloom.model.pods import RouteAction, TopoAction

SHIPPED = Path(__file__).with_name("agents.npz")


@dataclass(frozen=True, eq=False)
class Agents:
    weights: Weights

    def risk(self, past: Past, down: Bools) -> Floats:
        logits = failure_logits(np, self.weights, port_features(past, down)).astype(np.float64)
        return ~down * (1 + np.tanh(logits / 2)) / 2

    def traffic(self, past: Past) -> tuple[Floats, Floats]:
        """The mean and the standard deviation. A pair that has never sent is expected to stay silent."""
        usual, unit = traffic_frame(past)
        change, log_spread = forecast(np, self.weights, pair_features(past))
        sends = usual > 0
        return sends * np.maximum(usual + unit * change, 0.1 * usual), sends * unit * np.exp(log_spread)

    def estimate(self, past: Past, down: Bools) -> Estimate:
        return Estimate(self.risk(past, down), *self.traffic(past))

    def choose(self, pods: Array, wiring: Array) -> Array:
        """The policy networks' mean actions, as `[agent, choice]`."""
        return np.array([choices(np, self.weights, agent, pods, wiring) for agent in AGENTS])

    def propose(self, seen: Observation, estimate: Estimate) -> tuple[TopoAction, RouteAction]:
        """The actions if this were the time for a change."""
        return as_actions(estimate, self.choose(*pod_features(seen, estimate)))

    def is_time(self, seen: Observation, estimate: Estimate, outlook: Outlook) -> bool:
        """Whether to make the change that has this outlook now. One that gains nothing is never made."""
        horizon = choices(np, self.weights, TOPO, *pod_features(seen, estimate))[0]
        logit = change_logit(np, self.weights, outlook_features(seen, estimate, outlook), horizon)
        return outlook.gain_s > 0 and bool(logit > 0)

    def given(self, seen: Observation, estimate: Estimate) -> tuple[TopoAction, RouteAction]:
        topo, route = self.propose(seen, estimate)
        now = self.is_time(seen, estimate, look_ahead(seen, topo, route, estimate.demand))
        return topo if now else waiting(topo), route

    def act(self, seen: Observation) -> tuple[TopoAction, RouteAction]:
        return self.given(seen, self.estimate(seen.past, seen.down))


def as_actions(estimate: Estimate, chosen: Array) -> tuple[TopoAction, RouteAction]:
    (_, risk_penalty, change_penalty), (margin, hedge, risk_aversion) = np.clip(chosen, -4, 4).tolist()
    planned = estimate.demand + max(0.0, 1 + margin) * estimate.spread
    return (
        TopoAction(estimate.risk, True, math.exp(risk_penalty), math.exp(change_penalty)),
        RouteAction(planned, 10 * math.exp(hedge) * estimate.spread, 10 * math.exp(risk_aversion)),
    )


def load_agents(path: PathLike | None = None) -> Agents:
    """The agents in a file that `train` wrote, or the shipped ones."""
    if path is None:
        return _shipped()
    arrays, _ = read_weights(path)
    wanted = new_weights(np.random.default_rng(0))
    if not any(name.startswith(DENSE_NETS) for name in arrays):  # Untrained, these two add nothing.
        arrays |= {name: array for name, array in wanted.items() if name.startswith(DENSE_NETS)}
    if any(name not in arrays or arrays[name].shape != array.shape for name, array in wanted.items()):
        raise InputError(
            f"{path}: holds the weights of other networks. Make new ones with `lightloom train`."
        )
    return Agents({name: arrays[name] for name in wanted})


@cache
def _shipped() -> Agents:
    return load_agents(SHIPPED)
