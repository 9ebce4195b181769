"""One kernel that times a task graph under a batch of costs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import entry_kernel, lean_kernel
from lightloom.sim.analytic.pipeline import SLOT, STAGE, Pipeline, in_order, in_time
from lightloom.sim.analytic.streams import (
    CLOCK,
    COMPUTE,
    FILLER,
    LOAD,
    PIECE,
    STREAM,
    WAITING,
    GpuState,
    Records,
    drain,
    enqueue,
    run_list,
    run_now,
    serve,
)
from lightloom.workload.pipeline import BACKWARD, FORWARD, NONE, WEIGHTS
from lightloom.workload.task_graph import (
    AFTER_PASSES,
    BEFORE_PASSES,
    CLOSING,
    FIRST_PASS,
    GATHERING,
    OPENING,
    REDUCING,
    TaskArrays,
    TaskGraph,
    pass_list,
    pass_slot,
)

# What happens to the fillers as a list begins.
_NOTHING, _REDUCE, _FINISH, _TRY_GATHERING, _GATHER = range(5)


class Batch(NamedTuple):
    """Each candidate has its own cost for every task."""

    costs: Records  # [candidate, task], of streams.COST
    level_s: Floats  # [candidate, task, level]: for how long it fills links that stages share
    reconfig_s: Floats  # [candidate, stream]
    covers: Bools  # [held, needed]: whether one numbered set of circuits serves where the other is needed
    sharers: Ints  # [level, stage] -> the first stage that it shares the level's links with


class Engine:
    """Holds the kernel's memory, so that a graph can be timed many times at no further cost."""

    def __init__(self, graph: TaskGraph) -> None:
        arrays, iteration = graph.arrays, graph.iteration
        self._graph, self._longest = arrays, graph.longest_list
        self._steps = _steps(iteration.interleave, iteration.schedule != "1f1b")
        streams, (levels, stages) = 1 + len(graph.network.tiers), arrays.sharers.shape
        slots = (len(arrays.lists), pass_slot(iteration.interleave, 0, 0))
        by_stage, following = np.argsort(arrays.rows[:, 0], kind="stable"), np.full(len(arrays.rows), NONE)
        by_stage = by_stage.reshape(stages, -1)
        following[by_stage[:, :-1]] = by_stage[:, 1:]
        self._pipeline = Pipeline(
            np.zeros(slots, SLOT),
            np.zeros((*slots, streams)),
            np.zeros((*slots, levels), LOAD),
            np.zeros(stages, STAGE),
            np.zeros((stages, streams)),
            np.zeros(len(arrays.rows)),
            following,
            np.zeros((levels, stages)),
            np.zeros(1),
        )
        self._memory = np.zeros(streams, STREAM), np.zeros(2 * self._longest, WAITING), np.zeros(1, CLOCK)
        self._saved, self._loads = np.zeros(streams, STREAM), np.zeros(levels, LOAD)

    def times_s(self, batch: Batch) -> Floats:
        return self._run(batch, np.zeros(0, PIECE))

    def timetable(self, batch: Batch) -> Records:
        """The pieces of every slot of every kind of stage, for a batch of one."""
        self._run(batch, np.zeros(1, PIECE))  # only to count them
        pieces = np.zeros(self._memory[2]["pieces"][0] + 1, PIECE)
        self._run(batch, pieces)
        return pieces[:-1]

    def _run(self, batch: Batch, pieces: Records) -> Floats:
        gpu = GpuState(batch.costs[0], batch.level_s[0], batch.covers, *self._memory, self._loads, pieces)
        times_s, shared = (
            np.zeros(len(batch.costs)),
            bool(batch.level_s.any() or batch.costs["relayed_s"].any()),
        )
        graph = self._graph._replace(sharers=batch.sharers)
        _time_batch(graph, batch, self._steps, gpu, self._saved, self._pipeline, shared, times_s)
        return times_s


