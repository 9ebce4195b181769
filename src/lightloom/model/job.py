"""A training job: the model, how it is split over GPUs, and how it is run."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Self

from lightloom.model.iteration import Group

PRECISIONS = ("bf16", "fp16", "fp8", "fp32")
RECOMPUTE = ("none", "selective", "full")
MAX_PASSES = 1_000_000  # forward passes in an iteration, over all stages
AXES = ("tensor", "expert", "context", "data", "pipeline")  # in their usual order, innermost first
OVERLAPS = ("data", "pipeline", "context", "tensor", "expert")


@dataclass(frozen=True, slots=True, kw_only=True)
class Attention:
    heads: int
    key_dim: int  # of one head's queries and keys
    value_dim: int
    kv_width: int  # numbers that a token contributes to keys and values, compressed where the model does so
    parameters: int
    window: int | None = None  # how far back a token looks

    @classmethod
    def grouped(cls, hidden: int, *, heads: int, kv_heads: int, head_dim: int) -> Self:
        """Multi-head attention, with keys and values shared by groups of heads."""
        return cls(
            heads=heads,
            key_dim=head_dim,
            value_dim=head_dim,
            kv_width=2 * kv_heads * head_dim,
            parameters=2 * hidden * head_dim * (heads + kv_heads),
        )

    @classmethod
    def latent(
        cls,
        hidden: int,
        *,
        heads: int,
        query_rank: int,
        kv_rank: int,
        plain_dim: int,
        rotary_dim: int,
        value_dim: int,
    ) -> Self:
        """Attention through low-rank projections. A `query_rank` of 0 leaves the queries uncompressed."""
        key_dim = plain_dim + rotary_dim
        queries = query_rank * (hidden + heads * key_dim) if query_rank else hidden * heads * key_dim
        keys_and_values = hidden * (kv_rank + rotary_dim) + kv_rank * heads * (plain_dim + value_dim)
        return cls(
            heads=heads,
            key_dim=key_dim,
            value_dim=value_dim,
            kv_width=kv_rank + rotary_dim,
            parameters=queries + keys_and_values + heads * value_dim * hidden,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Experts:
    count: int
    active: int  # for one token
    width: int
    shared_width: int  # of the experts that every token visits, together
    layers: frozenset[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Transformer:
    name: str
    layers: int
    hidden: int
    feed_forward: int
    vocabulary: int
    attention: Attention
    experts: Experts | None = None
    gated: bool = True  # three matrices in a feed-forward block, not two
    tied: bool = False  # one matrix for the embedding and the output

    def experts_of(self, layer: int) -> Experts | None:
        return self.experts if self.experts and layer in self.experts.layers else None

    def block_parameters(self, width: int) -> int:
        return (3 if self.gated else 2) * self.hidden * width

    def common_parameters(self, layer: int) -> int:
        """Those of a layer that every token uses."""
        experts = self.experts_of(layer)
        router = self.hidden * experts.count if experts else 0
        block = self.block_parameters(experts.shared_width if experts else self.feed_forward)
        return self.attention.parameters + 2 * self.hidden + router + block

    def routed_parameters(self, layer: int, *, active: bool = False) -> int:
        """Those of a layer's routed experts: all of them, or the ones that one token uses."""
        experts = self.experts_of(layer)
        if experts is None:
            return 0
        return (experts.active if active else experts.count) * self.block_parameters(experts.width)

    @property
    def embedding_parameters(self) -> int:
        return self.vocabulary * self.hidden

    def parameters(self, *, active: bool = False) -> int:
        body = sum(
            self.common_parameters(layer) + self.routed_parameters(layer, active=active)
            for layer in range(self.layers)
        )
        return body + self.hidden + (1 if self.tied else 2) * self.embedding_parameters


@dataclass(frozen=True, slots=True, kw_only=True)
class Parallel:
    """Ranks count through tensor first, then expert, context, the rest of data, and pipeline."""

    tensor: int = 1
    pipeline: int = 1
    data: int = 1
    context: int = 1
    expert: int = 1  # divides data
    order: tuple[str, ...] = AXES  # all five, innermost first

    @property
    def ranks(self) -> int:
        return self.tensor * self.context * self.data * self.pipeline

    def group(self, name: str) -> Group:
        """`data` and `expert-data` are the ranks that hold the same common weights and the same experts."""
        replicas, beyond_experts = self.context * self.data, self.tensor * self.expert
        size, stride = {
            "tensor": (self.tensor, 1),
            "expert": (self.expert, self.tensor),
            "context": (self.context, beyond_experts),
            "data": (replicas, self.tensor),
            "expert-data": (replicas // self.expert, beyond_experts),
        }[name]
        return Group(name, size, stride)


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    model: Transformer
    parallel: Parallel
    sequence: int
    batch: int  # sequences in an iteration
    micro_batch: int
    interleave: int
    layers: tuple[int, ...]  # of each chunk, in the order that a micro-batch meets them
    precision: str
    recompute: str  # one of RECOMPUTE, or "auto" for the least that fits in memory
    zero: int
    overlap: frozenset[str]
    efficiency: float  # the share of the GPU's peak that compute reaches

    @property
    def micro_batches(self) -> int:
        return self.batch // (self.parallel.data * self.micro_batch)

    @property
    def value_bytes(self) -> int:
        """Of a weight or an activation. Training in fp8 still stores and sends 16 bits."""
        return 4 if self.precision == "fp32" else 2

    def layers_of(self, stage: int) -> list[range]:
        """The layers of each of a stage's chunks."""
        ends = list(accumulate(self.layers, initial=0))
        chunks = range(stage, len(self.layers), self.parallel.pipeline)
        return [range(ends[chunk], ends[chunk + 1]) for chunk in chunks]


@dataclass(frozen=True, slots=True, kw_only=True)
class TracedJob:
    """A job given by a Chakra or AICB file, in place of a model."""

    path: Path
    parallel: Parallel
    tokens: int | None  # of an iteration
    interleave: int = 1
