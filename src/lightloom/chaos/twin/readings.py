"""The probes' readings, from what happened on the twin."""

import math
from functools import partial

import numpy as np

from lightloom.base.units import format_time
from lightloom.chaos.twin.conditions import Conditions
from lightloom.chaos.twin.history import FabricHistory
from lightloom.chaos.twin.job import JobLog, Slowdown
from lightloom.chaos.verdict import Reading
from lightloom.model.cabling import STORAGE_PORT
from lightloom.model.fault_events import Effect
from lightloom.sim.timers.links import Span, merged
from lightloom.sim.timers.storage import Storage, stream_io
from lightloom.sim.timers.transport import tcp_retry
from lightloom.spec.experiment import Experiment

Readings = dict[str, Reading]  # by probe
_NOTICED = 0.05  # A packet window differs by less from the flow model even with no fault.


def job_readings(
    experiment: Experiment, log: JobLog, healthy_s: float, slowdown: Slowdown | None = None
) -> Readings:
    """`slowdown` is the worst that packets showed."""
    failure, first_s = log.failure, min(fault.start_s for fault in experiment.faults)
    steady_s = experiment.steady_s or healthy_s * (1 + experiment.tolerance)
    start_s, end_s = np.array(log.iterations).reshape(-1, 2).T
    longest = max(log.stalls, key=lambda stall: stall.end_s - stall.start_s, default=None)
    cause = longest or (slowdown if slowdown and slowdown.factor > 1 + _NOTICED else None)
    why = cause.why if cause else "the all-reduce ran slower on links that were lossy, or fewer than before"
    stopped = Reading(math.inf, failure.end_s, "the job had failed", steady_s) if failure else None

    def lasting(index: int, why: str) -> Reading:
        return Reading(float(end_s[index] - start_s[index]), max(0.0, float(start_s[index])), why, steady_s)

    before = lasting(0, "the job is slow without any fault") if len(end_s) else stopped or Reading(0)
    slow_until_s = float(np.max(end_s, where=end_s - start_s > steady_s, initial=first_s))
    recovery = Reading((slow_until_s - first_s) / healthy_s, slow_until_s, why)
    return {
        "steady_before": before,
        "steady_after": stopped or lasting(-1, "iterations were still slow"),
        "job_failures": Reading(1, failure.end_s, failure.why) if failure else Reading(0),
        "stall": Reading(longest.end_s - longest.start_s, longest.start_s, why) if longest else Reading(0.0),
        "recovery": Reading(math.inf, failure.end_s, failure.why) if failure else recovery,
        "throughput": _throughput(log, first_s, experiment.rollback_s, healthy_s, why),
    }


def _throughput(log: JobLog, start_s: float, end_s: float, healthy_s: float, why: str) -> Reading:
    """Over the iterations that the faults touch."""
    touched = [span for span in log.iterations if span[1] > start_s and span[0] < end_s]
    if not touched:
        return Reading(0.0, start_s, why)
    share = len(touched) * healthy_s / (max(touched[-1][1], end_s) - touched[0][0])
    stalls = f"{len(log.stalls):,} stalls; in the longest, " * (len(log.stalls) > 1)
    return Reading(min(share, 1.0), start_s, stalls + why)


def routing_readings(conditions: Conditions) -> Readings:
    history = conditions.history
    avoided = [state.avoided.everywhere for state in history.states]
    changes_s = [history.times_s[e] for e in range(1, len(avoided)) if avoided[e] != avoided[e - 1]]
    changes = Reading(len(changes_s), max(changes_s, default=None), "routing followed every flap")
    found = {"reroute": _reroute(conditions), "route_changes": changes}
    if flaps := {cable: merged(dark) for cable, dark in history.faults.spans(Effect.DOWN).items()}:
        cable = max(reversed(flaps), key=lambda cable: len(flaps[cable]))
        found["suppressed_after"] = _suppression(history, cable, flaps[cable])
    return found


