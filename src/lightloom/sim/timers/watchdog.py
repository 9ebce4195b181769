"""How soon a port obeys a pause, and the PFC watchdog as SONiC polls it."""

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.spec.roce import Roce

_QUANTUM_BYTES = 64
_RATES = np.array([10, 25, 40, 50, 100, 200]) * 1e9 / 8
_QUANTA = np.array([67, 80, 118, 147, 394, 453, 905])  # up to each of those rates, and above them


def reaction_bytes(bytes_per_s: Floats | float) -> Floats:
    """What IEEE 802.3 lets a port send after a pause has reached it."""
    return np.asarray(_QUANTUM_BYTES * _QUANTA[np.searchsorted(_RATES, bytes_per_s)], float)


class Watchdog:
    """Watches many queues. `tripped` marks those on which its action is in force."""

    def __init__(self, roce: Roce, queues: int) -> None:
        self._detect_polls = _polls(roce.watchdog_detect_s, roce.watchdog_poll_s)
        self._restore_polls = _polls(roce.watchdog_restore_s, roce.watchdog_poll_s)
        self._polls_in_a_row = np.zeros(queues, np.int64)
        self.tripped = np.zeros(queues, np.bool_)

    def poll(self, stuck: Bools, quiet: Bools) -> Bools:
        """The queues that trip or are restored now.

        Since the last poll, a `stuck` queue was paused throughout, and a `quiet` one received no pause.
        """
        counting = np.where(self.tripped, quiet, stuck)
        self._polls_in_a_row = (self._polls_in_a_row + 1) * counting
        changed = self._polls_in_a_row >= np.where(self.tripped, self._restore_polls, self._detect_polls)
        self._polls_in_a_row[changed] = 0
        self.tripped ^= changed
        return changed


def promised_s(roce: Roce) -> float:
    """SONiC's own pass mark for detecting a storm."""
    return roce.watchdog_detect_s + roce.watchdog_poll_s


def _polls(wait_s: float, poll_s: float) -> int:
    return int(np.ceil(wait_s / poll_s - 1e-9))
