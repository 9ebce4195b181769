"""The all-to-all time of a mixture-of-experts model for which no routing was recorded."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.model.fabric import Fabric
from lightloom.model.plan import Plan
from lightloom.planning.foldfit.plans import between_nodes, demand_bound_s, plan_demand
from lightloom.planning.online.planner import OnlinePlanner
from lightloom.planning.online.replay import all_to_alls

_SPREAD = 0.3  # of the logarithm of the tokens that a rank's experts receive
_NOISE = 0.05  # of one pair's tokens, from one micro-batch to the next
_LAYERS = 2
_REHEARSALS = 3
_SEARCH_EFFORT = 1.5e6  # a long job has time to refine its topologies
_ROUTING_EFFORT = 2000.0  # for each pair of ranks
_FOLDING_EFFORT = 2e6
_MOST_RANKS_TO_LEARN = 64  # larger groups are timed on their first pass, as routing them is slow

SKEW_NOTE = (
    f"Assumption: a router trained for balance, with a log-normal spread of {_SPREAD} in the tokens of each "
    "rank's experts. `lightloom moe` times recorded routing."
)


def sample_demands(ranks: int, seed: int = 0) -> Floats:
    """One synthetic dispatch for each of a few layers: `[layer, sender, receiver]`, rows summing to 1."""
    return _dispatches(ranks, 1, seed)[0]


def skew_factor(ranks: int) -> float:
    """The tokens of the busiest rank over the mean."""
    return float(_popularity(ranks).max() * ranks)


@lru_cache(maxsize=32)
def moe_all_to_alls(fabric: Fabric, bytes_per_rank: float, *, seed: int = 0) -> tuple[Plan, ...]:
    """The dispatches and combines of a few layers under the online planner, once it has settled."""
    passes, effort = 1 + (fabric.nodes <= _MOST_RANKS_TO_LEARN), _ROUTING_EFFORT * max(fabric.nodes, 32) ** 2
    dispatches = _dispatches(fabric.nodes, _REHEARSALS + passes, seed) * bytes_per_rank
    planner = OnlinePlanner(fabric, seed=seed, effort=_SEARCH_EFFORT)
    for event in all_to_alls(dispatches[:_REHEARSALS]):
        planner.decide(event.layer, event.combine)
        planner.own_circuits(event.layer, event.combine)
        planner.observe(*event)
    planner.held = planner.decide().circuits
    plans = [
        planner.run(planner.decide(event.layer, event.combine), event.sizes, effort)
        for event in all_to_alls(dispatches[_REHEARSALS:])
    ]
    return tuple(plans[-2 * _LAYERS :])


@lru_cache(maxsize=32)
def folded_all_to_alls(fabric: Fabric, bytes_per_rank: float, to_beat_s: float) -> tuple[Plan, ...]:
    """The same all-to-alls under FoldFit, which is told their sizes. Empty unless it beats this mean time."""
    if fabric.nodes > _MOST_RANKS_TO_LEARN:
        return ()
    dispatches = _dispatches(fabric.nodes, _REHEARSALS + 2, 0)[-1:] * bytes_per_rank
    demands = [between_nodes(event.sizes, fabric) for event in all_to_alls(dispatches)]
    retunes_s = ((fabric.nodes - 2) // fabric.ports) * fabric.reconfig_s
    if np.mean([demand_bound_s(sizes, fabric) for sizes in demands]) + retunes_s >= to_beat_s:
        return ()
    # Each begins on the circuits that the one before has left, so the last is played first too.
    plans: list[Plan] = []
    for sizes in [demands[-1], *demands]:
        holding = plans[-1].last_circuits() if plans else None
        plans.append(plan_demand(sizes, fabric, holding=holding, effort=_FOLDING_EFFORT))
    return tuple(plans[1:]) if np.mean([plan.time_s for plan in plans[1:]]) < to_beat_s else ()


def _popularity(ranks: int) -> Floats:
    """Evenly spaced quantiles, so that the skew is the same for every seed."""
    tokens = np.exp([NormalDist(0, _SPREAD).inv_cdf((rank + 0.5) / ranks) for rank in range(ranks)])
    return tokens / tokens.sum()


def _dispatches(ranks: int, passes: int, seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    popularity = rng.permuted(np.tile(_popularity(ranks), (_LAYERS, 1)), axis=1)
    tokens = popularity[:, None, :] * rng.lognormal(0, _NOISE, (passes, _LAYERS, ranks, ranks))
    return tokens / tokens.sum(axis=-1, keepdims=True)
