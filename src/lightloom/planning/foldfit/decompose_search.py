"""Kernels that cover a demand with weighted matchings, at a cost of weight + delay for each.

Sender u has the edges `first[u]:first[u + 1]`. Slot k of a cover gives sender u the edge `edges[k, u]`, or
-1, for the time `weights[k]`.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.planning.topologies.matching import heaviest_matching

NEGLIGIBLE = 1e-12  # of the largest entry: what rounding leaves
_SLACK = 1e-8  # for each edge, as larger graphs gain more from a rough matching


@kernel
def peel_slot(
    first: Ints, dst: Ints, left: Floats, delay: float, focus: float, cuts: Floats, slot: Ints
) -> tuple[float, int]:
    """Take from `left` the matching and time that relieve the busiest senders and receivers fastest.

    The times tried start at the largest entry, and fall by each share in `cuts`. Fills in `slot`, and
    returns its weight, which is 0 if nothing is left, and the work done.
    """
    nodes = len(slot)
    gain, matched, urgency = np.empty(len(left)), np.empty(nodes, np.int64), np.zeros(2 * nodes)
    time = _largest_below(left, np.inf)
    _fill_urgency(first, dst, left, delay, focus / (time + delay), urgency)
    best_rate, weight, work, slack = 0.0, 0.0, 0, min(_SLACK * len(left), 1e-3)
    for cut in cuts:
        if time == 0:
            break
        for u in range(nodes):
            for e in range(first[u], first[u + 1]):
                # Finishing an entry also saves the delay of coming back for it.
                served = time if left[e] > time else left[e] + delay if left[e] > 0 else 0.0
                gain[e] = served * (urgency[u] + urgency[nodes + dst[e]])
        work += heaviest_matching(first, dst, gain, slack * (time + delay), matched) + 2 * len(left)
        longest, gained = 0.0, 0.0
        for edge in matched:
            if edge >= 0:
                longest, gained = max(longest, min(left[edge], time)), gained + gain[edge]
        rate = gained / (longest + delay)
        if rate > 1.005 * best_rate:
            best_rate, weight = rate, longest
            for u in range(nodes):
                slot[u] = matched[u]
        elif rate < 0.9 * best_rate:
            break
        time = _largest_below(left, longest * (1 - cut))
    for e in slot:
        if e >= 0 and weight > 0:
            left[e] = left[e] - weight if left[e] - weight > NEGLIGIBLE else 0.0
    return weight, work


@kernel
def _fill_urgency(first: Ints, dst: Ints, left: Floats, delay: float, fall: float, urgency: Floats) -> None:
    """Senders and then receivers: 1 for the busiest, and less the more slack one has."""
    nodes = len(first) - 1
    for u in range(nodes):
        for e in range(first[u], first[u + 1]):
            if left[e] > 0:
                urgency[u] += left[e] + delay
                urgency[nodes + dst[e]] += left[e] + delay
    busiest = _largest_below(urgency, np.inf)
    for line in range(2 * nodes):
        urgency[line] = 1 / (1 + fall * (busiest - urgency[line])) ** 2


@kernel
def _largest_below(values: Floats, ceiling: float) -> float:
    largest = 0.0
    for value in values:
        if value < ceiling:
            largest = max(largest, value)
    return largest


@kernel
def first_fit_slots(src: Ints, dst: Ints, order: Ints, nodes: int, degree: int) -> Ints:
    """The first slot in which both ends of each edge are free, taking the edges in `order`."""
    one = np.uint64(1)
    taken, slots = np.zeros((2 * nodes, degree // 32 + 1), np.uint64), np.empty(len(src), np.int64)
    for e in order:
        sending, receiving, word = taken[src[e]], taken[nodes + dst[e]], 0
        while not ~(sending[word] | receiving[word]):
            word += 1
        bit = trailing_zeros(~(sending[word] | receiving[word]))
        sending[word] |= one << bit
        receiving[word] |= one << bit
        slots[e] = 64 * word + np.int64(bit)
    return slots


@kernel
def add_cover(edges: Ints, weights: Floats, sign: float, spare: Floats) -> None:
    """`spare` is each edge's cover beyond its size."""
    for slot in range(len(weights)):
        for e in edges[slot]:
            if e >= 0:
                spare[e] += sign * weights[slot]


@kernel
def trim(edges: Ints, weights: Floats, spare: Floats) -> None:
    """Drop the edges that a slot need not serve, and shorten it as far as the others allow."""
    for slot in range(len(weights)):
        cut = weights[slot]
        for u in range(edges.shape[1]):
            e = edges[slot, u]
            if e >= 0 and spare[e] >= weights[slot] - NEGLIGIBLE:
                edges[slot, u], spare[e] = -1, spare[e] - weights[slot]
            elif e >= 0:
                cut = min(cut, max(spare[e], 0.0))
        weights[slot] -= cut
        for e in edges[slot]:
            if e >= 0:
                spare[e] -= cut
