"""Microrings in time, under their feedback loop alone and under ThermaLead behind the guard."""

import math
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.kernel import kernel
from lightloom.control.guard import HIT, MISS, UNSCORED, GuardLimits, guard_step, new_guard
from lightloom.model.guard import FULL_CONFIDENCE
from lightloom.model.ring import Microring

STEP_S = 250e-6
FEEDBACK, UNGUARDED, GUARDED = range(3)
HEATER, PASSING = 3, 4  # further rows of a simulation's result
_LEAST_SCORE_STEPS = 20  # the guard is not told of a smaller gain or loss, which is carried over
_HIT_SHARE = 0.75  # a lead that gains less than this on feedback is not worth its risk
_MARGIN_K = 0.5
# One miss undoes four hits, so a lead that is merely level with feedback stays shut out.
GUARD = GuardLimits(max_age=4, hold=40, record_max=12, trust_at=8, drop_below=5, miss_cost=4)


class Plant(NamedTuple):
    """The true rings, and the controller's model of them.

    An alpha is the share of the way to its input that a first-order lag covers in one step.
    """

    k_per_w: Floats  # [die or package, ring]
    alpha: Floats
    model_k_per_w: Floats
    model_alpha: Floats
    bias_k: Floats  # the warmth at which each ring is on its channel
    model_bias_k: float
    lead_share: Floats  # of a common demand that each heater supplies, given its neighbours' help
    heater_alpha: float
    heater_max_k: float
    crosstalk: float
    slew_k: float
    lock_k: float
    noise_k: Floats
    scored_steps: int  # between the guard's verdicts


def build_plant(ring: Microring, peak_w: float, scored_s: float, rng: np.random.Generator) -> Plant:
    k_per_w = np.array([ring.die_k_per_w, ring.package_k_per_w])
    tau_s = np.array([ring.die_tau_s, ring.package_tau_s])
    true_k_per_w = k_per_w[:, None] * rng.lognormal(0, ring.model_error, (2, ring.count))
    rated_w = peak_w if ring.rated_w is None else ring.rated_w
    coupling = np.eye(ring.count) + ring.crosstalk * (np.eye(ring.count, k=1) + np.eye(ring.count, k=-1))
    return Plant(
        k_per_w=true_k_per_w,
        alpha=-np.expm1(-STEP_S / (tau_s * rng.lognormal(0, ring.model_error, 2))),
        model_k_per_w=k_per_w,
        model_alpha=-np.expm1(-STEP_S / tau_s),
        bias_k=rated_w * true_k_per_w.sum(axis=0) + _MARGIN_K,
        model_bias_k=rated_w * k_per_w.sum() + _MARGIN_K,
        lead_share=np.linalg.solve(coupling, np.ones(ring.count)).astype(float),
        heater_alpha=-math.expm1(-STEP_S / ring.heater_tau_s),
        heater_max_k=ring.heater_max_w * ring.heater_k_per_w,
        crosstalk=float(ring.crosstalk),
        slew_k=ring.tracker_k_per_s * STEP_S,
        lock_k=float(ring.lock_k),
        noise_k=rng.normal(0, ring.sensor_noise_k, (4096, ring.count)),
        scored_steps=round(scored_s / STEP_S),
    )


