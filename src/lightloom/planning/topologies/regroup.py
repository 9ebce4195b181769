"""Choose the circulants over which an all-to-all is relayed."""

import math
from functools import cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.collectives.relay import itineraries
from lightloom.model.fabric import Fabric
from lightloom.planning.topologies.circulants import DistanceCosts, improve_strides

_EFFORT = 3e7
_FINALISTS = 4
Stages = tuple[tuple[int, ...], ...]


def relay_stages(size_bytes: float, fabric: Fabric) -> list[Stages]:
    """The strides of each stage, for the most promising numbers of stages."""
    nodes, ports = fabric.nodes, fabric.ports
    hop_s = size_bytes / nodes / fabric.bytes_per_s / ports
    stage_s = fabric.reconfig_s + fabric.startup_s + fabric.hop_s
    most = math.ceil((nodes - 1) / ports)
    counts = sorted({round(count) for count in np.geomspace(2, most, 24)}) if most > 1 else []
    hopes_s = {count: count * stage_s + hop_s * _fewest_hops(nodes, count * ports) for count in counts}
    found: list[tuple[float, Stages]] = []
    for count in sorted(counts, key=hopes_s.__getitem__):
        if len(found) >= _FINALISTS and hopes_s[count] >= min(found)[0]:
            break
        hops, stages = _best_stages(nodes, ports, count)
        found.append((count * stage_s + hop_s * hops, stages))
    return [stages for _, stages in sorted(found)[:_FINALISTS]]


def _fewest_hops(nodes: int, strides: int) -> int:
    """Summed over all shifts, if every combination of strides led to a new node."""
    left, total, hops = nodes - 1, 0, 0
    while left > 0:
        hops, total = hops + 1, total + left
        left -= math.comb(strides + hops - 1, hops)
    return total


@cache
def _best_stages(nodes: int, ports: int, count: int) -> tuple[int, Stages]:
    """The best of several local searches for short shifts, judged with the ports that stand idle."""
    rng, shifts = np.random.default_rng(0), np.arange(1, nodes)
    costs = DistanceCosts(np.array([0, nodes - 1]), shifts, np.ones(nodes - 1), np.zeros(1), nodes)
    starts = int(np.clip(_EFFORT / (nodes * count * ports) / (30 * nodes), 2, 24))
    found = []
    for _ in range(starts):
        start = np.resize(np.append(1, rng.permutation(shifts[1:])), count * ports)
        found.append(_staged(nodes, ports, np.array(improve_strides(start, costs, _EFFORT / starts, rng)[0])))
        if found[-1][0] < _fewest_hops(nodes, count * ports) + ports:
            break
    return min(found)


def _staged(nodes: int, ports: int, strides: Ints) -> tuple[int, Stages]:
    """A stage lasts as long as its busiest stride, so strides of like load go together."""
    stages = strides[np.argsort(-_loads(nodes, strides, len(strides)), kind="stable")]
    busiest = _loads(nodes, stages, ports).reshape(-1, ports).max(axis=1)
    return ports * int(busiest.sum()), tuple(map(tuple, stages.reshape(-1, ports).tolist()))


def _loads(nodes: int, strides: Ints, per_stage: int) -> Ints:
    taken = itineraries(nodes, strides, np.arange(len(strides)) // per_stage)[1]
    return np.bincount(taken, minlength=len(strides))
