"""What happens to a job, as rows of numbers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats

# SERVERS and SLOWDOWN are changes; STALL and PAUSE are seconds.
TIME, INTERRUPTS, SERVERS, SLOWDOWN, STALL, PAUSE = range(6)
EVENT_COLUMNS = 6
PLANNED = -1.0  # under INTERRUPTS: the job saves its work, stops for the PAUSE, and restarts


def rows_at(times_s: Floats, column: int = INTERRUPTS, values: ArrayLike = 0.0) -> Floats:
    rows = np.zeros((len(times_s), EVENT_COLUMNS))
    rows[:, TIME], rows[:, column] = times_s, values
    return rows


def in_order(events: Sequence[Floats]) -> Floats:
    rows = np.concatenate([np.zeros((0, EVENT_COLUMNS)), *events])
    return rows.take(np.argsort(rows[:, TIME], kind="stable"), axis=0)
