"""An algorithm apart from its size, and the ways of making one from others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from lightloom.model.program import Program, Round
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step


@dataclass(frozen=True, eq=False)
class Recipe:
    """Steps whose sizes count chunks, and a way to list the moves behind them."""

    nodes: int
    chunks: int
    steps: tuple[Step, ...]
    rounds: Callable[[], list[Round]]
    in_place: bool = True
    scratch: int = 0
    root: int = 0

    def program(self) -> Program:
        return Program(
            chunks=self.chunks,
            rounds=tuple(self.rounds()),
            in_place=self.in_place,
            scratch=self.scratch,
            root=self.root,
        )

    def schedule(self, collective: str, algorithm: str, size_bytes: float) -> Schedule:
        chunk_bytes = size_bytes / self.chunks
        sized = {step: _scaled(step, chunk_bytes) for step in set(self.steps)}
        return Schedule(
            collective=collective,
            algorithm=algorithm,
            nodes=self.nodes,
            size_bytes=size_bytes,
            steps=tuple(sized[step] for step in self.steps) if size_bytes else (),
            make_program=self.program,
        )


# A search builds thousands of schedules from the same few steps, and each Step remembers its pattern.
_scaled = lru_cache(maxsize=4096)(Step.scaled)


def sorted_shifts(nodes: int, offsets: ArrayLike, chunks: ArrayLike) -> Step:
    """`Step.shifts`, quicker, for offsets that already rise within 1..nodes-1."""
    dst = np.asarray(offsets, np.int64)
    return Step(nodes, 1, np.zeros(len(dst), np.int64), dst, np.full(len(dst), chunks, np.float64))


@lru_cache(maxsize=64)
def straight_steps(nodes: int, width: int) -> tuple[Step, ...]:
    """One chunk to every other node, to `width` of them a step."""
    offsets = np.arange(1, nodes)
    return tuple(
        sorted_shifts(nodes, offsets[first : first + width], 1) for first in range(0, nodes - 1, width)
    )


def then(first: Recipe, *later: Recipe) -> Recipe:
    """Recipes over the same chunks, one after another."""
    recipes = (first, *later)
    return replace(
        first,
        steps=sum((recipe.steps for recipe in recipes), ()),
        rounds=lambda: [moves for recipe in recipes for moves in recipe.rounds()],
    )


def side_by_side(channels: Sequence[Recipe]) -> Recipe:
    """Run several copies of an algorithm at once, as NCCL's channels do, each on its part of every chunk.

    The copies must move single chunks.
    """
    nodes, width = channels[0].nodes, len(channels)

    @cache
    def merged(*steps: Step) -> Step:
        period = math.lcm(*(step.period for step in steps))
        columns = zip(*(step.transfers(period) for step in steps), strict=True)
        return Step.repeating(nodes, period, *map(np.concatenate, columns))

    def rounds() -> list[Round]:
        return [
            Round.joined(
                replace(
                    moves,
                    src_slot=moves.src_slot * width + channel,
                    dst_slot=moves.dst_slot * width + channel,
                )
                for channel, moves in enumerate(together)
                if moves is not None
            )
            for together in zip_longest(*(channel.rounds() for channel in channels))
        ]

    steps = tuple(merged(*filter(None, row)) for row in zip_longest(*(channel.steps for channel in channels)))
    return replace(channels[0], chunks=channels[0].chunks * width, steps=steps, rounds=rounds)


def channel_stride(nodes: int, channel: int) -> int:
    """1, -1, then the next strides that visit every node, in both directions."""
    units = [stride for stride in range(1, nodes // 2 + 1) if math.gcd(stride, nodes) == 1] or [1]
    return units[channel // 2 % len(units)] * (-1 if channel % 2 else 1)


def rooted(recipe: Recipe, root: int) -> Recipe:
    """A broadcast from node 0, turned so that it starts from `root`."""
    nodes = recipe.nodes

    @cache
    def turned(step: Step) -> Step:
        src = (step.src + root) % step.period
        return Step.repeating(nodes, step.period, src, step.dst + src - step.src, step.size_bytes)

    def rounds() -> list[Round]:
        return [replace(r, src=(r.src + root) % nodes, dst=(r.dst + root) % nodes) for r in recipe.rounds()]

    return replace(recipe, steps=tuple(map(turned, recipe.steps)), rounds=rounds, root=root)
