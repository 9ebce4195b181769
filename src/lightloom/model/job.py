"""A training job: the model, how it is split over GPUs, and how it is run."""

import re
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Literal, Self, get_args

from lightloom.base.errors import choose
from lightloom.model.iteration import Group
from lightloom.spec.section import Section, key, required
from lightloom.spec.values import Value, count, number, one_of

Precision = Literal["bf16", "fp16", "fp8", "fp32"]
Recompute = Literal["none", "selective", "full", "auto"]
RECOMPUTE = get_args(Recompute)[:-1]  # what "auto" chooses from, cheapest first
MAX_GPUS = 2**20
MAX_PASSES = 1_000_000  # forward passes in an iteration, over all stages
AXES = ("tensor", "expert", "context", "data", "pipeline")  # in their usual order, innermost first
EFFICIENCY = 0.52
_USUAL_OVERLAP = frozenset(("data", "pipeline", "context"))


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


def _order(value: object, where: str) -> tuple[str, ...]:
    spellings = {axis: axis for axis in AXES} | {f"{axis[0]}p": axis for axis in AXES}
    words = value if isinstance(value, list | tuple) else re.findall(r"[^\W_]+", str(value))
    return tuple(spellings[choose(where, word, spellings)] for word in words)


def _layers(value: object, where: str) -> tuple[int, ...]:
    return tuple(count(0, 1024)(item, where) for item in value) if isinstance(value, list | tuple) else ()


def _recompute(value: object, where: str) -> Recompute:
    return one_of(Recompute)(("full" if value else "none") if isinstance(value, bool) else value, where)


def _overlap(value: object, where: str) -> frozenset[str]:
    if isinstance(value, bool):
        return _USUAL_OVERLAP if value else frozenset()
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    return frozenset(choose(where, name, (*AXES, "none")) for name in names) - {"none"}


_AXIS_LIST = {"type": ["array", "string"], "items": {"enum": [*AXES]}}
_DEGREE, _UNSPLIT = count(1, MAX_GPUS), "not split this way"


class Parallel(Section):
    tensor: int = key(_DEGREE, 1, "GPUs that share each matrix. It divides the heads.", source=_UNSPLIT)
    pipeline: int = key(_DEGREE, 1, "Stages of layers.", source=_UNSPLIT)
    context: int = key(_DEGREE, 1, "GPUs that share each sequence.", source=_UNSPLIT)
    expert: int = key(_DEGREE, 1, "GPUs that share the experts. It divides data.", source=_UNSPLIT)
    data: int = key(_DEGREE, 1, "Replicas of the model.", source="the rest of the GPUs", absent="the rest")
    order: tuple[str, ...] = key(Value(_order, _AXIS_LIST, "-".join), AXES, "Innermost first.", source=None)

    @property
    def ranks(self) -> int:
        return self.tensor * self.context * self.data * self.pipeline

    @property
    def axes(self) -> dict[str, tuple[int, int]]:
        """The size and stride of each."""
        sizes = [getattr(self, axis) // (self.expert if axis == "data" else 1) for axis in self.order]
        return dict(zip(self.order, zip(sizes, accumulate(sizes, mul, initial=1), strict=False), strict=True))

    @property
    def spans(self) -> list[int]:
        """The runs of consecutive ranks that hold whole groups."""
        return [size * stride for size, stride in self.axes.values()]

    def group(self, name: str) -> Group:
        """`data` and `expert-data` are the ranks that hold the same common weights and the same experts."""
        replicas = {"data": ("expert", "context", "data"), "expert-data": ("context", "data")}
        return Group.of(name, *map(self.axes.__getitem__, replicas.get(name, (name,))))


class Job(Section):
    model: Transformer
    parallel: Parallel = required(Parallel, "{tensor: 8, pipeline: 4, data: 8}", "The degree of each axis.")
    micro_batch: int = key(count(1, 2**16), 1, "Sequences in one pass.")
    interleave: int = key(count(1, 1024), 1, "Chunks of layers on each stage.")
    sequence: int = key(count(1, 2**24), 8192, "Tokens in a sequence.")
    batch: int = key(
        count(1, 2**24),
        None,
        "Sequences in an iteration.",
        source="4 micro-batches for each stage, and at least 8",
    )
    layers: tuple[int, ...] = key(
        Value(_layers, {"type": "array", "items": {"type": "integer", "minimum": 0}}),
        None,
        "The layers of each chunk, in the order that a micro-batch meets them.",
        absent="even",
        source="the last and first chunks take any shortfall",
    )
    precision: Precision = key(one_of(Precision), "bf16", "Of the matrix multiplications.")
    recompute: Recompute = key(
        Value(_recompute, {"enum": [*get_args(Recompute), True, False]}),
        "auto",
        "The activations that are computed again in place of being kept.",
        source="the least that fits in memory",
    )
    zero: int = key(count(0, 3), 1, "The ZeRO stage.")
    overlap: frozenset[str] = key(
        Value(
            _overlap,
            _AXIS_LIST | {"type": ["array", "string", "boolean"]},
            lambda axes: ", ".join(sorted(axes)),
        ),
        _USUAL_OVERLAP,
        "The axes whose traffic runs beside compute.",
    )
    efficiency: float = key(
        number(0.01, 1),
        EFFICIENCY,
        "The share of the GPU's peak that compute reaches.",
        source="fitted to the first row of the Llama 3 paper's Table 4",
    )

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
