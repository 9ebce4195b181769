"""A simulation's HTML report: timeline, critical path and link loads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lightloom.base.units import format_count, format_time
from lightloom.model.fault_events import Effect
from lightloom.report.colours import BLUE, CYAN, GOLD, GREEN, GREY, HEAT, PURPLE, RED
from lightloom.report.document import Answer, Block, Chart, Heading, Table
from lightloom.report.simulation.bars import WAITING, Bar, merged, rank_bars, track_bars
from lightloom.report.simulation.text import critical_table, link_table, summary_blocks, tied_links
from lightloom.sim.flow.critical import Segment
from lightloom.sim.flow.result import Simulation

_RANK_ROWS = 16
_ROWS, _HEATMAP_LINKS, _MOST_BARS, _MARKED_EVENTS = 20, 32, 20_000, 50
_COLOURS = {
    "compute": GREEN,
    "transfer": BLUE,
    WAITING: GOLD,
    "startup": GREY,
    "latency": CYAN,
    "retune": PURPLE,
    "outage": RED,
}
_CRITICAL = "critical path"


def simulation_page(found: Simulation) -> Iterator[Block]:
    yield _answer(found)
    yield from (block for block in summary_blocks(found, _ROWS) if not isinstance(block, Heading))
    if not found.time_s:
        return
    yield Heading("Timeline")
    yield (
        "A track's bar runs from the first rank's start to the last rank's end. A rank waits until the last "
        "of its peers has reached the step. In an outage a flow has no path. Steps count from 0."
        + " Dotted lines are events."
        * bool(found.events)
    )
    yield _timeline(found)
    yield Heading("Critical path")
    yield critical_table(found, _ROWS)
    if found.links.carried_bytes.any():
        yield _longest_segments(found)
        yield Heading("Links")
        yield "a>b is the link from a to b, on port 0 of a. a>b#1 is the one on port 1."
        yield _heatmap(found)
        yield _spread(found)
        yield link_table(found, _ROWS)


def _answer(found: Simulation) -> Answer:
    time = format_time(found.time_s)
    if not found.completed:
        flows = format_count(len(found.stuck), "flow")
        return Answer(f"Timed out after {time} of simulated time: {flows} had no path.", "bad")
    if not found.time_s:
        return Answer("There is nothing to send, so it takes no time.")
    kind, seconds = next(iter(found.critical_s().items()))
    said = f"Simulated time: {time}. The largest part is {kind}, at {seconds / found.time_s:.0%}."
    return Answer(said, "doubt" if found.obstacles or kind == "outage" else "plain")


def _unit(found: Simulation) -> tuple[str, float]:
    units = (("s", 1), ("ms", 1e3), ("us", 1e6))
    return next(((unit, scale) for unit, scale in units if found.time_s * scale >= 1), ("ns", 1e9))


def _time_axis(found: Simulation) -> tuple[float, dict[str, Any]]:
    """Units in a second, and the layout of an axis in them with the events marked."""
    unit, scale = _unit(found)
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"dash": "dot", "width": 1.5}}
    shapes = [
        line | dict.fromkeys(("x0", "x1"), event.time_s * scale) for event in found.events[:_MARKED_EVENTS]
    ]
    axis = {"title": {"text": f"Simulated time ({unit})"}, "range": [0, found.time_s * scale]}
    return scale, {"xaxis": axis, "shapes": shapes}


def _timeline(found: Simulation) -> Chart:
    stages = found.traffic.stages
    bars = [Bar(s.kind, _CRITICAL, s.start_s, s.end_s, stages[s.stage].label) for s in found.critical_path]
    tracks = sorted({stage.track for stage in stages}, key=_track_order)
    most_ranks = min(_RANK_ROWS, _MOST_BARS // 2 // len(stages))
    if "steps" in tracks and not found.settings.barriers and most_ranks:
        # Ranks are in different steps at once, so their own rows take the place of that track.
        tracks.remove("steps")
        bars += (by_rank := list(rank_bars(found, most_ranks)))
        tracks += dict.fromkeys(bar.row for bar in by_rank)
    rows = [_CRITICAL, *tracks]
    bars += (bar for bar in track_bars(found) if bar.row in tracks)
    if len(bars) > _MOST_BARS:
        bars = merged(bars, found.time_s * len(rows) / _MOST_BARS)
    scale, layout = _time_axis(found)
    traces = []
    for kind in _COLOURS:
        if not (shown := [bar for bar in bars if bar.kind == kind]):
            continue
        _, row, starts, ends, _ = zip(*shown, strict=True)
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
                    "line": {"width": 0.5 * (len(shown) < 60 * len(rows)), "color": "rgba(128,128,128,0.5)"},
                },
                "hovertext": [
                    f"{bar.label}, {kind}: {format_time(bar.end_s - bar.start_s)}" for bar in shown
                ],
                "hoverinfo": "text",
            }
        )
    axis = {"type": "category", "categoryarray": rows[::-1], "dtick": 1}
    return Chart(traces, layout | {"barmode": "overlay", "yaxis": axis, "height": 130 + 24 * len(rows)})


def _track_order(track: str) -> list[str]:
    return [word.rstrip(",").zfill(6) if word[0].isdigit() else word for word in track.split()]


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
            _bottleneck(found, segment),
            format_time(segment.start_s),
            format_time(segment.end_s - segment.start_s),
        ]
        for segment in longest
    ]
    return Table(["Its longest flows", "In", "Flow", "Bottleneck", "From", "For"], cells, (4, 5))


def _bottleneck(found: Simulation, segment: Segment) -> str:
    if segment.link is not None:
        return tied_links(found, segment.link)
    if segment.kind != "outage":
        return "none: time of flight" if segment.kind == "latency" else "unknown: an outage cut it short"
    network, faults = found.network, found.faults.at(segment.start_s)
    dark = faults.part[faults.effect != Effect.SLOW].tolist()
    dark.sort(key=lambda link: (network.src[link] != segment.src, network.dst[link] != segment.dst))
    if not dark:
        return "no route yet, after a link's return"
    others = f", as {'is' if len(dark) == 2 else 'are'} {len(dark) - 1:,} more" * (len(dark) > 1)
    return f"{network.link_name(dark[0])} is down{others}"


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
        "colorscale": HEAT,
        "colorbar": {"ticksuffix": "%", "thickness": 10, "outlinewidth": 0},
        "hovertemplate": f"%{{y}} at %{{x:.4g}} {_unit(found)[0]}: %{{z}}% of its rate<extra></extra>",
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
    hover = "%{y:,} links at a load of about %{x:.3g}%<extra></extra>"
    return Chart(
        [{"type": "bar", "x": (edges[:-1] + edges[1:]) / 2, "y": counts, "hovertemplate": hover}], layout
    )
