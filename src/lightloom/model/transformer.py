"""The shape of a decoder-only model, whose layers may be of mixed kinds."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self


class Matrix(NamedTuple):
    """A weight matrix, and the side of it that tensor parallelism splits."""

    inputs: int
    outputs: int
    split: Literal["inputs", "outputs", "neither"]

    @property
    def parameters(self) -> int:
        return self.inputs * self.outputs

    def expands(self, hidden: int) -> bool:
        """Whether it leads from a low-rank latent back up to the heads."""
        return self.split == "outputs" and self.inputs < hidden


@dataclass(frozen=True, slots=True, kw_only=True)
class Reach:
    """Which earlier tokens a token attends to. By default, all of them."""

    window: int | None = None  # the latest so many, or as many chosen by an index
    chunk: int | None = None  # only those in its own run of so many
    summary: int | None = None  # beyond the window, one summary of every so many
    selected: int | None = None  # the most summaries that an index chooses
    index_width: int = 0  # of all the index's heads, which score every token or summary

    def keys(self, sequence: int) -> float:
        """The mean number that a token attends to."""
        span = min(self.chunk or sequence, sequence)
        summaries = _mean_seen(span / self.summary, self.selected) if self.summary else 0.0
        return _mean_seen(span, self.window) + summaries

    def indexed(self, sequence: int) -> float:
        """The mean number that the index scores for a token."""
        return sequence / 2 / (self.summary or 1) if self.index_width else 0.0


def _mean_seen(span: float, most: int | None) -> float:
    """Under a causal mask, the first tokens of a span see fewer than the most."""
    reach = min(most or span, span)
    return reach * (1 - reach / (2 * span))


@dataclass(frozen=True, slots=True, kw_only=True)
class Attention:
    """The block that mixes tokens: softmax attention, or else linear attention or a state space."""

    heads: int
    key_dim: int  # of one head's queries and keys
    value_dim: int
    kv_width: int  # numbers that a token contributes to keys and values, compressed where the model does so
    matrices: tuple[Matrix, ...]
    reach: Reach = Reach()
    recurrent: bool = False

    @classmethod
    def grouped(
        cls, hidden: int, *, heads: int, kv_heads: int, head_dim: int, value_dim: int | None = None
    ) -> Self:
        """Multi-head attention, with keys and values shared by groups of heads."""
        value_dim = value_dim or head_dim
        kv_width = kv_heads * (head_dim + value_dim)
        inward = Matrix(hidden, heads * head_dim + kv_width, "outputs")
        matrices = (inward, Matrix(heads * value_dim, hidden, "inputs"))
        return cls(heads=heads, key_dim=head_dim, value_dim=value_dim, kv_width=kv_width, matrices=matrices)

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
        key_dim, kv_width = plain_dim + rotary_dim, kv_rank + rotary_dim
        matrices = (
            Matrix(hidden, query_rank + kv_width, "neither"),
            Matrix(query_rank or hidden, heads * key_dim, "outputs"),
            Matrix(kv_rank, heads * (plain_dim + value_dim), "outputs"),
            Matrix(heads * value_dim, hidden, "inputs"),
        )
        return cls(heads=heads, key_dim=key_dim, value_dim=value_dim, kv_width=kv_width, matrices=matrices)

    @classmethod
    def linear(cls, hidden: int, *, heads: int, key_heads: int, key_dim: int, value_dim: int) -> Self:
        """A gated recurrence with a state of `key_dim` by `value_dim` for each head, such as Mamba 2."""
        inward = Matrix(hidden, 2 * key_heads * key_dim + 2 * heads * value_dim + heads, "outputs")
        matrices = (inward, Matrix(heads * value_dim, hidden, "inputs"))
        return cls(
            heads=heads, key_dim=key_dim, value_dim=value_dim, kv_width=0, matrices=matrices, recurrent=True
        )

    @property
    def is_plain(self) -> bool:
        """Whether it is softmax attention over all earlier tokens."""
        return not self.recurrent and self.reach == Reach()

    @property
    def parameters(self) -> int:
        return sum(matrix.parameters for matrix in self.matrices)

    def flops(self, sequence: int) -> float:
        """Of one token's mixing, forward, without the projections."""
        if self.recurrent:
            return 4 * self.heads * self.key_dim * self.value_dim
        scores = self.reach.keys(sequence) * self.heads * (self.key_dim + self.value_dim)
        return 2 * (scores + self.reach.indexed(sequence) * self.reach.index_width)


