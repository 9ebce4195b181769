import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import lightloom
from lightloom.base.errors import InputError
from lightloom.planning.calibration.file import read_calibration
from lightloom.planning.calibration.fit import calibrate, fit_line

SIZES = [2**power for power in range(20, 33, 2)]
HEADER = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
LOGS = Path(__file__).parent / "logs"


def seconds(size):
    return 140e-6 + size / 100e9


def log(
    columns="sum -1", factor=1.75, name="", header=HEADER, servers=1, unit=1e-6, checks=("0", "0"), tail=""
):
    lines = [f"# Collective test starting: {name}_perf"] * bool(name) + ["# nThread 1 nGpus 1 minBytes 8"]
    lines += [
        f"#  Rank {rank} Group 0 Pid 7 on n{rank * servers // 8} device 0 [0x07] H100" for rank in range(8)
    ]
    lines.append(header)
    for size in SIZES:
        rate = size / seconds(size) / 1e9
        halves = [
            f"{seconds(size) / unit:.4f} {rate:.2f} {rate * factor:.2f} {wrong} {tail}" for wrong in checks
        ]
        lines.append(f"  {size} {size // 4} float {columns} {' '.join(halves)}")
    return "\n".join(lines) + "\n"


def written(tmp_path, text):
    (tmp_path / "run.log").write_bytes(text.encode())
    return tmp_path / "run.log"


@pytest.mark.parametrize(
    ("text", "collective"),
    [
        (log(name="all_reduce"), "all-reduce"),
        (log("sum", header="# bytes N type op time algbw busbw res", unit=1e-3), "all-reduce"),
        (log("sum", 0.875, checks=("2e-07", "2e-07")), "reduce-scatter"),
        (log(header="", tail="1.0 2.0 2.0 7.5"), "all-reduce"),
        (log(header=HEADER + "\n# (B) (elements) (ms) (GB/s) (GB/s)", unit=1e-3), "all-reduce"),
        (log("sum -1 Ring 16", header=HEADER.replace("root", "root algo channels")), "all-reduce"),
        (log("", 0.875), "all-gather"),
        (log("none -1", 0.875, checks=("0", "N/A")), "all-to-all"),
        (log("0", 1, checks=("0",)), "broadcast"),
        (log("sum -1", 1, checks=("0", "N/A")), "send-receive"),
        (
            log(header=HEADER.replace("#wrong", "#wrong i_min i_max i_p99 i_cv%"), tail="1.0 2.0 2.0 7.5"),
            "all-reduce",
        ),
        ("\ufeffMy run\r\n" + log().replace("\n", " 2027-01-02 10:00:00\r\n[1,0]<stdout>:"), "all-reduce"),
        (log().replace("-1", "-1n0:12:12 [0] NCCL INFO Launch 8 8 mode\n"), "all-reduce"),
        ("$ ./build/alltoall_perf -c 0\n" + log("none -1", 0.875, checks=("N/A", "N/A")), "all-to-all"),
    ],
)
def test_every_format_gives_the_same_line(tmp_path, text, collective):
    (fit,) = calibrate(written(tmp_path, text)).fits
    assert (fit.collective, fit.ranks, fit.problem) == (collective, 8, None)
    assert (fit.latency_s, fit.algbw_bytes_per_s) == pytest.approx((140e-6, 100e9), rel=1e-3)


def test_json_output_of_the_tests(tmp_path):
    results = [
        {"size": s, "redop": "sum", "root": "-1", "out_of_place": {"time": seconds(s) * 1e6}} for s in SIZES
    ]
    devices = [{"rank": rank, "group": 0, "hostname": "a"} for rank in range(8)]
    run = {"args": ["build/all_reduce_perf"], "config": {"devices": devices}, "results": results}
    (fit,) = calibrate(written(tmp_path, json.dumps(run))).fits
    assert fit.busbw_bytes_per_s == pytest.approx(175e9)


