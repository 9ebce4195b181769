"""The cost model as plain linear programs: no symmetry, no pruning, nothing shared with the planner."""

from collections import Counter
from itertools import combinations_with_replacement, permutations

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import dok_array


def links_of(circuits):
    return Counter((u, int(v)) for circuit in circuits for u, v in enumerate(circuit) if v not in (u, -1))


def least_load(links, transfers, limit):
    """The least bytes on the busiest link with routes of up to `limit` hops; infinite if there are none."""
    sources = sorted({u for u, _, _ in transfers})
    flows = [(s, h, u, v) for s in sources for h in range(limit) for u, v in links if (u == s) == (h == 0)]
    rows, entries = {}, []
    for column, (s, h, u, v) in enumerate(flows):
        entries += [
            (("link", u, v), column, 1),
            (("pass", s, h, v), column, -1),
            (("keep", s, v), column, -1),
        ]
        if h:
            entries += [(("pass", s, h - 1, u), column, 1), (("keep", s, u), column, 1)]
    entries += [(("link", u, v), len(flows), -count) for (u, v), count in links.items()]
    scale = max(size for _, _, size in transfers)
    limits = {("keep", u, v): -size / scale for u, v, size in transfers}
    for key in [*limits, *(key for key, _, _ in entries)]:
        rows.setdefault(key, len(rows))
    matrix = dok_array((len(rows), len(flows) + 1))
    for key, column, value in entries:
        matrix[rows[key], column] = value
    result = linprog([0] * len(flows) + [1], A_ub=matrix, b_ub=[limits.get(key, 0) for key in rows])
    return result.fun * scale if result.success else np.inf


def phase_s(links, step, fabric):
    transfers = list(zip(*(a.tolist() for a in step.transfers()), strict=True))
    return min(
        limit * fabric.hop_s + least_load(links, transfers, limit) / fabric.bytes_per_s
        for limit in range(1, fabric.nodes)
    )


def every_topology(nodes, ports):
    """All sets of links that the ports can hold."""
    choices = combinations_with_replacement(permutations(range(nodes)), ports)
    return [Counter(dict(links)) for links in {frozenset(links_of(choice).items()) for choice in choices}]


def best_split_s(costs_s, fabric):
    """Try every way to cut steps into intervals, given their [step, topology] costs."""
    steps = len(costs_s)
    totals = []
    for mask in range(2 ** (steps - 1)):
        cuts = [i + 1 for i in range(steps - 1) if mask >> i & 1]
        parts = np.split(np.array(costs_s), cuts)
        totals.append(sum(part.sum(axis=0).min() for part in parts) + len(cuts) * fabric.reconfig_s)
    return min(totals) + steps * fabric.startup_s
