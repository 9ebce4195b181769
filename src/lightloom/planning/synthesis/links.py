"""Fixed links as the synthesis sees them, and the paths by which one rank can send to another."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.model.plan import Routes
from lightloom.model.step import Step
from lightloom.network.routing.pricing import Routed

_CHOICES = 8  # senders that a receiver may hear from, through each of its links and at each distance


class Connections(NamedTuple):
    """Connection c goes from rank `ends[0, c]` to rank `ends[1, c]`, through switches only."""

    ends: Ints
    start: Ints  # it takes the links `link[start[c]:start[c + 1]]`
    link: Ints
    first: Ints  # rank r is the end e of the connections `listed[e, first[e, r]:first[e, r + 1]]`
    listed: Ints


@dataclass(frozen=True, eq=False)
class Links:
    """One link for each ordered pair of nodes that any joins, sorted. The first `ranks` nodes are ranks."""

    ranks: int
    nodes: int
    src: Ints
    dst: Ints
    bytes_per_s: Floats
    latency_s: Floats

    @classmethod
    def merged(
        cls, ranks: int, nodes: int, src: Ints, dst: Ints, bytes_per_s: Floats, latency_s: Floats
    ) -> Self:
        """Parallel links add their rates, and the slowest to answer sets their latency."""
        real = (src != dst) & (bytes_per_s > 0)
        pairs, link = np.unique((src.astype(np.int64) * nodes + dst)[real], return_inverse=True)
        longest_s = np.zeros(len(pairs))
        np.maximum.at(longest_s, link, latency_s[real])
        rates = np.bincount(link, bytes_per_s[real], len(pairs)).astype(np.float64)
        return cls(ranks, nodes, pairs // nodes, pairs % nodes, rates, longest_s)

    def reversed(self) -> Self:
        return self.merged(self.ranks, self.nodes, self.dst, self.src, self.bytes_per_s, self.latency_s)

    def rank_rates(self) -> Floats:
        """[0 for out or 1 for in, rank]: the rate of all its links."""
        return np.array(
            [np.bincount(end, self.bytes_per_s, self.nodes)[: self.ranks] for end in (self.src, self.dst)]
        )

    def measured(self, step: Step, routes: Routes, bytes_per_s: float) -> Routed:
        """The routes' cost. The busiest link's time is given as bytes on a link of `bytes_per_s`."""
        src, dst, size_bytes = step.transfers()
        path, first, last = routes.path.astype(np.int64), routes.start[:-1], routes.start[1:] - 1
        transfer = np.searchsorted(src * self.nodes + dst, path[first] * self.nodes + path[last])
        hops = np.delete(path, last) * self.nodes + np.delete(path, first)
        link, route = (
            np.searchsorted(self.src * self.nodes + self.dst, hops),
            np.repeat(np.arange(len(first)), last - first),
        )
        carried = np.bincount(link, (size_bytes[transfer] * routes.split)[route], len(self.src))
        busiest_s, latency_s = (
            (carried / self.bytes_per_s).max(initial=0),
            np.bincount(route, self.latency_s[link], 1).max(),
        )
        return Routed(
            routes, int((last - first).max(initial=0)), float(busiest_s * bytes_per_s), float(latency_s)
        )

    @cached_property
    def connections(self) -> Connections:
        """Every link between two ranks, and a sample of the paths through switches that covers all links."""
        entering = np.argsort(self.dst, kind="stable")
        first = np.searchsorted(self.dst[entering], np.arange(self.nodes + 1))
        weight = self.bytes_per_s.max() / self.bytes_per_s
        jitter = np.random.default_rng(0).random(len(weight))
        paths = _sampled_paths(self.ranks, self.src, self.dst, entering, first, weight, jitter)
        paths = np.unique(paths, axis=0)
        start, link = np.append(0, (paths >= 0).sum(axis=1).cumsum()), paths[paths >= 0]
        ends = np.stack((self.src[link[start[:-1]]], self.dst[link[start[1:] - 1]]))
        first = np.array([np.searchsorted(np.sort(end), np.arange(self.ranks + 1)) for end in ends])
        return Connections(ends, start, link, first, np.argsort(ends, axis=1, kind="stable"))


@kernel
def _sampled_paths(
    ranks: int, src: Ints, dst: Ints, entering: Ints, first: Ints, weight: Floats, jitter: Floats
) -> Ints:
    """Rows of links, padded with -1.

    A search goes back from each link into a rank, through switches. At each distance it takes the sender
    whose shortest path has been taken least so far, which spreads the paths evenly over the links.
    """
    nodes = len(first) - 1
    taken, cost = jitter.copy(), np.zeros(nodes)
    onward, hops, queue = np.empty(nodes, np.int64), np.full(nodes, -1), np.empty(nodes, np.int64)
    listed, longest = [0][:0], 1  # the links of every path, each path ended by -1
    for turn in range(_CHOICES):
        for last in entering[: first[ranks]]:
            if src[last] < ranks and turn:
                continue
            queue[0], onward[src[last]], hops[src[last]], cost[src[last]] = src[last], last, 1, 0.0
            head, tail, sender = 0, 1, -1
            while head < tail:
                node = queue[head]
                head += 1
                if node < ranks and (sender < 0 or cost[node] < cost[sender]):
                    sender = node
                for link in entering[first[node] : first[node + 1] if node >= ranks else 0]:
                    before, through = src[link], cost[node] + taken[link] * weight[link]
                    if hops[before] < 0 and before != dst[last]:
                        hops[before], cost[before], queue[tail] = hops[node] + 1, np.inf, before
                        tail += 1
                    if hops[before] == hops[node] + 1 and through < cost[before]:
                        onward[before], cost[before] = link, through
                if sender >= 0 and (head == tail or hops[queue[head]] > hops[node]):
                    longest = max(longest, hops[sender])
                    for _ in range(hops[sender]):
                        listed.append(onward[sender])
                        taken[onward[sender]] += 0.5 + jitter[len(listed) % len(jitter)]
                        sender = dst[onward[sender]]
                    listed.append(-1)
                    sender = -1
            for node in queue[:tail]:
                hops[node] = -1
    paths, row, column = np.full((listed.count(-1), longest), -1), 0, 0
    for link in listed:
        if link < 0:
            row, column = row + 1, 0
        else:
            paths[row, column], column = link, column + 1
    return paths
