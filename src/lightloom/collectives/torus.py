"""Algorithms on a torus, made from one on each of its rings. The first coordinate changes fastest."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.collectives.recipe import Recipe, side_by_side
from lightloom.model.program import Round
from lightloom.model.step import Step

Shape = tuple[int, ...]


def evenest_shape(nodes: int, dimensions: int) -> Shape:
    """Sides that multiply to `nodes` and are as equal as its factors allow."""
    if dimensions == 1:
        return (nodes,)
    side = max(s for s in range(1, nodes + 1) if nodes % s == 0 and s**dimensions <= nodes)
    return (*evenest_shape(nodes // side, dimensions - 1), *([side] if side > 1 else []))


def strides_of(shape: Shape) -> list[int]:
    return [math.prod(shape[:axis]) for axis in range(len(shape))]


def channel_orders(shape: Shape) -> list[tuple[list[int], int]]:
    """For each link of a node, an order of the axes that starts there, and a direction (0 or 1)."""
    axes = list(range(len(shape)))
    return [(axes[first:] + axes[:first], way) for first in axes for way in (0, 1)]


def gather(shape: Shape, line: Callable[[int, int], Recipe], *, interleave: bool) -> Recipe:
    """The all-gather `line(side, direction)` on each axis, with a channel for each link of a node.

    A channel finishes one axis before the next or, with `interleave`, changes axis at every step.
    """
    channels = []
    for axes, way in channel_orders(shape):
        lines = [line(side, way) for side in shape]
        order = [(axis, index) for axis in axes for index in range(len(lines[axis].steps))]
        if interleave:
            order.sort(key=lambda turn, lines=lines: turn[1] - len(lines[turn[0]].steps))  # type: ignore[misc]
        channels.append(_product(shape, lines, order))
    return side_by_side(channels)


def along(shape: Shape, axis: int, step: Step, period: int, weight: Floats) -> Step:
    """`step` on every ring along `axis`, times each sender's weight. The last axis repeats after `period`."""
    stride, senders = strides_of(shape)[axis], math.prod(shape[:-1]) * period
    src, dst, chunks = step.transfers(period if axis == len(shape) - 1 else None)
    node = np.arange(senders)
    first = node[node // stride % shape[axis] == 0, None]
    sizes = weight[first + src * stride] * chunks
    return Step.repeating(math.prod(shape), senders, first + src * stride, first + dst * stride, sizes)


def _product(shape: Shape, lines: Sequence[Recipe], order: Sequence[tuple[int, int]]) -> Recipe:
    nodes, strides = math.prod(shape), strides_of(shape)
    period = math.lcm(*(step.period for step in lines[-1].steps))
    coordinates = np.unravel_index(np.arange(nodes), shape, order="F")
    held = [np.ones(side) for side in shape]  # blocks of its own ring that a node has, by axis
    steps, made = [], {}
    for axis, index in order:
        step = lines[axis].steps[index]
        others = [count for other, count in enumerate(held) if other != axis]
        key = (axis, step, b"".join(count.tobytes() for count in others))
        if key not in made:
            weight = np.prod([count[at] for count, at in zip(held, coordinates, strict=True)], axis=0)
            made[key] = along(shape, axis, step, period, weight / held[axis][coordinates[axis]])
        steps.append(made[key])
        _, dst, chunks = step.transfers()
        held[axis] = held[axis] + np.bincount(dst, chunks, shape[axis])

    def rounds() -> list[Round]:
        line_rounds = [line.rounds() for line in lines]
        # Rows are (sender, receiver, block); along the other axes a block stays where it is.
        holdings = [np.tile(np.arange(side), (3, 1)) for side in shape]
        listed = []
        for axis, index in order:
            moves = line_rounds[axis][index]
            factors = [
                *holdings[:axis],
                np.stack([moves.src, moves.dst, moves.src_slot]),
                *holdings[axis + 1 :],
            ]
            src, dst, block = _combinations(factors, strides)
            listed.append(Round.of(src, block, dst, block))
            holdings[axis] = np.hstack([holdings[axis], np.stack([moves.dst, moves.dst, moves.src_slot])])
        return listed

    return Recipe(nodes, nodes, tuple(steps), rounds)


def _combinations(factors: Sequence[Ints], strides: Sequence[int]) -> Ints:
    total = np.zeros((3, 1), np.int64)
    for factor, stride in zip(factors, strides, strict=True):
        total = (total[:, :, None] + factor[:, None, :] * stride).reshape(3, -1)
    return total
