"""TriageGuard: spend a limited budget where risk times impact is highest."""

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel


@kernel
def most_urgent(risk: Floats, impact: Floats, slots: int) -> Ints:
    """The `slots` parts with the largest expected loss, largest first. Ties go to the earlier part.

    A part whose expected loss is zero or unknown is never chosen.
    """
    chosen = np.empty(max(min(slots, len(risk)), 0), np.int64)
    count = 0
    for part in range(len(risk)):
        loss = risk[part] * impact[part]
        if not loss > 0:
            continue
        place = count
        while place > 0 and loss > risk[chosen[place - 1]] * impact[chosen[place - 1]]:
            if place < len(chosen):
                chosen[place] = chosen[place - 1]
            place -= 1
        if place < len(chosen):
            chosen[place] = part
            count = min(count + 1, len(chosen))
    return chosen[:count]
