"""FoldFit against its bound and two classic decompositions: python -m benchmarks.foldfit

The baselines get the best of several settings on every case, and FoldFit's own sharing among switches.
"""

import time
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.inputs import DATA
from lightloom.model.fabric import Fabric
from lightloom.planning.foldfit.decompose import Cover
from lightloom.planning.foldfit.packing import fewest_windows, first_fit_decreasing, pack
from lightloom.planning.foldfit.plans import plan_demand
from lightloom.planning.foldfit.switches import direct_bound_s, finish_s, schedule_switches, share_out

SWITCHES = (1, 2, 4, 8)
DELAYS = (0.001, 0.01, 0.04, 0.16)  # of the busiest sender's or receiver's time on one port
DUST = 1e-9


def birkhoff(demand, quantum):
    """Pad to equal line sums, on existing entries first, and peel the matching whose least entry is largest.

    Rounding entries up to a quantum first trades idle time for fewer matchings.
    """
    padded, rows = np.ceil(demand / quantum) * quantum, np.arange(len(demand))
    row_room, column_room = (
        max(padded.sum(0).max(), padded.sum(1).max()) - padded.sum(axis) for axis in (1, 0)
    )
    for entry in np.argsort(-demand, axis=None):
        u, v = divmod(entry, len(demand))
        pad = min(row_room[u], column_room[v])
        padded[u, v], row_room[u], column_room[v] = (
            padded[u, v] + pad,
            row_room[u] - pad,
            column_room[v] - pad,
        )
    left, slots = demand.copy(), []
    while left.max() > DUST:
        levels = np.unique(padded)
        while len(levels) > 1:
            half = len(levels) // 2
            perfect = (padded >= levels[half])[linear_sum_assignment(padded < levels[half])].all()
            levels = levels[half:] if perfect else levels[:half]
        # Of the widest matchings, the one that serves most. Time that only padding needs is dropped.
        receivers = linear_sum_assignment(np.where(padded < levels[0], 1e9, -np.minimum(left, levels[0])))[1]
        weight = min(levels[0], left[rows, receivers].max())
        padded[rows, receivers] -= levels[0]
        left[rows, receivers] = np.maximum(left[rows, receivers] - weight, 0)
        if weight > 0:
            slots.append((receivers, weight))
    return _cover(demand, slots)


def eclipse(demand, delay):
    """Take the matching and time that serve most per unit of time, delay included, until all is served."""
    left, rows, slots = demand.copy(), np.arange(len(demand)), []
    while left.max() > DUST:
        levels = np.unique(left[left > DUST])
        best = (0.0, None, None)
        for level in levels[np.unique(np.linspace(0, len(levels) - 1, 24).round().astype(int))]:
            receivers = linear_sum_assignment(np.minimum(left, level), maximize=True)[1]
            served = left[rows, receivers]
            rates = np.minimum(served[:, None], served).sum(1) / (served + delay)
            best = max(best, (rates.max(), receivers, served[rates.argmax()]), key=lambda found: found[0])
        _, receivers, weight = best
        left[rows, receivers] = np.maximum(left[rows, receivers] - weight, 0)
        slots.append((receivers, weight))
    return _cover(demand, slots)


def _cover(demand, slots):
    """The slots, each shortened as far as the others allow."""
    rows, spare, kept = np.arange(len(demand)), -demand, []
    for receivers, weight in slots:
        spare[rows, receivers] += weight
    for receivers, weight in sorted(slots, key=lambda slot: slot[1]):
        cut = np.clip(spare[rows, receivers].min(), 0, weight)
        spare[rows, receivers] -= cut
        if weight - cut > DUST:
            kept.append((receivers, weight - cut))
    return Cover(*map(np.array, zip(*kept, strict=True)))


