"""One rank's part of a plan's routes: the messages that it sends and receives, in order.

A phase runs in ticks. In each, a rank exchanges at most one message with each neighbour. A route's bytes are
cut into slices, and slice s crosses hop h in tick s + h, so a relay forwards one while it receives the next.
Every rank derives the same order from the plan, so messages need no tags, which NCCL lacks.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.plan import Phase, Plan, Routes

_SLICE_COUNTS = (1, 2, 4, 8, 16, 32)


class Wire(NamedTuple):
    """How the real links differ from a plan's."""

    tick_s: float = 1e-4  # what software adds to a tick, however fast they are
    slowdown: float = 1.0  # the plan's rate over theirs
    least_bytes: int = 0  # to which each message is padded


class Transfers(NamedTuple):
    """What a step moves between ranks, sorted by sender and then receiver."""

    src: Ints
    dst: Ints
    elements: Ints


class RouteSlice(NamedTuple):
    """A slice of a route. At the route's ends it lies at `start` among the rank's own elements."""

    start: int | None
    length: int
    key: tuple[int, int]  # the route and the slice, by which a relay keeps it


class Message(NamedTuple):
    peer: int
    ports: tuple[int, ...]  # those whose circuits join the two ranks
    pieces: list[RouteSlice]


class Tick(NamedTuple):
    sends: list[Message]
    receives: list[Message]


@dataclass(frozen=True)
class StepScript:
    """A rank's outgoing elements lie in order of receiver, and its incoming ones in order of sender."""

    incoming: int
    phases: list[list[Tick]]


def members_of(plan: Plan) -> Ints:
    """The node of each rank."""
    return np.delete(np.arange(plan.fabric.nodes), plan.failed_nodes)


def step_script(
    plan: Plan, phases: Sequence[Phase], moved: Transfers, rank: int, item_bytes: int, wire: Wire
) -> StepScript:
    ranks = len(members_of(plan))
    paths = [_Paths.of(plan, phase.routes) for phase in phases]
    pairs = moved.src.astype(np.int64) * ranks + moved.dst
    transfer = np.concatenate([np.searchsorted(pairs, each.src * ranks + each.dst) for each in paths])
    weight = np.concatenate([phase.share * each.split for phase, each in zip(phases, paths, strict=True)])
    start, length = _apportioned(transfer, weight, moved.elements)
    sent, received = moved.elements * (moved.src == rank), moved.elements * (moved.dst == rank)
    spans = np.array([start + (np.cumsum(own) - own)[transfer] for own in (sent, received)] + [length])
    by_phase = np.split(spans, np.cumsum([len(each.split) for each in paths])[:-1], axis=1)
    ticks = [
        list(
            _ticks(
                plan, phase, routes, own, rank, _slice_count(plan, phase, routes, own[2] * item_bytes, wire)
            )
        )
        for phase, routes, own in zip(phases, paths, by_phase, strict=True)
    ]
    return StepScript(int(received.sum()), ticks)


@dataclass(frozen=True)
class _Paths:
    """Routes between ranks, hop by hop. A fixed fabric's switches forward by themselves, and are left out."""

    src: Ints  # of each route, as are the next three
    dst: Ints
    split: Floats
    hops: Ints
    route: Ints  # of each hop, as are the rest
    place: Ints
    sender: Ints
    receiver: Ints

    @classmethod
    def of(cls, plan: Plan, routes: Routes) -> "_Paths":
        routes, members = routes.expanded(plan.fabric.nodes), members_of(plan)
        is_rank = routes.path < plan.fabric.nodes
        path = np.searchsorted(members, routes.path[is_rank])
        bounds = np.append(0, np.cumsum(is_rank))[routes.start]
        hops = np.diff(bounds) - 1
        route = np.repeat(np.arange(len(hops)), hops)
        tail = np.arange(len(route)) + route
        ends = path[bounds[:-1]], path[bounds[1:] - 1]
        return cls(*ends, routes.split, hops, route, tail - bounds[route], path[tail], path[tail + 1])


def _apportioned(transfer: Ints, weight: Floats, elements: Ints) -> tuple[Ints, Ints]:
    """Each route's start and length within its transfer. The routes of a transfer tile it exactly."""
    order = np.argsort(transfer, kind="stable")
    total = np.bincount(transfer, weight, len(elements))
    so_far = np.cumsum(weight[order] / total[transfer[order]]) - transfer[order]
    size = elements[transfer[order]]
    is_last = np.diff(transfer[order], append=-1) != 0
    end = np.where(is_last, size, np.clip(np.rint(so_far * size), 0, size)).astype(np.int64)
    start = np.where(np.roll(is_last, 1), 0, np.roll(end, 1))
    back = np.argsort(order)
    return start[back], (end - start)[back]


def _ticks(plan: Plan, phase: Phase, paths: _Paths, spans: Ints, rank: int, slices: int) -> Iterator[Tick]:
    found: dict[int, list[dict[int, list[RouteSlice]]]] = defaultdict(
        lambda: [defaultdict(list), defaultdict(list)]
    )
    for side, (own, other) in enumerate([(paths.sender, paths.receiver), (paths.receiver, paths.sender)]):
        for hop in np.flatnonzero(own == rank).tolist():
            route, place = int(paths.route[hop]), int(paths.place[hop])
            is_end = place == side * (paths.hops[route] - 1)
            start, length = int(spans[side, route]), int(spans[2, route])
            for number in range(slices):
                first, end = length * number // slices, length * (number + 1) // slices
                if end > first:
                    piece = RouteSlice(start + first if is_end else None, end - first, (route, number))
                    found[place + number][side][int(other[hop])].append(piece)
    nodes = members_of(plan)
    for _, (sends, receives) in sorted(found.items()):
        yield Tick(
            [Message(v, _ports(plan, phase, nodes[rank], nodes[v]), sends[v]) for v in sorted(sends)],
            [Message(u, _ports(plan, phase, nodes[u], nodes[rank]), receives[u]) for u in sorted(receives)],
        )


def _ports(plan: Plan, phase: Phase, sender: int, receiver: int) -> tuple[int, ...]:
    """Port 0 takes a hop that has no circuit: any hop of a fixed fabric, or one that is bound to be lost."""
    lit = ((port, plan.circuits[number]) for port, number in enumerate(phase.ports) if number is not None)
    return tuple(port for port, receivers in lit if receivers[sender] == receiver) or (0,)


def _slice_count(plan: Plan, phase: Phase, paths: _Paths, route_bytes: Ints, wire: Wire) -> int:
    """The count that ends the phase soonest, if each tick lasts as long as its busiest link needs."""
    depth = int(paths.hops.max(initial=1))
    if depth == 1 or not route_bytes.any():
        return 1
    links, link = np.unique(paths.sender * plan.fabric.nodes + paths.receiver, return_inverse=True)
    load = np.zeros((len(links), depth))
    np.add.at(load, (link, paths.place), route_bytes[paths.route])
    nodes = members_of(plan)
    ends = zip(nodes[links // plan.fabric.nodes], nodes[links % plan.fabric.nodes], strict=True)
    load /= np.array([len(_ports(plan, phase, u, v)) for u, v in ends])[:, None] * plan.fabric.bytes_per_s

    def phase_s(slices: int) -> float:
        so_far = np.pad(load, ((0, 0), (slices, slices - 1))).cumsum(axis=1)
        busiest_s = (so_far[:, slices:] - so_far[:, :-slices]).max(axis=0) / slices
        return float((busiest_s + max(plan.fabric.hop_s, wire.tick_s / wire.slowdown)).sum())

    return min(_SLICE_COUNTS, key=phase_s)
