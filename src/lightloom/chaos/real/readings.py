"""The probes' readings and the timeline, from a run on a real network."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace

from lightloom.base.units import format_time
from lightloom.chaos.probes import PROBES
from lightloom.chaos.real.run import LiveRun
from lightloom.chaos.twin.job import JobLog, Stall
from lightloom.chaos.twin.readings import Readings, job_readings
from lightloom.chaos.verdict import Event, Observed, Reading

_NOTABLE_LATENESS_S = 0.25


def observed(run: LiveRun) -> Observed:
    found = _during_faults(run) if run.taken else {}
    if run.abort or run.rig.unproduced:
        # Part of an experiment can break a limit, but cannot show that one holds.
        limits = run.experiment.limits
        found = {n: r for n, r in found.items() if n in limits and not PROBES[n].holds(r.value, limits[n])}
    return Observed(
        readings=found | _around_faults(run),
        events=sorted(_events(run), key=lambda event: event.at_s),
        iterations=_job_log(run).iterations if run.baseline else (),
        notes=list(_notes(run)),
    )


def _during_faults(run: LiveRun) -> Readings:
    found = {}
    if run.baseline:
        experiment = replace(run.experiment, steady_s=run.steady_s)
        if run.abort:
            end_s = run.rollback_s - run.zero_s
            ended = (replace(f, length_s=min(f.length_s, end_s - f.start_s)) for f in experiment.faults)
            experiment = replace(experiment, faults=tuple(ended))
        found = job_readings(experiment, _job_log(run), run.healthy_s)
        del found["steady_before"], found["steady_after"]
    if "reroute" in run.rig.probes:
        (start_s, end_s), why = _longest_outage(run), "a flow of UDP probes lost every packet"
        found["reroute"] = Reading(end_s - start_s, start_s if end_s else None, why)
    if "tcp_drops" in run.rig.probes:
        lost = run.seen.lost_sessions[:]
        found["tcp_drops"] = Reading(len(lost), lost[0][0] - run.zero_s, lost[0][1]) if lost else Reading(0)
    return found


def _around_faults(run: LiveRun) -> Readings:
    found = {"aborts": Reading(1, run.abort[0] - run.zero_s, run.abort[1]) if run.abort else Reading(0)}
    if run.baseline:
        found["steady_before"] = Reading(
            run.healthy_s, 0.0, "the job is slow without any fault", run.steady_s
        )
    elif run.seen.failures:
        found["steady_before"] = Reading(math.inf, 0.0, run.seen.failures[0][1])
    if run.taken and run.baseline and not run.interrupted:
        after_s = statistics.median(run.after) if run.after and not run.seen.failures else math.inf
        why = "the job had failed" if run.seen.failures else "iterations were still slow"
        found["steady_after"] = Reading(after_s, run.end_s - run.zero_s, why, run.steady_s)
    made, planned = {step.change for _, step in run.taken}, {step.change for step in run.rig.steps}
    if made == planned and not run.rig.unproduced:
        found["faults_injected"] = Reading(len(run.experiment.faults), limit=len(run.experiment.faults))
    left = "; ".join(f"could not {undoing} ({why})" for undoing, why in run.left.items())
    why = left + ". Run: lightloom chaos recover" * bool(run.rig.journal.pending)
    found["left_changed"] = Reading(len(run.left), run.restored_s - run.zero_s if left else None, why)
    return found


def _job_log(run: LiveRun) -> JobLog:
    """A stall is what an iteration takes beyond a healthy one."""
    healthy_s, steady_s = run.healthy_s, run.steady_s
    iterations = [(start - run.zero_s, end - run.zero_s) for start, end in run.seen.iterations[1:]]
    failure = next(iter(run.seen.failures), None)
    unfinished = iterations[-1][1], (failure[0] if failure else run.end_s) - run.zero_s
    spans = [(start, end) for start, end in (*iterations, unfinished) if end > 0 and end - start > healthy_s]
    # The longest always counts as a stall, even if it is steady.
    least_s = min(steady_s, max((end - start for start, end in spans), default=0.0))
    stalls = []
    for start, end in spans:
        if end - start >= least_s:
            why = (
                f"an iteration took {format_time(end - start)}, against {format_time(healthy_s)} when healthy"
            )
            stalls.append(Stall(start + healthy_s, end, why))
    if failure:
        stalls.append(Stall(unfinished[1], unfinished[1], failure[1], fatal=True))
    return JobLog(iterations, stalls)


def _longest_outage(run: LiveRun) -> tuple[float, float]:
    outages = [
        (start - run.zero_s, end - run.zero_s) for start, end in run.seen.outages[:] if end > run.zero_s
    ]
    return max(outages, key=lambda span: span[1] - span[0], default=(0.0, 0.0))


def _events(run: LiveRun) -> Iterator[Event]:
    yield from (Event(at_s - run.zero_s, "fault", step.text) for at_s, step in run.taken)
    for at_s, why in run.seen.failures[:1]:
        yield Event(at_s - run.zero_s, "job", f"the job fails: {why}")
    if run.abort:
        yield Event(run.abort[0] - run.zero_s, "monitor", f"aborted: {run.abort[1]}")
    start_s, end_s = _longest_outage(run)
    if end_s:
        yield Event(start_s, "network", "the longest outage begins")
        yield Event(end_s, "network", "it ends")
    if run.taken and not run.left:
        yield Event(run.restored_s - run.zero_s, "monitor", "the rollback is verified")


def _notes(run: LiveRun) -> Iterator[str]:
    if run.abort or run.rig.unproduced:
        yield "Only part of the experiment took place, so a probe of the faults that did not fail is not run."
    late_s = max((at_s - run.zero_s - step.at_s for at_s, step in run.taken if step.injects), default=0.0)
    if late_s > _NOTABLE_LATENESS_S:
        yield f"The target was slow: faults began up to {format_time(late_s)} late."
