"""Every layout that a job's file leaves open, and the cluster with one of them chosen."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, get_args

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.base.errors import InputError
from lightloom.base.units import format_size
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Pipelining
from lightloom.model.job import AXES, MAX_PASSES, RECOMPUTE, Job, Parallel
from lightloom.spec.job import JobSection, whole_order
from lightloom.spec.recovery import DROP_REPLICA, SHRINK_GROUP
from lightloom.spec.section import Assumption
from lightloom.workload.layout_table import ROW, LayoutTable
from lightloom.workload.memory import memory_bytes

MOST_TENSOR, MOST_MICRO_BATCH, MOST_INTERLEAVE = 64, 16, 16
LEAST_CONTEXT_TOKENS = 1024  # of a sequence, on one GPU
SEARCHED = "the fastest layout that fits"
_DATA_OUTERMOST = ("tensor", "expert", "context", "pipeline", "data")
_MOST_PADDING = 1.1  # how much more uneven than the plain pipeline's the chunks of an interleaved one may be
_SHARDED_GPUS = (8, 64, 512)  # that share one copy under ZeRO 2 and 3, beside all of them


def open_layouts(cluster: Cluster) -> LayoutTable:
    """Whether they fit in memory or not."""
    section, job = cluster.open_job, cluster.job
    assert section and isinstance(job, Job)
    parallels, settings = tuple(_parallels(section, job, cluster)), tuple(_settings(section, job))
    degrees = np.array([_degrees(parallel) for parallel in parallels], np.int64).reshape(-1, 7)
    micro_batches = _unless_stated(section, "micro_batch", _divisors(job.batch, MOST_MICRO_BATCH))
    interleaves = _unless_stated(section, "interleave", range(1, MOST_INTERLEAVE + 1))
    grid = np.meshgrid(np.arange(len(parallels)), interleaves, micro_batches, indexing="ij")
    shapes = np.zeros(grid[0].size, ROW)
    shapes["parallel"], shapes["interleave"], shapes["micro_batch"] = (axis.ravel() for axis in grid)
    table = LayoutTable(parallels, degrees, settings, shapes)
    table, found = table.take(_divides_well(section, table)), []
    for number, own in enumerate(settings):
        found.append(table.rows[_suits(section, own, table)])
        found[-1]["settings"] = number
    return replace(table, rows=np.concatenate(found))


def needed_bytes(table: LayoutTable) -> Floats:
    """The memory of each layout, in closed form."""
    found = np.empty(len(table))
    for job, rows in table.by_settings():
        found[rows] = memory_bytes(job, table.take(rows).layout)
    return found


def layout_keys(table: LayoutTable, row: int) -> dict[str, Any]:
    """One row, as the keys of a cluster file's job."""
    parallel, settings, interleave, micro_batch = table.rows[row].item()
    chosen = {"parallel": table.parallels[parallel], "interleave": interleave, "micro_batch": micro_batch}
    return keys_of(replace(table.settings[settings], **chosen))


def keys_of(job: Job) -> dict[str, Any]:
    """The layout of a job, as a cluster file would state it."""
    parallel = job.parallel
    degrees: dict[str, Any] = {axis: getattr(parallel, axis) for axis in AXES if getattr(parallel, axis) > 1}
    degrees |= {
        name: getattr(parallel, name) for name in ("expert_tensor", "shard") if getattr(parallel, name)
    }
    degrees |= {"order": list(parallel.order)} if parallel.order != AXES else {}
    settings = ("micro_batch", "interleave", "schedule", "recompute", "zero", "batch")
    return {"parallel": degrees or {"data": 1}} | {name: getattr(job, name) for name in settings}


