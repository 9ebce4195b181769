import math

import pytest

from lightloom.base.errors import InputError
from lightloom.control.guard import Guard, GuardLimits, judge_risk

LIMITS = GuardLimits(start_record=15)


def run(guard, cycles, **inputs):
    return "".join(guard.choose("P", "d", **inputs) for _ in range(cycles))


@pytest.fixture
def trusted():
    guard = Guard(LIMITS)
    assert run(guard, 4, confidence=1) == "ddPP"
    return guard


def test_a_new_predictor_has_to_earn_its_record():
    assert run(Guard(), 20, confidence=1) == "d" * 20
    assert run(Guard(), 11, confidence=1, was_right=True) == "d" * 9 + "PP"


def test_silence_falls_back_at_the_bound(trusted):
    assert run(trusted, LIMITS.silence_bound, confidence=None) == "PPd"


@pytest.mark.parametrize("confidence", [0, 0.4, math.nan, 1.5, -1, math.inf])
def test_a_bad_prediction_falls_back_at_once_and_returns_slowly(trusted, confidence):
    assert run(trusted, 1, confidence=confidence) + run(trusted, 3, confidence=1) == "dddP"


def test_misses_close_it_at_the_bound_and_one_hit_does_not_reopen_it(trusted):
    assert run(trusted, LIMITS.miss_bound, confidence=1, was_right=False) == "PPPPPd"
    assert run(trusted, 7, confidence=1, was_right=True) == "ddddddP"


def test_risks_are_judged_by_their_intervals():
    assert judge_risk(0.5, 0.5, 0.5) == (True, 255)
    assert judge_risk(0.5, 0.0, 1.0) == (True, 0)
    for broken in [(math.nan, 0.0, 1.0), (0.2, 0.3, 0.4), (1.2, 1.0, 1.3)]:
        assert judge_risk(*broken) == (False, 0)


def test_limits_without_sense_are_refused():
    with pytest.raises(InputError, match="drop_below: 9 is out of range"):
        Guard(GuardLimits(drop_below=9))
