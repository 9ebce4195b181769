"""Any fabric as one-way links between named nodes, and paths over them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class LinkGraph:
    """The first `ranks` nodes send and receive; the rest are switches. A cable is two links."""

    description: str
    names: tuple[str, ...]
    ranks: int
    ranks_forward: bool  # whether a route may pass through a rank
    src: Ints
    dst: Ints
    port: Ints  # tells apart the links that join the same two nodes
    bytes_per_s: Floats
    latency_s: Floats
    preferred: Bools  # among next hops that are equally near the receiver
    loss: Floats = field(default_factory=lambda: np.zeros(0))  # the share of packets, for the first links
    # By the name of a part, pairs of (unit, a link that fails with it, or -1 for an idle unit).
    parts: Mapping[str, tuple[Ints, Ints]] = field(default_factory=dict)

    def link_name(self, link: int) -> str:
        """As an event names it."""
        name = f"{self.names[self.src[link]]}>{self.names[self.dst[link]]}"
        return f"{name}#{self.port[link]}" if self.port[link] else name


@dataclass(frozen=True, eq=False)
class Paths:
    """Flow f puts `share[i]` of its bytes on `link[i]`, for i from `first[f]` up to `end[f]`."""

    first: Ints
    end: Ints
    link: Ints
    share: Floats
    latency_s: Floats  # of each flow's longest path; infinite where it has none

    def of(self, flows: Ints) -> "Paths":
        return Paths(self.first[flows], self.end[flows], self.link, self.share, self.latency_s[flows])

    def crosses(self, marked: Bools) -> Bools:
        """Which flows use a marked link."""
        so_far = np.append(0, marked[self.link].cumsum())
        return so_far[self.end] > so_far[self.first]