@kernel
def simulate(
    plant: Plant, guard: GuardLimits, tuning: Floats, start_w: float, power_w: Floats, expected_w: Floats
) -> Floats:
    """A column for each step. Rows FEEDBACK, UNGUARDED and GUARDED hold the worst ring's detuning under
    that control, HEATER the guarded heaters' mean command, and PASSING whether the guard was open.

    `tuning[loop]` is the gain and momentum of FEEDBACK's and UNGUARDED's trackers. Both always run, each on
    the detuning that it would see, and GUARDED's heaters take the command of one. So falling back gives
    exactly what feedback alone would have done. `expected_w` is NaN where there is no prediction.
    """
    rings = len(plant.bias_k)
    result = np.zeros((5, len(power_w)))
    command, error, move = np.zeros((3, rings)), np.zeros((3, rings)), np.zeros((2, rings))
    heat = np.zeros((3, rings + 2))  # with a cold neighbour at each end
    die_w = package_w = model_die_w = model_package_w = predicted_w = start_w
    lead_k = plant.model_bias_k - start_w * (plant.model_k_per_w[0] + plant.model_k_per_w[1])
    tracker = _settle(plant, start_w, lead_k, heat)
    state = new_guard(guard)
    gain = 0.0
    for step in range(len(power_w)):
        arrived = not np.isnan(expected_w[step])
        predicted_w = expected_w[step] if arrived else predicted_w
        model_die_w += plant.model_alpha[0] * (predicted_w - model_die_w)
        model_package_w += plant.model_alpha[1] * (predicted_w - model_package_w)
        lead_k = plant.model_bias_k - plant.model_k_per_w[0] * model_die_w
        lead_k -= plant.model_k_per_w[1] * model_package_w

        verdict = UNSCORED
        if step % plant.scored_steps == 0 and abs(gain) >= _LEAST_SCORE_STEPS:
            verdict, gain = HIT if gain > 0 else MISS, 0.0
        passing = guard_step(guard, state, arrived, predicted_w >= 0, FULL_CONFIDENCE, verdict)
        for loop in range(2):
            for i in range(rings):
                wanted_k = tuning[loop, 1] * move[loop, i] - tuning[loop, 0] * error[loop, i]
                move[loop, i] = min(max(wanted_k, -plant.slew_k), plant.slew_k)
                ahead_k = lead_k * plant.lead_share[i] if loop == UNGUARDED else 0.0
                command[loop, i] = min(
                    max(tracker[loop, i] + move[loop, i] + ahead_k, 0.0), plant.heater_max_k
                )
                tracker[loop, i] = command[loop, i] - ahead_k
        for i in range(rings):
            command[GUARDED, i] = command[UNGUARDED if passing else FEEDBACK, i]

        die_w += plant.alpha[0] * (power_w[step] - die_w)
        package_w += plant.alpha[1] * (power_w[step] - package_w)
        for loop in range(3):
            worst_k = 0.0
            for i in range(rings):
                heat[loop, i + 1] += plant.heater_alpha * (command[loop, i] - heat[loop, i + 1])
            for i in range(rings):
                detuning_k = heat[loop, i + 1] + plant.crosstalk * (heat[loop, i] + heat[loop, i + 2])
                detuning_k += plant.k_per_w[0, i] * die_w + plant.k_per_w[1, i] * package_w - plant.bias_k[i]
                error[loop, i] = detuning_k + plant.noise_k[step & 4095, i]
                worst_k = max(worst_k, abs(detuning_k))
            result[loop, step] = worst_k
        for i in range(rings):
            result[HEATER, step] += command[GUARDED, i] / rings
        result[PASSING, step] = passing
        gain += _HIT_SHARE * (result[FEEDBACK, step] > plant.lock_k) - (
            result[UNGUARDED, step] > plant.lock_k
        )
    return result


@kernel
def _settle(plant: Plant, power_w: float, lead_k: float, heat: Floats) -> Floats:
    """Set the heaters as after a long time at one power, and give the trackers' states."""
    tracker = np.empty((2, len(plant.bias_k)))
    for _ in range(30):
        for i in range(len(plant.bias_k)):
            needed_k = plant.bias_k[i] - power_w * (plant.k_per_w[0, i] + plant.k_per_w[1, i])
            needed_k -= plant.crosstalk * (heat[0, i] + heat[0, i + 2])
            for loop in range(3):
                heat[loop, i + 1] = min(max(needed_k, 0.0), plant.heater_max_k)
            tracker[FEEDBACK, i] = heat[0, i + 1]
            tracker[UNGUARDED, i] = heat[0, i + 1] - lead_k * plant.lead_share[i]
    return tracker
