"""`plan` and `reserve` take their hardware from a cluster file."""

import math
from pathlib import Path

import pytest
import yaml

import lightloom
from lightloom.chaos.clusters import cluster_bench

CLUSTER = {
    "job": {"model": "llama-3.1-8b", "parallel": {"tensor": 2}},
    "gpus": {"count": 64},
    "scale_up": {
        "size": 16,
        "ports": 4,
        "bandwidth": "400 Gb/s",
        "switch": "silicon-photonic",
        "move": "3 us",
        "relock": "4 us",
        "startup": "1 us",
        "hop": "100 ns",
    },
    "scale_out": {"pod": 16, "uplinks": 6, "bandwidth": "200 Gb/s", "switch": "mems"},
    "faults": {"mtbf": {"laser": "1000 h"}, "repair": {"laser": "1 h"}, "lasers": {"common_share": "10%"}},
    "runs": 2,
}
PLAN = ("plan", "all-gather", "--size", "1MiB", "--cluster", "cluster.yaml")


def save(**changes):
    Path("cluster.yaml").write_text(yaml.safe_dump(CLUSTER | changes))


def test_a_plan_is_the_one_for_the_same_hardware_in_options(cli):
    save()
    typed = {"ports": 4, "bandwidth": "400 Gb/s", "startup": "1 us", "hop": "100 ns", "reconfig": "7 us"}
    expected = lightloom.plan("all-gather", size="1MiB", nodes=16, **typed)
    assert vars_of(lightloom.plan("all-gather", size="1MiB", cluster=CLUSTER)) == pytest.approx(
        vars_of(expected)
    )
    assert cli(*PLAN, "--json").json["time_s"] == pytest.approx(expected.time_s)


def vars_of(plan):
    return {name: value for name, value in plan.summary().items() if isinstance(value, int | float)}


def test_options_win_and_the_other_tier_joins_pods(cli):
    save()
    found = cli(*PLAN, "--nodes", 8, "--ports", 2, "--json").json
    assert (found["nodes"], found["ports"], found["bandwidth_bytes_per_s"]) == (8, 2, 50e9)
    found = cli(*PLAN, "--tier", "scale-out", "--json").json
    assert (found["nodes"], found["ports"], found["bandwidth_bytes_per_s"]) == (4, 6, 25e9)


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, "--nodes 17", "join 16, too few for 17"),
        ({}, "--calibration fit.json", "has its own"),
        ({"scale_up": {}}, "--tier scale-up", "has no optical switch"),
        ({"scale_up": CLUSTER["scale_up"] | {"radix": 8}}, "", "8 ports, too few for 16"),
    ],
)
def test_a_plan_that_the_cluster_cannot_hold_is_refused(cli, changes, options, cause):
    save(**changes)
    assert cause in cli(*PLAN, *options.split()).refusal


def test_the_pool_is_the_one_that_run_simulates(cli):
    save()
    found = cli("reserve", "--cluster", "cluster.yaml", "--json").json
    (lasers,) = (parts for parts in lightloom.run(CLUSTER).design.inventory.parts if parts.kind == "laser")
    assert found["lasers"] == lasers.per_domain == 16 * 4
    shares = {"p_laser": 0.9, "p_enclosure": 0.06, "p_cooling": 0.025, "p_power": 0.015}
    chances = {name: 1 - math.exp(-share / 1000) for name, share in shares.items()}
    assert found["unavailability"] == pytest.approx(chances)
    typed = lightloom.reserve(64, enclosure=8, cooling_paths=3, power_feeds=2, **chances)
    assert (found["spares"], found["coverage"]) == (typed.spares, pytest.approx(typed.coverage, abs=1e-12))
    changed = lightloom.reserve(512, cluster=CLUSTER, p_power=0)
    assert (changed.lasers, changed.hazards.p_power) == (512, 0) and changed.spares > typed.spares


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"scale_up": {}}, "no co-packaged links"), ({"faults": {"mtbf": {}}}, "never fail")],
)
def test_a_cluster_with_no_pool_to_size_is_refused(cli, changes, cause):
    save(**changes)
    assert cause in cli("reserve", "--cluster", "cluster.yaml").refusal
    assert "or --cluster FILE" in cli("reserve", "--lasers", 64).refusal


def test_every_command_takes_the_measured_rate_of_a_tier(cli):
    lines = ["# Collective test starting: all_reduce_perf", "# nThread 1 nGpus 1"]
    lines += [f"#  Rank {n} Group 0 Pid 1 on box{n} device 0 [0x00] GPU" for n in range(4)]
    for size in (2**n for n in range(20, 31)):
        time_us = 60 + 1.5 * size / 12.5e3
        columns = f" {time_us:.2f} {size / time_us / 1e3:.2f} {1.5 * size / time_us / 1e3:.2f} 0"
        lines.append(f"{size} {size // 4} float sum -1{columns * 2}\n")
    Path("out.log").write_text("\n".join(lines))
    Path("demand.csv").write_text("src,dst,bytes\n0,1,7.5e11\n")
    cluster = {"job": {"model": "llama-3.1-8b", "parallel": {"tensor": 8}}, "gpus": {"count": 16}}
    measured, typed = (
        cluster | {"scale_out": {"pod": 8, "uplinks": 1} | rate}
        for rate in ({"calibration": "out.log"}, {"bandwidth": "100 Gb/s"})
    )
    rates = [
        lightloom.plan("all-reduce", size="1MiB", cluster=measured).fabric.bytes_per_s,
        cluster_bench(measured).fabric.bytes_per_s.min(),
    ]
    assert rates == pytest.approx([12.5e9] * 2, rel=1e-3)
    mlus = [lightloom.steer("demand.csv", cluster=each).mlu for each in (measured, typed)]
    assert mlus == pytest.approx([1, 1], rel=0.01)
