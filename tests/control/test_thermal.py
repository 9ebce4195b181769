from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from lightloom.control.thermal.api import example_schedule
from lightloom.control.thermal.compare import compare_on_schedule, compare_on_traces
from lightloom.control.thermal.plant import FEEDBACK, GUARD, GUARDED, STEP_S, UNGUARDED, build_plant, simulate
from lightloom.formats.workloads.power import read_power
from lightloom.model.ring import Microring, PowerSchedule, PowerTrace

BURSTS = PowerSchedule(durations_s=np.array([0.3, 0.35]), power_w=np.array([700.0, 100.0]))
MILD = PowerSchedule(durations_s=np.array([0.05, 0.02]), power_w=np.array([700.0, 550.0]))
SQUARE_W = np.tile(np.repeat([700.0, 100.0], 1000), 20)


def run(ring, tuning, power_w, expected_w):
    plant = build_plant(ring, 700.0, 0.5, np.random.default_rng(0))
    return plant, simulate(plant, GUARD, np.array([tuning, tuning]), 300.0, power_w, expected_w)


def test_the_plant_matches_linear_filters():
    """With its tracker off, the lead's loop is linear: power and heat each pass through lags."""
    ring = Microring(count=3, crosstalk=0.2, heater_tau_s=1e-3)
    power_w = np.random.default_rng(1).uniform(100, 600, 400).repeat(10)
    plant, result = run(ring, [0.0, 0.0], power_w, np.roll(power_w, 7))

    def lag(alpha, signal):
        return lfilter([alpha], [1, alpha - 1], signal)

    warming_k = sum(np.outer(lag(plant.alpha[i], power_w - 300), plant.k_per_w[i]) for i in (0, 1))
    lags = [(ring.die_k_per_w, ring.die_tau_s), (ring.package_k_per_w, ring.package_tau_s)]
    believed_k = sum(k * lag(1 - np.exp(-STEP_S / tau_s), np.roll(power_w, 7) - 300) for k, tau_s in lags)
    cooling_k = lag(1 - np.exp(-STEP_S / 1e-3), believed_k)[:, None]  # once crosstalk is allowed for
    np.testing.assert_allclose(result[FEEDBACK], np.abs(warming_k).max(axis=1), atol=1e-9)
    np.testing.assert_allclose(result[UNGUARDED], np.abs(warming_k - cooling_k).max(axis=1), atol=1e-9)


def test_slew_limited_feedback_is_out_of_lock_while_it_travels():
    ring = Microring(count=1, package_k_per_w=0, model_error=0)
    travel_s = 600 * ring.die_k_per_w / ring.tracker_k_per_s
    assert compare_on_schedule(BURSTS, ring).feedback.unlocked_share == pytest.approx(
        2 * travel_s / 0.65, 0.05
    )


def test_a_fast_loop_needs_no_help():
    assert (
        compare_on_schedule(example_schedule(), Microring(tracker_k_per_s=500)).feedback.unlocked_share == 0
    )


def test_heaters_cannot_cool():
    result = compare_on_schedule(BURSTS, Microring(rated_w=400))
    assert result.unguarded.unlocked_share > 0.4


@pytest.mark.parametrize("jitter_s", [0, 2e-3])
def test_the_lead_halves_the_time_out_of_lock(jitter_s):
    result = compare_on_schedule(example_schedule(), jitter_s=jitter_s, seed=21)
    assert result.thermalead.unlocked_share < result.feedback.unlocked_share / 2


@pytest.mark.parametrize("schedule", [example_schedule(), BURSTS, MILD])
def test_it_is_never_worse_under_jitter_though_the_bare_lead_is(schedule):
    results = [compare_on_schedule(schedule, jitter_s=s, seed=22) for s in (0.005, 0.02, 0.05, 0.15)]
    assert all(r.thermalead.unlocked_share <= r.feedback.unlocked_share for r in results)
    assert results[-1].unguarded.unlocked_share > results[-1].feedback.unlocked_share


