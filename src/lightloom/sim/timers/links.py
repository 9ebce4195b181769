"""From a link's outages to what the switches believe: hold times, damping, keep-alives and convergence.

The packet simulator, the flow simulator and the fault campaign all take their timers from here.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lightloom.base.arrays import Bools
from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.spec.roce import Roce

Span = tuple[float, float]  # from one time until another, in seconds


class Damped(NamedTuple):
    down: list[Span]  # as reported to routing
    penalties: list[float]  # after each loss of carrier
    suppressed: list[Span]


@dataclass(frozen=True, slots=True)
class Belief:
    """When one link is kept out of use."""

    local: list[Span]  # by the devices at its ends
    everywhere: list[Span]  # by the routes of all the others
    suppressed: list[Span]


def merged(spans: Iterable[Span]) -> list[Span]:
    """The union, in order."""
    union: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(end, union[-1][1])
        else:
            union.append((start, end))
    return union


def damp(roce: Roce, down: Sequence[Span]) -> Damped:
    """SONiC's additive-increase, exponential-decay damping. An invalid set of values turns it off."""
    if not _damps(roce):
        return Damped(list(down), [], [])
    ceiling = roce.reuse_threshold * 2 ** min(roce.max_suppress_s / roce.half_life_s, 64)
    penalties: list[float] = []
    held: list[Span] = []
    penalty, last_s = 0.0, -math.inf
    for start_s, _ in down:
        penalty = min(penalty * 2 ** ((last_s - start_s) / roce.half_life_s) + roce.flap_penalty, ceiling)
        last_s = start_s
        penalties.append(penalty)
        if penalty > roce.suppress_threshold or (held and start_s < held[-1][1]):
            held.append((start_s, start_s + roce.half_life_s * math.log2(penalty / roce.reuse_threshold)))
    return Damped(merged([*down, *held]), penalties, merged(held))


def believe(
    roce: Roce, dark: Sequence[Span], silent: Sequence[Span], drained: Sequence[Span], *, to_host: bool
) -> Belief:
    """A link has no carrier while `dark`, has one but passes nothing while `silent`, and may be `drained`."""
    damped = damp(roce, _noticed(dark, roce.hold_down_s, roce.hold_up_s))
    keep_alive_s = roce.lacp_s if to_host else min(roce.bfd_s, roce.bgp_hold_s)
    expired = [(s + keep_alive_s, e) for s, e in merged([*silent, *dark]) if e - s > keep_alive_s]
    down = merged((start, end + roce.rejoin_s) for start, end in (*damped.down, *expired))
    everywhere = _later([*down, *drained], max(roce.repair_s, roce.converge_s))
    # A drained link keeps forwarding until no route leads to it.
    local = merged([*_later(down, roce.repair_s), *_later(drained, max(roce.repair_s, roce.converge_s))])
    return Belief(local, everywhere, damped.suppressed)


def beliefs(
    roce: Roce, faults: FaultEvents, to_host: Bools, drained: Mapping[int, Sequence[Span]]
) -> dict[int, Belief]:
    """Of each part that has a fault or is `drained`. `to_host` marks those that end at a host."""
    dark, mute = faults.spans(Effect.DOWN), faults.spans(Effect.MUTE)
    return {
        part: believe(
            roce, dark.get(part, ()), mute.get(part, ()), drained.get(part, ()), to_host=bool(to_host[part])
        )
        for part in sorted({*faults.part.tolist(), *drained})
    }


def _noticed(dark: Sequence[Span], hold_down_s: float, hold_up_s: float) -> list[Span]:
    reported: list[Span] = []
    for start, end in merged(dark):
        if reported and start <= reported[-1][1]:
            reported[-1] = reported[-1][0], end + hold_up_s
        elif end - start > hold_down_s:
            reported.append((start + hold_down_s, end + hold_up_s))
    return reported


def _later(spans: Iterable[Span], delay_s: float) -> list[Span]:
    return merged((start + delay_s, end + delay_s) for start, end in spans)


def _damps(roce: Roce) -> bool:
    return (
        roce.damping
        and roce.flap_penalty > 0
        and 0 < roce.reuse_threshold <= roce.suppress_threshold
        and 0 < roce.half_life_s <= roce.max_suppress_s
    )