def test_an_unnamed_test_is_not_guessed(tmp_path, cli):
    path = written(tmp_path, log("none -1", 0.875, checks=("N/A", "N/A")))
    assert "all-gather or all-to-all" in cli("calibrate", path).refusal
    assert cli("calibrate", path, "--collective", "AllGather", "--json").json["fits"][0]["ranks"] == 8
    assert "no nccl-tests run" in cli("calibrate", written(tmp_path, "a,b\n1,2\n")).refusal


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (log(), {"ports": 2}, ("scale-up", 8, 2, 87.5e9, 10e-6)),
        (log(), {"algorithm": "Recursive Doubling"}, ("scale-up", 8, 1, 175e9, 140e-6 / 6)),
        (log(servers=2), {}, ("scale-out", 8, 4, 175e9 / 4, 10e-6)),
        (log(servers=2), {"tier": "scale-up"}, ("scale-up", 8, 1, 175e9, 10e-6)),
        (log(factor=0.875, name="alltoall", servers=2), {}, ("scale-out", 2, 1, 50e9, 140e-6)),
    ],
)
def test_conversion_by_hand(tmp_path, text, options, expected):
    found = calibrate(written(tmp_path, text), **options).fits[0].calibration
    assert (found.tier, found.nodes, found.ports) == expected[:3]
    assert (found.bytes_per_s, found.startup_s + found.hop_s) == pytest.approx(expected[3:], rel=1e-4)


@pytest.mark.parametrize("options", [(), ("--ranks", 16)])
def test_a_shortened_list_of_ranks(cli, options):
    (fit,) = cli("calibrate", LOGS / "elided_ranks.log", "--json", *options).json["fits"]
    assert (fit["ranks"], fit["servers"]) == (16, 2)
    assert 8 * fit["calibration"]["bytes_per_s"] == pytest.approx(187.5e9, rel=1e-3)


def test_the_bus_bandwidth_shows_ranks_that_the_list_lacks(tmp_path, cli):
    path = written(tmp_path, log(factor=2 * 31 / 32, name="all_reduce"))
    assert "about 32 ranks" in cli("calibrate", path).refusal
    assert "on 16 ranks gives 1.875" in cli("calibrate", path, "--ranks", 16).refusal
    assert "give --servers" in cli("calibrate", path, "--ranks", 32, "--tier", "scale-out").out
    assert calibrate(path, ranks=32, servers=4).fits[0].calibration.ports == 8
    assert "Check the units" in cli("calibrate", written(tmp_path, log(name="all_reduce", unit=1e-9))).refusal


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (log(checks=("0", "12")), "wrong values"),
        (log(header=HEADER.replace("time", "cputime")), "leave out -C"),
        (log().replace("Rank 7 Group 0 Pid 7 on n0", "Rank 0 Group 0 Pid 7 on n1"), "MPI=1"),
    ],
)
def test_a_run_that_measured_something_else_is_not_fitted(tmp_path, text, reason):
    found = calibrate(written(tmp_path, text))
    assert not found.fits
    assert reason in found.failures[0].reason


def test_what_is_left_out_or_stands_in_is_said(tmp_path):
    with pytest.warns(UserWarning, match="line 17: the row does not fit"):
        calibrate(written(tmp_path, log()[:-42]))
    with pytest.warns(UserWarning, match="has no broadcast"):
        read_calibration(written(tmp_path, log()), "broadcast")
    with pytest.warns(UserWarning, match="slowest is used"):
        slow = log(factor=1.75 / 2, unit=0.5e-6)
        assert read_calibration(written(tmp_path, log() + slow)).bytes_per_s == pytest.approx(
            87.5e9, rel=1e-3
        )


@pytest.mark.parametrize("seed", range(5))
def test_the_line_is_the_linear_programme_s(seed):
    sizes = 2.0 ** np.arange(10)
    times = (3 + sizes) * np.random.default_rng(seed).lognormal(0, 0.3, 10)
    terms = np.column_stack([1 / times, sizes / times, np.eye(10), -np.eye(10)])
    best = linprog([0, 0] + [1] * 20, A_eq=terms, b_eq=np.ones(10)).fun
    latency, slope = fit_line(sizes, times)
    assert np.abs((latency + slope * sizes) / times - 1).sum() == pytest.approx(best)


def test_plan_reads_the_file_and_warns_outside_its_sizes(tmp_path, cli):
    assert cli("calibrate", written(tmp_path, log()), "--out", "fit.json", "--report", "fit.html").status == 0
    options = {"nodes": 8, "algorithm": "ring", "calibration": "fit.json", "cache": False}
    assert lightloom.plan("all-reduce", size=2**29, **options).time_s == pytest.approx(
        seconds(2**29), rel=1e-4
    )
    assert "outside the 1 MiB to 4 GiB" in read_calibration("fit.json").warning(1024)
    assert read_calibration("run.log").warning(2**20) is None
    with pytest.raises(InputError, match="no usable scale-out"):
        read_calibration("fit.json", tier="scale-out")


