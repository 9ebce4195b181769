"""Experience for one update. Each episode is played twice, with opposite exploration noise.

Both plays meet the same traffic and failures, so their difference leaves out that luck. A critic then
credits a change, whose stall comes first, with the gain that follows it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.control.steering.agents import Agents, as_actions
from lightloom.control.steering.features import (
    Estimate,
    outlook_features,
    pair_features,
    pod_features,
    port_features,
    traffic_frame,
)
from lightloom.control.steering.nets import AGENTS, CHOICES, CRITIC, Array, change_logit, dense_net
from lightloom.control.steering.worth import look_ahead, waiting
from lightloom.sim.pods.episode import Episode
from lightloom.sim.pods.play import Play

NOISE = 0.5  # the standard deviation of every choice
_DISCOUNT = 0.93
_TRACE_DECAY = 0.8
_HOLD = 24  # intervals for which the noise stays, so that a setting's slow effects show
_REWARD_SCALE = 10.0  # which makes the critic's values about 1
_EXAMPLES = 12  # intervals of each episode that the estimators learn from


class Decisions(NamedTuple):
    """The leading axes are `[episode, play, interval]`."""

    pods: Array
    wiring: Array
    chosen: Array  # [agent, choice]
    noise: Array  # what was added to the mean
    outlook: Array
    acted: Array  # 1 for a change, and -1 for waiting
    logit: Array  # the log-odds of a change with which that was drawn
    advantage: Array  # of the timing, and of the settings
    value: Array  # the critic's target, against the mean of both plays


class Examples(NamedTuple):
    """What was known before some intervals, and what then happened."""

    ports: Array
    up: Array
    failed: Array
    pairs: Array
    change: Array
    importance: Array


def explore(agents: Agents, episodes: Sequence[Episode], rng: np.random.Generator) -> tuple[Decisions, float]:
    """The decisions made with noise and their advantages, and the mean cost of an interval."""
    steps, costs = [], []
    for episode in episodes:
        estimates = [
            agents.estimate(episode.pasts[now], episode.faults.down[now]) for now in episode.intervals
        ]
        noise = rng.normal(0, NOISE, (len(estimates), len(AGENTS), CHOICES))[
            np.arange(len(estimates)) // _HOLD
        ]
        noise[:, 0, 0] = 0  # The timing is explored by drawing it.
        for sign in (1, -1):
            played, step_costs = _play(agents, episode, estimates, sign * noise, rng)
            steps += played
            costs.append(step_costs)
    paired = np.reshape(costs, (len(episodes), 2, -1))
    columns: list[Array] = [np.array(column, np.float32) for column in zip(*steps, strict=True)]
    pods, wiring, chosen, noise, outlook, acted, logit = (
        c.reshape(*paired.shape, *c.shape[1:]) for c in columns
    )
    value = against_other_play(dense_net(np, agents.weights, CRITIC, outlook))
    reward = -_REWARD_SCALE * against_other_play(paired)
    timing = _advantages(reward, value)
    target = (value + timing).astype(np.float32)
    # The outlook depends on the settings, so a critic that reads it would bias their advantage.
    both = np.stack([timing, reward], -1)
    advantage = np.clip(both / (both.std((0, 1, 2)) + 1e-6), -6, 6).astype(np.float32)
    return Decisions(pods, wiring, chosen, noise, outlook, acted, logit, advantage, target), float(
        paired.mean()
    )


def against_other_play(values: Array) -> Array:
    return values - values.mean(1, keepdims=True)


def _advantages(reward: Floats, value: Floats) -> Floats:
    """Generalised advantage estimates. The last state's value stands for what follows it."""
    following = np.concatenate([value[..., 1:], value[..., -1:]], -1)
    advantage = reward + _DISCOUNT * following - value
    for now in reversed(range(reward.shape[-1] - 1)):
        advantage[:, :, now] += _DISCOUNT * _TRACE_DECAY * advantage[:, :, now + 1]
    return advantage


def draw_examples(episodes: Sequence[Episode], rng: np.random.Generator) -> Examples:
    """Samples for the two estimators. The labels are what an operator would see, never the true hazards."""
    rows = []
    for episode in episodes:
        for now in rng.integers(1, len(episode.demand), _EXAMPLES):
            past, down = episode.pasts[now], episode.faults.down[now]
            usual, unit = traffic_frame(past)
            change = np.clip((episode.demand[now] - usual) / unit, -10, 10)
            ports = port_features(past, down), ~down, episode.faults.failed[now]
            rows.append((*ports, pair_features(past), change, usual / (usual.mean() or 1.0)))
    return Examples(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))


def _play(
    agents: Agents, episode: Episode, estimates: list[Estimate], noise: Floats, rng: np.random.Generator
) -> tuple[list[tuple[Array, ...]], list[float]]:
    play, steps, costs = Play(episode), [], []
    for estimate, added in zip(estimates, noise, strict=True):
        seen = play.seen()
        features = pod_features(seen, estimate)
        chosen = agents.choose(*features) + added
        topo, route = as_actions(estimate, chosen)
        outlook = outlook_features(seen, estimate, look_ahead(seen, topo, route, estimate.demand))
        logit = change_logit(np, agents.weights, outlook, chosen[0, 0])
        acted = logit > rng.logistic()
        costs.append(play.step(topo if acted else waiting(topo), route).cost)
        steps.append((*features, chosen, added, outlook, 1 if acted else -1, logit))
    return steps, costs
