"""Many layouts of one job, as a table, and how each cuts the model into chunks and stages."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.iteration import Pipelining
from lightloom.model.job import Job, Parallel, even_layers
from lightloom.workload.layout import Layout
from lightloom.workload.memory import StageParameters, layer_parameters

# The first two are places in the table's lists.
ROW = np.dtype([("parallel", "i8"), ("settings", "i8"), ("interleave", "i8"), ("micro_batch", "i8")])
# The parts that a chunk is made of. The model's kinds of layer follow.
HANDOFF_PART, EMBEDDING_PART, OUTPUT_PART, FIRST_LAYER_PART = range(4)


@dataclass(frozen=True, eq=False)
class LayoutTable:
    parallels: tuple[Parallel, ...]
    degrees: Ints  # [parallel] -> the first seven fields of `Layout`
    settings: tuple[Job, ...]  # they differ in recomputation, sharding and schedule, and hold no layout
    rows: NDArray[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Ints | Bools) -> Self:
        return replace(self, rows=self.rows[which])

    @cached_property
    def layout(self) -> Layout:
        degrees = self.degrees[self.rows["parallel"]].T.astype(float, order="C")
        interleave, micro_batch = (self.rows[name].astype(float) for name in ("interleave", "micro_batch"))
        micro_batches = self.settings[0].batch / (degrees[Layout._fields.index("data")] * micro_batch)
        return Layout._make((*degrees, interleave, micro_batch, micro_batches))

    def by_settings(self) -> list[tuple[Job, Ints]]:
        """Each with its rows."""
        found = ((job, np.flatnonzero(self.rows["settings"] == n)) for n, job in enumerate(self.settings))
        return [(job, rows) for job, rows in found if len(rows)]


class Cut(NamedTuple):
    """A model cut into a pipeline's chunks. Chunks that are alike are listed once, and so are stages."""

    chunks: list[tuple[tuple[int, int], ...]]  # runs of (part, repeats), in forward order
    stages: Ints  # [kind of stage, chunk] -> its place in `chunks`
    kind_of: Ints  # by stage
    parameters: Floats  # [common or routed, kind of stage]


class Cutter:
    def __init__(self, job: Job) -> None:
        self._job, parts = job, {layer: part for part, layer in enumerate(job.model.kinds, FIRST_LAYER_PART)}
        self._stack = [parts[layer] for layer in job.model.stack]
        table = StageParameters(job.model.embedding_parameters, 0)
        self._parameters = np.array([(0, 0), table, table, *(layer_parameters(job, {k: 1}) for k in parts)])

    def cut(self, stages: int, interleave: int, schedule: Pipelining) -> Cut:
        job, count = self._job, stages * interleave
        edges = np.cumsum(
            [0, *(job.layers or even_layers(len(self._stack), job.multi_token, count))]
        ).tolist()
        parts = [self._stack[edges[chunk] : edges[chunk + 1]] for chunk in range(count)]
        parts[0].insert(0, EMBEDDING_PART)
        parts[-1] += [*self._stack[-1:] * job.multi_token, OUTPUT_PART]
        distinct: dict[tuple[int, ...], int] = {}
        places = np.array([distinct.setdefault((HANDOFF_PART, *own), len(distinct)) for own in parts])
        held = np.stack((places, places[::-1])) if schedule == "dualpipe" else places.reshape(-1, stages)
        kinds: dict[tuple[int, ...], int] = {}
        kind_of = np.array([kinds.setdefault(tuple(own), len(kinds)) for own in held.T.tolist()])
        of_chunks = np.array([self._parameters[list(own)].sum(0) for own in distinct], float)
        parameters = of_chunks[np.array([*kinds])].sum(1).T
        parameters[0] -= job.model.embedding_parameters * (job.model.tied and count == 1)
        runs = [tuple((part, len([*run])) for part, run in groupby(own)) for own in distinct]
        return Cut(runs, np.array([*kinds]), kind_of, parameters)
