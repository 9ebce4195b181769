"""One GPU's clock through a list of tasks. These are the rules of overlap, for every engine.

Each tier is a stream that serves one transfer at a time. It starts to retune as soon as its circuits fall
idle, so compute in between hides the delay. Background transfers get the gaps that the others leave, less
the time to retune there and back. Those of a pass must end with it. Fillers, the weights and gradients that
move once an iteration, get what is left after that, and nothing in a pass waits for them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Bools, Floats
from lightloom.base.kernel import lean_kernel
from lightloom.workload.pipeline import NONE
from lightloom.workload.task_graph import TaskArrays

Records = NDArray[Any]
COMPUTE = 0  # the stream of the GPU itself; the tiers follow
OWN, FILLER = 0, 1
_NEGLIGIBLE_S = 1e-12

COST = np.dtype(
    [
        ("seconds", "f8"),
        ("stream", "i8"),
        ("needs", "i8"),  # sets of circuits are numbered, and 0 is none
        ("leaves", "i8"),
        ("relayed_s", "f8"),  # for how long a hand-off keeps the other stages' hand-offs waiting
    ]
)
STREAM = np.dtype(
    [
        ("reconfig_s", "f8"),
        ("free_s", "f8"),
        ("released_s", "f8"),  # when its circuits last carried something
        ("holding", "i8"),  # none before the first use, whose circuits are free
        ("usual", "i8"),  # what it holds but for fillers
        ("head", "i8", 2),  # of its own and its filler transfers, in the queue
        ("needed_s", "f8"),  # when the present slot first waited for it
        ("used_s", "f8"),  # in the present slot
    ]
)
WAITING = np.dtype(
    [("task", "i8"), ("after", "i8"), ("issued_s", "f8"), ("left_s", "f8"), ("hidden_s", "f8")]
)
LOAD = np.dtype(  # of a slot, on a level whose links the stages share
    [
        ("active_s", "f8"),  # for how long it has transfers there, if it has the links to itself
        ("waited_s", "f8"),  # the part of that which holds up compute
        ("full_s", "f8"),  # how long those bytes take at the links' full rate
    ]
)
PIECE = np.dtype(
    [
        ("kind", "i8"),
        ("slot", "i8"),
        ("task", "i8"),
        ("retune", "i8"),  # whether it is the change of circuits for the task
        ("after", "i8"),  # the piece that issued it, or NONE
        ("start_s", "f8"),  # from the start of its slot
        ("end_s", "f8"),
    ]
)
CLOCK = np.dtype(
    [
        *(("now_s", "f8"), ("began_s", "f8"), ("kind", "i8"), ("slot", "i8")),
        *(("fillers", "i8"), ("queued", "i8"), ("pieces", "i8"), ("latest", "i8")),
    ]
)


class GpuState(NamedTuple):
    costs: Records  # by task
    level_s: Floats  # [task, level]: for how long it fills links that stages share
    covers: Bools  # [held, needed]: whether one set of circuits contains the other
    streams: Records
    queue: Records  # the fillers, then the present list's own background transfers
    clock: Records
    loads: Records  # by level, in the present slot
    pieces: Records  # empty unless they are wanted


@lean_kernel
def run_list(graph: TaskArrays, gpu: GpuState, kind: int, number: int) -> None:
    """Run the tasks, and wait for those that they left in the background."""
    clock = gpu.clock[0]
    clock["queued"] = clock["fillers"]
    for stream in gpu.streams:
        stream["head"][OWN] = clock["fillers"]
    for run in range(graph.lists[kind, number, 0], graph.lists[kind, number, 1]):
        for _ in range(graph.runs[run, 2]):
            for position in range(graph.runs[run, 0], graph.runs[run, 1]):
                task = graph.order[position]
                if graph.background[task]:
                    enqueue(gpu, task)
                else:
                    run_now(gpu, task)
    drain(gpu, OWN)
    for number in range(len(gpu.streams)):
        _fill(gpu, number, clock["now_s"], gpu.streams[number]["usual"])


@lean_kernel
def enqueue(gpu: GpuState, task: int) -> None:
    clock = gpu.clock[0]
    waiting = gpu.queue[clock["queued"]]
    waiting["task"], waiting["after"] = task, clock["latest"]
    waiting["issued_s"], waiting["left_s"] = clock["now_s"], gpu.costs[task]["seconds"]
    clock["queued"] += 1


@lean_kernel
def run_now(gpu: GpuState, task: int) -> None:
    clock, cost = gpu.clock[0], gpu.costs[task]
    stream = gpu.streams[cost["stream"]]
    _fill(gpu, cost["stream"], clock["now_s"], cost["needs"])
    clock["now_s"] = serve(gpu, task, clock["now_s"], cost["seconds"], clock["latest"], 1)
    stream["needed_s"] = min(stream["needed_s"], clock["now_s"] - cost["seconds"])
    stream["usual"] = cost["leaves"] or stream["usual"]
    if cost["seconds"] > 0:
        clock["latest"] = clock["pieces"] - 1


@lean_kernel
def drain(gpu: GpuState, priority: int) -> None:
    """Wait for all that is left of the list's own background transfers, or of the fillers."""
    clock, end_s = gpu.clock[0], gpu.clock[0]["now_s"]
    for number in range(len(gpu.streams)):
        while True:
            index = _head(gpu, number, priority)
            if index == NONE:
                break
            waiting = gpu.queue[index]
            if priority == OWN:
                _fill(gpu, number, waiting["issued_s"], gpu.costs[waiting["task"]]["needs"])
            _serve_until(gpu, index, np.inf, 0)
            end_s = max(end_s, gpu.streams[number]["free_s"])
    clock["now_s"] = end_s


