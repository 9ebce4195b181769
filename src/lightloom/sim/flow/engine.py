"""The event loop. A task is one thread's part of one stage: task = stage x threads + thread."""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import entry_kernel, lean_kernel
from lightloom.sim.flow.heap import Heap, least, pop, put
from lightloom.sim.flow.sharing import STALLED, Records, Shared, drain_s, launch, seat, settle, unseat

_SAME_TIME = 1 + 1e-13
_SLICE = 20_000_000  # of work, before control returns for progress and interrupts

STAGE = np.dtype(
    [
        ("delay_s", "f8"),
        ("scale", "f8"),
        ("repeats", "f8"),
        ("pattern", "i4"),
        ("waits", "i4"),  # how many stages it comes after
        ("first", "i4"),  # its followers
        ("end", "i4"),
        ("joint", "i4"),
    ],
    align=True,
)
TASK = np.dtype(
    [
        ("end_s", "f8"),  # until it opens, that of its cause
        ("count", "i4"),  # minus the tasks that it has waited for; once open, its flows left; then DONE
        ("cause", "i4"),  # the task that it waited for longest, plus one
        ("flow", "i4"),  # that ended it, plus one
        ("link", "i4"),  # that owned that flow last
    ],
    align=True,
)
CLOCK = np.dtype(
    [("now_s", "f8"), ("stalled_s", "f8"), ("fresh", "i8"), ("tasks_done", "i8"), ("flows_done", "i8")]
)
DONE = -(2**31)
NEVER_OPENED = -1  # in place of a cause, after a time-out


class Work(NamedTuple):
    threads: int
    stages: Records
    followers: Ints
    touch_start: Ints  # [pattern x threads + thread] -> its part of `touch`
    touch: Ints  # the flows that a thread sends or receives
    size_bytes: Floats
    tasks: Records
    timers: Heap  # tasks, by when they open
    fresh: Ints  # flows that wait for a rate
    clock: Records
    by_bytes: bool


@entry_kernel
def advance(work: Work, net: Shared, until_s: float, timeout_s: float) -> bool:
    """Play events up to `until_s` or the first time-out. False if it paused earlier, to be called again."""
    clock, effort = work.clock[0], 0
    while effort < _SLICE:
        effort += 20 * clock["fresh"] + 20
        admit(work, net)
        effort += settle(net, clock["now_s"])
        next_s = min(least(work.timers), least(net.drains))
        stop_s = min(until_s, clock["stalled_s"] + timeout_s)
        if clock["tasks_done"] == len(work.tasks):
            return True
        if next_s > stop_s:
            clock["now_s"] = stop_s
            return True
        clock["now_s"] = max(clock["now_s"], next_s)
        while least(net.drains) <= clock["now_s"] * _SAME_TIME:
            effort += _collect(work, net, pop(net.drains))
        while least(work.timers) <= clock["now_s"] * _SAME_TIME:
            open_task(work, net, pop(work.timers))
    return False


@lean_kernel
def admit(work: Work, net: Shared) -> None:
    clock = work.clock[0]
    for position in range(clock["fresh"]):
        flow = net.flows[work.fresh[position]]
        if flow["latency_s"] < np.inf:
            seat(net, work.fresh[position])
        else:
            flow["owner"], clock["stalled_s"] = STALLED, min(clock["stalled_s"], flow["since_s"])
    for position in range(clock["fresh"]):
        if net.flows[work.fresh[position]]["latency_s"] < np.inf:
            launch(net, work.fresh[position], clock["now_s"])
    clock["fresh"] = 0


@lean_kernel
def _collect(work: Work, net: Shared, link: int) -> int:
    """End the link's flows that have run dry, and return the work done."""
    clock, next_s = work.clock[0], np.inf
    first, end = net.links[link]["first"], net.links[link]["end"]
    for position in range(end - 1, first - 1, -1):
        index = net.seats[position]["flow"]
        flow = net.flows[index]
        if flow["owner"] != link:
            continue
        if drain_s(flow) > clock["now_s"] * _SAME_TIME:
            next_s = min(next_s, drain_s(flow))
            continue
        unseat(net, index, clock["now_s"])
        clock["flows_done"] += 1
        flight_s = flow["latency_s"] * work.stages[flow["stage"]]["repeats"]
        deliver(work, flow["stage"], flow["src_thread"], index, link, flight_s)
        if flow["dst_thread"] != flow["src_thread"]:
            deliver(work, flow["stage"], flow["dst_thread"], index, link, flight_s)
    if next_s < np.inf:
        put(net.drains, link, next_s)
    return end - first


@lean_kernel
def deliver(work: Work, stage: int, thread: int, flow: int, link: int, flight_s: float) -> None:
    """A flow's last byte has left, and arrives `flight_s` later."""
    task, arrival_s = work.tasks[stage * work.threads + thread], work.clock[0]["now_s"] + flight_s
    if arrival_s >= task["end_s"]:
        task["end_s"], task["flow"], task["link"] = arrival_s, flow + 1, link
    task["count"] -= 1
    if task["count"] == 0:
        _close(work, stage, thread, task["end_s"])


@lean_kernel
def open_task(work: Work, net: Shared, index: int) -> None:
    """Start those of the task's flows whose other thread is there too."""
    number, thread = index // work.threads, index % work.threads
    stage, task, clock = work.stages[number], work.tasks[index], work.clock[0]
    row = stage["pattern"] * work.threads + thread
    open_s = task["end_s"] + stage["delay_s"]
    task["count"], task["end_s"] = work.touch_start[row + 1] - work.touch_start[row], 0.0
    if task["count"] == 0:
        _close(work, number, thread, open_s)
    for position in range(work.touch_start[row], work.touch_start[row + 1]):
        flow = net.flows[work.touch[position]]
        if work.tasks[index + flow["src_thread"] + flow["dst_thread"] - 2 * thread]["count"] > 0:
            size = work.size_bytes[work.touch[position]] * stage["scale"] * stage["repeats"]
            flow["left_bytes"], flow["weight"] = size, size if work.by_bytes else flow["weight"]
            flow["stage"], flow["since_s"] = number, clock["now_s"]
            work.fresh[clock["fresh"]] = work.touch[position]
            clock["fresh"] += 1


@lean_kernel
def _close(work: Work, number: int, thread: int, end_s: float) -> None:
    """The task's end is known, though it may lie ahead. Time the tasks that waited only for it."""
    index = number * work.threads + thread
    work.tasks[index]["end_s"], work.tasks[index]["count"] = end_s, DONE
    work.clock[0]["tasks_done"] += 1
    for position in range(work.stages[number]["first"], work.stages[number]["end"]):
        stage = work.stages[work.followers[position]]
        first = work.followers[position] * work.threads + (0 if stage["joint"] else thread)
        task, width = work.tasks[first], work.threads if stage["joint"] else 1
        if end_s >= task["end_s"]:
            task["end_s"], task["cause"] = end_s, index + 1
        task["count"] -= 1
        if -task["count"] == stage["waits"] * width:
            for other in range(first, first + width):
                work.tasks[other]["end_s"], work.tasks[other]["cause"] = task["end_s"], task["cause"]
                put(work.timers, other, task["end_s"] + stage["delay_s"])
