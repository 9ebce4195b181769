"""What a job keeps in the memory of its fullest GPU, for one layout or an array of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Amount
from lightloom.model.job import RECOMPUTE, Job
from lightloom.model.transformer import Attention, Layer
from lightloom.spec.catalogue.parts import Gpu
from lightloom.workload.layout import Layout
from lightloom.workload.pipeline import FORWARD, pass_table
from lightloom.workload.roofline import operand_bytes

LIBRARY_BYTES = 2**30  # the GPU's context, and the workspaces of its matrix and collective libraries
RESERVE = 0.04  # what the allocator holds beyond the activations in use


class StageParameters(NamedTuple):
    """Of a pipeline stage, before they are split over its GPUs."""

    common: Amount
    routed: Amount

    def held(self, layout: Layout, *, sharded: bool) -> Amount:
        """On one GPU."""
        common_ways = layout.tensor * (layout.shard if sharded else 1)
        routed_ways = np.maximum(layout.expert * layout.expert_tensor, common_ways if sharded else 1)
        return self.common / common_ways + self.routed / routed_ways


@dataclass(frozen=True, slots=True)
class Memory:
    weights_bytes: float
    gradients_bytes: float
    optimizer_bytes: float
    activations_bytes: float
    buffers_bytes: float  # gathered weights, libraries and the allocator's reserve

    @property
    def total_bytes(self) -> float:
        states_bytes = self.weights_bytes + self.gradients_bytes + self.optimizer_bytes
        return states_bytes + self.activations_bytes + self.buffers_bytes


def with_recompute_settled(job: Job, gpu: Gpu) -> Job:
    """Replace "auto" by the least recomputation that fits, or by the most if none does."""
    if job.recompute != "auto":
        return job
    options = [replace(job, recompute=name) for name in RECOMPUTE]
    return next(
        (option for option in options if peak_memory(option).total_bytes <= gpu.memory_bytes), options[-1]
    )


def peak_memory(job: Job) -> Memory:
    """With each stage's own layers, at the moment of the schedule when most awaits its backward pass."""
    layout, stages = Layout.of(job), job.parallel.pipeline
    kept = {layer: float(_kept_bytes(job, layout, layer)) for layer in job.kinds}
    chunks = np.array([job.chunks_of(stage) for stage in range(stages)])
    chunk_bytes = np.array(
        [sum(map(kept.__getitem__, job.layers_of(chunk))) for chunk in range(len(job.layers))]
    )
    table = pass_table(stages, chunks.shape[1], job.micro_batches // job.directions, job.schedule)
    kind, chunk, _ = table.transpose(2, 0, 1)
    change = 1 * (kind == FORWARD) - (kind == kind.max())  # The last kind of pass frees them.
    waiting_bytes = np.cumsum(change * np.take_along_axis(chunk_bytes[chunks], chunk, 1), 1).max(1)
    parameters = StageParameters(*np.array([stage_parameters(job, stage) for stage in range(stages)]).T)
    has_output = (chunks == len(job.layers) - 1).any(1)
    parts = np.array(np.broadcast_arrays(*_parts(job, layout, parameters, waiting_bytes, has_output)))
    return Memory(*parts[:, parts.sum(0).argmax()].tolist())


def memory_bytes(job: Job, layout: Layout) -> Amount:
    """In closed form, as if every stage had the same mix of layers. The fullest is the first or the last."""
    stages, interleave, directions = layout.pipeline, layout.interleave, job.directions
    stage_bytes = sum(count / stages * _kept_bytes(job, layout, layer) for layer, count in job.kinds.items())
    counts = {layer: directions * count / stages for layer, count in job.kinds.items()}
    parameters = layer_parameters(job, counts, directions + (stages == 1) * (not job.model.tied))

    def total_bytes(later_stages: Amount, has_output: Amount) -> Amount:
        ahead = np.where(interleave == 1, later_stages, 2 * later_stages + (interleave - 1) * stages)
        put_off = 0 if job.schedule == "1f1b" else stages - 1 - later_stages
        waiting = np.minimum((ahead + put_off + directions) / interleave, layout.micro_batches)
        return sum(_parts(job, layout, parameters, waiting * stage_bytes, has_output))

    return np.maximum(total_bytes(stages - 1, stages == 1), total_bytes(0.0, 1.0))


def stage_parameters(job: Job, stage: int) -> StageParameters:
    chunks, last = job.chunks_of(stage), len(job.layers) - 1
    ends = 1 if job.model.tied and last == 0 else (0 in chunks) + (last in chunks)
    return layer_parameters(job, Counter(layer for chunk in chunks for layer in job.layers_of(chunk)), ends)


def layer_parameters(job: Job, counts: Mapping[Layer, Amount], ends: Amount = 0) -> StageParameters:
    """Of so many layers of each kind, and so many tables the size of the embedding."""
    model = job.model
    common = sum(count * model.common_parameters(layer) for layer, count in counts.items())
    routed = sum(count * model.routed_parameters(layer) for layer, count in counts.items())
    return StageParameters(common + ends * model.embedding_parameters, routed)


def _parts(
    job: Job, layout: Layout, parameters: StageParameters, waiting_bytes: Amount, has_output: Amount
) -> tuple[Amount, ...]:
    """The fields of `Memory`."""
    model, gradient_bytes = job.model, job.gradient_bytes
    whole, shard = (parameters.held(layout, sharded=sharded) for sharded in (False, True))
    # The weights that are stored are the master copy itself, in fp32 and under full sharding.
    weight_bytes = 4 if job.zero == 3 else job.value_bytes
    unrecomputed = replace(job, recompute="none")
    working_bytes: Amount = 0.0
    largest: Amount = model.embedding_parameters / layout.tensor
    for layer in model.kinds:
        working_bytes = np.maximum(working_bytes, _kept_bytes(unrecomputed, layout, layer))
        largest = np.maximum(largest, layer_parameters(job, {layer: 1}).held(layout, sharded=False))
    logit_bytes = (
        has_output * layout.tokens(job.sequence) * model.vocabulary / layout.tensor * job.software.logit_bytes
    )
    activations_bytes = (1 - job.offload) * waiting_bytes + np.maximum(
        working_bytes, (1 + job.multi_token) * logit_bytes
    )
    # Sharding works on one whole layer while it gathers the next.
    gathered_bytes = largest * ((job.zero == 3) * 2 * job.value_bytes + (job.zero >= 2) * gradient_bytes)
    return (
        weight_bytes * (shard if job.zero == 3 else whole),
        gradient_bytes * (shard if job.zero >= 2 else whole),
        (job.optimizer_bytes - 4 * (weight_bytes == 4)) * (shard / job.directions if job.zero else whole),
        activations_bytes,
        gathered_bytes + LIBRARY_BYTES + RESERVE * activations_bytes,
    )


def _kept_bytes(job: Job, layout: Layout, layer: Layer) -> Amount:
    """What one micro-batch leaves in a layer of one GPU for its backward pass."""
    model, wide = job.model, job.value_bytes
    tokens = layout.tokens(job.sequence)
    own_tokens = tokens / layout.tensor if job.sequence_parallel else tokens
    if job.recompute == "full":
        return own_tokens * model.hidden * wide
    # A product keeps its input in its own precision.
    operand = operand_bytes(job)
    normed = 0 if job.recomputes("norms", "alternate") else operand
    split = _attention_bytes(job, layer.attention, operand) if layer.attention else 0.0
    width = layer.feed_forward
    if experts := layer.experts:
        width += experts.active * experts.width
        split += experts.active * (experts.latent or model.hidden) * operand
    if not job.recomputes("feed-forward"):
        split += width * wide * (1 if job.recomputes("alternate") else 1 + model.gated)
        split += width * operand * (not job.recomputes("activation", "alternate"))
    # With attention's output worked out again, so is the input of the block that follows it.
    blocks = 1 if job.recomputes("output") else layer.blocks
    return own_tokens * blocks * model.hidden * (wide + normed) + tokens / layout.tensor * split


def _attention_bytes(job: Job, attention: Attention, operand: float) -> float:
    """Of one token, before the tensor split."""
    kept = attention.heads * attention.value_dim * (job.value_bytes if job.flash_attention else operand)
    kept *= not job.recomputes("output")
    for matrix in attention.matrices:
        if matrix.split != "inputs" and not (matrix.expands(job.model.hidden) and job.recomputes("latent")):
            kept += matrix.outputs * job.value_bytes
    if not (job.flash_attention or attention.recurrent or job.recomputes("attention")):
        kept += attention.heads * job.sequence * (2 * job.value_bytes + 1)  # The last is dropout's mask.
    return kept
