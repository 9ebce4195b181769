"""Plans for fixed fabrics, failed ports and large broadcasts, with their CPU time.

python -m benchmarks.synthesis [tacos] [shapes] [broadcasts] [dead_port] [monotony]
"""

import csv
import sys
import time
from itertools import pairwise, product
from statistics import geometric_mean

import numpy as np

import lightloom
from benchmarks.inputs import REFERENCE
from lightloom.model.schedule import COLLECTIVES


def timed(collective, **options):
    started = time.process_time()
    plan = lightloom.plan(collective, cache=False, **options)
    return plan, time.process_time() - started


def tacos():
    ratios = []
    for row in csv.DictReader((REFERENCE / "tacos.csv").read_text().splitlines()):
        plan, cpu_s = timed(
            "all-gather", fabric=row["fabric"], size=row["size_bytes"], bandwidth="50GiB/s", startup="0s"
        )
        time_us = lightloom.check(plan).time_s * 1e6
        ratios.append(time_us / float(row["tacos_us"]))
        print(f"{row['fabric']} {row['size_bytes']}: {time_us:.2f} us, {ratios[-1]:.3f}, in {cpu_s:.2f} s")
    print(f"geometric mean {geometric_mean(ratios):.3f}")


def shapes():
    for options in (
        {"fabric": "mesh:5x9"},
        {"fabric": "mesh:3x4x5"},
        {"fabric": "torus:3x5x7"},
        {"fabric": "fat-tree:6x6", "oversubscription": 12},
        {"fabric": "rail:4", "nodes": 40, "bandwidth": "200Gb/s"},
        {"fabric": "rail-only:8", "nodes": 48, "bandwidth": "400Gb/s"},
        {"fabric": "torus:7x7", "failed_nodes": [8], "failed_ports": [(20, 0), (33, 1)]},
    ):
        found = [
            timed(name, size="1GiB", **options)
            for name in ("all-gather", "all-reduce", "all-to-all", "broadcast")
        ]
        print(
            options,
            "|",
            " | ".join(f"{plan.time_s / plan.lower_bound_s:.2f} in {cpu_s:.1f} s" for plan, cpu_s in found),
        )


def broadcasts():
    """At 128 MiB a port, against size / (ports x bandwidth)."""
    for duplex, ports in product((False, True), (1, 2, 4, 8)):
        plans = (
            timed("broadcast", size=ports * 2**27, nodes=n, ports=ports, duplex=duplex)[0]
            for n in (8, 64, 256)
        )
        print(
            f"duplex {duplex}, {ports} ports |",
            " | ".join(f"{plan.time_s * 1e11 / 2**27:.3f}" for plan in plans),
        )


def dead_port():
    for (nodes, ports, size), switch in product(
        [(72, 4, "64MiB"), (48, 3, "1GiB"), (100, 6, "1GiB"), (40, 2, "1GiB")], (None, "mems")
    ):
        options = {"nodes": nodes, "ports": ports, "size": size, "switch": switch}
        healthy, (degraded, cpu_s) = (
            timed("all-reduce", **options)[0],
            timed("all-reduce", failed_ports=[(5, 0)], **options),
        )
        print(f"{options}: {degraded.time_s / healthy.time_s - 1:.1%} slower, in {cpu_s:.1f} s")


def monotony():
    """How often, and by how much, a port more or a fault less gives a slower plan."""
    rng, changes = np.random.default_rng(0), {"one more port": [], "one port repaired": []}
    for case in range(40):
        options = {
            "collective": COLLECTIVES[case % 5],
            "size": round(2 ** rng.uniform(10, 28)),
            "nodes": int(rng.integers(5, 25)),
            "reconfig": f"{10 ** rng.uniform(-1, 4)} us",
            "duplex": bool(case % 2),
        }
        by_ports = [timed(ports=ports, **options)[0].time_s for ports in range(1, 7)]
        faults = [(3, 1), (1, 0)]
        by_faults = [timed(ports=4, failed_ports=faults[:count], **options)[0].time_s for count in (2, 1, 0)]
        for name, times_s in zip(changes, (by_ports, by_faults), strict=True):
            changes[name] += [after / before - 1 for before, after in pairwise(times_s)]
            if max(changes[name][1 - len(times_s) :]) > 1e-9:
                print(name, options, np.round(1e6 * np.array(times_s), 2))
    for name, found in changes.items():
        slower = sum(change > 1e-9 for change in found)
        print(f"{name}: slower in {slower} of {len(found)}, by at most {max(found):.1%}")


if __name__ == "__main__":
    for warm_up in ("all-reduce", "all-to-all", "broadcast"):
        timed(warm_up, size="8MiB", fabric="rail:2", nodes=6)
    parts = {part.__name__: part for part in (tacos, shapes, broadcasts, dead_port, monotony)}
    for name in sys.argv[1:] or parts:
        parts[name]()
