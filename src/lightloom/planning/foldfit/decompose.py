"""A demand matrix as a few weighted matchings, where each matching also costs a delay."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.progress import progress
from lightloom.model.plan import NO_RECEIVER
from lightloom.planning.foldfit.decompose_search import (
    NEGLIGIBLE,
    add_cover,
    first_fit_slots,
    peel_slot,
    trim,
)

FULL_EFFORT = 6e7  # edge visits for improving a cover, about a fifth of a second
_CALL_EFFORT = 20_000  # what Python adds to each attempt
_MOST_PEEL_EFFORT = 3e7  # entries x slots x tries; beyond it, first fit has to do
_LEAST_TRIES = 4
_CLOSE_ENOUGH = 2e-3


@dataclass(frozen=True, eq=False)
class Cover:
    """Holding each matching for its time serves every entry of a demand in full."""

    receivers: Ints  # [matching, sender], or NO_RECEIVER
    times_s: Floats


class _Entries(NamedTuple):
    first: Ints  # sender u has the entries first[u]:first[u + 1]
    dst: Ints
    size: Floats

    @classmethod
    def of(cls, nodes: int, src: Ints, dst: Ints, size: Floats) -> Self:
        return cls(np.searchsorted(src, np.arange(nodes + 1)), np.ascontiguousarray(dst), size)


class _Slots(NamedTuple):
    edges: Ints  # [slot, sender] -> entry, or -1
    weights: Floats

    def cost(self, delay: float) -> float:
        return float(self.weights.sum()) + delay * len(self.weights)

    def take(self, which: Ints) -> "_Slots":
        return _Slots(self.edges[which], self.weights[which])


def decompose(demand_s: Floats, delay_s: float, effort: float = FULL_EFFORT) -> Cover:
    """Cover `demand_s`, each pair's time on one port, keeping the sum of time + delay low."""
    nodes = len(demand_s)
    src, dst = np.nonzero(demand_s)
    if not len(src):
        return Cover(np.empty((0, nodes), np.int64), np.empty(0))
    scale = float(demand_s.max())
    entries = _Entries.of(nodes, src, dst, np.maximum(demand_s[src, dst] / scale, 1e4 * NEGLIGIBLE))
    # With no delay at all, ever thinner slices would each look worth while.
    delay = min(max(delay_s / scale, 1e-4), 1e6)
    loads = entries.size + delay
    goal = max(np.bincount(src, loads).max(), np.bincount(dst, loads).max()) * (1 + _CLOSE_ENOUGH)
    degree = int(max(np.bincount(src).max(), np.bincount(dst).max()))
    fitted = first_fit_slots(src, entries.dst, np.argsort(-entries.size), nodes, degree)
    # Cyclic shifts are the best there is for even all-to-all traffic.
    starts = [_whole(entries, src, (dst - src) % nodes), _whole(entries, src, fitted)]
    tries, rng = min(16, int(_MOST_PEEL_EFFORT / (len(src) * degree))), np.random.default_rng(0)
    if tries >= _LEAST_TRIES and min(start.cost(delay) for start in starts) > goal:
        starts.append(_peel(entries, delay, 10.0, 0.4 * rng.random((degree, tries)), shown=True)[0])
    slots = min(starts, key=lambda start: start.cost(delay))
    slots = _improved(entries, src, slots, delay, goal, effort, rng)
    return Cover(np.where(slots.edges < 0, NO_RECEIVER, dst[slots.edges]), slots.weights * scale)


def _whole(entries: _Entries, src: Ints, labels: Ints) -> _Slots:
    """One slot for each label, which serves its entries in full."""
    distinct, slot = np.unique(labels, return_inverse=True)
    edges, weights = np.full((len(distinct), len(entries.first) - 1), -1), np.zeros(len(distinct))
    edges[slot, src] = np.arange(len(src))
    np.maximum.at(weights, slot, entries.size)
    return _Slots(edges, weights)


def _peel(
    entries: _Entries, delay: float, focus: float, cuts: Floats, shown: bool = False
) -> tuple[_Slots, int]:
    """Take slots off until nothing is left. Slot k tries the times that row k of `cuts` leads to."""
    left, edges, weights, spent = entries.size.copy(), [], [], 0
    turns = itertools.cycle(cuts)
    for row in progress(turns, "Decomposing") if shown else turns:
        slot = np.empty(len(entries.first) - 1, np.int64)
        weight, work = peel_slot(entries.first, entries.dst, left, delay, focus, row, slot)
        if weight == 0:
            break
        edges.append(slot)
        weights.append(weight)
        spent += work
    slots = _Slots(np.array(edges), np.array(weights))
    return _trimmed(slots, _spare(slots, entries.size)), spent


def _spare(slots: _Slots, size: Floats) -> Floats:
    spare = -size
    add_cover(*slots, 1.0, spare)
    return spare


def _trimmed(slots: _Slots, spare: Floats) -> _Slots:
    trim(*slots, spare)
    return slots if slots.weights.all() else slots.take(np.flatnonzero(slots.weights))


def _improved(
    entries: _Entries,
    src: Ints,
    slots: _Slots,
    delay: float,
    goal: float,
    effort: float,
    rng: np.random.Generator,
) -> _Slots:
    """Take out a few slots of like weight and peel their traffic again, keeping what costs no more."""
    nodes, size = len(entries.first) - 1, entries.size
    spare, patience = _spare(slots, size), 30 * len(slots.weights)
    while effort > 0 and patience > 0 and slots.cost(delay) > goal:
        unlike = np.abs(np.log(slots.weights / slots.weights[rng.integers(len(slots.weights))]))
        order, count = np.argsort(unlike * rng.random(len(unlike))), rng.integers(2, 9)
        old = slots.take(order[:count])
        add_cover(*old, -1.0, spare)
        part = np.unique(old.edges[old.edges >= 0])
        part = part[-spare[part] > NEGLIGIBLE]
        jitter = np.exp(rng.standard_normal(2))
        new, work = _peel(
            _Entries.of(nodes, src[part], entries.dst[part], -spare[part]),
            delay * jitter[0],
            20 * jitter[1],
            0.4 * rng.random((count, rng.integers(1, 4))),
        )
        effort, patience = effort - work - _CALL_EFFORT, patience - 1
        if new.cost(delay) > old.cost(delay):
            add_cover(*old, 1.0, spare)
            continue
        new, kept = (
            _Slots(np.where(new.edges < 0, -1, part[new.edges]), new.weights),
            slots.take(order[count:]),
        )
        add_cover(*new, 1.0, spare)
        joined = _Slots(np.concatenate((new.edges, kept.edges)), np.append(new.weights, kept.weights))
        slots = _trimmed(joined, spare)
        effort -= 4 * slots.edges.size
    return slots
