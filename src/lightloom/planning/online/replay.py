"""Recorded routing, replayed under the online planner and under its rivals."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.planning.online.planner import ACTIONS, SEARCH_EFFORT, OnlinePlanner
from lightloom.planning.online.search import Forecast, designed
from lightloom.planning.online.timing import routed_plan
from lightloom.planning.topologies.families import base_strides

_HINDSIGHT_EFFORT = 250 * SEARCH_EFFORT


class AllToAll(NamedTuple):
    layer: int
    combine: bool
    sizes: Floats


_Policy = Callable[[AllToAll], Plan]


@dataclass(frozen=True, kw_only=True)
class MoeReplay:
    """Simulated totals over all the all-to-alls."""

    fabric: Fabric
    all_to_alls: int
    lower_bound_s: float
    times_s: dict[str, float]  # by policy
    reconfigurations: dict[str, int]
    actions: dict[str, int]  # of the online planner

    @property
    def time_s(self) -> float:
        return self.times_s["online"]

    def to_dict(self) -> dict[str, Any]:
        policies = {
            name.replace("-", "_"): {"time_s": time_s, "reconfigurations": self.reconfigurations[name]}
            for name, time_s in self.times_s.items()
        }
        return {
            "ranks": self.fabric.nodes,
            "ports": self.fabric.ports,
            "reconfig_s": self.fabric.reconfig_s,
            "all_to_alls": self.all_to_alls,
            "time_s": self.time_s,
            "lower_bound_s": self.lower_bound_s,
            "policies": policies,
            "actions": self.actions,
        }


def all_to_alls(dispatches: Floats) -> Iterator[AllToAll]:
    """Each layer's dispatch and then its combine, from bytes `[pass, layer, sender, receiver]`."""
    between = 1 - np.eye(dispatches.shape[-1])
    for layers in dispatches:
        for layer, sizes in enumerate(layers * between):
            yield AllToAll(layer, False, sizes)
            yield AllToAll(layer, True, np.ascontiguousarray(sizes.T))


def replay(dispatches: Floats, fabric: Fabric, *, seed: int = 0, baselines: bool = True) -> MoeReplay:
    """Time every policy on the same traffic, by the same cost model."""
    online = _Online(OnlinePlanner(fabric, seed=seed))
    policies: dict[str, _Policy] = {"online": online}
    if baselines:
        policies |= _baselines(dispatches, fabric, seed)
    times_s, changes = dict.fromkeys(policies, 0.0), dict.fromkeys(policies, 0)
    count, bound_s = 2 * len(dispatches) * dispatches.shape[1], 0.0
    for event in progress(all_to_alls(dispatches), "All-to-alls", count):
        for name, policy in policies.items():
            plan = policy(event)
            times_s[name] += plan.time_s
            changes[name] += plan.reconfigurations
        bound_s += plan.lower_bound_s
    return MoeReplay(
        fabric=fabric,
        all_to_alls=count,
        lower_bound_s=bound_s,
        times_s=times_s,
        reconfigurations=changes,
        actions={action: online.actions[action] for action in ACTIONS},
    )


def _baselines(dispatches: Floats, fabric: Fabric, seed: int) -> dict[str, _Policy]:
    strides = np.array(base_strides(fabric.nodes, fabric.ports))
    return {
        "true-demand": _Online(OnlinePlanner(fabric, seed=seed), foresight=True),
        "every-time": _EveryTime(OnlinePlanner(fabric, seed=seed, effort=1.5 * SEARCH_EFFORT)),
        "static": _Fixed((np.arange(fabric.nodes) + strides[:, None]) % fabric.nodes, fabric),
        "best-static": _Fixed(_in_hindsight(dispatches, fabric, seed), fabric),
    }


class _Online:
    def __init__(self, planner: OnlinePlanner, foresight: bool = False) -> None:
        self.planner, self.foresight = planner, foresight
        self.actions: Counter[str] = Counter()

    def __call__(self, event: AllToAll) -> Plan:
        if self.foresight:
            self.planner.expect(*event)
        decision = self.planner.decide(event.layer, event.combine)
        self.actions[decision.action] += 1
        return self.planner.run(decision, event.sizes)


class _EveryTime:
    """The planner's forecast and search, with a topology of its own for each all-to-all."""

    def __init__(self, planner: OnlinePlanner) -> None:
        self.planner = planner
        self.held: Ints | None = None

    def __call__(self, event: AllToAll) -> Plan:
        circuits = self.planner.own_circuits(event.layer, event.combine)
        plan = routed_plan(event.sizes, circuits, self.planner.fabric, self.held)
        self.held = circuits if plan.phases else self.held
        self.planner.observe(*event)
        return plan


@dataclass
class _Fixed:
    circuits: Ints
    fabric: Fabric

    def __call__(self, event: AllToAll) -> Plan:
        return routed_plan(event.sizes, self.circuits, self.fabric, None)


def _in_hindsight(dispatches: Floats, fabric: Fabric, seed: int) -> Ints:
    """One topology for the whole recording, from a long search."""
    layers = dispatches.mean(axis=0) * (1 - np.eye(fabric.nodes))
    traffic = Forecast.of((layers + layers.swapaxes(1, 2)).mean(axis=0) / 2, list(layers))
    return designed(traffic, fabric.ports, _HINDSIGHT_EFFORT, np.random.default_rng(seed))
