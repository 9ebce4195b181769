"""Tables too large to hold. A steady lane keeps a sample in so many, and one that moves keeps them all."""

import math
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.formats.operator.capture import Capture, Rows

MOST_SAMPLES = 10_000_000
_KEPT_AFTER_A_MOVE = 24
# A reading has moved when it differs by more than the first number, plus the second times its old value.
_MOVES = {
    "rx_power_dbm": (1.5, 0.0),
    "tx_power_dbm": (1.5, 0.0),
    "bias_ma": (0.0, 0.04),
    "bias_rise": (0.04, 0.0),
    "ber": (1e-8, 9.0),
    "temperature_c": (15.0, 0.0),
}
_SEEN, _TO_KEEP, _NEWEST_S, _READINGS = range(4)  # The columns of a lane's state.


class _Kept:
    """Rows in a few large arrays, which cost nothing until written. Many small ones would never be freed."""

    def __init__(self, channels: int) -> None:
        self._count = 0
        self._columns = [
            np.empty(2 * MOST_SAMPLES, kind) for kind in (np.int32, np.int32, *[float] * (channels + 1))
        ]

    def add(self, module: Ints, lane: Ints, time_s: Floats, values: Floats) -> None:
        end = self._count + len(module)
        for place, more in enumerate((module, lane, time_s, *values)):
            if end > len(self._columns[place]):
                self._columns[place] = np.resize(self._columns[place], 3 * end // 2)
            self._columns[place][self._count : end] = more
        self._count = end

    def rows(self, modules: Sequence[str], lanes: Sequence[str], channels: Sequence[str]) -> Rows:
        module, lane, time_s, *values = (column[: self._count] for column in self._columns)
        readings = dict(zip(channels, values, strict=True))
        return Rows(modules=modules, module=module, lanes=lanes, lane=lane, time_s=time_s, readings=readings)


class Thinner:
    """Takes the rows of all the tables of one run, in any order."""

    def __init__(self, table_bytes: float) -> None:
        self._table_bytes, self._stride = table_bytes, 0
        self._modules: dict[str, int] = {}
        self._lanes: dict[str, int] = {}
        self._states: dict[tuple[str, ...], Floats] = {}  # [module, lane, column], for each set of channels
        self._kept: dict[tuple[str, ...], _Kept] = {}

    def is_needed(self, samples_per_byte: float) -> bool:
        """The first table decides. The stride shares no factor with 24, so it meets every hour of the day."""
        if not self._stride:
            self._stride = max(math.ceil(self._table_bytes * samples_per_byte / MOST_SAMPLES), 1)
            while math.gcd(self._stride, 24) > 1:
                self._stride += 1
        return self._stride > 1

    def take(self, rows: Rows, capture: Capture) -> None:
        channels = tuple(rows.readings)
        module, lane = (
            _numbers(self._modules, rows.modules)[rows.module],
            _numbers(self._lanes, rows.lanes)[rows.lane],
        )
        moves = np.array([_MOVES.get(channel, (math.inf, 0.0)) for channel in channels])
        values, keep = np.stack(list(rows.readings.values())), np.empty(len(module), bool)
        clash = _thin(self._state(channels), module, lane, rows.time_s, values, moves, self._stride, keep)
        if clash >= 0 and rows.lines is not None and not capture.skipped:
            port = rows.modules[rows.module[clash]]
            capture.skip(
                f"line {rows.lines[clash]}, or another row of {port} that differs from it at that time"
            )
        if channels not in self._kept:
            self._kept[channels] = _Kept(len(channels))
        self._kept[channels].add(module[keep], lane[keep], rows.time_s[keep], values[:, keep])

    def finish(self, capture: Capture) -> None:
        """Adds what was kept to `capture`, with each lane's newest readings."""
        while self._kept:
            channels, kept = self._kept.popitem()
            state = self._states.pop(channels)
            module, lane = np.nonzero(state[:, :, _SEEN] > 0)
            newest = state[module, lane, _READINGS + len(channels) :].T
            kept.add(module, lane, state[module, lane, _NEWEST_S], newest)
            capture.rows.append(kept.rows(list(self._modules), list(self._lanes), channels))
            note = (
                f"The tables are large, so of a steady lane only one sample in {self._stride} and the newest "
                "are used. A lane whose light moves by 1.5 dB, bias by 4% or BER tenfold keeps the next 24."
            )
            capture.notes[note] = None

    def _state(self, channels: tuple[str, ...]) -> Floats:
        """With room for every module and lane so far."""
        old = self._states.get(channels, np.empty((0, 0, _READINGS + 2 * len(channels))))
        if len(self._modules) > len(old) or len(self._lanes) > old.shape[1]:
            new = np.full(
                (max(len(old), len(self._modules) * 5 // 4), len(self._lanes), old.shape[2]), np.nan
            )
            new[:, :, :_READINGS] = 0, 0, -np.inf
            new[: len(old), : old.shape[1]] = old
            self._states[channels] = new
        return self._states[channels]


def _numbers(known: dict[str, int], names: Sequence[str]) -> Ints:
    numbers = np.fromiter(map(known.get, names, repeat(-1)), np.int32, len(names))
    for place in np.flatnonzero(numbers < 0).tolist():
        numbers[place] = known.setdefault(names[place], len(known))
    return numbers


@kernel
def _thin(
    states: Floats,
    module: Ints,
    lane: Ints,
    time_s: Floats,
    values: Floats,
    moves: Floats,
    stride: int,
    keep: Bools,
) -> int:
    """Marks the rows to keep. Gives a row that disagrees with another of its lane and time, or -1.

    After its counts and time, a state holds the readings at the last move, and then the newest ones.
    """
    channels, clash = len(values), -1
    for row in range(len(module)):
        state = states[module[row], lane[row]]
        for channel in range(channels):
            value, before, newest = values[channel, row], _READINGS + channel, _READINGS + channels + channel
            if np.isnan(value):
                continue
            if abs(value - state[before]) > moves[channel, 0] + moves[channel, 1] * abs(state[before]):
                state[_TO_KEEP], state[before] = _KEPT_AFTER_A_MOVE, value
            elif np.isnan(state[before]):
                state[_TO_KEEP], state[before] = max(state[_TO_KEEP], 1), value
            if time_s[row] == state[_NEWEST_S] and abs(value - state[newest]) > 0:
                clash = row
            if time_s[row] >= state[_NEWEST_S]:
                state[newest] = value
        keep[row] = state[_TO_KEEP] > 0 or int(state[_SEEN]) % stride == 0
        state[_SEEN], state[_TO_KEEP] = state[_SEEN] + 1, max(state[_TO_KEEP] - 1, 0)
        state[_NEWEST_S] = max(state[_NEWEST_S], time_s[row])
    return clash
