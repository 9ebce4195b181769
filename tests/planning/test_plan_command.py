import json
from functools import partial

import numpy as np
import pytest

import lightloom
from lightloom.planning import store

SMALL = ("plan", "all-reduce", "--size", "64MiB", "--nodes", "8")


def test_a_plan_file_is_checked_and_continued(cli, tmp_path):
    summary = cli(*SMALL, "--algorithm", "ring", "--out", "plan.json", "--report", "plan.html", "--json").json
    assert summary["time_s"] == pytest.approx(14 * (1e-6 + 2**23 / 2e11))
    assert cli("check", "plan.json", "--json").json["chunks_replayed"]
    assert "u+1" in (tmp_path / "plan.html").read_text()
    after = cli(*SMALL, "--holding", "plan.json", "--reconfig", "1s", "--json").json
    assert after["circuits"][after["holding"][0]] == [1, 2, 3, 4, 5, 6, 7, 0]
    assert not after["retunes"]
    tampered = json.loads((tmp_path / "plan.json").read_text()) | {"time_s": 1e-9}
    (tmp_path / "plan.json").write_text(json.dumps(tampered))
    assert cli("check", "plan.json").status == 1


def test_steps_come_from_files(cli, tmp_path):
    steps = [{"id": 0, "chunksize": 1, "demand": [[0, 1, 1e6], [2, 3, 1e6]]}]
    (tmp_path / "steps.json").write_text(
        json.dumps({"schema": "collective_pattern/v1", "n": 4, "steps": steps})
    )
    assert cli("plan", "--steps", "steps.json", "--json").json["time_s"] == pytest.approx(1e-6 + 1e6 / 2e11)
    (tmp_path / "demand.csv").write_text("0,9e8,1e8\n1e8,0,9e8\n9e8,1e8,0\n")
    plan = cli("plan", "--steps", "demand.csv", "--ports", "1", "--json").json
    assert lightloom.check(plan).time_s == pytest.approx(1e9 / 1e11 + 1e-5 + 2e-6)


@pytest.mark.parametrize(
    ("arguments", "repair"),
    [
        (("--reconfig", "10"), "has no unit"),
        (("--bandwidth", "400 Gb"), "400 Gb/s"),
        (("--size", "5 EB"), "64 MiB"),
        (("--size", "1e30"), "16 TiB"),
        (("--nodes", "1000000000"), "4,096"),
        (("--ports", "0"), "from 1"),
        (("--method", "harvst"), "Did you mean 'harvest'"),
        (("--algorithm", "swnig"), "Did you mean 'swing'"),
        (("--switch", "plzt", "--nodes", "64"), "16 ports"),
        (("--failed-ports", "3-0"), "3:0"),
        (("--failed-nodes", "8"), "0 to 7"),
        (("--method", "exact", "--nodes", "64"), "12 nodes"),
        (("--method", "every-step", "--algorithm", "direct"), "a port for each peer"),
        (("--out", "missing/plan.json"), "Choose another path"),
        (("--steps", "x.json"), "either"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, repair):
    assert repair in cli(*SMALL, *arguments).refusal


def test_slow_plans_come_back_whole_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTLOOM_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "SLOW_S", 0)
    options = {"size": "1 MiB", "nodes": 9, "reconfig": "1 us", "failed_ports": [(2, 0)]}
    first = lightloom.plan("all-to-all", **options)
    (entry,) = (tmp_path / "plans").iterdir()
    written = entry.stat().st_ino
    again = lightloom.plan("all-to-all", **options)
    assert entry.stat().st_ino == written
    assert again.to_dict() == first.to_dict()
    lightloom.replay(again.schedule)
    assert lightloom.plan("all-to-all", **options | {"hop": "1 us"}).time_s > first.time_s
    entry.write_bytes(entry.read_bytes()[:100])
    assert lightloom.plan("all-to-all", **options).to_dict() == first.to_dict()
    kept = entry.read_bytes()
    entry.write_bytes(kept.replace(np.float64(first.time_s).tobytes()[::-1], bytes(8)))
    assert entry.read_bytes() != kept
    assert lightloom.plan("all-to-all", **options).to_dict() == first.to_dict()


def test_figures_are_computed_once_for_each_request(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTLOOM_CACHE", str(tmp_path))
    asked = []

    def thirds(count):
        asked.append(count)
        return np.arange(count) / 3

    for count in (4, 5, 4):
        assert store.remembered_figures(partial(thirds, count)).tolist() == [n / 3 for n in range(count)]
    assert asked == [4, 5]
