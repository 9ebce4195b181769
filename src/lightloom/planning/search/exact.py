"""Harvest with every topology as a candidate, for small fabrics.

Intervals start at a lower bound, and are solved only when they lie on the cheapest partition.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.model.step import Step
from lightloom.network.routing.pricing import price
from lightloom.network.routing.topology import Topology
from lightloom.planning.bounds import steps_bound_s
from lightloom.planning.ports import PortState
from lightloom.planning.topologies.exact import solve_topology

MAX_NODES, MAX_STEPS = 12, 64
_PROVEN = 1 - 1e-6


def exact_topologies(
    steps: Sequence[Step], fabric: Fabric, ports: PortState, known_s: float, seconds: float
) -> tuple[list[Topology], float]:
    """The topologies needed to beat `known_s` if that is possible, and a bound on any partition's time."""
    if fabric.nodes > MAX_NODES or len(steps) > MAX_STEPS:
        raise InputError(
            f"method: exact takes up to {MAX_NODES} nodes and {MAX_STEPS} steps. Use harvest or best."
        )
    if ports.duplex or any(ports.dark) or (any(ports.held) and not all(ports.held)):
        raise InputError(
            "method: exact takes no duplex links or failed ports, and all held circuits or none. "
            "Use harvest or best."
        )
    fixed = replace(fabric, startup_s=0.0, call_s=0.0, message_s=0.0, least_latency_s=0.0, reconfig_s=known_s)
    intervals = [(first, end) for end in range(1, len(steps) + 1) for first in range(end)]
    kinds = {(a, b): tuple(sorted((s.pattern, s.peak_bytes) for s in steps[a:b])) for a, b in intervals}
    bounds_s = {kinds[a, b]: steps_bound_s(steps[a:b], fixed) for a, b in intervals}
    opening_s, solved, found = _opening_s(steps, fabric, ports), set(), []
    deadline = time.monotonic() + seconds
    for _ in progress(count(), "Solving intervals"):
        interval_s = np.zeros((len(steps) + 1,) * 2)
        for a, b in sorted(intervals, key=lambda ends: ends[1] - ends[0]):
            # One topology for the whole is no better than one for each part.
            interval_s[a, b] = max(bounds_s[kinds[a, b]], (interval_s[a, a:b] + interval_s[a:b, b]).max())
        bound_s, partition = _cheapest_partition(interval_s, opening_s, fabric.reconfig_s)
        bound_s += fabric.overhead_s(steps)
        unsolved, left = (
            [ends for ends in partition if kinds[ends] not in solved],
            deadline - time.monotonic(),
        )
        if not unsolved or bound_s >= known_s * _PROVEN or left <= 0:
            break
        a, b = min(unsolved, key=lambda ends: ends[1] - ends[0])
        topology, least_s = solve_topology(
            steps[a:b], fabric, interval_s[a, b] / 1e3 or 1.0, max(left / 2, 1)
        )
        solved.add(kinds[a, b])
        bounds_s[kinds[a, b]] = max(interval_s[a, b], least_s)
        found += [topology] if topology else []
    return found, bound_s


def _opening_s(steps: Sequence[Step], fabric: Fabric, ports: PortState) -> Floats:
    """[step]: when its interval's new topology is ready, if all earlier steps ran on what the ports hold."""
    if not any(ports.held):
        return np.array([0.0, *[math.inf] * len(steps)])
    held = Topology(tuple(filter(None, ports.held))).graph
    routed = [price(step, held, fabric)[0] for step in steps]
    ends_s = np.cumsum([0.0, *(r.seconds(fabric) if r else math.inf for r in routed)])
    return ends_s + fabric.reconfig_s * (np.arange(len(ends_s)) < len(steps))


def _cheapest_partition(
    interval_s: Floats, opening_s: Floats, reconfig_s: float
) -> tuple[float, list[tuple[int, int]]]:
    best: list[tuple[float, list[tuple[int, int]]]] = [(time_s, []) for time_s in opening_s]
    for end in range(1, len(best)):
        change_s = reconfig_s if end < len(best) - 1 else 0.0
        options = [(best[a][0] + interval_s[a, end] + change_s, [*best[a][1], (a, end)]) for a in range(end)]
        best[end] = min(best[end], *options)
    return best[-1]
