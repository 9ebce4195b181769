"""The end of an iteration, given how long each stage takes for each of its slots."""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import lean_kernel
from lightloom.sim.analytic.streams import Records
from lightloom.workload.pipeline import NONE
from lightloom.workload.task_graph import TaskArrays

_SETTLING_ROUNDS = 4

# All but the first are of the hand-off that follows it.
SLOT = np.dtype([("busy_s", "f8"), ("send_s", "f8"), ("stream", "i8"), ("relayed_s", "f8")])
STAGE = np.dtype([("free_s", "f8"), ("row", "i8"), ("left", "f8"), ("takes_s", "f8")])


class Pipeline(NamedTuple):
    slots: Records  # [kind, slot]
    slack_s: Floats  # [kind, slot, stream]: for how long it can do without a stream that is still sending
    loads: Records  # [kind, slot, level]
    stages: Records
    sent_s: Floats  # [stage, stream]: when its latest hand-off arrives
    arrived_s: Floats  # by row
    following: Ints  # by row: the next one of its stage, or NONE
    occupancy: Floats  # [level, stage]: the share of the time that it has traffic there
    relays_free_s: Floats  # one time: when the hand-offs that other stages relay have all passed


@lean_kernel
def in_order(graph: TaskArrays, pipeline: Pipeline) -> None:
    """For stages that share no links, so that no pass changes another's length."""
    for row in range(len(graph.rows)):
        slot = pipeline.slots[graph.kind_of[graph.rows[row, 0]], graph.rows[row, 1]]
        _end(graph, pipeline, row, _ready_s(graph, pipeline, row) + slot["busy_s"])


@lean_kernel
def in_time(graph: TaskArrays, pipeline: Pipeline) -> None:
    """From one start or end of a slot to the next, with those under way sharing the links."""
    now_s = 0.0
    while True:
        next_s = np.inf
        _run_ahead(graph, pipeline)
        for stage in pipeline.stages:
            if stage["row"] != NONE and stage["left"] == 0:
                ready_s = _ready_s(graph, pipeline, stage["row"])
                if ready_s <= now_s:
                    stage["left"] = 1.0
                else:
                    next_s = min(next_s, ready_s)
        for _ in range(_SETTLING_ROUNDS):
            _share_links(graph, pipeline)
        for stage in pipeline.stages:
            if stage["left"] > 0:
                next_s = min(next_s, now_s + stage["left"] * stage["takes_s"])
        if next_s == np.inf:
            return
        for stage in pipeline.stages:
            if stage["left"] > 0 and now_s + stage["left"] * stage["takes_s"] <= next_s:
                _end(graph, pipeline, stage["row"], next_s)
                stage["row"], stage["left"] = pipeline.following[stage["row"]], 0.0
            elif stage["left"] > 0:
                stage["left"] = max(stage["left"] - (next_s - now_s) / stage["takes_s"], 1e-300)
        now_s = next_s


@lean_kernel
def _run_ahead(graph: TaskArrays, pipeline: Pipeline) -> None:
    """End every slot whose start is known and which shares nothing, as no other can change its length."""
    moved = True
    while moved:
        moved = False
        for number in range(len(pipeline.stages)):
            stage, kind = pipeline.stages[number], graph.kind_of[number]
            while stage["row"] != NONE and stage["left"] == 0:
                slot, ready_s = graph.rows[stage["row"], 1], _ready_s(graph, pipeline, stage["row"])
                shared_s = pipeline.slots[kind, slot]["relayed_s"]
                for level in range(len(graph.sharers)):
                    shared_s += pipeline.loads[kind, slot, level]["full_s"]
                if shared_s > 0 or ready_s == np.inf:
                    break
                _end(graph, pipeline, stage["row"], ready_s + pipeline.slots[kind, slot]["busy_s"])
                stage["row"], moved = pipeline.following[stage["row"]], True


@lean_kernel
def _share_links(graph: TaskArrays, pipeline: Pipeline) -> None:
    """Mean-value analysis: a transfer is slowed by as many others as it finds on its links on average."""
    for number in range(len(pipeline.stages)):
        stage = pipeline.stages[number]
        kind, slot = graph.kind_of[number], graph.rows[stage["row"], 1]
        alone_s = stage["takes_s"] = pipeline.slots[kind, slot]["busy_s"]
        for level in range(len(graph.sharers)):
            load = pipeline.loads[kind, slot, level]
            others = pipeline.occupancy[level, number] = 0.0
            if stage["left"] == 0 or load["full_s"] == 0:
                continue
            for other in range(len(pipeline.stages)):
                if graph.sharers[level, other] == graph.sharers[level, number]:
                    others += pipeline.occupancy[level, other] * (pipeline.stages[other]["left"] > 0)
            slower = max(1.0, (1 + others) * load["full_s"] / load["active_s"])
            active_s = slower * load["active_s"]
            stage["takes_s"] = max(stage["takes_s"], alone_s + load["waited_s"] * (slower - 1), active_s)
            pipeline.occupancy[level, number] = active_s / stage["takes_s"]


@lean_kernel
def _ready_s(graph: TaskArrays, pipeline: Pipeline, row: int) -> float:
    stage, slot, source = graph.rows[row, 0], graph.rows[row, 1], graph.rows[row, 2]
    ready_s = max(pipeline.stages[stage]["free_s"], 0.0 if source == NONE else pipeline.arrived_s[source])
    for stream in range(pipeline.sent_s.shape[1]):
        ready_s = max(
            ready_s, pipeline.sent_s[stage, stream] - pipeline.slack_s[graph.kind_of[stage], slot, stream]
        )
    return ready_s


@lean_kernel
def _end(graph: TaskArrays, pipeline: Pipeline, row: int, end_s: float) -> None:
    stage = graph.rows[row, 0]
    slot = pipeline.slots[graph.kind_of[stage], graph.rows[row, 1]]
    arrived_s = end_s + slot["send_s"]
    if slot["relayed_s"] > 0:
        began_s = end_s if slot["send_s"] > 0 else end_s - slot["relayed_s"]
        pipeline.relays_free_s[0] = max(pipeline.relays_free_s[0], began_s) + slot["relayed_s"]
        arrived_s = max(arrived_s, pipeline.relays_free_s[0])
    pipeline.stages[stage]["free_s"] = arrived_s if graph.handoff_blocks else end_s
    pipeline.arrived_s[row] = pipeline.sent_s[stage, slot["stream"]] = arrived_s
