"""Flows whose way is planned between two switches, and routed on either side of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.model.graph import Paths
from lightloom.model.traffic import Pattern
from lightloom.network.routing.ecmp import check_hops


class Detours(NamedTuple):
    flows: Ints  # of a pattern
    enter: Ints  # the node where each one's planned part begins
    leave: Ints
    planned: Paths

    def working(self, bytes_per_s: Floats) -> Self:
        """Those that cross no dead link."""
        kept = np.flatnonzero(~self.planned.crosses(bytes_per_s == 0))
        return type(self)(self.flows[kept], self.enter[kept], self.leave[kept], picked(self.planned, kept))


@dataclass(frozen=True, kw_only=True, eq=False)
class Detoured(Pattern):
    detours: Detours


def picked(paths: Paths, flows: Ints) -> Paths:
    return Paths(paths.first[flows], paths.end[flows], paths.link, paths.share, paths.latency_s[flows])


def chained(pieces: Sequence[Paths]) -> Paths:
    """Each flow takes its path in every piece. It has none if one of them is missing."""
    latency_s = np.sum([piece.latency_s for piece in pieces], axis=0)
    counts = np.array([piece.end - piece.first for piece in pieces], np.int64) * np.isfinite(latency_s)
    edges = np.append(0, counts.sum(axis=0).cumsum())
    hops = check_hops(int(edges[-1]))
    link, share, written = np.empty(hops, np.int32), np.empty(hops), edges[:-1]
    for piece, count in zip(pieces, counts, strict=True):
        taken = np.arange(count.sum()) + np.repeat(piece.first - count.cumsum() + count, count)
        place = taken + np.repeat(written - piece.first, count)
        link[place], share[place], written = piece.link[taken], piece.share[taken], written + count
    return Paths(edges[:-1].astype(np.int32), edges[1:].astype(np.int32), link, share, latency_s)
