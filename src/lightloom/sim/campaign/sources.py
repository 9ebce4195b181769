"""Where a campaign's faults come from, and the rates and spares that follow from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyval

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.formats.fault_trace import Recording, read_fault_trace
from lightloom.health.faults import Cause, Stream, draw_faults, laser_causes, replay_faults
from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign.domains import takes_servers_out
from lightloom.sim.campaign.flaps import FlapSource, flapping_links, under_timers
from lightloom.sim.campaign.job import best_interval_s
from lightloom.spec.catalogue.reliability import Reliability
from lightloom.spec.faults import Checkpoint, FaultSettings

MAX_FAULTS_PER_RUN = 2_000_000
MAX_FAULTS = 200_000_000
SPARE_SHORTAGE = 5e-4  # the share of time for which the default spare servers may run out


@dataclass(frozen=True)
class RatedSource:
    """Parts that fail by a rate."""

    parts: Parts
    reliability: Reliability
    causes: tuple[Cause, ...]
    swapped: bool = False  # the job could route round a fault, but moves to spare servers

    @property
    def failures_per_s(self) -> float:
        return self.parts.count / self.reliability.mtbf_s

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

    def interruption_s(self, checkpoint: Checkpoint, span_s: float) -> float:
        """About what one more interruption costs the job."""
        best_s = best_interval_s(self.interruptions_per_s(), checkpoint.write_s, span_s)
        return checkpoint.restart_s + (checkpoint.interval_s or best_s) / 2


def find_sources(inventory: Inventory, settings: FaultSettings) -> FaultSources:
    """A trace that is mostly of servers' own faults replaces their rate. It switches off no other rate."""
    every = [Parts("servers", "server", inventory.servers), *inventory.parts]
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
            rated.append(RatedSource(under_timers(parts, settings.roce), reliability, (Cause(),)))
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


def with_cheapest_remedies(
    sources: FaultSources, interruption_s: float, spare_servers: int | None
) -> FaultSources:
    """Swap servers out where that costs less than running slower until the repair, and spares allow it."""
    for index, rated in enumerate(sources.rated):
        if rated.parts.slowdown and _swapping_pays(rated, sources.servers, interruption_s):
            swapped = replace(rated, parts=replace(rated.parts, slowdown=()), swapped=True)
            changed = replace(sources, rated=(*sources.rated[:index], swapped, *sources.rated[index + 1 :]))
            if spare_servers is None or default_spares(changed) <= spare_servers:
                sources = changed
    return sources


def _swapping_pays(rated: RatedSource, servers: int, interruption_s: float) -> bool:
    """Both costs are shares of the cluster's time. Spare servers are capacity that stands idle."""
    parts, down = rated.parts, rated.parts.count * rated.reliability.down_share()
    slower = -math.expm1(-down) * parts.slowdown[0] / (1 + parts.slowdown[0])
    restarts = 0.0 if parts.interrupts else rated.failures_per_s * interruption_s
    return restarts + max(down, 1) * parts.servers_lost / servers < slower


def refuse_too_many(sources: FaultSources, span_s: float, runs: int) -> None:
    counts = {
        f"{r.parts.name}, each failing every {format_time(r.reliability.mtbf_s)},": r.failures_per_s
        * (span_s + r.reliability.repair.mean_s)
        for r in sources.all_rated
    }
    counts |= {f"flaps of {links.parts.name}": links.per_s * span_s for links in sources.flapping}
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


def default_spares(sources: FaultSources) -> int:
    """The fewest spare servers that cover those under repair for all but SPARE_SHORTAGE of the time."""
    # Servers lost at once, and the mean number of such faults under repair, which is Poisson.
    outages = [
        (r.parts.servers_lost, r.parts.count * r.reliability.down_share())
        for r in sources.rated
        if takes_servers_out(r.parts)
    ]
    recorded = [(source.copies, source.servers_down()) for source in sources.replayed]
    reach = sum(lost * (mean + 8 * math.sqrt(mean) + 4) for lost, mean in outages)
    reach += sum(math.ceil(copies) * len(shares) for copies, shares in recorded)
    points = 2 ** math.ceil(math.log2(reach + 2))
    if points > 2**23:
        raise InputError(
            "faults: millions of servers would be under repair. Give a longer mtbf or a shorter repair."
        )
    # Independent counts add up as their generating functions multiply.
    z = np.exp(-2j * np.pi * np.arange(points // 2 + 1) / points)
    total = np.ones_like(z)
    for copies, shares in recorded:
        whole, share = divmod(copies, 1)
        total *= polyval(z, shares) ** int(whole) * polyval(1 - share + share * z, shares)
    for lost, mean in outages:
        total *= np.exp(mean * (z**lost - 1))
    return int(np.argmax(np.cumsum(np.fft.irfft(total)) >= 1 - SPARE_SHORTAGE))
