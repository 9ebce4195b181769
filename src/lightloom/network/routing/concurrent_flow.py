"""Maximum concurrent flow within a hop limit: the least possible load on the busiest link.

The method of multipliers runs on a growing set of paths. The multipliers price the links; cheapest paths
under those prices join the set, and give the dual bound that decides when to stop.

Paths are kept in four arrays: transfer t owns paths `first[t]:first[t + 1]`, and path p carries `flow[p]`
over `links[start[p]:start[p + 1]]`.
"""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.network.routing.paths import HOPS, LINK, NODE, PARENT, cheapest_paths

# offset [period, slot], capacity [link], hops [target, period], and the sorted transfers: src, dst, demand
Problem = tuple[Ints, Floats, Ints, Ints, Ints, Floats]
PathFlows = tuple[Ints, Ints, Ints, Floats]
_STIFFNESS = 2.0
_SWEEPS = 12


@kernel
def least_congestion(
    problem: Problem, limit: int, gap: float, effort: float
) -> tuple[PathFlows, float, float, int]:
    """Route until the load is within `gap` of its bound, or `effort` link visits are spent.

    Returns the paths, bounds on the load within the hop limit and without it, and the visits spent.
    """
    offset, capacity, toward, src, _, _ = problem
    link_count, nodes = len(capacity), len(toward)
    load, weight, price = np.zeros(link_count), np.zeros(link_count), np.ones(link_count)
    none = np.zeros(len(src) + 1, np.int64)
    paths, _, spent = _extend((none, none, none, np.zeros(0)), problem, limit, price, load)
    best_paths, best_load, bound, total = paths, _largest(load), 0.0, 1.0
    if limit == 1 or offset.shape[1] == 1:
        return paths, best_load, best_load if offset.shape[1] == 1 else 0.0, spent
    while spent < effort and best_load > bound * (1 + gap):
        spent += _balance(paths, capacity, load, weight, _stiffness(weight, best_load))
        if _largest(load) < best_load * (1 - 1e-12):
            best_paths, best_load = (paths[0], paths[1], paths[2], paths[3].copy()), _largest(load)
        if spent >= effort:
            break
        # A toll on every link keeps paths from wandering over those that are free.
        toll, total = 0.1 * max(gap, 0.1 * (1 - bound / best_load)) / link_count, 0.0
        for link in range(link_count):
            if capacity[link] > 0:
                price[link] = (weight[link] + toll) / capacity[link]
                total += weight[link] + toll
        paths, cheapest, visits = _extend(paths, problem, limit, price, load)
        bound, spent = max(bound, cheapest / total), spent + visits
    if spent + 3 * nodes * link_count > effort:
        return best_paths, bound, 0.0, spent
    _, cheapest, visits = _extend(paths, problem, nodes - 1, price, load)
    return best_paths, bound, cheapest / total, spent + visits


@kernel
def _largest(values: Floats) -> float:
    largest = 0.0
    for value in values:
        largest = max(largest, value)
    return largest


@kernel
def _stiffness(weight: Floats, load: float) -> float:
    """The penalty's curvature, scaled to the number of links that the weights are spread over."""
    concentration = 0.0
    for value in weight:
        concentration += value * value
    return _STIFFNESS * max(concentration, 1 / len(weight)) / load


