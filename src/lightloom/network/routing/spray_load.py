"""The busiest link under sprayed traffic, found on a graph in which nodes that are alike are one."""

import numpy as np
from scipy.sparse import coo_array, diags_array

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.edges import Edges
from lightloom.network.routing.ecmp import Router
from lightloom.network.wiring import Wiring


class SprayLoad:
    """Ranks with the same cables are one class, and so are switches that no path tells apart.

    Spraying loads the like links of a class equally, so a tree of any size shrinks to little but its leaves.
    """

    def __init__(self, edges: Edges) -> None:
        kinds = _numbered(edges.bytes_per_s, edges.latency_s)
        self._classes = classes = _classes(edges, kinds)
        self._count = int(classes[: edges.ranks].max()) + 1
        merged = _numbered(classes[edges.src], classes[edges.dst], kinds)
        first = np.unique(merged, return_index=True)[1]
        wiring = Wiring([""] * (int(classes.max()) + 1), self._count)
        rates = np.bincount(merged, edges.bytes_per_s)
        wiring.link(classes[edges.src[first]], classes[edges.dst[first]], rates, edges.latency_s[first])
        self._graph = wiring.graph(edges.where, ranks_forward=True)

    def of_pairs(self, src: Ints, dst: Ints) -> tuple[float, float, bool]:
        """With a byte from each `src` to its `dst`: see `_routed`."""
        ends = (self._classes[src], self._classes[dst])
        return self._routed(coo_array((np.ones(len(src)), ends), (self._count,) * 2))

    def of_sets(self, sets: Ints, ranks: Ints) -> tuple[float, float, bool]:
        """With a byte from each of `ranks` to every other of its set."""
        places = (sets, self._classes[ranks])
        members = coo_array((np.ones(len(ranks)), places), (sets.max() + 1, self._count)).tocsr()
        return self._routed(members.T @ members - diags_array(members.sum(axis=0)))

    def _routed(self, between: coo_array) -> tuple[float, float, bool]:
        """The longest latency, the busiest link's seconds, and whether every byte had a path.

        A byte that stays in its class, or has no path, is charged to its sender's and receiver's own links.
        """
        graph, between = self._graph, between.tocsr().tocoo()
        src, dst, sent = (each[between.data > 0] for each in (*between.coords, between.data))
        unmerged = np.zeros(len(graph.src), bool)
        paths, _ = Router(graph, "spray").paths(src, dst, 0 * src, graph.bytes_per_s, unmerged)
        order, lost = np.argsort(paths.first), np.isinf(paths.latency_s)
        weights = np.repeat(sent[order], (paths.end - paths.first)[order]) * paths.share
        busy_s, own = (
            np.bincount(paths.link, weights, len(graph.src)) / graph.bytes_per_s,
            (src == dst) | lost,
        )
        for node, end in ((src, graph.src), (dst, graph.dst)):
            rates = np.bincount(end, graph.bytes_per_s, len(graph.names))
            busy_s += np.bincount(node[own], sent[own], len(graph.names))[end] / rates[end]
        nearby_s = 2 * graph.latency_s[np.isin(graph.src, src[own])].max(initial=0.0)
        return float(paths.latency_s[~lost].max(initial=nearby_s)), float(busy_s.max()), not lost.any()


def _classes(edges: Edges, kinds: Ints) -> Ints:
    """Of each node, ranks first. Switches start as one class, which their neighbours then split."""
    nodes, rng = len(edges.names), np.random.default_rng(0)

    def by_neighbours(classes: Ints) -> Ints:
        # A sum of random numbers, one for each kind of link to each class, names the set of a node's links.
        links = classes[edges.dst] * (kinds.max() + 1) + kinds
        links = np.unique(links, return_inverse=True)[1]
        sums = np.zeros(nodes, np.int64)
        np.add.at(sums, edges.src, rng.integers(2**62, size=links.max() + 1)[links])
        return sums

    is_switch = np.arange(nodes) >= edges.ranks
    classes = _numbered(is_switch, by_neighbours(np.arange(nodes)) * ~is_switch)
    while (finer := _numbered(classes, by_neighbours(classes))).max() > classes.max():
        classes = finer
    return classes


def _numbered(*columns: Bools | Ints | Floats) -> Ints:
    """The same number for the same row, rising with the first column."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, which = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * len(values) + which, return_inverse=True)[1]
    return numbers
