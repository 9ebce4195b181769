"""The topology heuristic: each switch in turn gets its best matching, given all the others.

A switch holds at most one circuit of a pair, so that step is exactly a weighted matching. Two-way circuits
are matched by exchanging partners, which is not exact.
"""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel, lean_kernel
from lightloom.model.plan import NO_RECEIVER
from lightloom.planning.topologies.matching import heaviest_matching

# Prices are in a unit in which one more byte on a full circuit costs 1.
_RELAY_PRICE = 2.5
_RELAY_FROM = _RELAY_PRICE ** (1 / 3)  # the use above which a relay is cheaper
_SPARE_BENEFIT = 0.02  # of a circuit that no traffic asks for: spare ports form a mesh
_JOIN_BENEFIT = 4.0  # of bringing a pair within two hops, and ten times that if it has traffic
_PASSES = 6


class _PairTotals(NamedTuple):
    demand: Floats
    circuits: Ints
    risk: Floats  # summed over them
    paths: Ints  # of one or two hops


def mesh(pods: int, uplinks: int, *, duplex: bool = False) -> Ints:
    """Circuits spread evenly over the pairs, all of which are within two hops if the uplinks suffice."""
    stride = int(np.ceil(np.sqrt(pods)))
    first = [*range(1, stride), *range(stride, pods, stride)]
    shifts = np.resize([*first, *(shift for shift in range(1, pods) if shift not in first)], uplinks)
    pod = np.arange(pods)
    if not duplex:
        return (pod + shifts[:, None]) % pods
    if uplinks >= pods - 1:  # A round-robin tournament. With an even number, the last meets whoever sits out.
        odd = pods - 1 + pods % 2
        peers = (np.arange(uplinks)[:, None] - pod) % odd
        if odd < pods:
            peers[:, -1] = np.argmax(peers[:, :-1] == pod[:-1], axis=1)
            peers[np.arange(uplinks), peers[:, -1]] = odd
    else:  # Pods whose numbers have the same sum are joined. Two hops then cover the sums' differences.
        peers = (np.append(0, shifts[:-1])[:, None] - pod) % pods
        peers = np.where((peers == pod) & (pods % 2 == 0), (pod + pods // 2) % pods, peers)
    return np.where(peers == pod, NO_RECEIVER, peers)


def is_duplex(circuits: Ints) -> bool:
    back = np.take_along_axis(circuits, circuits, axis=1)
    return bool(((circuits == NO_RECEIVER) | (back == np.arange(circuits.shape[1]))).all())


def match_circuits(
    present: Ints,
    demand: Floats,
    down: Bools,
    risk: Floats,
    *,
    risk_penalty: float,
    change_price: float,
    duplex: bool = False,
) -> Ints:
    """Circuits that suit `demand`, in any unit. They use no port that is down."""
    working = np.maximum((~down).sum(0), 1)
    fullest = max((demand.sum(0) / working).max(), (demand.sum(1) / working).max())
    start = usable(present if not duplex or is_duplex(present) else mesh(*present.T.shape, duplex=True), down)
    return _match(start, demand / (fullest or 1.0), down, risk, risk_penalty, change_price, duplex)


@kernel
def usable(circuits: Ints, down: Bools) -> Ints:
    """The circuits, without those that have a port down at either end."""
    left = circuits.copy()
    for switch in range(len(left)):
        for s, t in enumerate(circuits[switch]):
            if t != NO_RECEIVER and (down[switch, s] or down[switch, t]):
                left[switch, s] = NO_RECEIVER
    return left


@kernel
def bundles(circuits: Ints, risk: Floats) -> tuple[Floats, Floats]:
    """Each pair's number of circuits, and how many of them are expected to fail."""
    pods = circuits.shape[1]
    count, failing = np.zeros((pods, pods)), np.zeros((pods, pods))
    for switch in range(len(circuits)):
        for s, t in enumerate(circuits[switch]):
            if t != NO_RECEIVER:
                count[s, t] += 1
                failing[s, t] += _either_fails(risk[switch, s], risk[switch, t])
    return count, failing


def circuit_counts(circuits: Ints, down: Bools) -> Floats:
    """Each pair's number of working circuits."""
    return bundles(usable(circuits, down), np.zeros(circuits.shape))[0]


@kernel
def _match(
    present: Ints,
    demand: Floats,
    down: Bools,
    risk: Floats,
    risk_penalty: float,
    change_price: float,
    duplex: bool,
) -> Ints:
    circuits, pods = present.copy(), len(demand)
    shape = (pods, pods)
    pairs = _PairTotals(demand, np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape, np.int64))
    for switch in range(len(circuits)):
        _count(pairs, circuits[switch], risk[switch], 1)
    first, receivers = np.arange(pods + 1) * pods, np.arange(pods * pods) % pods
    benefit, row = np.zeros(shape), np.zeros(pods, np.int64)
    unjoined, unchanged = _unjoined(pairs), 0
    for turn in range(_PASSES * len(circuits)):
        switch = turn % len(circuits)
        held, chance = circuits[switch], risk[switch]
        _count(pairs, held, chance, -1)
        _fill_benefits(pairs, down[switch], chance, risk_penalty, benefit)
        for s in range(pods):
            if present[switch, s] != NO_RECEIVER:
                benefit[s, present[switch, s]] += change_price
            if held[s] != NO_RECEIVER:
                benefit[s, held[s]] += 1e-6  # ties change nothing
        if duplex:
            _pair_up(benefit, held, row)
        else:
            heaviest_matching(first, receivers, benefit.ravel(), 0.0, row)
        changes = 0
        for s in range(pods):
            row[s] = receivers[row[s]] if row[s] >= 0 else NO_RECEIVER
            changes += row[s] != held[s]
        _count(pairs, row, chance, 1)
        unchanged += 1
        if changes and _unjoined(pairs) > unjoined:
            _count(pairs, row, chance, -1)
            _count(pairs, held, chance, 1)
        elif changes:
            unjoined, unchanged = _unjoined(pairs), 0
            for s in range(pods):
                held[s] = row[s]
        if unchanged == len(circuits):
            break
    return circuits


@lean_kernel
def _pair_up(benefit: Floats, held: Ints, peer: Ints) -> None:
    """From the pairs that are `held`: join two pods, and their old partners too, while that gains."""
    for s in range(len(peer)):
        peer[s] = held[s] if _pair_benefit(benefit, s, held[s]) > 0 else NO_RECEIVER
    improved = True
    while improved:
        improved = False
        for s in range(len(peer)):
            best, most = NO_RECEIVER, 1e-9
            for t in range(len(peer)):
                gain = _pair_benefit(benefit, s, t) + max(0.0, _pair_benefit(benefit, peer[s], peer[t]))
                gain -= _pair_benefit(benefit, s, peer[s]) + _pair_benefit(benefit, t, peer[t])
                if gain > most and t != peer[s]:
                    best, most = t, gain
            if best != NO_RECEIVER:
                one, other, improved = peer[s], peer[best], True
                joined = _pair_benefit(benefit, one, other) > 0
                if one != NO_RECEIVER:
                    peer[one] = other if joined else NO_RECEIVER
                if other != NO_RECEIVER:
                    peer[other] = one if joined else NO_RECEIVER
                peer[s], peer[best] = best, s


@lean_kernel
def _pair_benefit(benefit: Floats, s: int, t: int) -> float:
    return 0.0 if min(s, t) == NO_RECEIVER else benefit[s, t] + benefit[t, s]


@lean_kernel
def _either_fails(one: float, other: float) -> float:
    return one + other - one * other


@lean_kernel
def _count(pairs: _PairTotals, row: Ints, risk: Floats, sign: int) -> None:
    """Add one switch's circuits, or take them away."""
    for s, t in enumerate(row):
        if t == NO_RECEIVER:
            continue
        pairs.circuits[s, t] += sign
        pairs.risk[s, t] += sign * _either_fails(risk[s], risk[t])
        if pairs.circuits[s, t] == (sign > 0):
            pairs.paths[s, t] += sign
            for other in range(len(row)):
                pairs.paths[s, other] += sign * (pairs.circuits[t, other] > 0)
                pairs.paths[other, t] += sign * (pairs.circuits[other, s] > 0)


@lean_kernel
def _join_benefit(pairs: _PairTotals, s: int, t: int) -> float:
    if pairs.paths[s, t] or s == t:
        return 0.0
    return _JOIN_BENEFIT * (10 if pairs.demand[s, t] > 0 else 1)


@lean_kernel
def _unjoined(pairs: _PairTotals) -> float:
    total = 0.0
    for s in range(len(pairs.circuits)):
        for t in range(len(pairs.circuits)):
            total += _join_benefit(pairs, s, t)
    return total


@lean_kernel
def _cost(demand: float, count: int, risk: float, risk_penalty: float) -> float:
    """One pair's cost: congestion on its circuits, relaying for the rest, and the traffic that is at risk."""
    capacity = max(count - risk, 1e-9)
    use = min(demand / capacity, _RELAY_FROM)
    direct = use * capacity
    return direct * (use**3 / 4 + risk_penalty * risk / max(count, 1)) + _RELAY_PRICE * (demand - direct)


@lean_kernel
def _fill_benefits(
    pairs: _PairTotals, down: Bools, risk: Floats, risk_penalty: float, benefit: Floats
) -> None:
    """What each circuit on one switch would add to those of the others."""
    pods = len(down)
    for s in range(pods):
        for t in range(pods):
            demand, count, summed = pairs.demand[s, t], pairs.circuits[s, t], pairs.risk[s, t]
            chance = _either_fails(risk[s], risk[t])
            saved = _cost(demand, count, summed, risk_penalty) - _cost(
                demand, count + 1, summed + chance, risk_penalty
            )
            # A risky circuit also takes its share of relayed traffic, even where its own pair has none.
            benefit[s, t] = saved + _SPARE_BENEFIT * (1 / (1 + count) - 10 * risk_penalty * chance)
    for s in range(pods):
        for t in range(pods):
            need = _join_benefit(pairs, s, t)
            if need:
                benefit[s, t] += need
                for k in range(pods):
                    benefit[s, k] += need * (pairs.circuits[k, t] > 0)
                    benefit[k, t] += need * (pairs.circuits[s, k] > 0)
    for s in range(pods):
        for t in range(pods):
            if s == t or down[s] or down[t]:
                benefit[s, t] = -np.inf
