from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.predictor import DAY_S, forecast_coverage, reliability
from lightloom.health.laser import FIT_PER_S, LaserModel, steady_histories, wear_out_histories
from lightloom.health.predict import learn_habits, predict, risk_over_time
from lightloom.health.predict_signals import Habits
from lightloom.health.risk_alarms import draw_alarms, rehearse
from lightloom.health.telemetry import observe
from lightloom.model.fleet.telemetry import Telemetry

MODEL = LaserModel(warned_per_s=50_000 * FIT_PER_S)


def quiet_fleet(seed, lasers=50, samples=120):
    rng = np.random.default_rng(seed)
    return observe(LaserModel(), steady_histories(LaserModel(), lasers, samples, rng), rng)


def test_stated_risk_is_the_share_that_fails():
    stated, failed = reliability(MODEL, DAY_S, 2000, 1500, seed=7).T
    np.testing.assert_allclose(failed, stated, atol=0.07)


def test_failures_fall_inside_the_forecast_interval():
    inside, error_s = forecast_coverage(MODEL, DAY_S / 2, 600, seed=8)
    assert 0.82 < inside < 0.98
    assert error_s < 6 * 3600


def test_steady_ageing_matches_conditioning_a_gaussian():
    """Without wear-outs, level and future are jointly normal, and one linear solve gives the risk."""
    habits = Habits(1e-3, 1e-9, 1e-7, 1e-15, 0.0, 0.0)
    time_s = np.arange(12) * 3e5
    level = 1.5e-7 * time_s + np.random.default_rng(3).normal(0, 0.015, 12)
    telemetry = Telemetry(
        ids=["a"], starts=np.array([0, 12]), time_s=time_s, readings={"bias_rise": level / 10}
    )
    risks = predict(telemetry, LaserModel(warned_per_s=0, sudden_per_s=0), 3e6, {"bias_rise": habits})

    at = np.append(time_s, time_s[-1] + 3e6)
    cover = 1e3 + 1e-15 * np.outer(at, at) + 1e-9 * np.minimum.outer(at, at) + 1e-3 * np.eye(13)
    gain = np.linalg.solve(cover[:12, :12], cover[:12, 12])
    mean = 1e-7 * at[12] + gain @ (level - 1e-7 * time_s)
    assert risks.risk[0] == pytest.approx(
        norm.sf(1, mean, np.sqrt(cover[12, 12] - gain @ cover[:12, 12])), 0.02
    )
    luck = 1e-9 * 3e6 + 1e-3  # what knowing the level and drift would still leave open
    doubt = cover[12, 12] - gain @ cover[:12, 12] - luck
    interval = norm.sf(1, norm.ppf([0.05, 0.95], mean, np.sqrt(doubt)), np.sqrt(luck))
    assert [risks.low[0], risks.high[0]] == pytest.approx(interval, 0.02)


def test_heat_is_not_mistaken_for_wear():
    fleet = quiet_fleet(4)
    warming_k = np.where(fleet.series == 0, np.clip(fleet.time_s / 3600 - 95, 0, None), 0)
    bias_ma = fleet.readings["bias_ma"] * np.exp(0.005 * warming_k)

    def risk(temperature_c):
        readings = {"bias_ma": bias_ma, "temperature_c": temperature_c}
        return predict(replace(fleet, readings=readings), LaserModel(), 7 * DAY_S).risk[0]

    assert risk(fleet.readings["temperature_c"] + warming_k) < 0.01
    assert risk(fleet.readings["temperature_c"]) > 0.9


def test_a_glitch_or_a_noisy_monitor_raises_no_alarm():
    fleet = quiet_fleet(5)
    fleet.readings["bias_ma"][[120, 118, 300]] *= 1.5
    fleet.readings["bias_ma"][360:480] *= np.random.default_rng(5).normal(1, 0.012, 120)
    assert predict(fleet, LaserModel(), 7 * DAY_S).risk.max() < 0.05


def test_a_creep_far_slower_than_the_model_is_still_forecast():
    fleet = quiet_fleet(6, samples=720)
    fleet.readings["bias_ma"][:720] *= np.linspace(1, 1.06, 720)
    risks = predict(fleet, LaserModel(), 60 * DAY_S)
    assert risks.risk[0] > 0.5 > 0.02 > risks.risk[1:].max()
    assert risks.earliest_s[0] < 20 * DAY_S < risks.latest_s[0]


def test_risk_never_depends_on_later_samples():
    rng = np.random.default_rng(9)
    habits = learn_habits(quiet_fleet(9), MODEL)
    telemetry = observe(MODEL, wear_out_histories(MODEL, 30, rng), rng)
    past = telemetry.time_s <= 36 * 3600
    np.testing.assert_allclose(
        risk_over_time(telemetry.only(past), MODEL, DAY_S, habits),
        risk_over_time(telemetry, MODEL, DAY_S, habits)[past],
    )


def test_alarms_come_before_their_failures_and_as_often_as_stated():
    rng = np.random.default_rng(10)
    laser, fail_s = rng.integers(1000, size=4000), rng.uniform(0, 30 * DAY_S, 4000)
    alarms = draw_alarms(rehearse(MODEL, seed=10), laser, fail_s, lasers=1000, span_s=30 * DAY_S, rng=rng)
    true = alarms.failure >= 0
    assert (np.diff(alarms.time_s) >= 0).all()
    assert (alarms.time_s <= alarms.closes_s).all()
    assert len(set(alarms.failure[true])) == true.sum() > 3900
    np.testing.assert_array_equal(alarms.laser[true], laser[alarms.failure[true]])
    np.testing.assert_allclose(alarms.closes_s[true], fail_s[alarms.failure[true]])
    assert true.mean() == pytest.approx(alarms.risk.mean(), abs=0.06)


def test_no_failures_give_no_alarms():
    bank, none = rehearse(MODEL, wear_outs=20), np.zeros(0)
    alarms = draw_alarms(bank, none.astype(int), none, lasers=9, span_s=1.0, rng=np.random.default_rng(0))
    assert len(alarms.time_s) == 0
