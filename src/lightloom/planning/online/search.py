"""Topologies for a forecast, judged in microseconds by how far its traffic travels and by its tightest cut.

`links[port, sender]` is the receiver. Every port's row is a permutation, and no node sends to itself.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel


class Forecast(NamedTuple):
    """What a topology is made for: one demand, or a mix of layers' demands."""

    mean: Floats
    layers: Floats  # [layer, sender, receiver]
    sent: Floats  # [layer, node]
    received: Floats

    @classmethod
    def of(cls, mean: Floats, layers: Sequence[Floats] = ()) -> Self:
        stacked = np.array(layers) if len(layers) else mean[None]
        return cls(mean, stacked, stacked.sum(axis=2), stacked.sum(axis=1))


class LinkLoad(NamedTuple):
    """Two bounds on the bytes of the busiest link, and the most hops between any two nodes."""

    mean_bytes: float  # if all links were equally busy; infinite if some nodes are cut off
    cut_bytes: float  # on the links of the busiest node, or pair of neighbours
    hops: int


def load_on(links: Ints, traffic: Forecast) -> LinkLoad:
    byte_hops, hops = _travel(links, traffic.mean)
    return LinkLoad(byte_hops / links.size, _cut_load(links, *traffic[1:])[0], hops)


def designed(traffic: Forecast, ports: int, effort: float, rng: np.random.Generator) -> Ints:
    """Search from rings in random orders, whose paths are already nearly as short as any."""
    links = np.empty((ports, len(traffic.mean)), np.int64)
    for ring in links:
        order = rng.permutation(len(ring))
        ring[order] = np.roll(order, -1)
    return rewired(links, traffic, range(ports), effort, rng)


def reversed_links(links: Ints) -> Ints:
    """What suits a demand's transpose exactly as well."""
    return np.argsort(links, axis=1)


def rewired(links: Ints, traffic: Forecast, ports: range, effort: float, rng: np.random.Generator) -> Ints:
    """A copy of `links` with better `ports`, for `effort` visits to pairs. Connected links stay connected."""
    move_effort = traffic.mean.size + links.size * (len(links) + 3 * len(traffic.layers)) + 100
    changed, draws = links.copy(), rng.random((1 + int(effort / move_effort), 6))
    _rewire(changed, *traffic, ports.start, len(ports), draws)
    return changed


@kernel
def _travel(links: Ints, demand: Floats) -> tuple[float, int]:
    """The sum of demand x hops, and the most hops, by a search from all nodes at once in sets of bits."""
    nodes = len(demand)
    words, one = (nodes + 63) // 64, np.uint64(1)
    near, farther = np.zeros((words, nodes), np.uint64), np.empty((words, nodes), np.uint64)
    for u in range(nodes):
        near[u // 64, u] = one << np.uint64(u % 64)
    total, hops, missing = 0.0, 0, nodes * (nodes - 1)
    while missing:
        hops, before = hops + 1, missing
        for word in range(words):
            for u in range(nodes):
                reached = near[word, u]
                for port in range(len(links)):
                    reached |= near[word, np.uint64(links[port, u])]
                farther[word, u], fresh, carried = reached, reached ^ near[word, u], 0.0
                while fresh:
                    carried += demand[u, np.uint64(64 * word) + trailing_zeros(fresh)]
                    fresh, missing = fresh & (fresh - one), missing - 1
                total += hops * carried
        if missing == before:
            return np.inf, hops
        near, farther = farther, near
    return total, hops


@kernel
def _cut_load(links: Ints, layers: Floats, sent: Floats, received: Floats) -> tuple[float, float]:
    """The load on the cut around two linked nodes, which have fewer links to the rest than two others.

    Returns the most bytes that this forces onto a link, and a smooth form of it for the search to descend.
    """
    ports, nodes = links.shape
    worst, powers = 0.0, np.zeros(len(layers))
    for u in range(nodes):
        for port in range(ports):
            v, outward = links[port, u], 2 * ports
            for other in range(ports):
                outward -= (links[other, u] == v) + (links[other, v] == u)
            for k in range(len(layers)):
                both = max(sent[k, u] + sent[k, v], received[k, u] + received[k, v])
                crossing = (both - layers[k, u, v] - layers[k, v, u]) / max(outward, 1)
                worst = max(worst, max(crossing, max(sent[k, u], received[k, u]) / ports))
                powers[k] += (crossing * crossing) * (crossing * crossing)
    smooth = 0.0
    for power in powers:
        smooth += np.sqrt(np.sqrt(power)) / len(layers)
    return worst, smooth


@kernel
def _rewire(
    links: Ints,
    mean: Floats,
    layers: Floats,
    sent: Floats,
    received: Floats,
    first: int,
    ports: int,
    draws: Floats,
) -> None:
    """Link a heavy pair, passing receivers round two or three senders, and keep what does no harm."""
    nodes = len(mean)
    best = _travel(links, mean)[0] / links.size + _cut_load(links, layers, sent, received)[1]
    for draw in draws:
        row, sender = links[first + int(draw[0] * ports)], int(draw[1] * nodes)
        target, rival = int(draw[2] * nodes), int(draw[3] * nodes)
        target = rival if mean[sender, rival] > mean[sender, target] else target
        loser = 0
        while row[loser] != target:
            loser += 1
        # A lone ring survives only a change among three senders.
        third = int(draw[4] * nodes) if len(links) == 1 or draw[5] < 0.3 else loser
        old_sender, old_third = row[sender], row[third]
        if target == sender or sender in (loser, third) or old_sender == third:
            continue
        if third != loser and old_third == loser:
            continue
        row[loser] = old_third
        row[sender], row[third] = target, old_sender
        cost = _travel(links, mean)[0] / links.size + _cut_load(links, layers, sent, received)[1]
        if cost <= best:
            best = cost
        else:
            row[sender], row[third] = old_sender, old_third
            row[loser] = target
