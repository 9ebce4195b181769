"""The compute and collectives of one micro-batch's pass through a transformer's layers."""

from dataclasses import dataclass

from lightloom.model.iteration import Chunk, Collective, Compute, Op
from lightloom.model.job import Job, Transformer
from lightloom.spec.catalogue.parts import Gpu

GRADIENT_BYTES = 4  # gradients are accumulated and reduced in fp32


def attention_flops(model: Transformer, sequence: int) -> float:
    """Of one token's scores and their weighted sum in one layer, forward, under a causal mask."""
    attention = model.attention
    reach = min(attention.window or sequence, sequence)
    mean_keys = reach * (1 - reach / (2 * sequence))
    return 2 * mean_keys * attention.heads * (attention.key_dim + attention.value_dim)


def model_flops(job: Job) -> float:
    """Of one iteration on all GPUs, without recomputation."""
    model = job.model
    lookups = 0 if model.tied else model.embedding_parameters
    matrices = 2 * (model.parameters(active=True) - lookups)
    return 3 * job.batch * job.sequence * (matrices + model.layers * attention_flops(model, job.sequence))


@dataclass(frozen=True)
class Layers:
    """Builds the passes of one GPU. Tensor parallelism also splits the sequence between blocks."""

    job: Job
    gpu: Gpu

    def chunk(self, layers: range, *, first: bool, last: bool) -> Chunk:
        parts = (
            [self._embedding()] * first + [self._layer(layer) for layer in layers] + [self._output()] * last
        )
        return Chunk(
            tuple(op for part in parts for op in part.forward),
            tuple(op for part in parts[::-1] for op in part.backward),
        )

    @property
    def tokens(self) -> int:
        """Of a micro-batch, in one tensor group."""
        return self.job.micro_batch * self.job.sequence // self.job.parallel.context

    @property
    def activation_bytes(self) -> float:
        return self.tokens * self.job.model.hidden * self.job.value_bytes

    def collective(self, name: str, kind: str, size_bytes: float, group: str) -> list[Op]:
        """The collective, or nothing where it has nobody to talk to or nothing to say."""
        members = self.job.parallel.group(group)
        background = group.removeprefix("expert-") in self.job.overlap
        op = Collective(name, kind, size_bytes, members, background, routed=kind == "all-to-all")
        return [op] if members.size > 1 and size_bytes else []

    def weights(self, name: str, kind: str, value_bytes: int, common: float, routed: float) -> list[Op]:
        """A collective over the replicas of so many of the model's common and routed parameters."""
        share, experts = value_bytes / self.job.parallel.tensor, self.job.parallel.expert
        if experts == 1:
            return self.collective(name, kind, share * (common + routed), "data")
        of_experts = self.collective(f"expert {name}", kind, share * routed / experts, "expert-data")
        return self.collective(name, kind, share * common, "data") + of_experts

    def _layer(self, layer: int) -> Chunk:
        job, model = self.job, self.job.model
        core_s = self._seconds(attention_flops(model, job.sequence), matrices=False)
        projections_s = self._seconds(2 * model.attention.parameters)
        kv_bytes = (
            job.micro_batch * job.sequence * model.attention.kv_width * job.value_bytes / job.parallel.tensor
        )
        keys = self.collective("keys and values", "all-gather", kv_bytes, "context")
        key_gradients = self.collective("key and value gradients", "reduce-scatter", kv_bytes, "context")
        again_s = core_s if job.recompute == "selective" else 0.0
        forward = self._block([*keys, Compute("attention", projections_s + core_s)]) + self._feed_forward(
            layer, 1
        )
        attention = Compute("attention", 2 * (projections_s + core_s) + again_s)
        backward = self._feed_forward(layer, 2) + self._block([*keys, attention, *key_gradients])
        again = forward if job.recompute == "full" else []
        return self._sharded(
            forward, again + backward, model.common_parameters(layer), model.routed_parameters(layer)
        )

    def _feed_forward(self, layer: int, work: int) -> list[Op]:
        model = self.job.model
        active = model.common_parameters(layer) + model.routed_parameters(layer, active=True)
        compute = Compute("feed-forward", work * self._seconds(2 * (active - model.attention.parameters)))
        experts = model.experts_of(layer)
        if experts is None or self.job.parallel.expert == 1:
            return self._block([compute])
        sent_bytes = experts.active * self.activation_bytes / self.job.parallel.tensor
        exchange = self.collective("tokens to and from experts", "all-to-all", sent_bytes, "expert")
        return exchange + self._block([compute], copies=experts.active) + exchange

    def _embedding(self) -> Chunk:
        gather, scatter = self._tensor_pair(1)
        return self._sharded(scatter, gather, self.job.model.embedding_parameters, 0)

    def _output(self) -> Chunk:
        gather, scatter = self._tensor_pair(1)
        parameters = self.job.model.embedding_parameters
        seconds = self._seconds(2 * parameters)
        forward, backward = [*gather, Compute("output", seconds)], [Compute("output", 2 * seconds), *scatter]
        return self._sharded(forward, backward, parameters, 0)

    def _block(self, inside: list[Op], copies: int = 1) -> list[Op]:
        gather, scatter = self._tensor_pair(copies)
        return gather + inside + scatter

    def _tensor_pair(self, copies: int) -> tuple[list[Op], list[Op]]:
        size_bytes = copies * self.activation_bytes
        gather = self.collective("activations", "all-gather", size_bytes, "tensor")
        return gather, self.collective("activations", "reduce-scatter", size_bytes, "tensor")

    def _sharded(self, forward: list[Op], backward: list[Op], common: int, routed: int) -> Chunk:
        """With what ZeRO stages 2 and 3 add to every micro-batch."""
        if self.job.zero >= 2:
            backward = backward + self.weights("gradients", "reduce-scatter", GRADIENT_BYTES, common, routed)
        if self.job.zero == 3:
            gather = self.weights("weights", "all-gather", self.job.value_bytes, common, routed)
            forward, backward = gather + forward, gather + backward
        return Chunk(tuple(forward), tuple(backward))

    def _seconds(self, flops_per_token: float, *, matrices: bool = True) -> float:
        job = self.job
        speed = {"fp32": 0.5, "fp8": self.gpu.fp8_speedup if matrices else 1.0}.get(job.precision, 1.0)
        return self.tokens * flops_per_token / job.parallel.tensor / (self.gpu.flops * speed * job.efficiency)
