"""Policies played against the same faults."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.progress import progress
from lightloom.health.faults import Stream
from lightloom.model.fault_events import FaultEvents
from lightloom.sim.campaign import job
from lightloom.sim.campaign.domains import reactive_events, takes_servers_out
from lightloom.sim.campaign.events import INTERRUPTS, TIME
from lightloom.sim.campaign.outcome import FaultCount, Outcome
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.routine import routine_events
from lightloom.sim.campaign.sources import FaultSources
from lightloom.sim.campaign.spares import Spares
from lightloom.spec.faults import FaultSettings

Key = TypeVar("Key", bound=Hashable)
_PILOT_RUNS = range(2**31, 2**31 + 4)  # apart from the runs that are reported


class Response(NamedTuple):
    """What a policy makes of one run's laser faults."""

    events: Floats
    actions: Mapping[str, float]


LaserPolicy = Callable[[FaultEvents, Stream], Response]


@dataclass
class _Tally:
    interval_s: float
    ledgers: list[Floats] = field(default_factory=list)
    actions: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Trial:
    sources: FaultSources
    settings: FaultSettings
    recovery: Recovery
    spares: Spares
    span_s: float
    runs: int
    seed: int
    steered: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by the parts' name

    def play(
        self, policies: Mapping[Key, LaserPolicy | None], steering: Collection[Key] = ()
    ) -> tuple[dict[Key, Outcome], tuple[FaultCount, ...]]:
        """A policy is None where no laser fails. Those in `steering` meet the `steered` slowdowns."""
        tallies = {key: _Tally(self._interval_s(policy)) for key, policy in policies.items()}
        counts: Counter[tuple[str, int]] = Counter()
        for run in progress(range(self.runs), "Simulating faults"):
            common, rewired = self._common_events(run, counts)
            if lasers := self.sources.lasers:
                faults = lasers.draw(self.seed, run, self.span_s)
                counts[lasers.parts.name, lasers.parts.count] += int(faults.amount[faults.start_s >= 0].sum())
            unaided: dict[bool, Floats] = {}  # With no laser to fail, policies differ only in steering.
            for key, policy in policies.items():
                steers = key in steering and bool(self.steered)
                tally, events = tallies[key], rewired if steers else common
                if not policy and steers in unaided:
                    tally.ledgers.append(unaided[steers])
                    continue
                if policy:
                    response = policy(faults, Stream(self.seed, run, "policy"))
                    events = [*events, response.events]
                    for name, amount in response.actions.items():
                        tally.actions[name] = tally.actions.get(name, 0.0) + amount / self.runs
                ledger = job.job_ledger(
                    events, self.recovery, tally.interval_s, self.spares.usable, self.span_s
                )
                tally.ledgers.append(ledger if policy else unaided.setdefault(steers, ledger))
        faults_met = tuple(FaultCount(*parts, count / self.runs) for parts, count in counts.items())
        return {key: self._outcome(tally) for key, tally in tallies.items()}, faults_met

    def _common_events(self, run: int, counts: Counter[tuple[str, int]]) -> tuple[list[Floats], list[Floats]]:
        """Of all faults but the lasers': on fixed circuits, and on steered ones."""
        events = list(routine_events(self.sources.servers, self.settings, self.seed, run, self.span_s))
        outages, swaps, steered = [], [], {}
        for source in self.sources.replayed:
            faults = source.draw(self.seed, run, self.span_s)
            outages.append(faults)
            name = f"servers ({source.kind} faults of the trace)"
            counts[name, self.sources.servers] += int(np.sum(faults.start_s >= 0))
        for rated in self.sources.rated:
            faults = rated.draw(self.seed, run, self.span_s)
            if rated.fallback:
                swaps.append((rated.fallback, rated.outages(faults, self.sources.servers)))
            elif takes_servers_out(rated.parts):
                outages.append(rated.outages(faults, self.sources.servers))
            else:
                events.append(reactive_events(rated.parts, self.settings.lasers, faults, self.span_s))
            if rated.parts.slowdown and rated.parts.name in self.steered:
                parts = replace(rated.parts, slowdown=self.steered[rated.parts.name])
                steered[len(events) - 1] = reactive_events(parts, self.settings.lasers, faults, self.span_s)
            counts[rated.parts.name, rated.parts.count] += int(np.sum(faults.start_s >= 0))
        for links in self.sources.flapping:
            events.append(links.events(self.seed, run, self.span_s))
            counts[f"{links.parts.name} (flaps)", links.parts.count] += len(events[-1])
        events += self.spares.events(outages, swaps, Stream(self.seed, run, "spare servers"), self.span_s)
        return events, [steered.get(index, fixed) for index, fixed in enumerate(events)]

    def _interval_s(self, policy: LaserPolicy | None) -> float:
        """Each policy checkpoints at the optimum for its own rate of interruptions."""
        rate = self.sources.interruptions_per_s()
        if policy and self.sources.lasers and self.recovery.checkpoint.interval_s is None:
            for run in _PILOT_RUNS:
                faults = self.sources.lasers.draw(self.seed, run, self.span_s)
                events = policy(faults, Stream(self.seed, run, "policy")).events
                times_s = events[(events[:, INTERRUPTS] > 0) & (events[:, TIME] >= 0), TIME]
                rate += len(np.unique(times_s)) / (self.span_s * len(_PILOT_RUNS))
        return self.recovery.interval_s(rate, self.span_s)

    def _outcome(self, tally: _Tally) -> Outcome:
        ledgers = np.array(tally.ledgers)
        means = ledgers.mean(axis=0)
        return Outcome(
            goodputs=np.clip(ledgers[:, job.KEPT] / self.span_s, 0, 1),
            interruptions=float(means[job.INTERRUPTIONS]),
            interval_s=tally.interval_s,
            lost={name: max(float(means[use]) / self.span_s, 0.0) for name, use in job.LOSSES.items()},
            actions=tally.actions,
        )
