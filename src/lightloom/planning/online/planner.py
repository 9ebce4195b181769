"""Circuits for each all-to-all of a mixture of experts, chosen from the ones before it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.network.routing.pricing import FULL_EFFORT
from lightloom.planning.foldfit.plans import between_nodes
from lightloom.planning.online.search import Forecast, LinkLoad, designed, load_on, reversed_links, rewired
from lightloom.planning.online.timing import ShiftSweep, routed_plan

Action = Literal["keep", "adjust", "replace", "sweep"]
ACTIONS = get_args(Action)
SEARCH_EFFORT = 200_000  # pairs of nodes visited for each decision
_SHARED = "shared"
_USUAL_STRETCH = 1.15
_FORGETTING = 0.005  # an option that once proved slow is tried again in time
_MIX_WEIGHT = 0.01  # of the newest all-to-all, in the mix that the shared topology is made for
_WATCHED_LAYERS = 4  # whose busy neighbours the shared topology keeps apart


@dataclass(frozen=True, eq=False, slots=True)
class Decision:
    action: Action
    layer: Hashable
    combine: bool
    circuits: Ints  # [port, sender] -> receiver; for a sweep, those that it ends on
    expected_s: float
    made_for: Hashable  # whose traffic the circuits were shaped to


class OnlinePlanner:
    """Call `decide` before each all-to-all, and `run` with its real demand.

    It keeps improving one topology for each layer, and a shared one for the mix of all layers. A layer's own
    topology must repay the delay in one all-to-all. The shared one is taken once the time lost without it
    has added up to the delay.
    """

    def __init__(self, fabric: Fabric, *, seed: int = 0, effort: float = SEARCH_EFFORT) -> None:
        self.fabric = fabric
        self.held: Ints | None = None
        self._rng, self._effort, self._sweep = np.random.default_rng(seed), effort, ShiftSweep(fabric)
        self._held_for: Hashable = _SHARED
        self._shared = designed(Forecast.of(1 - np.eye(fabric.nodes)), fabric.ports, 10 * effort, self._rng)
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
        forecast, delay_s = Forecast.of(self.forecast(layer, combine)), self.fabric.reconfig_s
        shared_turn = self._rng.random() < 0.5
        if shared_turn:
            watched = list(islice(self._latest.values(), _WATCHED_LAYERS))
            self._shared = self._searched(self._shared, Forecast.of(self._mix, watched))

        def option(action: Action, circuits: Ints, made_for: Hashable, wait_s: float) -> Decision:
            seconds = self._expected_s(load_on(circuits, forecast), (layer, combine, made_for))
            return Decision(action, layer, combine, circuits, wait_s + seconds, made_for)

        if self.held is None:
            return option("keep", self._shared, _SHARED, 0.0)
        sweep_s, last = self._sweep.expected(forecast.mean, self.held)
        options = [
            option("keep", self.held, self._held_for, 0.0),
            option("replace", self.own_circuits(layer, combine, not shared_turn), (layer, combine), delay_s),
            Decision("sweep", layer, combine, last, sweep_s, "sweep"),
        ]
        if self.fabric.ports > 1 and math.isfinite(options[0].expected_s):
            options.append(self._adjusted(options[0], forecast))
        best = min(options, key=lambda decision: decision.expected_s)
        shared = option("replace", self._shared, _SHARED, 0.0)
        self._lost_s = max(0.0, self._lost_s + best.expected_s - shared.expected_s)
        if self._lost_s <= delay_s:
            return best
        self._lost_s = 0.0
        return replace(shared, expected_s=delay_s + shared.expected_s)

    def own_circuits(self, layer: Hashable, combine: bool, search: bool = True) -> Ints:
        """The topology for this all-to-all alone."""
        own = self._own.get(layer, self._shared)
        self._own[layer] = own = self._searched(own, Forecast.of(self.forecast(layer))) if search else own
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

    def _searched(self, links: Ints, traffic: Forecast) -> Ints:
        return rewired(links, traffic, range(self.fabric.ports), self._effort, self._rng)

    def _expected_s(self, load: LinkLoad, key: Hashable) -> float:
        stretch = self._stretch[key] = max(1.0, self._stretch.get(key, _USUAL_STRETCH) * (1 - _FORGETTING))
        busiest_bytes = max(load.cut_bytes, stretch * load.mean_bytes)
        return self.fabric.startup_s + self.fabric.phase_s(load.hops, busiest_bytes)

    def _adjusted(self, keep: Decision, forecast: Forecast) -> Decision:
        """Rewire one port. The others carry traffic meanwhile, which hides part of the delay."""
        ports, delay_s = self.fabric.ports, self.fabric.reconfig_s
        port, made_for = int(self._rng.integers(ports)), ("adjusted", keep.layer, keep.combine)
        circuits = rewired(keep.circuits, forecast, range(port, port + 1), self._effort / 2, self._rng)
        key, load = (keep.layer, keep.combine, made_for), load_on(circuits, forecast)
        after_s = self._expected_s(load, key)
        meanwhile_s = self._expected_s(load_on(circuits[np.arange(ports) != port], forecast), key)
        done = min(1.0, delay_s / meanwhile_s) if meanwhile_s else 1.0
        seconds = delay_s + min(after_s, (1 - done) * after_s + self.fabric.hop_s * load.hops)
        return Decision("adjust", keep.layer, keep.combine, circuits, seconds, made_for)

    def _learn(self, decision: Decision, sizes: Floats, plan: Plan) -> None:
        if not plan.phases:
            return
        phase, key = plan.phases[0][-1], (decision.layer, decision.combine, decision.made_for)
        busiest_bytes, load = (
            phase.busiest_bytes / phase.share,
            load_on(decision.circuits, Forecast.of(sizes)),
        )
        stretch = busiest_bytes / load.mean_bytes
        # If a small cut set the time, this run says nothing about how evenly the other links were loaded.
        hidden = busiest_bytes < 1.02 * load.cut_bytes
        self._stretch[key] = min(stretch, self._stretch.get(key, _USUAL_STRETCH)) if hidden else stretch
