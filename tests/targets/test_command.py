import os
import signal
import subprocess
import sys
import time

import pytest

from lightloom.devices import programs
from lightloom.devices.journal import Journal
from tests.targets.small_site import (
    POWER_CYCLE,
    PULL,
    checks_of,
    command_section,
    descendants,
    journals,
    script,
    write_experiment,
)

LONG = POWER_CYCLE | {"for": "2 min"}
ROW = "1048576 262144 float sum -1 52.31 20.05 35.08 {} 51.90 20.20 35.36 0"


@pytest.fixture
def section(tmp_path):
    return command_section(tmp_path)


@pytest.fixture
def run(cli, tmp_path, section, brisk, monkeypatch):
    monkeypatch.setattr(programs, "_LATE_S", 0.05)

    def run(fault=POWER_CYCLE, options=("--apply",), **top):
        path, others = write_experiment(tmp_path, "command", section, fault, **top), descendants(os.getpid())
        outcome = cli("chaos", "run", path, "--target", "command", "--json", *options)
        assert descendants(os.getpid()) <= others
        return outcome

    return run


def log(folder):
    return (folder / "log").read_text().splitlines() if (folder / "log").exists() else []


def restored(folder):
    return not [*folder.glob("*.off"), *journals()]


def test_a_dry_run_starts_no_program(run, tmp_path):
    for name in ("check", "job"):
        script(tmp_path, name, "echo ran >>log")
    assert run(options=()).failure["events"][0]["text"] == "would run `./cut spine0`"
    assert log(tmp_path) == []


def test_arguments_reach_the_program_as_they_are(run, section, tmp_path):
    section["actions"]["spine-power-cycle"]["inject"] += ["$(touch x); *", '{"PowerState": "Off"}', 3]
    assert run().json["status"] == "passed"
    assert log(tmp_path) == ['cut spine0 $(touch x); * {"PowerState": "Off"} 3', "restore spine0"]
    assert restored(tmp_path)


def test_a_ramp_rises_in_steps_and_is_undone_once(run, section, tmp_path):
    action = section["actions"]["attenuation"] = section["actions"].pop("spine-power-cycle")
    action["inject"] += ["{port}", "{db}"]
    run(PULL | {"kind": "attenuation", "by": 5, "ramp": "20 ms"})
    assert log(tmp_path) == [
        *(f"cut spine0 Ethernet1/1 {step / 2:g}" for step in range(1, 11)),
        "restore spine0",
    ]


def test_a_fault_with_no_programs_is_not_run(run, tmp_path):
    assert run(PULL).failure["status"] == "not run" and log(tmp_path) == []


@pytest.mark.parametrize(
    ("job", "top", "why"),
    [
        ("test ! -e spine0.off", {}, "exited with status 1"),
        (f"test ! -e spine0.off || echo '{ROW.format(12)}'", {}, "wrong values"),
        (
            "for i in $(seq 3000); do test -e spine0.off || break; sleep 0.02; done",
            {"probes": {"stall": "1 s"}},
            "stopped for over 1 s",
        ),
    ],
)
def test_the_first_breach_aborts(run, tmp_path, job, top, why):
    script(tmp_path, "job", job)
    outcome = run(LONG, **top)
    assert outcome.status == 1 and why in checks_of(outcome)["aborts"]["why"]
    assert restored(tmp_path)


def test_a_job_that_is_not_steady_gets_no_fault(run, tmp_path):
    assert checks_of(run(steady_state={"iteration": "1 ms"}))["steady_before"]["status"] == "failed"
    script(tmp_path, "job", "exit 3")
    assert "status 3" in checks_of(run())["steady_before"]["why"]
    assert log(tmp_path) == []


def test_each_row_of_an_endless_nccl_test_is_an_iteration(run, section, tmp_path):
    rows = f"for i in $(seq 6000); do echo '# noise'; echo '{ROW.format(0)}'; sleep 0.02; done"
    section["workload"] = {"run": [script(tmp_path, "job", rows)], "endless": True}
    assert run().json["status"] == "passed"


def test_an_injector_that_hangs_is_ended_with_its_children(run, section, tmp_path):
    script(tmp_path, "cut", "touch spine0.off; sleep 60 & echo $! >child; wait")
    section["timeout"] = "2 s"
    assert "did not end within 2 s" in checks_of(run())["aborts"]["why"]
    child = f"/proc/{(tmp_path / 'child').read_text().strip()}/cmdline"
    assert restored(tmp_path) and b"sleep" not in subprocess.run(["cat", child], capture_output=True).stdout


