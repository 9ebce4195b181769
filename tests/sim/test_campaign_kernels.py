"""The campaign's kernels against references that look at one second after another."""

import numpy as np
import pytest

from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Parts
from lightloom.sim.campaign import Recovery, job
from lightloom.sim.campaign.domains import reactive_events
from lightloom.sim.campaign.events import INTERRUPTS, PAUSE, SERVERS, SLOWDOWN, STALL, TIME
from lightloom.spec.faults import LaserSettings
from lightloom.spec.recovery import Checkpoint

SPAN = 600


def ledger_by_the_second(rows, interval, write, background, restart, spares):
    ledger = np.zeros(job.INTERRUPTIONS + 1)
    phase = unsaved = saving = restarting = stalled = paused = 0
    for second in range(SPAN):
        now, before = rows[rows[:, TIME] == second], rows[rows[:, TIME] < second]
        if now[:, INTERRUPTS].any() and before[:, SERVERS].sum() <= spares:
            incomplete = saving * (phase < background)
            ledger[[job.INTERRUPTIONS, job.LOST_WORK, job.KEPT]] += 1, unsaved + incomplete, -incomplete
            phase, unsaved, saving, restarting = 0, 0, 0, restart
        stalled, paused = max([stalled, *now[:, STALL]]), max([paused, *now[:, PAUSE]])
        state = now.sum(axis=0) + before.sum(axis=0)
        if state[SERVERS] > spares:
            ledger[job.NO_SPARE] += 1
            restarting = restart + 1
        elif max(restarting, stalled, paused) > 0:
            ledger[job.RESTARTS if restarting > 0 else job.STALLED if stalled > 0 else job.PAUSED] += 1
        else:
            if phase < interval:
                unsaved += 1 / (1 + state[SLOWDOWN])
                ledger[job.SLOWED] += 1 - 1 / (1 + state[SLOWDOWN])
            else:
                ledger[job.CHECKPOINTS] += 1
            phase += 1
            if phase == interval + write:
                ledger[job.KEPT] += unsaved
                phase, unsaved, saving = 0, 0, unsaved
        restarting, stalled, paused = restarting - 1, stalled - 1, paused - 1
    ledger[job.KEPT] += unsaved
    return ledger


@pytest.mark.parametrize("seed", range(20))
def test_the_job_matches_its_reference(seed):
    rng = np.random.default_rng(seed)
    rows = []
    for start, end in np.sort(rng.choice(np.arange(-30, 640), 24, replace=False)).reshape(2, 12).T:
        servers, slowdown = (rng.integers(1, 3), 0) if rng.random() < 0.5 else (0, rng.random())
        stall, pause = rng.integers(0, 20, 2)
        rows += [[start, servers > 0, servers, slowdown, stall, pause], [end, 0, -servers, -slowdown, 0, 0]]
    rows = np.array(rows, float)
    interval, write, restart, spares = rng.integers([5, 1, 1, 3], [40, 8, 30, 12])
    background = seed % 2 * rng.integers(interval)
    recovery = Recovery(Checkpoint(write, restart, background_s=background))
    ledger = job.job_ledger([rows], recovery, interval, spares, SPAN)
    np.testing.assert_allclose(
        ledger, ledger_by_the_second(rows, interval, write, background, restart, spares), atol=1e-6
    )
    assert ledger[: job.INTERRUPTIONS].sum() == pytest.approx(SPAN)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("loss", ["window", "dark-channels"])
def test_laser_pools_match_their_reference(seed, loss):
    rng = np.random.default_rng(seed)
    parts = Parts("lasers", "laser", 24, domains=3, slowdown=(0.1, 0.3, 0.6, 1.0), servers_lost=2)
    times = rng.choice(SPAN // 2, 60, replace=False)
    start, size = np.sort(times[:30]) * 2.0, rng.choice([1, 1, 1, 1, 4, 12], 30)
    faults = FaultEvents.of(
        start, start + times[30:] // 4 * 2 + 1, rng.integers(24, size=30) // size * size, amount=size
    )
    rows = reactive_events(parts, LaserSettings(spare_share=0.25, empty_pool=loss), faults, float(SPAN))

    repairs = [[], [], []]  # when each failed laser of a pool comes back
    for second in range(SPAN):
        repairs = [[end for end in pool if end > second] for pool in repairs]
        before = [len(pool) - 2 for pool in repairs]
        for index in np.flatnonzero(faults.start_s == second):
            for laser in range(faults.part[index], faults.part[index] + size[index]):
                if laser % 8 >= before[laser // 8]:
                    repairs[laser // 8].append(faults.end_s[index])
        dark = [len(pool) - 2 for pool in repairs]
        now, state = rows[rows[:, TIME] == second], rows[rows[:, TIME] <= second].sum(axis=0)
        changes = [(old, new) for old, new in zip(before, dark, strict=True) if new > old]
        least = 0 if loss == "window" else 4
        assert now[:, INTERRUPTS].any() == any(old <= 4 and new > least for old, new in changes)
        assert now[:, STALL].any() == any(old < 0 for old, _ in changes)
        assert state[SERVERS] == 2 * sum(count > 4 for count in dark)
        worst = max([0, *(parts.slowdown[count - 1] for count in dark if 0 < count <= 4)])
        assert state[SLOWDOWN] == pytest.approx(worst)
