"""A cluster file's job as one iteration of compute and collectives."""

from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Chunk, Compute, Iteration, Op, Stage
from lightloom.model.job import Job, TracedJob
from lightloom.spec.catalogue.parts import Gpu
from lightloom.workload.layers import Layers
from lightloom.workload.memory import stage_parameters, with_recompute_settled


def iteration_of(cluster: Cluster) -> Iteration:
    job = cluster.job
    if isinstance(job, TracedJob):
        from lightloom.workload.trace import read_trace  # loads protobuf

        iteration = replace(
            read_trace(job.path, job.parallel, job.interleave, cluster.gpus.kind), tokens=job.tokens
        )
    else:
        iteration = derive_iteration(with_recompute_settled(job, cluster.gpus.kind), cluster.gpus.kind)
    iteration = replace(iteration, stage_stride=job.parallel.axes["pipeline"][1])
    if cluster.compute_scale != 1:
        return scaled_compute(iteration, cluster.compute_scale)
    return iteration if cluster.compute_s is None else _with_compute(iteration, cluster.compute_s)


def derive_iteration(job: Job, gpu: Gpu) -> Iteration:
    layers, parallel = Layers(job, gpu), job.parallel
    return Iteration(
        ranks=parallel.ranks,
        stages=tuple(_stage(layers, stage) for stage in range(parallel.pipeline)),
        micro_batches=job.micro_batches // job.directions,
        schedule=job.schedule,
        handoff_bytes=layers.activation_bytes / parallel.tensor if parallel.pipeline > 1 else 0.0,
        handoff_blocks="pipeline" not in job.overlap,
        tokens=job.batch * job.sequence,
    )


def _stage(layers: Layers, stage: int) -> Stage:
    job, layout = layers.job, layers.operators.layout
    parameters, gradient_bytes = stage_parameters(job, stage), job.gradient_bytes
    if job.zero == 0:
        reduce = layers.weights("gradients", "all-reduce", gradient_bytes, parameters, "data")
    else:
        scatter = layers.weights("gradients", "reduce-scatter", gradient_bytes, parameters, "shard")
        across = layers.weights(
            "gradients", "all-reduce", gradient_bytes / float(layout.shard), parameters, "copies"
        )
        reduce = scatter + across if job.zero == 1 else across
    updated, held = (parameters.held(layout, sharded=job.zero >= least) for least in (1, 2))
    update = Compute("optimizer", float(layers.operators.optimizer_s(updated, held)))
    gather = layers.gather_weights(parameters) if job.zero in (1, 2) else ()
    return Stage(tuple(map(layers.chunk, job.chunks_of(stage))), gather, (*reduce, update))


def _with_compute(iteration: Iteration, measured_s: float) -> Iteration:
    """All compute scaled alike, so that the busiest stage's takes the measured time."""
    if not iteration.compute_s:
        raise InputError("job.compute: the trace has no compute to scale. Remove the key.")
    return scaled_compute(iteration, measured_s / iteration.compute_s)


def scaled_compute(iteration: Iteration, factor: float) -> Iteration:
    def scaled(ops: tuple[Op, ...]) -> tuple[Op, ...]:
        return tuple(Compute(op.name, op.seconds * factor) if isinstance(op, Compute) else op for op in ops)

    def stage_scaled(stage: Stage) -> Stage:
        chunks = (
            Chunk(*map(scaled, (chunk.forward, chunk.backward, chunk.weights))) for chunk in stage.chunks
        )
        return Stage(tuple(chunks), scaled(stage.opening), scaled(stage.closing))

    return replace(iteration, stages=tuple(map(stage_scaled, iteration.stages)))
