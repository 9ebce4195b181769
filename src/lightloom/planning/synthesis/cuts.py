"""Times that no algorithm can beat on fixed links, from their narrowest cuts and longest distances."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, maximum_flow

from lightloom.base.arrays import Floats, Ints
from lightloom.planning.synthesis.links import Links

_WHOLE_FLOW = 2**28  # SciPy's flows are whole numbers
_MOST_SINKS = 128  # looking at fewer ranks can only lower the bound


def cut_bound_s(collective: str, size_bytes: float, links: Links) -> float:
    """The least time on the busiest link, summed over the steps. All ranks must reach each other."""
    ranks = links.ranks
    everyone, root = np.full(ranks, 1 / ranks), np.eye(1, ranks)[0]
    if collective == "all-reduce":
        # A whole vector crosses every cut, and any k groups of ranks send 2(k - 1) vectors between them.
        sending = min(_summing_rate(links, group) for group in _groupings(links))
        return size_bytes / min(sending, spreading_rate(links, root), spreading_rate(links.reversed(), root))
    outward = links.reversed() if collective == "reduce-scatter" else links
    return size_bytes / spreading_rate(outward, root if collective == "broadcast" else everyone)


def spreading_rate(links: Links, shares: Floats) -> float:
    """The most bytes a second that can reach every rank, if each rank starts with its share of them.

    It is the least, over sets of nodes that leave some rank out, of the rate out of the set over its share.
    A maximum flow to that rank finds a set that beats the present rate, if there is one.
    """
    source, rank = links.nodes, np.arange(links.ranks)
    ends = (np.append(links.src, 0 * rank + source), np.append(links.dst, rank))
    rate = float((links.rank_rates()[1][shares < 1] / (1 - shares[shares < 1])).min())
    for sink in _sinks(links).tolist():
        while True:
            scaled = np.append(np.minimum(links.bytes_per_s / rate, 1), shares) * _WHOLE_FLOW
            capacity = csr_array((scaled.astype(np.int32), ends), (source + 1, source + 1))
            found = maximum_flow(capacity, source, sink)
            if found.flow_value > 0.9999 * _WHOLE_FLOW:
                break
            inside = np.zeros(source + 1, bool)
            inside[breadth_first_order(capacity - found.flow > 0, source, return_predecessors=False)] = True
            leaving = links.bytes_per_s[inside[links.src] & ~inside[links.dst]].sum()
            if leaving >= rate * shares[inside[rank]].sum() * (1 - 1e-9):
                break
            rate = float(leaving / shares[inside[rank]].sum())
    return rate


def _groupings(links: Links) -> Iterator[Ints]:
    """[node] -> its group, or -1: each rank alone, and then with the switch that its fastest link reaches."""
    node = np.arange(links.nodes)
    yield np.where(node < links.ranks, node, -1)
    group = np.where(node < links.ranks, node, -1)
    for link in np.argsort(links.bytes_per_s, kind="stable"):
        if links.src[link] < links.ranks <= links.dst[link]:
            group[links.src[link]] = links.dst[link]
    switches = group[group >= links.ranks]
    group[switches] = switches
    yield group


def _summing_rate(links: Links, group: Ints) -> float:
    others = len(np.unique(group[: links.ranks])) - 1
    leaving = (group[links.src] >= 0) & (group[links.src] != group[links.dst])
    return float(links.bytes_per_s[leaving].sum() / (2 * others)) if others else np.inf


def distances_s(links: Links, senders: Ints) -> Floats:
    """[sender, rank]: the least latency, or infinity where no path leads."""
    # SciPy takes an entry of zero for no link.
    graph = csr_array((links.latency_s + 1e-30, (links.src, links.dst)), (links.nodes, links.nodes))
    return dijkstra(graph, indices=senders)[:, : links.ranks]


def _sinks(links: Links) -> Ints:
    return np.random.default_rng(0).permutation(links.ranks)[:_MOST_SINKS]