@cache
def _steps(chunks: int, puts_off_weights: bool) -> Ints:
    """Rows of (list, slot, what happens to the fillers).

    Iterations repeat, so each slot is timed after the list that comes before it, which leaves the circuits.
    The first passes are tried once, to find how much of the gathering has to go ahead of them.
    """
    forward, backward = [(chunk, 0) for chunk in range(chunks)], [(chunk, 1) for chunk in range(chunks)][::-1]
    backward += [(chunk, WEIGHTS) for chunk, _ in backward if puts_off_weights]

    def passes(
        which: list[tuple[int, int]], outermost: int | None, first: int = _NOTHING
    ) -> list[tuple[int, ...]]:
        return [
            (
                pass_list(*each),
                NONE if outermost is None else pass_slot(*each, outermost),
                first * (each == which[0]),
            )
            for each in which
        ]

    steady = (
        passes([forward[-1], backward[-1]], None) + passes(forward + backward, 0) + passes(forward[-1:], None)
    )
    last = [*passes(backward, 1, _REDUCE), (CLOSING, AFTER_PASSES, _FINISH)]
    trial = [(OPENING, NONE, _TRY_GATHERING), *passes(forward, None)]
    return np.array([*steady, *last, *trial, (OPENING, BEFORE_PASSES, _GATHER), *passes(forward, 1)])


@entry_kernel
def _time_batch(
    graph: TaskArrays,
    batch: Batch,
    steps: Ints,
    memory: GpuState,
    saved: Records,
    pipeline: Pipeline,
    shared: bool,
    times_s: Floats,
) -> None:
    clock, streams = memory.clock[0], memory.streams
    for candidate in range(len(times_s)):
        costs, level_s = batch.costs[candidate], batch.level_s[candidate]
        gpu = GpuState(
            costs, level_s, batch.covers, streams, memory.queue, memory.clock, memory.loads, memory.pieces
        )
        clock["pieces"] = 0
        for kind in range(len(graph.lists)):
            clock["now_s"], clock["kind"], clock["fillers"] = 0.0, kind, 0
            for number in range(len(streams)):
                stream = streams[number]
                stream["reconfig_s"], stream["free_s"] = batch.reconfig_s[candidate, number], 0.0
                stream["holding"] = stream["usual"] = 0
            for step in range(len(steps)):
                _time_slot(graph, gpu, saved, pipeline, steps[step], step == len(steps) - 1)
        for number in range(len(pipeline.stages)):
            stage = pipeline.stages[number]
            stage["free_s"], stage["row"], stage["left"] = 0.0, number, 0.0
            for stream_number in range(len(streams)):
                pipeline.sent_s[number, stream_number] = 0.0
        pipeline.relays_free_s[0] = 0.0
        if shared:
            for row in range(len(graph.rows)):
                pipeline.arrived_s[row] = np.inf
            in_time(graph, pipeline)
        else:
            in_order(graph, pipeline)
        for stage in pipeline.stages:
            times_s[candidate] = max(times_s[candidate], stage["free_s"])


@lean_kernel
def _time_slot(
    graph: TaskArrays, gpu: GpuState, saved: Records, pipeline: Pipeline, step: Ints, final: bool
) -> None:
    clock, number, slot = gpu.clock[0], step[0], step[1]
    kind = clock["kind"]
    _handle_fillers(graph, gpu, saved, step[2])
    clock["began_s"], clock["slot"], clock["latest"] = clock["now_s"], slot, NONE
    for stream in gpu.streams:
        stream["needed_s"], stream["used_s"] = np.inf, 0.0
    for load in gpu.loads:
        load["full_s"] = load["active_s"] = load["waited_s"] = 0.0
    if step[2] == _FINISH or step[2] == _GATHER:
        drain(gpu, FILLER)
        _requeue(gpu, step[2] == _GATHER)
    run_list(graph, gpu, kind, number)
    if step[2] == _GATHER:
        _join_pipeline(graph, gpu)
    if final:
        drain(gpu, FILLER)
    if slot != NONE:
        for level in range(len(gpu.loads)):
            pipeline.loads[kind, slot, level] = gpu.loads[level]
        for index in range(len(gpu.streams)):
            stream = gpu.streams[index]
            idle_s = clock["now_s"] - stream["used_s"] if stream["used_s"] > 0 else np.inf
            pipeline.slack_s[kind, slot, index] = min(stream["needed_s"], idle_s) - clock["began_s"]
    send_s, sender, handoff = 0.0, COMPUTE, graph.lists[kind, number, 2]
    if handoff != NONE:
        run_now(gpu, handoff)
        if not graph.handoff_blocks:
            # The stage goes on at once. The pipeline holds its next slot back if that needs the stream.
            send_s, sender = gpu.costs[handoff]["seconds"], gpu.costs[handoff]["stream"]
            gpu.streams[sender]["free_s"] = clock["now_s"] = clock["now_s"] - send_s
    if slot != NONE:
        timed, busy_s = pipeline.slots[kind, slot], clock["now_s"] - clock["began_s"]
        timed["busy_s"], timed["send_s"], timed["stream"] = busy_s, send_s, sender
        timed["relayed_s"] = 0.0 if handoff == NONE else gpu.costs[handoff]["relayed_s"]
        pipeline.slack_s[kind, slot, sender] = min(pipeline.slack_s[kind, slot, sender], busy_s)
        pipeline.slack_s[kind, slot, COMPUTE] = np.inf


