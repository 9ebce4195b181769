"""The all-gather that floods one circulant graph, with its strides loaded as equally as they can be."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np

from lightloom.collectives.recipe import Recipe
from lightloom.model.program import Round
from lightloom.model.step import Step

_MOST_PARTS = 24

# The ports by which a block can arrive on a shortest path, and how many of a step's blocks have that choice.
Choices = tuple[tuple[tuple[int, ...], int], ...]
Allotment = dict[tuple[int, ...], dict[int, int]]  # choice -> port -> parts


def breadth_first(nodes: int, strides: Sequence[int]) -> Recipe:
    """Each block reaches each node in the step that is their distance. The strides must connect the nodes."""
    layers = _layers(nodes, strides)
    choices = [tuple(sorted(Counter(layer.values()).items())) for layer in layers]
    loads = Counter(map(_least_load, choices))
    parts = min(
        range(1, max(_MOST_PARTS, len(strides)) + 1),
        key=lambda cut: (
            sum(times * -(-x.numerator * cut // x.denominator) for x, times in loads.items()) / cut
        ),
    )

    @cache
    def allotment(choice: Choices) -> Allotment:
        return _allot(choice, parts, math.ceil(_least_load(choice) * parts))[0]

    @cache
    def step(choice: Choices) -> Step:
        shares = [share for ports in allotment(choice).values() for share in ports.items()]
        return Step.shifts(nodes, [strides[port] for port, _ in shares], [count for _, count in shares])

    def rounds() -> list[Round]:
        return [
            _moves(nodes, strides, parts, layer, allotment(choice))
            for layer, choice in zip(layers, choices, strict=True)
        ]

    return Recipe(nodes, nodes * parts, tuple(map(step, choices)), rounds)


def _layers(nodes: int, strides: Sequence[int]) -> list[dict[int, tuple[int, ...]]]:
    """For each distance from node 0, its nodes and the ports by which a shortest path enters them."""
    seen, layers = {0}, []
    layer: dict[int, tuple[int, ...]] = {0: ()}
    while layer and len(seen) < nodes:
        frontier, layer = layer, {}
        for port, stride in enumerate(strides):
            for node in frontier:
                if (peer := (node + stride) % nodes) not in seen:
                    layer[peer] = (*layer.get(peer, ()), port)
        seen.update(layer)
        layers.append(layer)
    return layers


@lru_cache(maxsize=4096)
def _least_load(choices: Choices) -> Fraction:
    """Blocks on the busiest port at best: the densest set of ports that some blocks cannot avoid."""
    crowded = {port for ports, _ in choices for port in ports}
    while crowded:
        load = Fraction(sum(count for ports, count in choices if crowded.issuperset(ports)), len(crowded))
        crowded = _allot(choices, load.denominator, load.numerator)[1]
    return load


def _allot(choices: Choices, parts: int, capacity: int) -> tuple[Allotment, set[int]]:
    """Fit all parts on ports of `capacity` by augmenting paths. On failure, give the ports in the way."""
    given = {ports: dict.fromkeys(ports, 0) for ports, _ in choices}
    load: Counter[int] = Counter()
    for ports, count in sorted(choices, key=lambda choice: len(choice[0])):
        left = count * parts
        while left:
            free, came_from = _find_room(ports, given, load, capacity)
            if free is None:
                return given, set(came_from)
            path, port = [], free
            while port not in ports:
                path.append((port, *came_from[port]))
                port = came_from[port][0]
            amount = min(left, capacity - load[free], *(given[moved][old] for _, old, moved in path))
            for new, old, moved in path:
                given[moved][old] -= amount
                given[moved][new] += amount
            given[ports][port] += amount
            load[free] += amount
            left -= amount
    return given, set()


def _find_room(
    start: tuple[int, ...], given: Allotment, load: Counter[int], capacity: int
) -> tuple[int | None, dict[int, tuple[int, tuple[int, ...]]]]:
    """The nearest port with room, and for each port reached, the port and choice that can give it parts."""
    came_from = {port: (port, start) for port in start}
    queue = list(start)
    for port in start:
        if load[port] < capacity:
            return port, came_from
    for port in queue:
        for ports, shares in given.items():
            for other in ports if shares.get(port) else ():
                if other not in came_from:
                    came_from[other] = (port, ports)
                    queue.append(other)
                    if load[other] < capacity:
                        return other, came_from
    return None, came_from


def _moves(
    nodes: int, strides: Sequence[int], parts: int, layer: dict[int, tuple[int, ...]], given: Allotment
) -> Round:
    left = {ports: dict(shares) for ports, shares in given.items()}
    runs = []
    for distance, ports in layer.items():
        first = 0
        for port in ports:
            if taken := min(parts - first, left[ports][port]):
                runs.append((distance, strides[port], first, taken))
                left[ports][port] -= taken
                first += taken
    behind, stride, part, count = np.array(runs).T
    receiver = np.arange(nodes)[:, None]
    slot = (receiver - behind) % nodes * parts + part
    return Round.of((receiver - stride) % nodes, slot, receiver, slot, count)
