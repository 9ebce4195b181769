import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.planning.foldfit.packing import fewest_windows, first_fit_decreasing, pack

TIGHT = [51] * 4 + [27] * 4 + [26] * 4 + [23] * 8


def slow_first_fit(sizes, window):
    loads, windows = [], {}
    for item in sorted(range(len(sizes)), key=lambda item: -sizes[item]):
        windows[item] = next((w for w, load in enumerate(loads) if load + sizes[item] <= window), len(loads))
        loads += [0] * (windows[item] == len(loads))
        loads[windows[item]] += sizes[item]
    return [windows[item] for item in range(len(sizes))]


def optimum(sizes, window):
    """For each subset, the fewest windows and then the emptiest last one."""
    best = [(1, 0)]
    for subset in range(1, 2 ** len(sizes)):
        before = [(*best[subset ^ 1 << item], size) for item, size in enumerate(sizes) if subset >> item & 1]
        best.append(
            min((n, load + size) if load + size <= window else (n + 1, size) for n, load, size in before)
        )
    return best[-1][0]


def count(sizes, window):
    windows = pack(sizes, window)
    assert sorted(item for items in windows for item in items) == list(range(len(sizes)))
    assert all(items and sum(sizes[item] for item in items) <= window for items in windows)
    return len(windows)


@pytest.mark.parametrize("seed", range(100))
def test_the_guarantee_holds_against_the_exact_optimum(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(*[(0, 101), (20, 52), (15, 40)][seed % 3], rng.integers(1, 12)).tolist()
    greedy, best = first_fit_decreasing(np.array(sizes, float), 100), optimum(sizes, 100)
    assert greedy.tolist() == slow_first_fit(sizes, 100)
    assert fewest_windows(np.array(sizes, float), 100) <= best <= count(sizes, 100) <= greedy.max() + 1
    assert 9 * (greedy.max() + 1) <= 11 * best + 6


@pytest.mark.parametrize(
    ("sizes", "window", "greedy", "best"), [(TIGHT, 100, 8, 6), ([4, 4, 3, 3, 3, 3], 10, 3, 2)]
)
def test_first_fit_s_worst_cases_are_repaired(sizes, window, greedy, best):
    assert first_fit_decreasing(np.array(sizes, float), window).max() + 1 == greedy
    assert count(sizes, window) == best == sum(sizes) / window


def test_triplets_come_near_their_known_optimum():
    pairs = np.random.default_rng(1).integers(251, 374, (40, 2))
    sizes = [*pairs.ravel().tolist(), *(1000 - pairs.sum(axis=1)).tolist()]
    assert count(sizes, 1000) <= 41 < max(slow_first_fit(sizes, 1000)) + 1


def test_rounding_units_and_nothing():
    assert pack([0.1, 0.2], 0.3) == pack(["100 us", "0.2 ms"], "300 us") == pack(iter([0, 0]), 1) == [[0, 1]]
    assert pack([], 1) == []


@pytest.mark.parametrize(
    ("sizes", "window", "message"),
    [
        ([1, 5], 4, r"sizes\[1\]"),
        ([-1], 4, "from 0"),
        ([np.nan], 4, "nan"),
        ([1], 0, "window"),
        (["1 s"], 2, "all as"),
    ],
)
def test_bad_input(sizes, window, message):
    with pytest.raises(InputError, match=message):
        pack(sizes, window)
