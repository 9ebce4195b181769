import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

RING = ["all-reduce", "--size", "8MB", "--nodes", 8, "--algorithm", "ring", "--bandwidth", "1GB/s"]


@pytest.mark.parametrize(("fabric", "hops"), [("one-way-ring", 1), ("switch", 2), ("fat-tree:2x2x2", 6)])
def test_a_ring_all_reduce_takes_its_closed_form(cli, fabric, hops):
    result = cli("simulate", *RING, "--fabric", fabric, "--routing", "destination", "--json").json
    assert result["time_s"] == pytest.approx(14 * (1e-3 + 5e-7 * (1 + hops)))
    assert sum(result["critical"].values()) == pytest.approx(result["time_s"])
    assert (result["flows"], result["links"][0]["bytes"]) == (112, pytest.approx(14e6))


def test_a_time_out_is_stated_and_fails(cli):
    Path("events.csv").write_text("Outage\n\nTime (ms);Event;Link\n2,5;DOWN;Host3\n")
    done = cli(
        "simulate",
        *RING,
        "--fabric",
        "switch",
        "--events",
        "events.csv",
        "--report",
        "r.html",
        "--trace",
        "t",
    )
    assert done.status == 1
    assert "At 2.5 ms: down Host3." in done.out
    assert "host2 to host3 had no path for 30.06 s" in done.err
    assert "outage" in Path("r.html").read_text()


def test_a_plan_that_was_tampered_with_is_not_run(cli):
    cli("plan", *RING, "--out", "plan.json")
    assert "this run is +0.00%" in cli("simulate", "plan.json").out
    assert "does not apply" in cli("simulate", "plan.json", "--nodes", 4).refusal
    edited = json.loads(Path("plan.json").read_text())
    edited["circuits"][0][0] = edited["circuits"][0][1]
    Path("plan.json").write_text(json.dumps(edited))
    assert cli("simulate", "plan.json").status == 1


def test_an_msccl_file_runs_on_a_torus(cli, data):
    smallest = min((data / "msccl").rglob("*.xml"), key=lambda path: path.stat().st_size)
    small, large = (
        cli("simulate", smallest, "--size", size, "--fabric", "torus", "--json").json for size in ("1M", "4M")
    )
    assert large["critical"]["transfer_s"] == pytest.approx(4 * small["critical"]["transfer_s"], rel=0.1)


def test_the_trace_nests_and_names_stay_text(cli):
    Path("net.csv").write_text("src,dst\n" + "".join(f"gpu{i},</script><b>\n" for i in range(8)))
    files = ["--report", "r.html", "--trace", "t.json", "--event", "1ms degrade gpu2 30%"]
    result = cli("simulate", *RING, "--fabric", "net.csv", *files, "--json").json
    assert "</script><b>" not in Path("r.html").read_text()
    events, threads = json.loads(Path("t.json").read_text())["traceEvents"], defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        threads[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert {event["ph"] for event in events} == {"M", "X", "C", "i"}
    assert max(spans[-1][1] for spans in threads.values()) == pytest.approx(1e6 * result["time_s"])
    assert all(a[1] <= b[0] + 1e-6 for spans in threads.values() for a, b in pairwise(spans))


def test_a_trace_that_cannot_be_written_is_refused_before_the_work(cli):
    assert "absent" in cli("simulate", "no-such-collective", "--trace", "absent/t.json").refusal


@pytest.mark.parametrize("fabric", ["torus", "ring"])
def test_routes_far_over_the_limit_are_refused_before_the_flows_are_built(cli, monkeypatch, fabric):
    monkeypatch.delattr("lightloom.study.simulate.api.schedule_traffic")
    line = ["simulate", "all-to-all", "--size", "64MiB", "--nodes", 4096, "--fabric", fabric]
    assert "over the limit of 100 million" in cli(*line).refusal