def _suppression(history: FabricHistory, cable: int, flaps: list[Span]) -> Reading:
    name, suppressed = history.bed.cable_name(cable), history.beliefs[cable].suppressed
    if not suppressed:
        return Reading(
            math.inf, flaps[-1][0], f"{name} changed state {2 * len(flaps)} times and was never held"
        )
    changes = sum(edge_s <= suppressed[0][0] for span in flaps for edge_s in span)
    return Reading(changes, suppressed[0][0], f"{name} changed state {changes} times first")


def _reroute(conditions: Conditions) -> Reading:
    """Outages too short to be routed round add up, until a change of routes ends one."""
    history = conditions.history
    why = "some of the job's traffic had no route, or was still sent to a dead link"
    worst = current = Reading(0.0)
    for epoch in range(1, len(history.states)):
        if conditions.of(epoch).astray:
            start_s = history.times_s[epoch] if current.at_s is None else current.at_s
            current = Reading(current.value + history.end_of(epoch) - history.times_s[epoch], start_s, why)
            worst = max(worst, current, key=lambda reading: reading.value)
        elif history.states[epoch].avoided != history.states[epoch - 1].avoided:
            current = Reading(0.0)
    return worst


def lost_sessions(conditions: Conditions) -> Reading:
    """A session that is cut has something to send at once."""
    history, bed = conditions.history, conditions.history.bed
    dropped: dict[int, float] = {}

    def passes(session: int, at_s: float) -> bool:
        return not conditions.at(at_s).sessions_cut[session]

    for epoch in range(1, len(history.states)):
        cut = conditions.of(epoch).sessions_cut & ~conditions.of(epoch - 1).sessions_cut
        for session in set(np.flatnonzero(cut).tolist()) - set(dropped):
            retry = tcp_retry(bed.roce, history.times_s[epoch], partial(passes, session))
            dropped |= {} if retry.survived else {session: retry.at_s}
    if not dropped:
        return Reading(0)
    first = min(dropped, key=dropped.__getitem__)
    why = f"{bed.pair_name(bed.sessions, first)} got no answer for {format_time(bed.roce.tcp_timeout_s)}"
    return Reading(len(dropped), dropped[first], why)


def monitor_readings(history: FabricHistory) -> Readings:
    """Of the cable that fares worst."""
    leads, delays = [], []
    for cable, lossy in sorted(history.losses.spans(Effect.LOSS).items()):
        name, lost_s = history.bed.cable_name(cable), history.first_loss_s.get(cable, lossy[0][0])
        alert_s = min((alarm.at_s for alarm in history.alarms if alarm.cable == cable), default=math.inf)
        if cable in history.first_loss_s and min(lost_s, alert_s) < math.inf:
            order = "before the alert" if alert_s < math.inf else "and no alert fired"
            seen_s = lost_s if lost_s < math.inf else max(history.undone_s[cable], alert_s)
            leads.append(Reading(seen_s - alert_s, seen_s, f"{name} lost a codeword {order}"))
        out_s = next((start for start, end in history.beliefs[cable].everywhere if end > lost_s), math.inf)
        why = f"{name} stayed in the routes while it lost packets"
        delays.append(Reading(max(0.0, out_s - lost_s), lost_s, why) if lost_s < math.inf else Reading(0.0))
    found = {"alert_lead": min(leads, key=lambda reading: reading.value)} if leads else {}
    return found | ({"isolation": max(delays, key=lambda reading: reading.value)} if delays else {})


def storage_of(history: FabricHistory) -> Storage:
    """Path p is the cable of storage server p."""
    cables = [i for i, cable in enumerate(history.bed.cabling.cables) if cable.role == STORAGE_PORT]
    roce, dead = history.bed.roce, history.losses.where(history.losses.amount >= 1).spans(Effect.LOSS)
    return stream_io(roce, [merged(dead.get(cable, ())) for cable in cables[: roce.storage_paths]] or [[]])


def storage_readings(storage: Storage) -> Readings:
    why = "no path was usable, and the host stopped queueing I/O"
    start_s, end_s = max(merged(storage.stalls), key=lambda span: span[1] - span[0], default=(0.0, 0.0))
    stall = Reading(end_s - start_s, start_s if storage.stalls else None, "I/O waited for a usable path")
    return {"io_errors": Reading(int(storage.error_s is not None), storage.error_s, why), "io_stall": stall}
