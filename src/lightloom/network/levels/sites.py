"""Several sites, with long links from each to every other."""

from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.model.cluster import Tier
from lightloom.model.iteration import Group
from lightloom.network.levels.level import Level, Path, Role
from lightloom.network.wiring import Part, Wiring

LONG_LINKS = Role("long links", "wan", "long links", "", "", "")


class SitesLevel(Level):
    @classmethod
    def joining(cls, site: tuple[Level, ...], tier: Tier, spans: tuple[int, ...]) -> tuple[Level, ...]:
        """The levels of one site, repeated over all the `spans`, and then the links between the sites."""
        *inner, top = (level for level in site if level.block_nodes or not level.below)
        levels: list[Level] = []
        for level in (*inner, replace(top, uplinks=tier.ports)):
            packing = replace(level.packing, spans=spans)
            levels.append(replace(level, packing=packing, below=level.below and levels[-1]))
        sites = levels[-1].packing
        across = cls(
            role=LONG_LINKS,
            tier=tier,
            packing=sites.grouped(sites.blocks),
            places=sites.blocks,
            ports=tier.ports,
            below=levels[-1],
        )
        return (*levels, across)

    @property
    def flight_s(self) -> float:
        return self.tier.hop_s

    @property
    def _links_a_pair(self) -> int:
        return self.ports // (self.places - 1)

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        one, other = np.triu_indices(len(ends), 1)
        # A site's ports go to the other sites in their order, leaving out its own place.
        by_peer = ends.reshape(len(ends), len(ends) - 1, -1)
        part = Part(self.role.links, "link", self._links_a_pair)
        if wiring.physical:
            lower, upper, cables = by_peer[one, other - 1], by_peer[other, one], 1
        else:
            lower, upper, cables = ends[one, 0], ends[other, 0], self._links_a_pair
        wiring.cable(lower, upper, self.tier.bytes_per_s, self.tier.hop_s, part, cables)
        return ends[:, 0]

    def path(self, group: Group, *, neighbours: bool = False) -> Path:
        """Traffic takes the direct links, so a site sends as fast as its links to the group's other sites."""
        peers = 1 if neighbours else max(1, group.size - 1)
        return Path(self.tier.hop_s, peers * self._links_a_pair * self.tier.bytes_per_s)
