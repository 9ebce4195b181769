"""All-to-all over a sequence of circulants. A block may ride several, so few strides reach every node."""

from collections.abc import Sequence

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.kernel import kernel
from lightloom.collectives.all_to_all import BlockRoutes
from lightloom.model.step import Step

_PASSES = 6


def relayed(nodes: int, stages: Sequence[Sequence[int]]) -> BlockRoutes:
    """Each block takes the fewest hops over all the strides, those of stage i in step i."""
    strides = np.concatenate(stages) % nodes
    stage_of = np.repeat(np.arange(len(stages)), list(map(len, stages)))
    distance, stride = itineraries(nodes, strides, stage_of)
    moved = np.zeros((len(stages), nodes), np.int64)
    np.add.at(moved, (stage_of[stride], distance), strides[stride])
    hops = [(np.flatnonzero(offset), offset[offset > 0]) for offset in moved % nodes if offset.any()]
    return BlockRoutes(nodes, tuple(Step.shifts(nodes, offset, 1) for _, offset in hops), hops.__getitem__)


def itineraries(nodes: int, strides: Ints, stage_of: Ints) -> tuple[Ints, Ints]:
    """Every hop of every block, as (the block's distance, the index of the stride taken)."""
    taken = _itineraries(nodes, strides, stage_of)
    distance, hop = np.nonzero(taken >= 0)
    return distance, taken[distance, hop]


@kernel
def _itineraries(nodes: int, strides: Ints, stage_of: Ints) -> Ints:
    """[distance, hop] -> stride, or -1. Among shortest ways, those that load each stage's strides evenly."""
    hops, order, reached = np.full(nodes, -1), np.zeros(nodes, np.int64), 1
    hops[0] = 0
    for head in range(nodes):
        for stride in strides:
            onward = (order[head] + stride) % nodes
            if hops[onward] < 0:
                hops[onward], order[reached] = hops[order[head]] + 1, onward
                reached += 1
    taken = np.full((nodes, hops[order[reached - 1]]), -1, np.int16)
    load, stage_load, width = np.zeros(len(strides)), np.zeros(len(strides)), np.zeros(len(strides))
    for stage in stage_of:
        width[stage] += 1
    for sweep in range(_PASSES):
        for distance in order[1:reached]:
            way = taken[distance, : hops[distance]]
            for used in way[: len(way) if sweep else 0]:
                load[used] -= 1
                stage_load[stage_of[used]] -= 1
            least, last = np.inf, 0
            for final in range(len(strides)):
                before = distance - strides[final] + (nodes if distance < strides[final] else 0)
                if hops[before] != len(way) - 1:
                    continue
                cost = 0.0
                for hop in range(len(way)):
                    used = taken[before, hop] if hop < len(way) - 1 else final
                    stage = stage_of[used]
                    cost += 1.01 * load[used] - stage_load[stage] / width[stage]
                    # Two hops in one stage lengthen its longest route, and may load one stride twice.
                    cost += (0.1 * (stage == stage_of[final]) + (used == final)) * (hop < len(way) - 1)
                if cost < least:
                    least, last = cost, final
            for hop in range(len(way)):
                way[hop] = taken[(distance - strides[last]) % nodes, hop] if hop < len(way) - 1 else last
                load[way[hop]] += 1
                stage_load[stage_of[way[hop]]] += 1
    return taken
