"""Running an experiment on the simulated fabric, and finding the settings that make it pass."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from lightloom.base.errors import InputError
from lightloom.base.progress import progress
from lightloom.base.units import format_time
from lightloom.chaos.drawbacks import drawbacks
from lightloom.chaos.playbooks import assumed_settings, possible_fixes, restated_timers
from lightloom.chaos.selectors import select_cables
from lightloom.chaos.twin import readings
from lightloom.chaos.twin.conditions import Conditions
from lightloom.chaos.twin.history import FabricHistory
from lightloom.chaos.twin.job import JobLog, play
from lightloom.chaos.twin.testbed import Avoided, Testbed
from lightloom.chaos.twin.window import WindowResult, reordering_slowdown, run_window
from lightloom.chaos.verdict import FAILED, Event, Observed, Verdict, judge
from lightloom.model.cabling import HOST_PORT, UPLINK
from lightloom.sim.timers.storage import Storage
from lightloom.spec.experiment import PACKET_FAULTS, Experiment, Fault, FaultKind
from lightloom.spec.roce import with_settings

TARGET = "twin"
_MOST_TRIES = 120
_MOST_EVENTS = 400  # of one track


def run_on_twin(experiment: Experiment, seed: int = 0, *, fix: bool = True) -> Verdict:
    """If it fails, the verdict's `fix` is the first change of settings with which a new run passed."""
    verdict = judge(experiment, observe(experiment, seed), TARGET, assumed_settings(experiment))
    timers = (restated_timers(experiment.roce, check.probe, check.measured) for check in verdict.checks)
    checks = (replace(check, restates=own) for check, own in zip(verdict.checks, timers, strict=True))
    verdict = replace(verdict, checks=tuple(checks))
    if not (fix and verdict.status == FAILED):
        return verdict
    for settings in progress(islice(possible_fixes(experiment), _MOST_TRIES), "Trying fixes"):
        changed = replace(experiment, roce=with_settings(experiment.roce, settings))
        if not run_on_twin(changed, seed, fix=False).failed:
            return replace(verdict, fix=settings, drawbacks=drawbacks(experiment.roce, settings))
    return verdict


def observe(experiment: Experiment, seed: int) -> Observed:
    bed, roce = Testbed(experiment.fabric, experiment.roce, seed, experiment.in_cluster), experiment.roce
    aimed, notes = _aim(experiment, bed)
    history = FabricHistory(bed, aimed)
    conditions, storage = Conditions(history, experiment.workload), readings.storage_of(history)
    windows = [run_window(history, fault, cables) for fault, cables in aimed if fault.kind in PACKET_FAULTS]
    slowdowns = [slowdown for window in windows for slowdown in window.slowdowns]
    if roce.routing == "adaptive" and not roce.reorder:
        slowdowns.append(reordering_slowdown(bed))
    log = play(experiment, conditions, [hold for window in windows for hold in window.holds], slowdowns)
    healthy_s = experiment.workload.compute_s + conditions.healthy_s
    worst = max(slowdowns, key=lambda slowdown: slowdown.factor, default=None)
    found = readings.job_readings(experiment, log, healthy_s, worst)
    if not log.failure and (why := next(_lasting_harm(experiment, history, windows), "")):
        why = f"the job ran on, at {format_time(found['steady_after'].value)} an iteration, but {why}"
        found["steady_after"] = replace(found["steady_after"], value=math.inf, why=why)
    found |= readings.routing_readings(conditions) | readings.monitor_readings(history)
    found |= readings.storage_readings(storage)
    if "tcp_drops" in experiment.limits:
        found["tcp_drops"] = readings.lost_sessions(conditions)
    in_queues = (item for window in windows for item in window.readings.items())
    found |= sorted(in_queues, key=lambda item: item[1].value)  # The worst window's reading stays.
    events = [*_network_events(history, aimed), *_host_events(log, storage)]
    events += [event for window in windows for event in window.events]
    unmet = [probe for probe in experiment.limits if probe not in found]
    notes += [f"{probe} was not run: nothing happened that it could measure." for probe in unmet]
    kept = _thinned(events)
    if len(kept) < len(events):
        notes.append(f"Only the first {_MOST_EVENTS} events of each kind are listed.")
    return Observed(readings=found, events=kept, iterations=log.iterations, notes=notes)


