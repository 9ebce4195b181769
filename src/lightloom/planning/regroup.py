"""All-to-all as a few steps, each carrying the shifts that are nearest on its own circulant."""

import math
from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.fabric import Fabric
from lightloom.planning.circulants import Wish, improve_strides
from lightloom.routing.topology import UNREACHABLE, Topology

_EFFORT = 4e7
_FINALISTS = 3


@dataclass(frozen=True)
class Grouping:
    groups: list[list[int]]  # shifts
    topologies: list[Topology]
    estimate_s: float


def regroupings(size_bytes: float, fabric: Fabric) -> list[Grouping]:
    """Promising groupings: circulants are added one by one, and the best counts are then refined."""
    nodes, ports = fabric.nodes, fabric.ports
    search = _Search(size_bytes, fabric)
    chosen: list[Topology] = []
    grown: list[Grouping] = []
    most = math.ceil((nodes - 1) / ports)
    best_s = math.inf
    while (
        len(chosen) < most and len(chosen) * (fabric.reconfig_s + fabric.startup_s) + search.floor_s < best_s
    ):
        chosen = [*chosen, search.best_beside(chosen, None, _EFFORT / min(most, 16))]
        grown.append(search.grouping(chosen))
        best_s = min(best_s, grown[-1].estimate_s)
        if grown[-1].estimate_s > 1.1 * best_s:
            break
    grown.sort(key=lambda grouping: grouping.estimate_s)
    return [search.refined(grouping) for grouping in grown[:_FINALISTS]]


class _Search:
    def __init__(self, size_bytes: float, fabric: Fabric) -> None:
        self.fabric, self.rng = fabric, np.random.default_rng(0)
        self.shifts = np.arange(1, fabric.nodes)
        self.shift_s = size_bytes / fabric.nodes / fabric.bytes_per_s / fabric.ports
        self.floor_s = self.shift_s * len(self.shifts)

    def best_beside(self, others: list[Topology], start: Topology | None, effort: float) -> Topology:
        """The circulant that most shortens the shifts, given the others."""
        nodes = self.fabric.nodes
        elsewhere = _distances(others).min(axis=0) if others else np.full(nodes, UNREACHABLE, np.int16)
        if start:
            strides = np.array([circuit.offsets[0] for circuit in start.circuits])
        else:
            strides = np.resize(np.argsort(-elsewhere[1:], kind="stable") + 1, self.fabric.ports)
        weights: Floats = np.full(len(self.shifts), self.shift_s)
        step_s = np.array([self.fabric.hop_s])
        wish = Wish(np.array([0, len(self.shifts)]), self.shifts, weights, step_s, elsewhere)
        return Topology.circulant(nodes, improve_strides(strides, wish, effort, self.rng)[0])

    def refined(self, grouping: Grouping) -> Grouping:
        chosen = list(grouping.topologies)
        for i in [*range(len(chosen))] * 2:
            chosen[i] = self.best_beside(chosen[:i] + chosen[i + 1 :], chosen[i], _EFFORT / len(chosen))
        return min(grouping, self.grouping(chosen), key=lambda either: either.estimate_s)

    def grouping(self, chosen: list[Topology]) -> Grouping:
        fabric, distances = self.fabric, _distances(chosen)[:, 1:]
        owner, hops = distances.argmin(axis=0), distances.min(axis=0)
        used = np.unique(owner).tolist()
        longest = np.zeros(len(chosen))
        np.maximum.at(longest, owner, hops)
        estimate_s = len(used) * (fabric.startup_s + fabric.reconfig_s) - fabric.reconfig_s
        estimate_s += fabric.hop_s * longest.sum() + self.shift_s * hops.sum(dtype=float)
        return Grouping(
            [self.shifts[owner == i].tolist() for i in used], [chosen[i] for i in used], estimate_s
        )


def _distances(circulants: list[Topology]) -> Ints:
    return np.concatenate([circulant.graph.distance for circulant in circulants])
