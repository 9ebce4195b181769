"""Cheapest paths within a hop limit, on a graph whose links are priced by symmetry class.

Link `row * slots + slot` stands for that slot of every node whose number is `row` modulo the period.
"""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import lean_kernel
from lightloom.network.routing.topology import UNREACHABLE, hops_between

NODE, PARENT, LINK, HOPS = range(4)
_FEW_TARGETS = 4


@lean_kernel
def cheapest_paths(
    source: int,
    targets: Ints,
    limit: int,
    offset: Ints,
    price: Floats,
    toward: Ints,
    labels: Ints,
    label_cost: Floats,
    best: Ints,
) -> tuple[int, int]:
    """Grow paths from `source` a hop at a time, keeping those cheaper than any shorter one.

    `best[node]` must start at -1 and ends as the node's cheapest label, whose parents spell the path.
    `toward` is the table of distances transposed, which keeps the hops to one target together in memory.
    Returns the number of labels and of links tried.
    """
    period, slots = offset.shape
    nodes = len(best)
    labels[0, NODE], labels[0, HOPS], label_cost[0], best[source] = source, 0, 0.0, 0
    layer, count, tried, ceiling = 0, 1, 0, np.inf
    for hops in range(1, limit + 1):
        layer_end = count
        for label in range(layer, layer_end):
            node, so_far = labels[label, NODE], label_cost[label]
            row = 0 if period == 1 else node if period == nodes else node % period
            for slot in range(slots):
                # An unsigned index spares the test for one that counts from the end.
                cost = so_far + price[np.uint64(row * slots + slot)]
                onward = node + offset[np.uint64(row), slot]
                onward -= nodes if onward >= nodes else 0
                at = best[np.uint64(onward)]
                if (cost >= ceiling) | ((at >= 0) & (cost >= label_cost[max(at, 0)] * (1 - 1e-12))):
                    continue
                if at < layer_end:
                    if len(targets) <= _FEW_TARGETS and hops + _nearest(toward, onward, targets) > limit:
                        continue
                    at = best[onward] = count
                    count += 1
                labels[at, NODE], labels[at, PARENT] = onward, label
                labels[at, LINK], labels[at, HOPS], label_cost[at] = row * slots + slot, hops, cost
                if len(targets) == 1 and onward == targets[0]:
                    ceiling = cost
        tried += (layer_end - layer) * slots
        layer = layer_end
        if layer == count:
            break
    return count, tried


@lean_kernel
def _nearest(toward: Ints, node: int, targets: Ints) -> int:
    """The hops from a node to the nearest target."""
    least = UNREACHABLE
    for place in range(len(targets)):
        least = min(least, hops_between(toward.T, node, targets[place]))
    return least
