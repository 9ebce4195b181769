"""Traffic laid out as the arrays that the event loop works on."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import entry_kernel
from lightloom.model.traffic import MAX_TASKS, Pattern, Traffic
from lightloom.sim.flow.engine import CLOCK, STAGE, TASK, Work
from lightloom.sim.flow.heap import new_heap, put
from lightloom.sim.flow.sharing import FLOW, IDLE, Records


@dataclass(frozen=True, eq=False)
class Flows:
    """The flows of all distinct patterns, numbered one pattern after another."""

    patterns: tuple[Pattern, ...]
    start: Ints
    src: Ints
    dst: Ints

    @classmethod
    def of(cls, traffic: Traffic) -> Self:
        patterns = tuple(dict.fromkeys(stage.pattern for stage in traffic.stages if stage.pattern))
        start = np.cumsum([0, *(len(pattern.src) for pattern in patterns)])
        return cls(patterns, start, column(patterns, "src"), column(patterns, "dst"))


def column(patterns: tuple[Pattern, ...], name: str, dtype: type = np.int32) -> Records:
    parts = (np.broadcast_to(getattr(pattern, name), len(pattern.src)) for pattern in patterns)
    return np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype)


def lay_out(traffic: Traffic, flows: Flows, *, barriers: bool, by_bytes: bool) -> tuple[Work, Records]:
    """The work at time zero, and a record for each flow. Under barriers, all threads are one."""
    threads = 1 if barriers else traffic.threads
    tasks = threads * len(traffic.stages)
    if tasks > MAX_TASKS:
        raise InputError(
            f"{traffic.description}: has {len(traffic.stages):,} stages on {threads:,} ranks, over the "
            f"limit of {MAX_TASKS:,} in all. Use barriers, or fewer ranks."
        )
    records = np.zeros(len(flows.src), FLOW)
    records["owner"], records["weight"] = IDLE, column(flows.patterns, "weight", np.float64)
    if not barriers:
        records["src_thread"], records["dst_thread"] = (
            column(flows.patterns, n) for n in ("src_thread", "dst_thread")
        )
    stages, followers = _stages(traffic, flows)
    work = Work(
        threads=threads,
        stages=stages,
        followers=followers,
        touch_start=np.zeros((len(flows.patterns) + 1) * threads + 2, np.int32),
        touch=np.empty(2 * len(records), np.int32),
        size_bytes=column(flows.patterns, "size_bytes", np.float64),
        tasks=np.zeros(tasks, TASK),
        timers=new_heap(tasks, rekeyed=False),
        fresh=np.empty(len(records), np.int32),
        clock=np.array([(0.0, np.inf, 0, 0, 0)], CLOCK),
        by_bytes=by_bytes,
    )
    _prepare(work, records, flows.start)
    return work, records


def _stages(traffic: Traffic, flows: Flows) -> tuple[Records, Ints]:
    numbers: dict[Pattern | None, int] = {pattern: i for i, pattern in enumerate((*flows.patterns, None))}
    followers: list[list[int]] = [[] for _ in traffic.stages]
    last_user: dict[Pattern | None, int] = {}
    rows = []
    for number, stage in enumerate(traffic.stages):
        after = {*stage.after, last_user[stage.pattern]} if stage.pattern in last_user else {*stage.after}
        if stage.pattern:
            last_user[stage.pattern] = number
        for earlier in after:
            followers[earlier].append(number)
        delay_s = stage.delay_s * stage.repeats
        rows.append(
            (delay_s, stage.scale, stage.repeats, numbers[stage.pattern], len(after), 0, 0, stage.joint)
        )
    stages = np.array(rows, STAGE)
    stages["end"] = np.cumsum([*map(len, followers)])
    stages["first"][1:] = stages["end"][:-1]
    return stages, np.fromiter(chain.from_iterable(followers), np.int32)


@entry_kernel
def _prepare(work: Work, flows: Records, pattern_start: Ints) -> None:
    """List each thread's flows by a counting sort, and time the stages that wait for nothing."""
    start = work.touch_start
    for filling in range(2):
        for pattern in range(len(pattern_start) - 1):
            for index in range(pattern_start[pattern], pattern_start[pattern + 1]):
                sender, receiver = flows[index]["src_thread"], flows[index]["dst_thread"]
                for end in range(1 + (sender != receiver)):
                    # Counts go two places ahead and cursors one, so the filled cursors end as the starts.
                    thread, ahead = receiver if end else sender, 1 if filling else 2
                    row = pattern * work.threads + thread + ahead
                    if filling:
                        work.touch[start[row]] = index
                    start[row] += 1
        for row in range(1, 0 if filling else len(start)):
            start[row] += start[row - 1]
    for number in range(len(work.stages)):
        if work.stages[number]["waits"] == 0:
            for task in range(number * work.threads, (number + 1) * work.threads):
                put(work.timers, task, work.stages[number]["delay_s"])
