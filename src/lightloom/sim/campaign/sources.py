"""Where a campaign's faults come from, and the rates that follow from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.formats.fault_trace import Recording, read_fault_trace
from lightloom.health.faults import Cause, Stream, draw_faults, laser_causes, replay_faults
from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign.domains import takes_servers_out
from lightloom.sim.campaign.flaps import FlapSource, flapping_links, under_timers
from lightloom.spec.catalogue.parts import LINEAR, PLUGGABLE
from lightloom.spec.catalogue.reliability import SERVER_GPUS, Reliability
from lightloom.spec.faults import FaultSettings

MAX_FAULTS_PER_RUN = 2_000_000
MAX_FAULTS = 200_000_000


@dataclass(frozen=True)
class RatedSource:
    """Parts that fail by a rate."""

    parts: Parts
    reliability: Reliability
    causes: tuple[Cause, ...]
    fallback: float = 0.0  # If the job moves to spare servers by choice, the slowdown when none is free.
    fallback_share: float = 0.0  # about what that costs, as a share of the job's time

    @property
    def failures_per_s(self) -> float:
        return self.parts.count / self.reliability.mtbf_s

    @property
    def is_watched(self) -> bool:
        """Whether its failures give warning, and one of them would cost the job anything."""
        harms = self.parts.interrupts or self.parts.slowdown[:1] != (0.0,)
        return self.causes[0].warned_share > 0 and (harms or self.parts.kind == "laser")

    @property
    def slowed_share(self) -> float:
        """The share of the job's time that routing round these parts costs."""
        if not self.parts.slowdown:
            return self.fallback_share
        slowdown = self.parts.slowdown[0]
        return -math.expm1(-self.parts.count * self.reliability.down_share()) * slowdown / (1 + slowdown)

    def outages(self, faults: FaultEvents, servers: int) -> FaultEvents:
        """As faults of the servers that they cut off: the first of them, and their number."""
        lost = self.parts.servers_lost
        first = faults.part * -(-servers // lost) // self.parts.count * lost
        return faults._replace(part=first, amount=faults.amount * lost)

    def draw(self, seed: int, run: int, span_s: float) -> FaultEvents:
        stream = Stream(seed, run, self.parts.name)
        return draw_faults(stream, self.parts.count, self.reliability, span_s, self.causes)


@dataclass(frozen=True)
class TracedSource:
    """The outages of servers that a trace blames on one kind of part."""

    kind: str
    trace: Recording
    servers: int  # that replay them; `faults.scale` multiplies this number

    @property
    def recorded(self) -> FaultEvents:
        return self.trace.outages[self.kind]

    @property
    def copies(self) -> float:
        return self.servers / self.trace.servers

    @property
    def failures_per_s(self) -> float:
        return self.copies * len(self.recorded.part) / self.trace.span_s

    @property
    def interruptions_per_s(self) -> float:
        """Faults that start together interrupt the job once."""
        whole, share = divmod(self.copies, 1)
        _, together = np.unique(self.recorded.start_s, return_counts=True)
        return float(np.sum(whole + 1 - (1 - share) ** together)) / self.trace.span_s

    def draw(self, seed: int, run: int, span_s: float) -> FaultEvents:
        stream, trace = Stream(seed, run, "trace"), self.trace
        return replay_faults(stream, self.servers, span_s, self.recorded, trace.servers, trace.span_s)

    @cached_property
    def servers_down(self) -> Floats:
        """The share of the recording with 0, 1, 2 ... servers down."""
        times_s = np.concatenate([[0.0], self.recorded.start_s, self.recorded.end_s])
        changes = np.repeat([0, 1, -1], [1, len(self.recorded.part), len(self.recorded.part)])
        order = np.argsort(times_s, kind="stable")
        lengths_s = np.diff(times_s[order], append=self.trace.span_s)
        return np.bincount(np.cumsum(changes[order]), lengths_s) / self.trace.span_s


@dataclass(frozen=True)
class FaultSources:
    servers: int
    rated: tuple[RatedSource, ...]  # all but the lasers
    lasers: RatedSource | None
    replayed: tuple[TracedSource, ...]
    flapping: tuple[FlapSource, ...]

    @property
    def all_rated(self) -> tuple[RatedSource, ...]:
        return (*self.rated, self.lasers) if self.lasers else self.rated

    def interruptions_per_s(self) -> float:
        """From the faults that always interrupt. Those of lasers depend on the policy."""
        always = (r for r in self.rated if r.parts.interrupts or takes_servers_out(r.parts))
        rate = sum(rated.failures_per_s for rated in always)
        return rate + sum(source.interruptions_per_s for source in self.flapping + self.replayed)


def find_sources(inventory: Inventory, settings: FaultSettings) -> FaultSources:
    """A trace that is mostly of servers' own faults replaces their rate. It switches off no other rate."""
    every = [
        Parts("servers", "server", inventory.servers, size=inventory.server_gpus / SERVER_GPUS),
        *inventory.parts,
    ]
    replayed = []
    if settings.trace:
        trace = read_fault_trace(settings.trace)
        counts = {kind: len(outages.part) for kind, outages in trace.outages.items()}
        if 2 * counts.get("server", 0) >= sum(counts.values()):
            every = list(inventory.parts)
        scaled = {kind: math.ceil(inventory.servers * settings.scale.get(kind, 1)) for kind in counts}
        replayed = [TracedSource(kind, trace, servers) for kind, servers in scaled.items() if servers]
    rated, lasers = [], None
    for parts in every:
        reliability = settings.reliability(parts)
        if reliability and parts.kind == "laser":
            lasers = RatedSource(parts, reliability, laser_causes(settings.lasers))
        elif reliability:
            fades = parts.kind == "link" and parts.technology in (PLUGGABLE, LINEAR)
            cause = Cause(warned_share=settings.links.warned_share * fades)
            rated.append(RatedSource(under_timers(parts, settings.roce), reliability, (cause,)))
    for source in replayed:
        rated = list(_beyond_trace(rated, source))
    flapping = tuple(flapping_links(inventory, settings))
    return FaultSources(inventory.servers, tuple(rated), lasers, tuple(replayed), flapping)


def _beyond_trace(rated: Sequence[RatedSource], replayed: TracedSource) -> Iterator[RatedSource]:
    """A trace sees only the parts that take servers out. What it records counts towards their rate."""
    seen = [r for r in rated if r.parts.kind == replayed.kind and takes_servers_out(r.parts)]
    outages_per_s = sum(r.failures_per_s * r.parts.servers_lost for r in seen)
    for own in rated:
        if own not in seen:
            yield own
        elif (left := 1 - replayed.failures_per_s / outages_per_s) > 0:
            source = f"the {left:.0%} of this rate that the trace does not cover: {own.reliability.source}"
            rarer = replace(own.reliability, mtbf_s=own.reliability.mtbf_s / left, source=source)
            yield replace(own, reliability=rarer)


def refuse_too_many(sources: FaultSources, settings: FaultSettings, span_s: float, runs: int) -> None:
    counts = {
        f"{r.parts.name}, each failing every {format_time(r.reliability.mtbf_s)},": r.failures_per_s
        * (span_s + r.reliability.repair.mean_s)
        for r in sources.all_rated
    }
    counts |= {f"flaps of {links.parts.name}": links.per_s * span_s for links in sources.flapping}
    if slow := settings.stragglers:
        counts["stragglers"] = sources.servers * (span_s + slow.lasts_s) / slow.every_s
    for source in sources.replayed:
        copies = math.ceil(source.copies) * math.ceil(span_s / source.trace.span_s)
        counts[f"replays of the trace's {source.kind} faults"] = copies * len(source.recorded.part)
    per_run = sum(counts.values())
    if per_run > MAX_FAULTS_PER_RUN or per_run * runs > MAX_FAULTS:
        worst = max(counts, key=lambda name: counts[name])
        raise InputError(
            f"faults: the {worst} bring a run to {per_run:,.0f} faults; the limit is "
            f"{MAX_FAULTS_PER_RUN:,} a run and {MAX_FAULTS:,} in all. Lower that rate, days or runs."
        )
