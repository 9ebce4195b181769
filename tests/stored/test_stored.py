"""A file of every stored format and version. They must open in every later release, so never rewrite them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import lightloom

HERE = Path(__file__).parent
MANUAL = dict(page.split("\n", 1) for page in (HERE / "manual-1.txt").read_text().split("\n## ")[1:])


@pytest.mark.parametrize("page", MANUAL)
def test_the_released_manuals_examples_run(cli, page):
    names = {"__name__": "example"}
    blocks = re.findall(r"```python\n(.*?)```", MANUAL[page], re.DOTALL)
    assert blocks
    for block in blocks:
        exec(compile(block, page, "exec"), names)


def test_a_plan_is_checked_played_and_continued(cli):
    path = HERE / "plan-1.json"
    time_s = json.loads(path.read_text())["time_s"]
    assert cli("check", path, "--json").json["time_s"] == pytest.approx(time_s)
    played = cli("simulate", path, "--sync", "barrier", "--sharing", "bytes", "--json").json
    assert played["time_s"] == pytest.approx(time_s, rel=0.01)
    assert None not in cli("plan", "--steps", path, "--holding", path, "--json").json["holding"]


def test_a_calibration_gives_the_time_that_it_was_fitted_to(cli):
    options = ("--size", "1GiB", "--nodes", 8, "--algorithm", "ring", "--json")
    plan = cli("plan", "all-reduce", "--calibration", HERE / "calibration-1.json", *options).json
    assert plan["time_s"] == pytest.approx(30e-6 + 2**30 * 1.75 / 2e11, rel=0.01)


def test_circuits_and_risks_steer(cli):
    Path("demand.csv").write_text("0,5e9,1e9\n1e9,0,5e9\n5e9,1e9,0\n")
    command = ("steer", "demand.csv", "--current", HERE / "steer-1.json", "--json")
    calm, warned = cli(*command).json, cli(*command, "--risk", HERE / "triage-1.json").json
    assert (calm["reconfigure"], warned["reconfigure"]) == (False, True)


def test_named_circuits_are_matched_by_name(cli):
    Path("demand.csv").write_text("src,dst,bytes\nWest,north,1e11\nnorth,east,5e11\neast,west,5e11\n")
    stored = json.loads((HERE / "steer-2.json").read_text())
    found = cli("steer", "demand.csv", "--current", HERE / "steer-2.json", "--json").json
    assert found["circuits"] == stored["circuits"]
    assert found["before"]["mlu"] == pytest.approx(stored["mlu"], rel=0.02)


def test_a_cluster_keeps_its_meaning(cli):
    found = cli("run", HERE / "cluster-1.yaml", "--json").json
    assert (found["gpus"], found["parameters"], found["tokens_per_iteration"]) == (
        32,
        46_702_792_704,
        64 * 2048,
    )
    assert (found["recompute"], found["spare_servers"], found["days"], found["runs"]) == (
        "selective",
        1,
        7,
        3,
    )
    assert found["fabrics"]["design"]["breakdown"]["compute_s"] == pytest.approx(2)
    assert found["iteration_s"] == pytest.approx(2.216, rel=0.1)


def test_an_experiment_gives_its_verdict(cli):
    verdict = cli("chaos", "run", HERE / "experiment-1.yaml", "--json").json
    limits = {check["name"]: check["limit"] for check in verdict["checks"]}
    assert verdict["status"] == "passed"
    assert limits.items() >= {"stall": 5, "throughput": 0.9, "tcp_drops": 0, "alert_lead": 0}.items()


def test_a_journal_is_rolled_back(cli, tmp_path, monkeypatch):
    """It was cut off with spine0's outlet off. Its folder and its boot's id have been made anonymous."""
    monkeypatch.setenv("LIGHTLOOM_STATE", str(tmp_path))
    (tmp_path / "journals").mkdir()
    journal = tmp_path / "journals" / "devices.jsonl"
    for path, text in [
        (journal, (HERE / "journal-1.jsonl").read_text().replace("/srv/site", str(tmp_path))),
        (tmp_path / "restore", '#!/bin/sh\nrm "$1.off"\n'),
        (tmp_path / "check", '#!/bin/sh\ntest ! -e "$1.off"\n'),
        (tmp_path / "spine0.off", ""),
    ]:
        path.write_text(text)
        path.chmod(0o700)
    assert cli("chaos", "recover").status == 0
    assert not journal.exists() and not (tmp_path / "spine0.off").exists()


def test_weights_load_whole_and_steer():
    path = HERE / "weights-1.npz"
    with np.load(path) as stored:
        loaded = lightloom.load_agents(path).weights
        assert all(np.array_equal(loaded[name], stored[name]) for name in stored if name != "about.json")
    assert lightloom.steer(5e9 * (1 - np.eye(3)), uplinks=4, weights=path).to_dict()["policy"] == "agents"
