"""Circuits for each all-to-all of a mixture of experts, chosen from the ones before it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.planning.foldfit import between_nodes
from lightloom.planning.online_search import designed, reversed_links, rewired, travel
from lightloom.planning.online_timing import Sweep, routed_plan
from lightloom.routing.pricing import FULL_EFFORT

ACTIONS = ("keep", "adjust", "replace", "sweep")
SEARCH_EFFORT = 200_000  # pairs of nodes visited for each decision
_SHARED = "shared"
_USUAL_STRETCH = 1.15
_FORGETTING = 0.005  # an option that once proved slow is tried again in time
_MIX_WEIGHT = 0.01  # of the newest all-to-all, in the mix that the shared topology is made for


@dataclass(frozen=True, eq=False, slots=True)
class Decision:
    action: str  # one of ACTIONS
    layer: Hashable
    combine: bool
    circuits: Ints  # [port, sender] -> receiver; for a sweep, those that it ends on
    expected_s: float
    made_for: Hashable  # whose traffic the circuits were shaped to


class _Load(NamedTuple):
    """A forecast on one topology."""

    spread_s: float  # if all links were equally busy
    hops: int


class OnlinePlanner:
    """Call `decide` before each all-to-all, and `run` with its real demand.

    It keeps improving one topology for each layer, and a shared one for the mix of all layers. A layer's own
    topology must repay the delay in one all-to-all. The shared one is taken once the time lost without it
    has added up to the delay.
    """

    def __init__(self, fabric: Fabric, *, seed: int = 0, effort: float = SEARCH_EFFORT) -> None:
        self.fabric = fabric
        self.held: Ints | None = None
        self._rng = np.random.default_rng(seed)
        self._moves = max(1, int(effort / (fabric.nodes**2 + 150)))
        self._sweep = Sweep(fabric)
        self._held_for: Hashable = _SHARED
        self._shared = designed(np.ones((fabric.nodes,) * 2), fabric.ports, 10 * self._moves, self._rng)
        self._own: dict[Hashable, Ints] = {}  # by layer, for its dispatch
        self._latest: dict[Hashable, Floats] = {}  # by layer: bytes, as a dispatch
        self._mix = np.zeros((fabric.nodes, fabric.nodes))
        self._seen = 0
        self._lost_s = 0.0
        # How much busier than the mean link the busiest one was, by (layer, combine, made_for).
        self._stretch: dict[Hashable, float] = {}

    def forecast(self, layer: Hashable, combine: bool = False) -> Floats:
        """A layer repeats its latest routing, and a combine mirrors its dispatch."""
        latest = self._latest.get(layer, self._mix)
        return np.ascontiguousarray(latest.T) if combine else latest

    def decide(self, layer: Hashable = 0, combine: bool = False) -> Decision:
        """Choose circuits. Only what `run` and `observe` were given before is used."""
        forecast = self.forecast(layer, combine)
        if self._seen % 2:
            self._shared = self._searched(self._shared, self._mix)
        floor_s = max(forecast.sum(axis=0).max(), forecast.sum(axis=1).max()) / self._node_bytes_per_s

        def option(action: str, circuits: Ints, made_for: Hashable) -> Decision:
            seconds = self._expected_s(self._load(circuits, forecast), floor_s, (layer, combine, made_for))
            return Decision(action, layer, combine, circuits, seconds, made_for)

        shared = option("replace", self._shared, _SHARED)
        if self.held is None:
            return replace(shared, action="keep")
        own = option(
            "replace", self.own_circuits(layer, combine, search=not self._seen % 2), (layer, combine)
        )
        sweep_s, last = self._sweep.expected(forecast, self.held)
        options = [
            option("keep", self.held, self._held_for),
            replace(own, expected_s=own.expected_s + self.fabric.reconfig_s),
            Decision("sweep", layer, combine, last, sweep_s, "sweep"),
        ]
        if self.fabric.ports > 1 and math.isfinite(options[0].expected_s):
            options.append(self._adjusted(options[0], forecast, floor_s))
        best = min(options, key=lambda decision: decision.expected_s)
        self._lost_s = max(0.0, self._lost_s + best.expected_s - shared.expected_s)
        if self._lost_s > self.fabric.reconfig_s:
            self._lost_s = 0.0
            return replace(shared, expected_s=shared.expected_s + self.fabric.reconfig_s)
        return best

    def own_circuits(self, layer: Hashable, combine: bool, search: bool = True) -> Ints:
        """The topology for this all-to-all alone."""
        own = self._own.get(layer, self._shared)
        self._own[layer] = own = self._searched(own, self.forecast(layer)) if search else own
        return reversed_links(own) if combine else own

    def run(self, decision: Decision, demand: ArrayLike, effort: float = FULL_EFFORT) -> Plan:
        """Plan the real `demand[sender, receiver]`, in bytes, on the chosen circuits, and learn from it."""
        sizes = between_nodes(demand, self.fabric)
        if decision.action == "sweep":
            plan = self._sweep.plan(sizes, self.held)
        else:
            plan = routed_plan(sizes, decision.circuits, self.fabric, self.held, effort)
            self._learn(decision, sizes, plan)
        if plan.phases:
            self.held, self._held_for = np.array(plan.last_circuits()), decision.made_for
        self.observe(decision.layer, decision.combine, sizes)
        return plan

    def expect(self, layer: Hashable, combine: bool, sizes: Floats) -> None:
        """Put known bytes in place of a layer's forecast."""
        self._latest[layer] = np.ascontiguousarray(sizes.T) if combine else sizes

    def observe(self, layer: Hashable, combine: bool, sizes: Floats) -> None:
        """Take note of an all-to-all that has run."""
        self.expect(layer, combine, sizes)
        self._seen += 1
        self._mix = self._mix + (sizes - self._mix) * max(_MIX_WEIGHT, 1 / self._seen)

    @property
    def _node_bytes_per_s(self) -> float:
        return self.fabric.ports * self.fabric.bytes_per_s

    def _searched(self, links: Ints, demand: Floats) -> Ints:
        return rewired(links, demand, range(self.fabric.ports), self._moves, self._rng)

    def _load(self, links: Ints, demand: Floats) -> _Load:
        byte_hops, hops = travel(links, demand)
        return _Load(byte_hops / (self.fabric.nodes * len(links) * self.fabric.bytes_per_s), hops)

    def _expected_s(self, load: _Load, floor_s: float, key: Hashable) -> float:
        stretch = self._stretch[key] = max(1.0, self._stretch.get(key, _USUAL_STRETCH) * (1 - _FORGETTING))
        return self.fabric.startup_s + self.fabric.hop_s * load.hops + max(floor_s, stretch * load.spread_s)

    def _adjusted(self, keep: Decision, forecast: Floats, floor_s: float) -> Decision:
        """Rewire one port. The others carry traffic meanwhile, which hides part of the delay."""
        ports, delay_s = self.fabric.ports, self.fabric.reconfig_s
        port, made_for = self._seen % ports, ("adjusted", keep.layer, keep.combine)
        circuits = rewired(keep.circuits, forecast, range(port, port + 1), self._moves // 2, self._rng)
        key = (keep.layer, keep.combine, made_for)
        after_s = self._expected_s(load := self._load(circuits, forecast), floor_s, key)
        others = self._load(circuits[np.arange(ports) != port], forecast)
        meanwhile_s = self._expected_s(others, floor_s * ports / (ports - 1), key)
        done = min(1.0, delay_s / meanwhile_s) if meanwhile_s else 1.0
        overlapped_s = (1 - done) * after_s + self.fabric.hop_s * load.hops
        return Decision(
            "adjust", keep.layer, keep.combine, circuits, delay_s + min(after_s, overlapped_s), made_for
        )

    def _learn(self, decision: Decision, sizes: Floats, plan: Plan) -> None:
        if not plan.phases:
            return
        phase, key = plan.phases[0][-1], (decision.layer, decision.combine, decision.made_for)
        busiest_s = phase.busiest_bytes / phase.share / self.fabric.bytes_per_s
        stretch = busiest_s / self._load(decision.circuits, sizes).spread_s
        # When the busiest rank alone set the time, the topology's own limit was not seen.
        hidden = busiest_s < 1.02 * (plan.lower_bound_s - self.fabric.startup_s - self.fabric.hop_s)
        self._stretch[key] = min(stretch, self._stretch.get(key, _USUAL_STRETCH)) if hidden else stretch
