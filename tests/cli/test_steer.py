import json
from pathlib import Path

import numpy as np
import pytest

from lightloom.formats.steering.history import read_history

RING = 8e12 * np.roll(np.eye(4), 1, 1)


@pytest.fixture
def steer(cli):
    np.savetxt("demand.csv", RING, delimiter=",")
    return lambda *options: cli("steer", "demand.csv", "--uplinks", 8, *options)


def write(name, text):
    Path(name).write_text(text)
    return name


def lit(answer, pod, port):
    row = answer["circuits"][port]
    return row[pod] is not None or pod in row


def test_a_ring_of_traffic_gets_its_circuits_and_then_keeps_them(steer):
    first = steer("--no-duplex", "--out", "now.json", "--json").json
    assert first["reconfigure"] and first["lower_bound"] <= first["mlu"] < first["before"]["mlu"]
    assert first["change_s"] == pytest.approx(2 + 0.025 + 5.67)
    assert all(sum(split["shares"]) == pytest.approx(1) for split in first["splits"])
    again = steer("--current", "now.json", "--json").json
    assert not again["reconfigure"] and again["changes"] == [] and again["circuits"] == first["circuits"]
    assert "Keep the present circuits" in steer("--current", "now.json").out


def test_the_changes_lead_from_the_present_circuits_to_the_new(steer):
    held = {(switch, src, (src - 1) % 4) for switch in range(8) for src in range(4)}
    rows = "".join(f"{switch};{src};{dst}\r\n" for switch, src, dst in held)
    answer = steer("--current", write("now.csv", f"Switch;From;To\r\n{rows}"), "--json").json
    for change in answer["changes"]:
        held -= {(change["switch"], *circuit) for circuit in change["remove"]}
        held |= {(change["switch"], *circuit) for circuit in change["add"]}
    assert held == {
        (j, s, t) for j, row in enumerate(answer["circuits"]) for s, t in enumerate(row) if t is not None
    }
    assert (answer["before"]["cut_off_pairs"], answer["cut_off_pairs"]) == (4, 0)


def test_traffic_leaves_a_port_that_keeps_flapping(steer):
    np.savetxt("demand.csv", RING / 20, delimiter=",")
    steer("--out", "now.json")
    flaps = "".join(f"2026-03-01 10:{minute}:00,1,5\n" for minute in range(10, 40, 2))
    history = write("events.csv", f"time,pod,port\n{flaps}")
    options = "--current", "now.json", "--history", history, "--now", "2026-03-01 10:39", "--json"
    assert lit(steer(*options, "--policy", "reactive").json, 1, 5)
    answer = steer(*options).json
    assert not lit(answer, 1, 5) and answer["at_risk"] < answer["before"]["at_risk"]


def test_a_wait_is_explained_and_a_longer_payback_ends_it(steer):
    np.savetxt("demand.csv", RING / 1000, delimiter=",")
    risk = "--risk", write("risk.csv", "pod,port,risk\n2,3,0.05\n"), "--json"
    wait, act = steer(*risk).json, steer(*risk, "--payback", "2 h").json
    assert lit(wait, 2, 3) and not lit(act, 2, 3)
    # One failure in 20 intervals stalls the job for NCCL's 4.3 s.
    assert wait["outlook"] == pytest.approx({"traffic_s": 0, "risk_s": 0.215, "stall_s": 9.325}, abs=0.01)
    assert all("stall" in each["reason"] and "pays back in 43." in each["reason"] for each in (wait, act))
    assert "is no time" in steer("--payback", "0 s").refusal


def test_it_reads_what_triage_writes(cli, steer):
    noise = np.random.default_rng(0).normal(0, 0.01, (100, 3))
    rises = {"pod2/port3": 0.03, "pod0/port0": 0, "spine-7": 0}
    rows = [
        f"{3600 * hour},{name},{40 + rise * hour + noise[hour, i]:.3f}\n"
        for hour in range(100)
        for i, (name, rise) in enumerate(rises.items())
    ]
    write(
        "risk.json",
        cli("triage", write("optics.csv", "time (s),module,bias (mA)\n" + "".join(rows)), "--json").out,
    )
    answer = steer("--risk", "risk.json", "--json").json
    assert not lit(answer, 2, 3) and lit(answer, 0, 0)
    assert "spine-7" in " ".join(answer["notes"])


def test_the_guard_doubts_a_risk_with_a_wide_interval(steer):
    def answer(interval):
        content = {"modules": [{"id": "2:3", "risk": 0.8, "risk_interval": interval}]}
        return steer("--risk", write("risk.json", json.dumps(content)), "--json").json

    assert lit(answer([0, 1]), 2, 3) and not lit(answer([0.7, 0.9]), 2, 3)


