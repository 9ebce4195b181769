"""Cables from node to node, which forward for each other: tori of cubes, and rings that bypass dead nodes."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import ClassVar

import numpy as np

from lightloom.base.arrays import Bools, Ints
from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Group
from lightloom.network.grid import ONE_WAY, Buckets, Sides, TorusLayout, boxes_of, ring_load, squarest
from lightloom.network.levels.level import Level, Path
from lightloom.network.packing import Packing
from lightloom.network.wiring import Part, Wiring
from lightloom.spec.catalogue.parts import COPPER

_MOST_LAYOUTS = 2000  # the squarest so many are compared


@dataclass(frozen=True, kw_only=True, eq=False)
class TorusLevel(Level):
    """Two ports go to each of up to three axes, and any further pairs double them in turn.

    Copper joins the nodes of a cube. The links on its faces are the tier's own kind, and lead to the next
    cube either directly or through optical switches, of which one serves each axis and place on a face.
    """

    topology = "torus"
    optical: ClassVar[bool | None] = None
    most_dimensions = 3

    layout: TorusLayout | None = None  # of the fullest block, once one has been chosen for the job

    def __post_init__(self) -> None:
        tier = self.tier
        if self.ports % 2:
            raise InputError(
                f"{tier.key}.topology: a {self.topology} needs its ports in pairs, and a node has "
                f"{self.ports}. Give an even number, or another topology."
            )
        if len(tier.shape) > self._dimensions:
            raise InputError(
                f"{tier.key}.shape: has {len(tier.shape)} sides, and this {self.topology} has ports for "
                f"{self._dimensions}. Give fewer sides, or two ports for each."
            )
        if tier.shape and math.prod(tier.shape) not in (tier.size, self.packing.size):
            raise InputError(
                f"{tier.key}.shape: holds {math.prod(tier.shape):,} GPUs. Give sides that multiply to "
                f"{self.packing.size:,}, which is what the job fills of each torus."
            )

    @property
    def lost_together(self) -> int:
        """An optical switch can put a spare cube in. No spare can be cabled into a dead node's place."""
        return math.prod(self._cube(self.layout_of().sides)) if self.tier.switch else self.packing.size

    @property
    def switch_ports(self) -> int:
        """Opposite faces can be on opposite sides of a switch, so circulators halve the ports it needs."""
        if not (self.tier.switch and self.block_nodes):
            return 0
        return -(-self.places // self.lost_together) * (1 if self.tier.circulators else 2)

    @property
    def layouts(self) -> tuple[TorusLayout, ...]:
        """The ways to lay the job on the fullest block."""
        return self._layouts(self.packing.size)

    def layout_of(self, nodes: int = 0) -> TorusLayout:
        """A smaller block keeps as much of the fullest one's layout as it can."""
        chosen = self.layout or self.layouts[0]
        if nodes in (0, self.packing.size):
            return chosen
        return max(
            self._layouts(nodes),
            key=lambda other: [one == same for one, same in zip(other.boxes, chosen.boxes, strict=False)],
        )

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        tier, layout = self.tier, self.layout_of(len(ends))
        if not layout.sides:
            return ends[:, 0]
        grid = np.empty(layout.sides, np.int64)
        grid[tuple(layout.coordinates(np.arange(len(ends))))] = ends[:, 0]
        face = Part(self.role.links, "link", self.ports)
        copper = Part("short cables", "link", self.ports, link=COPPER)
        axes = [pair % grid.ndim for pair in range(self.ports // 2)]
        for axis in axes:
            ahead, outer = np.roll(grid, -1, axis), self._leaves_cube(layout.sides, axis)
            wiring.cable(grid[~outer], ahead[~outer], tier.bytes_per_s, tier.hop_s, copper)
            if not (tier.switch and wiring.physical):
                part = None if tier.switch else face
                wiring.cable(grid[outer], ahead[outer], tier.bytes_per_s, tier.hop_s, part)
        if tier.switch:
            self._join_cubes(wiring, grid, axes, face)
        return ends[:, 0]

    def buckets(self, kind: str, size_bytes: float, group: Group, nodes: int = 0) -> Buckets | None:
        """The collective in a block of so many nodes. None if its sets do not lie along the axes."""
        layout = self.layout_of(nodes)
        nodes, within = math.prod(layout.sides), group
        if nodes % group.span:  # Blocks that are filled unevenly each hold their own part of the outer axis.
            *inner, (_, stride) = group.axes
            within = Group.of("", *inner, (nodes // stride, stride)).between(1, nodes)
        if group.span > self.packing.size or within.size < 2:
            return None
        return Buckets.of(kind, size_bytes, within, layout, self._rates(layout))

    def path(self, group: Group, *, neighbours: bool = False) -> Path:
        """A hand-off names only the stride between two stages, so it takes the whole axis of the job."""
        layout, spans = self.layout_of(), self.packing.spans
        if neighbours and group.size == 2:
            stride = group.span // 2
            group = Group.of("", (min(s for s in spans if s > stride) // stride, stride))
        on_axis = layout.along_axes(group)
        sides = zip(layout.sides, on_axis, self._rates(layout), strict=True)
        loads = [
            (ring_load(n, own, ONE_WAY), rate) for n, own, rate in sides if n % own.span == 0 < own.size - 1
        ]
        if not (neighbours and loads):
            return super().path(group, neighbours=neighbours)
        hops = sum(load.longest for load, _ in loads)
        return Path(hops * self.tier.hop_s, min(rate / load.busiest for load, rate in loads))

    @property
    def _dimensions(self) -> int:
        return min(self.most_dimensions, self.ports // 2)

    def _pairs(self, dimensions: int) -> Sides:
        """Of ports, by axis."""
        return tuple(len(range(axis, self.ports // 2, dimensions)) for axis in range(dimensions))

    def _rates(self, layout: TorusLayout) -> list[float]:
        return [pairs * self.tier.bytes_per_s for pairs in self._pairs(len(layout.sides))]

    def _layouts(self, nodes: int) -> tuple[TorusLayout, ...]:
        spans = [span for span in self.packing.spans if span < nodes and nodes % span == 0]
        job = tuple(outer // inner for inner, outer in pairwise([*spans, nodes]))
        fixed = self.tier.shape if math.prod(self.tier.shape) == nodes else ()
        square = squarest(nodes, self._dimensions)[::-1]
        sides = fixed or square * (nodes <= self.tier.cube)
        return _layouts(job, sides, self._pairs(len(fixed or square)), self.tier.cube)

    def _cube(self, sides: Sides) -> Sides:
        return _cube_in(sides, self.tier.cube)

    def _leaves_cube(self, sides: Sides, axis: int) -> Bools:
        """For each node: whether its link along the axis is the tier's own kind, and not a short cable."""
        edge = 1 if self.tier.link == COPPER else self._cube(sides)[axis]
        return np.asarray(np.indices(sides)[axis] % edge == edge - 1)

    def _join_cubes(self, wiring: Wiring, grid: Ints, axes: list[int], fibre: Part) -> None:
        edges = self._cube(grid.shape)
        counts = [side // edge for side, edge in zip(grid.shape, edges, strict=True)]
        split = grid.reshape([n for pair in zip(counts, edges, strict=True) for n in pair])
        cubes = split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2)).reshape(-1, *edges)
        number, ends, peers = np.arange(len(cubes)).reshape(counts), [], []
        for axis in axes:
            faces = np.stack([cubes.take(side, 1 + axis).reshape(len(cubes), -1) for side in (-1, 0)], axis=2)
            beside = np.stack([np.roll(number, way, axis).ravel() for way in (-1, 1)], axis=1)
            ends.append(faces.reshape(len(cubes), -1))
            peers.append(np.tile(beside, faces.shape[1]))
        ports = sum(face.shape[1] for face in ends)
        places = np.hstack(peers) * ports + (np.arange(ports) ^ 1)
        fullest = self._cube(self.layout_of().sides)
        width = sum(
            2 * n * math.prod(fullest) // edge
            for n, edge in zip(self._pairs(len(fullest)), fullest, strict=True)
        )
        switch = Part(self.role.switches, "switch", width, self.packing.size, 2)
        wiring.circuits(np.hstack(ends), places, self.tier.bytes_per_s, self.tier.hop_s, fibre, switch)


@dataclass(frozen=True, kw_only=True, eq=False)
class RingLevel(TorusLevel):
    """Servers in a line, whose switching transceivers reach up to `bypass` servers either way.

    Each step of that reach puts one of a server's hops of the ring on transceivers. The rest are copper.
    """

    topology = "ring"
    optical = False
    most_dimensions = 1

    per_server: int = 1

    @classmethod
    def scale_up(cls, cluster: Cluster, ranks: Packing) -> tuple[Level, ...]:
        (level,) = super().scale_up(cluster, ranks)
        assert isinstance(level, RingLevel)
        return (replace(level, per_server=cluster.gpus.per_server),)

    @property
    def regroups(self) -> bool:
        return self.tier.bypass > 1 and self.tier.link != COPPER

    @property
    def lost_together(self) -> int:
        return 1 if self.regroups else self.packing.size

    def _leaves_cube(self, sides: Sides, axis: int) -> Bools:
        hops_left = np.arange(sides[0], 0, -1) - 1
        return np.asarray((hops_left % self.per_server < self.tier.bypass) | (self.tier.link == COPPER))


def _cube_in(sides: Sides, cube: int) -> Sides:
    """The largest box within a cube's edges that the sides hold a whole number of."""
    edges = (*squarest(cube, len(sides) or 1)[::-1], 1, 1, 1)
    if math.prod(sides) <= cube:
        return sides
    return tuple(
        max(n for n in range(1, e + 1) if side % n == 0) for side, e in zip(sides, edges, strict=False)
    )


@lru_cache(64)
def _layouts(job: Sides, sides: Sides, pairs: Sides, cube: int) -> tuple[TorusLayout, ...]:
    """The squarest first. Without `sides`, any that come nearest to whole cubes will do."""
    if not pairs:
        return (TorusLayout(()),)
    shapes = [sides] if sides else [box for box in boxes_of(math.prod(job), len(pairs)) if min(box) > 1]
    fullest = max(math.prod(_cube_in(shape, cube)) for shape in shapes)
    found: dict[frozenset[object], TorusLayout] = {}
    for shape in sorted((shape for shape in shapes if math.prod(_cube_in(shape, cube)) == fullest), key=sum):
        for inner in product(*(sorted(boxes_of(size, len(pairs)), key=sum) for size in job[:-1])):
            taken = [math.prod(box[axis] for box in inner) for axis in range(len(pairs))]
            if not any(side % part for side, part in zip(shape, taken, strict=True)):
                boxes = (*inner, tuple(side // part for side, part in zip(shape, taken, strict=True)))
                # Turning a layout round changes nothing.
                found.setdefault(
                    frozenset(Counter(zip(pairs, *boxes, strict=True)).items()), TorusLayout(boxes)
                )
        if len(found) > _MOST_LAYOUTS:
            break
    return tuple(found.values())
