"""The time to size laser pools, and a Monte Carlo check of the largest."""

import time

import numpy as np

from lightloom.control.reserve.pool import reserve

INDEPENDENT = {"p_laser": 1e-3, "enclosure": 8, "p_enclosure": 2e-4}
SHARED = {**INDEPENDENT, "cooling_paths": 16, "p_cooling": 1e-4, "power_feeds": 4, "p_power": 1e-4}


def main():
    for name, hazards in {"enclosures": INDEPENDENT, "and 16 paths on 4 feeds": SHARED}.items():
        for lasers in (512, 100_000, 1_000_000):
            began = time.process_time()
            pool = reserve(lasers, **hazards)
            print(f"{name}: {lasers:,} lasers, {pool.spares:,} spares, {time.process_time() - began:.3f} s")

    pool, rng, runs = reserve(100_000, **INDEPENDENT), np.random.default_rng(0), 10_000_000
    full, rest = divmod(pool.lasers + pool.spares, 8)
    dark = 8 * rng.binomial(full, 2e-4, runs) + rest * rng.binomial(1, 2e-4, runs)
    dark += rng.binomial(pool.lasers + pool.spares - dark, 1e-3)
    short = (dark > pool.spares).mean()
    print(f"Shortfall {pool.shortfall:.3e}; Monte Carlo {short:.3e} +- {1.96 * (short / runs) ** 0.5:.1e}")


if __name__ == "__main__":
    main()