@kernel
def _extend(
    paths: PathFlows, problem: Problem, limit: int, price: Floats, load: Floats
) -> tuple[PathFlows, float, int]:
    """Drop idle paths, and add each transfer's cheapest if it is new. Also returns what those would cost.

    A transfer's first path takes all its bytes, and raises the price of its links for those that follow.
    """
    old_first, old_start, old_links, old_flow = paths
    offset, capacity, toward, src, dst, demand = problem
    nodes = len(toward)
    labels, label_cost = np.empty((nodes * limit + 1, 4), np.int64), np.empty(nodes * limit + 1)
    best = np.full(nodes, -1)
    first, flow = np.zeros(len(src) + 1, np.int64), np.zeros(len(old_flow) + len(src))
    start = np.zeros(len(flow) + 1, np.int64)
    links = np.empty(len(old_links) + len(src) * min(limit, 8) + limit, np.int64)
    path, label_count, visits, cheapest = 0, 0, 0, 0.0
    for t in range(len(src)):
        if t == 0 or src[t] != src[t - 1]:
            for label in range(label_count):
                best[labels[label, NODE]] = -1
            end = t
            while end < len(src) and src[end] == src[t]:
                end += 1
            label_count, tried = cheapest_paths(
                src[t], dst[t:end], limit, offset, price, toward, labels, label_cost, best
            )
            visits += tried
        needed = start[path] + old_start[old_first[t + 1]] - old_start[old_first[t]] + limit
        if needed > len(links):
            links = _grown(links, 2 * needed)
        known = np.inf
        for old in range(old_first[t], old_first[t + 1]):
            if old_flow[old] > 0:
                cost, at = 0.0, start[path]
                for i in range(old_start[old], old_start[old + 1]):
                    links[at], cost, at = old_links[i], cost + price[old_links[i]], at + 1
                flow[path], start[path + 1], known = old_flow[old], at, min(known, cost)
                path += 1
        label = best[dst[t]]
        cheapest += demand[t] * label_cost[label]
        if label_cost[label] < known * (1 - 1e-10):
            start[path + 1] = start[path] + labels[label, HOPS]
            for i in range(start[path + 1] - 1, start[path] - 1, -1):
                link = links[i] = labels[label, LINK]
                label = labels[label, PARENT]
                if path == first[t]:
                    flow[path] = demand[t]
                    load[link] += demand[t] / capacity[link]
                    price[link] = 1 + load[link] ** 3
            path += 1
        first[t + 1] = path
    return (first, start[: path + 1], links[: start[path]], flow[:path]), cheapest, visits + start[path]


@kernel
def _grown(values: Ints, size: int) -> Ints:
    grown = np.empty(size, np.int64)
    for i in range(len(values)):
        grown[i] = values[i]
    return grown


@kernel
def _balance(paths: PathFlows, capacity: Floats, load: Floats, weight: Floats, stiffness: float) -> int:
    """Move flow from dear paths to cheap ones, and update the multipliers `weight`, which sum to 1."""
    first, start, links, flow = paths
    pressure, change = np.empty(len(load)), np.zeros(len(load))
    for sweep in range(_SWEEPS):
        _press(weight, load, stiffness, pressure)
        for t in range(len(first) - 1):
            if first[t + 1] - first[t] == 1:
                continue
            cheap, least = 0, np.inf
            for path in range(first[t], first[t + 1]):
                cost = 0.0
                for i in range(start[path], start[path + 1]):
                    cost += max(pressure[links[i]], 0.0) / capacity[links[i]]
                if cost < least:
                    cheap, least = path, cost
            for dear in range(first[t], first[t + 1]):
                if dear == cheap or flow[dear] == 0:
                    continue
                for path, sign in ((dear, -1.0), (cheap, 1.0)):
                    for i in range(start[path], start[path + 1]):
                        change[links[i]] += sign / capacity[links[i]]
                slope, curvature = 0.0, 1e-300
                for path, sign in ((dear, -1.0), (cheap, 1.0)):
                    for i in range(start[path], start[path + 1]):
                        link = links[i]
                        slope += sign * max(pressure[link], 0.0) / capacity[link]
                        curvature += sign * change[link] / capacity[link]
                moved = min(flow[dear], max(0.0, -slope) / (stiffness * max(curvature, 1e-9)))
                flow[dear] -= moved
                flow[cheap] += moved
                for path in (dear, cheap):
                    for i in range(start[path], start[path + 1]):
                        link = links[i]
                        load[link] += moved * change[link]
                        pressure[link] += stiffness * moved * change[link]
                        change[link] = 0.0
        if sweep % 2 == 1:
            _press(weight, load, stiffness, pressure)
            for link in range(len(load)):
                weight[link] = max(pressure[link], 0.0)
    return _SWEEPS * (2 * len(links) + len(load))


@kernel
def _press(weight: Floats, load: Floats, stiffness: float, pressure: Floats) -> None:
    """Set `pressure` to weight + stiffness x load, lowered until its positive part sums to 1."""
    level, above = -np.inf, -1
    while True:
        total, count = 0.0, 0
        for link in range(len(load)):
            pressure[link] = weight[link] + stiffness * load[link]
            if pressure[link] > level:
                total, count = total + pressure[link], count + 1
        if count == above:
            break
        level, above = max(level, (total - 1) / count), count
    for link in range(len(load)):
        pressure[link] -= level
