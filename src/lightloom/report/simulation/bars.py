"""What each rank and track of a simulation was doing, as the bars of a timeline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.traffic import Pattern
from lightloom.sim.flow.result import Simulation

WAITING = "waiting for a peer"
Spans = list[tuple[float, float]]


class Bar(NamedTuple):
    kind: str
    row: str
    start_s: float
    end_s: float
    label: str


def track_bars(found: Simulation) -> Iterator[Bar]:
    stalls = defaultdict[int, Spans](list)
    for stall in found.stalls:
        stalls[stall.stage].append((stall.start_s, stall.end_s))
    for number, start_s, end_s in found.stage_spans():
        stage = found.traffic.stages[number]
        bar = Bar("transfer" if stage.pattern else stage.kind, stage.track, start_s, end_s, stage.label)
        yield from _with_outages([bar], stalls[number])


def rank_bars(found: Simulation, most: int) -> Iterator[Bar]:
    """Of some ranks that lost a path, and others that are evenly spaced."""
    stalls = defaultdict[tuple[int, int], Spans](list)
    for stall in found.stalls:
        for thread in stall.threads:
            stalls[stall.stage, thread].append((stall.start_s, stall.end_s))
    stalled = list(dict.fromkeys(thread for _, thread in stalls))[: most // 4]
    spaced = found.spaced_threads(most if found.traffic.threads <= most else most - len(stalled))

    @cache
    def peers(pattern: Pattern, thread: int) -> Ints:
        src, dst = np.broadcast_arrays(pattern.src_thread, pattern.dst_thread)
        return np.unique(np.concatenate(([thread], dst[src == thread], src[dst == thread])))

    for thread in sorted({*stalled, *spaced}):
        times_s = found.open_s[:, thread].tolist(), found.end_s[:, thread].tolist()
        for number, (stage, open_s, end_s) in enumerate(zip(found.traffic.stages, *times_s, strict=True)):
            if stage.pattern and open_s < end_s:
                # A peer that never came has NaN, which fmin passes over.
                met_s = float(np.fmin(end_s, found.open_s[number, peers(stage.pattern, thread)].max()))
                parts = ((WAITING, open_s, met_s), ("transfer", met_s, end_s))
                bars = [Bar(kind, f"rank {thread}", a, b, stage.label) for kind, a, b in parts if a < b]
                yield from _with_outages(bars, stalls.get((number, thread), []))


def merged(bars: Iterable[Bar], cell_s: float) -> list[Bar]:
    """Bars of one kind that start in one cell of a row become one, as long as they are together."""
    cells: dict[tuple[str, str, int], Bar] = {}
    for bar in bars:
        key = bar.kind, bar.row, int(bar.start_s / cell_s)
        if first := cells.get(key):
            end_s = min(max(first.end_s, bar.end_s), first.end_s + bar.end_s - bar.start_s)
            bar = first._replace(end_s=end_s, label="several, merged")
        cells[key] = bar
    return list(cells.values())


def _with_outages(bars: Iterable[Bar], outages: Spans) -> Iterator[Bar]:
    """The bars, cut wherever a flow had no path."""
    for bar in bars:
        now_s = bar.start_s
        for down_s, up_s in sorted(set(outages)):
            down_s, up_s = max(down_s, now_s), min(up_s, bar.end_s)
            if down_s < up_s:
                yield from [bar._replace(start_s=now_s, end_s=down_s)] * (now_s < down_s)
                yield bar._replace(kind="outage", start_s=down_s, end_s=up_s)
                now_s = up_s
        yield from [bar._replace(start_s=now_s)] * (now_s < bar.end_s)
