"""Plans on real processes: `exact [COUNT]` checks seeded plans, and `lab [MBIT]` times plans in the lab."""

import sys
from collections import Counter, defaultdict

import numpy as np

import lightloom
from lightloom.base.units import format_time
from lightloom.model.schedule import COLLECTIVES
from lightloom.options.execute import ExecuteOptions
from lightloom.runtime.execute import execute_all

METHODS = ("best", "static", "every-step")


def seeded_plan(collective, ranks, seed):
    """Any algorithm, method and size, on plain, duplex, held or failed circuits, or on a fixed fabric."""
    random = np.random.default_rng([seed, COLLECTIVES.index(collective)])

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    names = (*lightloom.algorithm_names(collective), *lightloom.form_names(collective))
    while True:
        size = int(2 ** random.uniform(3, 18))
        options = {
            "size": size,
            "nodes": ranks,
            "ports": one_of(1, 2, 2, 3, 4),
            "bandwidth": "1GB/s",
            "startup": one_of("0s", "500ns"),
            "hop": one_of("0s", "500ns"),
            "reconfig": f"{size * 10 ** random.uniform(-3, -0.5)}ns",  # where retuning is a real choice
            "algorithm": one_of("auto", one_of(*names), one_of(*names)),
            "method": one_of("best", "best", "harvest", "best-static", "static", "every-step"),
            "cache": False,
        }
        twist = one_of(None, None, None, "duplex", "node", "port", "held", "fixed", "overlap")
        if twist == "fixed":
            options = {key: options[key] for key in ("size", "nodes", "cache")}
        options |= {
            "duplex": {"duplex": True},
            "overlap": {
                "algorithm": one_of("pairwise", "bruck", "direct"),
                "method": "best",
                "ports": one_of(2, 3),
            },
            "node": {"nodes": ranks + 1, "failed_nodes": [int(random.integers(ranks))]},
            "port": {"failed_ports": [(int(random.integers(ranks)), 0)]},
            "held": {"holding": [np.roll(np.arange(ranks), 1).tolist()] * options.get("ports", 1)},
            "fixed": {"fabric": one_of("ring", "fat-tree", f"mesh:1x{ranks}")},
        }.get(twist, {})
        try:
            return lightloom.plan(collective, **options)
        except lightloom.InputError:  # Not every algorithm suits every fabric.
            continue


def exact(count=100):
    groups = defaultdict(list)
    for seed in range(count):
        ranks = (3, 4, 5, 7, 8, 8)[seed % 6]
        groups[ranks] += [seeded_plan(collective, ranks, seed) for collective in COLLECTIVES]
    done = [each for plans in groups.values() for each in execute_all(plans, ExecuteOptions(plans[0]))]
    for name in COLLECTIVES:
        own = [each for each in done if each.plan.schedule.collective == name]
        print(f"{name}: {sum(each.correct for each in own)} of {len(own)} exact")
    kinds = Counter()
    for plan in (each.plan for each in done):
        kinds["with relays"] += any(phase.hops > 1 for phase in plan.all_phases())
        kinds["with retunes"] += bool(plan.retunes)
        kinds["with steps of several phases"] += any(len(phases) > 1 for phases in plan.phases)
        kinds["with failures"] += bool(plan.failed_nodes or plan.failed_ports)
        kinds["on fixed fabrics"] += bool(plan.network)
    print(dict(kinds))
    print("Reconfigurations as planned:", sum(e.reconfigurations == e.plan.reconfigurations for e in done))
    for each in done:
        if not each.correct:
            sys.exit(f"{each.plan}: {each.problem}")


def lab(megabits=8):
    """The lab is calibrated on ring all-gathers of two sizes, which none of the timed plans is."""
    lab_rate = megabits * 1e6 / 8

    def timed(plans, bytes_per_s):
        options = ExecuteOptions(plans[0], target="lab", bandwidth=f"{bytes_per_s}B/s", repeats=3)
        done = execute_all(plans, options)
        assert all(each.correct for each in done), done
        return done

    for ports in (1, 2):
        base = {"nodes": 8, "ports": ports, "bandwidth": f"{lab_rate}B/s"}
        rings = [
            lightloom.plan("all-gather", size=size, algorithm="ring", method="static", **base)
            for size in (2**16, 2**21)
        ]
        small, large = timed(rings, lab_rate)
        sending_s = [sum(p.busiest_bytes for p in plan.all_phases()) / lab_rate for plan in rings]
        efficiency = (sending_s[1] - sending_s[0]) / (large.time_s - small.time_s)
        hop_s = max(0.0, small.time_s - sending_s[0] / efficiency) / 7
        print(f"{ports} ports of {megabits} Mb/s: {efficiency:.1%} of the rate, {format_time(hop_s)} a hop")
        costs = base | {"startup": "0s", "hop": f"{hop_s}s"}
        cases = [
            (collective, algorithm, size * ports, reconfig)
            for collective, algorithm, size, delays in CASES[ports]
            for reconfig in delays
        ]
        plans = [
            lightloom.plan(
                collective, algorithm=algorithm, size=size, reconfig=reconfig, method=method, **costs
            )
            for collective, algorithm, size, reconfig in cases
            for method in METHODS
        ]
        done = iter(timed(plans, lab_rate))
        for collective, algorithm, _, reconfig in cases:
            cells = [
                f"{method} {each.time_s:.2f} s ({each.planned_s:.2f} s, "
                f"{each.time_s / each.planned_s - 1:+.1%}, {each.reconfigurations} retunes)"
                for method, each in zip(METHODS, done, strict=False)
            ]
            print(f"  {collective} by {algorithm}, {reconfig}:", "; ".join(cells), flush=True)


CASES = {
    1: [("all-reduce", "recursive-doubling", 2**20, ("20ms", "300ms", "1200ms"))],
    2: [("all-to-all", "pairwise", 2**20, ("20ms", "400ms", "1200ms"))],
}

if __name__ == "__main__":
    {"exact": exact, "lab": lab}[sys.argv[1]](*map(int, sys.argv[2:]))
