"""Topologies for a forecast, judged in microseconds by how far its traffic must travel.

`links[port, sender]` is the receiver. Every port's row is a permutation, and no node sends to itself.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel


def designed(demand: Floats, ports: int, moves: int, rng: np.random.Generator) -> Ints:
    """Search from rings in random orders, whose paths are already nearly as short as any."""
    links = np.empty((ports, len(demand)), np.int64)
    for ring in links:
        order = rng.permutation(len(demand))
        ring[order] = np.roll(order, -1)
    return rewired(links, demand, range(ports), moves, rng)


def reversed_links(links: Ints) -> Ints:
    """What suits a demand's transpose exactly as well."""
    return np.argsort(links, axis=1)


def rewired(links: Ints, demand: Floats, ports: range, moves: int, rng: np.random.Generator) -> Ints:
    """A copy of `links` after trying `moves` changes to `ports`. Connected links stay connected."""
    changed = links.copy()
    _rewire(changed, demand, ports.start, len(ports), rng.random((moves, 6)))
    return changed


@kernel
def travel(links: Ints, demand: Floats) -> tuple[float, int]:
    """The sum of demand x hops, and the most hops between any two nodes; infinite if some are cut off."""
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
def _rewire(links: Ints, demand: Floats, first_port: int, ports: int, draws: Floats) -> None:
    """Link a heavy pair, passing receivers round two or three senders, and keep what does no harm."""
    nodes = len(demand)
    best = travel(links, demand)[0]
    for draw in draws:
        row, sender = links[first_port + int(draw[0] * ports)], int(draw[1] * nodes)
        target, rival = int(draw[2] * nodes), int(draw[3] * nodes)
        target = rival if demand[sender, rival] > demand[sender, target] else target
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
        total = travel(links, demand)[0]
        if total <= best:
            best = total
        else:
            row[sender], row[third] = old_sender, old_third
            row[loser] = target
