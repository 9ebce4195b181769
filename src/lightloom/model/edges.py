"""A user's own fabric, as its file lists it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError

MAX_CABLES = 1_000_000


@dataclass(frozen=True, eq=False)
class Edges:
    """One-way links. The first `ranks` nodes send and receive; that is 0 until they are known."""

    where: str
    names: list[str]
    ranks: int
    src: Ints
    dst: Ints
    bytes_per_s: Floats
    latency_s: Floats
    loss: Floats  # the share of packets

    @classmethod
    def of_cables(
        cls,
        where: str,
        names: list[str],
        ranks: int,
        one: Ints,
        other: Ints,
        bytes_per_s: ArrayLike,
        latency_s: ArrayLike,
        loss: ArrayLike = 0.0,
    ) -> Self:
        figures = (np.tile(np.broadcast_to(each, len(one)), 2) for each in (bytes_per_s, latency_s, loss))
        return cls(where, names, ranks, np.append(one, other), np.append(other, one), *figures)

    @property
    def rank_bytes_per_s(self) -> float:
        """The median of what a rank can send on all its links."""
        return float(np.median(np.bincount(self.src, self.bytes_per_s, self.ranks)[: self.ranks]))

    def keeping(self, nodes: Ints) -> Self:
        """Only these nodes, in this order, and the links among them."""
        place = np.full(len(self.names), -1)
        place[nodes] = np.arange(len(nodes))
        kept = (place[self.src] >= 0) & (place[self.dst] >= 0)
        return replace(
            self,
            names=[self.names[node] for node in nodes.tolist()],
            ranks=int((nodes < self.ranks).sum()),
            src=place[self.src[kept]],
            dst=place[self.dst[kept]],
            bytes_per_s=self.bytes_per_s[kept],
            latency_s=self.latency_s[kept],
            loss=self.loss[kept],
        )

    def first(self, ranks: int) -> Self:
        """Without the later ranks."""
        return self.keeping(np.append(np.arange(ranks), np.arange(self.ranks, len(self.names))))

    def refuse_loss(self, repair: str) -> None:
        """For all but the packet engine."""
        for link in np.flatnonzero(self.loss)[:1]:
            cable = f"{self.names[self.src[link]]}-{self.names[self.dst[link]]}"
            raise InputError(
                f"{self.where}: {cable} has an error rate, which only packets can show. {repair}"
            )


def check_cables(where: str, cables: float) -> None:
    if cables > MAX_CABLES:
        raise InputError(f"{where}: has over {MAX_CABLES:,} cables, the limit. Merge parallel ones.")