@dataclass(frozen=True, slots=True, kw_only=True)
class Experts:
    count: int
    active: int  # for one token
    width: int
    latent: int | None = None  # the width that tokens are projected to before they are sent
    groups: int = 1
    active_groups: int = 1  # a token's experts lie in at most so many of the groups


@dataclass(frozen=True, slots=True, kw_only=True)
class Layer:
    attention: Attention | None
    feed_forward: int  # the width of the dense block, or of the shared experts together; 0 for none
    experts: Experts | None = None

    @property
    def blocks(self) -> int:
        """Each has its own norm and residual connection."""
        return bool(self.attention) + bool(self.feed_forward or self.experts)


@dataclass(frozen=True, kw_only=True)
class Transformer:
    name: str
    hidden: int
    vocabulary: int
    stack: tuple[Layer, ...]
    gated: bool = True  # three matrices in a feed-forward block, not two
    tied: bool = False  # one matrix for the embedding and the output

    @property
    def layers(self) -> int:
        return len(self.stack)

    @cached_property
    def kinds(self) -> Counter[Layer]:
        """The distinct layers, and how many there are of each."""
        return Counter(self.stack)

    @property
    def heads(self) -> int:
        """The most ways in which the heads of every layer can be split."""
        return math.gcd(*(layer.attention.heads for layer in self.kinds if layer.attention))

    @property
    def experts(self) -> Experts | None:
        """Every layer that has experts has the same."""
        return next((layer.experts for layer in self.kinds if layer.experts), None)

    def block(self, width: int, inputs: int | None = None) -> tuple[Matrix, ...]:
        """The matrices of a feed-forward block. A gate is joined to the first."""
        inputs = inputs or self.hidden
        pair = Matrix(inputs, (1 + self.gated) * width, "outputs"), Matrix(width, inputs, "inputs")
        return pair if width else ()

    def routing(self, experts: Experts) -> tuple[Matrix, ...]:
        """The router, and the projections to and from the experts' latent width."""
        router = Matrix(self.hidden, experts.count, "neither")
        if not experts.latent:
            return (router,)
        inward = Matrix(self.hidden, experts.latent, "neither")
        return router, inward, Matrix(experts.latent, self.hidden, "neither")

    def common_parameters(self, layer: Layer) -> int:
        """Those of a layer that every token uses."""
        matrices = self.block(layer.feed_forward) + (self.routing(layer.experts) if layer.experts else ())
        attention = layer.attention.parameters if layer.attention else 0
        return attention + layer.blocks * self.hidden + sum(matrix.parameters for matrix in matrices)

    def routed_parameters(self, layer: Layer, *, active: bool = False) -> int:
        """Those of a layer's routed experts: all of them, or the ones that one token uses."""
        if not (experts := layer.experts):
            return 0
        each = sum(matrix.parameters for matrix in self.block(experts.width, experts.latent))
        return (experts.active if active else experts.count) * each

    @property
    def embedding_parameters(self) -> int:
        return self.vocabulary * self.hidden

    def parameters(self, *, active: bool = False) -> int:
        body = sum(
            count * (self.common_parameters(layer) + self.routed_parameters(layer, active=active))
            for layer, count in self.kinds.items()
        )
        return body + self.hidden + (1 if self.tied else 2) * self.embedding_parameters
