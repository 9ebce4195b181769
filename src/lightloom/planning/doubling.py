"""Harvest's solver-free path: recursive-doubling all-reduce on one port.

On the circuit u -> u + 2^j, the step to u + 2^i takes 2^(i - j) hops and puts as many transfers on each
link. No other circuit serves an interval better than that of its smallest stride, so nothing is routed.
"""

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import kernel
from lightloom.model.fabric import Fabric
from lightloom.planning.search.intervals import cheapest_path


def doubling_schedules(fabric: Fabric, size_bytes: ArrayLike, reconfig_s: ArrayLike) -> tuple[Floats, Ints]:
    """For each size and delay, broadcast together: the time, and the circuit's stride at each step."""
    if fabric.nodes < 2 or fabric.nodes.bit_count() != 1:
        raise InputError(f"nodes: {fabric.nodes} is not a power of two. Use `plan` for this fabric.")
    sizes, delays = (np.array(a, np.float64).ravel() for a in np.broadcast_arrays(size_bytes, reconfig_s))
    levels = fabric.nodes.bit_length() - 1
    times_s, exponents = _schedules(levels, sizes / fabric.bytes_per_s, delays, fabric.hop_s)
    return times_s + 2 * levels * fabric.startup_s, 1 << exponents


@kernel
def _schedules(levels: int, vector_s: Floats, reconfig_s: Floats, hop_s: float) -> tuple[Floats, Ints]:
    rows, counts = np.empty(2 * levels, np.int64), np.ones(2 * levels, np.int64)
    for level in range(levels):
        rows[level] = rows[-1 - level] = level
    columns, first_s, cost_s = np.arange(levels), np.zeros(levels), np.full((levels, levels), np.inf)
    times_s, exponents = np.empty(len(vector_s)), np.empty((len(vector_s), 2 * levels), np.int64)
    for case in range(len(vector_s)):
        for level in range(levels):
            for stride in range(level + 1):
                cost_s[level, stride] = (1 << (level - stride)) * (hop_s + vector_s[case] / (2 << level))
        times_s[case], path = cheapest_path(cost_s, rows, counts, columns, first_s, reconfig_s[case])
        for step in range(2 * levels):
            exponents[case, step] = path[step]
    return times_s, exponents
