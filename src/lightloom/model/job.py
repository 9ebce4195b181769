"""A training job: the model, how it is split over GPUs, and how it is run."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Any, Literal, get_args

from lightloom.base.errors import choose
from lightloom.model.iteration import Group, Pipelining
from lightloom.model.transformer import Layer, Transformer
from lightloom.spec.catalogue.software import SOFTWARE, Software
from lightloom.spec.section import Section, key, required
from lightloom.spec.values import ON_OFF, SHARE, Value, count, entry_of, number, one_of

Precision = Literal["bf16", "fp16", "fp8", "mxfp8", "fp4", "fp32"]
Recompute = Literal["none", "selective", "full", "auto"]
RECOMPUTE = get_args(Recompute)[:-1]  # what "auto" chooses from, cheapest first
Recomputed = Literal["attention", "latent", "norms", "activation", "feed-forward", "output", "alternate"]
Dispatcher = Literal["alltoall", "deepep", "hybridep"]
Routing = Literal["skewed", "balanced"]
CudaGraphs = Literal["none", "attention", "full"]
Gradients = Literal["fp32", "bf16"]
MAX_GPUS = 2**20
MAX_PASSES = 1_000_000  # forward passes in an iteration, over all stages
AXES = ("tensor", "expert", "context", "data", "pipeline")  # in their usual order, innermost first
_OVERLAPS = (*AXES, "tensor-gradients")
_USUAL_OVERLAP = frozenset(("data", "pipeline", "context"))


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
    return _names((*_OVERLAPS, "none"), value, where) - {"none"}


def _names(known: tuple[str, ...], value: object, where: str) -> frozenset[str]:
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    return frozenset(choose(where, name, known) for name in names)


def _listed(names: frozenset[str]) -> str:
    return ", ".join(sorted(names))


_AXIS_LIST = {"type": ["array", "string"], "items": {"enum": [*AXES]}}
_DEGREE, _UNSPLIT = count(1, MAX_GPUS), "not split this way"


class Parallel(Section):
    tensor: int = key(_DEGREE, 1, "GPUs that share each matrix. It divides the heads.", source=_UNSPLIT)
    pipeline: int = key(_DEGREE, 1, "Stages of layers.", source=_UNSPLIT)
    context: int = key(_DEGREE, 1, "GPUs that share each sequence.", source=_UNSPLIT)
    expert: int = key(_DEGREE, 1, "GPUs that share the experts.", source=_UNSPLIT)
    data: int = key(_DEGREE, 1, "Replicas of the model.", source="the rest of the GPUs", absent="the rest")
    expert_tensor: int | None = key(_DEGREE, None, "GPUs that share each expert, if not as many as tensor.")
    shard: int | None = key(_DEGREE, None, "Replicas that share one copy of what ZeRO shards, if not all.")
    order: tuple[str, ...] = key(Value(_order, _AXIS_LIST, "-".join), AXES, "Innermost first.", source=None)
    auto: bool = key(ON_OFF, False, "Search for whatever the layout leaves out.", source=None)

    @classmethod
    def expanded(cls, content: Any) -> object:
        return {"auto": True} if isinstance(content, str) and content.strip().lower() == "auto" else content

    @property
    def ranks(self) -> int:
        return self.tensor * self.context * self.data * self.pipeline

    @property
    def is_folded(self) -> bool:
        """Whether experts are laid over a stage's ranks afresh, and not as a part of the data axis."""
        return self.expert_tensor is not None or self.data % self.expert > 0

    @property
    def axes(self) -> dict[str, tuple[int, int]]:
        """The size and stride of each. The data axis is what the expert axis leaves of `data`."""
        expert = 1 if self.is_folded else self.expert
        split = {"expert": expert, "data": self.data // expert}
        sizes = [split.get(axis, getattr(self, axis)) for axis in self.order]
        return dict(zip(self.order, zip(sizes, accumulate(sizes, mul, initial=1), strict=False), strict=True))

    @property
    def spans(self) -> list[int]:
        """The runs of consecutive ranks that hold whole groups."""
        return [size * stride for size, stride in self.axes.values()]

    def group(self, name: str) -> Group:
        return self._groups[name]

    @cached_property
    def _groups(self) -> dict[str, Group]:
        """`data` and `expert-data` hold the same common weights and the same experts.

        Within each, `shard` shares one copy of what ZeRO shards, and `copies` holds the same shard.
        """
        axes, split = self.axes, self.expert_tensor or self.tensor

        def along(*names: str) -> Group:
            return Group.of("", *map(axes.__getitem__, names))

        groups = {axis: along(axis) for axis in AXES} | {
            "data": along("expert", "context", "data"),
            "expert-tensor": along("tensor"),
            "expert-data": along("context", "data"),
        }
        if self.is_folded:
            stage = along("tensor", "context", "data")
            groups["expert-tensor"] = stage.first(split)
            groups["expert"] = stage.beyond(split).first(self.expert)
            groups["expert-data"] = stage.beyond(split * self.expert)
        shard = self.shard or groups["data"].size
        for prefix, ways in (("", shard), ("expert-", max(1, self.tensor * shard // (split * self.expert)))):
            replicas = groups[f"{prefix}data"]
            groups |= {f"{prefix}shard": replicas.first(ways), f"{prefix}copies": replicas.beyond(ways)}
        # Users know the parts of the data axis by its own name.
        return {
            name: Group(name.replace("shard", "data").replace("copies", "data"), group.axes)
            for name, group in groups.items()
        }


def even_layers(layers: int, multi_token: int, chunks: int) -> tuple[int, ...]:
    """The output and the embedding load the two ends, so those are the first to get a layer fewer."""
    most = -(-(layers + multi_token) // chunks)
    if multi_token and most * (chunks - 1) <= layers:  # The last one also runs the extra heads.
        return (*[most] * (chunks - 1), layers - most * (chunks - 1))
    most = -(-layers // chunks)
    lighter = set([chunks - 1, *range(chunks - 1)][: most * chunks - layers])
    return tuple(most - (chunk in lighter) for chunk in range(chunks))


class Job(Section):
    model: Transformer
    parallel: Parallel = required(
        Parallel, "{tensor: 8, pipeline: 4, data: 8}", "The degree of each axis, or auto."
    )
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
            {"type": ["array", "string", "boolean"], "items": {"enum": [*_OVERLAPS]}},
            _listed,
        ),
        _USUAL_OVERLAP,
        "The axes whose traffic runs beside compute.",
    )
    software: Software = key(entry_of(SOFTWARE), SOFTWARE["megatron-core"], "The training stack.")
    efficiency: float | None = key(
        number(0.01, 1), None, "One share of the GPU's peak for all compute, in place of the roofline."
    )
    schedule: Pipelining = key(one_of(Pipelining), "1f1b", "The order of the pipeline's passes.")
    dispatcher: Dispatcher = key(one_of(Dispatcher), "alltoall", "What carries tokens to their experts.")
    routing: Routing = key(one_of(Routing), "skewed", "Whether the router is forced to load experts evenly.")
    multi_token: int = key(count(0, 8), 0, "Extra heads that predict later tokens, each with a layer.")
    cuda_graphs: CudaGraphs = key(one_of(CudaGraphs), "none", "The blocks that need no kernel launches.")
    gradients: Gradients = key(
        one_of(Gradients), None, "As summed and reduced.", source="usual for the software"
    )
    recomputed: frozenset[str] = key(
        Value(
            partial(_names, get_args(Recomputed)),
            {"type": ["array", "string"], "items": {"enum": [*get_args(Recomputed)]}},
            _listed,
        ),
        frozenset(("attention", "norms", "activation")),
        "What selective recomputation covers.",
        source=None,
    )
    flash_attention: bool = key(ON_OFF, True, "Attention never stores its scores.", source=None)
    sequence_parallel: bool = key(ON_OFF, True, "Tensor groups split the tokens between blocks.", source=None)
    optimizer_bytes: float = key(
        number(4, 64),
        12.0,
        "Of a parameter's master copy and optimizer state.",
        name="optimizer_bytes",
        source=None,
    )
    offload: float = key(SHARE, 0.0, "The share of kept activations that waits on the host.", source=None)

    @property
    def micro_batches(self) -> int:
        return self.batch // (self.parallel.data * self.micro_batch)

    @property
    def value_bytes(self) -> int:
        """Of a weight or an activation. Training in fp8 still stores and sends 16 bits."""
        return 4 if self.precision == "fp32" else 2

    @property
    def gradient_bytes(self) -> int:
        return 2 if self.gradients == "bf16" else 4

    @property
    def directions(self) -> int:
        """DualPipe holds the model twice, and sends half of the micro-batches through it from each end."""
        return 2 if self.schedule == "dualpipe" else 1

    @cached_property
    def kinds(self) -> Counter[Layer]:
        """The distinct layers, with those of the multi-token heads, and how many there are of each."""
        return self.model.kinds + Counter(self.model.stack[-1:] * self.multi_token)

    def recomputes(self, *parts: Recomputed) -> bool:
        """Whether selective recomputation covers any of the parts."""
        return self.recompute == "selective" and not self.recomputed.isdisjoint(parts)

    def chunks_of(self, stage: int) -> list[int]:
        """The places in `layers` of a stage's chunks."""
        stages = self.parallel.pipeline
        return (
            [stage, stages - 1 - stage] if self.directions == 2 else [*range(stage, len(self.layers), stages)]
        )

    def layers_of(self, chunk: int) -> tuple[Layer, ...]:
        """The multi-token heads follow the last chunk's own layers."""
        start, stack = sum(self.layers[:chunk]), self.model.stack
        heads = stack[-1:] * self.multi_token if chunk == len(self.layers) - 1 else ()
        return stack[start : start + self.layers[chunk]] + heads


@dataclass(frozen=True, slots=True, kw_only=True)
class TracedJob:
    """A job given by a recorded workload, in place of a model."""

    path: Path
    parallel: Parallel
    tokens: int | None  # of an iteration
    interleave: int = 1