def test_an_undo_that_does_nothing_is_found_out(run, tmp_path):
    script(tmp_path, "restore", "true")
    assert checks_of(run(rollback={"within": "50 ms"}))["left_changed"]["measured"] == 1
    assert len(journals()) == 1


def test_a_device_that_is_off_already_is_left_so(run, tmp_path):
    (tmp_path / "spine0.off").touch()
    assert "before any fault" in run().err and log(tmp_path) == []


def test_a_variable_reaches_the_program_and_nothing_else(run, section, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", "s3cret")
    section["actions"]["spine-power-cycle"]["undo"] += ["--password", "{env:TEST_TOKEN}"]
    script(tmp_path, "restore", 'echo "$3" | tee log >&2; exit 1')
    outcome = run(rollback={"within": "10 ms"})
    assert log(tmp_path) == ["s3cret"]
    assert "s3cret" not in outcome.out + outcome.err + journals()[0].read_text()


@pytest.mark.parametrize(
    ("undo", "message"),
    [
        ("./restore s3cret", "needs a list"),
        (["./restore", False], "argument 2"),
        (["./absent"], "missing or not executable"),
        (["./restore", "{env:TEST_UNSET}"], "TEST_UNSET"),
        (None, "undo: is missing"),
        *(
            (["./restore", *arguments], "credential")
            for arguments in (
                ["--password", "s3cret"],
                ["--api-key=s3cret"],
                ["-u", "ops:s3cret"],
                ["https://ops:s3cret@127.0.0.1/"],
                ["-H", "Authorization: Bearer s3cret"],
                ['{"Password": "s3cret"}'],
                ["ipmitool", "-P", "s3cret"],
            )
        ),
    ],
)
def test_a_bad_program_is_refused_before_anything_runs(run, section, tmp_path, undo, message):
    section["actions"]["spine-power-cycle"]["undo"] = undo
    refusal = run().refusal
    assert message in refusal and "s3cret" not in refusal and log(tmp_path) == []


def test_losing_both_spines_is_refused(run, section):
    section["devices"]["spine1"] = {"ports": "all"}
    assert "would cut host0 off from host1" in run(POWER_CYCLE | {"select": {"count": "all"}}).refusal


def test_a_running_experiment_is_left_alone_and_excludes_others(run, cli, monkeypatch):
    monkeypatch.setattr("lightloom.devices.journal._DYING_S", 0.1)
    with Journal("devices"):
        assert "still running" in run().refusal
        assert len(cli("chaos", "recover", "--json").json["running"]) == 1


def test_signals_roll_back(section, tmp_path):
    """Those that follow the first arrive during the rollback, and do not stop it."""
    script(tmp_path, "restore", "touch undoing; sleep 0.3; rm -f spine0.off")
    path = write_experiment(tmp_path, "command", section, LONG)
    arguments = [
        "-c",
        "from lightloom.cli.app import main; main()",
        "chaos",
        "run",
        path,
        "--target",
        "command",
        "--apply",
    ]
    deadline = time.monotonic() + 120
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        for sign, numbers in (("spine0.off", [signal.SIGTERM]), ("undoing", [signal.SIGINT, signal.SIGHUP])):
            while not (tmp_path / sign).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            for number in numbers:
                process.send_signal(number)
        assert "interrupted by SIG" in process.communicate()[0]
    assert restored(tmp_path)


def test_a_fault_that_begins_late_keeps_its_length(cli, brisk, section, tmp_path):
    script(tmp_path, "cut", "sleep 0.3")
    section["actions"]["pulled-port"] = section["actions"]["spine-power-cycle"] | {
        "inject": ["true"],
        "undo": ["true"],
    }
    path = write_experiment(tmp_path, "command", section, POWER_CYCLE, PULL | {"at": "1 ms", "for": "0.4 s"})
    verdict = cli("chaos", "run", path, "--target", "command", "--apply", "--json").json
    began_s, ended_s = (event["at_s"] for event in verdict["events"] if event["text"] == "run `true`")
    assert began_s >= 0.3 and ended_s - began_s >= 0.4
    assert "The target was slow" in verdict["notes"][-1]
