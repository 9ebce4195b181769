"""The shipped constants against measured runs and kernels. Only the benchmark holds families out."""

import json

import numpy as np
import pytest

from benchmarks.accuracy import kernels, scores
from benchmarks.accuracy.runs import cases_of, cluster_of, predict, read_runs, step_s
from lightloom import InputError, run
from lightloom.formats.cluster_file import read_cluster
from lightloom.spec.catalogue.parts import GPUS
from lightloom.study.model_error import is_decided

PILOT = {"job": {"model": "llama-3.1-8b", "parallel": {"tensor": 2}, "batch": 32}, "gpus": {"count": 8}}


@pytest.fixture
def runs(data):
    return cases_of(read_runs(data / "training-runs" / "training_runs.csv"))


def median(errors):
    return np.median(np.abs(errors))


def test_measured_runs_are_predicted(runs):
    runs = runs[::3]
    predictions = {run["id"]: predict(run | {"measured_step_s": "", "measured_gib": ""}) for run in runs}
    errors = [float(run["measured_step_s"]) / predictions[run["id"]]["step_s"] - 1 for run in runs]
    assert median(errors) < 0.06
    assert median(scores.memory_errors(runs, predictions)) < 0.15
    assert not scores.said_not_to_fit(runs, predictions)


def test_runs_that_wait_on_the_network_need_its_time(runs):
    """Tensor groups that span two servers. With free collectives, these come out twice too fast."""
    spanning = [run for run in runs if int(run["tensor"]) > int(run["domain"])]
    assert median([float(run["measured_step_s"]) / predict(run)["step_s"] - 1 for run in spanning]) < 0.15
    free = {"scale_out": {"topology": "clos", "bandwidth": "1 Pb/s"}}
    assert step_s(read_cluster(cluster_of(spanning[0]) | free)) < 0.7 * float(spanning[0]["measured_step_s"])


@pytest.fixture
def some_timings(data, monkeypatch):
    every_row = kernels.rows_of
    monkeypatch.setattr(kernels, "rows_of", lambda name: every_row(name)[::7])


def test_the_catalogue_holds_the_rates_of_timed_kernels(some_timings):
    for (gpu, share), (value, errors) in kernels.fitted_shares().items():
        assert getattr(GPUS[gpu].kernels, share) == pytest.approx(value, rel=0.1)
        assert median(errors) < 0.15


def test_expert_dispatch_takes_its_measured_time(some_timings):
    assert median(kernels.deepep_errors()) < 0.22
    assert median(kernels.nvl72_errors()) < 0.2


def test_a_measured_step_is_reproduced_and_carries_over_to_other_layouts():
    measured_s = 1.5 * step_s(read_cluster(PILOT))
    same = PILOT | {"job": PILOT["job"] | {"measured": {"step": f"{measured_s} s"}}}
    assert step_s(read_cluster(same)) == pytest.approx(measured_s, rel=1e-4)
    job = {
        "model": "llama-3.1-8b",
        "parallel": {"tensor": 4, "pipeline": 2},
        "batch": 256,
        "layers": [17, 15],
    }
    larger = {"job": job, "gpus": {"count": 64}}
    measured = {"step": f"{measured_s} s", "parallel": {"tensor": 2}, "batch": 32, "gpus": {"count": 8}}
    ratio = step_s(read_cluster(larger | {"job": job | {"measured": measured}})) / step_s(
        read_cluster(larger)
    )
    assert 1.3 < ratio < 1.5  # The larger job waits more on its network, which is not scaled.


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"measured": {"batch": 8}}, "job.measured.step: is missing"),
        ({"measured": {"step": "1 ms"}}, "cannot be reconciled"),
        ({"measured": {"step": "2 s", "gpus": {"count": 7}}}, "in that run, job.parallel"),
        ({"measured": {"step": "2 s"}, "efficiency": 0.5}, "as job.efficiency does"),
    ],
)
def test_a_measurement_that_cannot_be_used_is_refused(job, message):
    with pytest.raises(InputError, match=message):
        step_s(read_cluster(PILOT | {"job": PILOT["job"] | job}))


def test_run_says_how_far_off_it_has_been_and_leaves_small_differences_open(cli, tmp_path):
    described = PILOT | {
        "gpus": {"count": 16},
        "scale_out": {"pod": 8, "switch": "mems"},
        "runs": 2,
        "days": 1,
    }
    (tmp_path / "pilot.yaml").write_text(json.dumps(described))
    printed = cli("run", "pilot.yaml", "--no-report").out
    assert "For dense models this time has been off by" in printed
    assert "too close for the model to call" in " ".join(printed.split())
    unchecked = run(described | {"gpus": {"count": 16, "kind": "mi300x"}})
    assert unchecked.to_dict()["model_error"] is None
    assert (is_decided(1.03, 1), is_decided(0.8, 1)) == (False, True)