def synthetic(family, nodes, rng):
    shape = (nodes, nodes)
    if family == "few large flows":  # four flows a sender carry 70% and twelve carry 30%, with noise
        demand = sum(w * np.eye(nodes)[rng.permutation(nodes)] for w in [0.7 / 4] * 4 + [0.3 / 12] * 12)
        return np.maximum(demand + (demand > 0) * rng.normal(0, 0.003, shape), 0)
    if family == "sparse":
        return rng.random(shape) * (rng.random(shape) < 0.25)
    return rng.random(shape) if family == "dense, uniform" else rng.lognormal(0, 1, shape)


def families(rng):
    for family in ("few large flows", "sparse", "dense, uniform", "dense, log-normal"):
        yield family, [synthetic(family, nodes, rng) for nodes in (12, 24, 48)]
    counts = np.load(DATA / "moe-routing" / "microbatch_subset.npz")["counts"]
    yield (
        "MoE routing",
        [counts[rng.integers(101), layer, :, 0].reshape(16, 16, 2).sum(2) for layer in range(3)],
    )
    pods = np.loadtxt(sorted((DATA / "pod-traffic").glob("**/test/*.hist"))[0], max_rows=1000)
    yield "pod traffic", list(pods[rng.integers(len(pods), size=3)].reshape(3, 8, 8))


def ratios(demand):
    """[case, method]: the finish over the lower bound, for FoldFit, Birkhoff-von Neumann and Eclipse."""
    demand = demand * (1 - np.eye(len(demand)))
    demand /= max(demand.sum(0).max(), demand.sum(1).max())
    tunings = [eclipse(demand, delay) for delay in 0.0005 * 4.0 ** np.arange(7)]
    rivals = [[birkhoff(demand, 2.0**-bits) for bits in range(10)], tunings]
    for switches, delay in product(SWITCHES, DELAYS):
        ours = schedule_switches(demand, switches, delay)
        theirs = [
            min(finish_s(share_out(cover, np.zeros(switches), delay), delay) for cover in covers)
            for covers in rivals
        ]
        yield np.array([ours.time_s, *theirs]) / ours.lower_bound_s


def compare(rng):
    found = {family: [row for d in demands for row in ratios(d)] for family, demands in families(rng)}
    everything = np.concatenate(list(found.values()))
    print(f"{'finish / bound':20}{'FoldFit':>9}{'worst':>9}{'Birkhoff':>9}{'Eclipse':>9}")
    for family, rows in {**found, "all": everything}.items():
        mean = np.mean(rows, axis=0)
        print(f"{family:20}{mean[0]:9.3f}{np.max(rows, axis=0)[0]:9.3f}{mean[1]:9.3f}{mean[2]:9.3f}")
    losses = everything[:, 0] / everything[:, 1:].min(1) - 1
    print(f"A baseline is shorter in {(losses > 0.001).sum()} of {len(losses)}, by up to {losses.max():.1%}")


def time_plans(rng):
    """Dense demands of 2.5 MB a pair on average, with 4 ports and a startup and hop for every step."""
    latencies = {"startup_s": 5e-7, "hop_s": 5e-7, "reconfig_s": 1e-5}
    for nodes in (16, 64, 256, 512, 1024):
        demand = synthetic("dense, uniform", nodes, rng) * 5e6 * (1 - np.eye(nodes))
        start = time.process_time()
        plan = plan_demand(demand, Fabric(nodes=nodes, ports=4, bytes_per_s=1e11, **latencies))
        took, bound_s = time.process_time() - start, direct_bound_s(demand / 1e11, 4, 1e-5)
        print(f"plan of {nodes} nodes: {took:.2f} s, {plan.time_s / bound_s:.3f} of the bound")


def time_packing(rng):
    pack([1], 1)
    for count in (100, 1000, 100_000, 1_000_000):
        sizes = rng.integers(20, 101, count).astype(float)
        bound = fewest_windows(sizes, 150)
        start = time.process_time()
        windows = len(pack(sizes, 150))
        took, greedy = time.process_time() - start, first_fit_decreasing(sizes, 150).max() + 1
        print(f"{count} items: {took:.3f} s, {windows} windows, FFD {greedy}, bound {bound}")


if __name__ == "__main__":
    for part in (compare, time_plans, time_packing):
        part(np.random.default_rng(31))
