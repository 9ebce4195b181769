"""A cluster file's job as one iteration of compute and collectives."""

from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Chunk, Compute, Iteration, Op, Stage
from lightloom.model.job import Job, TracedJob
from lightloom.spec.catalogue.parts import Gpu
from lightloom.workload.layers import GRADIENT_BYTES, Layers
from lightloom.workload.memory import (
    OPTIMIZER_BYTES,
    held_parameters,
    stage_parameters,
    with_recompute_settled,
)


def iteration_of(cluster: Cluster) -> Iteration:
    job = cluster.job
    if isinstance(job, TracedJob):
        from lightloom.workload.trace import read_trace  # loads protobuf

        iteration = replace(read_trace(job.path, job.parallel, job.interleave), tokens=job.tokens)
    else:
        iteration = derive_iteration(with_recompute_settled(job, cluster.gpus.kind), cluster.gpus.kind)
    iteration = replace(iteration, stage_stride=job.parallel.axes["pipeline"][1])
    return iteration if cluster.compute_s is None else _with_compute(iteration, cluster.compute_s)


def derive_iteration(job: Job, gpu: Gpu) -> Iteration:
    layers, parallel = Layers(job, gpu), job.parallel
    return Iteration(
        ranks=parallel.ranks,
        stages=tuple(_stage(layers, stage) for stage in range(parallel.pipeline)),
        micro_batches=job.micro_batches,
        handoff_bytes=layers.activation_bytes / parallel.tensor if parallel.pipeline > 1 else 0.0,
        handoff_blocks="pipeline" not in job.overlap,
        tokens=job.batch * job.sequence,
    )


def _stage(layers: Layers, stage: int) -> Stage:
    job = layers.job
    final = job.interleave - 1 if stage == job.parallel.pipeline - 1 else None
    chunks = tuple(
        layers.chunk(run, first=stage == index == 0, last=index == final)
        for index, run in enumerate(job.layers_of(stage))
    )
    parameters = stage_parameters(job, stage)
    gather = (
        layers.weights("weights", "all-gather", job.value_bytes, *parameters) if job.zero in (1, 2) else []
    )
    kind = "reduce-scatter" if job.zero else "all-reduce"
    reduce = layers.weights("gradients", kind, GRADIENT_BYTES, *parameters) if job.zero < 2 else []
    touched_bytes = 2 * OPTIMIZER_BYTES + GRADIENT_BYTES + job.value_bytes
    update_s = (
        touched_bytes * held_parameters(job, stage, sharded=job.zero > 0) / layers.gpu.memory_bytes_per_s
    )
    return Stage(chunks, tuple(gather), (*reduce, Compute("optimizer", update_s)))


def _with_compute(iteration: Iteration, measured_s: float) -> Iteration:
    """All compute scaled alike, so that the busiest stage's takes the measured time."""
    if not iteration.compute_s:
        raise InputError("job.compute: the trace has no compute to scale. Remove the key.")
    factor = measured_s / iteration.compute_s

    def scaled(ops: tuple[Op, ...]) -> tuple[Op, ...]:
        return tuple(Compute(op.name, op.seconds * factor) if isinstance(op, Compute) else op for op in ops)

    def stage_scaled(stage: Stage) -> Stage:
        chunks = tuple(Chunk(scaled(chunk.forward), scaled(chunk.backward)) for chunk in stage.chunks)
        return Stage(chunks, scaled(stage.opening), scaled(stage.closing))

    return replace(iteration, stages=tuple(map(stage_scaled, iteration.stages)))
