"""A chaos verdict or checklist as tables, a timeline and JUnit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lightloom.base.errors import printable
from lightloom.base.units import format_rate, format_size, format_time, parse_time
from lightloom.chaos.audit.rules import RULES
from lightloom.chaos.audit.run import Audit, PortFinding, some
from lightloom.chaos.checklist import Checklist, inapplicable
from lightloom.chaos.probes import PROBES
from lightloom.chaos.twin.run import TARGET
from lightloom.chaos.verdict import (
    ASSUMED,
    FAILED,
    NOT_RUN,
    PASSED,
    UNKNOWN,
    Check,
    Status,
    Verdict,
    worst_of,
)
from lightloom.report.document import Answer, Block, Card, Cards, Chart, Folded, Heading, Table, Tone
from lightloom.sim.timers.transport import outage_limit_s

_TRACKS = ("storage", "job", "monitor", "network", "fault")  # from the bottom
_TONES: dict[Status, Tone] = {PASSED: "good", FAILED: "bad"}
_OUTCOMES = {
    FAILED: "failed",
    NOT_RUN: "incomplete",
    UNKNOWN: "incomplete",
    ASSUMED: "holds on assumed settings",
    PASSED: "passed",
}
_SONIC_FASTEST_S = 0.1
_MOST_POINTS = 4000


def verdict_summary(verdict: Verdict) -> list[Block]:
    where = "simulated" if verdict.target == TARGET else f"on {verdict.target}"
    rows = [(check.probe, *_cells(check), PROBES[check.probe].meaning) for check in verdict.checks]
    return [
        Answer(f"{verdict.name} ({where}): {verdict.status}", _TONES.get(verdict.status, "doubt")),
        Table(("probe", "result", "measured", "limit", "what it measures"), rows),
        *_failures(verdict),
        *(f"{c.probe} only restates {', '.join(c.restates)}." for c in verdict.checks if c.restates),
        *_assumptions([verdict]),
        *verdict.observed.notes,
        *[_events(verdict)] * all(check.status == NOT_RUN for check in verdict.checks),  # a dry run's plan
    ]


def verdict_page(verdict: Verdict) -> list[Block]:
    events, failures = _events(verdict), list(_failures(verdict))
    answer, *rest = (block for block in verdict_summary(verdict) if block not in (events, *failures))
    cards = [Cards([Card("What failed, and why", failures, tone="bad")])] * bool(failures)
    return [answer, *cards, *rest, Heading("Timeline"), _timeline(verdict), events]


def checklist_summary(checklist: Checklist) -> list[Block]:
    failed = [verdict for verdict in checklist.verdicts if verdict.status == FAILED]
    return [
        _headline(checklist),
        *(f"{finding.rule}: {finding}" for finding in _findings(checklist.audit, FAILED)),
        *(line for v in failed for line in (f"{v.name}:", *(f"  {text}" for text in _failures(v)))),
        *_audit_blocks(checklist.audit),
        *_simulated(checklist),
    ]


def checklist_page(checklist: Checklist) -> list[Block]:
    cards = [
        Card(f"config: {own.rule}", [f"{own.where}: {own.why}.", own.repair], tone="bad", badge=FAILED)
        for own in _findings(checklist.audit, FAILED)
    ]
    failed = (verdict for verdict in checklist.verdicts if verdict.status == FAILED)
    cards += [Card(verdict.name, list(_failures(verdict)), tone="bad", badge=FAILED) for verdict in failed]
    return [
        _headline(checklist),
        *[Cards(cards)] * bool(cards),
        *_audit_blocks(checklist.audit),
        *_simulated(checklist),
        Heading("Timelines"),
        *(Folded(f"{v.name.capitalize()}: {v.status}", [_timeline(v)]) for v in checklist.verdicts),
    ]


def _headline(checklist: Checklist) -> Answer:
    statuses = checklist.statuses
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in Status if status in statuses)
    worst, skipped = worst_of(statuses), ", ".join(checklist.skipped)
    text = f"Checklist {_OUTCOMES[worst]}: {tally}" + f". Skipped: {skipped}" * bool(skipped)
    return Answer(text, _TONES.get(worst, "doubt"))


def _findings(audit: Audit | None, status: Status) -> list[PortFinding]:
    return [finding for finding in (audit.findings if audit else ()) if finding.status == status]


def _audit_blocks(audit: Audit | None) -> Iterator[Block]:
    if audit is None:
        return
    switches = len(audit.switches)
    yield Heading(f"Ports, in the configuration of {switches:,} switch{'es' * (switches > 1)}")
    rows = [
        (
            rule,
            status.upper() if status == FAILED else status,
            *(f"{audit.counts[rule][own]:,}" for own in (FAILED, UNKNOWN, PASSED)),
            RULES[rule].meaning if rule in RULES else "every file was read",
        )
        for rule, status in audit.statuses.items()
    ]
    yield Table(("rule", "result", "failed", "unknown", "passed", "what must hold"), rows, (2, 3, 4))
    yield from (f"{finding.rule} is unknown on {finding}" for finding in _findings(audit, UNKNOWN))
    yield from audit.notes
    if audit.unread_tables:
        yield f"Tables that were not read: {some(audit.unread_tables)}."


def _simulated(checklist: Checklist) -> list[Block]:
    fabric, roce, workload, _ = checklist.bench
    verdicts, limit_s, left_out = checklist.verdicts, outage_limit_s(roce), inapplicable(checklist.bench)
    patience = (
        "never retries" if math.isinf(limit_s) else f"survives an outage of up to {format_time(limit_s)}"
    )
    rows = [(v.name, c.probe, *_cells(c), ", ".join(c.restates)) for v in verdicts for c in v.checks]
    return [
        Heading("Faults, simulated"),
        f"It ran on {fabric.description}, at {format_rate(fabric.bytes_per_s[0])}. An iteration computes for "
        f"{format_time(workload.compute_s)} and all-reduces {format_size(workload.size_bytes)}.",
        *[f"Left out, since this fabric lacks what they test: {', '.join(left_out)}."] * bool(left_out),
        f"Settings: {checklist.settings_from}. With NCCL_IB_TIMEOUT={roce.ack_exponent}, NCCL {patience}.",
        Table(("test", "probe", "result", "measured", "limit", "only restates"), rows),
        *["A result that only restates timers says nothing of whether a real device keeps to them."]
        * any(row[-1] for row in rows),
        *_assumptions(verdicts),
        *(
            f"{verdict.name}: {note}"
            for verdict in verdicts
            for note in verdict.observed.notes
            if NOT_RUN in note
        ),
        *_matrix(checklist.matrix),
    ]


def junit(verdicts: Sequence[Verdict], audit: Audit | None = None) -> str:
    """A check that is assumed, is unknown or was not run counts as skipped."""
    root = Element("testsuites")
    if audit:
        root.append(_audit_suite(audit))
    for verdict in verdicts:
        name, statuses = printable(verdict.name), [check.status for check in verdict.checks]
        skipped = statuses.count(ASSUMED) + statuses.count(NOT_RUN)
        counts = {"tests": len(statuses), "failures": statuses.count(FAILED), "errors": 0, "skipped": skipped}
        suite = SubElement(root, "testsuite", {"name": name, **{key: str(n) for key, n in counts.items()}})
        for check in verdict.checks:
            case = SubElement(suite, "testcase", classname=name, name=check.probe)
            message = "{}: measured {}, limit {}".format(*_cells(check))
            if check.status == FAILED:
                SubElement(case, "failure", message=message).text = printable(
                    " ".join([_failure(check), *_advice(verdict)])
                )
            elif check.status != PASSED:
                SubElement(case, "skipped", message=message).text = ", ".join(check.assumed)
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=False) + "\n"


def _audit_suite(audit: Audit) -> Element:
    statuses = list(audit.statuses.values())
    counts = {"tests": len(statuses), "failures": statuses.count(FAILED), "skipped": statuses.count(UNKNOWN)}
    suite = Element("testsuite", {"name": "config", "errors": "0", **{k: str(n) for k, n in counts.items()}})
    for rule, status in audit.statuses.items():
        case = SubElement(suite, "testcase", classname="config", name=rule)
        if status != PASSED:
            result = SubElement(case, "failure" if status == FAILED else "skipped", message=status)
            result.text = "\n".join(map(printable, audit.reasons(rule)))
    return suite


def _events(verdict: Verdict) -> Table:
    rows = [(_clock(event.at_s), event.track, event.text) for event in verdict.observed.events]
    return Table(("at", "what", "event"), rows, (0,))


def _cells(check: Check) -> tuple[str, str, str]:
    probe, status = PROBES[check.probe], check.status
    result = "FAILED" + " (assumed)" * bool(check.assumed) if status == FAILED else status
    return result, probe.show(check.measured), probe.show_limit(check.limit)


def _failures(verdict: Verdict) -> Iterator[str]:
    failed = sorted((c for c in verdict.checks if c.status == FAILED), key=lambda check: check.at_s or 0.0)
    yield from map(_failure, failed)
    if failed and verdict.target == TARGET:
        yield from _advice(verdict)


def _advice(verdict: Verdict) -> Iterator[str]:
    yield _fix(verdict)
    if verdict.drawbacks:
        yield f"What that makes worse: {'; '.join(verdict.drawbacks)}."


def _failure(check: Check) -> str:
    when = "" if check.at_s is None else f" at {_clock(check.at_s)}"
    return f"{check.probe}{when}: {check.why or 'over its limit'}."


def _fix(verdict: Verdict) -> str:
    if not verdict.fix:
        return "None of the settings tried made it pass." * (verdict.target == TARGET)
    options = " ".join(f"--set {key}={str(value).replace(' ', '')}" for key, value in verdict.fix.items())
    waits = (value for key, value in verdict.fix.items() if key in ("watchdog.detect", "watchdog.poll"))
    beyond = any(parse_time(value) < _SONIC_FASTEST_S for value in waits)
    return f"Fix, seen to pass in a new run: {options}" + " (SONiC accepts nothing under 100 ms)" * beyond


def _assumptions(verdicts: Sequence[Verdict]) -> Iterator[str]:
    if keys := sorted({key for verdict in verdicts for check in verdict.checks for key in check.assumed}):
        yield f"Assumed, since nothing states them: {', '.join(keys)}. Give them under 'roce:' or with --set."


def _matrix(matrix: Mapping[str, Sequence[Verdict]]) -> Iterator[Block]:
    if matrix:
        columns = [[(v.name, check) for v in verdicts for check in v.checks] for verdicts in matrix.values()]
        rows = [
            (row[0][0], row[0][1].probe, *(_brief(check) for _, check in row))
            for row in zip(*columns, strict=True)
        ]
        yield Heading("The same tests under the three bundled profiles")
        yield Table(("test", "probe", *matrix), rows)


def _brief(check: Check) -> str:
    result, measured, _ = _cells(check)
    return result if check.status == NOT_RUN else f"{result}, {measured}"


def _timeline(verdict: Verdict) -> Chart:
    """Iteration times above, and a track of events for each actor below."""
    iterations, events = verdict.observed.iterations, verdict.observed.events
    stride = len(iterations) // _MOST_POINTS + 1
    groups = (iterations[first : first + stride] for first in range(0, len(iterations), stride))
    shown = [max(group, key=lambda span: span[1] - span[0]) for group in groups]
    traces: list[dict[str, Any]] = [
        {
            "x": [t for span in shown for t in span],
            "y": [end - start for start, end in shown for _ in "12"],
            "mode": "lines",
            "name": "iteration",
            "hovertemplate": "at %{x:.3f} s, an iteration took %{y:.4g} s<extra></extra>",
        }
    ]
    for track in (track for track in _TRACKS if any(event.track == track for event in events)):
        own = [event for event in events if event.track == track]
        points = {"x": [e.at_s for e in own], "y": [track] * len(own), "text": [e.text for e in own]}
        traces.append(
            points
            | {
                "mode": "markers",
                "yaxis": "y2",
                "name": track,
                "hovertemplate": "%{x:.3f} s: %{text}<extra></extra>",
            }
        )
    broke_s = {check.at_s for check in verdict.checks if check.status == FAILED and check.at_s is not None}
    line = {
        "type": "line",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": "#c0392b", "dash": "dot", "width": 1},
    }
    layout = {
        "xaxis": {
            "title": {"text": "seconds" + "; a dotted line marks a failed check" * bool(broke_s)},
            "anchor": "y2",
        },
        "yaxis": {"title": {"text": "iteration (s)"}, "domain": [0.45, 1], "rangemode": "tozero"},
        "yaxis2": {"domain": [0, 0.38], "type": "category", "automargin": True},
        "shapes": [line | {"x0": at_s, "x1": at_s} for at_s in sorted(broke_s)],
        "showlegend": False,
    }
    return Chart(traces, layout)


def _clock(at_s: float) -> str:
    return f"{at_s:.3f} s"
