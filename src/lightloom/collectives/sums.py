"""All-reduces that send whole blocks, to save steps on small messages."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lightloom.collectives import gathers
from lightloom.collectives.recipe import Recipe, sorted_shifts, then
from lightloom.model.program import Round
from lightloom.model.step import Step

_OWN, _OTHERS, _BOTH = range(3)


def scatter_exchange_gather(nodes: int, scatter: Sequence[int], exchange: Sequence[int]) -> Recipe:
    """Stop the reduce-scatter early, and finish each block's sum among the nodes that hold it."""
    blocks = math.prod(scatter)
    places = list(gathers.digits(exchange, nodes, blocks))
    steps = tuple(_exchange_step(nodes, *place) for place in places)

    def rounds() -> list[Round]:
        node = np.arange(nodes)[:, None]
        return [
            Round.of(node, node % blocks, (node + s.dst) % nodes, node % blocks, adds=True) for s in steps
        ]

    gather = gathers.doubling(nodes, scatter, blocks=blocks)
    return then(gathers.reduce_scatter(gather), Recipe(nodes, blocks, steps, rounds), gather)


@lru_cache(maxsize=4096)
def _exchange_step(nodes: int, stride: int, radix: int) -> Step:
    return sorted_shifts(nodes, np.arange(1, radix) * stride, 1)


def whole_vector(nodes: int, radix: int) -> Recipe:
    """The fewest steps at any node count, by keeping two partial sums.

    Each node holds the sum of the `covered` nodes behind it, both without and with its own input. Choosing
    which of the two each peer sends appends one digit of n - 1 to `covered`.
    """
    covered, sends = 0, []
    for stride, _ in reversed(list(gathers.digits(gathers.repeated(radix, nodes), nodes))):
        digit = (nodes - 1) // stride % radix
        with_own = np.arange(radix - 1 if covered else digit) < digit
        lengths = covered + with_own
        sends.append((np.cumsum(lengths), with_own))
        covered += int(lengths.sum())

    def rounds() -> list[Round]:
        node = np.arange(nodes)[:, None]
        listed = []
        for index, (offsets, with_own) in enumerate(sends):
            source = np.where(with_own, _BOTH if index else _OWN, _OTHERS)
            adds = np.arange(len(offsets)) + index > 0
            listed.append(Round.of(node, source, (node + offsets) % nodes, _OTHERS, adds=adds))
            if index < len(sends) - 1:
                listed.append(Round.of(node, [_OWN, _OTHERS], node, _BOTH, adds=[False, True]))
            else:
                listed.append(Round.of(node, _OTHERS, node, _OWN, adds=True))
        return listed

    return Recipe(
        nodes, 1, tuple(sorted_shifts(nodes, offsets, 1) for offsets, _ in sends), rounds, scratch=2
    )
