"""Kernels of `route`: the method of multipliers, with one pair's flow rebalanced at a time.

Path k of the pair (s, t) is s -> k -> t, and path t is the direct one. A pair's paths share no link, so one
step can level the prices of them all. Each round does that for the pairs that overpay, and then raises the
price of every link that is busier than a common level, and lowers the others'.
"""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import Function, kernel, lean_kernel

_ROUNDS = 50_000  # before giving up
_HUGE = 1e100  # stands for infinity where a product with 0 must be 0
_NEGLIGIBLE = 1e-14  # as a share of a pair's demand
_IMBALANCE = 0.1  # a pair's marginal price is close enough when offers and requests differ by this share
_MEASURE_EVERY = 50  # rounds, so that rounding errors in the loads do not add up
# A link's price rises by this for each MLU of use. Gentler slopes let flows swing, and so do changing ones.
_SLOPE = 5.0
# At first only pairs that overpay this share of the mean are rebalanced. That can stall, so the bar falls.
_FIRST_BAR, _BAR_FALL = 0.5, 0.97
_TIE_BARRIERS = ((10.0, 1.5), (20.0, 1.0), (1.0, 0.0))  # each sweep's slope, and its price of a full link


class Problem(NamedTuple):
    """Capacities and demands are scaled so that an MLU of 1 is a lower bound."""

    capacity: Floats
    demand: Floats
    length: Floats  # of each link, for the tie-break
    allowance: Floats  # a path may carry its capacity times this share of its pair; infinite is unhedged
    splits: Floats


class _Links(NamedTuple):
    """In a table whose name ends in `_in`, [t, k] is the link k -> t, and [t, t] neither costs nor limits."""

    use: Floats
    pressure: Floats  # rises with the load during a sweep, in which a link costs its toll + max(0, this)
    capacity_in: Floats
    inverse: Floats  # of the capacity, or 0 where there is no link
    inverse_in: Floats
    price: Floats
    price_in: Floats
    toll: Floats  # 0 until the tie-break
    toll_in: Floats


class _Pairs(NamedTuple):
    listed: Ints  # s x pods + t, for each pair with demand
    overpaid: Floats  # by each listed pair, against its cheapest legal paths
    marginal: Floats  # the price at which each listed pair last traded flow between its paths
    queue: Ints


class _Paths(NamedTuple):
    """Room to work on one pair. Flow is counted in shares of its demand."""

    price: Floats
    ease: Floats  # the flow that raises the price by 1
    room: Floats
    change: Floats


def summing(compiled: Function) -> Function:
    """Let a kernel reorder its sums, so that they run in vectors."""
    getattr(compiled, "targetoptions", {}).update(fastmath={"reassoc", "contract", "nsz"})
    return compiled


def solve(problem: Problem, gap: float) -> float:
    """Improve `problem.splits` in place. Returns a lower bound on the MLU."""
    capacity, listed = problem.capacity, np.flatnonzero(problem.demand)
    links = _Links(*np.zeros((len(_Links._fields), *capacity.shape)))
    np.divide(1, capacity, out=links.inverse, where=capacity > 0)
    links.capacity_in[:], links.inverse_in[:] = capacity.T, links.inverse.T
    np.fill_diagonal(links.capacity_in, _HUGE)
    pairs = _Pairs(listed, np.zeros(len(listed)), np.zeros(len(listed)), listed.copy())
    paths = _Paths(*np.zeros((len(_Paths._fields), len(capacity))))
    return _solve(problem, links, pairs, paths, gap, _ROUNDS)


@kernel
def _solve(problem: Problem, links: _Links, pairs: _Pairs, paths: _Paths, gap: float, rounds: int) -> float:
    _start(problem, links, paths.room)
    mlu, lower, worth, slope, bar = 0.0, 1.0, np.inf, 1.0, _FIRST_BAR
    for done in range(rounds):
        if done % _MEASURE_EVERY == 0 or mlu <= lower * (1 + gap):
            mlu = _measure(problem, links)
            if mlu <= lower * (1 + gap):
                break
        level, worth = _reprice(problem, links, slope, lower * (1 + gap / 2), worth)
        least, usual = _survey(problem, links, pairs)
        lower = max(lower, least / worth)
        if mlu > lower * (1 + gap):
            queued = _enqueue(pairs, bar * usual, done)
            slope, bar = _SLOPE / level, bar * _BAR_FALL
            mlu = _sweep(problem, links, pairs, paths, queued, slope, max(level, lower), _HUGE)
    _shorten(problem, links, pairs, paths, max(mlu, lower))
    return lower


