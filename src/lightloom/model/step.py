"""One step of a collective: transfers that run at the same time."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Step:
    """The transfers from senders below `period`. Every later block of `period` nodes repeats them, shifted.

    Pairs are distinct and sorted, none is from a node to itself, and every size is above zero.
    """

    nodes: int
    period: int
    src: Ints
    dst: Ints
    size_bytes: Floats

    @classmethod
    def repeating(
        cls, nodes: int, period: int, src: ArrayLike, dst: ArrayLike, size_bytes: ArrayLike
    ) -> Self:
        """Build from the transfers of the first `period` senders. Arguments broadcast; repeats add up."""
        senders, receivers, sizes = (a.ravel() for a in np.broadcast_arrays(src, dst, size_bytes))
        pair = senders.astype(np.int64) * nodes + receivers.astype(np.int64) % nodes
        real = (sizes > 0) & (pair // nodes != pair % nodes)
        pairs, slot = np.unique(pair[real], return_inverse=True)
        totals = np.bincount(slot, sizes[real], len(pairs)).astype(np.float64)
        return cls(nodes, period, pairs // nodes, pairs % nodes, totals)

    @classmethod
    def shifts(cls, nodes: int, offsets: ArrayLike, size_bytes: ArrayLike) -> Self:
        """Every node u sends to u + offset, for each offset."""
        return cls.repeating(nodes, 1, 0, offsets, size_bytes)

    @classmethod
    def from_transfers(cls, nodes: int, src: ArrayLike, dst: ArrayLike, size_bytes: ArrayLike) -> Self:
        """Build from all transfers, finding the shortest period that they have."""
        whole = cls.repeating(nodes, nodes, src, dst, size_bytes)
        for period in range(1, nodes):
            count = int(np.searchsorted(whole.src, period))
            if nodes % period == 0 and count * (nodes // period) == len(whole.src):
                part = cls(nodes, period, whole.src[:count], whole.dst[:count], whole.size_bytes[:count])
                if all(map(np.array_equal, part.transfers(), whole.transfers())):
                    return part
        return whole

    def transfers(self, senders: int | None = None) -> tuple[Ints, Ints, Floats]:
        """Sorted (src, dst, bytes) of all nodes, or of the first `senders`, a multiple of the period."""
        if (senders or self.nodes) == self.period:
            return self.src, self.dst, self.size_bytes
        shift = np.arange(0, senders or self.nodes, self.period)[:, None]
        src, dst = (self.src + shift).ravel(), ((self.dst + shift) % self.nodes).ravel()
        order = np.argsort(src * self.nodes + dst, kind="stable")
        return src[order], dst[order], np.tile(self.size_bytes, len(shift))[order]

    def scaled(self, factor: float) -> Self:
        return type(self)(self.nodes, self.period, self.src, self.dst, self.size_bytes * factor)

    @cached_property
    def peak_bytes(self) -> float:
        return float(self.size_bytes.max(initial=0.0))

    @cached_property
    def pattern(self) -> bytes:
        """Equal for steps that differ only by a common factor in size."""
        shape = np.round(self.size_bytes / (self.peak_bytes or 1.0), 13)
        return sha256(np.concatenate(([self.nodes, self.period], self.src, self.dst, shape)).data).digest()

    @cached_property
    def port_load(self) -> float:
        """The most that one node sends or receives, in units of `peak_bytes`."""
        ends = (np.bincount(end % self.period, self.size_bytes, 1).max() for end in (self.src, self.dst))
        return float(max(ends)) / (self.peak_bytes or 1.0)

    @cached_property
    def fan(self) -> int:
        """The most peers that one node sends to or receives from."""
        return int(max(np.bincount(end % self.period, minlength=1).max() for end in (self.src, self.dst)))
