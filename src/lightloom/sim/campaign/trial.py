"""Policies played against the same faults."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.progress import progress
from lightloom.health.faults import Stream
from lightloom.model.fault_events import FaultEvents
from lightloom.sim.campaign import job
from lightloom.sim.campaign.domains import reactive_events, takes_servers_out
from lightloom.sim.campaign.events import INTERRUPTS, TIME, rows_at
from lightloom.sim.campaign.links import LINK_ACTIONS, LinkProtection, LinkWatch, Protected
from lightloom.sim.campaign.outcome import FaultCount, Outcome
from lightloom.sim.campaign.pools import Prices
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.routine import maintenance_windows_s, routine_events
from lightloom.sim.campaign.sources import FaultSources, RatedSource
from lightloom.sim.campaign.spares import Spares
from lightloom.spec.faults import FaultSettings

Key = TypeVar("Key", bound=Hashable)
_PILOT_RUNS = range(2**31, 2**31 + 4)  # apart from the runs that are reported


class Response(NamedTuple):
    """What a policy makes of one run's laser faults."""

    events: Floats
    actions: Mapping[str, float]


LaserPolicy = Callable[[FaultEvents, Stream], Response]
_NO_RESPONSE = Response(rows_at(np.zeros(0)), {})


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
    prices: Prices = field(default_factory=Prices)
    steered: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by the parts' name

    @cached_property
    def interruption_s(self) -> float:
        return self.recovery.interruption_s(self.sources.interruptions_per_s(), self.span_s)

    def play(
        self,
        policies: Mapping[Key, LaserPolicy | None],
        steering: Collection[Key],
        watches: Mapping[Key, LinkWatch],
    ) -> tuple[dict[Key, Outcome], tuple[FaultCount, ...]]:
        """A policy is None where no laser fails. Those in `steering` meet the `steered` slowdowns."""
        tallies = {key: _Tally(self._interval_s(policy)) for key, policy in policies.items()}
        counts: Counter[tuple[str, int]] = Counter()
        for run in progress(range(self.runs), "Simulating faults"):
            shared = _SharedFaults(self, run, counts)
            if lasers := self.sources.lasers:
                faults = lasers.draw(self.seed, run, self.span_s)
                counts[lasers.parts.name, lasers.parts.count] += int(faults.amount[faults.start_s >= 0].sum())
            ledgers: dict[Hashable, Floats] = {}  # Policies often come to the same events.
            for key, policy in policies.items():
                tally, steers = tallies[key], key in steering and bool(self.steered)
                events, actions = shared.events(watches.get(key), steers)
                own = policy(faults, Stream(self.seed, run, "policy")) if policy else _NO_RESPONSE
                for name, amount in (*own.actions.items(), *actions.items()):
                    tally.actions[name] = tally.actions.get(name, 0.0) + amount / self.runs
                case = (id(events), tally.interval_s, own.events.tobytes())
                if case not in ledgers:
                    ledgers[case] = job.job_ledger(
                        [*events, own.events],
                        self.recovery,
                        tally.interval_s,
                        self.spares.usable,
                        self.span_s,
                    )
                tally.ledgers.append(ledgers[case])
        faults_met = tuple(FaultCount(*parts, count / self.runs) for parts, count in counts.items())
        return {key: self._outcome(tally) for key, tally in tallies.items()}, faults_met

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


class _SharedFaults:
    """One run's faults of all but the lasers. They are drawn once, and answered once in each way."""

    def __init__(self, trial: Trial, run: int, counts: Counter[tuple[str, int]]) -> None:
        sources, draw = trial.sources, (trial.seed, run, trial.span_s)
        self._trial, self._run = trial, run
        self._windows_s = maintenance_windows_s(trial.settings, *draw)
        self._routine = list(routine_events(sources.servers, trial.settings, *draw))
        self._replayed = [source.draw(*draw) for source in sources.replayed]
        self._rated = [(rated, rated.draw(*draw)) for rated in sources.rated]
        self._flaps = [links.events(*draw) for links in sources.flapping]
        self._answers: dict[tuple[LinkWatch | None, bool], tuple[list[Floats], Mapping[str, float]]] = {}
        for source, faults in zip(sources.replayed, self._replayed, strict=True):
            name = f"servers ({source.kind} faults of the trace)"
            counts[name, sources.servers] += int(np.sum(faults.start_s >= 0))
        for rated, faults in self._rated:
            counts[rated.parts.name, rated.parts.count] += int(np.sum(faults.start_s >= 0))
        for links, flaps in zip(sources.flapping, self._flaps, strict=True):
            counts[f"{links.parts.name} (flaps)", links.parts.count] += len(flaps)

    def events(self, watch: LinkWatch | None, steers: bool) -> tuple[list[Floats], Mapping[str, float]]:
        """The job's events, and what was done for the links."""
        if (watch, steers) not in self._answers:
            self._answers[watch, steers] = self._answer(watch, steers)
        return self._answers[watch, steers]

    def _answer(self, watch: LinkWatch | None, steers: bool) -> tuple[list[Floats], Mapping[str, float]]:
        trial, servers = self._trial, self._trial.sources.servers
        answers = [self._protected(watch, *drawn) if watch else None for drawn in self._rated]
        protections = [protected for protected in answers if protected]
        if watch and not protections:
            return self.events(None, steers)[0], dict.fromkeys(LINK_ACTIONS, 0.0)
        events, outages, swaps = [], list(self._replayed), []
        for (rated, drawn), answer in zip(self._rated, answers, strict=True):
            parts, faults = rated.parts, answer.faults if answer else drawn
            if rated.fallback:
                swaps.append((rated.fallback, rated.outages(faults, servers)))
            elif takes_servers_out(parts):
                outages.append(rated.outages(faults, servers))
            elif len(faults.part):
                parts = (
                    replace(parts, slowdown=trial.steered.get(parts.name, parts.slowdown))
                    if steers
                    else parts
                )
                events.append(reactive_events(parts, trial.settings.lasers, faults, trial.span_s))
        stream = Stream(trial.seed, self._run, "spare servers")
        events += trial.spares.events(outages, swaps, stream, trial.span_s)
        rows, actions = np.concatenate(events), dict[str, float]()
        for protected in protections:
            protected.plan(rows)
            actions = {name: actions.get(name, 0.0) + count for name, count in protected.actions.items()}
        return [*self._routine, *self._flaps, rows, *(one.pauses for one in protections)], actions

    def _protected(self, watch: LinkWatch, rated: RatedSource, faults: FaultEvents) -> Protected | None:
        if not rated.is_watched:
            return None
        trial = self._trial
        protect = LinkProtection(
            watch=watch,
            settings=trial.settings,
            recovery=trial.recovery,
            interruption_s=trial.interruption_s,
            visit_s=trial.prices.visit_s,
            span_s=trial.span_s,
        )
        return protect(rated, faults, Stream(trial.seed, self._run, rated.parts.name), self._windows_s)
