"""A spanning tree for every chunk, chosen so that the busiest link carries as little as possible.

A link's price grows exponentially with its load. Each tree is grown as in Prim's algorithm at the present
prices, and later passes take each tree out and grow it again.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel, lean_kernel
from lightloom.planning.synthesis.links import Connections

# A tree spreads a chunk from its root, or sums it towards its root. The number is also which end of a
# connection its parent is at.
OUTWARD, INWARD = 0, 1
_STEEPNESS = 40.0  # a link's price falls by a factor of e for each 40th that its load is below the busiest


class Forest(NamedTuple):
    via: Ints  # [tree, rank]: the connection between the rank and its parent, or -1 at the root
    depth: Ints  # [tree, rank]; -1 where the tree does not reach
    load_s: Floats  # [link]


def packings(
    connections: Connections,
    chunk_s: Floats,
    roots: Ints,
    sides: Ints,
    depth_price: float,
    goal_s: float = np.inf,
) -> Iterator[Forest]:
    """The trees after each pass, for ever. A chunk takes `chunk_s[link]` on a link.

    Hanging a rank one level deeper costs `depth_price` times as much as the mean connection. A link that
    stays over `goal_s` grows dearer with each pass, which lets a few trees settle into an exact fit.
    """
    via, depth = np.full((2, len(roots), connections.first.shape[1] - 1), -1, np.int32)
    load_s, toll_s = np.zeros((2, len(chunk_s)))
    while True:
        load_s = load_s + toll_s
        _regrow(*connections, chunk_s, roots, sides, depth_price, via, depth, load_s)
        load_s -= toll_s
        yield Forest(via.copy(), depth.copy(), load_s)
        toll_s = 0.98 * (toll_s + 0.2 * np.maximum(load_s - goal_s, 0))


@kernel
def _regrow(
    ends: Ints,
    start: Ints,
    link: Ints,
    first: Ints,
    listed: Ints,
    chunk_s: Floats,
    roots: Ints,
    sides: Ints,
    depth_price: float,
    via: Ints,
    depth: Ints,
    load_s: Floats,
) -> None:
    trees, ranks = via.shape
    price, offer, frontier = np.empty(len(load_s)), np.empty(ranks), np.empty(ranks, np.int64)
    rise = np.empty(len(load_s))  # the share of a link's height that its last chunk adds
    for tree in range(trees):
        side, most_s, busiest = sides[tree], 0.0, 0
        placed = trees if via[tree, roots[tree] - 1] >= 0 else tree
        for rank in range(ranks):
            old = via[tree, rank]
            if old >= 0:
                for i in range(start[old], start[old + 1]):
                    load_s[link[i]] -= chunk_s[link[i]]
            via[tree, rank], depth[tree, rank], offer[rank] = -1, -1, np.inf
        for at in range(len(load_s)):
            if load_s[at] > most_s or (load_s[at] == most_s and chunk_s[at] < chunk_s[busiest]):
                most_s, busiest = load_s[at], at
        # With few chunks, prices are less steep, or one chunk would outweigh everything else.
        steepness, paid = 1 / max(most_s / _STEEPNESS, chunk_s[busiest]), 0.0
        for at in range(len(load_s)):
            alike = at > 0 and chunk_s[at] == chunk_s[at - 1]
            rise[at] = rise[at - 1] if alike else -np.expm1(-steepness * chunk_s[at])
            price[at] = _height(load_s[at] - most_s, chunk_s[at], steepness) * rise[at]
            paid += price[at] * load_s[at] / chunk_s[at]
        level_price = depth_price * (paid / (placed * (ranks - 1)) if placed else 1.0)
        frontier[0], waiting = roots[tree], 1
        while waiting:
            cheapest = 0
            for place in range(1, waiting):
                if offer[frontier[place]] < offer[frontier[cheapest]]:
                    cheapest = place
            rank, promised, level = frontier[cheapest], offer[frontier[cheapest]], 0
            if rank != roots[tree]:
                # Connections through switches share links, so the offer may have become dearer.
                offer[rank] = np.inf
                for k in range(first[1 - side, rank], first[1 - side, rank + 1]):
                    option = listed[1 - side, k]
                    below = depth[tree, ends[side, option]] + 1
                    cost = _cost(start, link, price, option) + level_price * below if below else np.inf
                    if cost < offer[rank]:
                        offer[rank], via[tree, rank], level = cost, option, below
                if offer[rank] > promised * 1.02:
                    continue
                for i in range(start[via[tree, rank]], start[via[tree, rank] + 1]):
                    load_s[link[i]] += chunk_s[link[i]]
                    height = _height(load_s[link[i]] - most_s, chunk_s[link[i]], steepness)
                    price[link[i]] = height * rise[link[i]]
            waiting -= 1
            depth[tree, rank], frontier[cheapest] = level, frontier[waiting]
            for k in range(first[side, rank], first[side, rank + 1]):
                child = ends[1 - side, listed[side, k]]
                if depth[tree, child] < 0:
                    if offer[child] == np.inf:
                        frontier[waiting] = child
                        waiting += 1
                    cost = _cost(start, link, price, listed[side, k]) + level_price * (level + 1)
                    offer[child] = min(offer[child], cost)


@lean_kernel
def _height(excess_s: float, chunk_s: float, steepness: float) -> float:
    """A link's term in the sum of exp(steepness x load), with one more chunk on it."""
    return np.exp(min(steepness * (excess_s + chunk_s), 200.0))


@lean_kernel
def _cost(start: Ints, link: Ints, price: Floats, connection: int) -> float:
    total = 0.0
    for at in range(start[connection], start[connection + 1]):
        total += price[link[at]]
    return total
