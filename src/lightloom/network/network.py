"""A cluster's network: its levels from the GPU outwards, and the bill, links and parts that follow."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError, choose, letters
from lightloom.model.cluster import Cluster, Tier
from lightloom.model.graph import LinkGraph
from lightloom.network.levels.circuits import CircuitLevel
from lightloom.network.levels.clos import ClosLevel
from lightloom.network.levels.level import NICS as NICS
from lightloom.network.levels.level import PORTS as PORTS
from lightloom.network.levels.level import TOPOLOGIES, Level, Role
from lightloom.network.levels.level import UPLINKS as UPLINKS
from lightloom.network.levels.sites import SitesLevel
from lightloom.network.packing import Packing
from lightloom.network.wiring import Part, Wiring
from lightloom.spec.catalogue.parts import ACTIVE_COPPER, CO_PACKAGED, COPPER, LINEAR, PLUGGABLE

_OTHER_NAMES = {
    "switched": "clos",
    "fattree": "clos",
    "directconnect": "circuits",
    "rail": "rail-optimised",
    "railoptimized": "rail-optimised",
}
HARDWARE = {
    "nic": "NICs",
    "electrical_port": "electrical switch ports",
    "optical_port": "optical switch ports",
    "circulator": "circulators",
    COPPER: "copper cable ends",
    ACTIVE_COPPER: "active copper cable ends",
    LINEAR: "linear transceivers",
    PLUGGABLE: "pluggable transceivers",
    CO_PACKAGED: "co-packaged transceivers",
}


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a bill of materials, with the price and power of all its units together."""

    tier: str
    part: str
    count: int
    price_usd: float
    power_w: float


@dataclass(frozen=True, eq=False)
class Network:
    """A level either gives the GPUs further ports, or joins the blocks of the level before it."""

    levels: tuple[Level, ...]

    @classmethod
    def of(cls, cluster: Cluster, spans: Iterable[int] = ()) -> Self:
        """`spans` are the runs of ranks to keep within a domain or pod: by default, the job's groups."""
        nested, across = (
            _nested(spans or cluster.job.parallel.spans, cluster.gpus.count),
            cluster.scale_across,
        )
        if across:
            nested = _with_site(nested, across.size)
            cluster = replace(cluster, gpus=replace(cluster.gpus, count=across.size))
        ranks = Packing.singly(tuple(span for span in nested if span <= cluster.gpus.count))
        inner = _level_class(cluster.scale_up).scale_up(cluster, ranks)
        site = (*inner, *_level_class(cluster.scale_out).scale_out(cluster, inner[-1].packing))
        return cls(SitesLevel.joining(site, across, nested) if across else site)

    @property
    def gpus(self) -> int:
        return self.levels[0].packing.spans[-1]

    @property
    def tiers(self) -> list[list[Level]]:
        """The levels that each set of a GPU's ports leads to."""
        tiers: list[list[Level]] = []
        for level in self.levels:
            tiers += [] if level.below else [[]]
            tiers[-1].append(level)
        return tiers

    def level(self, role: Role) -> Level:
        return next(level for level in self.levels if level.role == role)

    def find(self, role: Role) -> Level | None:
        """Not every topology has a level in each role."""
        return next((level for level in self.levels if level.role == role), None)

    def circuits(self, *roles: Role) -> CircuitLevel:
        """The first of these levels that has circuits to plan or steer."""
        for level in map(self.find, roles):
            if isinstance(level, CircuitLevel) and level.switch_ports:
                return level
        names = " or ".join(role.name for role in roles)
        raise InputError(
            f"cluster: has no optical switch on its {names}. Give that tier a switch such as mems"
            + (", and pods smaller than the cluster." if UPLINKS in roles else ".")
        )

    def on_packet_switches(self) -> Self:
        """The same ports and uplinks, with packet switches in place of the optical ones."""
        levels: list[Level] = []
        for level in self.levels:
            level = replace(level, tier=level.tier.electrical(), below=level.below and levels[-1])
            levels.append(ClosLevel(**level.settings()) if isinstance(level, CircuitLevel) else level)
        return type(self)(tuple(levels))

    def with_levels(self, changes: Mapping[Level, Mapping[str, Any]]) -> Self:
        """With other values for some fields of some levels."""
        levels: list[Level] = []
        for level in self.levels:
            levels.append(replace(level, below=level.below and levels[-1], **changes.get(level, {})))
        return type(self)(tuple(levels))

    def parts(self) -> Iterator[tuple[Level, Part, int]]:
        """Every kind of cable and switch, with how many there are."""
        return ((level, part, count) for level in self.levels for part, count in level.parts[0].items())

    def bill(self) -> tuple[Line, ...]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        tiers = {level.tier.name: level.tier for level in self.levels}
        for level in self.levels:
            for name, count in level.parts[1].items():
                counts[level.tier.name][level.tier.link if name == "transceiver" else name] += count
        return tuple(
            Line(name, label, count, count * tier.costs[key].price_usd, count * tier.costs[key].power_w)
            for name, tier in tiers.items()
            for key, label in HARDWARE.items()
            if (count := counts[name][key])
        )

    def graph(self, tier: int | None = None) -> LinkGraph:
        """Every cable and switch of the network, or of one of its `tiers`. A cable is two links in a row."""
        wiring, tiers = Wiring.of_ranks(self.gpus, "gpu", physical=True), self.tiers
        chosen = tiers if tier is None else [tiers[tier]]
        for levels in chosen:
            wire_tier(wiring, levels)
        switchless = any(
            levels[0].block_nodes and not levels[0].parts[1]["electrical_port"] for levels in chosen
        )
        return wiring.graph(describe(chosen), ranks_forward=switchless)


