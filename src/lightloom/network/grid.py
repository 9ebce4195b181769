"""Where a job's ranks sit on a torus, and the algorithms that run along its axes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.iteration import Group
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step

Sides = tuple[int, ...]
BOTH_WAYS, ONE_WAY, TO_ALL = "both ways", "one way", "to all"


@dataclass(frozen=True)
class TorusLayout:
    """Each axis of the job, innermost first, is folded into a box: `boxes[job axis][torus axis]`."""

    boxes: tuple[Sides, ...]

    @cached_property
    def sides(self) -> Sides:
        return tuple(map(math.prod, zip(*self.boxes, strict=True)))

    @cached_property
    def _runs(self) -> list[tuple[int, int, int, int]]:
        """(torus axis, length, stride among the ranks, stride along the axis) of each side of each box."""
        runs, stride, spacing = [], 1, [1] * len(self.sides)
        for box in self.boxes:
            for axis, length in enumerate(box):
                runs += [(axis, length, stride, spacing[axis])] * (length > 1)
                stride, spacing[axis] = stride * length, spacing[axis] * length
        return runs

    def coordinates(self, ranks: Ints) -> Ints:
        """[axis, rank]"""
        found = np.zeros((len(self.sides), len(ranks)), np.int64)
        for axis, length, stride, spacing in self._runs:
            found[axis] += ranks // stride % length * spacing
        return found

    def along_axes(self, group: Group) -> list[Group]:
        """For each axis, the places on one of its rings that hold members of the same set."""
        parts: list[list[tuple[int, int]]] = [[] for _ in self.sides]
        for axis, length, stride, spacing in self._runs:
            parts[axis] += [
                (n, s // stride * spacing) for n, s in group.between(stride, stride * length).axes
            ]
        return [Group.of("", *own) for own in parts]


class RingLoad(NamedTuple):
    """On one ring, for each byte that every member sends."""

    busiest: float  # bytes on one link
    relayed: float  # bytes that a node passes on, on average
    longest: int  # hops of one transfer
    across: int  # hops between the two members that are furthest apart


@lru_cache(4096)
def ring_load(side: int, group: Group, pattern: str) -> RingLoad:
    """All the group's sets send at once, by shortest paths. A tie is split evenly."""
    members = group.members(side)
    shifts = {ONE_WAY: [1], BOTH_WAYS: [1, -1], TO_ALL: range(1, group.size)}[pattern]
    peers = members[:, (np.arange(group.size)[:, None] + shifts) % group.size]
    src = np.broadcast_to(members[..., None], peers.shape).ravel()
    ahead = (peers.ravel() - src) % side
    forward, busiest = (1 + np.sign(side - 2 * ahead)) / 2, 0.0
    for first, hops, share in ((src, ahead, forward), (peers.ravel(), side - ahead, 1 - forward)):
        changes = np.bincount(first, share, 2 * side) - np.bincount(first + hops, share, 2 * side)
        busiest = max(busiest, changes.cumsum().reshape(2, side).sum(axis=0).max() / len(shifts))
    hops, apart = np.minimum(ahead, side - ahead), members[0] - members[0, 0]
    return RingLoad(
        busiest, float(hops.mean()) - 1, int(hops.max()), int(np.minimum(apart, side - apart).max())
    )


