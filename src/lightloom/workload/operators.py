"""The compute of one micro-batch on one GPU, operator by operator, for one layout or an array of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Amount
from lightloom.model.iteration import Fanout
from lightloom.model.job import Job
from lightloom.model.transformer import Attention, Experts, Layer, Matrix
from lightloom.spec.catalogue.parts import SCALE_UP_EFFICIENCY, Gpu
from lightloom.workload.layout import Layout
from lightloom.workload.roofline import Roofline, operand_bytes

_SCAN_CHUNK = 64  # tokens that a recurrent layer takes at once, between updates of its state
_ROUTER_LAUNCHES = 20  # to score, choose, count and sort
# DeepEP copies tokens with only some 20 of a GPU's processors. Fitted to its timings inside a B200 server.
_DEEPEP_BYTES_PER_S, _DEEPEP_COPY_BYTES = 450e9, 4000


@dataclass(frozen=True, slots=True)
class OperatorTimes:
    """Of one operator, or of several added up."""

    forward_s: Amount = 0.0
    backward_s: Amount = 0.0  # the gradients of the inputs, with selective recomputation
    weights_s: Amount = 0.0  # the gradients of the weights
    launches: Amount = 0.0  # by the host, forward

    def __add__(self, other: "OperatorTimes") -> "OperatorTimes":
        return OperatorTimes(
            self.forward_s + other.forward_s,
            self.backward_s + other.backward_s,
            self.weights_s + other.weights_s,
            self.launches + other.launches,
        )

    def scaled(self, factor: Amount) -> "OperatorTimes":
        return OperatorTimes(
            factor * self.forward_s, factor * self.backward_s, factor * self.weights_s, self.launches
        )

    def recomputed(self, share: float) -> "OperatorTimes":
        return replace(self, backward_s=self.backward_s + share * self.forward_s) if share else self

    @property
    def total_s(self) -> Amount:
        return self.forward_s + self.backward_s + self.weights_s


_NOTHING = OperatorTimes()


class LayerTimes(NamedTuple):
    attention: OperatorTimes
    feed_forward: OperatorTimes
    experts: OperatorTimes


@dataclass(frozen=True)
class Operators:
    """The job gives the model and the settings, and `layout` the degrees."""

    job: Job
    gpu: Gpu
    layout: Layout

    @cached_property
    def roofline(self) -> Roofline:
        return Roofline.of(self.job, self.gpu)

    @cached_property
    def tokens(self) -> Amount:
        return self.layout.tokens(self.job.sequence)

    @cached_property
    def operand_bytes(self) -> float:
        return operand_bytes(self.job)

    @property
    def dispatched_bytes(self) -> float:
        """Of a value on its way to an expert. The dispatchers made for it cast to 8 bits first."""
        return self.job.value_bytes if self.job.dispatcher == "alltoall" else max(1.0, self.operand_bytes)

    def routed_values(self, experts: Experts) -> Amount:
        """That one GPU sends, with a copy of each token for each of its experts."""
        return self.tokens / self.layout.tensor * experts.active * (experts.latent or self.job.model.hidden)

    def exposed(self, *axes: str) -> float:
        """The share of a collective that holds up compute. Overlap on any of the axes hides the rest."""
        if self.job.overlap.isdisjoint(axes):
            return 1.0
        software = self.job.software
        return software.data_leak if axes[0] in ("data", "context") else software.tensor_leak

    def layer(self, layer: Layer) -> LayerTimes:
        """Without full recomputation, which runs the forward pass twice."""
        job, tensor = self.job, self.layout.tensor
        attention = self._residual() + self._attention(layer.attention) if layer.attention else _NOTHING
        dense = self._shard_copies(job.model.common_parameters(layer) / tensor)
        if layer.feed_forward or layer.experts:
            dense += self._residual()
        if layer.feed_forward:
            dense += self._feed_forward(layer.feed_forward, self.tokens, tensor)
        blocks = attention, dense, self._experts(layer, layer.experts) if layer.experts else _NOTHING
        launched = blocks[{"none": 0, "attention": 2, "full": 3}[job.cuda_graphs] :]
        host_s = sum(block.launches for block in launched) * self.roofline.launch_s
        # The host runs ahead of the GPU, so its time shows only as it nears the GPU's own.
        stall = np.cbrt(1 + (host_s / np.maximum(sum(block.forward_s for block in blocks), 1e-12)) ** 3)
        return LayerTimes(*(block.scaled(stall * self._waiting) for block in blocks))

    def embedding(self) -> OperatorTimes:
        """Its gradient is written for the whole table, and then added to that of the other micro-batches."""
        return self._stream(self.job.model.embedding_parameters / self.layout.tensor, 0, 5).scaled(
            self._waiting
        )

    def output(self) -> OperatorTimes:
        """The logits and the loss, once for each head. Training keeps them out of the narrow precisions."""
        job, vocabulary = self.job, self.job.model.vocabulary / self.layout.tensor
        logits = self._product(self.tokens, job.model.hidden, vocabulary, narrow=job.efficiency is not None)
        loss = self._stream(self.tokens * vocabulary, 4, 3)
        return (logits + loss).scaled((1 + job.multi_token) * self._waiting)

    def handoff(self) -> OperatorTimes:
        """What a pipeline adds to each pass, beyond the transfer itself."""
        each_s = self.job.software.handoff_s * (self.layout.pipeline > 1) * (self.job.efficiency is None)
        return OperatorTimes(each_s, each_s)

    def optimizer_s(self, updated: Amount, held: Amount) -> Amount:
        """To update so many parameters, and to clear the gradients of those that the GPU holds."""
        job = self.job
        moved_bytes = updated * (2 * job.optimizer_bytes + job.gradient_bytes + job.value_bytes)
        if job.efficiency is not None:
            return moved_bytes / self.gpu.memory_bytes_per_s
        return self.roofline.stream_s(job.software.traffic * moved_bytes + held * job.gradient_bytes)

    def passes_s(self) -> Amount:
        """The mean GPU's compute in all its passes: a lower bound on the time of an iteration."""
        job, total_s = self.job, (self.embedding() + self.output()).total_s
        for layer, count in job.kinds.items():
            times = sum(self.layer(layer), _NOTHING)
            total_s = total_s + count * times.recomputed(job.recompute == "full").total_s
        layout = self.layout
        return (total_s / layout.pipeline + layout.interleave * self.handoff().total_s) * layout.micro_batches

    def exchange_s(self, experts: Experts, value_bytes: float) -> Amount:
        """What one dispatch or combine takes beyond its bytes' time on the links."""
        layout, fanout = self.layout, fanout_of(self.job, experts)
        beyond_s: Amount = 0.0
        if fanout and self.job.dispatcher == "deepep" and self.job.efficiency is None:
            width, share = experts.latent or self.job.model.hidden, fanout.share(layout.expert)
            copies = self.routed_values(experts) / width * share
            links_s = (
                copies
                * width
                * value_bytes
                * (1 - 1 / layout.expert)
                / (self.gpu.link_bytes_per_s * SCALE_UP_EFFICIENCY)
            )
            beyond_s = np.maximum(
                0.0, copies * (width * value_bytes + _DEEPEP_COPY_BYTES) / _DEEPEP_BYTES_PER_S - links_s
            )
        return np.maximum(
            (layout.expert > 1) * beyond_s,
            self.roofline.collective_s(self.routed_values(experts) * value_bytes, layout.expert),
        )

    @cached_property
    def _own_tokens(self) -> Amount:
        """Those that one GPU holds between blocks."""
        return self.tokens / self.layout.tensor if self.job.sequence_parallel else self.tokens

    @cached_property
    def _waiting(self) -> Amount:
        """Every GPU waits for the slowest, which is further from the mean the more of them there are."""
        return 1 + self.roofline.jitter * np.sqrt(2 * np.log(self.layout.ranks))

    def _stream(self, values: Amount, forward: float, backward: float) -> OperatorTimes:
        """A memory-bound operator that reads or writes each value so many times in each direction."""
        moved_bytes = values * self.job.value_bytes * self.job.software.traffic
        stream_s = self.roofline.stream_s
        forward_s, backward_s = (
            stream_s(each * moved_bytes) if each else 0.0 for each in (forward, backward)
        )
        return OperatorTimes(forward_s, backward_s, launches=bool(forward))

    def _product(self, rows: Amount, inputs: Amount, outputs: Amount, *, narrow: bool) -> OperatorTimes:
        wide, product_s = self.job.value_bytes, self.roofline.product_s
        operand = self.operand_bytes if narrow else wide
        before, after, weights = rows * inputs, rows * outputs, inputs * outputs
        flops, summed_bytes = 2 * rows * weights, 2 * self.job.gradient_bytes * weights
        return OperatorTimes(
            product_s(flops, operand * (before + weights) + wide * after, narrow=narrow),
            product_s(flops, operand * (after + weights) + wide * before, narrow=narrow),
            product_s(flops, operand * (before + after) + summed_bytes, narrow=narrow),
            launches=1,
        )

    def _linear(self, matrix: Matrix, rows: Amount, split: Amount, copies: Amount = 1) -> OperatorTimes:
        """So many copies of a matrix, each applied to `rows`, with the casts of a narrow precision."""
        job, is_inward, is_outward = self.job, matrix.split == "outputs", matrix.split == "inputs"
        inputs = matrix.inputs / (split if is_outward else 1)
        outputs = matrix.outputs / (split if is_inward else 1)
        rows = rows if is_inward or is_outward else self._own_tokens
        times = self._product(rows, inputs, outputs, narrow=True).scaled(copies)
        if self.operand_bytes < 2:
            # The input, and the output's gradient, are read once and written by rows and by columns.
            traffic = job.software.casts if job.precision == "fp8" else job.software.block_casts
            each = traffic * (2 + 2 * self.operand_bytes) / job.value_bytes * copies * rows
            own = 1 / split if job.sequence_parallel else 1
            times += self._stream(each * inputs * (own if is_inward else 1), 1, 0)
            times += self._stream(each * outputs * (own if is_outward else 1), 0, 1)
        return times.recomputed(0.5 * job.recomputes("alternate"))

    def _residual(self) -> OperatorTimes:
        """A block's norm, its residual connection, and the calls of its two tensor collectives."""
        values, is_split = self._own_tokens * self.job.model.hidden, self.layout.tensor > 1
        norm = self._stream(values, 2, 3).recomputed(self.job.recomputes("norms", "alternate"))
        size_bytes = self.tokens * self.job.model.hidden * self.job.value_bytes
        calls_s = 2 * self.roofline.collective_s(size_bytes, self.layout.tensor) * self.exposed("tensor")
        return (
            norm
            + self._stream(values, 3, 3)
            + OperatorTimes(calls_s, calls_s, launches=np.where(is_split, 2.0, 0.0))
        )

    def _shard_copies(self, parameters: Amount) -> OperatorTimes:
        """Sharded weights are copied out of what was gathered, and gradients into what will be reduced."""
        gathers = 2 * (self.job.zero == 3)
        return self._stream(parameters, gathers, gathers + 3) if self.job.zero >= 2 else _NOTHING

    def _attention(self, attention: Attention) -> OperatorTimes:
        job, tensor = self.job, self.layout.tensor
        mixing = self._scan(attention) if attention.recurrent else self._scores(attention)
        times = mixing.recomputed(job.recomputes("attention"))
        for matrix in attention.matrices:
            again = job.recomputes("latent") and matrix.expands(job.model.hidden)
            again = again or (job.recomputes("output") and matrix.split == "inputs")
            times += self._linear(matrix, self.tokens, tensor).recomputed(again)
        # Positions, or a short convolution, are applied to what the projections give.
        projected = sum(matrix.outputs for matrix in attention.matrices if matrix.split == "outputs")
        positions = self._stream(self.tokens * projected / tensor, 2, 2)
        return times + positions.recomputed(job.recomputes("latent", "alternate"))

    def _scores(self, attention: Attention) -> OperatorTimes:
        job, roofline, steps = self.job, self.roofline, self.layout.context
        queries = self.tokens * attention.heads / self.layout.tensor
        width = attention.key_dim + attention.value_dim
        if not job.flash_attention:
            # Every score is written, and read and written again by the softmax and by dropout.
            scores = queries * job.sequence
            products_s = roofline.product_s(2 * scores * width, 2 * scores * job.value_bytes, narrow=False)
            return OperatorTimes(products_s, 2 * products_s, launches=2) + self._stream(scores, 4.5, 5.5)
        # A context group meets the keys of one member at a time.
        keys = attention.flops(job.sequence) / (2 * attention.heads * width)
        forward_s = steps * roofline.attention_s(queries, keys / steps, width)
        return OperatorTimes(forward_s, roofline.attention_backward * forward_s, launches=2 * steps)

    def _scan(self, attention: Attention) -> OperatorTimes:
        """In chunks. Each writes its state and reads it again, which takes most of the time."""
        tokens = self.tokens / self.layout.tensor
        arithmetic_s = self.roofline.product_s(tokens * attention.flops(self.job.sequence), 0.0, narrow=False)
        values = (
            attention.key_dim * attention.value_dim / _SCAN_CHUNK + attention.key_dim + attention.value_dim
        )
        moved = self._stream(tokens * attention.heads * values, 4, 10)
        return OperatorTimes(arithmetic_s, 2 * arithmetic_s, launches=5) + moved

    def _feed_forward(
        self, width: int, rows: Amount, split: Amount, inputs: int | None = None, copies: Amount = 1
    ) -> OperatorTimes:
        job, gated = self.job, self.job.model.gated
        inward, outward = (
            self._linear(matrix, rows, split, copies) for matrix in job.model.block(width, inputs)
        )
        activation = self._stream(copies * rows * width / split, 2 + gated, 3 + 2 * gated)
        activation = activation.recomputed(job.recomputes("feed-forward", "activation", "alternate"))
        return inward.recomputed(job.recomputes("feed-forward")) + activation + outward

    def _experts(self, layer: Layer, experts: Experts) -> OperatorTimes:
        """A grouped product runs one product for each expert that the GPU holds."""
        job, layout = self.job, self.layout
        width, held = experts.latent or job.model.hidden, experts.count / layout.expert
        values = self.routed_values(experts) * layout.expert_tensor
        times = self._feed_forward(experts.width, values / width / held, layout.expert_tensor, width, held)
        for matrix in job.model.routing(experts):
            times += self._product(self._own_tokens, matrix.inputs, matrix.outputs, narrow=False)
        # Tokens are copied out for their experts, and summed on return. An all-to-all also sorts them.
        passes = (6 if job.dispatcher == "alltoall" else 2) * job.software.sorting
        times += self._stream(values, passes, passes)
        times += self._shard_copies(
            job.model.routed_parameters(layer) / (layout.expert * layout.expert_tensor)
        )
        calls_s = self.exchange_s(experts, self.dispatched_bytes) + self.exchange_s(experts, job.value_bytes)
        calls_s = calls_s * self.exposed("expert")
        return times + OperatorTimes(calls_s, calls_s, launches=_ROUTER_LAUNCHES + 2 * held)


def fanout_of(job: Job, experts: Experts) -> Fanout | None:
    """A plain all-to-all sends a token once for each of its experts. The others merge the copies."""
    return (
        None
        if job.dispatcher == "alltoall"
        else Fanout(experts.active, experts.groups, experts.active_groups)
    )


def model_flops(job: Job) -> float:
    """Of one iteration on all GPUs, without recomputation or multi-token heads."""
    model = job.model
    lookups = 0 if model.tied else model.embedding_parameters
    matrices = 2 * (model.parameters(active=True) - lookups)
    mixing = sum(
        count * layer.attention.flops(job.sequence) for layer, count in model.kinds.items() if layer.attention
    )
    return 3 * job.batch * job.sequence * (matrices + mixing)
