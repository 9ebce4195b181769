"""Local search for the strides of a circulant that suits a run of steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.model.fabric import Fabric
from lightloom.model.step import Step
from lightloom.network.routing.topology import Topology, fill_distances

_STARTS = 6
_PASSES = 3


class DistanceCosts(NamedTuple):
    """What distances cost. Step i wants `shifts[start[i]:start[i + 1]]`."""

    start: Ints
    shifts: Ints
    shift_s: Floats  # for each hop of each shift: its bytes, spread over the ports
    step_s: Floats  # for each hop of each step's longest shift
    nodes: int


def distance_costs(steps: Sequence[Step], fabric: Fabric) -> DistanceCosts:
    """The steps, as the mean traffic at each offset."""
    merged: dict[bytes, tuple[Step, list[float]]] = {}
    for step in steps:
        merged.setdefault(step.pattern, (step, []))[1].append(step.peak_bytes)
    shifts, shift_s = [], []
    for step, peaks in merged.values():
        traffic = np.bincount((step.dst - step.src) % step.nodes, step.size_bytes / step.period)
        shifts.append(np.flatnonzero(traffic))
        shift_s.append(traffic[shifts[-1]] * sum(peaks) / (step.peak_bytes or 1) / fabric.bytes_per_s)
    return DistanceCosts(
        start=np.cumsum([0, *map(len, shifts)]),
        shifts=np.concatenate(shifts),
        shift_s=np.concatenate(shift_s) / fabric.ports,
        step_s=np.array([fabric.hop_s * len(peaks) for _, peaks in merged.values()]),
        nodes=fabric.nodes,
    )


def searched_circulants(steps: Sequence[Step], fabric: Fabric, effort: float) -> list[Topology]:
    """Local optima from several starts, best first. They are judged by distance; pricing tells them apart."""
    costs = distance_costs(steps, fabric)
    if not len(costs.shifts):
        return []
    rng = np.random.default_rng(0)
    heaviest = costs.shifts[np.argsort(-costs.shift_s, kind="stable")]
    starts = [np.resize(heaviest, fabric.ports), *rng.choice(costs.shifts, (_STARTS - 1, fabric.ports))]
    found = dict(
        improve_strides(strides, costs, effort / _STARTS, rng, duplex=fabric.duplex) for strides in starts
    )
    return [Topology.circulant(fabric.nodes, strides) for strides in sorted(found, key=found.__getitem__)]


def improve_strides(
    strides: Ints, costs: DistanceCosts, effort: float, rng: np.random.Generator, *, duplex: bool = False
) -> tuple[tuple[int, ...], float]:
    """Replace one stride at a time while that helps. Returns the strides and their estimated seconds."""
    nodes, ports = costs.nodes, len(strides)
    affordable = int(effort / (_PASSES * ports * (nodes * min(ports, 8) + len(costs.shifts)))) + 2
    tries = np.arange(1, nodes)
    if affordable < len(tries):
        wanted = rng.choice(costs.shifts, affordable // 2)
        tries = np.unique(np.concatenate((wanted, rng.choice(tries, affordable // 2))))
    offset = np.array([strides], np.int64)
    if duplex:  # strides come in pairs, and an odd port links opposite nodes
        offset[0, 1::2] = nodes - offset[0, : ports - 1 : 2]
        offset[0, ports - ports % 2 :] = 0 if nodes % 2 else nodes // 2
    seconds = _descend(offset, tries, duplex, *costs)
    return tuple(sorted(offset[0].tolist())), seconds


@kernel
def _descend(
    offset: Ints,
    tries: Ints,
    duplex: bool,
    start: Ints,
    shifts: Ints,
    shift_s: Floats,
    step_s: Floats,
    nodes: int,
) -> float:
    distance, queue = np.empty(nodes, np.int16), np.empty(nodes, np.int64)
    width = 2 if duplex else 1
    best_s, ports, settled = np.inf, offset.shape[1] // width, 0
    for turn in range(_PASSES * ports):
        port = turn % ports * width
        kept = offset[0, port]
        for attempt in range(-1, len(tries)):
            offset[0, port] = kept if attempt < 0 else tries[attempt]
            if duplex:
                offset[0, port + 1] = nodes - offset[0, port]
            fill_distances(offset, 0, distance, queue)
            seconds = 0.0
            for step in range(len(step_s)):
                longest = 0
                for i in range(start[step], start[step + 1]):
                    hops = distance[shifts[i]]
                    seconds, longest = seconds + shift_s[i] * hops, max(longest, hops)
                seconds += step_s[step] * longest
            if seconds < best_s * (1 - 1e-12):
                best_s, kept, settled = seconds, offset[0, port], 0
        offset[0, port] = kept
        if duplex:
            offset[0, port + 1] = nodes - kept
        settled += 1
        if settled == ports:
            break
    return best_s
