"""A simulation, for people."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.units import format_rate, format_size, format_time
from lightloom.report.document import Block, Heading, Table, obstacle_lines
from lightloom.sim.flow.result import Simulation

_TERMINAL_ROWS = 5
_ROUTINGS = {"ecmp": "ECMP", "spray": "spraying", "destination": "routes by destination"}


def simulation_blocks(found: Simulation) -> Iterator[Block]:
    yield from summary_blocks(found, _TERMINAL_ROWS)
    if found.time_s:
        yield critical_table(found, _TERMINAL_ROWS + 1)
    if found.links.carried_bytes.any():
        yield link_table(found, _TERMINAL_ROWS)


def summary_blocks(found: Simulation, rows: int) -> Iterator[Block]:
    settings, time = found.settings, format_time(found.time_s)
    yield from obstacle_lines(found.obstacles)
    yield Heading(
        f"Simulated time: {time}" if found.completed else f"Timed out after {time} of simulated time"
    )
    yield f"Work: {found.traffic.description}, on {found.network.description}."
    if not found.time_s:
        return
    routed = any(stage.pattern and not stage.pattern.pinned for stage in found.traffic.stages)
    sharing = "sharing by bytes" if settings.by_bytes else "max-min fair sharing"
    routes = _ROUTINGS[settings.routing] if routed else "planned routes"
    yield (
        f"{found.flows:,} flows delivered, with {routes}, "
        f"{'step barriers' if settings.barriers else 'per-rank dependencies'} and "
        f"{'every packet queued' if found.engine == 'packet' else sharing}."
    )
    if found.planned_s:
        change = round(found.time_s / found.planned_s - 1, 4) + 0.0
        healthy, off = " with no event" * bool(found.events), f"; this run is {change:+.2%}" * found.completed
        yield f"The cost model gives {format_time(found.planned_s)}{healthy}{off}."
    yield from _events(found, rows)
    if not found.completed:
        yield _stuck_table(found, rows)


def timeout_message(found: Simulation) -> str:
    stuck, names = found.stuck, found.network.names
    others = f", and {len(stuck) - 1:,} more had none at the end" if len(stuck) > 1 else ""
    return (
        f"timed out: the flow from {names[stuck.src[0]]} to {names[stuck.dst[0]]} had no path for "
        f"{format_time(found.settings.timeout_s)}{others}."
    )


def critical_table(found: Simulation, rows: int) -> Table:
    """By kind of time; where stages have names of their own, as in an iteration, transfers by name."""
    totals: dict[str, float] = defaultdict(float)
    for segment in found.critical_path:
        label = found.traffic.stages[segment.stage].label
        named = segment.kind == "transfer" and not label.startswith("step ")
        totals[f"transfer: {label}" if named else segment.kind] += segment.end_s - segment.start_s
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    if len(ranked) > rows:
        ranked[rows - 1 :] = [("the rest", sum(seconds for _, seconds in ranked[rows - 1 :]))]
    cells = [[name, format_time(seconds), f"{seconds / found.time_s:.1%}"] for name, seconds in ranked]
    return Table(["Critical path", "Time", "Share"], cells, (1, 2))


def link_table(found: Simulation, rows: int) -> Table:
    """Links that tie share a row. The critical path passes through one of them, but any would do."""
    links, ties = found.links, found.tie_of
    critical_s = np.bincount(ties, found.critical_link_s()).astype(float)
    cells = [
        [
            tied_links(found, link),
            format_rate(found.network.bytes_per_s[link]),
            format_size(links.carried_bytes[link]),
            f"{found.utilisation[link]:.1%}",
            format_time(links.full_s[link]),
            f"{links.peak_flows[link]:,}",
            format_time(critical_s[link]),
        ]
        for link in _notable_ties(found, critical_s, rows)
    ]
    header = ["Busiest links", "Rate", "Carried", "Load", "Full for", "Most flows", "On critical path"]
    return Table(header, cells, range(1, len(header)))


def tied_links(found: Simulation, link: int) -> str:
    first = found.tie_of[link]
    others = np.count_nonzero(found.tie_of == first) - 1
    return found.network.link_name(first) + f" and {others:,} alike" * bool(others)


def _notable_ties(found: Simulation, critical_s: Floats, rows: int) -> list[int]:
    """Those that held the critical path longest come first, since a slowed link carries little."""
    busiest = found.busiest_links()
    firsts = busiest[found.tie_of[busiest] == busiest].tolist()
    critical = sorted((link for link in firsts if critical_s[link]), key=lambda link: -critical_s[link])
    return list(dict.fromkeys([*critical[: rows // 2], *firsts]))[:rows]


def _events(found: Simulation, rows: int) -> Iterator[str]:
    for event in found.events[:rows]:
        yield f"At {format_time(event.time_s)}: {event.label}."
    if len(found.events) > rows:
        yield f"Later events, listed by --json: {len(found.events) - rows:,}."
    if found.late_events:
        yield f"Events that were due after the end, and did nothing: {found.late_events:,}."
    if found.stalled_s and found.completed:
        retry_s = found.settings.retry_s
        yield (
            f"Some flows had no path{', or waited to retry,' * bool(retry_s)} "
            f"for {format_time(found.stalled_s)} in all. "
            f"Routing learns of a change after {format_time(found.settings.reroute_s)} (--reroute)."
        )
        if 0 < retry_s <= found.stalled_s * 1.001:
            yield f"A flow that loses packets retries every {format_time(retry_s)} (--set nccl.timeout)."


def _stuck_table(found: Simulation, rows: int) -> Table:
    stuck, names = found.stuck, found.network.names
    cells = [
        [
            f"{names[stuck.src[row]]} to {names[stuck.dst[row]]}",
            found.traffic.stages[stuck.stage[row]].label,
            format_time(stuck.since_s[row]),
            format_size(stuck.left_bytes[row]),
        ]
        for row in range(min(rows, len(stuck)))
    ]
    return Table([f"Flows with no path ({len(stuck):,})", "In", "Since", "Unsent"], cells, (2, 3))
