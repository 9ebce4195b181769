"""A simulation's HTML report: timeline, critical path and link loads."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from lightloom.base.units import format_time
from lightloom.report.document import Block, Chart, Heading, Table
from lightloom.report.simulation.text import critical_table, link_table, summary_blocks
from lightloom.sim.flow.result import Simulation

_RANK_ROWS = 16
_ROWS, _HEATMAP_LINKS, _MOST_BARS, _MARKED_EVENTS = 20, 32, 20_000, 50
_COLOURS = {
    "compute": "#2a9d78",
    "transfer": "#2563c9",
    "startup": "#8a94a6",
    "latency": "#e8853a",
    "retune": "#d62839",
    "outage": "#1c2433",
}
_CRITICAL = "critical path"
Bar = tuple[str, float, float, str]  # row, start, end, label


def simulation_page(found: Simulation) -> Iterator[Block]:
    yield from summary_blocks(found, _ROWS)
    if not found.time_s:
        return
    yield Heading("Timeline")
    yield "A bar runs from the first rank's start to the last rank's end. Dotted lines are events."
    yield _timeline(found)
    yield Heading("Critical path")
    yield critical_table(found, _ROWS)
    if found.links.carried_bytes.any():
        yield _longest_segments(found)
        yield Heading("Links")
        yield _heatmap(found)
        yield _spread(found)
        yield link_table(found, _ROWS)


def _time_axis(found: Simulation) -> tuple[float, dict[str, Any]]:
    """Units in a second, and the layout of an axis in them with the events marked."""
    unit, scale = next(
        (u, s)
        for u, s in [("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)]
        if found.time_s * s >= 1 or u == "ns"
    )
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"dash": "dot", "width": 1.5}}
    shapes = [
        line | dict.fromkeys(("x0", "x1"), event.time_s * scale) for event in found.events[:_MARKED_EVENTS]
    ]
    axis = {"title": {"text": f"Simulated time ({unit})"}, "range": [0, found.time_s * scale]}
    return scale, {"xaxis": axis, "shapes": shapes}


def _timeline(found: Simulation) -> Chart:
    stages, bars = found.traffic.stages, defaultdict[str, list[Bar]](list)
    for kind, number, start_s, end_s, *_ in found.critical_path:
        bars[kind].append((_CRITICAL, start_s, end_s, stages[number].label))
    for number, start_s, end_s in found.stage_spans():
        stage = stages[number]
        bars["transfer" if stage.pattern else stage.kind].append((stage.track, start_s, end_s, stage.label))
    tracks = sorted({stage.track for stage in stages}, key=_track_order)
    if "steps" in tracks and not found.settings.barriers:
        bars["transfer"] += (by_rank := list(_rank_bars(found)))
        tracks += dict.fromkeys(row for row, *_ in by_rank)
    rows = [_CRITICAL, *tracks]
    scale, layout = _time_axis(found)
    crowded = sum(map(len, bars.values())) > _MOST_BARS
    traces = []
    for kind in (kind for kind in _COLOURS if kind in bars):
        shown = _merged(bars[kind], found.time_s * len(rows) / _MOST_BARS) if crowded else bars[kind]
        row, starts, ends, _ = zip(*shown, strict=True)
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": kind,
                "base": scale * np.array(starts),
                "x": scale * np.subtract(ends, starts),
                "y": row,
                "marker": {
                    "color": _COLOURS[kind],
                    "line": {"width": 0.5 * (len(shown) < 60 * len(rows)), "color": "#fff"},
                },
                "hovertext": [f"{label}: {format_time(end - start)}" for _, start, end, label in shown],
                "hoverinfo": "text+name",
            }
        )
    axis = {"type": "category", "categoryarray": rows[::-1], "dtick": 1}
    legend = {"orientation": "h", "y": 1, "yanchor": "bottom"}
    return Chart(
        traces,
        layout | {"barmode": "overlay", "yaxis": axis, "legend": legend, "height": 170 + 24 * len(rows)},
    )


def _rank_bars(found: Simulation) -> Iterator[Bar]:
    """A rank's bar ends with its last flow, so it includes waiting for its peers."""
    for lane in found.spaced_lanes(min(_RANK_ROWS, _MOST_BARS // 2 // len(found.traffic.stages))):
        times_s = found.open_s[:, lane].tolist(), found.end_s[:, lane].tolist()
        for stage, open_s, end_s in zip(found.traffic.stages, *times_s, strict=True):
            if stage.pattern and open_s < end_s:
                yield f"rank {lane}", open_s, end_s, stage.label


def _track_order(track: str) -> list[str]:
    return [word.rstrip(",").zfill(6) if word[0].isdigit() else word for word in track.split()]


def _merged(bars: list[Bar], cell_s: float) -> list[Bar]:
    """Bars that start in one cell of a row become one, as long as they are together."""
    cells: dict[tuple[str, int], Bar] = {}
    for row, start_s, end_s, label in bars:
        key = row, int(start_s / cell_s)
        if key in cells:
            _, first_s, last_s, _ = cells[key]
            start_s, end_s, label = (
                first_s,
                min(max(last_s, end_s), last_s + end_s - start_s),
                "several, merged",
            )
        cells[key] = row, start_s, end_s, label
    return list(cells.values())


def _longest_segments(found: Simulation) -> Table:
    flows = (segment for segment in found.critical_path if segment.src is not None)
    names, longest = (
        found.network.names,
        sorted(flows, key=lambda s: s.start_s - s.end_s)[: _ROWS // 2],
    )
    cells = [
        [
            segment.kind,
            found.traffic.stages[segment.stage].label,
            ""
            if segment.src is None or segment.dst is None
            else f"{names[segment.src]} to {names[segment.dst]}",
            "" if segment.link is None else found.network.link_name(segment.link),
            format_time(segment.start_s),
            format_time(segment.end_s - segment.start_s),
        ]
        for segment in longest
    ]
    return Table(["Its longest flows", "In", "Flow", "Bottleneck", "From", "For"], cells, (4, 5))


def _heatmap(found: Simulation) -> Chart:
    links, (scale, layout) = found.notable_links(_HEATMAP_LINKS)[::-1], _time_axis(found)
    trace = {
        "type": "heatmap",
        "x": scale * found.links.sample_times_s,
        "y": [found.network.link_name(link) for link in links],
        "z": (100 * found.sampled_utilisation(links).T).round(1),
        "zmin": 0,
        "zmax": 100,
        "ygap": 1,
        "colorscale": [[0, "#f4f6fa"], [1, "#1749a0"]],
        "colorbar": {"ticksuffix": "%"},
    }
    title, axis = {"text": "Load of the busiest links"}, {"type": "category", "dtick": 1}
    return Chart([trace], layout | {"title": title, "yaxis": axis, "height": 150 + 17 * len(links)})


def _spread(found: Simulation) -> Chart:
    load = 100 * found.utilisation[found.busiest_links()]
    counts, edges = np.histogram(load, 50, (0, 1.02 * load.max()))
    layout = {
        "title": {"text": f"The {len(load):,} links in use, of {len(found.utilisation):,}"},
        "xaxis": {"title": {"text": "Load over the whole run"}, "ticksuffix": "%"},
        "yaxis": {"title": {"text": "Links"}},
        "height": 280,
    }
    return Chart([{"type": "bar", "x": (edges[:-1] + edges[1:]) / 2, "y": counts}], layout)
