"""FoldFit's packing: first fit decreasing, then a search for fewer windows."""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import kernel
from lightloom.base.units import parse_time

_ROUNDING = 1e-13  # of a window, so that 0.1 and 0.2 fit in 0.3
_TRIES_A_WINDOW = 2000
_EFFORT = 3e6  # sets of items tried in all
_MOST_ROUNDS = 200


def pack(sizes: Iterable[float | str], window: float | str) -> list[list[int]]:
    """Pack items into few windows. Returns each window's items, as indices into `sizes`.

    Give all as numbers in one unit, or all as times such as "40 us". The result never has more windows than
    first fit decreasing, which uses at most 11/9 x OPT + 6/9.
    """
    items, room = _checked(sizes, window)
    return _listed(_improved(items, room, first_fit_decreasing(items, room)))


def first_fit_decreasing(sizes: Floats, window: float) -> Ints:
    """The window of each item."""
    return _filled(sizes, window, 0)


def fewest_windows(sizes: Floats, window: float) -> int:
    """A lower bound: items over half a window are alone, and the rest must fit in the room they leave."""
    room = window * (1 + _ROUNDING)
    ordered = np.sort(sizes)
    below = np.append(0.0, ordered.cumsum())
    small = np.searchsorted(ordered, room / 2, "right")
    # With nothing under `least` counted, a window holding more than room - least has no useful room.
    least = np.append(0.0, ordered[:small])
    shared = np.searchsorted(ordered, room - least, "right")
    volume = below[shared] - below[np.searchsorted(ordered, least)]
    return int((len(sizes) - shared + np.maximum(shared - small, np.ceil(volume / room - 1e-9))).max())


def _checked(sizes: Iterable[float | str], window: float | str) -> tuple[Floats, float]:
    try:
        if isinstance(window, str):
            room, items = parse_time(window, "window"), np.array([parse_time(s, "sizes") for s in sizes])
        else:
            room, items = float(window), np.array(sizes if hasattr(sizes, "shape") else list(sizes), float)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            "pack: give sizes and window all as numbers, or all as times like '40 us'."
        ) from None
    if not 0 < room < math.inf:
        raise InputError(f"window: {window!r} holds nothing or has no end. Give a finite size above zero.")
    if items.ndim != 1:
        raise InputError(f"sizes: has shape {items.shape}. Give a flat list.")
    fits = (items >= 0) & (items <= room * (1 + _ROUNDING))
    if not fits.all():
        item = fits.argmin()
        raise InputError(
            f"sizes[{item}]: {items[item]:g} is not from 0 to the window, {room:g}. Split or drop it."
        )
    return items, room


def _listed(windows: Ints) -> list[list[int]]:
    items = np.argsort(windows, kind="stable").tolist()
    return [items[start:end] for start, end in pairwise([0, *np.bincount(windows).cumsum().tolist()])]


def _improved(sizes: Floats, window: float, windows: Ints) -> Ints:
    """Refill all windows as tightly as a search can, then the emptiest ones with a few others, repeatedly."""
    if not len(sizes):
        return windows
    target, rng, effort = max(fewest_windows(sizes, window), 1), np.random.default_rng(0), _EFFORT
    chosen = np.ones(windows.max() + 1, bool)
    for attempt in range(_MOST_ROUNDS):
        count = int(chosen.sum())
        if len(chosen) <= target or effort <= 0:
            break
        items = np.flatnonzero(chosen[windows])
        tries = int(min(_TRIES_A_WINDOW, _EFFORT / 2 / count))
        refilled = _filled(sizes[items], window, tries, rng if attempt else None)
        if _merit(sizes[items], refilled) >= _merit(sizes[items], windows[items]):
            windows[items] = len(chosen) + refilled
            windows = np.unique(windows, return_inverse=True)[1]
        effort -= tries * count / 8 + len(sizes)
        slack = window - np.bincount(windows, sizes)
        chosen = rng.random(len(slack)) < (slack / (slack.sum() or 1.0) * 8 + 12 / len(slack))
        chosen[slack.argmax()] = True
    return windows


def _merit(sizes: Floats, windows: Ints) -> tuple[int, float]:
    """Fewer windows, and then the slack gathered in few of them."""
    loads = np.bincount(np.unique(windows, return_inverse=True)[1], sizes)
    return -len(loads), float(loads @ loads)


def _filled(sizes: Floats, window: float, tries: int, rng: np.random.Generator | None = None) -> Ints:
    order = np.argsort(-sizes, kind="stable")
    openers = np.arange(len(sizes)) if rng is None else rng.permutation(len(sizes))
    windows = np.empty(len(sizes), np.int64)
    windows[order] = _fill(sizes[order], openers, window * (1 + _ROUNDING), tries)
    return windows


@kernel
def _fill(sizes: Floats, openers: Ints, room: float, tries: int) -> Ints:
    """Open a window with each item still unplaced, and give it the fullest set found in `tries` backtracks.

    Sizes fall. The first set tried takes the largest item that fits each time, which is first fit decreasing.
    """
    count = len(sizes)
    windows, onward = np.full(count, -1), np.arange(count + 1)
    held, best, left = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count + 1)
    opened = 0
    for opener in openers:
        if windows[opener] >= 0:
            continue
        windows[opener], onward[opener] = opened, opener + 1
        depth, start, left[0] = 0, 0, room - sizes[opener]
        best_depth, best_left, backtracks = 0, np.inf, 0
        while True:
            item = _next_that_fits(sizes, onward, start, left[depth])
            if item < count:
                held[depth], left[depth + 1] = item, left[depth] - sizes[item]
                depth, start = depth + 1, item + 1
                continue
            if left[depth] < best_left:
                best_depth, best_left = depth, left[depth]
                for place in range(depth):
                    best[place] = held[place]
            if depth == 0 or backtracks >= tries or best_left <= 2 * _ROUNDING * room:
                break
            depth, backtracks = depth - 1, backtracks + 1
            # An equal item in the same place would only repeat the search.
            start = _next_that_fits(sizes, onward, held[depth] + 1, sizes[held[depth]] * (1 - 1e-15))
        for item in best[:best_depth]:
            windows[item], onward[item] = opened, item + 1
        opened += 1
    return windows


@kernel
def _next_that_fits(sizes: Floats, onward: Ints, start: int, room: float) -> int:
    """The first unplaced item from `start` on that fits. `onward` skips placed items, and is shortened."""
    end = len(sizes)
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if sizes[middle] > room else (start, middle)
    while onward[start] != start:
        onward[start] = onward[onward[start]]
        start = onward[start]
    return start