def wire_tier(wiring: Wiring, levels: list[Level]) -> dict[Level, Ints]:
    """Add the levels to a wiring of all the GPUs. Returns the graph's node for each node of each level."""
    ends, first_ranks, nodes = np.arange(wiring.ranks)[:, None], np.arange(wiring.ranks), {}
    for level, following in zip(levels, [*levels[1:], None], strict=True):
        nodes[level] = ends[:, 0]
        if not level.block_nodes:
            break
        ends = np.broadcast_to(ends, (len(ends), level.ports))
        starts = np.flatnonzero(np.diff(level.packing.block_of(first_ranks), prepend=-1))
        first_ranks, numbered = first_ranks[starts], not level.below or len(starts) > 1
        tops = [
            level.wire(wiring, block, f"{level.role.block}{number if numbered else ''}.")
            for number, block in enumerate(np.split(ends, starts[1:]))
        ]
        if wiring.physical:
            ends = np.array([np.resize(top, max(1, level.uplinks)) for top in tops])
        elif level.uplinks:
            # One node stands for all of a block's uplinks, whichever switches hold them.
            ends = wiring.add_switches(level.role.block, len(tops))[:, None]
            for top, gateway in zip(tops, ends, strict=True):
                wiring.cable(top, gateway, level.uplinks * (following or level).tier.bytes_per_s, 0.0)
    return nodes


def describe(tiers: list[list[Level]]) -> str:
    def one(levels: list[Level]) -> str:
        tier = levels[0].tier
        return f"{tier.switch.name if tier.switch else tier.topology or 'electrical'} {tier.name}"

    return " and ".join(map(one, tiers))


def _nested(spans: Iterable[int], gpus: int) -> tuple[int, ...]:
    """From 1 up to all the GPUs, those that each hold a whole number of the one before."""
    nested = [1]
    for span in sorted({*spans, gpus}):
        nested += [span] * (span > nested[-1] and span % nested[-1] == 0 and gpus % span == 0)
    return tuple(nested)


def _with_site(spans: tuple[int, ...], site: int) -> tuple[int, ...]:
    def cut_by(gpus: int) -> int | None:
        return next((span for span in spans if span % gpus and gpus % span), None)

    if cut := cut_by(site):
        even = [n for n in range(2, 65) if spans[-1] % n == 0 and not cut_by(spans[-1] // n)]
        raise InputError(
            f"scale_across.sites: a site of {site:,} GPUs would cut the job's groups of {cut:,} unevenly. "
            f"Give {' or '.join(map(str, even[:3])) or 1} sites, or change job.parallel."
        )
    return tuple(sorted({*spans, site}))


def _level_class(tier: Tier) -> type[Level]:
    if tier.topology is None:
        return CircuitLevel if tier.switch else ClosLevel
    where, spelling = f"{tier.key}.topology", _OTHER_NAMES.get(letters(tier.topology), tier.topology)
    found = TOPOLOGIES[choose(where, spelling, TOPOLOGIES)]
    if found.optical not in (None, tier.switch is not None):
        switch = f"the optical switch {tier.switch.name}" if tier.switch else "an electrical switch"
        raise InputError(f"{where}: {tier.topology} cannot be built with {switch}. Change or remove one.")
    return found
