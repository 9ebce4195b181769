"""The agents' graph networks. `xp` is NumPy or `jax.numpy`, and leading axes are batches.

No weight depends on the number of pods or uplinks.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

Array = Any
Weights = Mapping[str, Array]
Agent = Literal["topo", "route"]
AGENTS: tuple[Agent, Agent] = ("topo", "route")
TOPO, ROUTE = AGENTS
CHOICES = 3  # of each agent
_WIDTH, _ROUNDS = 16, 2
_USUAL_LOGIT = -4.5  # of a port's failure, before training
# Each network's number of inputs, kinds of neighbour and outputs.
_SIZES = {"risk": (11, 3, 1), "forecast": (8, 3, 2), TOPO: (10, 2, CHOICES), ROUTE: (10, 2, CHOICES)}
TIMING, CRITIC = DENSE_NETS = ("timing", "critic")  # These read the outlook. Release 0.1.0 had neither.
_OUTLOOK_INPUTS, _DENSE_WIDTH = 10, 32
_SHARPNESS = 4.0  # how steeply the odds of a change rise with its gain


def new_weights(rng: np.random.Generator) -> dict[str, Array]:
    """The last layers start at zero, which gives middling settings and no forecast of change."""
    weights = {}
    for net, (inputs, kinds, outputs) in _SIZES.items():
        weights[f"{net}.in"] = rng.normal(0, inputs**-0.5, (inputs, _WIDTH))
        weights[f"{net}.mix"] = rng.normal(0, 0.5 * _WIDTH**-0.5, (_ROUNDS, 1 + kinds, _WIDTH, _WIDTH))
        weights[f"{net}.bias"] = rng.normal(0, 0.1, (1 + _ROUNDS, _WIDTH))
        weights[f"{net}.out"] = np.zeros((_WIDTH, outputs))
        weights[f"{net}.offset"] = np.zeros(outputs)
    for net in DENSE_NETS:
        weights[f"{net}.in"] = rng.normal(0, _OUTLOOK_INPUTS**-0.5, (_OUTLOOK_INPUTS, _DENSE_WIDTH))
        weights[f"{net}.bias"] = rng.normal(0, 0.3, _DENSE_WIDTH)
        weights[f"{net}.out"] = np.zeros(_DENSE_WIDTH)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def failure_logits(xp: Any, weights: Weights, ports: Array) -> Array:
    """Each port's log-odds of failing, from `[switch, pod, feature]`.

    A port's neighbours are its pod, its switch and the ports beside it.
    """

    def neighbours(state: Array) -> Sequence[Array]:
        beside = (xp.roll(state, 1, -3) + xp.roll(state, -1, -3)) / 2
        return state.mean(-3, keepdims=True), state.mean(-2, keepdims=True), beside

    return _graph_net(xp, weights, "risk", ports, neighbours)[..., 0] + _USUAL_LOGIT


def forecast(xp: Any, weights: Weights, pairs: Array) -> tuple[Array, Array]:
    """Each pair's next change and log deviation. Its neighbours are its sender, receiver and reverse."""

    def neighbours(state: Array) -> Sequence[Array]:
        return state.mean(-3, keepdims=True), state.mean(-2, keepdims=True), state.swapaxes(-2, -3)

    out = _graph_net(xp, weights, "forecast", pairs, neighbours)
    return out[..., 0], xp.clip(out[..., 1], -3, 3)


def choices(xp: Any, weights: Weights, agent: Agent, pods: Array, wiring: Array) -> Array:
    """The mean of an agent's action. A pod's neighbours are its receivers, by circuit, and all pods."""

    def neighbours(state: Array) -> Sequence[Array]:
        return wiring @ state, state.mean(-2, keepdims=True)

    return _graph_net(xp, weights, agent, pods, neighbours).mean(-2)


def change_logit(xp: Any, weights: Weights, outlook: Array, horizon: Array) -> Array:
    """The log-odds of changing circuits now. Untrained, they are even for a payback of PAYBACK intervals.

    `horizon` is the Topo-Agent's first choice: the log of a factor on those intervals.
    """
    return _SHARPNESS * (outlook[..., 0] + horizon + dense_net(xp, weights, TIMING, outlook))


def dense_net(xp: Any, weights: Weights, net: str, inputs: Array) -> Array:
    return xp.tanh(inputs @ weights[f"{net}.in"] + weights[f"{net}.bias"]) @ weights[f"{net}.out"]


def _graph_net(
    xp: Any, weights: Weights, net: str, inputs: Array, neighbours: Callable[[Array], Sequence[Array]]
) -> Array:
    bias = weights[f"{net}.bias"]
    state = xp.maximum(inputs @ weights[f"{net}.in"] + bias[0], 0)
    for step in range(_ROUNDS):
        mix = weights[f"{net}.mix"][step]
        messages = sum(message @ mix[kind] for kind, message in enumerate((state, *neighbours(state))))
        state = state + xp.tanh(messages + bias[1 + step])
    return state @ weights[f"{net}.out"] + weights[f"{net}.offset"]
