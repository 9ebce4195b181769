"""The user's own wiring, cable by cable."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lightloom.base.arrays import Bools, Ints
from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.model.edges import Edges
from lightloom.model.iteration import Group
from lightloom.network.levels.level import NO_WAY, Level, Path
from lightloom.network.packing import Packing
from lightloom.network.rails import Rails
from lightloom.network.wiring import Part, Wiring

if TYPE_CHECKING:
    from lightloom.network.routing.spray_load import SprayLoad


@dataclass(frozen=True, kw_only=True, eq=False)
class WiredLevel(Level):
    topology = "custom"

    server: int = 1  # GPUs in a row that can reach each other's NICs through their domain
    crossing_bytes_per_s: float = 0.0

    @classmethod
    def of_nics(cls, cluster: Cluster, domains: Packing) -> Level:
        level, up = super().of_nics(cluster, domains), cluster.scale_up
        assert isinstance(level, WiredLevel)
        return replace(level, server=math.gcd(*domains.sizes), crossing_bytes_per_s=up.ports * up.bytes_per_s)

    @cached_property
    def _edges(self) -> Edges:
        """At the tier's rate, which a calibration or the collectives' efficiency may have lowered."""
        edges = self.tier.wiring
        assert edges, "a cluster file has this topology only with a wiring"
        share = self.ports * self.tier.bytes_per_s / edges.rank_bytes_per_s
        return replace(edges, bytes_per_s=edges.bytes_per_s * share).first(max(self.block_nodes))

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        edges, role = self._edges.first(len(ends)), self.role
        src, dst, ranks = edges.src, edges.dst, edges.ranks
        apart = self._check_joined(edges)
        to_rank, is_switch = dst < ranks, np.arange(len(edges.names)) >= ranks
        is_leaf = is_switch & np.isin(np.arange(len(is_switch)), src[to_rank])
        is_upper, climbs = is_switch & ~is_leaf, is_leaf[src] & ~to_rank
        on_leaf = int(np.bincount(src[to_rank & is_leaf[src]], minlength=1).max())
        # Rails put each NIC of a leaf in another server.
        hit = len(np.unique((dst // self.server)[to_rank & (src == is_leaf.argmax())])) * self.server
        hit = min(max(hit, on_leaf, 1), ranks)
        nodes = np.append(ends[:, 0], np.zeros(is_switch.sum(), int))
        for chosen, part in (
            (is_leaf, Part(role.switches, "switch", _fewest(edges, (src < ranks) & is_leaf[dst], True), hit)),
            (
                is_upper,
                Part(role.upper_switches, "switch", _fewest(edges, climbs & is_upper[dst], True), ranks),
            ),
        ):
            if chosen.any():
                nodes[chosen] = wiring.add_switches("", int(chosen.sum()), part)
                own = prefix * (self.packing.blocks > 1)
                wiring.names[-chosen.sum() :] = [own + edges.names[node] for node in np.flatnonzero(chosen)]
        for chosen, part in (
            (src < ranks, Part(role.links, "link", _fewest(edges, src < ranks))),
            (src >= ranks, Part(role.inner_links, "link", _fewest(edges, climbs), hit)),
        ):
            if (links := np.flatnonzero(chosen & (src < dst))).size:
                figures = edges.bytes_per_s[links], edges.latency_s[links]
                wiring.cable(nodes[src[links]], nodes[dst[links]], *figures, part)
        if apart and not wiring.physical:
            Rails(self.server, 1, 1).cross(wiring, ends[:, 0], self.crossing_bytes_per_s, 0.0, prefix)
        return nodes[next((top for top in (is_upper, is_leaf) if top.any()), ~is_switch)]

    def _check_joined(self, edges: Edges) -> bool:
        """Whether some ranks meet only through their scale-up domains, as separate rails do."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        def cut_off(src: Ints, dst: Ints) -> Ints:
            links = coo_array((np.ones(len(src)), (src, dst)), (len(edges.names),) * 2)
            island = connected_components(links, directed=False)[1][: edges.ranks]
            return np.flatnonzero(island != island[0])

        if not cut_off(edges.src, edges.dst).size:
            return False
        ranks = np.arange(edges.ranks)
        for rank in cut_off(np.append(edges.src, ranks), np.append(edges.dst, ranks - ranks % self.server))[
            :1
        ]:
            raise InputError(
                f"{self.tier.key}.wiring: {edges.names[rank]!r} has no path to {edges.names[0]!r} among the "
                f"first {edges.ranks:,} ranks. Add the missing cables."
            )
        return True

    @cached_property
    def parts(self) -> tuple[Counter[Part], Counter[str]]:
        """A port or a cable's end is billed by its rate, as a share of one at the tier's own."""
        parts, hardware = super().parts
        billed = Counter(nic=hardware["nic"])
        for nodes, blocks in self.block_nodes.items():
            edges = self._edges.first(nodes)
            ends = blocks * edges.bytes_per_s / (self.tier.bytes_per_s * self.breakout)
            billed.update(
                transceiver=round(ends.sum()), electrical_port=round(ends[edges.src >= nodes].sum())
            )
        return parts, +billed

    @cached_property
    def _load(self) -> "SprayLoad":
        from lightloom.network.routing.spray_load import SprayLoad

        self._check_joined(self._edges)
        return SprayLoad(self._edges)

    def path(self, group: Group, *, neighbours: bool = False) -> Path:
        ranks = self._edges.ranks
        members = group.members(-(-ranks // group.span) * group.span)
        if not neighbours:
            present = members < ranks
            latency_s, byte_s, whole = self._load.of_sets(np.nonzero(present)[0], members[present])
        elif self.nics and group.size == 2:  # a hand-off, which every stage makes to the next
            src = np.arange(max(0, ranks - group.span // 2))
            latency_s, byte_s, whole = self._load.of_pairs(src, src + group.span // 2)
        else:
            src, dst = members.ravel(), np.roll(members, 1, axis=1).ravel()
            latency_s, byte_s, whole = self._load.of_pairs(
                *(a[np.maximum(src, dst) < ranks] for a in (src, dst))
            )
        # Sets that the block cuts short send less, but no member sends faster than its own cables.
        own_rate = float(np.bincount(self._edges.src, self._edges.bytes_per_s)[:ranks].min())
        rate = min(own_rate, (1 if neighbours else group.size - 1) / byte_s) if byte_s else own_rate
        if whole:
            return Path(latency_s, rate)
        inside = not neighbours and group.span <= self.server
        return NO_WAY if inside else Path(latency_s, min(rate, self.crossing_bytes_per_s))


def _fewest(edges: Edges, links: Bools, to_others: bool = False) -> int:
    """The fewest of these links that a node has, if it has any; or the fewest nodes that they lead to."""
    pairs = edges.src[links] * len(edges.names) + edges.dst[links]
    counts = np.unique((np.unique(pairs) if to_others else pairs) // len(edges.names), return_counts=True)[1]
    return int(counts.min()) if counts.size else 1
