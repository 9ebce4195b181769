"""What every command owes its user, whatever it does."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from itertools import count
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import typer

from lightloom.base.kernel import kernel
from lightloom.cli.app import _interrupt, build_app

SMALL = "job: {model: llama-3.1-8b, parallel: {tensor: 2}}\ngpus: {count: 16}\nruns: 2"


@pytest.mark.parametrize(
    "line",
    [
        "run absent.yaml --report",
        "sweep absent.yaml --out",
        "plan --steps absent.csv --out",
        "calibrate absent.log --out",
        "export absent.json --out",
        "verify --hold 0 --verilog",
        "steer absent.csv --out",
        "train --start absent.npz --out",
        "chaos run absent.yaml --junit",
    ],
)
@pytest.mark.parametrize(
    ("output", "cause"), [("nowhere/out.csv", "cannot be written"), (".", "regular file")]
)
def test_an_unwritable_output_is_refused_before_the_input_is_read(cli, tmp_path, line, output, cause):
    assert cause in cli(*line.split(), output).refusal
    assert not list(tmp_path.iterdir())


def test_report_taken_for_a_flag_does_not_overwrite_the_input(cli, tmp_path):
    (tmp_path / "cluster.yaml").write_text(SMALL)
    assert "would overwrite cluster.yaml" in cli("run", "--report", "cluster.yaml").refusal
    assert (tmp_path / "cluster.yaml").read_text() == SMALL


def test_the_verdict_survives_a_default_report_that_cannot_be_written(cli, tmp_path):
    (tmp_path / "cluster.yaml").write_text(SMALL)
    (tmp_path / "lightloom-report.html").mkdir()
    with pytest.warns(UserWarning, match="give --report"):
        outcome = cli("run", "cluster.yaml")
    assert outcome.status == 0 and "An iteration takes" in outcome.out and "Report:" not in outcome.out


def test_an_empty_name_does_not_run_the_example(cli):
    assert "cannot be read" in cli("run", "").refusal


@pytest.mark.parametrize("place", ["lightloom.cli.app.build_app", "lightloom.study.run.run"])
def test_ctrl_c_ends_quietly(cli, monkeypatch, place):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(place, interrupt)
    outcome = cli("run")
    assert (outcome.status, outcome.err) == (130, "")


def test_ctrl_c_inside_a_kernel_ends_quietly(cli, monkeypatch):
    interrupt = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("raise", ctypes.CDLL(None)))
    number = int(signal.SIGINT)
    interrupted = numba.njit(lambda: (np.zeros(1 + interrupt(number)), np.zeros(1)))
    interrupted.compile(())
    monkeypatch.setattr("lightloom.study.run.run", lambda *_, **__: (interrupted(), time.sleep(5)))
    before = signal.signal(signal.SIGINT, _interrupt)
    try:
        assert cli("run").status == 130
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    line = [sys.executable, "-m", "lightloom", "--version"]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, env=buffered, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("verify", "verify"),
        ("train", "train"),
        ("sweep --vary runs=2,3 --out points.parquet", "parquet"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(cli, monkeypatch, line, extra):
    monkeypatch.setattr("lightloom.base.extras.find_spec", lambda _: None)
    assert f'pip install ".[{extra}]"' in cli(*line.split()).refusal


def test_a_long_wait_for_the_compiler_is_explained_with_its_repair(caplog, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LIGHTLOOM_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr("lightloom.base.kernel.time", SimpleNamespace(monotonic=count(1e9, 60).__next__))
    assert kernel(lambda: 1)() == 1
    assert caplog.text.count("set LIGHTLOOM_CACHE") == 1


def test_the_help_lists_every_command_with_its_own_first_line(cli):
    listed = " ".join(cli("--help").out.split())
    for name, command in typer.main.get_command(build_app()).commands.items():
        assert f" {name} {command.help.splitlines()[0]}" in listed
    assert "Did you mean 'plan'" in cli("plann").refusal
