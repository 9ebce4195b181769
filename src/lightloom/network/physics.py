"""Whether a level's links can be built: their reach, and the light that switches and connectors take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from lightloom.base.units import format_length
from lightloom.model.cluster import Tier
from lightloom.network.levels.level import Level
from lightloom.spec.catalogue.links import CIRCULATOR_DB, CONNECTOR_DB, FIBRE_DB_PER_M, MEDIA, OPTICS
from lightloom.spec.catalogue.parts import COPPER, COPPER_REACH_GPUS, LINEAR, PLUGGABLE

_IN_RACK_M, _FLOOR_M2_A_RACK = 2.0, 3.0


def longest_cable_m(gpus: int) -> float:
    """Along the aisles, from corner to corner of a square hall that holds so many GPUs."""
    racks = math.ceil(gpus / COPPER_REACH_GPUS)
    return _IN_RACK_M + 2 * math.sqrt(_FLOOR_M2_A_RACK * (racks - 1))


@dataclass(frozen=True)
class Link:
    """The longest link of a level."""

    tier: Tier
    name: str
    length_m: float
    switched: bool  # it passes through the tier's optical switch

    @classmethod
    def of(cls, level: Level) -> Self:
        length_m = level.tier.length_m or longest_cable_m(level.packing.size)
        return cls(level.tier, level.role.links, length_m, level.switch_ports > 0)

    @property
    def optical(self) -> bool:
        return MEDIA[self.tier.link].optical

    @property
    def reach_m(self) -> float:
        return min(MEDIA[self.tier.link].reach_m, OPTICS[self.tier.optics].reach_m)

    @property
    def budget_db(self) -> float:
        usual_db = OPTICS[self.tier.optics].budget_db - MEDIA[self.tier.link].penalty_db
        return usual_db if self.tier.budget_db is None else self.tier.budget_db

    @property
    def switch_db(self) -> float | None:
        """None if it is not known."""
        if not (self.switched and self.tier.switch):
            return 0.0
        return self.tier.switch.loss_db if self.tier.loss_db is None else self.tier.loss_db

    @property
    def losses_db(self) -> dict[str, float]:
        """Those that are known. Each fibre has a connector at both ends."""
        losses = {
            "switch": self.switch_db or 0.0,
            "circulators": 2 * CIRCULATOR_DB * (self.switched and self.tier.circulators),
            "connectors": (4 if self.switched else 2) * CONNECTOR_DB,
            "fibre": self.length_m * FIBRE_DB_PER_M,
        }
        return {name: loss for name, loss in losses.items() if loss}

    @property
    def margin_db(self) -> float:
        return self.budget_db - sum(self.losses_db.values())

    def __str__(self) -> str:
        reach = f"{self.tier.link}, up to {format_length(self.length_m)} of {format_length(self.reach_m)}"
        return f"{self.tier.optics} {reach}; {self._spent()}" if self.optical else reach

    def obstacles(self) -> Iterator[str]:
        tier, key = self.tier, self.tier.key
        if self.length_m > self.reach_m:
            further = [name for name, optics in OPTICS.items() if optics.reach_m >= self.length_m]
            links = [name for name, medium in MEDIA.items() if medium.reach_m >= self.length_m]
            repairs = [f"{key}.link: {links[0]}"] * (tier.link not in links)
            repairs += [f"{key}.optics: {name}" for name in further[:1] if tier.optics not in further]
            yield (
                f"{tier.link.capitalize()} does not reach: the {self.name} run to "
                f"{format_length(self.length_m)}, and it reaches {format_length(self.reach_m)}. Give "
                + (f"{' and '.join(repairs)}, or " if further else "")
                + f"a shorter {key}.length."
            )
        elif self.switched and not OPTICS[tier.optics].single_mode:
            yield f"Multimode light cannot pass the optical switch. Give {key}.optics: fr4."
        elif self.optical and self.margin_db < -1e-9:
            needed_db = self.budget_db - self.margin_db
            repairs = [f"{key}.link: {PLUGGABLE}"] * (tier.link == LINEAR)
            repairs += [f"{key}.optics: {n}" for n, optics in OPTICS.items() if optics.budget_db >= needed_db]
            repairs = [*repairs[:1], f"your optics' own {key}.budget"]
            yield f"The {self.name} lose too much light: {self._spent()}. Give {', or '.join(repairs)}."
        if self.switched and tier.duplex is False and tier.needs_duplex:
            yield (
                f"One-way circuits do not come up here: {tier.needs_duplex} a return path from the same "
                f"peer. Leave out {key}.duplex."
            )

    def warnings(self) -> Iterator[str]:
        if self.tier.switch and self.switch_db is None and self.margin_db >= 0:
            yield (
                f"The {self.tier.switch.name} switch's loss is unknown, and the {self.name} can bear only "
                f"{self.margin_db:.1f} dB. Give {self.tier.key}.loss."
            )

    def _spent(self) -> str:
        parts = ", ".join(f"{name} {loss:.2g}" for name, loss in self.losses_db.items())
        digits = 5 if -0.01 < self.margin_db < 0 else 3  # so that a near miss does not read as a tie
        return f"{sum(self.losses_db.values()):.{digits}g} dB of {self.budget_db:.3g} dB ({parts})"


def copper_reaches(level: Level) -> bool:
    return Link.of(level).length_m <= MEDIA[COPPER].reach_m
