"""LightReserve in service: move and warm spare lasers where they are likely to be needed."""

import math

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import kernel


@kernel
def demand_tail(risks: Floats, background: float, tail: Floats) -> None:
    """Fill `tail[k]` with the chance that a pool needs more than k spares.

    Each laser under alarm fails with its risk, and `background` more are expected to without warning.
    """
    left, log_chance = 1.0, -background
    for k in range(len(tail)):
        left -= math.exp(log_chance)
        tail[k] = max(left, 0.0)
        log_chance += math.log(max(background, 1e-300) / (k + 1))
    for risk in risks:
        if 0 < risk <= 1:
            for k in range(len(tail) - 1, -1, -1):
                tail[k] += risk * ((tail[k - 1] if k else 1.0) - tail[k])


@kernel
def best_move(tails: Floats, spares: Ints, min_gain: float) -> tuple[int, int]:
    """The pools from and to which one spare cuts the expected dark lasers most, or (-1, -1).

    A pool's k-th spare is used with chance `tails[pool, k - 1]`, which falls as k grows. So repeating the
    best move until none gains anything reaches the best placement.
    """
    source, target, least, most = -1, -1, math.inf, -math.inf
    for pool in range(len(spares)):
        held = spares[pool]
        if held > 0 and _use(tails, pool, held - 1) < least:
            source, least = pool, _use(tails, pool, held - 1)
        if _use(tails, pool, max(held, 0)) > most:
            target, most = pool, _use(tails, pool, max(held, 0))
    return (source, target) if most - least > min_gain else (-1, -1)


@kernel
def _use(tails: Floats, pool: int, spare: int) -> float:
    return tails[pool, spare] if spare < tails.shape[1] else 0.0


@kernel
def spares_to_warm(tail: Floats, spares: int, min_chance: float) -> int:
    """How many of a pool's spares will be needed with at least `min_chance`."""
    warm = 0
    while warm < min(spares, len(tail)) and tail[warm] >= min_chance:
        warm += 1
    return warm
