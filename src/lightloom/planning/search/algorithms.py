"""The schedules that `algorithm="auto"` chooses among."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from lightloom.collectives import families
from lightloom.collectives.library import algorithm_names, build
from lightloom.model.fabric import Fabric
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.topology import Topology
from lightloom.planning.topologies.circulants import searched_circulants
from lightloom.planning.topologies.duplex import duplexed
from lightloom.planning.topologies.families import base_strides
from lightloom.planning.topologies.regroup import Stages, relay_stages

_LONGEST_CHAIN = 16  # beyond this, a pipeline's filling and draining steps are too many to price


@dataclass
class Candidates:
    named: list[Schedule]  # always planned in full, so that `auto` never loses to one
    generated: list[Schedule] = field(default_factory=list)
    hints: list[Topology] = field(default_factory=list)  # what the generated ones were made for


def candidates(collective: str, size_bytes: float, fabric: Fabric, *, circuits: bool = True) -> Candidates:
    """Without `circuits`, the algorithms that are made for one choice of circuits are left out."""
    nodes = fabric.nodes
    found = Candidates([build(collective, name, nodes, size_bytes) for name in algorithm_names(collective)])
    if nodes < 2 or not size_bytes or collective == "send-receive":
        return found
    found.generated += (
        families.mixed_radix(collective, nodes, size_bytes, r) for r in _covering_radices(nodes)
    )
    stride_sets = _stride_sets(fabric) if circuits and collective != "all-to-all" else []
    if fabric.duplex and fabric.ports == 1 and collective != "broadcast":
        found.generated.append(build(collective, "round-robin", nodes, size_bytes))
    if collective == "all-to-all":
        found.generated.append(build(collective, "pairwise-multiport", nodes, size_bytes, ports=fabric.ports))
        for stages in _relay_stages(size_bytes, fabric) if circuits else ():
            found.generated.append(families.relayed(nodes, size_bytes, stages))
            found.hints += (Topology.circulant(nodes, (*strides, 0)[: fabric.ports]) for strides in stages)
    elif collective == "broadcast":
        found.generated += _broadcasts(size_bytes, fabric, stride_sets)
    else:
        found.generated += (families.breadth_first(collective, nodes, size_bytes, s) for s in stride_sets)
    if collective == "all-reduce":
        found.generated += _stopped_early(nodes, size_bytes)
    # Equal steps are raced once, under the plainest name that they have.
    plainest = {_signature(schedule): schedule for schedule in [*reversed(found.generated), *found.named]}
    found.generated = list(dict.fromkeys(plainest[_signature(schedule)] for schedule in found.generated))
    return found


def _signature(schedule: Schedule) -> tuple[tuple[bytes, float], ...]:
    return tuple((step.pattern, step.peak_bytes) for step in schedule.steps)


def _stopped_early(nodes: int, size_bytes: float) -> Iterator[Schedule]:
    """All-reduces that scatter part of the way, or not at all, and then exchange whole blocks."""
    for group in (g for g in range(2, nodes + 1) if nodes % g == 0):
        for scatter in _exact_radices(nodes // group):
            for exchange in _exact_radices(group):
                yield families.mixed_radix("all-reduce", nodes, size_bytes, scatter, exchange)
    for radix in sorted({radices[0] for radices in _covering_radices(nodes)}):
        yield families.whole_vector(nodes, size_bytes, radix)


def _broadcasts(size_bytes: float, fabric: Fabric, stride_sets: list[tuple[int, ...]]) -> Iterator[Schedule]:
    nodes, ports = fabric.nodes, fabric.ports
    gathers = [f"breadth-first:{','.join(map(str, strides))}" for strides in stride_sets]
    gathers += ["swing", "round-robin"] if fabric.duplex and ports == 1 else []
    for radix in sorted({2, min(ports + 1, nodes), nodes}):
        for gather in [*gathers, f"bruck:{radix}"]:
            yield families.scatter_gather(nodes, size_bytes, radix, gather)
    for pieces in (4, 16, 64, 256):
        yield families.pipelined("broadcast", "binary-tree", nodes, size_bytes, pieces)
        if nodes <= _LONGEST_CHAIN:
            yield families.pipelined("broadcast", "ring", nodes, size_bytes, pieces)


def _relay_stages(size_bytes: float, fabric: Fabric) -> list[Stages]:
    if not fabric.duplex:
        return relay_stages(size_bytes, fabric)
    found = relay_stages(size_bytes, replace(fabric, ports=fabric.ports // 2)) if fabric.ports > 1 else []
    return [tuple(tuple(way * s for s in stage for way in (1, -1)) for stage in stages) for stages in found]


def _stride_sets(fabric: Fabric) -> list[tuple[int, ...]]:
    """The base strides, and circulants on which all nodes are near."""
    everyone = Step.shifts(fabric.nodes, np.arange(1, fabric.nodes), fabric.hop_s * fabric.bytes_per_s + 1)
    searched = [[c.offsets[0] for c in t.circuits] for t in searched_circulants([everyone], fabric, 3e7)[:3]]
    sets = [base_strides(fabric.nodes, fabric.ports), *searched][: 1 if fabric.ports == 1 else None]
    if fabric.duplex:
        two_way = (duplexed(Topology.circulant(fabric.nodes, strides)) for strides in sets)
        sets = [[c.offsets[0] for c in topology.circuits if c.offsets[0]] for topology in two_way]
    return list(dict.fromkeys(tuple(s) for s in sets if math.gcd(fabric.nodes, *s) == 1))


@cache
def _covering_radices(nodes: int) -> list[tuple[int, ...]]:
    """Radices whose product reaches `nodes`: the exact ones, and near-equal ones for each step count."""
    found = list(_exact_radices(nodes))
    for steps in range(2, (nodes - 1).bit_length() + 1):
        radices, reached = [], 1
        for left in range(steps, 0, -1):
            radices.append(max(2, math.ceil((nodes / reached) ** (1 / left) - 1e-9)))
            reached *= radices[-1]
            if reached >= nodes:
                break
        found.append(tuple(radices))
    return list(dict.fromkeys(found))


@cache
def _exact_radices(product: int) -> list[tuple[int, ...]]:
    """For each step count, the most even radices that multiply to `product`, in both orders."""
    evenest = {
        len(radices): radices for radices in sorted(_factorings(product, product), key=sum, reverse=True)
    }
    return list(dict.fromkeys(order for radices in evenest.values() for order in (radices, radices[::-1])))


@cache
def _factorings(product: int, largest: int) -> list[tuple[int, ...]]:
    factors = (factor for factor in range(2, min(product, largest) + 1) if product % factor == 0)
    return [(f, *rest) for f in factors for rest in _factorings(product // f, f)] if product > 1 else [()]
