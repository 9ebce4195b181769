"""`route` beside HiGHS and SSDO, by CPU time on one thread.

python -m benchmarks.route highs [KIND [METHOD [SEEDS]]] | ssdo | large
"""

import sys
import time
from itertools import product

import numpy as np

from benchmarks.route_peers import KINDS, highs_mlu, instance, ssdo
from lightloom.network.routing.mlu import port_bound, route

SEEDS = range(100, 105)  # the solvers were tuned on seeds below 40
# HiGHS's simplex is ten times slower than these at 32 pods, and crossover adds nothing that is needed.
HIGHS = {
    "ipm": lambda tolerance: {"run_crossover": "off", "ipm_optimality_tolerance": tolerance},
    "pdlp": lambda tolerance: {"pdlp_optimality_tolerance": tolerance, "kkt_tolerance": tolerance},
}


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def span(values, scale=1.0):
    return f"{scale * np.median(values):.3g} ({scale * min(values):.3g} to {scale * max(values):.3g})"


def against_highs(only_kind=None, only_solver=None, seeds=1):
    """Each of HiGHS's methods is timed at the loosest tolerance that brings it within 1%."""
    for kind, seed in product([only_kind] if only_kind else KINDS, SEEDS[: int(seeds)]):
        capacity, demand = instance(kind, 64, seed)
        ours, ours_s = timed(route, capacity, demand)
        target = 1.01 * route(capacity, demand, 0.002).lower_bound
        print(f"{kind}: {ours} in {1e3 * ours_s:.1f} ms, port bound {port_bound(capacity, demand):.3f}")
        for solver in [only_solver] if only_solver else HIGHS:
            for tolerance in 1e-2, 3e-3, 1e-3, 3e-4, 1e-4:
                options = HIGHS[solver](tolerance)
                mlu, highs_s = timed(highs_mlu, capacity, demand, solver=solver, threads=1, **options)
                if mlu <= target:
                    break
            print(
                f"  {solver} at {tolerance:g}: {mlu:.4f} in {highs_s:.2f} s, {highs_s / ours_s:.0f}x",
                flush=True,
            )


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
            moved = demand * np.random.default_rng(seed).lognormal(0, 0.03, demand.shape)
            warm_s = timed(route, capacity, moved, start=ours)[1]
            rows.append((ours_s, warm_s, ours.hops, ssdo_s, hops, mlu / target * 1.01 - 1, mlu <= target))
        ours_s, warm_s, our_hops, ssdo_s, hops, above, reached = np.transpose(rows)
        print(
            f"{kind}: route {span(ours_s, 1e3)} ms, warm {span(warm_s, 1e3)}, {our_hops.mean():.2f} hops; "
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
    {"highs": against_highs, "ssdo": against_ssdo, "large": large}[command](*arguments)