@pytest.mark.parametrize("wrong_w", [np.nan, -5.0, 800 - SQUARE_W])
def test_a_missing_or_wrong_prediction_leaves_feedback_alone(wrong_w):
    _, result = run(Microring(), [0.5, 0.5], SQUARE_W, np.zeros(len(SQUARE_W)) + wrong_w)
    np.testing.assert_array_equal(result[GUARDED], result[FEEDBACK])


def test_a_fast_trace_is_enough_to_lead_by():
    trace = PowerTrace(time_s=np.arange(60_000) * 1e-3, power_w=np.tile(np.repeat([650.0, 150.0], 100), 300))
    result = compare_on_traces([trace])
    assert result.thermalead.unlocked_share < result.feedback.unlocked_share / 2


def test_real_gpu_power_is_never_worse(data):
    traces = read_power(data / "gpu-power" / "ckpt100.csv")
    assert [len(trace.time_s) for trace in traces] == [6804] * 8
    assert [trace.power_w[0] for trace in traces[:3]] == [72.36, 72.79, 72.38]
    result = compare_on_traces(
        [replace(t, time_s=t.time_s[:1500], power_w=t.power_w[:1500]) for t in traces[:2]]
    )
    assert result.thermalead.unlocked_share <= result.feedback.unlocked_share


@pytest.mark.parametrize(
    "text",
    [
        "duration_ms,power_w\n300,700\n350,100\n",
        "My job\n\nphase;Duration (s);Power [kW]\ncompute;0,3;0,7\nexchange;0,35;0,1\n",
        "duration,power\n300 ms,700 W\n0.35 s,100 W\n",
    ],
)
def test_a_schedule_file_gives_the_schedule(cli, tmp_path, text):
    (tmp_path / "job.csv").write_text(text)
    (case,) = cli("thermal", "job.csv", "--jitter", "3ms", "--json").json["cases"]
    expected = compare_on_schedule(BURSTS, jitter_s=3e-3)
    assert case["thermalead"]["unlocked_share"] == pytest.approx(expected.thermalead.unlocked_share, abs=1e-4)


def test_a_trace_is_split_by_its_gpu_column(tmp_path):
    (tmp_path / "p.csv").write_text("index,time_ms,power\n0,0,70\n1,0,80\n1,10,85\n0,10,[N/A]\n0,20,75\n")
    assert [trace.power_w.tolist() for trace in read_power(tmp_path / "p.csv")] == [[70, 75], [80, 85]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("power\n1\n", "no column 'time'"),
        ("duration,power\n5,700\n", "no unit"),
        ("duration_s,power\n5,-3\n", "line 2"),
        ("duration_s,power\n0,3\n", "lasts 0 s"),
        ("phase,duration_s,power\na,1,3\nTotal,1,3\n", "would count as a phase"),
        ("time_s,power\n0,3\n", "two readings"),
        ("time_s,power\n0,3\n1,4\n2,4\n3,4\n3,5\n", "comes twice"),
        ("time_s,power\n0,3\n9e9,4\n", "at most 2 days"),
        ("time_s,power (hp)\n0,3\n1,4\n", "is in 'hp'"),
    ],
)
def test_bad_power_files_are_refused(cli, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    assert cause in cli("thermal", "bad.csv").refusal


def test_the_example_runs_and_bad_rings_are_refused(cli):
    assert "Tuned feedback" in cli("thermal", "--jitter", "1ms", "--die-tau", "30ms").out
    assert "crosstalk: 3.0 is out of range" in cli("thermal", "--crosstalk", 3).refusal


def test_a_job_gives_its_own_schedule(cli, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "job: {model: llama-3.1-70b, parallel: {tensor: 8, pipeline: 8, data: 1}}\n"
        "gpus: {count: 64}\nscale_up: {size: 8, ports: 1, bandwidth: 400 Gb/s, switch: electrical}\n"
    )
    (case,) = cli("thermal", "--job", "job.yaml", "--jitter", "0ms", "--json").json["cases"]
    assert case["thermalead"]["unlocked_share"] < case["feedback"]["unlocked_share"] / 2
