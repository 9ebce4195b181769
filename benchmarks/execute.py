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
LAB_CASES = [
    ("all-reduce", "recursive-doubling", 1, ("20ms", "300ms", "1200ms")),
    ("all-to-all", "pairwise", 2, ("20ms", "400ms", "1200ms")),
]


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
    """A small ring all-gather calibrates the cost of a hop. The rate and delays are the lab's settings."""
    for collective, algorithm, ports, delays in LAB_CASES:
        fabric = {"nodes": 8, "ports": ports, "bandwidth": f"{megabits}Mb/s", "startup": "0s"}
        ring = lightloom.plan(
            "all-gather", size="1KiB", algorithm="ring-multiport", method="static", **fabric
        )
        hop_s = _timed([ring])[0].time_s / len(ring.phases)
        print(f"{collective} by {algorithm}, {ports} x {megabits} Mb/s, {format_time(hop_s)} a hop")
        work = fabric | {"algorithm": algorithm, "size": ports * 2**20, "hop": f"{hop_s}s"}
        plans = [lightloom.plan(collective, reconfig=d, method=m, **work) for d in delays for m in METHODS]
        for done in _timed(plans):
            print(
                f"  {format_time(done.plan.fabric.reconfig_s):>7} {done.plan.method:11}{done.time_s:5.2f} s, "
                f"planned {done.planned_s:.2f} s ({done.time_s / done.planned_s - 1:+.1%}), "
                f"{done.reconfigurations} reconfigurations",
                flush=True,
            )


def _timed(plans):
    done = execute_all(plans, ExecuteOptions(plans[0], target="lab", repeats=3))
    for each in done:
        assert each.correct, each.problem
    return done


if __name__ == "__main__":
    {"exact": exact, "lab": lab}[sys.argv[1]](*map(int, sys.argv[2:]))
