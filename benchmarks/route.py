"""`route` beside HiGHS and SSDO, by CPU time on one thread.

python -m benchmarks.route race [SHAPE...] | dense [KIND...] | ssdo | large
"""

import sys
import time
from itertools import product

import numpy as np

from benchmarks.route_peers import KINDS, SHAPES, highs, highs_mlu, instance, shaped, ssdo
from lightloom.network.routing.mlu import route

SEEDS = range(200, 205)  # the solvers were tuned on lower seeds
TOLERANCES = 0.1, 0.03, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6
# Each method's settings, from the loosest. Crossover adds nothing that is needed.
HIGHS = {
    "ipm": [{"run_crossover": "off", "ipm_optimality_tolerance": each} for each in TOLERANCES],
    "pdlp": [{"pdlp_optimality_tolerance": each, "kkt_tolerance": each} for each in TOLERANCES],
    "simplex": [{}],
}


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def span(values, scale=1.0):
    return f"{scale * np.median(values):.3g} ({scale * min(values):.3g} to {scale * max(values):.3g})"


def quickest_highs(capacity, demand, hedge, target, limit_s, methods=HIGHS):
    """The least time in which any setting reaches the MLU `target`, or `limit_s`; and its method."""
    best = limit_s, "none in time"
    for solver, presolve in product(methods, ("off", "on")):
        for options in HIGHS[solver]:
            options = options | {"solver": solver, "presolve": presolve, "time_limit": 2 * best[0]}
            mlu, highs_s = highs(capacity, demand, hedge, threads=1, **options)
            if mlu <= target:
                best = min(best, (highs_s, solver))
            if mlu <= target or highs_s > best[0]:
                break
    return best


def race(*shapes):
    """Every answer is checked against HiGHS's optimum. HiGHS's time counts as 0.2 s at most."""
    for shape, pods in product(shapes or SHAPES, (8, 16, 32, 48, 64)):
        rows = []
        for seed, even, guarded in product(SEEDS[:3], (True, False), (False, True)):
            capacity, demand = shaped(shape, pods, seed, even)
            hedge, risk = 0.3 * guarded, guarded * np.random.default_rng(seed).uniform(0, 0.1, capacity.shape)
            ours, ours_s = timed(route, capacity, demand, hedge=hedge, risk=risk)
            expected = capacity * (1 - risk)
            best = highs_mlu(expected, demand, hedge, solver="ipm", run_crossover="off", threads=1)
            assert ours.lower_bound <= best * (1 + 1e-6) and ours.gap <= 0.01, (shape, pods, seed, even)
            highs_s, _ = quickest_highs(expected, demand, hedge, 1.01 * best, 0.2)
            rows.append((ours.mlu / best - 1, ours_s, highs_s))
        above, ours_s, highs_s = np.transpose(rows)
        slow = (highs_s / ours_s)[highs_s > 0.01]
        print(
            f"{shape}, {pods} pods: at most {above.max():.2%} above HiGHS; route {span(ours_s, 1e3)} ms, "
            f"HiGHS {span(highs_s, 1e3)} ms, ratio {span(highs_s / ours_s)}; "
            f"{len(slow)} take HiGHS over 10 ms" + (f", ratio {span(slow)}" if len(slow) else ""),
            flush=True,
        )


def dense(*kinds):
    """Simplex is left out: it is ten times slower than the other methods at 32 pods."""
    for kind in kinds or KINDS:
        capacity, demand = instance(kind, 64, SEEDS[0])
        ours_s = np.median([timed(route, capacity, demand)[1] for _ in range(5)])
        target = 1.01 * route(capacity, demand, 1e-4).mlu
        highs_s, method = quickest_highs(capacity, demand, 0.0, target, 10.0, ("ipm", "pdlp"))
        print(f"{kind}: route {1e3 * ours_s:.1f} ms, {method} {highs_s:.2f} s, {highs_s / ours_s:.0f}x")


def against_ssdo():
    """SSDO gets its best band for each instance, and is told the MLU at which it may stop."""
    ssdo(*instance("skewed", 8, 0), 0.0, 0.1, 1)
    for kind in KINDS:
        rows = []
        for seed in SEEDS:
            capacity, demand = instance(kind, 64, seed)
            ours, ours_s = timed(route, capacity, demand)
            target = 1.01 * route(capacity, demand, 0.002).lower_bound
            tries = [timed(ssdo, capacity, demand, target, band, 300) for band in (0.01, 0.03, 0.1, 0.3, 1.0)]
            (mlu, hops), ssdo_s = min(tries, key=lambda found: (max(found[0][0], target), found[1]))
            rows.append((ours_s, ours.hops, ssdo_s, hops, mlu / target * 1.01 - 1, mlu <= target))
        ours_s, our_hops, ssdo_s, hops, above, reached = np.transpose(rows)
        print(
            f"{kind}: route {span(ours_s, 1e3)} ms, {our_hops.mean():.2f} hops; "
            f"SSDO {span(ssdo_s, 1e3)} ms, {hops.mean():.2f} hops, {span(above, 100)}% above the bound, "
            f"within 1% on {reached.sum():.0f} of {len(SEEDS)}; ratio {span(ssdo_s / ours_s)}",
            flush=True,
        )


def large():
    for kind in KINDS:
        found = [timed(route, *instance(kind, 256, seed)) for seed in SEEDS[:3]]
        print(f"{kind}: {span([s for _, s in found])} s, gap {max(r.gap for r, _ in found):.4f}", flush=True)


if __name__ == "__main__":
    for pods in 8, 64:  # loads the kernels of both methods
        route(*instance("skewed", pods, 0))
    command, *arguments = sys.argv[1:] or ["ssdo"]
    {"race": race, "dense": dense, "ssdo": against_ssdo, "large": large}[command](*arguments)
