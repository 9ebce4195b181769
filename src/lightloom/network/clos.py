"""A folded Clos network: its shape, and its wiring."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.network.wiring import Parts, Wiring

_TIER_NAMES = ("leaf", "spine", "core")


@dataclass(frozen=True, slots=True)
class Clos:
    """By tier, from the leaves up. Each switch or endpoint below a tier is cabled to `parents` of its own."""

    children: tuple[int, ...]  # endpoints or subtrees that the tier joins
    parents: tuple[int, ...]
    cables: tuple[float, ...]  # to each parent
    pruned: bool = False  # a subtree that is partly filled gets only its share of the cables

    @classmethod
    def shaped(cls, children: Sequence[int], oversubscription: float = 1.0) -> Self:
        """The textbook fat tree, with one cable to each parent. Only the leaves are oversubscribed."""
        wanted = [1, *children[:-1]] / np.where(np.arange(len(children)) == 1, oversubscription, 1)
        parents = np.maximum(1, wanted.round()).astype(int)
        return cls(tuple(children), tuple(parents.tolist()), tuple((wanted / parents).tolist()))

    @classmethod
    def sized(cls, places: int, used: int, radix: int, uplinks: int = 0, oversubscription: float = 1) -> Self:
        """The fewest tiers that hold `places` endpoints and `uplinks`, with switches for those `used`."""
        tiers, reach = 1, radix
        while reach < places + uplinks:
            tiers, reach = tiers + 1, reach * (radix // 2)
        if tiers == 1:
            return cls((places,), (1,), (1.0,), pruned=True)
        on_leaf = int(radix * oversubscription / (1 + oversubscription))
        return cls._of_tiers(tiers, used, on_leaf, radix, uplinks, oversubscription)

    @classmethod
    def over(cls, leaves: int, on_leaf: int, radix: int, uplinks: float, oversubscription: float) -> Self:
        """The fewest tiers that join these leaves and hold the `uplinks`."""
        tiers, reach = 2, radix
        while reach < leaves + uplinks * oversubscription / on_leaf - 1e-9:
            tiers, reach = tiers + 1, reach * (radix // 2)
        return cls._of_tiers(tiers, leaves * on_leaf, on_leaf, radix, uplinks, oversubscription)

    @classmethod
    def _of_tiers(
        cls, tiers: int, used: int, on_leaf: int, radix: int, uplinks: float, oversubscription: float
    ) -> Self:
        children, parents, cables = [on_leaf], [1], [1.0]
        leaving = on_leaf / oversubscription  # the cables that go up from one switch
        for tier in range(1, tiers):
            subtrees = used / math.prod(children)
            if tier == tiers - 1:
                children.append(math.ceil(subtrees))
                switches = (leaving * subtrees + uplinks / math.prod(parents)) / radix
            else:
                children.append(radix // 2)
                switches = leaving
            parents.append(math.ceil(switches - 1e-9))
            cables.append(leaving / parents[-1])
            leaving = cables[-1] * children[-1]
        return cls(tuple(children), tuple(parents), tuple(cables), pruned=True)

    def wire(
        self,
        wiring: Wiring,
        endpoints: Ints,
        bytes_per_s: float,
        latency_s: float,
        *,
        prefix: str = "",
        parts: Parts = (),
        planes: int = 1,
        leaves: Ints | None = None,
    ) -> Ints:
        """Join `endpoints[endpoint, port]`, and return the top switches. Each tier has a pair of `parts`.

        Endpoints fill the leaves in order, unless `leaves` gives each one's own, rising.
        """
        ports = endpoints.shape[1]
        # [subtree, switch at its top], and how full each subtree is
        below, filled = endpoints if wiring.physical else endpoints[:, :1], np.ones(len(endpoints))
        for tier, (children, parents) in enumerate(zip(self.children, self.parents, strict=True)):
            links, switches = parts[tier] if parts else (None, None)
            name = _TIER_NAMES[tier] if tier < len(_TIER_NAMES) else f"tier{tier + 1}_"
            subtree = np.arange(len(below)) // children if tier or leaves is None else leaves
            name = prefix + (name if len(self.children) > 1 or subtree[-1] else "switch")
            width = below.shape[1] if tier else 1
            shape = (int(subtree[-1]) + 1, width, parents)
            above = wiring.add_switches(name, math.prod(shape), switches, planes).reshape(shape)
            cables = self.cables[tier] * ports * width / below.shape[1] * filled[:, None, None]
            wiring.cable(below[:, :, None], above[subtree], bytes_per_s, latency_s, links, cables)
            below = above.reshape(len(above), -1)
            filled = np.bincount(subtree, filled) / children if self.pruned else np.ones(len(below))
        return below.ravel()
