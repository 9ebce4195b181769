"""What a job keeps in the memory of its fullest GPU."""

from dataclasses import dataclass, replace

import numpy as np

from lightloom.model.job import RECOMPUTE, Job
from lightloom.spec.catalogue.parts import Gpu
from lightloom.workload.layers import GRADIENT_BYTES
from lightloom.workload.pipeline import pass_table

OPTIMIZER_BYTES = 12  # Adam's two moments and a master copy, in fp32


@dataclass(frozen=True, slots=True)
class Memory:
    weights_bytes: float
    gradients_bytes: float
    optimizer_bytes: float
    activations_bytes: float

    @property
    def total_bytes(self) -> float:
        return self.weights_bytes + self.gradients_bytes + self.optimizer_bytes + self.activations_bytes


def with_recompute_settled(job: Job, gpu: Gpu) -> Job:
    """Replace "auto" by the least recomputation that fits, or by the most if none does."""
    if job.recompute != "auto":
        return job
    options = [replace(job, recompute=name) for name in RECOMPUTE]
    return next(
        (option for option in options if peak_memory(option).total_bytes <= gpu.memory_bytes), options[-1]
    )


def peak_memory(job: Job) -> Memory:
    stages = (_stage_memory(job, stage) for stage in range(job.parallel.pipeline))
    return max(stages, key=lambda memory: memory.total_bytes)


def stage_parameters(job: Job, stage: int) -> tuple[int, int]:
    """The common and the routed parameters of a stage, before they are split over its GPUs."""
    model, last = job.model, job.parallel.pipeline - 1
    layers = [layer for chunk in job.layers_of(stage) for layer in chunk]
    ends = 1 if model.tied and last == 0 else (stage == 0) + (stage == last)
    common = sum(map(model.common_parameters, layers)) + ends * model.embedding_parameters
    return common, sum(map(model.routed_parameters, layers))


def held_parameters(job: Job, stage: int, *, sharded: bool) -> float:
    """On one GPU."""
    common, routed = stage_parameters(job, stage)
    parallel = job.parallel
    if sharded:
        return (common + routed) / (parallel.tensor * parallel.group("data").size)
    return (common + routed / parallel.expert) / parallel.tensor


def _stage_memory(job: Job, stage: int) -> Memory:
    master_copy = job.value_bytes if job.precision == "fp32" else 0
    return Memory(
        job.value_bytes * held_parameters(job, stage, sharded=job.zero >= 3),
        GRADIENT_BYTES * held_parameters(job, stage, sharded=job.zero >= 2),
        (OPTIMIZER_BYTES - master_copy) * held_parameters(job, stage, sharded=job.zero >= 1),
        _activation_bytes(job, stage),
    )


def _activation_bytes(job: Job, stage: int) -> float:
    """At the moment of the pipeline schedule when most is waiting for its backward pass."""
    parallel, chunks = job.parallel, job.layers_of(stage)
    kept = [sum(_kept_values(job, layer, job.recompute) for layer in run) for run in chunks]
    backward, chunk, _ = pass_table(parallel.pipeline, job.interleave, job.micro_batches)[stage].T
    waiting = float(np.cumsum((1 - 2 * backward) * np.array(kept)[chunk]).max())
    working = max((_kept_values(job, layer, "none") for run in chunks for layer in run), default=0)
    logit_bytes = 4 * job.model.vocabulary if stage == parallel.pipeline - 1 else 0
    tokens = job.micro_batch * job.sequence / (parallel.context * parallel.tensor)
    return tokens * (job.value_bytes * (waiting + working) + logit_bytes)


def _kept_values(job: Job, layer: int, recompute: str) -> int:
    """For one token. Attention is fused, so its scores are never stored."""
    model, attention, experts = job.model, job.model.attention, job.model.experts_of(layer)
    if recompute == "full":
        return model.hidden
    width = experts.active * experts.width + experts.shared_width if experts else model.feed_forward
    routed_copies = experts.active * model.hidden if experts else 0
    inputs = 2 * model.hidden + attention.heads * attention.key_dim + attention.kv_width
    inputs += (1 + model.gated) * width + routed_copies
    cheap_to_redo = 2 * model.hidden + attention.heads * attention.value_dim + width
    return inputs + (cheap_to_redo if recompute == "none" else 0)
