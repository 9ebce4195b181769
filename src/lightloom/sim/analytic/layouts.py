"""The engine's answer for many layouts at once, on a network whose circuits never change.

With no retuning, the rules in `streams` have a closed form. A run of tasks comes down to a few numbers, and
those of two runs give those of both, so a layer is worked out once however many there are. The tasks, their
places on the network and the pipeline's order all come from the code that builds a `TaskGraph`.
It leaves out that stages compete for a pod's uplinks, so there it is a lower bound.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import entry_kernel
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Chunk, Compute, Iteration, Op, Pipelining, Stage
from lightloom.model.job import Job
from lightloom.sim.analytic.rates import Rates
from lightloom.workload.layers import Layers
from lightloom.workload.layout_table import Cut, Cutter, LayoutTable
from lightloom.workload.memory import StageParameters
from lightloom.workload.pipeline import BACKWARD, FORWARD, NONE
from lightloom.workload.task_graph import AFTER_PASSES, BEFORE_PASSES, FIRST_PASS_SLOT, pass_slot, slot_rows

# The summary of a run of tasks is an array [figure, stream, ..., layout] of these times.
LENGTH = 0  # of what holds up compute, the same on every stream
USED = 1  # for how long the stream carries something
BACKLOG = 2  # what is left of its background transfers at the end
NEEDED = 3  # when compute first waits for the stream

_NEVER_S = 1e30
_ROUNDS = 2  # of micro-batches, after which a pipeline is steady, so that each further round adds the same
_AT_ONCE = 30_000  # layouts, which bounds the memory


def layout_times_s(cluster: Cluster, table: LayoutTable) -> Floats:
    """The iteration of each layout. The cluster has no optical switch, and its links are as loaded."""
    used, places = np.unique(table.rows["parallel"], return_inverse=True)
    rates, times_s = Rates(cluster, [table.parallels[number] for number in used]), np.empty(len(table))
    handoffs, cutter, layout = rates.handoffs(), Cutter(table.settings[0]), table.layout
    schedules = np.unique([job.schedule for job in table.settings], return_inverse=True)[1]
    shapes = (layout.pipeline * 2048 + layout.interleave) * 4 + schedules[table.rows["settings"]]
    order = np.lexsort(np.array((layout.micro_batches, shapes)))
    for rows in np.array_split(order, -(-len(order) // _AT_ONCE)):
        batch = _Batch(cluster, table.take(rows), places[rows], rates)
        times_s[rows] = batch.times_s(cutter, np.flatnonzero(np.diff(shapes[rows], prepend=-1)), *handoffs)
    return times_s


class _Batch:
    """Layouts in the order of their pipelines' shapes, and then of their micro-batches."""

    def __init__(self, cluster: Cluster, table: LayoutTable, places: Ints, rates: Rates) -> None:
        self._cluster, self._table, self._places, self._rates = cluster, table, places, rates

    def times_s(self, cutter: Cutter, starts: Ints, handoffs: Floats, streams: Floats) -> Floats:
        table, layout = self._table, self._table.layout
        spans = [slice(*edges) for edges in zip(starts, [*starts[1:], len(table)], strict=True)]
        jobs = [table.settings[number] for number in table.rows["settings"][starts]]
        pipelines = np.array((layout.pipeline, layout.interleave), int)[:, starts].T.tolist()
        cuts = [cutter.cut(n, chunks, job.schedule) for (n, chunks), job in zip(pipelines, jobs, strict=True)]
        parameters = np.zeros((2, max(len(cut.stages) for cut in cuts), len(table)))
        for span, cut in zip(spans, cuts, strict=True):
            parameters[:, : len(cut.stages), span] = cut.parameters[..., None]
        parts, ends, sent_bytes = self._summaries(parameters)
        times_s, micro_batches = np.empty(len(table)), np.asarray(layout.micro_batches)
        for span, job, cut in zip(spans, jobs, cuts, strict=True):
            places = self._places[span]
            latency_s, byte_s = handoffs[:, : len(cut.kind_of)].take(places, axis=-1)
            slots = _slots(cut, parts[..., span], ends[..., : len(cut.stages), span], streams[places])
            send_s = latency_s + byte_s * sent_bytes[span]
            times_s[span] = _pipelines_s(job, cut, micro_batches[span] / job.directions, *slots, send_s)
        return times_s

    def _summaries(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Of each [part, pass], and of [opening or closing] by kind of stage; and the bytes of a hand-off."""
        table, shape = self._table, (4, self._rates.streams)
        parts = np.empty((3 + len(table.settings[0].model.kinds), *shape, 3, len(table)))
        ends, sent_bytes = np.empty((2, *shape, *parameters.shape[1:])), np.empty(len(table))
        for job, rows in table.by_settings():
            layout, places = table.take(rows).layout, self._places[rows]
            layers, held = (
                Layers(job, self._cluster.gpus.kind, layout),
                StageParameters(*parameters[..., rows]),
            )
            chunks = layers.handoff(), layers.embedding(), layers.output(), *layers.kinds.values()
            lists = [ops for chunk in chunks for ops in (chunk.forward, chunk.backward, chunk.weights)]
            found = np.reshape(self._summed(lists, places, 1), (len(chunks), 3, *shape, len(rows)))
            parts[..., rows] = np.moveaxis(found, 1, 3)
            once = layers.opening(held), layers.closing(held)
            ends[..., rows] = self._summed(once, places, parameters.shape[1], fillers=True)
            sent_bytes[rows] = layers.activation_bytes / layout.tensor
        return parts, ends, sent_bytes

    def _summed(
        self, lists: Sequence[Iterable[Op]], places: Ints, kinds: int, fillers: bool = False
    ) -> Floats:
        """With `fillers`, the background transfers are not served: the backlog is all of them."""
        summaries, lines = np.zeros((len(lists), 4, self._rates.streams, kinds, len(places))), {}
        summaries[:, NEEDED] = _NEVER_S
        for ops, (length_s, used_s, backlog_s, needed_s) in zip(lists, summaries, strict=True):
            for op in ops:
                if isinstance(op, Compute):
                    waited_s = op.seconds * self._cluster.compute_scale
                    length_s += waited_s
                    np.maximum(backlog_s - (0.0 if fillers else waited_s), 0.0, out=backlog_s)
                    continue
                if id(table := self._rates.of(op)) not in lines:
                    lines[id(table)] = table[:, :, None].take(places, axis=-1) if table.any() else None
                if (line := lines[id(table)]) is None:
                    continue
                whole_s = (line[0] + line[1] * op.size_bytes) * (op.size_bytes > 0)
                exposed_s = whole_s * op.exposed if op.background else whole_s
                waited_s = exposed_s.sum(0)
                np.minimum(needed_s, length_s + _NEVER_S * (exposed_s == 0), out=needed_s)
                length_s += waited_s
                used_s += exposed_s if fillers else whole_s
                if not fillers:
                    np.maximum(backlog_s + exposed_s - waited_s, 0.0, out=backlog_s)
                if op.background:
                    backlog_s += whole_s - exposed_s
        return summaries


def _joined(parts: Floats, runs: Sequence[tuple[int, int]]) -> Floats:
    """The summary of some runs of parts, one after another."""
    whole = parts[runs[0][0]].copy()
    for part, repeats in runs[1:]:
        length_s, used_s, backlog_s, needed_s = parts[part]
        growth_s = used_s - length_s
        own_s = backlog_s + np.maximum((repeats - 1) * growth_s, 0.0)
        np.maximum(whole[BACKLOG] + repeats * growth_s, own_s, out=whole[BACKLOG])
        np.minimum(whole[NEEDED], whole[LENGTH] + needed_s, out=whole[NEEDED])
        whole[:BACKLOG] += repeats * parts[part, :BACKLOG]
    return whole


def _slots(cut: Cut, parts: Floats, ends: Floats, streams: Floats) -> tuple[Floats, Floats]:
    """[kind of stage, slot, layout]: how long it takes, and can do without the stream of the hand-offs."""
    chunks = np.empty((len(cut.chunks), *parts.shape[1:]))
    for number, runs in enumerate(cut.chunks):
        chunks[number, :, :, :BACKWARD] = _joined(parts[..., :BACKWARD, :], runs)
        chunks[number, :, :, BACKWARD:] = _joined(parts[..., BACKWARD:, :], [runs[0], *runs[:0:-1]])
    pass_s = chunks[:, LENGTH, 0] + chunks[:, BACKLOG].max(1)
    idle_s = pass_s[:, None] - chunks[:, USED]  # [chunk, stream, pass, layout]

    # Fillers get the time for which the first and the last micro-batch leave their stream idle.
    opening, closing = ends
    counts = (cut.stages[..., None] == np.arange(len(chunks))).sum(1).astype(float)
    spare_s = np.einsum("kc,cspl->pskl", counts, idle_s)
    ahead_s = opening[BACKLOG] - spare_s[FORWARD] - (opening[LENGTH] - opening[USED])
    left_s = closing[BACKLOG] - spare_s[BACKWARD:].sum(0)

    sending = (np.arange(parts.shape[2])[:, None] == streams)[:, None]
    slack_s = np.minimum(chunks[:, NEEDED], idle_s + _NEVER_S * (chunks[:, USED] == 0))
    busy_s = np.empty((len(cut.stages), FIRST_PASS_SLOT + 6 * cut.stages.shape[1], len(streams)))
    slots_slack_s = np.zeros_like(busy_s)
    for slots, each_s in ((busy_s, pass_s), (slots_slack_s, (slack_s * sending).sum(1))):
        slots[:, FIRST_PASS_SLOT:] = (
            each_s[cut.stages].reshape(len(slots), -1, len(streams)).repeat(2, axis=1)
        )
    busy_s[:, BEFORE_PASSES] = opening[LENGTH, 0] + ahead_s.max(0).clip(0)
    busy_s[:, AFTER_PASSES] = closing[LENGTH, 0] + left_s.max(0).clip(0)
    return busy_s, slots_slack_s


def _pipelines_s(
    job: Job, cut: Cut, micro_batches: Floats, busy_s: Floats, slack_s: Floats, send_s: Floats
) -> Floats:
    """For layouts with one shape of pipeline, in the order of their micro-batches."""
    stages, times_s = len(cut.kind_of), np.empty(len(micro_batches))
    shape, steady = (stages, cut.stages.shape[1], job.schedule), _ROUNDS * stages
    blocks = float("pipeline" not in job.overlap)

    def played_s(count: int, first: int, end: int) -> Floats:
        rows, lanes = _rows(*shape, count), slice(first, end)
        clocks = np.zeros((2, stages, end - first))
        arrived_s = np.zeros((rows[:, 2:4].max() + 1, end - first))
        busy, slack, send = (np.ascontiguousarray(each[..., lanes]) for each in (busy_s, slack_s, send_s))
        _play(rows, cut.kind_of, busy, slack, send, blocks, clocks[0], clocks[1], arrived_s)
        return clocks[0].max(0)

    long = int(np.searchsorted(micro_batches, steady + stages))
    starts = np.flatnonzero(np.diff(micro_batches[:long], prepend=0)).tolist()
    for first, end in zip(starts, [*starts[1:], long], strict=False):
        times_s[first:end] = played_s(int(micro_batches[first]), first, end)
    if long < len(times_s):
        before_s, after_s = (played_s(count, long, len(times_s)) for count in (steady, steady + stages))
        times_s[long:] = before_s + (after_s - before_s) * (micro_batches[long:] - steady) / stages
    return times_s


@lru_cache(512)
def _rows(stages: int, chunks: int, schedule: Pipelining, micro_batches: int) -> Ints:
    """Of (stage, slot, where its input waits, where its output will, the step to the stage that takes it).

    Place 0 stays empty. The others are used in turn, so that they stay in the processor's cache.
    """
    stage, slot, source = slot_rows(stages, chunks, micro_batches, schedule).T
    row = np.arange(len(stage))
    mask = 2 ** int((row - source)[source != NONE].max(initial=0)).bit_length() - 1
    places = (1 + (source & mask)) * (source != NONE), 1 + (row & mask)
    steps = _steps(stages, chunks, schedule)[stage, slot]
    return np.stack((stage, slot, *places, steps), axis=1).astype(np.int32)


@lru_cache(1)
def _steps(stages: int, chunks: int, schedule: Pipelining) -> Ints:
    """[stage, slot] -> 1 if it sends to the next stage, 2 if to the one before, and else 0."""
    pipeline = Iteration(ranks=stages, stages=(Stage((Chunk(()),) * chunks),) * stages, schedule=schedule)
    steps = np.zeros((stages, pass_slot(chunks, 0, 0)), int)
    for stage, chunk, kind in np.ndindex(stages, chunks, 2):
        slot = pass_slot(chunk, kind, 0)
        steps[stage, slot : slot + 2] = (pipeline.handoff_step(stage, chunk, 1 - 2 * kind) or 0) % 3
    return steps


@entry_kernel
def _play(
    rows: Ints,
    kind_of: Ints,
    busy_s: Floats,
    slack_s: Floats,
    send_s: Floats,
    blocks: float,
    free_s: Floats,
    sent_s: Floats,
    arrived_s: Floats,
) -> None:
    """`pipeline.in_order`, with the layouts innermost, so that one instruction serves several."""
    for row in range(len(rows)):
        stage, slot, step = rows[row, 0], rows[row, 1], rows[row, 4]
        free, sent, send = free_s[stage], sent_s[stage], send_s[stage, step]
        busy, slack = busy_s[kind_of[stage], slot], slack_s[kind_of[stage], slot]
        taken, given, sends = arrived_s[rows[row, 2]], arrived_s[rows[row, 3]], 1.0 if step else 0.0
        for lane in range(len(free)):
            end_s = max(free[lane], taken[lane], sent[lane] - slack[lane]) + busy[lane]
            end_s = max(end_s, sends * sent[lane])
            free[lane], given[lane] = end_s + blocks * send[lane], end_s + send[lane]
            sent[lane] = max(sent[lane], end_s + send[lane])
