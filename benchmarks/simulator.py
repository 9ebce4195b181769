"""The flow simulator against the planner, real hardware and ASTRA-sim's recorded times.

python -m benchmarks.simulator [grid] [hardware] [astra] [iteration] [scale]
"""

import csv
import sys
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.inputs import REFERENCE
from lightloom.collectives.library import build
from lightloom.model.fabric import Fabric
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.shapes import fat_tree, torus
from lightloom.planning.planner import plan_collective
from lightloom.sim.flow.plans import plan_traffic
from lightloom.sim.flow.run import run_traffic
from lightloom.sim.flow.schedules import schedule_traffic
from lightloom.sim.flow.settings import Settings
from lightloom.study.simulate.api import simulate

MODES = {
    "barriers, by bytes": Settings(barriers=True, by_bytes=True),
    "barriers, max-min": Settings(barriers=True),
    "per rank, by bytes": Settings(by_bytes=True),
    "per rank, max-min": Settings(),
}
ASTRA_BYTES_PER_S, ASTRA_HOP_S, ASTRA_STEP_S, ASTRA_MEMORY_BYTES_PER_S = 50 * 2**30, 500e-9, 10e-9, 1600e9
EXPERTS_ACROSS_PODS = {
    "job": {
        "model": "mixtral-8x7b",
        "parallel": {"tensor": 8, "data": 16, "expert": 8},
        "sequence": 4096,
        "batch": 32,
    },
    "gpus": {"count": 128},
    "scale_up": {"size": 8, "switch": "electrical"},
    "scale_out": {"pod": 32, "uplinks": 16, "switch": "mems"},
}
SHARED_UPLINKS = {
    "job": {
        "model": "llama-3.1-70b",
        "parallel": {"tensor": 8, "pipeline": 4, "data": 16},
        "sequence": 4096,
        "batch": 128,
    },
    "gpus": {"count": 512},
    "scale_up": {"size": 8, "switch": "electrical"},
    "scale_out": {"pod": 32, "uplinks": 16, "switch": "silicon-photonic"},
}
UNEVEN_PODS = {
    "job": SHARED_UPLINKS["job"] | {"parallel": {"tensor": 8, "pipeline": 2, "data": 13}, "batch": 52},
    "gpus": {"count": 208},
    "scale_up": {"size": 24, "ports": 4, "switch": "mems"},
    "scale_out": {"pod": 48, "uplinks": 8, "switch": "mems"},
}


def rows(name, folder=REFERENCE):
    with (folder / name).open() as file:
        return list(csv.DictReader(file))


def grid_plan(row, method):
    fabric = Fabric(
        nodes=int(row["nodes"]),
        ports=int(row["ports"]),
        bytes_per_s=float(row["gbps"]) * 1e9 / 8,
        **{key: float(row[key]) for key in ("startup_s", "hop_s", "reconfig_s")},
    )
    options = {"algorithm": row["algorithm"], "method": method, "baselines": False}
    return plan_collective(row["collective"], float(row["bytes"]), fabric, **options)


def hardware_s(row):
    """Eight GPUs on a one-way ring, with the authors' one-hop fit."""
    schedule = Schedule.from_steps("shift", 8, [Step.shifts(8, int(row["distance"]), float(row["bytes"]))])
    return simulate(
        schedule, fabric="one-way-ring", bandwidth="85 Gb/s", startup="30.32 us", hop="0 s"
    ).time_s


def is_comparable(row):
    if row["backend"] == "unaware":
        return row["algorithm"] == "ring"
    return (row["topology"], row["algorithm"]) == ("Switch", "a2a") and int(row["npus"]) >= 64