def with_layout(cluster: Cluster, keys: dict[str, Any]) -> Cluster:
    """The same as if the file had stated these keys. It refuses what the file's reader would."""
    section, job = cluster.open_job, cluster.job
    assert section and isinstance(job, Job)
    degrees = {name: tuple(own) if name == "order" else own for name, own in keys["parallel"].items()}
    stated = section.as_given(**keys | {"parallel": Parallel.of(**degrees)}).checked()
    defaults = [Assumption("job.parallel", in_words(keys), SEARCHED)]
    if "batch" not in section.given:
        defaults.append(Assumption("job.batch", str(job.batch), "about 16 million tokens, within limits"))
    chosen = stated.job(cluster.gpus.count, lambda _: job.model, defaults)
    recovery = section.recovery.fitted(chosen.parallel, cluster.gpus.per_server, defaults)
    defaults = [default for default in defaults if not default.name.startswith("job.parallel.")]
    return replace(
        cluster, job=chosen, recovery=recovery, open_job=None, defaults=(*defaults, *cluster.defaults)
    )


def in_words(keys: dict[str, Any]) -> str:
    parallel = dict(keys["parallel"])
    order = parallel.pop("order", AXES)
    words = [f"{name.replace('_', ' ')} {degree}" for name, degree in parallel.items()]
    words += [f"{[axis for axis in order if axis in parallel][-1]} outermost"] * (tuple(order) != AXES)
    words += [f"micro-batch {keys['micro_batch']}"]
    words += [f"interleave {keys['interleave']}"] * (keys["interleave"] > 1)
    words += [keys["schedule"]] * ("pipeline" in parallel)
    words += [f"{keys['recompute']} recomputation"] * (keys["recompute"] != "none")
    return ", ".join([*words, f"ZeRO {keys['zero']}"])


def nothing_fits(cluster: Cluster, table: LayoutTable) -> InputError:
    gpus, job = cluster.gpus, table.settings[0]
    if not len(table):
        return InputError(
            f"job.parallel: no layout shares {job.batch:,} sequences and this model evenly among "
            f"{gpus.count:,} GPUs. Raise job.batch, state fewer keys, or change gpus.count."
        )
    least_bytes = max(needed_bytes(table).min(), gpus.memory_bytes)
    return InputError(
        f"job: GPU memory is short. On {gpus.count:,} GPUs the leanest layout needs over "
        f"{format_size(least_bytes)} of {format_size(gpus.memory_bytes)} on each. "
        "Give more GPUs, or a kind with more memory."
    )


def _divisors(number: int, most: float) -> list[int]:
    return [each for each in range(1, int(min(number, most)) + 1) if number % each == 0]


def _unless_stated(section: JobSection | Parallel, name: str, options: Iterable[Any]) -> list[Any]:
    return [getattr(section, name)] if name in section.given else list(options)


def _degrees(parallel: Parallel) -> tuple[int, ...]:
    tensor, context, data = parallel.tensor, parallel.context, parallel.data
    sharing = parallel.expert_tensor or tensor, parallel.shard or context * data
    return tensor, context, parallel.pipeline, data, parallel.expert, *sharing