def test_percentages_and_chances_agree(steer):
    tables = ("pod,port,risk\n2,3,0.6\n", "Module;Risk\nPod 2 / Port 3;60 %\n", "id,risk_pct\np2-u3,60\n")
    answers = [steer("--risk", write("risk.csv", table), "--json").json for table in tables]
    assert answers[0] == answers[1] == answers[2] and not lit(answers[0], 2, 3)


def test_earlier_traffic_tempers_one_odd_matrix(cli, steer):
    np.savetxt("past.txt", np.tile(RING.ravel() / 2, (30, 1)))
    assert steer("--traffic", "past.txt", "--json").json["mlu"] < 0.99 * steer("--json").json["mlu"]


def test_events_become_intervals(tmp_path):
    (tmp_path / "log.csv").write_text(
        "time_s,id,event\n10,0/1,DOWN\n130,0/1,up\n135,1/0,flap\n200,1/1,down\n"
    )
    record = read_history(tmp_path / "log.csv").record(60.0)
    assert np.argwhere(record.failed).tolist() == [[0, 1, 0], [2, 0, 1], [3, 1, 1]]
    assert np.argwhere(record.down).tolist() == [[1, 1, 0], [2, 1, 0], [4, 1, 1]]


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--risk", "pod,port,risk\n9,0,0.5\n", "names the pod '9'"),
        ("--risk", "pod,port,risk\n0,0,50\n", "line 2"),
        ("--risk", '{"modules": [{"id": "Ethernet0", "risk": 0.5}]}', "Name uplinks like"),
        ("--risk", '{"modules": 3}', "triage --json"),
        ("--history", "time (h),pod,port,event\n1,0,0,sideways\n", "down, up or flap"),
        ("--history", "time,pod,port\n1,0,0\n", "no unit"),
        ("--history", "time (s),pod,port\n1,0,0\n", "--now '1 s'"),
        ("--history", "time,pod,port\n2999-01-01,0,0\n", "from now"),
        ("--history", "time,pod,port,what\n2020-01-01,0,0,down\n", "Name the column 'event'"),
        ("--risk", "pod,port,risk,state\n0,0,0.1,down\n", "a risk of 1"),
        ("--risk", "pod,port,risk\nrack1,0,0.1\n", "names the pod 'rack1'"),
        ("--current", "switch,src,dst\n0,east,west\n", "names the pod 'east'"),
        ("--traffic", "time (h),src,dst,bytes\n0,0,1,5\n1,0,1,5\n", "1 h apart"),
        ("--history", "time_s,colour\n1,red\n", "pod and port"),
        ("--current", '{"circuits": [[1, 2, 1, 0]]}', "pod 2 cannot send to 1"),
        ("--current", '{"circuits": [[1, 0]]}', "4 pods"),
        ("--current", "switch,src,dst\n0,0,1\n0,0,2\n", "one pod on each switch"),
        ("--traffic", "1 2 3 4 5 6 7\n1 2 3 4 5 6 7\n", "n x n numbers"),
        ("--weights", "not an archive", "lightloom train"),
    ],
)
def test_bad_files_are_refused_in_one_line(steer, option, content, message):
    assert message in steer(option, write("input.txt", content)).refusal


def test_an_interval_shorter_than_a_change_is_refused(steer):
    assert "Give a longer one" in steer("--switch", "robotic").refusal


def test_traffic_that_no_circuits_can_carry_fails_the_command(cli):
    np.save("all.npy", np.ones((6, 6)))
    outcome = cli("steer", "all.npy", "--uplinks", 1, "--no-duplex")
    assert outcome.status == 1 and "18 pairs" in outcome.err


def test_a_switch_with_too_few_ports_is_flagged(cli):
    np.save("wide.npy", np.ones((17, 17)))
    assert "16 ports, too few for 17 pods" in cli("steer", "wide.npy", "--switch", "plzt").out
    assert "too few" not in cli("steer", "wide.npy").out


def test_a_cluster_file_gives_the_hardware(cli, steer):
    job = "job: {model: llama-3.1-8b, parallel: {tensor: 8}}\ngpus: {count: 256}\n"
    tier = "scale_out: {pod: 64, uplinks: 8, bandwidth: 800 Gb/s, switch: %s}\n"
    cluster = "--cluster", write("c.yaml", job + tier % "silicon-photonic"), "--json"
    by_options = steer("--bandwidth", "800 Gb/s", "--switch", "silicon-photonic", "--json").json
    assert cli("steer", "demand.csv", *cluster).json == by_options != steer("--json").json
    assert cli("steer", "demand.csv", *cluster, "--uplinks", 6).json["uplinks"] == 6
    some = cli("steer", write("some.csv", "src,dst,bytes\npod0,pod2,5e12\n"), *cluster).json
    assert some["pod_names"] == ["pod0", "pod1", "pod2", "pod3"]
    assert "the cluster has 4" in cli("steer", write("ab.csv", "src,dst,bytes\na,b,1\n"), *cluster).refusal
    assert "no optical switch" in steer("--cluster", write("e.yaml", job + tier % "fat-tree")).refusal
