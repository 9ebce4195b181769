"""The compute and collectives of one micro-batch's pass through a model's layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lightloom.base.arrays import Amount
from lightloom.model.iteration import Chunk, Collective, Compute, Group, Op
from lightloom.model.job import Job
from lightloom.model.transformer import Attention, Experts, Layer
from lightloom.spec.catalogue.parts import Gpu
from lightloom.workload.layout import Layout
from lightloom.workload.memory import StageParameters, layer_parameters
from lightloom.workload.operators import Operators, OperatorTimes, fanout_of

Ops = tuple[Op, ...]


@dataclass(frozen=True)
class Layers:
    """Builds the passes of one GPU. Layers of one kind are priced once."""

    job: Job
    gpu: Gpu
    # Many in place of the job's own. Times and sizes are then arrays, and a group is only its name.
    layouts: Layout | None = None

    @cached_property
    def operators(self) -> Operators:
        return Operators(self.job, self.gpu, self.layouts or Layout.of(self.job))

    @cached_property
    def activation_bytes(self) -> Amount:
        """Of a micro-batch, in one tensor group."""
        return self.operators.tokens * self.job.model.hidden * self.job.value_bytes

    def chunk(self, number: int) -> Chunk:
        parts = [self.kinds[layer] for layer in self.job.layers_of(number)]
        first = [self.embedding()] if number == 0 else []
        last = [self.output()] if number == len(self.job.layers) - 1 else []
        return _joined([self.handoff(), *first, *parts, *last])

    def handoff(self) -> Chunk:
        return self._computed("hand-off", self.operators.handoff())

    def opening(self, parameters: StageParameters) -> Ops:
        """What a stage with these parameters does before its first pass."""
        return self.gather_weights(parameters) if self.job.zero in (1, 2) else ()

    def closing(self, parameters: StageParameters) -> Ops:
        """What it does after its last pass."""
        job, layout, gradient_bytes = self.job, self.operators.layout, self.job.gradient_bytes
        if job.zero == 0:
            reduce = self.weights("gradients", "all-reduce", gradient_bytes, parameters, "data")
        else:
            scatter = self.weights("gradients", "reduce-scatter", gradient_bytes, parameters, "shard")
            across = self.weights(
                "gradients", "all-reduce", gradient_bytes / layout.shard, parameters, "copies"
            )
            reduce = scatter + across if job.zero == 1 else across
        updated, held = (parameters.held(layout, sharded=job.zero >= least) for least in (1, 2))
        return (*reduce, Compute("optimizer", self._amount(self.operators.optimizer_s(updated, held))))

    def weights(
        self, name: str, kind: str, value_bytes: Amount, parameters: StageParameters, among: str
    ) -> Ops:
        """A collective over the replicas of some parameters: `among` is data, shard or copies."""
        layout, (common, routed) = self.operators.layout, parameters
        split = layout.expert * layout.expert_tensor
        merged = routed * (split == layout.tensor)  # Experts that are split as the rest is travel with it.
        common, routed = common + merged, routed - merged
        of_experts = self._collective(
            f"expert {name}", kind, value_bytes * routed / split, f"expert-{among}", "data"
        )
        return self._collective(name, kind, value_bytes * common / layout.tensor, among, "data") + of_experts

    def gather_weights(self, parameters: StageParameters) -> Ops:
        """Weights with one scale for a whole matrix travel in 8 bits."""
        value_bytes = 1 if self.job.precision == "fp8" else self.job.value_bytes
        return self.weights("weights", "all-gather", value_bytes, parameters, "shard")

    def _amount(self, amount: Amount) -> Any:
        return amount if self.layouts else float(amount)

    def _collective(self, name: str, kind: str, size_bytes: Amount, group: str, *axes: str) -> Ops:
        """Nothing, if it has nobody to talk to or nothing to say. It is overlapped if any of `axes` is."""
        members = Group(group, ()) if self.layouts else self.job.parallel.group(group)
        op, exposed = Collective(name, kind, self._amount(size_bytes), members), self.operators.exposed(*axes)
        if exposed < 1:
            op = replace(op, background=True, exposed=exposed)
        return (op,) if self.layouts or (members.size > 1 and size_bytes) else ()

    @cached_property
    def kinds(self) -> dict[Layer, Chunk]:
        return {layer: self._layer(layer) for layer in self.job.model.kinds}

    def _layer(self, layer: Layer) -> Chunk:
        times = self.operators.layer(layer)
        parts = [self._attention(layer.attention, times.attention)] if layer.attention else []
        dense = self._computed("feed-forward", times.feed_forward)
        parts.append(self._block(dense) if layer.feed_forward else dense)
        if layer.experts:
            parts.append(self._experts(layer.experts, times.experts))
        whole = _joined(parts)
        if self.job.recompute == "full":
            whole = replace(whole, backward=whole.forward + whole.backward)
        return self._sharded(whole, layer_parameters(self.job, {layer: 1}))

    def _attention(self, attention: Attention, times: OperatorTimes) -> Chunk:
        job, inside = self.job, self._computed("attention", times)
        layout = self.operators.layout
        kv_bytes = layout.micro_batch * job.sequence * attention.kv_width * job.value_bytes / layout.tensor
        keys = self._collective("keys and values", "all-gather", kv_bytes, "context", "context")
        gradients = self._collective(
            "key and value gradients", "reduce-scatter", kv_bytes, "context", "context"
        )
        # A ring passes the gradients on while it works, so overlapped ones need not wait for the end.
        backward = gradients + inside.backward if "context" in job.overlap else inside.backward + gradients
        return self._block(Chunk(keys + inside.forward, keys + backward, inside.weights))

    def _experts(self, experts: Experts, times: OperatorTimes) -> Chunk:
        job, inside = self.job, self._computed("experts", times)
        values = self.operators.routed_values(experts)

        def exchange(name: str, value_bytes: float) -> Ops:
            ops = self._collective(name, "all-to-all", values * value_bytes, "expert", "expert")
            routed, fanout = job.routing == "skewed", fanout_of(job, experts)
            return tuple(
                replace(op, routed=routed, fanout=fanout) for op in ops if isinstance(op, Collective)
            )

        split_bytes = values * job.value_bytes * self.operators.layout.expert_tensor
        before = exchange("tokens to experts", self.operators.dispatched_bytes)
        before += self._collective("activations", "all-gather", split_bytes, "expert-tensor")
        after = self._collective("activations", "reduce-scatter", split_bytes, "expert-tensor")
        after += exchange("tokens from experts", job.value_bytes)
        return Chunk(before + inside.forward + after, before + inside.backward + after, inside.weights)

    def embedding(self) -> Chunk:
        backward = self._computed("embedding", self.operators.embedding())
        whole = Chunk(self._scatter("tensor"), self._gather("tensor") + backward.backward, backward.weights)
        return self._sharded(whole, StageParameters(self.job.model.embedding_parameters, 0))

    def output(self) -> Chunk:
        inside = self._computed("output", self.operators.output())
        whole = Chunk(
            self._gather("tensor") + inside.forward, inside.backward + self._scatter("tensor"), inside.weights
        )
        return self._sharded(whole, StageParameters(self.job.model.embedding_parameters, 0))

    def _block(self, inside: Chunk) -> Chunk:
        """A block that tensor parallelism splits, with the collectives at its two ends."""
        job, gather = self.job, self._gather("tensor")
        backward = gather * (2 if job.recomputes("alternate") else 1)
        reduce = self._scatter("tensor", "tensor-gradients")
        if self.operators.exposed("tensor", "tensor-gradients") == 1:
            backward += inside.backward + reduce
        else:
            # The input is gathered again, and its gradient reduced, beside the products.
            backward += self._gather("tensor", "tensor-gradients") + reduce + inside.backward
        return Chunk(gather + inside.forward + self._scatter("tensor"), backward, inside.weights)

    def _gather(self, *axes: str) -> Ops:
        """A GPU casts its own tokens first. Without sequence parallelism, it has them all already."""
        size_bytes = self.activation_bytes * self.operators.operand_bytes / self.job.value_bytes
        return self._collective(
            "activations", "all-gather", size_bytes * self.job.sequence_parallel, "tensor", *axes
        )

    def _scatter(self, *axes: str) -> Ops:
        kind = "reduce-scatter" if self.job.sequence_parallel else "all-reduce"
        return self._collective("activations", kind, self.activation_bytes, "tensor", *axes)

    def _sharded(self, inside: Chunk, parameters: StageParameters) -> Chunk:
        """With what ZeRO stages 2 and 3 add to every micro-batch."""
        job = self.job
        if job.zero < 2:
            return inside
        gather = self.gather_weights(parameters) if job.zero == 3 else ()
        reduce = self.weights("gradients", "reduce-scatter", job.gradient_bytes, parameters, "shard")
        if job.schedule == "1f1b":
            return Chunk(gather + inside.forward, gather + inside.backward + reduce)
        return Chunk(gather + inside.forward, gather + inside.backward, inside.weights + reduce)

    def _computed(self, name: str, times: OperatorTimes) -> Chunk:
        def ops(label: str, seconds: float) -> Ops:
            return (Compute(label, seconds),) if self.layouts or seconds else ()

        forward_s, backward_s, weights_s = map(
            self._amount, (times.forward_s, times.backward_s, times.weights_s)
        )
        if self.job.schedule == "1f1b":
            backward_s, weights_s = backward_s + weights_s, 0.0
        return Chunk(ops(name, forward_s), ops(name, backward_s), ops(f"{name} weights", weights_s))


def _joined(parts: Sequence[Chunk]) -> Chunk:
    return Chunk(
        tuple(op for part in parts for op in part.forward),
        tuple(op for part in parts[::-1] for op in part.backward),
        tuple(op for part in parts[::-1] for op in part.weights),
    )
