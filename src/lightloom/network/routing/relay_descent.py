"""Kernels of `route`: links are priced exponentially in their load, and flow moves to cheaper paths.

Path k of the pair (s, t) is s -> k -> t, and path t is the direct one.
"""

import math
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.kernel import kernel, lean_kernel

_FIRST_SHARPNESS = 6.0  # a link's price falls e-fold as its use falls by the MLU over this
_SWEEPS = 5000  # before giving up, and more on a fabric small enough to afford them
_LEARNING, _MOST_SLACK = 0.4, 4.0
_BAR = 3.0  # times the mean pair's overpayment
_TIE_SWEEPS = 3
_PATH_BITS, _NONE = 1023, 2**63 - 1


class Problem(NamedTuple):
    """Capacities and demands are scaled so that an MLU of 1 is a lower bound."""

    capacity: Floats
    demand: Floats
    length: Floats  # of each link, for the tie-break
    allowance: Floats  # a path may carry its capacity times this share of its pair; infinite is unhedged
    splits: Floats


class _Links(NamedTuple):
    use: Floats
    slack: Floats  # grows while a link stays under the busy ones, and discounts its price
    toll: Floats  # the part of a price that does not depend on the load
    price: Floats
    price_in: Floats  # [t, k] is the price of k -> t, and 0 where k is t
    capacity_in: Floats  # likewise, and infinite where k is t


class _Scale(NamedTuple):
    """A link's price is toll + exp(slope x (use - level) - slack) / capacity."""

    slope: float
    level: float
    ceiling: float  # no move lifts a link above this


