import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml

from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.real.api import run_on_target
from lightloom.devices import lab_shell
from lightloom.devices.lab_rank import JobError, Ring
from tests.targets.small_site import alive, checks_of, descendants, journals

SMALL = {
    "fabric": {"hosts": 2, "leaves": 2, "spines": 2},
    "roce": {"routing": {"bfd": "1200 ms"}},
    "workload": {"size": "64 KiB", "compute": "20 ms"},
    "steady_state": {"tolerance": 100},  # the tests share their machine
}
BLACK_HOLE = {"kind": "silent-drop", "select": ["leaf0", "spine0"], "at": "0 s", "for": "2 min", "loss": 1}


@pytest.fixture(scope="module")
def lab():
    if obstacle := lab_shell.lab_obstacle():
        pytest.skip(obstacle)


def written(folder, **content):
    (folder / "lab.yaml").write_text(yaml.safe_dump(SMALL | content))
    return folder / "lab.yaml"


def outside():
    return socket.if_nameindex(), list(Path("/run").glob("netns/*")), list(Path("/run").glob("frr/*"))


def test_spine_failures_are_survived(lab, brisk, cli, tmp_path):
    """One spine goes dark and one mute, while a host's port flaps. Only BFD can notice the mute one."""
    span = {"at": "0.5 s", "for": "4.5 s"}
    faults = [
        {"kind": "spine-power-cycle", "select": "spine0", **span},
        {"kind": "spine-power-cycle", "select": "spine1", "carrier": True, **span},
        {"kind": "link-flap", "select": "host-port", "at": "0 s", "for": "0.4 s", "every": "0.2 s"},
    ]
    path = written(
        tmp_path,
        fabric=SMALL["fabric"] | {"spines": 3},
        roce=SMALL["roce"] | {"nic": {"ports": 2}},
        faults=faults,
        probes={"stall": "60 s", "reroute": "4 s", "tcp_drops": 0},
    )
    before, others = outside(), descendants(os.getpid())
    outcome = cli("chaos", "run", path, "--target", "lab", "--json", "--junit", "junit.xml")
    assert outcome.json["status"] == "passed", outcome.out
    assert checks_of(outcome)["reroute"]["measured"] > 0.5  # no flow left the mute spine before BFD expired
    assert 'failures="0" errors="0" skipped="0"' in (tmp_path / "junit.xml").read_text()
    assert (outside(), journals(), descendants(os.getpid()) - others) == (before, [], set())


def test_a_transit_only_black_hole_is_caught(lab, brisk, cli, tmp_path):
    """BFD stays up, and TCP must not find another path by itself."""
    path = written(tmp_path, faults=[BLACK_HOLE], probes={"stall": "2.5 s", "reroute": "2 s", "tcp_drops": 0})
    outcome = cli("chaos", "run", path, "--target", "lab", "--json")
    checks = checks_of(outcome)
    assert outcome.status == 1
    assert [name for name, check in checks.items() if check["status"] == "failed"] == [
        "stall",
        "reroute",
        "aborts",
    ]
    assert checks["tcp_drops"]["status"] == "not run"
    assert checks["left_changed"]["passed"] and checks["steady_after"]["passed"]


@pytest.mark.parametrize(("moment", "with_guard"), [('"processes"', False), ('"lab"', True)])
def test_sigkill_leaves_nothing(lab, cli, tmp_path, moment, with_guard):
    """While the lab is built, and in mid fault. With its guard killed too, only `recover` can end it."""
    path = written(tmp_path, faults=[BLACK_HOLE], probes={"stall": "2 min"}, roce={})
    before, deadline = outside(), time.monotonic() + 180
    code = "from lightloom.cli.app import main; main()"
    with subprocess.Popen([sys.executable, "-c", code, "chaos", "run", path, "--target", "lab"]) as run:
        try:
            while not (any(moment in j.read_text() for j in journals()) and len(descendants(run.pid)) > 4):
                assert run.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            started = descendants(run.pid)
            if with_guard:
                guard = json.loads(journals()[0].read_text().splitlines()[0])["record"]["group"]
                assert guard in alive(started)
                os.kill(guard, signal.SIGKILL)
        finally:
            run.kill()
    assert all(check["passed"] for check in checks_of(cli("chaos", "recover", "--json")).values())
    assert (alive(started), journals(), outside()) == ([], [], before)


@pytest.mark.parametrize(
    "name", ["pause-storm", "pfc-deadlock", "attenuation", "silent-corruption", "storage-path"]
)
def test_a_fault_that_the_lab_lacks_is_not_run(cli, name):
    outcome = cli("chaos", "run", name, "--target", "lab", "--json")
    verdict = outcome.failure
    assert "did not run" in outcome.err
    assert cli("chaos", "run", name, "--target", "lab", "--dry-run").status == 0
    assert {check["status"] for check in verdict["checks"]} == {"not run"}
    assert "the lab has no" in verdict["notes"][0]


def test_a_large_fabric_is_cut_down_around_its_fault():
    fault = {"kind": "bit-errors", "select": ["leaf7", "spine5"], "every": "1 min", "ber": 0.01}
    seen = run_on_target(read_experiment({"faults": [fault]}), "lab", apply=False).observed
    assert seen.events[0].text == "would drop 100% of packets at spine5:eth7"
    assert "8 of the 64 hosts, 4 of the 8 leaves and 4 of the 8 spines" in seen.notes[0]


def test_too_many_devices_are_refused(cli, tmp_path):
    path = written(
        tmp_path, fabric={}, faults=[{"kind": "link-flap", "select": {"ends": "spine0", "count": "all"}}]
    )
    assert (
        "targets.lab.leaves: is 4, and the lab needs 8"
        in cli("chaos", "run", path, "--target", "lab").refusal
    )


def test_missing_tools_are_named(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(lab_shell, "_PATH", str(tmp_path))
    assert "apt-get install frr iproute2" in cli("chaos", "run", "link-flap", "--target", "lab").refusal


@pytest.fixture
def rings():
    """Three ranks, each joined to the next by two connections."""
    pairs = [[socket.socketpair() for _ in range(2)] for _ in range(3)]
    links = [link for own in pairs for pair in own for link in pair]
    for link in links:
        link.setblocking(False)
    yield [Ring(r, 3, [p[0] for p in pairs[r]], [p[1] for p in pairs[r - 1]], 60.0) for r in range(3)]
    for link in links:
        link.close()


@pytest.mark.parametrize("length", [4, 300_001])
def test_the_ring_sums(rings, length):
    vectors = np.random.default_rng(1).integers(2**40, size=(3, length))
    expected = vectors.sum(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Ring.all_reduce, rings, vectors))
    assert (vectors == expected).all()


def test_one_wrong_value_fails_the_job(rings):
    bases = np.tile(np.arange(100), (3, 1))
    bases[2, 17] += 1
    with ThreadPoolExecutor(3) as pool, pytest.raises(JobError, match="1 sums"):
        list(pool.map(Ring.iterate, rings, bases, [5] * 3))
