from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from lightloom.base.errors import CheckError
from lightloom.control.reserve.pool import reserve

SHORT_FORM = ["--lasers", 512, "--enclosure", 8, "--p-laser", 1e-3, "--p-enclosure", 2e-4]


def membership(pool, spares):
    """For each kind of part: its chance of being down, and the part that each laser depends on."""
    placement, hazards = pool.placement, pool.hazards
    laser = np.arange(pool.lasers + spares)
    enclosure = laser // placement.per_enclosure
    inner = enclosure % max(placement.cooling_paths, placement.power_feeds)
    return [
        (hazards.p_laser, laser),
        (hazards.p_enclosure, enclosure),
        (hazards.p_cooling, inner % placement.cooling_paths),
        (hazards.p_power, inner % placement.power_feeds),
    ]


def brute_force(pool, spares):
    """Go through every state of every part."""
    chance, dark = np.ones(1), np.zeros((1, pool.lasers + spares), dtype=bool)
    for p, part in membership(pool, spares):
        for each in range(part.max() + 1 if p else 0):
            chance, dark = (
                np.concatenate([chance * (1 - p), chance * p]),
                np.vstack([dark, dark | (part == each)]),
            )
    return chance[dark.sum(axis=1) <= spares].sum()


@pytest.mark.parametrize(("paths", "feeds", "enclosure"), list(product([1, 3], [1, 2, 4], [2, 3])))
def test_coverage_matches_brute_force(paths, feeds, enclosure):
    shared = {"cooling_paths": paths, "p_cooling": 0.03, "power_feeds": feeds, "p_power": 0.02}
    pool = reserve(4, p_laser=0.1, enclosure=enclosure, p_enclosure=0.05, spares=3, **shared)
    assert pool.coverage == pytest.approx(brute_force(pool, 3), abs=1e-13)


@pytest.mark.parametrize("target", [0.5, 0.9, 0.99, 0.999])
def test_one_spare_fewer_misses_the_target(target):
    shared = {"cooling_paths": 3, "p_cooling": 0.004}
    pool = reserve(5, p_laser=0.04, enclosure=2, p_enclosure=0.01, coverage=target, **shared)
    assert brute_force(pool, pool.spares) >= target
    assert pool.spares == 0 or brute_force(pool, pool.spares - 1) < target


def test_coverage_matches_monte_carlo():
    shared = {"cooling_paths": 12, "p_cooling": 0.01, "power_feeds": 6, "p_power": 0.005}
    pool = reserve(203, p_laser=0.02, enclosure=8, p_enclosure=0.02, spares=30, **shared)
    rng, runs = np.random.default_rng(0), 40_000
    dark = sum((rng.random((runs, part.max() + 1)) < p)[:, part] for p, part in membership(pool, 30)) > 0
    assert (dark.sum(axis=1) <= 30).mean() == pytest.approx(pool.coverage, abs=4 * (0.1 / runs) ** 0.5)


def mixed_binomial(lasers, spares, p_laser, p_enclosure):
    """Enclosures of 8: condition on how many full ones, and whether the last, are down."""
    full, rest = divmod(lasers + spares, 8)
    down = np.arange(full + 1)
    return sum(
        chance
        * binom.pmf(down, full, p_enclosure)
        @ binom.cdf(spares - dark, lasers + spares - dark, p_laser)
        for chance, dark in [(1 - p_enclosure, 8 * down), (p_enclosure, 8 * down + rest)]
    )


@pytest.mark.parametrize(("lasers", "p_laser"), [(512, 1e-3), (100_000, 1e-3), (100_000, 0.1)])
def test_the_short_form_matches_a_closed_form(cli, lasers, p_laser):
    result = cli("reserve", *SHORT_FORM, "--lasers", lasers, "--p-laser", p_laser, "--json").json
    exact, fewer = (mixed_binomial(lasers, result["spares"] - k, p_laser, 2e-4) for k in (0, 1))
    assert result["coverage"] == pytest.approx(exact, abs=1e-11)
    assert fewer < 0.9999 <= exact
    assert result["ceiling"] == 1


def test_a_fixed_ratio_meets_a_ceiling():
    """With 20% spares a large pool survives one of eight paths, and never two."""
    pool = reserve(1000, p_laser=0.02, enclosure=8, cooling_paths=8, p_cooling=0.01, spares=200)
    assert pool.limiting_shortfall() == pytest.approx(binom.sf(1, 8, 0.01))
    shortfalls = [shortfall for *_, shortfall in pool.growth()]
    assert shortfalls[0] > 2 * pool.limiting_shortfall()
    assert shortfalls[-2:] == pytest.approx([pool.limiting_shortfall()] * 2, rel=1e-6)


def test_spreading_over_spare_enclosures_saves_lasers():
    packed, spread = (
        reserve(512, p_laser=1e-3, enclosure=8, p_enclosure=2e-4, enclosures=n) for n in (None, 300)
    )
    assert spread.spares < packed.spares
    assert spread.enclosures <= 300


def test_domains_that_only_add_risk_are_left_unused():
    pool = reserve(64, p_laser=1e-6, enclosure=8, power_feeds=4, p_power=6e-4, coverage=0.999)
    assert (pool.spares, pool.placement.power_feeds) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"p_power": 1e-4}, "every laser at once"),
        ({"p_enclosure": 0.01, "enclosures": 9}, "8 spares, the most"),
    ],
)
def test_a_target_out_of_reach_says_why(settings, cause):
    with pytest.raises(CheckError, match=cause):
        reserve(64, p_laser=1e-3, enclosure=8, **settings)


@pytest.mark.parametrize(
    "wrong",
    [["--coverage", 99.99], ["--coverage", 1], ["--p-laser", "nan"], ["--lasers", 0], ["--enclosures", 3]],
)
def test_bad_settings_are_refused(cli, wrong):
    assert "out of range" in cli("reserve", *SHORT_FORM, *wrong).refusal


def test_the_table_shows_the_ceiling(cli):
    text = cli("reserve", *SHORT_FORM, "--cooling-paths", 8, "--p-cooling", 1e-3, "--spares", 32).out
    assert "misses the target" in text
    assert f"{0.999**8:.3%}" in next(line for line in text.splitlines() if "limit" in line)