@lean_kernel
def _shorten(problem: Problem, links: _Links, pairs: _Pairs, paths: _Paths, ceiling: float) -> None:
    """The tie-break: pay by length, with a barrier that closes in on the MLU already reached."""
    pods = len(links.use)
    for slope, highest in _TIE_BARRIERS:
        for s in range(pods):
            for t in range(pods):
                links.toll[s, t] = links.toll_in[t, s] = problem.length[s, t] if s != t else 0.0
                barrier = max(0.0, highest + slope * (links.use[s, t] / ceiling - 1))
                links.price[s, t] = links.toll[s, t] + barrier
        _, usual = _survey(problem, links, pairs)
        queued = _enqueue(pairs, max(0.1 * usual, _NEGLIGIBLE), pods)
        links.price.fill(highest)
        _sweep(problem, links, pairs, paths, queued, slope / ceiling, ceiling, highest)


@summing
@lean_kernel
def _reprice(
    problem: Problem, links: _Links, slope: float, level: float, worth: float
) -> tuple[float, float]:
    """Move each price by `slope` x (use - level), and scale them so that the usual one is 1.

    The level is raised until the worth of all capacity does not grow. Returns it, and the new worth.
    """
    pods = len(links.use)
    while True:
        total = squares = priced = 0.0
        for s in range(pods):
            for t in range(pods):
                price = max(0.0, links.price[s, t] + slope * (links.use[s, t] - level))
                total += price * problem.capacity[s, t]
                squares += price * price * problem.capacity[s, t]
                priced += problem.capacity[s, t] if price > 0 else 0.0
        higher = level + (total - worth) / (slope * priced)
        if not (total > 1.000001 * worth and higher > level):
            break
        level = higher
    for s in range(pods):
        for t in range(pods):
            price = max(0.0, links.price[s, t] + slope * (links.use[s, t] - level))
            links.price[s, t] = price * (total / squares)
    return level, total * total / squares


@summing
@lean_kernel
def _survey(problem: Problem, links: _Links, pairs: _Pairs) -> tuple[float, float]:
    """Returns the least that any routing pays at these prices, and the mean pair's overpayment.

    No MLU is below that least over the worth of all capacity.
    """
    pods, total, overpaid = len(links.use), 0.0, 0.0
    for s in range(pods):
        for t in range(pods):
            links.price[s, t] = links.price[s, t] if problem.capacity[s, t] > 0 else _HUGE
            links.price_in[t, s] = links.price[s, t] if s != t else 0.0
    for pair in range(len(pairs.listed)):
        s, t = divmod(pairs.listed[pair], pods)
        paid, bits = 0.0, _bits(np.inf)
        for k in range(pods):
            price = links.price[s, k] + links.price_in[t, k]
            paid, bits = paid + price * problem.splits[s, t, k], min(bits, _bits(price))
        least = np.int64(bits).view(np.float64)
        if problem.allowance[s, t] < np.inf:
            # Whatever the marginal price, a unit pays at least that, less all that cheaper paths may save.
            hedged = marginal = pairs.marginal[pair]
            for k in range(pods):
                saving = max(0.0, marginal - (links.price[s, k] + links.price_in[t, k]))
                hedged -= saving * min(1.0, _limit(problem, links, s, t, k))
            least = max(least, hedged)
        pairs.overpaid[pair] = max(0.0, paid - least) * problem.demand[s, t]
        total, overpaid = total + least * problem.demand[s, t], overpaid + pairs.overpaid[pair]
    return total, overpaid / len(pairs.listed)


@lean_kernel
def _enqueue(pairs: _Pairs, bar: float, seed: int) -> int:
    """Queue and count the pairs that overpay by `bar`. They are shuffled, as a fixed order can cycle."""
    queued, draw = 0, 7919 * seed + 1
    for pair in range(len(pairs.listed)):
        if pairs.overpaid[pair] >= bar:
            draw = draw * 48271 % (2**31 - 1)
            place = draw * (queued + 1) >> 31
            pairs.queue[queued] = pairs.queue[place]
            pairs.queue[place] = pair
            queued += 1
    return queued


@summing
@lean_kernel
def _sweep(
    problem: Problem,
    links: _Links,
    pairs: _Pairs,
    paths: _Paths,
    queued: int,
    slope: float,
    level: float,
    highest: float,
) -> float:
    """Rebalance the queued pairs, lifting no link's pressure above `highest`. Returns the MLU."""
    pods, bits = len(links.use), 0
    for s in range(pods):
        for t in range(pods):
            pressure = links.price[s, t] + slope * (links.use[s, t] - level)
            links.pressure[s, t] = pressure if problem.capacity[s, t] > 0 else 0.0
    for place in range(queued):
        pair = pairs.queue[place]
        s, t = divmod(pairs.listed[pair], pods)
        push = slope * problem.demand[s, t]
        paid = _quote(problem, links, paths, s, t, push, highest)
        guess = pairs.marginal[pair] if problem.allowance[s, t] < np.inf else paid
        pairs.marginal[pair], offered, wanted = _clear(problem.splits[s, t], paths, guess, paid)
        traded = min(offered, wanted)
        if traded > _NEGLIGIBLE:
            _trade(problem, links, paths.change, s, t, push, traded / offered, traded / wanted)
    for s in range(pods):
        for t in range(pods):
            use = level + (links.pressure[s, t] - links.price[s, t]) * (1 / slope)
            links.use[s, t] = use if problem.capacity[s, t] > 0 else 0.0
            bits = max(bits, _bits(links.use[s, t]))
    return float(np.int64(bits).view(np.float64))