def calibrated_us(collective, size, log, **options):
    plan = lightloom.plan(collective, size=size, calibration=log, cache=False, **{"nodes": 8} | options)
    assert lightloom.check(plan).time_s == pytest.approx(plan.time_s)
    assert plan.lower_bound_s <= plan.time_s <= min(filter(None, plan.baselines.values())) * (1 + 1e-9)
    return plan.time_s * 1e6


@pytest.mark.filterwarnings("ignore:.*stands in")
def test_fewer_steps_are_not_promised_less_latency_than_one_log_measured(cli):
    cli("calibrate", LOGS / "flat_allreduce.log", "--out", "f.json")
    ring = {"algorithm": "ring", "reconfig": "0s"}
    assert calibrated_us("all-gather", "1KiB", "f.json", **ring) == pytest.approx(35.0, rel=0.005)
    assert calibrated_us("all-gather", "1MiB", "f.json", **ring) == pytest.approx(39.6, rel=0.005)
    assert calibrated_us("all-reduce", "1KiB", "f.json") == pytest.approx(35.0, rel=0.005)
    assert calibrated_us("all-reduce", "1MiB", "f.json") == pytest.approx(44.2, rel=0.005)
    assert calibrated_us("all-reduce", "1KiB", "f.json", nodes=64, **ring) == pytest.approx(35 * 9, rel=0.005)
    assert calibrated_us("all-reduce", "1KiB", "f.json", call="1us") < 10


def test_a_cluster_s_calibration_keeps_its_latency_too():
    scale_up = {"switch": "silicon-photonic", "size": 8, "calibration": str(LOGS / "flat_allreduce.log")}
    cluster = {
        "job": {"model": "mixtral-8x7b", "parallel": {"tensor": 8, "data": 8}},
        "gpus": {"count": 64},
        "scale_up": scale_up,
    }
    assert lightloom.plan("all-reduce", size="1KiB", cluster=cluster).time_s == pytest.approx(
        35e-6, rel=0.005
    )


def test_two_logs_tell_the_call_from_the_steps(cli):
    cli("calibrate", LOGS / "flat_allreduce.log", LOGS / "flat_allgather.log", "--out", "f.json")
    # What is left of 35 us after 14 hops is the call, and 126 hops follow it.
    assert calibrated_us("all-reduce", "1KiB", "f.json", nodes=64, algorithm="ring") == pytest.approx(
        91, rel=0.005
    )


@pytest.mark.parametrize(("size", "row_us"), [(8, 44.5), ("64KiB", 73.6), ("4MiB", 216.2), ("1GiB", 5886.1)])
def test_a_log_that_is_no_straight_line_is_followed(size, row_us):
    planned_us = calibrated_us("all-reduce", size, LOGS / "two_regimes.log", nodes=16, algorithm="ring")
    assert planned_us == pytest.approx(row_us, rel=1e-6)


def test_a_log_of_small_sizes_shows_no_bandwidth(tmp_path):
    lines = (LOGS / "two_regimes.log").read_text().splitlines()
    for rows in (8, 20):
        assert "too small" in calibrate(written(tmp_path, "\n".join(lines[: 23 + rows]))).fits[0].problem


def test_real_logs(data, cli):
    logs = data / "nccl-tests"
    result = cli("calibrate", *sorted(logs.glob("*.log")), "--json").json
    assert [fit["collective"] for fit in result["fits"][:2]] == ["all-reduce", "all-to-all"]
    assert [(fit["collective"], fit["ranks"]) for fit in result["fits"] if not fit["straight"]] == [
        ("all-to-all", 16)
    ]
    assert len(result["fits"]) == 19
    assert ["network error" in failure["reason"] for failure in result["failures"]] == [True, True]
    assert cli("calibrate", next(logs.glob("*network-error*"))).status == 1
    pair = calibrate(sorted(logs.glob("a100*"))).fits[0].calibration
    assert pair.message_s == pytest.approx((86.8e-6 - 34.7e-6) / 6, rel=0.02)


@pytest.mark.parametrize("half", [0, 1])
def test_half_the_sizes_predict_the_others(data, half):
    fits = [fit for fit in calibrate((data / "nccl-tests").glob("h100*.log")).fits if fit.straight]
    assert len(fits) == 16
    for fit in fits:
        sizes, times = np.array(fit.sizes_bytes), np.array(fit.times_s)
        latency, slope = fit_line(sizes[half::2], times[half::2])
        errors = np.abs((latency + slope * sizes) / times - 1)[1 - half :: 2]
        assert np.median(errors[sizes[1 - half :: 2] > 1.3e8]) < 0.1, fit.where
