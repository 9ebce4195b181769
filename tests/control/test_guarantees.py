"""The guarantees of TriageGuard and ThermaLead, against brute force and the simulated plant."""

import math
from itertools import product

import numpy as np
import pytest

from lightloom.control.thermal.bound import detuning_bound_k
from lightloom.control.thermal.plant import FEEDBACK, GUARD, UNGUARDED, build_plant, simulate
from lightloom.control.triage.budget import spend
from lightloom.model.ring import Microring

CHOICES = np.array(list(product([0, 1], repeat=10)))


@pytest.mark.parametrize("error", [0, 0.05, 0.3])
@pytest.mark.parametrize("seed", range(12))
def test_triage_is_within_its_bound_of_the_best_choice(seed, error):
    rng = np.random.default_rng(seed)
    risk, impact = rng.random(10), rng.lognormal(0, 0.5, 10)
    cost = rng.uniform(0.5, 3, 10) if seed % 2 else np.ones(10)
    budget, stated = rng.uniform(1, 7), np.clip(risk + error * rng.choice([-1, 1], 10), 0, 1)
    allowed = CHOICES[CHOICES @ cost <= budget]
    best = allowed[np.argmax(allowed @ (risk * impact))]
    chosen = np.isin(np.arange(10), spend(stated, impact, cost, budget))
    assert chosen @ cost <= budget + 1e-9
    slack = error * impact[chosen != best].sum() + 1e-4 * chosen @ (stated * impact)
    assert chosen @ (risk * impact) >= best @ (risk * impact) - slack


def worst_k(ring, gain, error_w, seed):
    """Under feedback and under the lead, with errors that rest at one extreme and then jump to the other."""
    rng = np.random.default_rng(seed)
    plant = build_plant(ring, 700.0, 0.5, rng)
    power_w = np.repeat(rng.uniform(100, 700, 40), 400)
    errors_w = error_w * np.repeat(np.tile([1, -1], 10), 800)
    result = simulate(plant, GUARD, np.array([[gain, 0.0]] * 2), 400.0, power_w, power_w + errors_w)
    return *result[[FEEDBACK, UNGUARDED]].max(axis=1), np.abs(plant.noise_k).max()


@pytest.mark.parametrize("seed", range(20))
def test_detuning_stays_within_its_bound(seed):
    rng = np.random.default_rng(seed)
    crosstalk, noise_k = rng.choice([0, 0.03, 0.1]), rng.choice([0, 0.01])
    ring = Microring(model_error=0, rated_w=800, crosstalk=crosstalk, sensor_noise_k=noise_k)
    gain, error_w = rng.uniform(0.2, 1), rng.uniform(1, 37)
    feedback_k, lead_k, most_noise_k = worst_k(ring, gain, error_w, seed)
    assert lead_k <= detuning_bound_k(ring, error_w, gain, most_noise_k) < ring.lock_k < feedback_k


def test_the_bound_is_nearly_met_and_ends_where_the_tracker_falls_behind():
    ring = Microring(model_error=0, rated_w=800, crosstalk=0, sensor_noise_k=0)
    assert worst_k(ring, 0.9, 40, 0)[1] > 0.95 * detuning_bound_k(ring, 40, 0.9)
    assert detuning_bound_k(ring, 50, 0.9) == math.inf
