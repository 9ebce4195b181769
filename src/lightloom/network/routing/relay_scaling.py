"""A shortcut for dense, unhedged demand: a path's share goes by the product of its links' weights.

The loads of all n^3 paths then take three matrix products. A link's weight falls by its price in each round,
and its price rises while it is busier than a common level: a primal-dual method with entropy on the flows.
"""

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lightloom.base.arrays import Floats
from lightloom.base.kernel import Function, kernel
from lightloom.network.routing.relay_descent import summing

Singles = NDArray[np.float32]

_ROUNDS = 250  # before giving up
_FIRST_RELAYED = 0.39  # on an even mesh, a pair's relays start with this much of its direct link's weight
_WIDTH_POWER = 0.74  # wide links start with more weight
_STEP, _MOST_RISE = 0.99, 0.93  # of a price, for each e-fold that its link is above the level
_DAMPING = 0.6  # a weight also falls by this share of its price's rise
_RECOVERY = 0.07  # how quickly an unpriced link regains weight
_LEAST_RESPONSE = 0.146
_FIRST_PRICE, _LAST_PRICE, _COOLING = 0.56, 0.19, 0.89  # high prices move flow quickly, and low ones settle
_LEVEL_STEP = 0.092
_AIM = 0.8  # the level stays this share of the gap above the bound
_MEMORY = 0.73  # bounds come from a running sum of prices, which is steadier
_STANDS_OUT = 0.53  # times the highest price
_PATIENCE, _CAUTION, _MOST_CAUTION = 60, 0.01, 1.3  # a long search may be swinging, so its steps shorten
_SHORTENINGS = 3
# Weights are counted in a large unit and fall only so far, so that their products fit single precision.
_UNIT, _DEEPEST = np.float32(1e17), np.float32(70)
_LIFT = 0.85  # every depth shrinks to this share when one reaches the limit
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-30)


def _on_one_thread(function: Function) -> Function:
    """On a busy machine, the threads of a matrix product mostly wait for each other."""
    return ThreadpoolController().wrap(limits=1, user_api="blas")(function)


class _Flow:
    """The loads that link weights give."""

    def __init__(self, capacity: Floats, demand: Floats) -> None:
        self.capacity, self.demand = capacity.astype(np.float32), demand.astype(np.float32)
        self.first = self.capacity**_WIDTH_POWER * (_UNIT * _FIRST_RELAYED / len(demand))
        tables = np.empty((6, *demand.shape), np.float32)
        self.weight, self.relays, self.relayed, self.sent, self.use, self.response = tables

    def weigh(self, depth: Singles) -> None:
        """A link's weight is its first weight over e to its `depth`."""
        np.exp(np.negative(depth, out=self.weight), out=self.weight)
        self.weight *= self.first
        np.dot(self.weight, self.weight, out=self.relays)
        _divide(self.demand, self.weight, self.relays, self.relayed, self.sent)

    def measure(self) -> float:
        """Returns the MLU."""
        carried = np.dot(self.sent, self.weight.T)
        carried += np.dot(self.weight.T, self.sent)
        _load(self.capacity, self.demand, self.weight, self.relayed, carried, self.use, self.response)
        return float(self.use.max())

    def shorten(self, ceiling: float) -> None:
        """The tie-break: direct links take back all the flow that they have room for."""
        for done in range(_SHORTENINGS):
            if done:
                self.sent = self.demand * self.relayed / (self.relays + _TINY)
                self.measure()
            back = (ceiling - self.use) * self.capacity / (self.demand + _TINY)
            self.relayed = np.maximum(self.relayed - np.maximum(back, 0), 0)


@_on_one_thread
def scale_weights(capacity: Floats, demand: Floats, gap: float) -> tuple[Floats, float] | None:
    """Splits and a bound within `gap` of them, or None. The widest link is 1, and no MLU is below 1."""
    flow = _Flow(capacity, demand)
    price, depth, recent = np.zeros((3, *demand.shape), np.float32)
    lower = level = _pair_bound(flow.capacity, demand)
    heat = _FIRST_PRICE - _LAST_PRICE
    for done in range(_ROUNDS):
        flow.weigh(depth)
        mlu = flow.measure()
        if done % 3 == 2 and lower * (1 + gap) < mlu < level * (1 + 2 * gap):
            lower = max(lower, _bound(flow.capacity, demand, recent))
        if done % 8 == 7:  # a cut of a few links shows long before the other prices fade
            cut = (recent > _STANDS_OUT * recent.max()).astype(np.float32)
            lower = max(lower, _bound(flow.capacity, demand, cut))
        if mlu <= lower * (1 + gap):
            flow.shorten(mlu)
            return _splits(flow.weight, flow.relayed), lower
        heat *= _COOLING
        if done > _PATIENCE:
            flow.response *= min(1 + _CAUTION * (done - _PATIENCE), _MOST_CAUTION)
        least = lower * (1 + _AIM * gap)
        level = _level(flow.capacity, flow.use, flow.response, price, level, least, _LAST_PRICE + heat)
        level = min(level, mlu)
        _reprice(flow.use, flow.response, price, depth, recent, level)
        if depth.max() >= _DEEPEST:
            depth *= _LIFT
    return None


