"""The charts of the main job's report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from lightloom.base.units import format_size, format_time
from lightloom.report.document import Block, Chart, Heading
from lightloom.sim.analytic.placed import RETUNE, Span
from lightloom.study.circuits.delay_map import (
    DELAYS_S,
    ITERATION_DELAYS_S,
    SIZES_BYTES,
    DelayMap,
    delay_maps,
    iteration_by_delay,
)
from lightloom.study.result import Breakdown, FabricResult, Study

CAUSES = ("compute", "pipeline bubble", "scale-up", "scale-out", "waiting for circuits")
_GREY, _RED = "#b4bccb", "#d62839"
_COLOURS = (
    *("#2563c9", "#3fb0d0", "#2a9d78", "#c9a227", "#8262c4", "#e8853a"),
    *("#7a5c46", "#d98cc0", "#8fbf4d", "#1d3a6b", "#b5a3e6", "#176057"),
)
_MOST_SPANS, _CLOSE_UP_SPANS = 6000, 48


def breakdown_chart(breakdowns: Mapping[str, Breakdown]) -> Chart:
    columns = zip(*map(astuple, breakdowns.values()), strict=True)
    colours = (_GREY, _COLOURS[3], _COLOURS[0], _COLOURS[2], _RED)
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": cause,
            "y": list(breakdowns),
            "x": seconds,
            "marker": {"color": colour},
        }
        for cause, seconds, colour in zip(CAUSES, columns, colours, strict=True)
    ]
    layout = {
        "barmode": "stack",
        "height": 170 + 40 * len(breakdowns),
        "xaxis": {"title": {"text": "Seconds; network time counts only where it holds up compute"}},
        "yaxis": {"autorange": "reversed"},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    }
    return Chart(traces, layout)


def timeline_charts(fabric: FabricResult) -> Iterator[Block]:
    spans = list(fabric.job.timeline(fabric.costs))
    shown = spans[:_MOST_SPANS]
    labels = dict.fromkeys(span.label for span in shown if span.row != "compute" and span.label != RETUNE)
    colours = {label: _COLOURS[i % len(_COLOURS)] for i, label in enumerate(labels)} | {
        "compute": _GREY,
        RETUNE: _RED,
    }
    yield (
        "One GPU of the first stage, from its first forward pass straight to its last backward pass. "
        "A red mark is a change of circuits. Drag to zoom."
    ) + (
        f" Only the first {_MOST_SPANS:,} of {len(spans):,} events are drawn."
        if len(shown) < len(spans)
        else ""
    )
    yield _timeline("From the first forward pass to the optimizer", shown, colours)
    work = [span for span in shown if span.row == "compute"]
    if len(shown) > 2 * _CLOSE_UP_SPANS and len(work) > 4:
        close_up = _timeline("Close-up of the first layers", shown[: 4 * _CLOSE_UP_SPANS], colours)
        close_up.layout["xaxis"]["range"] = [1e3 * work[0].start_s, 1e3 * work[4].start_s]
        yield close_up


def _timeline(title: str, spans: Sequence[Span], colours: Mapping[str, str]) -> Chart:
    traces: list[dict[str, Any]] = []
    for label, colour in colours.items():
        own = [span for span in spans if label in (span.row, span.label)]
        starts_ms, rows = [1e3 * span.start_s for span in own], [span.row for span in own]
        texts = [f"{span.label}: {format_time(span.end_s - span.start_s)}" for span in own]
        common = {"name": label, "legendgroup": label, "y": rows, "hovertext": texts, "hoverinfo": "text"}
        lengths_ms = [1e3 * (span.end_s - span.start_s) for span in own]
        bar = {"type": "bar", "orientation": "h", "base": starts_ms, "x": lengths_ms, "width": 0.6}
        traces.append(
            common | bar | {"marker": {"color": colour, "line": {"width": 0}}, "showlegend": label != RETUNE}
        )
        if label == RETUNE:  # too brief to see as a bar
            marker = {"symbol": "line-ns", "size": 40, "line": {"color": colour, "width": 1}}
            traces.append(common | {"type": "scatter", "mode": "markers", "x": starts_ms, "marker": marker})
    layout = {
        "title": {"text": title},
        "barmode": "overlay",
        "height": 360,
        "legend": {"orientation": "h", "y": -0.35, "yanchor": "top"},
        "xaxis": {"title": {"text": "Milliseconds"}},
        "yaxis": {"categoryorder": "array", "categoryarray": ["scale-out", "scale-up", "compute"]},
    }
    return Chart(traces, layout)


def delay_blocks(study: Study) -> Iterator[Block]:
    job = study.design.job
    level = next((level for level in job.optical_levels if level.tier.switch), None)
    if level is None:
        return
    maps = delay_maps(job, level)
    yield Heading("When reconfiguring pays")
    yield (
        f"Within one collective on the {level.name}: how many times faster the plan is than the best static "
        f"topology. A blank cell gains nothing. Your switch takes {format_time(maps[0].fabric.reconfig_s)}."
    )
    yield _maps_chart(maps)
    yield "Between collectives: the iteration as one tier's switch gets slower. A diamond marks your design."
    yield _delay_chart(study)


def _maps_chart(maps: Sequence[DelayMap]) -> Chart:
    layout: dict[str, Any] = {
        "grid": {"rows": 1, "columns": len(maps), "xgap": 0.06},
        "yaxis": {"title": {"text": "Size"}, "type": "category", "showgrid": False},
        "coloraxis": {
            "cmin": 1,
            "cmax": max(1.5, *(found.gains.max() for found in maps)),
            "colorscale": [[0, "#f1f3f8"], [0.05, "#cfe0fa"], [1, _COLOURS[0]]],
            "showscale": False,
        },
        "height": 340,
    }
    traces = []
    for number, found in enumerate(maps, start=1):
        axis = str(number) if number > 1 else ""
        title = {"text": f"Delay: {found.kind}, {found.fabric.nodes} nodes", "font": {"size": 13}}
        layout[f"xaxis{axis}"] = {"title": title, "type": "category", "showgrid": False}
        traces.append(_heatmap(found) | {"xaxis": f"x{axis}"})
    return Chart(traces, layout)


def _heatmap(found: DelayMap) -> dict[str, Any]:
    return {
        "type": "heatmap",
        "x": list(map(format_time, DELAYS_S)),
        "y": list(map(format_size, SIZES_BYTES)),
        "z": found.gains,
        "text": [[f"{gain:.2f}" if gain >= 1.005 else "" for gain in row] for row in found.gains],
        "texttemplate": "%{text}",
        "hovertemplate": "%{y}, %{x}: %{z:.3f}×<extra></extra>",
        "coloraxis": "coloraxis",
        "xgap": 2,
        "ygap": 2,
    }


def _delay_chart(study: Study) -> Chart:
    job = study.design.job
    traces: list[dict[str, Any]] = []
    for (level, times_s), colour in zip(
        iteration_by_delay(job, study.circuitry).items(), _COLOURS[::2], strict=False
    ):
        traces.append(
            {
                "name": level.tier.name,
                "x": ITERATION_DELAYS_S,
                "y": times_s,
                "mode": "lines",
                "line": {"color": colour},
            }
        )
        own_s = np.clip(level.reconfig_s, ITERATION_DELAYS_S[0], ITERATION_DELAYS_S[-1])
        marker = {"symbol": "diamond", "size": 12, "color": colour}
        traces.append(
            {
                "name": level.tier.name,
                "x": [own_s],
                "y": [study.iteration_s],
                "mode": "markers",
                "marker": marker,
                "showlegend": False,
            }
        )
    ticks_s = ITERATION_DELAYS_S[::2]
    xaxis = {"type": "log", "tickvals": ticks_s, "ticktext": list(map(format_time, ticks_s))}
    layout = {
        "xaxis": xaxis | {"title": {"text": "Reconfiguration delay"}},
        "yaxis": {"title": {"text": "Iteration, seconds"}},
        "height": 340,
    }
    return Chart(traces, layout)
