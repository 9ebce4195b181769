"""What a run's events do to the job: checkpoints, lost work, restarts, stalls and waits for spares."""

import math
from collections.abc import Sequence

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.spec.faults import Checkpoint

# An event is a row of these columns. SERVERS and SLOWDOWN are changes; STALL and PAUSE are seconds.
TIME, INTERRUPTS, SERVERS, SLOWDOWN, STALL, PAUSE = range(6)
EVENT_COLUMNS = 6

# Where wall time goes. The last entry of a ledger counts interruptions.
KEPT, CHECKPOINTS, LOST_WORK, RESTARTS, NO_SPARE, SLOWED, STALLED, PAUSED, INTERRUPTIONS = range(9)
LOSSES = {
    "checkpoints": CHECKPOINTS,
    "lost_work": LOST_WORK,
    "restarts": RESTARTS,
    "no_spare_server": NO_SPARE,
    "slowdown": SLOWED,
    "stalls": STALLED,
    "protection": PAUSED,
}
_SHORTEST_INTERVAL_S = 1.0


def best_interval_s(interruptions_per_s: float, write_s: float, span_s: float) -> float:
    """The checkpoint interval with the highest goodput under Poisson interruptions; at most `span_s`."""
    if interruptions_per_s == 0:
        return span_s
    low, high = 0.0, 1.0  # x = rate * interval solves x + log(1 - x) + rate * write = 0
    for _ in range(50):
        x = (low + high) / 2
        low, high = (x, high) if x + math.log1p(-x) + interruptions_per_s * write_s > 0 else (low, x)
    return min(max(low / interruptions_per_s, _SHORTEST_INTERVAL_S), span_s)


def job_ledger(
    events: Sequence[Floats], checkpoint: Checkpoint, interval_s: float, spare_servers: int, span_s: float
) -> Floats:
    """Seconds by use, then the count of interruptions. Events before 0 only set the starting state."""
    rows = np.concatenate([np.zeros((0, EVENT_COLUMNS)), *events])
    order = np.argsort(rows[:, TIME], kind="stable")
    ledger = np.zeros(INTERRUPTIONS + 1)
    times_s = (float(interval_s), float(checkpoint.write_s), float(checkpoint.restart_s), float(span_s))
    _play(rows, order, *times_s, float(spare_servers), ledger)
    return ledger


@kernel
def _play(
    rows: Floats,
    order: Ints,
    interval_s: float,
    write_s: float,
    restart_s: float,
    span_s: float,
    spares: float,
    ledger: Floats,
) -> None:
    now_s = phase_s = unsaved_s = slowdown = 0.0
    restarted_s = stalled_s = paused_s = 0.0  # when each of these ends
    interrupted_s = -1.0
    for step in range(len(order) + 1):
        at_s = min(rows[order[step], TIME], span_s) if step < len(order) else span_s
        if at_s > now_s and spares < 0:
            ledger[NO_SPARE] += at_s - now_s
            now_s, restarted_s = at_s, at_s + restart_s
        elif at_s > now_s:
            for use, until_s in ((RESTARTS, restarted_s), (STALLED, stalled_s), (PAUSED, paused_s)):
                idle_s = max(min(until_s, at_s) - now_s, 0.0)
                ledger[use] += idle_s
                now_s += idle_s
            phase_s, unsaved_s = _train(
                at_s - now_s, phase_s, unsaved_s, slowdown, interval_s, write_s, ledger
            )
            now_s = at_s
        if at_s >= span_s:
            break
        row = order[step]
        if at_s >= 0:
            # Faults at one moment are one interruption, and a job that waits for servers has none.
            if rows[row, INTERRUPTS] and at_s != interrupted_s and spares >= 0:
                ledger[INTERRUPTIONS] += 1
                ledger[LOST_WORK] += unsaved_s
                phase_s = unsaved_s = 0.0
                interrupted_s, restarted_s = at_s, at_s + restart_s
            stalled_s = max(stalled_s, at_s + rows[row, STALL])
            paused_s = max(paused_s, at_s + rows[row, PAUSE])
        spares -= rows[row, SERVERS]
        slowdown += rows[row, SLOWDOWN]
    ledger[KEPT] += unsaved_s


@kernel
def _train(
    length_s: float,
    phase_s: float,
    unsaved_s: float,
    slowdown: float,
    interval_s: float,
    write_s: float,
    ledger: Floats,
) -> tuple[float, float]:
    """Run undisturbed from `phase_s` into the checkpoint cycle. Returns the new phase and unsaved work."""
    cycles = (phase_s + length_s) // (interval_s + write_s)
    new_phase_s = phase_s + length_s - cycles * (interval_s + write_s)
    computing_s = cycles * interval_s + min(new_phase_s, interval_s) - min(phase_s, interval_s)
    speed = 1 / (1 + max(slowdown, 0.0))
    ledger[CHECKPOINTS] += length_s - computing_s
    ledger[SLOWED] += computing_s * (1 - speed)
    unsaved_s += computing_s * speed
    if cycles > 0:
        since_checkpoint_s = min(new_phase_s, interval_s) * speed
        ledger[KEPT] += unsaved_s - since_checkpoint_s
        unsaved_s = since_checkpoint_s
    return new_phase_s, unsaved_s
