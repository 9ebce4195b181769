"""One update in JAX: PPO's clipped objective for the decisions, and likelihood for the two estimators."""

import jax
import jax.numpy as jnp
import optax

from lightloom.control.steering.nets import (
    AGENTS,
    CRITIC,
    TIMING,
    TOPO,
    Array,
    Weights,
    change_logit,
    choices,
    dense_net,
    failure_logits,
    forecast,
)
from lightloom.learning.rollout import NOISE, Decisions, Examples, against_other_play

_CLIP, _EPOCHS = 0.2, 4
_DECISION_RATE, _ESTIMATOR_RATE = 5e-4, 6e-3
_ADAM = optax.scale_by_adam()


def new_moments(weights: Weights) -> dict[str, Array]:
    """The optimiser's state, as named arrays."""
    zeros = {f"{moment}/{name}": 0 * array for moment in ("mu", "nu") for name, array in weights.items()}
    return {"count": jnp.zeros(()), **zeros}


@jax.jit  # type: ignore[untyped-decorator]
def update(
    weights: Weights, moments: Weights, decisions: Decisions, examples: Examples, rate_scale: float
) -> tuple[Weights, Weights, Array]:
    """`rate_scale` scales the learning rates. Also returns the two estimators' losses."""

    def loss(weights: Weights) -> tuple[Array, Array]:
        losses = jnp.array([_risk_loss(weights, examples), _forecast_loss(weights, examples)])
        return losses.sum() + policy_loss(weights, decisions) + _critic_loss(weights, decisions), losses

    def epoch(carried: tuple[Weights, Array], _: None) -> tuple[tuple[Weights, Array], Array]:
        weights, state = carried
        gradients, losses = jax.grad(loss, has_aux=True)(weights)
        steps, state = _ADAM.update(gradients, state)
        return (
            {name: weights[name] - rate_scale * _rate(name) * steps[name] for name in weights},
            state,
        ), losses

    mu, nu = ({name: moments[f"{moment}/{name}"] for name in weights} for moment in ("mu", "nu"))
    state = optax.ScaleByAdamState(jnp.int32(moments["count"]), mu, nu)
    (weights, state), losses = jax.lax.scan(epoch, (weights, state), length=_EPOCHS)
    named = {f"{moment}/{name}": getattr(state, moment)[name] for moment in ("mu", "nu") for name in weights}
    return weights, {"count": jnp.float32(state.count), **named}, losses[0]


def policy_loss(weights: Weights, decisions: Decisions) -> Array:
    """The agents share one reward. The timing and each agent's settings are clipped on their own ratios."""
    total = 0.0
    for index, agent in enumerate(AGENTS):
        mean = choices(jnp, weights, agent, decisions.pods, decisions.wiring)
        then, now = decisions.noise[..., index, :], decisions.chosen[..., index, :] - mean
        log_ratios = (then**2 - now**2) / (2 * NOISE**2)
        if agent == TOPO:
            logit = change_logit(jnp, weights, decisions.outlook, mean[..., 0])
            new, old = (jax.nn.log_sigmoid(decisions.acted * odds) for odds in (logit, decisions.logit))
            total += _clipped_loss(new - old, decisions.advantage[..., 0])
            log_ratios = log_ratios[..., 1:]
        total += _clipped_loss(log_ratios.sum(-1), decisions.advantage[..., 1])
    return total


def _clipped_loss(log_ratio: Array, advantage: Array) -> Array:
    ratio = jnp.exp(log_ratio)
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * advantage).mean()


def _rate(name: str) -> float:
    return _DECISION_RATE if name.startswith((*AGENTS, TIMING)) else _ESTIMATOR_RATE


def _critic_loss(weights: Weights, decisions: Decisions) -> Array:
    value = against_other_play(dense_net(jnp, weights, CRITIC, decisions.outlook))
    return optax.huber_loss(value, decisions.value).mean()


def _risk_loss(weights: Weights, examples: Examples) -> Array:
    logits = failure_logits(jnp, weights, examples.ports)
    # Without smoothing, a stage with no failures would drive every risk to zero for good.
    failed = jnp.maximum(examples.failed, 2e-4)
    return (optax.sigmoid_binary_cross_entropy(logits, failed) * examples.up).mean()


def _forecast_loss(weights: Weights, examples: Examples) -> Array:
    change, log_spread = forecast(jnp, weights, examples.pairs)
    surprise = (examples.change - change) * jnp.exp(-log_spread)
    return (examples.importance * (surprise**2 / 2 + log_spread)).mean()
