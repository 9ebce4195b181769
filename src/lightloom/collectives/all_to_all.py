"""All-to-all and send/receive. A block's distance is how far its destination lies ahead of its origin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.collectives import torus
from lightloom.collectives.gathers import digits
from lightloom.collectives.recipe import Recipe, sorted_shifts, straight_steps
from lightloom.model.program import Round
from lightloom.model.step import Step


@dataclass(frozen=True)
class BlockRoutes:
    """An all-to-all on one ring. `hop(i)` gives the distances that move in step i, and how far each goes."""

    nodes: int
    steps: tuple[Step, ...]
    hop: Callable[[int], tuple[Ints, Ints]]


def pairwise(nodes: int, width: int = 1) -> BlockRoutes:
    """Each block goes straight to its destination, `width` distances a step."""
    steps = straight_steps(nodes, width)
    return BlockRoutes(nodes, steps, lambda index: (steps[index].dst, steps[index].dst))


def bruck(nodes: int, radices: Sequence[int]) -> BlockRoutes:
    """Each step moves every block by one digit of its distance."""
    places = list(digits(radices, nodes))
    steps = tuple(_digit_step(nodes, *place) for place in places)
    return BlockRoutes(nodes, steps, lambda index: _digit_hop(nodes, *places[index]))


def _digit_hop(nodes: int, stride: int, radix: int) -> tuple[Ints, Ints]:
    offset = np.arange(nodes) // stride % radix * stride
    return np.flatnonzero(offset), offset[offset > 0]


@lru_cache(maxsize=4096)
def _digit_step(nodes: int, stride: int, radix: int) -> Step:
    return Step.shifts(nodes, _digit_hop(nodes, stride, radix)[1], 1)


def ring(nodes: int, *, both_ways: bool = False) -> BlockRoutes:
    """Neighbours pass on every block that is not yet home, forwards or by the shorter way."""
    ahead = nodes // 2 if both_ways else nodes - 1
    behind = nodes - 1 - ahead

    def hop(index: int) -> tuple[Ints, Ints]:
        distance = np.append(np.arange(index + 1, ahead + 1), np.arange(ahead + 1, nodes - index))
        return distance, np.where(distance <= ahead, 1, -1)

    steps = tuple(
        sorted_shifts(nodes, [1, nodes - 1], [ahead - i, behind - i])
        if i < behind
        else sorted_shifts(nodes, [1], ahead - i)
        for i in range(ahead)
    )
    return BlockRoutes(nodes, steps, hop)


def deliver(*axes: BlockRoutes) -> Recipe:
    """The all-to-all on one ring or, axis after axis, on a torus."""
    shape = tuple(line.nodes for line in axes)
    nodes = math.prod(shape)
    steps = axes[0].steps
    if len(axes) > 1:
        steps = tuple(
            torus.along(shape, axis, step, 1, np.full(nodes, nodes / line.nodes))
            for axis, line in enumerate(axes)
            for step in line.steps
        )
    return Recipe(nodes, nodes, steps, lambda: _rounds(shape, axes), in_place=False, scratch=nodes)


def _rounds(shape: torus.Shape, axes: Sequence[BlockRoutes]) -> list[Round]:
    """Blocks start in the input, wait in the scratch slot of their distance, and end in the output."""
    nodes = math.prod(shape)
    origin = np.arange(nodes)
    where = np.stack(np.unravel_index(origin, shape, order="F"))  # [axis, node]
    gone = np.zeros_like(where)  # [axis, distance]

    def ahead(by: Ints) -> Ints:
        return np.ravel_multi_index(tuple(where[:, :, None] + by[:, None, :]), shape, "wrap", "F")

    listed = [Round.of(origin, origin, origin, nodes + origin)]
    for axis, line in enumerate(axes):
        for index in range(len(line.steps)):
            offset = np.zeros(line.nodes, np.int64)
            np.put(offset, *line.hop(index))
            moving = np.flatnonzero(offset[where[axis]])
            src, waiting = ahead(gone[:, moving]), 2 * nodes + moving
            src_slot = np.where(gone[:, moving].any(axis=0), waiting, ahead(where[:, moving]))
            gone[axis] = (gone[axis] + offset[where[axis]]) % line.nodes
            home = (gone == where)[:, moving].all(axis=0)
            dst_slot = np.where(home, nodes + origin[:, None], waiting)
            listed.append(Round.of(src, src_slot, ahead(gone[:, moving]), dst_slot))
    return listed


def send_receive(nodes: int) -> Recipe:
    """Every node sends its whole input to the next, as nccl-tests' sendrecv does."""
    node = np.arange(nodes)
    steps = (Step.shifts(nodes, 1, 1),) if nodes > 1 else ()
    return Recipe(nodes, 1, steps, lambda: [Round.of(node, 0, (node + 1) % nodes, 1)], in_place=False)
