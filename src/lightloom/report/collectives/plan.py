"""A plan, for people."""

from collections.abc import Iterator
from itertools import groupby, islice
from textwrap import shorten

import numpy as np

from lightloom.base.units import format_count, format_rate, format_size, format_time
from lightloom.model.plan import Phase, Plan
from lightloom.report.collectives.circuits import circuit_name, step_blocks
from lightloom.report.colours import RED, colour
from lightloom.report.document import Answer, Block, Chart, Folded, Heading, Table

_TERMINAL_ROWS, _PAGE_ROWS, _MOST_BARS = 12, 300, 5000
_NAMES = (
    "On u+k, each node u sends to u + k. Any other matching is named by its place in the plan file: c0, c1."
)


def plan_blocks(plan: Plan) -> Iterator[Block]:
    yield from _summary(plan)
    if plan.time_s and not plan.network:
        yield from _intervals(plan, _TERMINAL_ROWS)


def _summary(plan: Plan) -> Iterator[Block]:
    fabric, schedule = plan.fabric, plan.schedule
    what = (
        "Given steps"
        if schedule.collective == "custom"
        else f"{format_size(schedule.size_bytes)} {schedule.collective}"
    )
    yield Heading(
        f"{what} on {format_count(fabric.nodes - len(plan.failed_nodes), 'node')}: {format_time(plan.time_s)}"
    )
    costs = {"call": round(fabric.call_s, 12), "message": fabric.message_s}
    costs = {name: time_s for name, time_s in costs.items() if time_s} | {"startup": fabric.startup_s}
    algorithm = shorten(plan.algorithm.replace("/", "/ "), 60, placeholder="...").replace("/ ", "/")
    steps = format_count(len(plan.phases), "step")
    if plan.network:
        links = f"{plan.network.description}, with {format_count(len(plan.network.src), 'one-way link')}"
    else:
        ports = format_count(fabric.ports, "duplex port" if fabric.duplex else "port")
        links = f"{ports} of {format_rate(fabric.bytes_per_s)}"
        costs |= {"hop": fabric.hop_s, "reconfiguration": fabric.reconfig_s}
        steps += f", {format_count(plan.reconfigurations, 'reconfiguration')}"
    yield f"Fabric: {links}, {', '.join(f'{name} {format_time(time_s)}' for name, time_s in costs.items())}."
    yield f"Algorithm {algorithm}: {steps}."
    if plan.gap is not None:
        yield f"Exact search: within {plan.gap:.2%} of the best plan with one topology a step."
    if plan.time_s:
        times_s = {
            f"this plan ({plan.method})": plan.time_s,
            **plan.baselines,
            "lower bound": plan.lower_bound_s,
        }
        rows = [
            [name, "cannot run", ""]
            if time_s is None
            else [name, format_time(time_s), f"{time_s / plan.time_s:.2f}x"]
            for name, time_s in times_s.items()
        ]
        yield Table(["", "Time", "Against this plan"], rows, (1, 2))


def plan_page(plan: Plan) -> Iterator[Block]:
    headline, *summary = _summary(plan)
    assert isinstance(headline, Heading)
    yield Answer(f"{headline.text}.{_worth(plan)}")
    yield from summary
    if plan.network:
        yield Heading("Steps")
        rows = [
            [str(number), format_time(phase.start_s), format_time(phase.end_s), str(phase.hops)]
            for number, phase in islice(_numbered(plan), _PAGE_ROWS)
        ]
        yield Table(["Step", "From", "To", "Hops"], rows, (0, 1, 2, 3))
        return
    yield Heading("Circuit timeline")
    yield "Each colour is one circuit, and red is a port retuning. Times come from the cost model."
    yield _timeline(plan)
    yield Heading("Each step's circuits")
    yield _NAMES
    yield from step_blocks(plan, _runs(plan))
    yield Folded("The same as a table", list(_intervals(plan, _PAGE_ROWS)))


def _worth(plan: Plan) -> str:
    static_s = plan.baselines.get("best-static")
    if not (static_s and plan.time_s):
        return ""
    gain = static_s / plan.time_s
    if not plan.reconfigurations or gain < 1.005:
        return " Changing circuits gains nothing here."
    changes = format_count(plan.reconfigurations, "change")
    return f" With {changes} of circuits, that is {gain:.2f} times as fast as the best static topology."


def _numbered(plan: Plan) -> Iterator[tuple[int, Phase]]:
    """Steps count from 0, as in the plan file, `check` and `simulate`."""
    return ((number, phase) for number, phases in enumerate(plan.phases) for phase in phases)


def _runs(plan: Plan) -> list[list[tuple[int, Phase]]]:
    return [list(run) for _, run in groupby(_numbered(plan), key=lambda pair: pair[1].ports)]


def _intervals(plan: Plan, most_rows: int) -> Iterator[Block]:
    runs = _runs(plan)
    rows = []
    for run in runs[:most_rows]:
        (first, opening), (last, closing) = run[0], run[-1]
        steps = f"{first}" if first == last else f"{first}-{last}"
        hops = max(phase.hops for _, phase in run)
        rows.append(
            [
                steps,
                format_time(opening.start_s),
                format_time(closing.end_s),
                str(hops),
                _circuits(plan, opening),
            ]
        )
    yield Table(["Steps", "From", "To", "Hops", "Circuit on each port"], rows, (1, 2, 3))
    yield _NAMES
    if len(runs) > most_rows:
        yield f"{len(runs) - most_rows:,} more intervals are in the plan file (--out)."


def _circuits(plan: Plan, phase: Phase) -> str:
    names = (circuit_name(plan, number) for number in phase.ports)
    runs = [(name, len(list(run))) for name, run in groupby(names)]
    return "  ".join(f"{name} (x{count})" if count > 4 else "  ".join([name] * count) for name, count in runs)


def _timeline(plan: Plan) -> Chart:
    names = [circuit_name(plan, number) for number in range(len(plan.circuits))]
    bars = [(r.start_s, r.end_s, r.port, RED, f"retuning to {names[r.circuit]}") for r in plan.retunes]
    for ports, run in groupby(plan.all_phases(), key=lambda phase: phase.ports):
        phases = list(run)
        used = ((port, circuit) for port, circuit in enumerate(ports) if circuit is not None)
        bars += ((phases[0].start_s, phases[-1].end_s, p, colour(c), names[c]) for p, c in used)
    start_s, end_s, ports_of, colours, texts = (
        zip(*sorted(bars)[:_MOST_BARS], strict=True) if bars else [()] * 5
    )
    trace = {
        "type": "bar",
        "orientation": "h",
        "base": 1e6 * np.array(start_s),
        "x": 1e6 * (np.array(end_s) - np.array(start_s)),
        "y": [f"port {port}" for port in ports_of],
        "marker": {"color": colours},
        "hovertext": [
            f"{text}: {format_time(start)} to {format_time(end)}"
            for text, start, end in zip(texts, start_s, end_s, strict=True)
        ],
        "hoverinfo": "text",
    }
    order = [f"port {port}" for port in reversed(range(plan.fabric.ports))]
    layout = {
        "barmode": "overlay",
        "height": min(900, 130 + 34 * plan.fabric.ports),
        "xaxis": {
            "title": {"text": "Microseconds" + (f" (first {_MOST_BARS:,} events)" * (len(bars) > _MOST_BARS))}
        },
        "yaxis": {"categoryorder": "array", "categoryarray": order},
    }
    return Chart([trace], layout)
