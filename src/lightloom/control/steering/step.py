"""From the two agents' actions to circuits and splits. Every policy shares these two steps."""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.control.steering.past import Observation
from lightloom.control.steering.topology import bundles, match_circuits, usable
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import PodFabric, RouteAction, TopoAction
from lightloom.network.routing.mlu import Routing, balance

_LEAST_CHANGE_PRICE = 0.01  # even an instant switch is not rewired for nothing


def rewire(seen: Observation, topo: TopoAction, route: RouteAction) -> Ints:
    if not topo.reconfigure:
        return seen.circuits
    price = _LEAST_CHANGE_PRICE + topo.change_penalty * seen.fabric.dark_share
    return match_circuits(
        seen.circuits,
        route.demand,
        seen.down,
        topo.risk,
        risk_penalty=topo.risk_penalty,
        change_price=price,
        duplex=seen.fabric.duplex,
    )


def effective_capacity(fabric: PodFabric, before: Ints, working: Ints) -> Floats:
    """Each pair's working circuits over the interval. One that is new carries nothing at first."""
    nothing = np.zeros(working.shape)
    kept = bundles(np.where(working == before, working, NO_RECEIVER), nothing)[0]
    return kept + (1 - min(fabric.dark_share, 0.99)) * (bundles(working, nothing)[0] - kept)


def split(seen: Observation, circuits: Ints, risk: Floats, route: RouteAction, gap: float) -> Routing:
    """Capacity is counted in circuits, each at its chance of lasting."""
    working = usable(circuits, seen.down)
    count, failing = bundles(working, risk)
    chance = np.minimum(failing / np.maximum(count, 1), 0.99)
    capacity = effective_capacity(seen.fabric, seen.circuits, working) * (1 - chance)
    return balance(capacity, route.demand, 1 + route.risk_aversion * chance, gap=gap, burst=route.burst)