@lean_kernel
def _join_pipeline(graph: TaskArrays, gpu: GpuState) -> None:
    """Move to the hand-offs' circuits before the passes, as all the stages can do at once.

    To hide some gathering behind the first pass, each stage would have to move in its turn after it.
    """
    clock = gpu.clock[0]
    handoff = graph.lists[clock["kind"], FIRST_PASS + FORWARD, 2]
    if handoff == NONE:
        handoff = graph.lists[clock["kind"], FIRST_PASS + BACKWARD, 2]
    cost = gpu.costs[handoff]
    if handoff == NONE or gpu.covers[gpu.streams[cost["stream"]]["holding"], cost["needs"]]:
        return
    hidden_s = 0.0
    for index in range(clock["fillers"]):
        hidden_s += gpu.queue[index]["left_s"]
    if hidden_s < gpu.streams[cost["stream"]]["reconfig_s"] * (len(graph.kind_of) - 1):
        drain(gpu, FILLER)
        clock["now_s"] = serve(gpu, handoff, clock["now_s"], 0.0, NONE, 1)
        gpu.streams[cost["stream"]]["usual"] = cost["leaves"]


@lean_kernel
def _handle_fillers(graph: TaskArrays, gpu: GpuState, saved: Records, action: int) -> None:
    clock = gpu.clock[0]
    if action == _REDUCE or action == _TRY_GATHERING:  # noqa: SIM109 (`in` compiles slowly)
        clock["queued"], clock["latest"] = 0, NONE
        first, end, _ = graph.lists[clock["kind"], REDUCING if action == _REDUCE else GATHERING]
        for run in range(first, end):
            for _ in range(graph.runs[run, 2]):
                for position in range(graph.runs[run, 0], graph.runs[run, 1]):
                    enqueue(gpu, graph.order[position])
        clock["fillers"] = clock["queued"]
        for number in range(len(saved)):
            gpu.streams[number]["head"][FILLER] = 0
            saved[number] = gpu.streams[number]
        saved[COMPUTE]["free_s"] = clock["now_s"]
    elif action == _GATHER:
        # Back to before the trial. What it left of each filler now goes first.
        clock["now_s"] = saved[COMPUTE]["free_s"]
        for number in range(len(saved)):
            gpu.streams[number] = saved[number]
        for index in range(clock["fillers"]):
            waiting = gpu.queue[index]
            waiting["hidden_s"] = gpu.costs[waiting["task"]]["seconds"] - waiting["left_s"]


@lean_kernel
def _requeue(gpu: GpuState, hidden: bool) -> None:
    """Issue the parts of the fillers that the passes will hide."""
    for index in range(gpu.clock[0]["fillers"] if hidden else 0):
        waiting = gpu.queue[index]
        waiting["left_s"], waiting["issued_s"] = waiting["hidden_s"], gpu.clock[0]["now_s"]
    for stream in gpu.streams:
        stream["head"][FILLER] = 0