def _parallels(section: JobSection, job: Job, cluster: Cluster) -> Iterator[Parallel]:
    stated, model, gpus = section.parallel, job.model, cluster.gpus.count
    contexts = _divisors(job.sequence, max(1, job.sequence // LEAST_CONTEXT_TOKENS))
    for tensor, context, pipeline in product(
        _unless_stated(stated, "tensor", _divisors(model.heads, MOST_TENSOR)),
        _unless_stated(stated, "context", contexts),
        _unless_stated(stated, "pipeline", _divisors(gpus, model.layers + 2)),
    ):
        data, rest = divmod(gpus, tensor * context * pipeline)
        if rest or job.batch % data or data not in _unless_stated(stated, "data", [data]):
            continue
        if section.recovery.method == SHRINK_GROUP and tensor <= cluster.gpus.per_server:
            continue
        replicas = context * data
        shards = [size // tensor for size in _SHARDED_GPUS if size >= 2 * tensor and size % tensor == 0]
        shards = [shard for shard in shards if shard < replicas and replicas % shard == 0]
        for (expert, split), shard, order in product(
            _experts(stated, job, tensor, replicas),
            _unless_stated(stated, "shard", [None, *shards * (pipeline == 1)]),
            _unless_stated(stated, "order", [AXES, *[_DATA_OUTERMOST] * (pipeline > 1 and data > 1)]),
        ):
            if section.recovery.method == DROP_REPLICA and data < 2 * expert:
                continue
            degrees = {"tensor": tensor, "context": context, "pipeline": pipeline, "data": data}
            parallel = Parallel(**degrees, expert=expert, expert_tensor=split, shard=shard, order=order)
            if "order" in stated.given:
                try:
                    parallel = replace(parallel, order=whole_order(parallel))
                except InputError:  # It leaves out an axis that this layout splits.
                    continue
            yield parallel


def _experts(stated: Parallel, job: Job, tensor: int, replicas: int) -> Iterator[tuple[int, int | None]]:
    """Each expert is on one GPU, or, if they are too few to fill a server, split as the other weights are."""
    count = job.model.experts.count if job.model.experts else 1
    splits = [None] if tensor == 1 or count == 1 else [1, None] if count <= 16 else [1]
    for split in _unless_stated(stated, "expert_tensor", splits):
        for expert in _unless_stated(stated, "expert", _divisors(count, count)):
            if tensor * replicas % (expert * (split or tensor)) == 0:
                yield expert, split


def _settings(section: JobSection, job: Job) -> Iterator[Job]:
    for recompute, zero, schedule in product(
        RECOMPUTE if section.recompute == "auto" else [section.recompute],
        _unless_stated(section, "zero", (1, 2, 3)),
        _unless_stated(section, "schedule", get_args(Pipelining)),
    ):
        if "recomputed" in section.given and recompute != "selective":
            continue
        hides_experts = schedule == "dualpipe" and "overlap" not in section.given
        if zero < 2 or schedule == "1f1b" or section.given & {"zero", "schedule"}:
            overlap = job.overlap | {"expert"} if hides_experts else job.overlap
            yield replace(job, recompute=recompute, zero=zero, schedule=schedule, overlap=overlap)


def _divides_well(section: JobSection, table: LayoutTable) -> Bools:
    """Whether the batch and the layers can be shared out in this way."""
    layout, layers = table.layout, table.settings[0].model.layers
    stages, interleave, count = layout.pipeline, layout.interleave, layout.micro_batches
    chunks = stages * interleave
    fits = (count % 1 == 0) & (chunks <= layers + 2) & (count * chunks <= MAX_PASSES)
    fits &= (stages > 1) | (interleave == 1)
    if section.layers:
        fits &= chunks == len(section.layers)
    elif "interleave" not in section.given:
        # Frameworks interleave only whole rounds. Of those that give one size of chunk, one will do.
        most = np.ceil(layers / chunks)
        is_least = most < np.ceil(layers / (stages * np.maximum(interleave - 1, 1)))
        is_even = most * interleave <= _MOST_PADDING * np.ceil(layers / stages)
        fits &= (interleave == 1) | ((count >= stages) & is_least & is_even)
    return np.asarray(fits)


def _suits(section: JobSection, job: Job, table: LayoutTable) -> Bools:
    layout = table.layout
    stages, count = np.asarray(layout.pipeline), layout.micro_batches
    suits = (stages > 1) | (job.schedule == "1f1b")
    if job.schedule == "dualpipe":
        suits &= (stages % 2 == 0) & (layout.interleave == 1) & (count % 2 == 0) & (count >= 2 * stages)
    if job.zero < 2 and "shard" not in section.parallel.given:
        suits &= layout.shard == layout.context * layout.data
    if job.zero >= 2 and "zero" not in section.given:
        # These send weights or gradients for every micro-batch, which only pays where it saves a pipeline.
        suits &= (layout.shard > 1) & ((stages == 1) | (job.software.reshards & (layout.interleave == 1)))
    return suits