@summing
@lean_kernel
def _quote(
    problem: Problem, links: _Links, paths: _Paths, s: int, t: int, push: float, highest: float
) -> float:
    """Fill in `paths` for one pair, and return the mean price that it pays."""
    pods, paid = len(links.use), 0.0
    for k in range(pods):
        paths.room[k] = links.pressure[k, t]
    for k in range(pods):
        first, second, share = links.pressure[s, k], paths.room[k], problem.splits[s, t, k]
        price = links.toll[s, k] + max(0.0, first) + links.toll_in[t, k] + max(0.0, second)
        paid += price * share
        paths.price[k] = price
        paths.ease[k] = 1 / (push * (links.inverse[s, k] + links.inverse_in[t, k]) + 1 / _HUGE)
        free = min((highest - first) * problem.capacity[s, k], (highest - second) * links.capacity_in[t, k])
        free = (highest - first) * problem.capacity[s, k] if k == t else free
        paths.room[k] = max(0.0, min(_limit(problem, links, s, t, k) - share, free * (1 / push)))
    return paid


@summing
@lean_kernel
def _clear(shares: Floats, paths: _Paths, marginal: float, paid: float) -> tuple[float, float, float]:
    """Find the marginal price at which dearer paths offer as much flow as cheaper ones want.

    It is Newton's method within a bracket. Returns that price and both flows, and fills in `paths.change`.
    """
    low, high = 0.0, np.inf
    for _ in range(30):
        offered = wanted = ease = 0.0
        for k in range(len(shares)):
            wish = (marginal - paths.price[k]) * paths.ease[k]
            paths.change[k] = change = min(max(wish, -shares[k]), paths.room[k])
            offered, wanted = offered + max(-change, 0.0), wanted + max(change, 0.0)
            ease += paths.ease[k] if change == wish else 0.0
        if abs(offered - wanted) <= _IMBALANCE * (offered + wanted) + _NEGLIGIBLE:
            break
        low, high = (marginal, high) if offered > wanted else (low, marginal)
        marginal += (offered - wanted) / ease
        if not low < marginal < high:
            marginal = (low + high) / 2 if high < np.inf else 2 * low + paid
    return marginal, offered, wanted


@summing
@lean_kernel
def _trade(
    problem: Problem, links: _Links, change: Floats, s: int, t: int, push: float, given: float, taken: float
) -> None:
    """Move the part `given` of each offer and the part `taken` of each request."""
    for k in range(len(change)):
        share = change[k] * (given if change[k] < 0 else taken)
        problem.splits[s, t, k] = max(0.0, problem.splits[s, t, k] + share)
        links.pressure[s, k] += push * share * links.inverse[s, k]
        change[k] = push * share * links.inverse_in[t, k]
    for k in range(len(change)):
        links.pressure[k, t] += change[k]


@lean_kernel
def _bits(value: float) -> int:
    """Positive floats order as their bits do, and only a search among integers runs in vectors."""
    return int(np.float64(value).view(np.int64))


@lean_kernel
def _limit(problem: Problem, links: _Links, s: int, t: int, k: int) -> float:
    return min(problem.capacity[s, k], links.capacity_in[t, k]) * min(problem.allowance[s, t], _HUGE)


@summing
@lean_kernel
def _start(problem: Problem, links: _Links, room: Floats) -> None:
    """Make the splits legal. What is left over goes direct, then to the relays by their room."""
    pods = len(room)
    for s in range(pods):
        for t in range(pods):
            if s == t:
                continue
            row, left, total = problem.splits[s, t], 1.0, 0.0
            for k in range(pods):
                row[k] = min(row[k], _limit(problem, links, s, t, k))
                left -= row[k]
            direct = max(0.0, min(left, _limit(problem, links, s, t, t) - row[t]))
            row[t] += direct
            if left - direct < 1e-12:
                continue
            for k in range(pods):
                room[k] = _limit(problem, links, s, t, k) - row[k]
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
def _measure(problem: Problem, links: _Links) -> float:
    load, mlu = link_loads(problem.demand, problem.splits), 0.0
    for s in range(len(load)):
        for t in range(len(load)):
            links.use[s, t] = load[s, t] * links.inverse[s, t]
            mlu = max(mlu, links.use[s, t])
    return mlu
