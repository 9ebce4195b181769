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


def spend(risk: Floats, impact: Floats, cost: Floats, budget: float) -> Ints:
    """The parts that remove the most expected loss for at most `budget`."""
    useful = np.flatnonzero((risk * impact > 0) & (cost <= budget))
    if cost[useful].sum() <= budget:
        return useful
    if np.ptp(cost[useful]) == 0:
        return useful[most_urgent(risk[useful], impact[useful], int(budget / cost[useful[0]] + 1e-9))]
    from scipy.optimize import milp

    loss = (risk * impact)[useful]
    best = milp(
        -loss / loss.max(),
        integrality=1,
        bounds=(0, 1),
        constraints=(cost[useful], 0, budget),
        options={"mip_rel_gap": 1e-4, "presolve": False},
    )
    return useful[best.x > 0.5]
