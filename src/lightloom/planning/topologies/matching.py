"""The heaviest matching of a sparse bipartite graph, by shortest augmenting paths."""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel


@kernel
def heaviest_matching(first: Ints, dst: Ints, weight: Floats, slack: float, matched: Ints) -> int:
    """Sender u has the edges `first[u]:first[u + 1]`. Sets `matched[u]` to its edge or -1.

    Edges of weight 0 or less are never used. Each sender may give up `slack` of weight to end its search
    early, which is far quicker on dense graphs. Returns the work done, in edges visited.
    """
    nodes = len(matched)
    profit, price, distance = np.zeros(nodes), np.zeros(nodes), np.full(nodes, np.inf)
    owner, seen = np.full(nodes, -1), np.empty(nodes, np.int64)
    via_sender, via_edge = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    work = 0
    for root in range(nodes):
        # Receivers seen[:settled] have their final distance. The path may also end by unmatching a sender.
        matched[root], sender, reach, settled, count = -1, root, 0.0, 0, 0
        loser, loser_reach, end = root, 0.0, -1
        while True:
            for edge in range(first[sender], first[sender + 1]):
                receiver = dst[edge]
                through = reach + profit[sender] + price[receiver] - weight[edge]
                through = through if sender == root else max(through, reach)
                if through < distance[receiver] and through < loser_reach and weight[edge] > 0:
                    if distance[receiver] == np.inf:
                        seen[count], count = receiver, count + 1
                    distance[receiver], via_sender[receiver], via_edge[receiver] = through, sender, edge
            work += first[sender + 1] - first[sender] + count - settled + 1
            nearest, least = -1, loser_reach
            for place in range(settled, count):
                at = distance[seen[place]] + (slack if owner[seen[place]] >= 0 else 0.0)
                if at < least:
                    nearest, least = place, at
            reach = loser_reach if nearest < 0 else distance[seen[nearest]]
            if nearest < 0:
                break
            seen[nearest], seen[settled] = seen[settled], seen[nearest]
            sender = owner[seen[settled]]
            if sender < 0:
                end = seen[settled]
                break
            settled += 1
            if reach + profit[sender] < loser_reach:
                loser, loser_reach = sender, reach + profit[sender]
        profit[root] = -reach
        for receiver in seen[:settled]:
            price[receiver] += reach - distance[receiver]
            profit[owner[receiver]] -= reach - distance[receiver]
        for receiver in seen[:count]:
            distance[receiver] = np.inf
        if end < 0 and loser != root:
            end, matched[loser] = dst[matched[loser]], -1
        while end >= 0:
            sender = via_sender[end]
            given_up = dst[matched[sender]] if sender != root else -1
            owner[end], matched[sender] = sender, via_edge[end]
            end = given_up
    return work
