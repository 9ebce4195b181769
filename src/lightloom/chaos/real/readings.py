"""The probes' readings and the timeline, from a run on a real network."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace

from lightloom.base.units import format_time
from lightloom.chaos.probes import PROBES
from lightloom.chaos.real.run import Run
from lightloom.chaos.twin.job import Played, Stall
from lightloom.chaos.twin.readings import Readings, job_readings
from lightloom.chaos.verdict import Event, Observed, Reading

_NOTABLE_LATENESS_S = 0.25


def observed(run: Run) -> Observed:
    found = dict(_during_faults(run)) if run.taken else {}
    if run.abort or run.rig.unproduced:
        # Part of an experiment can break a limit, but cannot show that one holds.
        limits = run.experiment.limits
        found = {n: r for n, r in found.items() if n in limits and not PROBES[n].holds(r.value, limits[n])}
    return Observed(
        readings=found | dict(_around_faults(run)),
        events=sorted(_events(run), key=lambda event: event.at_s),
        iterations=_played(run).iterations if run.baseline else (),
        notes=list(_notes(run)),
    )


def _during_faults(run: Run) -> Readings:
    if run.baseline:
        experiment = replace(run.experiment, steady_s=run.steady_s)
        if run.abort:
            end_s = run.rollback_s - run.zero_s
            ended = (replace(f, length_s=min(f.length_s, end_s - f.start_s)) for f in experiment.faults)
            experiment = replace(experiment, faults=tuple(ended))
        readings = job_readings(experiment, _played(run), run.healthy_s)
        yield from ((name, reading) for name, reading in readings if not name.startswith("steady"))
    if "reroute" in run.rig.probes:
        start_s, end_s = _longest_outage(run)
        yield (
            "reroute",
            Reading(end_s - start_s, start_s if end_s else None, "a flow of UDP probes lost every packet"),
        )
    if "tcp_drops" in run.rig.probes:
        lost = run.seen.lost_sessions[:]
        yield "tcp_drops", Reading(len(lost), lost[0][0] - run.zero_s, lost[0][1]) if lost else Reading(0)


def _around_faults(run: Run) -> Readings:
    if run.baseline:
        yield "steady_before", Reading(run.healthy_s, 0.0, "the job is slow without any fault", run.steady_s)
    elif run.seen.failures:
        yield "steady_before", Reading(math.inf, 0.0, run.seen.failures[0][1])
    if run.taken and run.baseline and not run.interrupted:
        failed, at_s = bool(run.seen.failures), run.end_s - run.zero_s
        after_s = statistics.median(run.after) if run.after and not failed else math.inf
        yield (
            "steady_after",
            Reading(
                after_s, at_s, "the job had failed" if failed else "iterations were still slow", run.steady_s
            ),
        )
    if not run.rig.unproduced and {step.change for _, step in run.taken} == {
        step.change for step in run.rig.steps
    }:
        yield "faults_injected", Reading(len(run.experiment.faults), limit=len(run.experiment.faults))
    yield "aborts", Reading(1, run.abort[0] - run.zero_s, run.abort[1]) if run.abort else Reading(0)
    left = "; ".join(f"could not {undoing} ({why})" for undoing, why in run.left.items())
    yield (
        "left_changed",
        Reading(
            len(run.left),
            run.restored_s - run.zero_s if left else None,
            left + ". Run: lightloom chaos recover" * bool(run.rig.journal.pending),
        ),
    )


def _played(run: Run) -> Played:
    """A stall is what an iteration takes beyond a healthy one."""
    healthy_s, steady_s = run.healthy_s, run.steady_s
    iterations = [(start - run.zero_s, end - run.zero_s) for start, end in run.seen.iterations[1:]]
    failure = next(iter(run.seen.failures), None)
    unfinished = iterations[-1][1], (failure[0] if failure else run.end_s) - run.zero_s
    spans = [(start, end) for start, end in (*iterations, unfinished) if end > 0 and end - start > healthy_s]
    least_s = min(
        steady_s, max((end - start for start, end in spans), default=0.0)
    )  # the longest always counts
    stalls = [
        Stall(
            start + healthy_s,
            end,
            f"an iteration took {format_time(end - start)}, against {format_time(healthy_s)} when healthy",
        )
        for start, end in spans
        if end - start >= least_s
    ]
    return Played(
        iterations,
        [*stalls, Stall(unfinished[1], unfinished[1], failure[1], fatal=True)] if failure else stalls,
    )


def _longest_outage(run: Run) -> tuple[float, float]:
    outages = [
        (start - run.zero_s, end - run.zero_s) for start, end in run.seen.outages[:] if end > run.zero_s
    ]
    return max(outages, key=lambda span: span[1] - span[0], default=(0.0, 0.0))


def _events(run: Run) -> Iterator[Event]:
    yield from (Event(at_s - run.zero_s, "fault", step.text) for at_s, step in run.taken)
    yield from (
        Event(at_s - run.zero_s, "job", f"the job fails: {why}") for at_s, why in run.seen.failures[:1]
    )
    if run.abort:
        yield Event(run.abort[0] - run.zero_s, "monitor", f"aborted: {run.abort[1]}")
    start_s, end_s = _longest_outage(run)
    if end_s:
        yield from (
            Event(start_s, "network", "the longest outage begins"),
            Event(end_s, "network", "it ends"),
        )
    if run.taken and not run.left:
        yield Event(run.restored_s - run.zero_s, "monitor", "the rollback is verified")


def _notes(run: Run) -> Iterator[str]:
    if run.abort or run.rig.unproduced:
        yield "Only part of the experiment took place, so a probe of the faults that did not fail is not run."
    late_s = max((at_s - run.zero_s - step.at_s for at_s, step in run.taken if step.injects), default=0.0)
    if late_s > _NOTABLE_LATENESS_S:
        yield f"The target was slow: faults began up to {format_time(late_s)} late."
