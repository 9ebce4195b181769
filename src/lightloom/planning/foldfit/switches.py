"""Matchings shared among parallel switches, and a bound on how soon they can finish."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.planning.foldfit.decompose import FULL_EFFORT, Cover, decompose


class Turn(NamedTuple):
    """One switch holds one matching for a time."""

    matching: int
    time_s: float


Queues = list[list[Turn]]  # [switch][turn]


@dataclass(frozen=True, eq=False)
class SwitchSchedule:
    """Each switch goes through its turns at its own pace, and pays the delay between them."""

    receivers: Ints  # [matching, sender]
    queues: Queues
    time_s: float
    lower_bound_s: float


def schedule_switches(demand_s: Floats, switches: int, delay_s: float) -> SwitchSchedule:
    """Serve each pair for `demand_s[sender, receiver]` in all, over direct circuits only."""
    ready_s, bound_s = np.zeros(switches), direct_bound_s(demand_s, switches, delay_s)
    shared = [(cover, share_out(cover, ready_s, delay_s)) for cover in covers(demand_s, switches, delay_s)]
    cover, queues = min(shared, key=lambda found: finish_s(found[1], delay_s))
    return SwitchSchedule(cover.receivers, queues, finish_s(queues, delay_s), bound_s)


def covers(demand_s: Floats, switches: int, delay_s: float, effort: float = FULL_EFFORT) -> list[Cover]:
    """With few turns a switch, the cheapest cover need not share out best, so others are tried too."""
    cover = decompose(demand_s, delay_s, effort)
    factors = (0.25, 4.0) if switches > 1 and len(cover.times_s) < 4 * switches and effort else ()
    return [cover, *(decompose(demand_s, factor * delay_s, effort / 2) for factor in factors)]


def finish_s(queues: Queues, delay_s: float) -> float:
    return max(
        (sum(t.time_s for t in queue) + delay_s * (len(queue) - 1) for queue in queues if queue), default=0.0
    )


def direct_bound_s(demand_s: Floats, switches: int, delay_s: float) -> float:
    """No schedule of direct circuits ends sooner, with each switch's first matching free.

    To end by T, an entry needs ceil(entry / T) turns. The turns of one sender or receiver are all different,
    so together they must fit on the switches, and some switch has at least its share of them.
    """
    src, dst = np.nonzero(demand_s)
    if not len(src):
        return 0.0
    size, sums = demand_s[src, dst], np.append(demand_s.sum(axis=1), demand_s.sum(axis=0))

    def possible(end_s: float) -> bool:
        needed = np.ceil(size / end_s)
        turns = np.concatenate([np.bincount(ends, needed, len(demand_s)) for ends in (src, dst)])
        spread_s = (sums + delay_s * np.maximum(turns - switches, 0)).max() / switches
        return max(spread_s, delay_s * (np.ceil(turns.max() / switches) - 1)) <= end_s

    spread_s = _bisect(possible, sums.max() / switches, sums.max() + delay_s * len(demand_s))[0]
    return max(spread_s, *(_crowded_bound_s(lines, switches, delay_s) for lines in (demand_s, demand_s.T)))


def _crowded_bound_s(lines: Floats, switches: int, delay_s: float) -> float:
    """Some switches take at least their share of a line's turns, and carry what the others have no turn for.

    Their number is not known, so the least over all numbers counts.
    """
    entries = np.count_nonzero(lines, axis=1)[:, None]
    smallest_s = np.sort(np.where(lines > 0, lines, np.inf), axis=1).cumsum(axis=1)
    share, crowded = -(-entries // switches), np.arange(1, switches + 1)
    carried = np.clip(entries - (switches - crowded) * (share - 1), 1, len(lines))
    turns = np.maximum(crowded * share, carried)
    ends_s = (np.take_along_axis(smallest_s, carried - 1, 1) + delay_s * (turns - crowded)) / crowded
    return float(ends_s.min(axis=1)[entries[:, 0] > 0].max())


def share_out(cover: Cover, ready_s: Floats, delay_s: float) -> Queues:
    """Longest first, then swaps, then cuts. `ready_s` is when each switch can start its first turn."""
    sizes, loads = cover.times_s + delay_s, ready_s - delay_s
    switch = np.empty(len(sizes), np.int64)
    for matching in np.argsort(-sizes, kind="stable"):
        switch[matching] = loads.argmin()
        loads[switch[matching]] += sizes[matching]
    for _ in range(4 * len(ready_s)):
        if not _swap(sizes, switch, loads):
            break
    queues: Queues = [[] for _ in ready_s]
    for matching in np.argsort(-sizes, kind="stable").tolist():
        queues[switch[matching]].append(Turn(matching, float(cover.times_s[matching])))
    if not len(sizes):
        return queues
    end_s = _bisect(lambda end_s: _cut(queues, loads, delay_s, end_s) is not None, 0.0, loads[switch].max())[
        1
    ]
    return _cut(queues, loads, delay_s, end_s) or queues


def _swap(sizes: Floats, switch: Ints, loads: Floats) -> bool:
    """Make the exchange or move that most evens out the busiest switch with another."""
    busiest = loads.argmax()
    mine = np.flatnonzero(switch == busiest)
    # Each switch also offers an item of no size, which makes an exchange a move.
    owner, theirs = np.append(switch, np.arange(len(loads))), np.append(sizes, np.zeros(len(loads)))
    moved = sizes[mine, None] - theirs
    gain = np.minimum(moved, loads[busiest] - loads[owner] - moved)
    if gain.max(initial=0.0) <= 1e-9 * abs(loads[busiest]):
        return False
    given, taken = np.unravel_index(gain.argmax(), gain.shape)
    loads[busiest] -= moved[given, taken]
    loads[owner[taken]] += moved[given, taken]
    switch[mine[given]] = owner[taken]
    switch[taken : taken + 1] = busiest
    return True


def _cut(queues: Queues, loads: Floats, delay_s: float, end_s: float) -> Queues | None:
    """End by `end_s` by moving parts of each late switch's longest turn to switches with room."""
    cut, rooms = [list(queue) for queue in queues], (end_s - delay_s - loads).tolist()
    for late in np.argsort(-loads).tolist():
        excess = float(loads[late] - end_s)
        if excess <= 0 or not queues[late]:
            continue
        matching, time_s = cut[late][0]
        if excess >= time_s:
            return None
        cut[late][0] = Turn(matching, time_s - excess)
        while excess > 0:
            room = min((room for room in rooms if room >= excess), default=max(rooms))
            if room <= 0:
                return None
            switch, part = rooms.index(room), min(room, excess)
            cut[switch].append(Turn(matching, part))
            rooms[switch], excess = room - part - delay_s, excess - part
    return cut


def _bisect(holds: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    while high - low > 1e-7 * high:
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return float(low), float(high)
