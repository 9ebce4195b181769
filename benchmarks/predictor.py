"""How well the laser predictor is calibrated, on simulated telemetry and on real ageing data."""

import time
from dataclasses import replace

import numpy as np

from lightloom.health.laser import FIT_PER_S, LaserModel, steady_histories, wear_out_histories
from lightloom.health.predict import learn_habits, predict, risk_over_time
from lightloom.health.risk_alarms import rehearse
from lightloom.health.telemetry import observe

BINS = [0.1, 0.3, 0.5, 0.7, 0.9, 1.001]
DAY_S = 86400.0


def reliability(model, horizon_s, wear_outs, quiet_lasers, seed, believed=None):
    """For each band of risk: the mean stated risk, and the share that failed within the horizon.

    Quiet samples are weighted up to the number that a real fleet has for so many wear-outs.
    """
    believed = believed or model
    rng = np.random.default_rng(seed)
    quiet = observe(model, steady_histories(model, quiet_lasers, 200, rng), rng)
    habits = learn_habits(quiet, believed)
    histories = wear_out_histories(model, wear_outs, rng)
    worn = observe(model, histories, rng)
    risk = np.concatenate([risk_over_time(t, believed, horizon_s, habits) for t in (worn, quiet)])
    failed, weight = np.zeros(len(risk)), np.ones(len(risk))
    failed[: len(worn.time_s)] = histories.fail_s[worn.series] - worn.time_s <= horizon_s
    fleet_samples = histories.fails.sum() / (model.warned_per_s * model.period_s)
    weight[len(worn.time_s) :] = fleet_samples / len(quiet.time_s)
    bands = [np.digitize(risk, BINS) == band for band in range(1, len(BINS))]
    return np.array([[np.average(v[band], weights=weight[band]) for v in (risk, failed)] for band in bands])


def forecast_coverage(model, lead_s, wear_outs, seed):
    """Of failures under alarm `lead_s` into their wear-out: the share in the interval, and the error."""
    rng = np.random.default_rng(seed)
    habits = learn_habits(observe(model, steady_histories(model, 100, 200, rng), rng), model)
    histories = wear_out_histories(model, wear_outs, rng)
    telemetry = observe(model, histories, rng)
    now_s = DAY_S + lead_s
    alive = (histories.fail_s > now_s) & histories.fails
    so_far = telemetry.only((telemetry.time_s <= now_s) & alive[telemetry.series])
    risks = predict(so_far, model, 3 * DAY_S, habits)
    left_s = histories.fail_s[alive] - now_s
    inside = (risks.earliest_s <= left_s) & (left_s <= risks.latest_s)
    alarmed = risks.risk >= 0.5
    return inside[alarmed].mean(), np.median(np.abs(risks.fails_in_s - left_s)[alarmed])


def main():
    model = LaserModel(warned_per_s=5000 * FIT_PER_S)
    cases = {
        "as modelled": model,
        "wear-out 4x faster": replace(model, warning_s=DAY_S / 4),
        "wear-out 4x slower": replace(model, warning_s=4 * DAY_S),
    }
    for name, truth in cases.items():
        rows = reliability(truth, DAY_S, 10_000, 20_000, seed=101, believed=model)
        print(f"{name}: stated -> failed", ", ".join(f"{stated:.2f} -> {seen:.2f}" for stated, seen in rows))
    inside, error_s = forecast_coverage(model, DAY_S / 2, 5000, seed=102)
    print(f"12 h into a wear-out: {inside:.1%} inside the interval, median error {error_s / 3600:.1f} h")

    for name, fleet in {"50 FIT": LaserModel(), "5,000 FIT": model}.items():
        began = time.process_time()
        bank = rehearse(fleet, seed=103)
        took_s = time.process_time() - began
        true = bank.alarms.failure >= 0
        lead_h = -np.median(bank.alarms.time_s[true]) / 3600
        rng = np.random.default_rng(104)
        quiet = observe(fleet, steady_histories(fleet, 20_000, 200, rng), rng)
        high = risk_over_time(quiet, fleet, 3 * DAY_S, learn_habits(quiet, fleet)) >= 0.5
        print(
            f"{name}: {true.sum() / bank.fails.sum():.1%} of wear-out failures announced, "
            f"{true.mean():.1%} of alarms true, median lead {lead_h:.1f} h, "
            f"{(high[1:] & high[:-1]).sum()} alarms in {len(high):,} quiet samples, bank in {took_s:.2f} s"
        )


if __name__ == "__main__":
    main()
