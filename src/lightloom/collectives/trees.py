"""Broadcasts from node 0, and the all-reduces that sum up a tree and then broadcast down it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.collectives import torus
from lightloom.collectives.gathers import digits, repeated
from lightloom.collectives.recipe import Recipe, channel_stride, then
from lightloom.model.program import Round
from lightloom.model.step import Step


@dataclass(frozen=True)
class Tree:
    """Node v hears from `parent[v]` in step `when[v]`. The root's step is -1."""

    parent: Ints
    when: Ints


def chain(nodes: int) -> Tree:
    before = np.arange(nodes) - 1
    return Tree(np.maximum(before, 0), before)


def binary(nodes: int) -> Tree:
    node = np.arange(nodes)
    return Tree(np.maximum(node - 1, 0) // 2, np.log2(node + 1).astype(np.int64) - 1)


def nomial(nodes: int, radices: Sequence[int]) -> Tree:
    """In each step, every node that has the data sends it to radix - 1 more."""
    strides = np.array([*(stride for stride, _ in digits(radices, nodes)), nodes])
    when = np.searchsorted(strides, np.arange(nodes), side="right") - 1
    return Tree(np.arange(nodes) % strides[when], when)


def disjoint(nodes: int, ports: int) -> list[Tree]:
    """A tree for each of the root's ports, in which all nodes together send on no more ports than they have.

    A node is a leaf of nearly all the trees, and gives its ports to one. So the trees branch `ports` ways,
    which keeps them as shallow as a tree can be.
    """
    forest, left, edges = [], np.append(0, np.full(nodes - 1, ports)), max(nodes - 2, 0)
    for _ in range(ports):
        # The last trees may have to make do with the ports that others have left over.
        richest = np.argsort(-left, kind="stable")
        children = np.zeros(nodes, np.int64)
        children[richest] = np.diff(np.minimum(left[richest].cumsum(), edges), prepend=0)
        left -= children
        order = 1 + np.argsort(-children[1:], kind="stable")
        parent, when = np.zeros(nodes, np.int64), np.full(nodes, -1)
        parent[order[1:]] = np.repeat(order, children[order])
        for node in order.tolist():
            when[node] = when[parent[node]] + 1
        forest.append(Tree(parent, when))
    return forest


def on_channel(tree: Tree, channel: int) -> Tree:
    """The same tree along another stride. A binary tree's inner nodes are the next channel's leaves."""
    nodes = len(tree.parent)
    renamed = np.arange(nodes) * channel_stride(nodes, channel) % nodes
    was = np.argsort(renamed)
    return Tree(renamed[tree.parent[was]], tree.when[was])


def on_torus(shape: torus.Shape, line: Callable[[int], Tree]) -> list[Tree]:
    """For each link of the root, a tree that covers the torus axis by axis."""
    node, strides = np.arange(math.prod(shape)), torus.strides_of(shape)
    forest = []
    for axes, way in torus.channel_orders(shape):
        parent, when, elapsed = np.zeros_like(node), np.full_like(node, -1), 0
        for axis in axes:
            tree, at = on_channel(line(shape[axis]), way), node // strides[axis] % shape[axis]
            parent = np.where(at > 0, node + (tree.parent[at] - at) * strides[axis], parent)
            when = np.where(at > 0, elapsed + tree.when[at], when)
            elapsed += int(tree.when.max()) + 1
        forest.append(Tree(parent, when))
    return forest


def broadcast(
    forest: Sequence[Tree], pieces: int = 1, *, upwards: bool = False, level: bool = False
) -> Recipe:
    """Each tree carries `pieces` equal chunks, which follow each other a step apart.

    With `level`, a tree that is shallower than the deepest carries more, so that all end together.
    `upwards` runs it backwards and adds, which leaves the sum at the root.
    """
    nodes, order = len(forest[0].parent), -1 if upwards else 1
    edges = np.hstack(
        [
            [tree.when, tree.parent, np.arange(nodes), np.full(nodes, channel)]
            for channel, tree in enumerate(forest)
        ]
    )
    when, parent, child, channel = edges[:, np.argsort(edges[0], kind="stable")[len(forest) :]]
    src, dst = (parent, child)[::order]
    counts = pieces_by_tree(forest, pieces) if level else np.full(len(forest), pieces)
    first_slot, over = (counts.cumsum() - counts)[channel], when + counts[channel]
    times = np.arange(over.max(initial=0))[::order]
    firsts, ends = (
        np.searchsorted(when, limit, side="right").tolist() for limit in (times - counts.max(), times)
    )

    @cache
    def step(first: int, end: int, time: int) -> Step:
        return Step.repeating(nodes, nodes, src[first:end], dst[first:end], over[first:end] > time)

    def moves(time: int, first: int, end: int) -> Round:
        each = first + np.flatnonzero(over[first:end] > time)
        slot = first_slot[each] + time - when[each]
        return Round.of(src[each], slot, dst[each], slot, adds=upwards)

    # While the pipeline is full, its steps are all the same.
    steps = tuple(map(step, firsts, ends, np.where(times < counts.min(), 0, times).tolist()))
    return Recipe(nodes, int(counts.sum()), steps, lambda: list(map(moves, times, firsts, ends)))


def pieces_by_tree(forest: Sequence[Tree], pieces: int) -> Ints:
    depths = np.array([tree.when.max() for tree in forest])
    return pieces + depths.max() - depths


def all_reduce(forest: Sequence[Tree], pieces: int = 1) -> Recipe:
    return then(broadcast(forest, pieces, upwards=True), broadcast(forest, pieces))


def scatter_gather(gather: Recipe, radix: int) -> Recipe:
    """Hand block b to node b down a tree of `radix`, then all-gather."""
    nodes, parts = gather.nodes, gather.chunks // gather.nodes
    scatter = []
    for stride, _ in reversed(list(digits(repeated(radix, nodes), nodes))):
        heads = np.arange(0, nodes, stride)
        child = heads[heads % (stride * radix) > 0]
        count = np.minimum(stride, nodes - child) * parts
        scatter.append(Round.of(child - child % (stride * radix), child * parts, child, child * parts, count))
    steps = tuple(Step.repeating(nodes, nodes, moves.src, moves.dst, moves.count) for moves in scatter)
    return then(Recipe(nodes, gather.chunks, steps, lambda: scatter), gather)
