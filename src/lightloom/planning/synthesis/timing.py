"""The step in which each edge of each tree carries its chunk.

A step lasts as long as its busiest link. That maximum is smoothed into the logarithm of a sum of
exponentials, whose slope gives each link a price in each step. One chunk at a time is then taken out and put
back at the least price, while the smoothing is slowly removed.
"""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel, lean_kernel
from lightloom.planning.synthesis.links import Connections
from lightloom.planning.synthesis.packing import Forest

Prices = tuple[Floats, Floats, Floats]  # exponentials [link, step], their sum [step], a chunk's factor [link]


class Timing(NamedTuple):
    sending_s: float  # the sum of the steps, without their latency
    via: Ints  # [tree, rank]: the connection to its parent, which may have changed
    when: Ints  # [tree, rank]: the step in which that connection carries the chunk


def time_trees(
    connections: Connections, chunk_s: Floats, sides: Ints, forest: Forest, steps: int, sweeps: int
) -> Timing:
    """Fit the trees into `steps`. An inward tree and the outward one after it all-reduce one chunk."""
    via, moment, load_s = forest.via.copy(), forest.depth - 1, np.zeros((len(chunk_s), steps))
    last = 5 / chunk_s[forest.load_s.argmax()]
    best = Timing(np.inf, via, moment)
    for sweep, steepness in enumerate(
        np.geomspace(min(20 * steps / forest.load_s.max(), last / 5), last, sweeps)
    ):
        # At first all steps are held to one length, which staggers the chunks as a pipeline does.
        level = sweep < sweeps // 4
        exponent = np.minimum(steepness * chunk_s, 30.0)
        below = (exponent / chunk_s)[:, None] * (load_s - load_s.max(axis=None if level else 0))
        weight = np.exp(np.maximum(below, -100.0))
        prices = (weight, np.full(steps, 1e150) if level else weight.sum(axis=0), np.exp(exponent))
        _sweep(
            connections,
            chunk_s,
            sides,
            np.argsort(moment, axis=1, kind="stable"),
            via,
            moment,
            load_s,
            prices,
            sweep > 0,
        )
        if (sending_s := load_s.max(axis=0).sum()) < best.sending_s:
            best = Timing(sending_s, via.copy(), np.where(sides[:, None], steps - 1 - moment, moment))
    return best


@kernel
def _sweep(
    connections: Connections,
    chunk_s: Floats,
    sides: Ints,
    order: Ints,
    via: Ints,
    moment: Ints,
    load_s: Floats,
    prices: Prices,
    placed: bool,
) -> None:
    """An inward tree counts its moments from the last step back, so in every tree parents come first."""
    ends, _, _, first, listed = connections
    (trees, ranks), steps = via.shape, load_s.shape[1]
    together = 1 if sides[0] == sides[-1] else 2
    # The least price of the subtree under a rank that can start to send at each moment.
    subtree, price = np.empty((together, ranks, steps + 1)), np.empty(steps)
    opening, ready = np.zeros(together, np.int64), np.empty(ranks, np.int64)
    for chunk in range(0, trees, together):
        for tree in range(chunk, chunk + together if placed else chunk):
            for rank in order[tree, 1:]:
                _add(
                    connections, via[tree, rank], sides[tree], moment[tree, rank], -1, chunk_s, load_s, prices
                )
        subtree.fill(0.0)
        for half in range(together):
            tree = chunk + half
            for place in range(ranks - 1, 0, -1):
                rank = order[tree, place]
                parent, least = ends[sides[tree], via[tree, rank]], np.inf
                _price(connections, via[tree, rank], sides[tree], 0, prices, price)
                subtree[half, parent, steps] = np.inf
                for then in range(steps - 1, -1, -1):
                    least = min(least, price[then] + subtree[half, rank, then + 1])
                    subtree[half, parent, then] += least
        root, least = order[chunk, 0], np.inf
        for turn in range(steps if together == 2 else 0):  # the step in which the sum starts to spread
            both = subtree[0, root, steps - turn] + subtree[1, root, turn]
            if both < least:
                least, opening[0], opening[1] = both, steps - turn, turn
        # From the root down, each rank takes the best moment, from any parent that is placed already.
        for half in range(together):
            tree, side = chunk + half, sides[chunk + half]
            ready.fill(steps)
            ready[root] = opening[half]
            for rank in order[tree, 1:]:
                least = np.inf
                for k in range(first[1 - side, rank], first[1 - side, rank + 1]):
                    option = listed[1 - side, k]
                    _price(connections, option, side, ready[ends[side, option]], prices, price)
                    for then in range(ready[ends[side, option]], steps):
                        if price[then] + subtree[half, rank, then + 1] < least:
                            least = price[then] + subtree[half, rank, then + 1]
                            via[tree, rank], moment[tree, rank] = option, then
                ready[rank] = moment[tree, rank] + 1
                _add(connections, via[tree, rank], side, moment[tree, rank], 1, chunk_s, load_s, prices)


@lean_kernel
def _price(
    connections: Connections, taken: int, side: int, earliest: int, prices: Prices, price: Floats
) -> None:
    """Fill `price` with what one more chunk on the connection costs at each moment from `earliest`."""
    weight, total, factor = prices
    steps, first, end = len(price), connections.start[taken], connections.start[taken + 1]
    for i in range(first, end):
        link = connections.link[i]
        row, growth = weight[link], factor[link] - 1
        for then in range(earliest, steps):
            # An unsigned index spares the test for one that counts from the end.
            at, step = np.uint64(then), np.uint64(steps - 1 - then if side else then)
            added = row[step] * growth + (price[at] if i > first else 0.0)
            price[at] = added / total[step] if i == end - 1 else added


@lean_kernel
def _add(
    connections: Connections,
    taken: int,
    side: int,
    moment: int,
    sign: int,
    chunk_s: Floats,
    load_s: Floats,
    prices: Prices,
) -> None:
    weight, total, factor = prices
    step = len(total) - 1 - moment if side else moment
    for i in range(connections.start[taken], connections.start[taken + 1]):
        link = connections.link[i]
        before = weight[link, step]
        load_s[link, step] += sign * chunk_s[link]
        weight[link, step] = min(before * factor[link], 1e120) if sign > 0 else before / factor[link]
        total[step] = max(total[step] + weight[link, step] - before, 1e-9 * total[step])
