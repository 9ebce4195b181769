"""The chain of waits and flows that set the finish time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.model.traffic import Traffic
from lightloom.sim.flow.engine import Work
from lightloom.sim.flow.layout import Flows
from lightloom.sim.flow.sharing import Records

_TASK_FIELDS = ("end_s", "cause", "flow", "link")
Outages = dict[
    tuple[int, int], dict[float, float]
]  # (stage, flow) -> start -> end, of each time with no path


class Segment(NamedTuple):
    kind: str  # "transfer", "latency", "outage", or the kind of the stage's delay
    stage: int
    start_s: float
    end_s: float
    src: int | None = None
    dst: int | None = None
    link: int | None = None  # the flow's bottleneck when it ended


def critical_path(
    traffic: Traffic, flows: Flows, work: Work, records: Records, outages: Outages, stuck: int | None
) -> tuple[Segment, ...]:
    """Segments from time zero to the end, with no gap. After a time-out, they lead to the `stuck` flow."""
    if not len(work.tasks):
        return ()
    backwards = list(_backwards(traffic, flows, work, records, outages, stuck))
    return tuple(segment for segment in reversed(backwards) if segment.end_s > segment.start_s)


def _backwards(
    traffic: Traffic, flows: Flows, work: Work, records: Records, outages: Outages, stuck: int | None
) -> Iterator[Segment]:
    threads, (end_s, cause, last, link) = work.threads, (work.tasks[name] for name in _TASK_FIELDS)
    sides, flight_s = (
        (records["src_thread"], records["dst_thread"]),
        np.nan_to_num(records["latency_s"], posinf=0.0),
    )
    delay_s = work.stages["delay_s"].tolist()

    def ready_s(task: int) -> float:
        return float(end_s.item(cause.item(task) - 1)) if cause.item(task) else 0.0

    task = (
        _latest(end_s, threads) if stuck is None else int(records["stage"][stuck] * threads + sides[0][stuck])
    )
    while task >= 0:
        number, flow = task // threads, last.item(task) - 1 if stuck is None else stuck
        if flow >= 0:
            ends = flows.src.item(flow), flows.dst.item(flow)
            opener = max((number * threads + side.item(flow) for side in sides), key=ready_s)
            start_s, left_s, bottleneck = ready_s(opener) + delay_s[number], end_s.item(task), None
            if stuck is None:
                left_s = max(start_s, left_s - flight_s.item(flow) * traffic.stages[number].repeats)
                bottleneck = link.item(task)
                yield Segment("latency", number, left_s, end_s.item(task), *ends)
            for down_s, up_s in reversed(outages.get((number, flow), {}).items()):
                yield Segment("transfer", number, up_s, left_s, *ends, bottleneck)
                yield Segment("outage", number, down_s, up_s, *ends)
                left_s, bottleneck = down_s, None
            yield Segment("transfer", number, start_s, left_s, *ends, bottleneck)
            task, stuck = opener, None
        since_s, task = ready_s(task), cause.item(task) - 1
        yield Segment(traffic.stages[number].kind, number, since_s, since_s + delay_s[number])


def _latest(end_s: Floats, threads: int) -> int:
    """By stage first, since `argmax` would copy the whole field."""
    by_stage = end_s.reshape(-1, threads)
    stage = int(by_stage.max(axis=1).argmax())
    return stage * threads + int(by_stage[stage].argmax())
