"""A plan, for people."""

from collections.abc import Iterator
from itertools import groupby, islice
from textwrap import shorten

import numpy as np

from lightloom.base.units import format_count, format_rate, format_size, format_time
from lightloom.model.plan import NO_RECEIVER, Phase, Plan
from lightloom.report.document import Block, Chart, Heading, Table

_TERMINAL_ROWS, _PAGE_ROWS, _MOST_BARS = 12, 300, 5000
_COLOURS = ("#2563c9", "#3fb0d0", "#2a9d78", "#c9a227", "#8262c4", "#e8853a", "#7a5c46", "#d98cc0")


def plan_blocks(plan: Plan, most_rows: int = _TERMINAL_ROWS) -> Iterator[Block]:
    fabric, schedule = plan.fabric, plan.schedule
    what = (
        "Given steps"
        if schedule.collective == "custom"
        else f"{format_size(schedule.size_bytes)} {schedule.collective}"
    )
    yield Heading(
        f"{what} on {format_count(fabric.nodes - len(plan.failed_nodes), 'node')}: {format_time(plan.time_s)}"
    )
    costs = {"call": fabric.call_s, "message": fabric.message_s}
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
        yield from () if plan.network else _intervals(plan, most_rows)


def plan_page(plan: Plan) -> Iterator[Block]:
    yield from plan_blocks(plan, _PAGE_ROWS)
    if plan.network:
        yield Heading("Steps")
        rows = [
            [str(number), format_time(phase.start_s), format_time(phase.end_s), str(phase.hops)]
            for number, phase in enumerate(islice(plan.all_phases(), _PAGE_ROWS), 1)
        ]
        yield Table(["Step", "From", "To", "Hops"], rows, (0, 1, 2, 3))
        return
    yield Heading("Circuit timeline")
    yield "Each colour is one circuit, and red is a port retuning. Times come from the cost model."
    yield _timeline(plan)


def _intervals(plan: Plan, most_rows: int) -> Iterator[Block]:
    numbered = [(number, phase) for number, phases in enumerate(plan.phases, 1) for phase in phases]
    runs = [list(run) for _, run in groupby(numbered, key=lambda pair: pair[1].ports)]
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
    yield "On u+k, each node u sends to u + k. #c is circuit c of the plan file."
    if len(runs) > most_rows:
        yield f"{len(runs) - most_rows:,} more intervals are in the plan file (--out)."


def _circuits(plan: Plan, phase: Phase) -> str:
    names = (_circuit_name(plan, number) for number in phase.ports)
    runs = [(name, len(list(run))) for name, run in groupby(names)]
    return "  ".join(f"{name} (x{count})" if count > 4 else "  ".join([name] * count) for name, count in runs)


def _circuit_name(plan: Plan, number: int | None) -> str:
    """A shift by its stride; any other matching by its number in the plan file."""
    if number is None:
        return "idle"
    receivers, nodes = plan.circuits[number], plan.fabric.nodes
    strides = (receivers - np.arange(nodes)) % nodes
    if (receivers == NO_RECEIVER).any() or (strides != strides[0]).any():
        return f"#{number}"
    return f"u{strides[0] - nodes * (2 * strides[0] > nodes):+d}"


def _timeline(plan: Plan) -> Chart:
    names = [_circuit_name(plan, number) for number in range(len(plan.circuits))]
    bars = [(r.start_s, r.end_s, r.port, "#d62839", f"retuning to {names[r.circuit]}") for r in plan.retunes]
    for ports, run in groupby(plan.all_phases(), key=lambda phase: phase.ports):
        phases = list(run)
        used = ((port, circuit) for port, circuit in enumerate(ports) if circuit is not None)
        bars += (
            (phases[0].start_s, phases[-1].end_s, p, _COLOURS[c % len(_COLOURS)], names[c]) for p, c in used
        )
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
        "hovertext": texts,
        "hoverinfo": "text",
    }
    order = [f"port {port}" for port in reversed(range(plan.fabric.ports))]
    layout = {
        "barmode": "overlay",
        "height": min(900, 140 + 45 * plan.fabric.ports),
        "xaxis": {
            "title": {"text": "Microseconds" + (f" (first {_MOST_BARS:,} events)" * (len(bars) > _MOST_BARS))}
        },
        "yaxis": {"categoryorder": "array", "categoryarray": order},
    }
    return Chart([trace], layout)