@lean_kernel
def _fill(gpu: GpuState, number: int, until_s: float, next_needs: int) -> None:
    """Serve waiting transfers, so that the stream has `next_needs` in place by `until_s`."""
    while True:
        own, filler = _head(gpu, number, OWN), _head(gpu, number, FILLER)
        ended = False
        for index in (filler, own):
            if index == NONE or ended:
                continue
            limit_s, needs = until_s, next_needs
            if index == filler and own != NONE and gpu.queue[own]["issued_s"] < until_s:
                limit_s, needs = gpu.queue[own]["issued_s"], gpu.costs[gpu.queue[own]["task"]]["needs"]
            ended = _serve_until(gpu, index, limit_s, needs)
        if not ended:
            return


@lean_kernel
def _head(gpu: GpuState, number: int, priority: int) -> int:
    """The stream's next waiting transfer, or NONE."""
    head, clock = gpu.streams[number]["head"], gpu.clock[0]
    while head[priority] < (clock["fillers"] if priority == FILLER else clock["queued"]):
        waiting = gpu.queue[head[priority]]
        if waiting["left_s"] > 0 and gpu.costs[waiting["task"]]["stream"] == number:
            return head[priority]
        head[priority] += 1
    return NONE


@lean_kernel
def _serve_until(gpu: GpuState, index: int, until_s: float, next_needs: int) -> bool:
    """As much of a waiting transfer as fits. True if that is all of it."""
    waiting = gpu.queue[index]
    cost = gpu.costs[waiting["task"]]
    stream = gpu.streams[cost["stream"]]
    back_s = 0.0 if gpu.covers[cost["leaves"], next_needs] else stream["reconfig_s"]
    seconds = min(
        waiting["left_s"], until_s - back_s - max(_ready_s(gpu, waiting["task"]), waiting["issued_s"])
    )
    if seconds < min(waiting["left_s"], _NEGLIGIBLE_S):
        return False
    serve(gpu, waiting["task"], waiting["issued_s"], seconds, waiting["after"], 0)
    if index >= gpu.clock[0]["fillers"]:
        stream["usual"] = cost["leaves"] or stream["usual"]
    waiting["left_s"] -= seconds
    return waiting["left_s"] <= 0


@lean_kernel
def _ready_s(gpu: GpuState, task: int) -> float:
    stream = gpu.streams[gpu.costs[task]["stream"]]
    if gpu.covers[stream["holding"], gpu.costs[task]["needs"]]:
        return stream["free_s"]
    return max(stream["free_s"], stream["released_s"] + stream["reconfig_s"])


@lean_kernel
def serve(gpu: GpuState, task: int, earliest_s: float, seconds: float, after: int, waited_for: int) -> float:
    """Put a task, or a piece of one, on its stream. Returns when it ends."""
    cost = gpu.costs[task]
    stream, start_s = gpu.streams[cost["stream"]], max(earliest_s, _ready_s(gpu, task))
    if not gpu.covers[stream["holding"], cost["needs"]]:
        _note(gpu, task, True, NONE, stream["released_s"], stream["reconfig_s"])
    _note(gpu, task, False, after, start_s, seconds)
    stream["free_s"] = start_s + seconds
    stream["used_s"] += seconds
    if cost["leaves"]:
        stream["holding"], stream["released_s"] = cost["leaves"], stream["free_s"]
    for level in range(len(gpu.loads)):
        if seconds > 0 and gpu.level_s[task, level] > 0:
            load = gpu.loads[level]
            load["full_s"] += gpu.level_s[task, level] * seconds / cost["seconds"]
            load["active_s"] += seconds
            load["waited_s"] += seconds * waited_for
    return stream["free_s"]


@lean_kernel
def _note(gpu: GpuState, task: int, retune: bool, after: int, start_s: float, seconds: float) -> None:
    clock = gpu.clock[0]
    if len(gpu.pieces) and clock["slot"] != NONE and seconds > 0:
        piece = gpu.pieces[min(clock["pieces"], len(gpu.pieces) - 1)]
        piece["kind"], piece["slot"], piece["task"] = clock["kind"], clock["slot"], task
        piece["retune"], piece["after"], piece["start_s"] = retune, after, start_s - clock["began_s"]
        piece["end_s"] = piece["start_s"] + seconds
        clock["pieces"] += 1
