"""What a run's events do to the job: checkpoints, lost work, restarts, stalls and waits for spares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.kernel import kernel
from lightloom.sim.campaign.events import INTERRUPTS, PAUSE, PLANNED, SLOWDOWN, STALL, TIME, in_order
from lightloom.sim.campaign.recovery import Recovery

# Where wall time goes. The last entry of a ledger counts interruptions.
KEPT, CHECKPOINTS, LOST_WORK, RESTARTS, NO_SPARE, SLOWED, STALLED, PAUSED, SHRUNK, MAINTAINED = range(10)
INTERRUPTIONS = 10
LOSSES = {
    "checkpoints": CHECKPOINTS,
    "lost_work": LOST_WORK,
    "restarts": RESTARTS,
    "no_spare_server": NO_SPARE,
    "fewer_gpus": SHRUNK,
    "slowdown": SLOWED,
    "stalls": STALLED,
    "protection": PAUSED,
    "maintenance": MAINTAINED,
}


class _Times(NamedTuple):
    interval_s: float
    write_s: float
    background_s: float
    restart_s: float
    stop_s: float
    most_redone_s: float
    span_s: float


class _Progress(NamedTuple):
    phase_s: float  # into the checkpoint cycle
    unsaved_s: float  # the work since the last checkpoint
    saving_s: float  # the work that this checkpoint added, which is at risk until it is complete


def job_ledger(
    events: Sequence[Floats], recovery: Recovery, interval_s: float, spare_servers: int, span_s: float
) -> Floats:
    """Seconds by use, then the count of interruptions. Events before 0 only set the starting state."""
    checkpoint, ledger = recovery.checkpoint, np.zeros(INTERRUPTIONS + 1)
    saving = (interval_s, checkpoint.write_s, checkpoint.background_s, checkpoint.restart_s)
    times = _Times(*map(float, (*saving, recovery.stop_s, recovery.most_redone_s, span_s)))
    _play(*recovery.respond(in_order(events), spare_servers), times, ledger)
    return ledger


@kernel
def _play(rows: Floats, missing_after: Floats, times: _Times, ledger: Floats) -> None:
    now_s = slowdown = missing = 0.0
    maintained_s = restarted_s = stalled_s = paused_s = 0.0  # when each of these ends
    interrupted_s = -1.0
    work = _Progress(0.0, 0.0, 0.0)
    for row in range(len(rows) + 1):
        at_s = min(rows[row, TIME], times.span_s) if row < len(rows) else times.span_s
        if at_s > now_s and missing >= 1:
            work = _roll_back(work, times, ledger)
            ledger[NO_SPARE] += at_s - now_s
            now_s, restarted_s = at_s, at_s + times.restart_s
        elif at_s > now_s:
            stops = (
                (MAINTAINED, maintained_s),
                (RESTARTS, restarted_s),
                (STALLED, stalled_s),
                (PAUSED, paused_s),
            )
            for use, until_s in stops:
                idle_s = max(min(until_s, at_s) - now_s, 0.0)
                ledger[use] += idle_s
                now_s += idle_s
            work = _train(at_s - now_s, work, slowdown, missing, times, ledger)
            now_s = at_s
        if at_s >= times.span_s:
            break
        if at_s >= 0 and rows[row, INTERRUPTS] == PLANNED:
            ledger[KEPT] += work.unsaved_s
            work = _Progress(0.0, 0.0, 0.0)
            planned_s = times.write_s + times.background_s + rows[row, PAUSE] + times.restart_s
            maintained_s = max(maintained_s, at_s + planned_s)
        elif at_s >= 0:
            # Faults at one moment are one interruption, and a job that waits for servers has none.
            if rows[row, INTERRUPTS] and at_s != interrupted_s and missing < 1:
                ledger[INTERRUPTIONS] += 1
                interrupted_s, restarted_s = at_s, max(restarted_s, at_s + times.stop_s)
                if times.most_redone_s == np.inf:
                    work = _roll_back(work, times, ledger)
                else:
                    redone_s = min(work.unsaved_s, times.most_redone_s)
                    ledger[LOST_WORK] += redone_s
                    work = _Progress(work.phase_s, work.unsaved_s - redone_s, work.saving_s)
            stalled_s = max(stalled_s, at_s + rows[row, STALL])
            paused_s = max(paused_s, at_s + rows[row, PAUSE])
        missing = missing_after[row]
        slowdown += rows[row, SLOWDOWN]
    ledger[KEPT] += work.unsaved_s


@kernel
def _roll_back(work: _Progress, times: _Times, ledger: Floats) -> _Progress:
    """To the last checkpoint that is complete."""
    incomplete_s = work.saving_s if work.phase_s < times.background_s else 0.0
    ledger[KEPT] -= incomplete_s
    ledger[LOST_WORK] += work.unsaved_s + incomplete_s
    return _Progress(0.0, 0.0, 0.0)


@kernel
def _train(
    length_s: float, work: _Progress, slowdown: float, missing: float, times: _Times, ledger: Floats
) -> _Progress:
    """Run undisturbed for so long."""
    interval_s, cycle_s = times.interval_s, times.interval_s + times.write_s
    cycles = (work.phase_s + length_s) // cycle_s
    phase_s = work.phase_s + length_s - cycles * cycle_s
    computing_s = cycles * interval_s + min(phase_s, interval_s) - min(work.phase_s, interval_s)
    speed = (1 - missing) / (1 + max(slowdown, 0.0))
    ledger[CHECKPOINTS] += length_s - computing_s
    ledger[SHRUNK] += computing_s * missing
    ledger[SLOWED] += computing_s * (1 - missing - speed)
    unsaved_s = work.unsaved_s + computing_s * speed
    if cycles == 0:
        return _Progress(phase_s, unsaved_s, work.saving_s)
    since_s = min(phase_s, interval_s) * speed
    ledger[KEPT] += unsaved_s - since_s
    return _Progress(phase_s, since_s, unsaved_s - since_s if cycles == 1 else interval_s * speed)
