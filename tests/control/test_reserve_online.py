from itertools import product

import numpy as np
import pytest
from scipy.stats import poisson

from lightloom.control.reserve.online import best_move, demand_tail, spares_to_warm


def tail_of(risks, background, length=12):
    tail = np.empty(length)
    demand_tail(np.array(risks, dtype=float), background, tail)
    return tail


@pytest.mark.parametrize("background", [0.0, 0.3, 4.0])
def test_demand_matches_every_outcome_of_the_alarms(background):
    risks = np.array([0.9, 0.25, 0.6])
    expected = sum(
        np.where(fails, risks, 1 - risks).prod() * poisson.sf(np.arange(12) - sum(fails), background)
        for fails in product([0, 1], repeat=3)
    )
    np.testing.assert_allclose(tail_of([*risks, np.nan], background), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_moves_end_at_the_best_placement(seed):
    rng = np.random.default_rng(seed)
    tails = np.array([tail_of(rng.random(rng.integers(4)), rng.random()) for _ in range(4)])
    spares = np.array([5, 0, 1, 0])

    def dark(held):
        return sum(tail[count:].sum() for tail, count in zip(tails, held, strict=True))

    while (move := best_move(tails, spares, 0.0)) != (-1, -1):
        spares[list(move)] += [-1, 1]
    assert dark(spares) == pytest.approx(min(dark(h) for h in product(range(7), repeat=4) if sum(h) == 6))


def test_only_spares_that_exist_and_are_likely_needed_are_warmed():
    tail = tail_of([0.9, 0.9], 0.01)
    assert [spares_to_warm(tail, spares, 0.5) for spares in (0, 1, 5)] == [0, 1, 2]
