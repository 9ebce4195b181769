"""Cheapest paths within a hop limit, on a graph whose links are priced by symmetry class.

Link `row * slots + slot` stands for that slot of every node whose number is `row` modulo the period.
"""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.network.routing.topology import hops_between

NODE, PARENT, LINK, HOPS = range(4)
_FEW_TARGETS = 4


@kernel
def cheapest_paths(
    source: int,
    targets: Ints,
    limit: int,
    offset: Ints,
    price: Floats,
    distance: Ints,
    labels: Ints,
    label_cost: Floats,
    best: Ints,
) -> tuple[int, int]:
    """Grow paths from `source` a hop at a time, keeping those cheaper than any shorter one.

    `best[node]` must start at -1 and ends as the node's cheapest label, whose parents spell the path.
    Returns the number of labels and of links tried.
    """
    period, slots = offset.shape
    nodes = len(best)
    labels[0, NODE], labels[0, HOPS], label_cost[0], best[source] = source, 0, 0.0, 0
    layer, count, tried, ceiling = 0, 1, 0, np.inf
    for hops in range(1, limit + 1):
        layer_end = count
        for label in range(layer, layer_end):
            node = labels[label, NODE]
            row = 0 if period == 1 else node if period == nodes else node % period
            for slot in range(slots):
                cost = label_cost[label] + price[row * slots + slot]
                onward = node + offset[row, slot]
                onward -= nodes if onward >= nodes else 0
                at = best[onward]
                if cost >= ceiling or (at >= 0 and cost >= label_cost[at] * (1 - 1e-12)):
                    continue
                if at < layer_end:
                    hopeless = len(targets) <= _FEW_TARGETS
                    if hopeless:
                        for target in targets:
                            hopeless &= hops + hops_between(distance, onward, target) > limit
                    if hopeless:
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
