"""Experience for one update. Each episode is played twice, with opposite exploration noise.

Both plays meet the same traffic and failures, so each is the other's baseline and no critic is needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.control.steering.agents import Agents, as_actions
from lightloom.control.steering.features import (
    Estimate,
    pair_features,
    pod_features,
    port_features,
    traffic_frame,
)
from lightloom.control.steering.nets import AGENTS, CHOICES, Array
from lightloom.sim.pods.episode import Episode
from lightloom.sim.pods.play import Play

NOISE = 0.5  # the standard deviation of every choice
_DISCOUNT = 0.8
_EXAMPLES = 6  # intervals of each episode that the estimators learn from


class Decisions(NamedTuple):
    pods: Array
    wiring: Array
    chosen: Array  # [sample, agent, choice]
    noise: Array  # what was added to the mean
    advantage: Array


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
        noise = rng.normal(0, NOISE, (len(estimates), len(AGENTS), CHOICES))
        for sign in (1, -1):
            played, step_costs = _play(agents, episode, estimates, sign * noise)
            steps += played
            costs.append(step_costs)
    paired = np.reshape(costs, (len(episodes), 2, -1))
    advantage = paired.mean(1, keepdims=True) - paired
    for now in reversed(range(advantage.shape[-1] - 1)):
        advantage[..., now] += _DISCOUNT * advantage[..., now + 1]
    advantage = np.clip(advantage / (advantage.std() + 1e-6), -3, 3).ravel()
    columns = (*zip(*steps, strict=True), advantage)
    return Decisions(*(np.array(column, np.float32) for column in columns)), float(paired.mean())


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
    agents: Agents, episode: Episode, estimates: list[Estimate], noise: Floats
) -> tuple[list[tuple[Array, ...]], list[float]]:
    play, steps, costs = Play(episode), [], []
    for estimate, added in zip(estimates, noise, strict=True):
        features = pod_features(play.seen(), estimate)
        chosen = agents.choose(*features) + added
        costs.append(play.step(*as_actions(estimate, chosen)).cost)
        steps.append((*features, chosen, added))
    return steps, costs
