"""False alarms in healthy simulated fleets whose readings swing daily and come in coarse steps.

Run as `python -m benchmarks.healthy_fleet [MODULES [SEED]]`. Each fleet also holds a few modules that
wear out, so that a predictor which never raises an alarm cannot pass.
"""

import sys
from typing import NamedTuple

import numpy as np

from lightloom.control.triage.api import triage
from lightloom.model.fleet.telemetry import Fleet, Telemetry

LANES, WORN = 4, 10


class Room(NamedTuple):
    hours: float = 168
    step_s: float = 3600
    swing_db: float = 0.3  # This is the mean amplitude. Each module's is 0 to twice as much.
    noise_db: float = 0.03
    resolution_db: float = 0.1
    together: bool = False  # All modules swing in phase.
    square: bool = False  # The load is on by day and off by night.
    thermometer: bool = True


ROOMS = {
    "a week, hourly": Room(),
    "no temperature": Room(thermometer=False),
    "all in phase": Room(together=True, thermometer=False),
    "day and night load": Room(square=True),
    "steps of 0.01 dB": Room(resolution_db=0.01, noise_db=0.05),
    "steps of 0.5 dB": Room(resolution_db=0.5),
    "small swings": Room(swing_db=0.08, resolution_db=0.01, thermometer=False),
    "two days": Room(hours=48, together=True),
    "one day, every 10 min": Room(hours=24, step_s=600),
    "six hours, every 2 min": Room(hours=6, step_s=120, noise_db=0.01),
}


def simulate(room, modules, rng, worn=0):
    """The first `worn` modules go 80% of the way to their limit of bias or light in the last 18 hours."""
    time_s = np.arange(0, room.hours * 3600 + 1, room.step_s)
    shape = (modules, LANES, len(time_s))

    def each(low, high):
        return rng.uniform(low, high, (modules, 1, 1))

    def stepped(values, step):
        return (np.round(values / step) * step).ravel()

    phase = rng.random() if room.together else each(0, 1)
    day, lagging = (np.sin(2 * np.pi * (time_s / 86400 + phase - lag)) for lag in (0, each(0, 0.2)))
    day, lagging = (np.tanh(5 * day), np.tanh(5 * lagging)) if room.square else (day, lagging)
    warmer_k = each(0, 13 * room.swing_db) * day + rng.normal(0, 0.2, (modules, 1, len(time_s)))
    wear = np.zeros(shape)
    wear[:worn, 0] = 0.8 * np.clip(1 - (time_s[-1] - time_s) / min(18 * 3600, time_s[-1]), 0, 1)
    by_bias = (np.arange(modules) % 2)[:, None, None]

    def light(mean_dbm, fall):
        swing = each(0, 2 * room.swing_db) * lagging + rng.normal(0, room.noise_db, shape)
        return stepped(rng.normal(mean_dbm, 0.5, (*shape[:2], 1)) + swing - fall, room.resolution_db)

    bias = rng.normal(50, 2, (*shape[:2], 1)) * 1.1 ** (wear * by_bias)
    bias = bias * np.exp(each(0.003, 0.007) * warmer_k + rng.normal(0, 0.002, shape))
    decades = each(-10, -7) + each(0, room.swing_db) * lagging + rng.normal(0, 0.1, shape)
    readings = {
        "rx_power_dbm": light(-1, 3 * wear * (1 - by_bias)),
        "tx_power_dbm": light(1, 0),
        "bias_ma": stepped(bias, room.resolution_db),
        "ber": 10 ** stepped(decades, 0.1),
    }
    if room.thermometer:
        readings["temperature_c"] = stepped(np.broadcast_to(each(45, 60) + warmer_k, shape), 1.0)
    return Telemetry(
        ids=[f"m{module}" for module in range(modules) for _ in range(LANES)],
        lanes=[str(lane) for lane in range(LANES)] * modules,
        starts=np.arange(modules * LANES + 1) * len(time_s),
        time_s=np.tile(time_s, modules * LANES),
        readings=readings,
    )


def risks(room, modules, seed):
    """Of the healthy modules, and of the worn ones."""
    seen = simulate(room, modules + WORN, np.random.default_rng(seed), WORN)
    risk = {m.id: m.risk for m in triage(Fleet(telemetry=seen, dated=False), horizon="7 days").modules}
    ordered = np.array([risk[f"m{module}"] for module in range(modules + WORN)])
    return ordered[WORN:], ordered[:WORN]


def main(modules=3000, seed=100):
    for number, (name, room) in enumerate(ROOMS.items()):
        healthy, worn = risks(room, modules, seed + number)
        print(
            f"{name}: {(healthy >= 0.5).sum()} of {modules:,} healthy modules pass 50% and "
            f"{(healthy >= 0.01).sum()} pass 1%; {(worn >= 0.5).sum()} of {WORN} worn ones pass 50%"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