def astra_s(row):
    """With ASTRA-sim's costs: 10 ns a step, and three passes through memory after each reducing step."""
    ranks, size_bytes, link = int(row["npus"]), float(row["size_bytes"]), (ASTRA_BYTES_PER_S, ASTRA_HOP_S)
    network = torus((ranks,), *link) if row["topology"] == "Ring" else fat_tree(ranks, (ranks,), *link)
    named = ("all-reduce", "ring") if row["algorithm"] == "ring" else ("all-to-all", "direct")
    traffic = schedule_traffic(build(*named, ranks, size_bytes), ASTRA_STEP_S)
    reducing_s = ASTRA_STEP_S + 3 * size_bytes / ranks / ASTRA_MEMORY_BYTES_PER_S
    stages = [replace(s, delay_s=reducing_s) if 0 < i < ranks else s for i, s in enumerate(traffic.stages)]
    return run_traffic(network, replace(traffic, stages=tuple(stages)), Settings()).time_s


def uneven_all_to_all(ranks, seed=0):
    """One step, with 0.5 to 1.5 MiB between each pair."""
    src, dst = np.indices((ranks, ranks))
    size_bytes = np.random.default_rng(seed).integers(2**19, 3 * 2**19, (ranks, ranks))
    return Schedule.from_steps("uneven all-to-all", ranks, [Step.from_transfers(ranks, src, dst, size_bytes)])


def grid():
    errors = defaultdict(list)
    listed = rows("harvest_grid.csv")
    for method in ("static", "harvest", "best"):
        for row in listed:
            plan = grid_plan(row, method)
            scene = plan_traffic(plan)
            for mode, settings in MODES.items():
                errors[method, mode].append(run_traffic(*scene, settings).time_s / plan.time_s - 1)
        for mode in MODES:
            error = np.array(errors[method, mode])
            worst = listed[np.abs(error).argmax()]
            named = [worst[key] for key in ("algorithm", "nodes", "ports", "bytes", "reconfig_s")]
            print(
                f"{method:8} {mode:19} {len(error)} rows: least {error.min():+.4%}, median "
                f"{np.median(error):+.4%}, most {error.max():+.4%}; "
                f"{np.sum(np.abs(error) > 0.01)} beyond 1%; worst {named}",
                flush=True,
            )


def hardware():
    for row in rows("ring_hardware.csv"):
        measured_s, simulated_s = float(row["milliseconds"]) / 1e3, hardware_s(row)
        print(f"{row['bytes']:>10} B, distance {row['distance']}: {simulated_s / measured_s - 1:+.1%}")


def astra():
    for row in filter(is_comparable, rows("astra_sim.csv")):
        error = astra_s(row) / (float(row["sim_ns"]) / 1e9) - 1
        print(
            *(row[key] for key in ("backend", "topology", "algorithm", "npus", "size_bytes")), f"{error:+.2%}"
        )


def iteration():
    _timed("experts across pods", EXPERTS_ACROSS_PODS)
    _timed("shared uplinks", SHARED_UPLINKS)
    _timed("uneven pods", UNEVEN_PODS)
    for example in ("llama-70b", "mixtral", "deepseek-v3", "stress"):
        _timed(example, example)


def scale():
    simulate("all-reduce", size=1, nodes=4, fabric="switch")
    for nodes in (1024, 4096):
        _timed(f"ring all-reduce, {nodes}", "all-reduce", size="256 MiB", nodes=nodes, fabric="fat-tree")
    for routing in ("ecmp", "spray"):
        options = {"size": "256 MiB", "nodes": 1024, "fabric": "fat-tree", "routing": routing}
        _timed(f"direct all-to-all, 1024, {routing}", "all-to-all", **options)
    for tolerance in (0, 1e-4, 1e-3, 1e-2):
        options = {"fabric": "fat-tree:4x4x8", "routing": "destination", "tolerance": tolerance}
        _timed(f"uneven all-to-all, 128, tolerance {tolerance}", uneven_all_to_all(128), **options)


def _timed(name, work, **options):
    started = time.process_time()
    found = simulate(work, **options)
    cpu_s = time.process_time() - started
    against = (
        f", {found.time_s / found.planned_s - 1:+.2%} on {found.planned_s:.6g} s" if found.planned_s else ""
    )
    print(f"{name}: {found.time_s:.9g} s{against}; {found.flows:,} flows in {cpu_s:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (grid, hardware, astra, iteration, scale)}
    for name in sys.argv[1:] or parts:
        parts[name]()