@dataclass(frozen=True)
class Buckets:
    """The bucket algorithm: the data is split among the axes, and each part takes the axes in turn.

    A step is one turn, pipelined both ways round the rings. An all-to-all is exchanged along each axis.
    """

    layout: TorusLayout
    group: Group
    pattern: str
    sent_bytes: list[dict[int, float]]  # by step and axis, from each member
    loads: dict[int, RingLoad]  # by axis
    rates: Sequence[float]  # of the cables between two neighbours, by axis

    @classmethod
    def of(
        cls, kind: str, size_bytes: float, group: Group, layout: TorusLayout, rates: Sequence[float]
    ) -> "Buckets | None":
        """None if the group's sets are not boxes."""
        on_axis, pattern = layout.along_axes(group), TO_ALL if kind == "all-to-all" else BOTH_WAYS
        whole = all(side % own.span == 0 for side, own in zip(layout.sides, on_axis, strict=True))
        if not whole or math.prod(own.size for own in on_axis) != group.size:
            return None
        loads = {a: ring_load(layout.sides[a], own, pattern) for a, own in enumerate(on_axis) if own.size > 1}
        axes, kept = list(loads), {axis: 1 / on_axis[axis].size for axis in loads}
        speeds = [rates[axis] / loads[axis].busiest / (1 - kept[axis]) for axis in axes]
        held, steps = [size_bytes * speed / sum(speeds) for speed in speeds], []
        if pattern == TO_ALL:  # every byte crosses every axis, so all the axes stay busy throughout
            held = [size_bytes / len(axes)] * len(axes)
        for turn in range(len(axes)):
            order = axes[turn:] + axes[:turn]
            steps.append({axis: part * (1 - kept[axis]) for axis, part in zip(order, held, strict=True)})
            if pattern != TO_ALL:
                held = [part * kept[axis] for axis, part in zip(order, held, strict=True)]
        there_and_back = kind in ("all-reduce", "broadcast")
        return cls(layout, group, pattern, steps + steps[::-1] * there_and_back, loads, rates)

    @property
    def hops(self) -> int:
        """That a step's data travels."""
        return max(load.across for load in self.loads.values())

    @property
    def relays(self) -> int:
        """The most nodes that one transfer passes through."""
        return max(load.longest for load in self.loads.values()) - 1

    @property
    def sending_s(self) -> float:
        return sum(
            max(sent * self.loads[axis].busiest / self.rates[axis] for axis, sent in step.items())
            for step in self.sent_bytes
        )

    @property
    def relayed_bytes(self) -> float:
        return sum(sent * self.loads[axis].relayed for step in self.sent_bytes for axis, sent in step.items())

    def schedule(self) -> Schedule:
        """Among the members of one set."""
        places = self.layout.coordinates(self.group.members(self.group.span)[0])
        pairs = {}
        for axis in self.loads:
            count = len(np.unique(places[axis]))
            rings = np.lexsort((places[axis], *np.delete(places, axis, axis=0))).reshape(-1, count)
            shifts = np.arange(1, count) if self.pattern == TO_ALL else np.array([1, -1])
            src, dst = np.broadcast_arrays(rings[..., None], rings[:, (np.c_[:count] + shifts) % count])
            pairs[axis] = src.ravel(), dst.ravel(), np.full(src.size, 1 / len(shifts))

        def step(sent_bytes: dict[int, float]) -> Step:
            own = [(*pairs[axis][:2], sent * pairs[axis][2]) for axis, sent in sent_bytes.items()]
            nodes = self.group.size
            return Step.repeating(nodes, nodes, *map(np.concatenate, zip(*own, strict=True)))

        return Schedule.from_steps("bucket", self.group.size, map(step, self.sent_bytes))


def boxes_of(nodes: int, dimensions: int) -> Iterator[Sides]:
    """Every way to write `nodes` as a product of so many sides."""
    if dimensions == 1:
        yield (nodes,)
        return
    for side in range(nodes, 0, -1):
        if nodes % side == 0:
            yield from ((side, *rest) for rest in boxes_of(nodes // side, dimensions - 1))


def squarest(nodes: int, dimensions: int) -> Sides:
    """Sides above 1, rising, that multiply to `nodes` and are as near to equal as they can be."""
    if nodes == 1 or dimensions == 1:
        return (nodes,) * (nodes > 1)
    side = max(side for side in range(1, int(nodes ** (1 / dimensions) + 1e-9) + 1) if nodes % side == 0)
    return (side,) * (side > 1) + squarest(nodes // side, dimensions - 1)
