"""Plan quality against an independent implementation of Harvest, and outside its grid.

python -m benchmarks.harvest_grid [harvest] [auto] [outside] [measured] [overlap] [claims]
"""

import sys
from collections import defaultdict
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

import lightloom
from benchmarks.inputs import DATA, REFERENCE
from lightloom.base.progress import progress
from lightloom.base.units import format_size, format_time
from lightloom.collectives.library import algorithm_names
from lightloom.planning.planner import plan_collective
from lightloom.planning.ports import PortState
from lightloom.planning.search.methods import ScheduleSearch
from tests.planning import slow_flows
from tests.planning.grid import fabric_of, grid_cells, grid_rows, usual_fabric


def show(groups):
    for name, values in groups.items():
        print(
            f"{name}: {len(values)} cases, least {min(values):.6f}, "
            f"geometric mean {geometric_mean(values):.4f}, most {max(values):.4f}"
        )


def harvest():
    ratios, apart = defaultdict(list), {}
    for row in progress(grid_rows(REFERENCE), "Rows"):
        size_bytes, fabric = float(row["bytes"]), fabric_of(row)
        plan = plan_collective(
            row["collective"], size_bytes, fabric, algorithm=row["algorithm"], method="harvest"
        )
        ratios["harvest / reference"].append(lightloom.check(plan).time_s / float(row["harvest_s"]))
        ratios["static / reference"].append(static := plan.baselines["static"] / float(row["static_s"]))
        assert bool(row["every_step_s"]) == bool(plan.baselines["every-step"])
        if row["every_step_s"]:
            ratios["every-step / reference"].append(plan.baselines["every-step"] / float(row["every_step_s"]))
        if abs(static - 1) > 0.01:
            ratios["static / reference, over 1% apart"].append(static)
            apart[row["algorithm"], fabric.nodes, fabric.ports, size_bytes] = row
    show(ratios)
    for key, row in apart.items():
        fabric = fabric_of(row)
        plan = plan_collective(row["collective"], key[3], fabric, algorithm=key[0], method="static")
        links, solved_s = slow_flows.links_of(plan.circuits), len(plan.phases) * fabric.startup_s
        for step, (phase,) in zip(plan.schedule.steps, plan.phases, strict=True):
            transfers = list(zip(*(a.tolist() for a in step.transfers()), strict=True))
            solved_s += fabric.phase_s(phase.hops, slow_flows.least_load(links, transfers, phase.hops))
        print(
            f"{key}: reference {row['static_s']}, "
            f"ours {plan.time_s:.6e}, HiGHS at our hop limits {solved_s:.6e}"
        )


def auto():
    groups = defaultdict(list)
    for (collective, size_bytes, fabric), harvest_s in progress(grid_cells(REFERENCE).items(), "Cells"):
        plan = plan_collective(collective, size_bytes, fabric, baselines=False)
        assert lightloom.check(plan).chunks_replayed
        gain = harvest_s / plan.time_s
        groups["gain, all cells"].append(gain)
        groups[f"gain, {collective}"].append(gain)
        groups[f"time / lower bound, {collective}"].append(plan.time_s / plan.lower_bound_s)
        if collective == "all-reduce" and size_bytes <= 2**20:
            groups["gain, all-reduce up to 1 MiB"].append(gain)
        if collective == "all-reduce" and size_bytes >= 2**28:
            bound_s = 2 * (fabric.nodes - 1) / fabric.nodes * size_bytes / (fabric.ports * fabric.bytes_per_s)
            groups["time / bandwidth bound, all-reduce from 256 MiB"].append(plan.time_s / bound_s)
        if collective == "all-to-all" and size_bytes >= 2**24:
            groups["gain, all-to-all from 16 MiB"].append(gain)
    show(dict(sorted(groups.items())))