@kernel
def _divide(demand: Singles, weight: Singles, relays: Singles, relayed: Singles, sent: Singles) -> None:
    """Each pair's relayed share, and the flow that it sends for each unit of a path's weight."""
    for s in range(len(demand)):
        for t in range(len(demand)):
            each = _ONE / (relays[s, t] + _UNIT * weight[s, t] + _TINY)
            relayed[s, t], sent[s, t] = relays[s, t] * each, demand[s, t] * each


@kernel
def _load(
    capacity: Singles,
    demand: Singles,
    weight: Singles,
    relayed: Singles,
    carried: Singles,
    use: Singles,
    response: Singles,
) -> None:
    """Flow that is nearly all direct responds little to its link's weight, so that link takes long steps."""
    for s in range(len(demand)):
        for t in range(len(demand)):
            direct = _ONE - relayed[s, t]
            load = weight[s, t] * carried[s, t] + demand[s, t] * direct
            use[s, t] = load / capacity[s, t] if capacity[s, t] > 0 else _ZERO
            stuck = min(_ONE, demand[s, t] * direct * direct / (load + _TINY))
            response[s, t] = _ONE - stuck * np.float32(1 / (1 + _LEAST_RESPONSE))


@kernel
def _rise(use: np.float32, response: np.float32, level: np.float32) -> np.float32:
    return min(np.float32(_MOST_RISE), np.float32(2 * _STEP) * (use - level) / ((use + level) * response))


@summing
@kernel
def _level(
    capacity: Singles,
    use: Singles,
    response: Singles,
    price: Singles,
    level: float,
    least: float,
    usual: float,
) -> float:
    """Moves the level towards the one at which the priced links' new prices are about `usual`."""
    for _ in range(2):
        worth, squares, single = _TINY, _ZERO, np.float32(level)
        for s in range(len(use)):
            for t in range(len(use)):
                new = max(_ZERO, price[s, t] + _rise(use[s, t], response[s, t], single))
                worth += new * capacity[s, t]
                squares += new * new * capacity[s, t]
        change = (float(squares / worth) - usual) / _STEP
        level = max(least, level * (1 + min(_LEVEL_STEP, max(-_LEVEL_STEP, change))))
    return level


@kernel
def _reprice(
    use: Singles, response: Singles, price: Singles, depth: Singles, recent: Singles, level: float
) -> None:
    for s in range(len(use)):
        for t in range(len(use)):
            old = price[s, t]
            wanted = old + _rise(use[s, t], response[s, t], np.float32(level))
            new = max(_ZERO, wanted)
            fall = new + np.float32(_DAMPING) * (new - old) + np.float32(_RECOVERY) * (wanted - new)
            depth[s, t] = min(_DEEPEST, max(_ZERO, depth[s, t] + fall))
            price[s, t], recent[s, t] = new, np.float32(_MEMORY) * recent[s, t] + new


@summing
@kernel
def _bound(capacity: Singles, demand: Floats, price: Singles) -> float:
    """What the demand pays on its cheapest paths, over the worth of all capacity, less the rounding error."""
    pods, paid, worth = len(demand), 0.0, 1e-30
    cost, least = np.empty_like(price), np.empty_like(price[0])
    for s in range(pods):
        for t in range(pods):
            cost[s, t] = price[s, t] if capacity[s, t] > 0 else _ONE / _TINY
            worth += np.float64(price[s, t]) * capacity[s, t]
    for s in range(pods):
        for t in range(pods):
            least[t] = cost[s, t]
        for k in range(pods):
            first = cost[s, k]
            for t in range(pods if capacity[s, k] > 0 else 0):
                least[t] = min(least[t], first + cost[k, t])
        for t in range(pods):
            paid += demand[s, t] * least[t]
    return paid / worth * (1 - 1e-6)


@summing
@kernel
def _pair_bound(capacity: Singles, demand: Floats) -> float:
    """The MLU that one pair imposes on its own paths, and at least 1, less the rounding error."""
    pods, highest, capacity_in = len(demand), 1.0, np.empty_like(capacity)
    for s in range(pods):
        for t in range(pods):
            capacity_in[t, s] = capacity[s, t]
    for s in range(pods):
        for t in range(pods):
            if demand[s, t] > highest * capacity[s, t]:
                width = np.float64(capacity[s, t])
                for k in range(pods):
                    width += min(capacity[s, k], capacity_in[t, k])
                highest = max(highest, demand[s, t] / width)
    return highest * (1 - 1e-6)


@summing
@kernel
def _splits(weight: Singles, relayed: Singles) -> Floats:
    pods = len(weight)
    splits, weight_in = np.empty((pods, pods, pods)), np.empty((pods, pods))
    for s in range(pods):
        for t in range(pods):
            weight_in[t, s] = weight[s, t]
    for s in range(pods):
        for t in range(pods):
            total = 0.0
            for k in range(pods):
                total += weight[s, k] * weight_in[t, k]
            share = min(1.0, np.float64(relayed[s, t])) if weight[s, t] > 0 else 1.0
            each = share / total if total > 0 and s != t else 0.0
            for k in range(pods):
                splits[s, t, k] = weight[s, k] * weight_in[t, k] * each
            splits[s, t, t] = 1 - share
    return splits