@kernel
def solve(problem: Problem, gap: float) -> float:
    """Improve `problem.splits` in place. Returns a lower bound on the MLU."""
    pods = len(problem.demand)
    tables = np.zeros((6, pods, pods))
    links = _Links(tables[0], tables[1], tables[2], tables[3], tables[4], tables[5])
    pairs = 0
    for s in range(pods):
        for t in range(pods):
            links.capacity_in[t, s] = problem.capacity[s, t] if s != t else np.inf
            pairs += problem.demand[s, t] > 0
    _start(problem)
    mlu, lower = _measure(problem, links.use), 1.0
    bar, sharpness = _BAR, _FIRST_SHARPNESS
    for _ in range(_SWEEPS + 10**8 // pods**2):
        if mlu <= lower * (1 + gap):
            break
        scale = _Scale(sharpness / mlu, mlu, np.inf)
        worth, mean_use = _set_prices(problem, links, scale, 0.1 * gap, False)
        bound = _cheapest_total(problem, links) / worth
        lower = max(lower, bound)
        if mlu <= lower * (1 + gap):
            break
        # Soft prices converge quickly and sharp ones are accurate: sharpen once softness is the larger error.
        if mlu - mean_use > max(2 * (mean_use - bound), 0.4 * gap * mlu):
            sharpness *= 1.2
        # Work goes to the pairs that overpay most. Where none stands out, the bar is lowered.
        usual = max(mean_use - bound, 0.1 * gap * mlu) * worth / pairs
        moves = _sweep(problem, links, scale, bar * usual)
        bar = bar / 2 if moves <= pairs // 50 else min(1.2 * bar, _BAR)
        mlu = _highest(links.use)
        _remember(links, scale.slope, mean_use)
    _shorten(problem, links, max(mlu, lower), pairs)
    return lower


@lean_kernel
def _remember(links: _Links, slope: float, mean_use: float) -> None:
    """The method of multipliers: prices that remember past loads are accurate while they are still soft."""
    pods, least = len(links.use), np.inf
    for s in range(pods):
        for t in range(pods):
            links.slack[s, t] += _LEARNING * slope * (mean_use - links.use[s, t])
            least = min(least, links.slack[s, t])
    for s in range(pods):
        for t in range(pods):
            links.slack[s, t] = min(links.slack[s, t] - least, _MOST_SLACK)


@lean_kernel
def _shorten(problem: Problem, links: _Links, ceiling: float, pairs: int) -> None:
    """The tie-break: pay by length, with a barrier that closes in on the MLU already reached."""
    links.slack.fill(0.0)
    for sweep in range(_TIE_SWEEPS):
        scale = _Scale(20.0 * 2.5**sweep / ceiling, ceiling, ceiling)
        worth, _ = _set_prices(problem, links, scale, 1.0, True)
        _sweep(problem, links, scale, 0.5 * worth / pairs)
    for s in range(len(links.use)):
        for t in range(len(links.use)):
            if problem.demand[s, t] > 0 and problem.capacity[s, t] > 0 and problem.splits[s, t, t] < 1:
                for k in range(len(links.use)):
                    longer = problem.length[s, k] + problem.length[k, t] > problem.length[s, t]
                    if k != t and problem.splits[s, t, k] > 0 and longer:
                        _shift(problem, links, s, t, k, t, _room(problem, links, s, t, k, t, ceiling))


@lean_kernel
def path_capacity(capacity: Floats, s: int, t: int, k: int) -> float:
    return capacity[s, t] if k == t else min(capacity[s, k], capacity[k, t])


@lean_kernel
def _limit(problem: Problem, s: int, t: int, k: int) -> float:
    width = path_capacity(problem.capacity, s, t, k)
    return width * problem.allowance[s, t] if width > 0 else 0.0


@kernel
def _start(problem: Problem) -> None:
    """Make the splits legal. What is left over goes direct, then to the relays by their room."""
    pods = len(problem.demand)
    room = np.zeros(pods)
    for s in range(pods):
        for t in range(pods):
            if s == t:
                continue
            row, left, total = problem.splits[s, t], 1.0, 0.0
            for k in range(pods):
                if row[k] > 0:
                    row[k] = min(row[k], _limit(problem, s, t, k))
                    left -= row[k]
            direct = max(0.0, min(left, _limit(problem, s, t, t) - row[t]))
            row[t] += direct
            if left - direct < 1e-12:
                continue
            hedged = problem.allowance[s, t] < np.inf
            for k in range(pods):
                room[k] = (
                    _limit(problem, s, t, k) - row[k] if hedged else path_capacity(problem.capacity, s, t, k)
                )
                total += room[k]
            for k in range(pods if total > 0 else 0):
                row[k] += (left - direct) * room[k] / total


@kernel
def link_loads(demand: Floats, splits: Floats) -> Floats:
    pods = len(demand)
    load, relayed_in = np.zeros((pods, pods)), np.zeros((pods, pods))
    for s in range(pods):
        for t in range(pods):
            size = demand[s, t]
            if size > 0:
                for k in range(pods):
                    load[s, k] += size * splits[s, t, k]
                    relayed_in[t, k] += size * splits[s, t, k]
    for s in range(pods):
        for t in range(pods):
            load[s, t] += relayed_in[t, s] if s != t else 0.0
    return load


@kernel
def _measure(problem: Problem, use: Floats) -> float:
    load = link_loads(problem.demand, problem.splits)
    for s in range(len(use)):
        for t in range(len(use)):
            use[s, t] = load[s, t] / problem.capacity[s, t] if problem.capacity[s, t] > 0 else 0.0
    return _highest(use)


@kernel
def _highest(use: Floats) -> float:
    highest = 0.0
    for value in use.flat:
        highest = max(highest, value)
    return highest


@lean_kernel
def _set_prices(
    problem: Problem, links: _Links, scale: _Scale, tolls: float, tie: bool
) -> tuple[float, float]:
    """Returns the worth of all capacity at the new prices, and the mean use weighted by that worth.

    Tolls come to the share `tolls` of the worth, or in the tie-break match a full link's barrier.
    """
    pods, worth, used, extent, count = len(links.use), 0.0, 0.0, 0.0, 0
    for s in range(pods):
        for t in range(pods):
            capacity = problem.capacity[s, t]
            links.price[s, t] = np.inf
            if capacity > 0:
                weight = _pressure(links, scale, s, t)
                links.price[s, t] = weight / capacity
                worth, used = worth + weight, used + weight * links.use[s, t]
                extent, count = extent + capacity * problem.length[s, t], count + 1
    toll = tolls * (0.25 * count if tie else worth) / extent
    for s in range(pods):
        for t in range(pods):
            links.toll[s, t] = toll * problem.length[s, t]
            links.price[s, t] += links.toll[s, t]
            links.price_in[t, s] = links.price[s, t] if s != t else 0.0
    return worth + toll * extent, used / worth


@lean_kernel
def _pressure(links: _Links, scale: _Scale, s: int, t: int) -> float:
    exponent = scale.slope * (links.use[s, t] - scale.level) - links.slack[s, t]
    return math.exp(min(exponent, 200.0)) if exponent > -40 else 0.0


@kernel
def _cheapest_total(problem: Problem, links: _Links) -> float:
    """No routing pays less at these prices, so no MLU is below this over the worth of all capacity."""
    pods, total = len(links.use), 0.0
    least = np.empty(pods)
    for s in range(pods):
        for t in range(pods):
            least[t] = links.price[s, t]
        for k in range(pods):
            first, onward = links.price[s, k], links.price[k]
            if first < np.inf:
                for t in range(pods):
                    least[t] = first + onward[t] if first + onward[t] < least[t] else least[t]
        for t in range(pods):
            if problem.demand[s, t] > 0:
                hedged = problem.allowance[s, t] < np.inf
                total += problem.demand[s, t] * (
                    max(least[t], _hedged_price(problem, links, s, t)) if hedged else least[t]
                )
    return total


@lean_kernel
def _hedged_price(problem: Problem, links: _Links, s: int, t: int) -> float:
    """At most what a unit pays under the paths' limits. That holds for any marginal price."""
    _, k = _extremes(problem, links, s, t)
    marginal = paid = links.price[s, k] + links.price_in[t, k]
    for k in range(len(links.use)):
        saving = marginal - links.price[s, k] - links.price_in[t, k]
        if saving > 0:
            paid -= saving * _limit(problem, s, t, k)
    return paid


@lean_kernel
def _extremes(problem: Problem, links: _Links, s: int, t: int) -> tuple[int, int]:
    """The dearest path that is used, and the cheapest that may take more (the dearest, if none may).

    Positive floats order as their bits do. With the path in the low bits, the search is one vector loop.
    """
    allowance, high, low = problem.allowance[s, t] * (1 - 1e-9), 0, _NONE
    row, first, second = problem.splits[s, t], links.price[s], links.price_in[t]
    out, into = problem.capacity[s], links.capacity_in[t]
    for k in range(len(row)):
        key = np.float64(first[k] + second[k]).view(np.int64) & ~_PATH_BITS | k
        high = max(high, key * (row[k] > 0))
        low = min(low, key | _NONE * (1 - ((row[k] < out[k] * allowance) & (row[k] < into[k] * allowance))))
    return high & _PATH_BITS, min(low, high) & _PATH_BITS


@lean_kernel
def _sweep(problem: Problem, links: _Links, scale: _Scale, worthwhile: float) -> int:
    """Move flow from dear paths to cheap ones, while that may save `worthwhile`. Counts the moves."""
    pods, moved = len(links.use), 0
    for offset in range(1, pods):
        for s in range(pods):
            t = s + offset - (pods if s + offset >= pods else 0)
            for _ in range(pods // 10 + 2 if problem.demand[s, t] > 0 else 0):
                old, new = _extremes(problem, links, s, t)
                dear = links.price[s, old] + links.price_in[t, old]
                cheap = links.price[s, new] + links.price_in[t, new]
                if (dear - cheap) * problem.demand[s, t] <= worthwhile:
                    break
                if _move(problem, links, scale, s, t, old, new, math.log(dear / cheap)) <= 0:
                    break
                moved += 1
    return moved


@lean_kernel
def _move(
    problem: Problem, links: _Links, scale: _Scale, s: int, t: int, old: int, new: int, excess: float
) -> float:
    """A Newton step towards equal prices, whose log ratio is `excess`. Returns the share moved."""
    stiffness = _stiffness(problem, links, s, t, old) + _stiffness(problem, links, s, t, new)
    wanted = excess / (scale.slope * stiffness * problem.demand[s, t])
    share = step = min(wanted, _room(problem, links, s, t, old, new, scale.ceiling))
    if share <= 0:
        return 0.0
    for _ in range(40):
        _shift(problem, links, s, t, old, new, step)
        left, joined = _reprice(problem, links, scale, s, t, old), _reprice(problem, links, scale, s, t, new)
        if joined <= left * (1 + 0.5 * min(excess, 1.0)):
            break
        share *= 0.5
        step = -share
    return share


@lean_kernel
def _stiffness(problem: Problem, links: _Links, s: int, t: int, k: int) -> float:
    """How fast the logarithm of a path's price rises with its flow, at slope 1."""
    rise = (links.price[s, k] - links.toll[s, k]) / problem.capacity[s, k]
    if k != t:
        rise += (links.price[k, t] - links.toll[k, t]) / problem.capacity[k, t]
    return rise / (links.price[s, k] + links.price_in[t, k])


@lean_kernel
def _room(problem: Problem, links: _Links, s: int, t: int, old: int, new: int, ceiling: float) -> float:
    """The largest share that may move."""
    free = (ceiling - links.use[s, new]) * problem.capacity[s, new]
    if new != t:
        free = min(free, (ceiling - links.use[new, t]) * problem.capacity[new, t])
    allowed = _limit(problem, s, t, new) - problem.splits[s, t, new]
    return max(0.0, min(problem.splits[s, t, old], allowed, free / problem.demand[s, t]))


@lean_kernel
def _shift(problem: Problem, links: _Links, s: int, t: int, old: int, new: int, share: float) -> None:
    for k, change in ((old, -share), (new, share)):
        problem.splits[s, t, k] = max(0.0, problem.splits[s, t, k] + change)
        links.use[s, k] += change * problem.demand[s, t] / problem.capacity[s, k]
        if k != t:
            links.use[k, t] += change * problem.demand[s, t] / problem.capacity[k, t]


@lean_kernel
def _reprice(problem: Problem, links: _Links, scale: _Scale, s: int, t: int, k: int) -> float:
    """Returns the path's new price."""
    for a, b in ((s, k), (k, t)):
        if a != b:
            price = links.toll[a, b] + _pressure(links, scale, a, b) / problem.capacity[a, b]
            links.price[a, b] = links.price_in[b, a] = price
    return links.price[s, k] + links.price_in[t, k]
