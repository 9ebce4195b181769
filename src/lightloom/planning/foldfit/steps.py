"""Switches' queues as a plan's steps. A step ends when a port leaves or joins, and each pays a startup."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.fabric import Fabric
from lightloom.planning.foldfit.decompose import Cover
from lightloom.planning.foldfit.switches import Queues, Turn, share_out

_SHORTEST_STEPS = (0.0, 1.0, 3.0, 9.0, 27.0)  # in startups: longer steps waste port time but are fewer


class Slice(NamedTuple):
    matchings: Ints  # of each port, or -1
    time_s: float


def best_slices(cover: Cover, held: Bools, first_s: Floats, fabric: Fabric) -> tuple[float, list[Slice]]:
    """The quickest way found to run a cover, and its time.

    A port that is `held` first serves its present circuit for `first_s`. That circuit's number follows the
    cover's own matchings.
    """
    overhead_s = fabric.startup_s + fabric.hop_s
    present = [[Turn(len(cover.times_s) + port, float(s))] if s else [] for port, s in enumerate(first_s)]
    ready_s = np.where(held & (first_s == 0), fabric.reconfig_s, 0.0)
    free = share_out(cover, first_s + held * fabric.reconfig_s, fabric.reconfig_s)
    tries = [(free, shortest_s) for shortest_s in {overhead_s * steps for steps in _SHORTEST_STEPS}]
    tries += [(queues, math.inf) for queues in _in_rounds(cover, fabric.ports)]
    found = (
        _sliced([a + b for a, b in zip(present, queues, strict=True)], ready_s.tolist(), shortest_s, fabric)
        for queues, shortest_s in tries
    )
    return min(found, key=lambda timed: timed[0])


def _in_rounds(cover: Cover, ports: int) -> Iterator[Queues]:
    """All ports change together. Long matchings are cut into equal turns, so that rounds are level."""
    count = len(cover.times_s)
    least = -(-count // ports)
    pieces, longest = np.ones(count, np.int64), [(-s, m) for m, s in enumerate(cover.times_s.tolist())]
    heapq.heapify(longest)
    for rounds in sorted({least, least + 1, least + 2, 2 * least}) if count else ():
        for _ in range(rounds * ports - int(pieces.sum())):
            matching = longest[0][1]
            pieces[matching] += 1
            heapq.heapreplace(longest, (-float(cover.times_s[matching] / pieces[matching]), matching))
        turns = [Turn(m, -s) for s, m in sorted(longest) for _ in range(pieces[m])]
        yield [turns[port::ports] for port in range(ports)]
    yield [[Turn(m, s / ports) for m, s in enumerate(cover.times_s.tolist())]] * ports


def _sliced(
    queues: Queues, ready_s: list[float], shortest_s: float, fabric: Fabric
) -> tuple[float, list[Slice]]:
    """Run the queues with steps of at least `shortest_s`, unless every port's turn ends sooner.

    With no limit to that, a step also waits for all ports, which makes rounds.
    """
    overhead_s, waiting = fabric.startup_s + fabric.hop_s, [queue[::-1] for queue in queues]
    now_s, slices = 0.0, []
    while busy := [port for port, turns in enumerate(waiting) if turns]:
        now_s = max(now_s, min(ready_s[port] for port in busy))
        # Waiting a little for a port is cheaper than another step to let it in.
        patience_s = overhead_s if shortest_s < math.inf else math.inf
        now_s = max(now_s, *(ready_s[port] for port in busy if ready_s[port] <= now_s + patience_s))
        active = [port for port in busy if ready_s[port] <= now_s]
        lengths_s = [waiting[port][-1].time_s for port in active]
        joins_s = [ready_s[port] - now_s - overhead_s for port in busy if ready_s[port] > now_s]
        time_s = min(max(lengths_s), max(min(lengths_s + joins_s), shortest_s))
        time_s = max([time_s, *(length for length in lengths_s if length <= time_s + overhead_s)])
        now_s += overhead_s + time_s
        matchings = np.full(len(queues), -1)
        for port in active:
            matchings[port], length_s = waiting[port].pop()
            if length_s > time_s:
                waiting[port].append(Turn(int(matchings[port]), length_s - time_s))
            elif waiting[port] and waiting[port][-1].matching != matchings[port]:
                ready_s[port] = now_s + fabric.reconfig_s
        slices.append(Slice(matchings, time_s))
    return now_s, slices