def _lasting_harm(
    experiment: Experiment, history: FabricHistory, windows: Sequence[WindowResult]
) -> Iterator[str]:
    """What keeps a fabric from being steady after rollback, however fast the job runs on it."""
    for window in windows:
        if window.deadlocked_until_s > experiment.end_s:
            yield f"the {window.deadlock} had not cleared"
    yield from (f"traffic never returned to {history.bed.cable_name(cable)}" for cable in history.abandoned)


def _aim(experiment: Experiment, bed: Testbed) -> tuple[list[tuple[Fault, list[int]]], list[str]]:
    """Each fault with its cables, and notes. In a cluster, a fault on an idle cable would prove nothing."""
    aimed, notes, busy = [], [], set()
    if experiment.in_cluster:
        busy = set((bed.routes(bed.ring, Avoided()).out.link // 2).tolist())
        notes.append(f"It ran on {bed.network.description}.")
    for index, fault in enumerate(experiment.faults):
        if bed.network.ranks_forward and fault.kind in (*PACKET_FAULTS, FaultKind.STORAGE_PATH):
            raise InputError(
                f"faults: {fault.kind} needs leaf switches, and this fabric has none. Remove it."
            )
        if fault.select.role == UPLINK and fault.kind != FaultKind.POWER_CYCLE and not bed.is_uplink.any():
            fault = replace(fault, select=replace(fault.select, role=HOST_PORT))
            notes.append(f"The fabric has no uplink, so {fault.kind} acts on a host's port.")
        cables = select_cables(bed.cabling, fault, bed.seed + index, busy)
        if busy and busy.isdisjoint(cables) and bed.is_uplink[cables].all():
            notes.append(f"The healthy job sends no data over the cables that {fault.kind} hits.")
        aimed.append((fault, cables))
    return aimed, notes


def _network_events(history: FabricHistory, aimed: Sequence[tuple[Fault, list[int]]]) -> Iterator[Event]:
    bed = history.bed

    def named(cables: Sequence[int]) -> str:
        return bed.cable_name(cables[0]) + f" and {len(cables) - 1} more" * (len(cables) > 1)

    for fault, cables in aimed:
        yield Event(fault.start_s, "fault", f"{fault.kind} on {named(cables)}")
        yield Event(fault.end_s, "fault", f"{fault.kind} is rolled back")
    for at_s, old, new in zip(history.times_s[1:], history.states, history.states[1:], strict=False):
        before, after = old.avoided.everywhere, new.avoided.everywhere
        for verb, cables in (("avoid", sorted(after - before)), ("return to", sorted(before - after))):
            yield from [Event(at_s, "network", f"routes {verb} {named(cables)}")] if cables else ()
    for cable, belief in history.beliefs.items():
        for at_s, _ in belief.suppressed:
            yield Event(at_s, "network", f"damping holds {named([cable])} down")
    for cable, at_s in history.first_loss_s.items():
        if at_s < math.inf:
            yield Event(at_s, "network", f"{named([cable])} loses its first codeword")
    yield from (Event(alarm.at_s, "monitor", alarm.text) for alarm in history.alarms)


def _host_events(log: JobLog, storage: Storage) -> Iterator[Event]:
    for stall in log.stalls:
        yield Event(stall.start_s, "job", f"the all-reduce stops: {stall.why}")
        yield Event(stall.end_s, "job", "the job fails" if stall.fatal else "the all-reduce resumes")
    for start_s, end_s in storage.stalls:
        yield Event(start_s, "storage", "I/O stops")
        yield Event(end_s, "storage", "I/O fails" if end_s == storage.error_s else "I/O resumes")


def _thinned(events: list[Event]) -> list[Event]:
    """The first of each track, and its last."""
    tracks = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.track, event.at_s)):
        tracks[event.track].append(event)
    kept = (event for own in tracks.values() for event in (*own[:_MOST_EVENTS], *own[_MOST_EVENTS:][-1:]))
    return sorted(kept, key=lambda event: event.at_s)
