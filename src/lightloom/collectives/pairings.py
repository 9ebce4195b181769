"""Algorithms in which nodes swap in pairs, which is all that a single duplex port allows."""

from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.collectives.recipe import Recipe
from lightloom.model.program import Round
from lightloom.model.step import Step


def _meetings(nodes: int) -> list[tuple[Ints, Ints]]:
    """In step i, the nodes whose numbers add up to i, modulo their count, meet."""
    node = np.arange(nodes)
    partners = ((total - node) % nodes for total in range(nodes))
    return [
        (node[partner != node], partner[partner != node]) for partner in partners if (partner != node).any()
    ]


def gather(nodes: int) -> Recipe:
    meetings = _meetings(nodes)
    steps = tuple(Step.repeating(nodes, nodes, src, dst, 1) for src, dst in meetings)
    return Recipe(nodes, nodes, steps, lambda: [Round.of(src, src, dst, src) for src, dst in meetings])


def reduce_scatter(nodes: int) -> Recipe:
    return replace(
        gather(nodes),
        rounds=lambda: [Round.of(src, dst, dst, dst, adds=True) for src, dst in _meetings(nodes)],
    )


def all_to_all(nodes: int) -> Recipe:
    def rounds() -> list[Round]:
        own = (np.arange(nodes),) * 2
        return [Round.of(src, dst, dst, nodes + src) for src, dst in [own, *_meetings(nodes)]]

    return replace(gather(nodes), rounds=rounds, in_place=False)
