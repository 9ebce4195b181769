"""Files as release 0.1.0 wrote them. They must open in every later release, so never write them again."""

import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent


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
