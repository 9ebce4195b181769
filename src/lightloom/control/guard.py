"""The guard between every predictive controller and the policy that is already deployed.

It is a small machine of integers, so that `guard_circuit` can be the same thing in hardware.
"""

from typing import Any, TypeVar

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.kernel import kernel
from lightloom.model.guard import FULL_CONFIDENCE, HIT, MISS, UNSCORED, GuardLimits

__all__ = ["HIT", "MISS", "UNSCORED", "Guard", "GuardLimits", "guard_step", "judge_risk", "new_guard"]

Action = TypeVar("Action")
_AGE, _SOUND, _RECORD, _TRUSTED, _STREAK = range(5)


@kernel
def new_guard(limits: GuardLimits) -> Ints:
    """The state of a guard that has seen no prediction."""
    state = np.zeros(5, np.int64)
    state[_AGE] = limits.max_age + 1
    state[_RECORD] = limits.start_record
    return state


@kernel
def guard_step(
    limits: GuardLimits, state: Ints, arrived: bool, valid: bool, confidence: int, verdict: int
) -> bool:
    """Advance one cycle, and say whether the predicted action passes in it.

    `valid` and `confidence` describe the prediction that `arrived`. `verdict` scores an earlier one.
    """
    if arrived:
        state[_AGE] = 0
        state[_SOUND] = valid and confidence >= limits.min_confidence
    else:
        state[_AGE] = min(state[_AGE] + 1, limits.max_age + 1)
    if verdict == HIT:
        state[_RECORD] = min(state[_RECORD] + 1, limits.record_max)
    elif verdict == MISS:
        state[_RECORD] = max(state[_RECORD] - limits.miss_cost, 0)
    state[_TRUSTED] = state[_RECORD] >= (limits.drop_below if state[_TRUSTED] else limits.trust_at)
    good = state[_AGE] <= limits.max_age and state[_SOUND] == 1 and state[_TRUSTED] == 1
    state[_STREAK] = min(state[_STREAK] + 1, limits.hold) if good else 0
    return state[_STREAK] == limits.hold


@kernel
def judge_risk(risk: float, low: float, high: float) -> tuple[bool, int]:
    """Whether a risk and its interval make sense, and the confidence that the interval's width gives."""
    if not 0 <= low <= risk <= high <= 1:
        return False, 0
    return True, int(FULL_CONFIDENCE * (1 - (high - low)))


class Guard:
    """Chooses, cycle by cycle, between a predicted action and the deployed one."""

    def __init__(self, limits: GuardLimits | None = None) -> None:
        self.limits = (limits or GuardLimits()).checked()
        self._state = new_guard(self.limits)
        self._held: Any = None
        self.passing = False

    def choose(
        self,
        predicted: Action,
        deployed: Action,
        *,
        confidence: float | None,
        was_right: bool | None = None,
    ) -> Action:
        """`confidence` runs from 0 to 1, and is None if no prediction came, so the last one stands.

        `was_right` scores an earlier prediction. Keep scoring while the guard is closed: that reopens it.
        """
        if confidence is not None:
            self._held = predicted
        valid = confidence is not None and bool(0 <= confidence <= 1)
        scaled = int(FULL_CONFIDENCE * confidence) if confidence and valid else 0
        verdict = UNSCORED if was_right is None else HIT if was_right else MISS
        self.passing = guard_step(self.limits, self._state, confidence is not None, valid, scaled, verdict)
        return self._held if self.passing else deployed
