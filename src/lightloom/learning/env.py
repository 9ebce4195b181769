"""The pod fabric as a PettingZoo environment, in which two agents act at once and share a reward."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError, choose
from lightloom.base.units import parse_count
from lightloom.control.steering.nets import AGENTS, ROUTE, TOPO, Agent
from lightloom.control.steering.past import PORT_MEMORIES, TRAFFIC_MEMORIES, Observation
from lightloom.formats.demand import checked_traffic
from lightloom.health.faults import Stream
from lightloom.health.port_faults import FAMILIES
from lightloom.learning.curriculum import TRAINED_FAMILIES
from lightloom.model.pods import MAX_UPLINKS, PodFabric, RouteAction, TopoAction
from lightloom.network.routing.mlu import MAX_PODS
from lightloom.sim.pods.episode import JOBS, TRAFFIC, draw_episode
from lightloom.sim.pods.play import Play

ByAgent = dict[Agent, Any]


class SteerEnv(ParallelEnv):  # type: ignore[misc]
    """An action holds the fields of a TopoAction or a RouteAction. Traffic is counted in circuits' worth."""

    metadata: ClassVar = {"name": "lightloom_steer_v0", "render_modes": []}
    render_mode = None

    def __init__(
        self,
        fabric: PodFabric | None = None,
        *,
        traffic: str | Floats = JOBS,
        families: Sequence[str] = TRAINED_FAMILIES,
        intervals: int = 48,
    ) -> None:
        self.fabric = fabric or PodFabric(pods=8, uplinks=32)
        pods = parse_count(self.fabric.pods, "pods", 2, MAX_PODS)
        uplinks = parse_count(self.fabric.uplinks, "uplinks", 1, MAX_UPLINKS)
        self._traffic = (
            choose("traffic", traffic, TRAFFIC)
            if isinstance(traffic, str)
            else checked_traffic(np.asarray(traffic), "traffic")
        )
        self._families = [choose("families", family, FAMILIES) for family in families]
        self._intervals = parse_count(intervals, "intervals", 1, 100_000)
        self._stream = Stream(0, -1, "environment")
        self.possible_agents, self.agents = list(AGENTS), list[str]()
        self.observation_spaces = {agent: _observations(pods, uplinks) for agent in AGENTS}
        self.action_spaces = _actions(pods, uplinks)

    def observation_space(self, agent: Agent) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: Agent) -> spaces.Dict:
        return self.action_spaces[agent]

    @property
    def seen(self) -> Observation:
        """The observation as the product's own policies take it."""
        return self._play.seen()

    def reset(self, seed: int | None = None, options: object = None) -> tuple[ByAgent, ByAgent]:
        self._stream = (
            self._stream._replace(run=self._stream.run + 1)
            if seed is None
            else self._stream._replace(seed=seed, run=0)
        )
        self._play = Play(
            draw_episode(self.fabric, self._traffic, self._families, self._intervals, self._stream)
        )
        self.agents = list(AGENTS)
        return self._observe(), {agent: {} for agent in AGENTS}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise InputError("step: no episode is under way. Call reset first.")
        topo, route = (self._checked(agent, actions[agent]) for agent in (TOPO, ROUTE))
        score = self._play.step(
            TopoAction(
                topo["risk"],
                bool(topo["reconfigure"]),
                float(topo["risk_penalty"]),
                float(topo["change_penalty"]),
            ),
            RouteAction(
                route["demand"] * (1 - np.eye(self.fabric.pods)),
                route["burst"],
                float(route["risk_aversion"]),
            ),
        )
        self.agents = [] if self._play.over else self.agents
        rewards, ended, truncated = (
            dict.fromkeys(AGENTS, value) for value in (-score.cost, False, self._play.over)
        )
        return (
            self._observe(),
            rewards,
            ended,
            truncated,
            {agent: {**score._asdict(), "goodput": score.goodput} for agent in AGENTS},
        )

    def _checked(self, agent: Agent, action: Any) -> dict[str, Any]:
        checked = {}
        for name, space in self.action_spaces[agent].items():
            value = np.array(
                action[name] if isinstance(action, Mapping) else getattr(action, name), np.float64
            )
            highest = 1 if name == "risk" else 1e100
            if value.shape != space.shape or not ((value >= 0) & (value <= highest)).all():
                raise InputError(f"{agent}.{name}: is not in {space}. Give a value from the action space.")
            checked[name] = value
        return checked

    def _observe(self) -> ByAgent:
        seen, past = self.seen, self.seen.past
        arrays = {
            "circuits": seen.circuits,
            "down": seen.down.astype(np.int8),
            "failures": past.failures,
            "quiet": past.quiet,
            "traffic": past.traffic,
        }
        return {agent: {name: array.copy() for name, array in arrays.items()} for agent in AGENTS}


def _amounts(*shape: int, most: float = np.inf) -> spaces.Box:
    return spaces.Box(0.0, most, shape, np.float64)


def _observations(pods: int, uplinks: int) -> spaces.Dict:
    return spaces.Dict(
        circuits=spaces.Box(-1, pods - 1, (uplinks, pods), np.int64),
        down=spaces.MultiBinary((uplinks, pods)),
        failures=_amounts(uplinks, pods, len(PORT_MEMORIES), most=1),
        quiet=_amounts(uplinks, pods),
        traffic=_amounts(pods, pods, len(TRAFFIC_MEMORIES)),
    )


def _actions(pods: int, uplinks: int) -> dict[Agent, spaces.Dict]:
    return {
        TOPO: spaces.Dict(
            risk=_amounts(uplinks, pods, most=1),
            reconfigure=spaces.Discrete(2),
            risk_penalty=_amounts(),
            change_penalty=_amounts(),
        ),
        ROUTE: spaces.Dict(demand=_amounts(pods, pods), burst=_amounts(pods, pods), risk_aversion=_amounts()),
    }
