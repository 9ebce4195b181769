import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import pyarrow.parquet
import pytest
import yaml
from distributed import Client, LocalCluster

import lightloom
from lightloom.base.cache import cache_folder
from lightloom.report.study.sweep import write_table

CLUSTER = {
    "job": {"model": "llama-3.1-70b", "parallel": {"tensor": 8, "pipeline": 4, "data": 4}},
    "gpus": {"count": 128},
    "scale_out": {"pod": 32},
    "runs": 4,
    "days": 5,
}
GRID = {
    "scale_out.switch": ["mems", "fat-tree"],
    "scale_out.uplinks": [8, 32],
    "policy": ["reactive", "predictive"],
}


@pytest.fixture(scope="module")
def kernels():
    """The cache of compiled kernels, once the main job has filled it."""
    lightloom.run(CLUSTER | {"scale_out": {"pod": 32, "switch": "mems"}})
    return cache_folder() / "kernels"


@pytest.fixture
def points(kernels, tmp_path, monkeypatch):
    """An empty folder of finished points."""
    (cache := tmp_path / "cache").mkdir()
    (cache / "kernels").symlink_to(kernels)
    monkeypatch.setenv("LIGHTLOOM_CACHE", str(cache))
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(CLUSTER))
    return cache / "points"


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_points_are_the_main_jobs_and_the_front_is_unbeaten(points):
    found = lightloom.sweep(CLUSTER, GRID, workers=2)
    last = lightloom.run(CLUSTER | {"scale_out": {"pod": 32, "switch": "fat-tree", "uplinks": 32}}).design
    assert found.points[-1].iterations_per_s == last.iterations_per_s("predictive")
    assert found.points[-1].usd_per_million_tokens == pytest.approx(last.usd_per_million_tokens("predictive"))
    losses = [
        (1 / p.tokens_per_s, p.usd_per_million_tokens, p.network_cost_usd, p.power_w) for p in found.points
    ]
    for point, own in zip(found.points, losses, strict=True):
        ratios = [[a / b for a, b in zip(other, own, strict=True)] for other in losses]
        assert not point.pareto or not any(max(each) <= 1 and min(each) < 0.95 for each in ratios)
        assert point.pareto or any(max(each) < 1.05 and min(each) < 0.999 for each in ratios)
    influences = {one.key: one for one in found.influences}
    assert influences["policy"].network_cost == 0 < influences["scale_out.uplinks"].network_cost
    again = lightloom.sweep(CLUSTER, GRID)
    assert (found.resumed, again.resumed, again.points) == (0, 4, found.points)


def test_a_difference_within_the_noise_is_a_tie(points):
    delays = lightloom.sweep(CLUSTER, {"scale_out.startup": ["10 us", "11 us", "500 ms"]}, workers=1).points
    assert delays[0].tokens_per_s > delays[1].tokens_per_s
    assert [(point.pareto, point.tie) for point in delays] == [(True, True), (True, True), (False, False)]


def test_tables_hold_every_point_and_keep_text_as_text(points, cli, tmp_path):
    vary = ("--vary", "gpus.count=128,256", "--vary", "job.parallel.data=4,8", "--workers", 1)
    assert (
        "2 of the designs were left out" in cli("sweep", "cluster.yaml", *vary, "--out", "points.parquet").out
    )
    table = pyarrow.parquet.read_table(tmp_path / "points.parquet").to_pydict()
    assert [speed is not None for speed in table["tokens_per_s"]] == [True, False, False, True]
    found = lightloom.sweep(CLUSTER, {"gpus.count,job.parallel.data": [(128, 4), (256, 8)]})
    assert [point.tokens_per_s for point in found.points] == table["tokens_per_s"][::3]
    write_table(
        replace(found, points=[replace(found.points[0], settings={"job.model": "=1+1"})]), "points.csv"
    )
    (row,) = csv.DictReader((tmp_path / "points.csv").read_text().splitlines())
    assert (row["job.model"], float(row["goodput"])) == ("'=1+1", table["goodput"][0])


def test_a_damaged_point_is_run_again_and_a_table_is_replaced(points, cli):
    for name in "points.csv", "points.parquet":
        line = ["sweep", "cluster.yaml", "--vary", "runs=2,3", "--workers", 1, "--out", name, "--json"]
        first = cli(*line).json
        entry = min(points.iterdir())
        entry.write_bytes(entry.read_bytes().replace(b'"iteration_s": ', b'"iteration_s": 9'))
        again = cli(*line).json
        assert (again["resumed"], again["points"]) == (1, first["points"])


def test_an_edited_input_file_is_not_resumed(points, tmp_path):
    config = {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "vocab_size": 32000,
    }
    speeds = []
    for layers in (32, 128):
        (tmp_path / "config.json").write_text(str(config | {"num_hidden_layers": layers}).replace("'", '"'))
        speeds += [
            p.speed for p in lightloom.sweep(tmp_path / "cluster.yaml", {"job.model": ["config.json"]}).points
        ]
    assert speeds[0] > 2 * speeds[1]


@pytest.mark.parametrize(
    ("arguments", "repair"),
    [
        ((), "nothing is varied"),
        (("--vary", "runs"), "ports=2,4,8"),
        (("--vary", "scale_up.prots=2,4"), "Did you mean 'ports'"),
        (("--vary", "scale_out.switch=mems,mmes"), "Did you mean 'mems'"),
        (("--vary", "policy=psychic"), "reactive"),
        (("--vary", "runs,days=2,3"), "2 values at a time"),
        (("--vary", "runs=2", "--out", "points.xlsx"), ".csv or .parquet"),
    ],
)
def test_bad_input_gets_one_line(points, cli, arguments, repair):
    assert repair in cli("sweep", "cluster.yaml", *arguments).refusal


def test_a_dask_cluster_agrees_and_survives_a_killed_worker_and_client(points, tmp_path):
    vary = {"days": list(range(300, 312)), "runs": [50]}
    local = lightloom.sweep(CLUSTER, vary, workers=1)
    for point in points.iterdir():
        point.unlink()
    with ExitStack() as stack:
        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        cluster = stack.enter_context(LocalCluster(**options))
        worker_ids = list(stack.enter_context(Client(cluster)).run(os.getpid).values())
        options = [f"--vary={key}={values}" for key, values in vary.items()]
        command = ["sweep", "cluster.yaml", *options, "--scheduler", cluster.scheduler_address]
        with subprocess.Popen([sys.executable, "-m", "lightloom", *command], cwd=tmp_path) as client:
            wait_until(lambda: any(points.glob("*.json")))
            os.kill(worker_ids[0], signal.SIGKILL)
            wait_until(lambda: len(list(points.glob("*.json"))) >= 3)
            client.kill()
        finished = len(list(points.glob("*.json")))
        resumed = lightloom.sweep(tmp_path / "cluster.yaml", vary, scheduler=cluster.scheduler_address)
    assert resumed.resumed >= finished
    assert resumed.points == local.points