def gains(seed, cases, **costs):
    """`auto` against our own `harvest` with the best plain algorithm, at settings drawn at random.

    The part of the gain that needs reconfiguring is that of `auto` over its own best static plan.
    """
    rng, groups = np.random.default_rng(seed), defaultdict(list)
    for case in progress(range(cases), "Cases"):
        collective = ("all-reduce", "reduce-scatter", "all-gather", "all-to-all", "broadcast")[case % 5]
        nodes, ports = rng.choice([6, 12, 17, 24, 36, 48, 72, 100]), rng.choice([1, 3, 5, 6, 8])
        fabric = replace(usual_fabric(int(nodes), int(ports), 10 ** rng.uniform(-8.5, 0)), **costs)
        size_bytes = round(2 ** rng.uniform(10, 30))
        plan = plan_collective(collective, size_bytes, fabric)
        harvest_s = min(
            plan_collective(
                collective, size_bytes, fabric, algorithm=name, method="harvest", baselines=False
            ).time_s
            for name in algorithm_names(collective)
        )
        for name in (collective, "all"):
            groups[f"gain, {name}"].append(harvest_s / lightloom.check(plan).time_s)
            groups[f"gain without reconfiguring, {name}"].append(harvest_s / plan.baselines["best-static"])
            groups[f"gain from reconfiguring, {name}"].append(plan.baselines["best-static"] / plan.time_s)
    show(dict(sorted(groups.items())))


def outside():
    gains(2027, 100)


def measured():
    """With the costs of a call and of a message that two logs of eight A100s show."""
    fit = lightloom.calibrate(sorted((DATA / "nccl-tests").glob("a100*.log"))).fits[0]
    costs = {"call_s": fit.terms_s(fit.sizes_bytes[0])[0], "message_s": fit.calibration.message_s}
    print({name: format_time(time_s) for name, time_s in costs.items()})
    gains(2028, 100, **costs)


def claims():
    """Harvest's published gains, on the grid's rows of 64 nodes."""
    groups = defaultdict(list)
    for row in grid_rows(REFERENCE):
        size_bytes, fabric, name = float(row["bytes"]), fabric_of(row), row["algorithm"]
        if fabric.nodes < 64 or name not in ("recursive-doubling", "swing", "pairwise"):
            continue
        plan = plan_collective(row["collective"], size_bytes, fabric, algorithm=name, method="harvest")
        static, best_static, every_step = (time_s / plan.time_s for time_s in plan.baselines.values())
        groups["over the better of static and every-step"].append(min(static, every_step))
        groups["over the better of best-static and every-step"].append(min(best_static, every_step))
        if size_bytes <= 2**18 and fabric.reconfig_s < 1e-6 and (name, fabric.ports) != ("swing", 1):
            groups[f"{name} over static, under 1 us"].append(static)
        if size_bytes <= 2**18 and fabric.reconfig_s == 1e-4:
            groups[f"{name} over every-step, at 100 us"].append(every_step)
    show(dict(sorted(groups.items())))


def overlap():
    """The gain of overlap alone: the same steps and candidate topologies, with and without it."""
    delays_s = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3)
    for collective, algorithm in (("all-reduce", "recursive-doubling"), ("all-to-all", "pairwise")):
        for ports in (2, 4):
            print(f"{algorithm}, 64 nodes, {ports} ports |", " | ".join(map(format_time, delays_s)))
            for size_bytes in (2**14, 2**20, 2**24, 2**28):
                gains = []
                for reconfig_s in delays_s:
                    fresh = PortState((None,) * ports, (frozenset(),) * ports)
                    schedule = lightloom.build(collective, algorithm, 64, size_bytes)
                    methods = ScheduleSearch(schedule, usual_fabric(64, ports, reconfig_s), fresh)
                    split = methods.with_more_topologies(methods.harvest())
                    gains.append(split.time_s / lightloom.check(methods.overlap(split)).time_s)
                print(format_size(size_bytes), "|", " | ".join(f"{gain:.2f}" for gain in gains))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (harvest, auto, outside, measured, overlap, claims)}
    for name in sys.argv[1:] or parts:
        parts[name]()
