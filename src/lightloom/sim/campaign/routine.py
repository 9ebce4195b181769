"""Losses that no fabric changes: servers that straggle, and planned maintenance."""

import math
from collections.abc import Iterator

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.health.faults import Stream, draw_faults
from lightloom.sim.campaign.events import INTERRUPTS, PAUSE, PLANNED, SLOWDOWN, rows_at
from lightloom.spec.catalogue.reliability import Reliability, Repair
from lightloom.spec.faults import FROM_FILE, FaultSettings
from lightloom.spec.recovery import Checkpoint


def routine_events(
    servers: int, settings: FaultSettings, seed: int, run: int, span_s: float
) -> Iterator[Floats]:
    if stragglers := settings.stragglers:
        lasts = Repair(median_s=stragglers.lasts_s, mean_s=stragglers.lasts_s, source=FROM_FILE)
        often = Reliability(mtbf_s=stragglers.every_s, source=FROM_FILE, repair=lasts)
        spells = draw_faults(Stream(seed, run, "stragglers"), servers, often, span_s)
        times_s = np.concatenate([spells.start_s, spells.end_s])
        order = np.argsort(times_s, kind="stable")
        # The job goes at the pace of its slowest server, so a second straggler adds nothing.
        slow = np.cumsum(np.repeat([1, -1], len(spells.start_s))[order]) > 0
        yield rows_at(times_s[order], SLOWDOWN, np.diff(slow * stragglers.slowdown, prepend=0))
    if maintenance := settings.maintenance:
        rows = rows_at(maintenance_windows_s(settings, seed, run, span_s), INTERRUPTS, PLANNED)
        rows[:, PAUSE] = maintenance.lasts_s
        yield rows


def maintenance_windows_s(settings: FaultSettings, seed: int, run: int, span_s: float) -> Floats:
    if not settings.maintenance:
        return np.zeros(0)
    every_s = settings.maintenance.every_s
    return np.arange(Stream(seed, run, "maintenance").rng("phase").random() * every_s, span_s, every_s)


def routine_goodput(servers: int, settings: FaultSettings, checkpoint: Checkpoint) -> float:
    """The share of time that they leave, in closed form."""
    kept = 1.0
    if stragglers := settings.stragglers:
        slow = -math.expm1(-servers * stragglers.lasts_s / stragglers.every_s)
        kept *= 1 - slow * stragglers.slowdown / (1 + stragglers.slowdown)
    if maintenance := settings.maintenance:
        stop_s = checkpoint.write_s + checkpoint.background_s + maintenance.lasts_s + checkpoint.restart_s
        kept *= max(1 - stop_s / maintenance.every_s, 0.0)
    return kept
