"""All-gathers, and the reduce-scatter and all-reduce that follow from each.

Block b starts on node b. Every step here is unchanged when its transfers are reversed and node u is renamed
n - 1 - u, so the reduce-scatter is the same steps in reverse order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Ints
from lightloom.collectives.recipe import Recipe, channel_stride, straight_steps, then
from lightloom.model.program import Round
from lightloom.model.step import Step


def reduce_scatter(gather: Recipe) -> Recipe:
    """Sum along the paths by which `gather` spreads each block, backwards and mirrored."""
    last = gather.nodes - 1
    blocks = min(gather.nodes, gather.chunks)
    parts = gather.chunks // blocks

    def backwards(moves: Round) -> Round:
        slot = (blocks - 1 - moves.src_slot // parts) * parts + moves.src_slot % parts
        return Round.of(last - moves.dst, slot, last - moves.src, slot, moves.count, adds=True)

    return replace(
        gather, steps=gather.steps[::-1], rounds=lambda: [backwards(r) for r in reversed(gather.rounds())]
    )


def all_reduce(gather: Recipe) -> Recipe:
    return then(reduce_scatter(gather), gather)


def forwarding(nodes: int, blocks: int, offset: ArrayLike, behind: ArrayLike) -> Round:
    """Every node u sends u + offset the block that started on u - behind."""
    offsets, distances = (a.ravel() for a in np.broadcast_arrays(offset, behind))
    node = np.arange(nodes)[:, None]
    block = (node - distances) % blocks
    return Round.of(node, block, (node + offsets) % nodes, block)


def ring(nodes: int, channel: int = 0) -> Recipe:
    stride = channel_stride(nodes, channel)
    steps = (Step.shifts(nodes, stride, 1),) * (nodes - 1)
    return Recipe(
        nodes, nodes, steps, lambda: [forwarding(nodes, nodes, stride, i * stride) for i in range(nodes - 1)]
    )


def pairwise(nodes: int, width: int = 1) -> Recipe:
    """Each node sends its own block to `width` more nodes a step."""
    steps = straight_steps(nodes, width)
    return Recipe(nodes, nodes, steps, lambda: [forwarding(nodes, nodes, step.dst, 0) for step in steps])


def digits(radices: Sequence[int], limit: int, stride: int = 1) -> Iterator[tuple[int, int]]:
    """The (stride, radix) of each place of a mixed-radix number below `limit`, lowest first."""
    for radix in radices:
        if stride < limit:
            yield stride, radix
        stride *= radix


def repeated(radix: int, nodes: int) -> tuple[int, ...]:
    """As many places of one radix as it takes to count to `nodes`."""
    return tuple(radix for _ in digits([radix] * nodes.bit_length(), nodes))


def doubling(nodes: int, radices: Sequence[int], channel: int = 0, blocks: int | None = None) -> Recipe:
    """Long strides first, while the messages are small. With fewer `blocks`, node u has block u % blocks."""
    count, turn = blocks or nodes, channel_stride(nodes, channel) if channel else 1
    places = list(digits(radices, count))[::-1]

    def forward(stride: int, radix: int) -> Round:
        reached = np.arange(0, count, stride)
        offset = reached % (stride * radix)
        return forwarding(nodes, count, offset[offset > 0] * turn, (reached - offset)[offset > 0] * turn)

    steps = tuple(_doubling_step(nodes, count, *place, turn) for place in places)
    return Recipe(nodes, count, steps, lambda: [forward(*place) for place in places])


@lru_cache(maxsize=4096)
def _doubling_step(nodes: int, blocks: int, stride: int, radix: int, turn: int) -> Step:
    offsets = np.arange(stride, min(stride * radix, blocks), stride)
    return Step.shifts(nodes, offsets * turn, -((offsets - blocks) // (stride * radix)))


def bruck(nodes: int, radix: int, channel: int = 0) -> Recipe:
    """Short strides first, so that each node always holds a run of neighbouring blocks."""
    turn = channel_stride(nodes, channel)
    places = [(s, np.arange(s, min(s * radix, nodes))) for s, _ in digits(repeated(radix, nodes), nodes)]
    steps = tuple(Step.shifts(nodes, new // stride * stride * turn, 1) for stride, new in places)
    return Recipe(
        nodes,
        nodes,
        steps,
        lambda: [forwarding(nodes, nodes, new // s * s * turn, new % s * turn) for s, new in places],
    )


def swing(nodes: int, channel: int = 0) -> Recipe:
    """Even nodes pair with u + r and odd ones with u - r, for r = 1, -1, 3, -5 from the last step back."""
    if nodes % 2:
        return _with_middle_node(swing(nodes - 1, channel)) if nodes > 1 else ring(1)
    turn = channel_stride(nodes, channel)
    reached = np.arange(nodes) == 0
    steps, edges = [], []
    for level in reversed(range((nodes - 1).bit_length())):
        reach = (1 - (-2) ** (level + 1)) // 3 * turn
        src = np.flatnonzero(reached)
        dst = (src + np.where(src % 2, -reach, reach)) % nodes
        src, dst = src[~reached[dst]], dst[~reached[dst]]
        reached[dst] = True
        if len(src):
            edges.append((src, dst))
            steps.append(Step.repeating(nodes, 2, [0, 1], [reach, 1 - reach], len(src)))

    def from_every_origin(src: Ints, dst: Ints) -> Round:
        # Block 0's path, shifted for an even origin and reflected for an odd one.
        origin = np.arange(nodes)[:, None]
        sign = 1 - 2 * (origin % 2)
        return Round.of((origin + sign * src) % nodes, origin, (origin + sign * dst) % nodes, origin)

    return Recipe(nodes, nodes, tuple(steps), lambda: [from_every_origin(*edge) for edge in edges])


def _with_middle_node(core: Recipe) -> Recipe:
    """One more node, which swaps blocks directly with the others: with most in the largest step."""
    nodes, middle, count = core.nodes + 1, core.nodes // 2, len(core.steps)
    renamed = np.delete(np.arange(nodes), middle)
    when = np.maximum(count - 1 - np.log2(middle // abs(renamed - middle)).astype(int), 0)

    def swaps(index: int) -> Round:
        partners = renamed[when == index]
        ends = np.stack([partners, np.full_like(partners, middle)])
        return Round.of(ends, ends, ends[::-1], ends)

    def widened(index: int, step: Step) -> Step:
        (src, dst, chunks), extra = step.transfers(), swaps(index)
        senders, receivers = np.append(renamed[src], extra.src), np.append(renamed[dst], extra.dst)
        return Step.repeating(nodes, nodes, senders, receivers, np.append(chunks, extra.count))

    def rounds() -> list[Round]:
        return [
            Round.joined([Round.of(*renamed[np.stack([r.src, r.src_slot, r.dst, r.dst_slot])]), swaps(index)])
            for index, r in enumerate(core.rounds())
        ]

    return Recipe(nodes, nodes, tuple(widened(*pair) for pair in enumerate(core.steps)), rounds)
