"""Packet switches for the NICs, by rails: joined at the spines, or not joined at all."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster
from lightloom.model.iteration import Group
from lightloom.network.clos import Clos
from lightloom.network.levels.level import NO_WAY, Level, Path
from lightloom.network.packing import Packing
from lightloom.network.rails import Rails
from lightloom.network.wiring import Part, Parts, Wiring


@dataclass(frozen=True, kw_only=True, eq=False)
class RailLevel(Level):
    """With one rail, this is a plain Clos network whose NICs may be dual-homed."""

    topology = "rail-optimised"
    joins_rails: ClassVar[bool] = True

    rails: int = 1
    per_server: int = 1  # GPUs that leave the job together
    crossing_bytes_per_s: float = 0.0  # from one rail to another, through the scale-up domain

    @classmethod
    def of_nics(cls, cluster: Cluster, domains: Packing) -> Level:
        level, up = super().of_nics(cluster, domains), cluster.scale_up
        assert isinstance(level, RailLevel)
        return replace(
            level,
            # A server's rails must lie in one domain, however unevenly the job fills the domains.
            rails=math.gcd(level.tier.rails, *domains.sizes),
            per_server=cluster.gpus.per_server,
            crossing_bytes_per_s=up.ports * up.bytes_per_s,
            oversubscription=level.tier.oversubscription if level.packing.blocks == 1 else 1.0,
        )

    @cached_property
    def _plane(self) -> tuple[Rails, Clos, int]:
        """The leaves and tree of one plane of the fullest block, and how many separate trees it has."""
        gpus, radix, homes = max(self.block_nodes), self.tier.radix, self.ports // self.tier.planes
        servers, uplinks = gpus // self.rails, self.uplinks * self.breakout / self.tier.planes
        fit = int(radix / (servers + uplinks / (self.rails * homes)) + 1e-9)
        # Leaves alone will do if the rails need not meet, or can meet in the core.
        if fit >= self.rails or (fit and (self.uplinks or not self.joins_rails)):
            a_switch = -(-self.rails // -(-self.rails // fit))
            return Rails(self.rails, 1, servers, homes, a_switch), Clos.sized(1, 1, radix), 1
        ratio, trees = self.oversubscription, 1 if self.joins_rails else self.rails
        rails = Rails.of(gpus // trees, self.rails // trees, int(radix * ratio / (1 + ratio)), homes)
        return rails, Clos.over(rails.leaves, rails.on_leaf, radix, uplinks / trees, ratio), trees

    @property
    def _rails_meet(self) -> bool:
        """Within a block."""
        rails, tree, trees = self._plane
        return trees == 1 and (len(tree.children) > 1 or rails.a_switch == self.rails)

    def wire(self, wiring: Wiring, ends: Ints, prefix: str) -> Ints:
        tier, (rails, tree, trees) = self.tier, self._plane
        tops = [
            rails.wire(
                wiring,
                ends[rail::trees, ports],
                tree,
                tier.bytes_per_s,
                tier.hop_s,
                prefix=prefix + name + f"rail{rail}." * (trees > 1),
                parts=self._parts_by_tier,
                planes=planes,
            )
            for name, ports, planes in wiring.planes(tier.planes)
            for rail in range(trees)
        ]
        apart = tier.planes * trees * (rails.leaves if len(tree.children) == 1 else 1)
        if self.packing.blocks > 1 and 0 < self.uplinks * self.breakout < apart:
            raise InputError(
                f"scale_out: {self.uplinks:,} uplinks cannot serve {apart:,} separate rails and planes. "
                "Give more uplinks or bandwidth."
            )
        if not (wiring.physical or self._rails_meet):
            # These stand for the scale-up links, which are billed and fail with their own level.
            replace(rails, rails=self.rails).cross(wiring, ends[:, 0], self.crossing_bytes_per_s, 0.0, prefix)
        if not (wiring.physical and self.uplinks):
            return np.concatenate(tops)
        # Each tree holds a run of the uplinks, so that a core switch serves one plane.
        shares = np.array_split(np.arange(self.uplinks), len(tops))
        return np.concatenate([np.resize(top, len(share)) for top, share in zip(tops, shares, strict=True)])

    @cached_property
    def _parts_by_tier(self) -> Parts:
        """A rail's leaf has a NIC of each of many servers, and the job loses all those servers with it."""
        role, (rails, tree, _) = self.role, self._plane
        hit = rails.on_leaf * max(rails.a_switch, min(self.rails, self.per_server))
        edge = Part(role.links, "link", self.ports), Part(role.switches, "switch", self.ports, hit)
        upper = (
            Part(
                role.inner_links, "link", self.ports * math.ceil(rails.on_leaf / self.oversubscription), hit
            ),
            Part(
                role.upper_switches,
                "switch",
                self.tier.planes * math.prod(tree.parents),
                max(self.block_nodes),
            ),
        )
        return [edge] + [upper] * (len(tree.children) - 1)

    def path(self, group: Group, *, neighbours: bool = False) -> Path:
        """In closed form. A group whose strides are whole servers stays on its rail."""
        tier, (rails, tree, _) = self.tier, self._plane
        rate, on_rail = self.ports * tier.bytes_per_s, all(s % self.rails == 0 for _, s in group.axes)
        if not (on_rail or self._rails_meet):
            # Only a hand-off comes here to reach another domain. The rest would never leave its own.
            crossed = Path(2 * len(tree.children) * tier.hop_s, min(rate, self.crossing_bytes_per_s))
            return crossed if neighbours else NO_WAY
        unit, tiers = rails.on_leaf * self.rails, len(tree.children)
        if tiers == 1 or (on_rail and (rails.units == 1 or unit % group.span == 0)):
            return Path(2 * tier.hop_s, rate)
        subtree = unit * tree.children[1] // (rails.leaves // rails.units)
        if subtree and subtree % group.span == 0:
            tiers = 2
        beside = group.between(self.rails, unit).size if on_rail and not neighbours else 1
        leaving = (group.size - beside) / max(1, group.size - 1)
        return Path(2 * tiers * tier.hop_s, rate / max(1.0, leaving * self.oversubscription))


class RailOnlyLevel(RailLevel):
    topology = "rail-only"
    joins_rails = False
