"""The charts of the main job's report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from lightloom.base.units import format_size, format_time
from lightloom.model.iteration import Collective
from lightloom.report import colours
from lightloom.report.colours import BLUE, GOLD, GREEN, GREY, HEAT, RED, SERIES
from lightloom.report.document import Block, Chart, Heading
from lightloom.sim.analytic.placed import RETUNE, PlacedJob, Span
from lightloom.study.circuits.delay_map import (
    DELAYS_S,
    ITERATION_DELAYS_S,
    SIZES_BYTES,
    DelayMap,
    delay_maps,
    iteration_by_delay,
)
from lightloom.study.result import Breakdown, FabricResult, Study
from lightloom.workload.placement import HANDOFF, legs_of
from lightloom.workload.task_graph import Transfer

CAUSES = ("compute", "pipeline bubble", "scale-up", "scale-out", "waiting for circuits")
_MOST_SPANS, _CLOSE_UP_SPANS = 6000, 48


def breakdown_chart(breakdowns: Mapping[str, Breakdown]) -> Chart:
    columns = zip(*map(astuple, breakdowns.values()), strict=True)
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": cause,
            "y": list(breakdowns),
            "x": seconds,
            "marker": {"color": colour},
            "hovertext": [f"{cause}: {format_time(each)}" for each in seconds],
            "hoverinfo": "text",
        }
        for cause, seconds, colour in zip(CAUSES, columns, (GREY, GOLD, BLUE, GREEN, RED), strict=True)
    ]
    layout = {
        "barmode": "stack",
        "height": 120 + 34 * len(breakdowns),
        "xaxis": {"title": {"text": "Seconds; network time counts only where it holds up compute"}},
        "yaxis": {"autorange": "reversed"},
    }
    return Chart(traces, layout)


def timeline_charts(fabric: FabricResult) -> Iterator[Block]:
    job, totals_s = fabric.job, _collective_totals_s(fabric)
    fills = {label: colours.colour(number) for number, label in enumerate(totals_s)}
    if totals_s:
        yield _totals_chart(totals_s, fills, fabric.iteration_s)
    stage, spans = _fullest_stage(fabric, totals_s)
    shown, micro_batches = spans[:_MOST_SPANS], job.iteration.micro_batches
    labels = {span.label for span in shown}
    length_s = max((span.end_s for span in shown), default=0.0)
    missing = [label for label in totals_s if label not in labels]
    yield (
        f"Below is {format_time(length_s)} of the {format_time(fabric.iteration_s)} iteration, on one GPU of "
        f"stage {stage}: the first forward pass, and straight after it the last backward pass."
        + f" The passes between, of {micro_batches:,} micro-batches in all, are left out."
        * (micro_batches > 1)
        + f" Only the first {_MOST_SPANS:,} of {len(spans):,} events are drawn." * (len(shown) < len(spans))
        + f" Not drawn: {', '.join(missing)}." * bool(missing)
        + " A red mark is a change of circuits." * (RETUNE in labels)
        + " Drag to zoom."
    )
    fills = {label: fill for label, fill in fills.items() if label in labels} | {"compute": GREY}
    fills |= {RETUNE: RED} if RETUNE in labels else {}
    yield _timeline("From the first forward pass to the optimizer", shown, fills)
    work = [span for span in shown if span.row == "compute"]
    if len(shown) > 2 * _CLOSE_UP_SPANS and len(work) > 4:
        close_up = _timeline("Close-up of the first layers", shown[: 4 * _CLOSE_UP_SPANS], fills)
        close_up.layout["xaxis"]["range"] = [1e3 * work[0].start_s, 1e3 * work[4].start_s]
        yield close_up


def _collective_totals_s(fabric: FabricResult) -> dict[str, float]:
    """Of each collective over the iteration, on the stage that spends longest in it. Longest first."""
    job, costs, iteration = fabric.job, fabric.costs, fabric.job.iteration
    totals_s = Counter[str]()
    for stage in _unlike_stages(job):
        runs, own_s = Counter[Collective](), defaultdict[str, float](float)
        for op, count in iteration.stages[stage].collectives(iteration.micro_batches):
            runs[op] += count
        for op, count in runs.items():
            for leg in legs_of(op, iteration, job.network):
                own_s[Transfer(op, leg).label] += count * max(costs[demand].seconds for demand in leg)
        totals_s |= Counter(own_s)
    for demand, count in job.graph.counts.items():
        if demand.kind == HANDOFF:
            totals_s |= Counter({job.graph.labels[demand]: count * costs[demand].seconds})
    return dict(totals_s.most_common())


def _unlike_stages(job: PlacedJob) -> list[int]:
    return np.unique(job.graph.arrays.kind_of, return_index=True)[1].tolist()


def _totals_chart(totals_s: Mapping[str, float], fills: Mapping[str, str], iteration_s: float) -> Chart:
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": list(totals_s),
        "x": list(totals_s.values()),
        "marker": {"color": [fills[label] for label in totals_s]},
        "hovertext": [
            f"{label}: {format_time(seconds)}, {seconds / iteration_s:.1%} of the iteration"
            for label, seconds in totals_s.items()
        ],
        "hoverinfo": "text",
    }
    layout = {
        "title": {"text": "Each collective over the whole iteration"},
        "xaxis": {"title": {"text": "Seconds on the busiest stage, whether or not compute hides them"}},
        "yaxis": {"autorange": "reversed", "dtick": 1},
        "height": 120 + 24 * len(totals_s),
    }
    return Chart([trace], layout)


def _fullest_stage(fabric: FabricResult, totals_s: Mapping[str, float]) -> tuple[int, list[Span]]:
    """The first of the stages that show most of the traffic. Stage 0 may have no experts, for one."""
    timelines = (
        (stage, list(fabric.job.timeline(fabric.costs, stage))) for stage in _unlike_stages(fabric.job)
    )
    return max(
        timelines,
        key=lambda pair: sum(totals_s[label] for label in totals_s.keys() & {s.label for s in pair[1]}),
    )


def _timeline(title: str, spans: Sequence[Span], fills: Mapping[str, str]) -> Chart:
    traces: list[dict[str, Any]] = []
    for label, colour in fills.items():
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
        "height": 260,
        "xaxis": {"title": {"text": "Milliseconds"}},
        "yaxis": {"categoryorder": "category descending"},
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
    most = max(1.5, *(found.gains.max() for found in maps))
    yield from (_heatmap(found, most) for found in maps)
    yield "Between collectives: the iteration as one tier's switch gets slower. A diamond marks your design."
    yield _delay_chart(study)


def _heatmap(found: DelayMap, most: float) -> Chart:
    trace = {
        "type": "heatmap",
        "x": list(map(format_time, DELAYS_S)),
        "y": list(map(format_size, SIZES_BYTES)),
        "z": found.gains,
        "zmin": 1,
        "zmax": most,
        "text": [[f"{gain:.2f}" if gain >= 1.005 else "" for gain in row] for row in found.gains],
        "texttemplate": "%{text}",
        "hovertemplate": "%{y} with a delay of %{x}: %{z:.3f} times as fast<extra></extra>",
        "colorscale": HEAT,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    axis = {"type": "category", "showgrid": False}
    layout = {
        "title": {"text": f"{found.kind} on {found.fabric.nodes} nodes"},
        "xaxis": axis | {"title": {"text": "Reconfiguration delay"}},
        "yaxis": axis,
        "height": 250,
    }
    return Chart([trace], layout)


def _delay_chart(study: Study) -> Chart:
    job = study.design.job
    traces: list[dict[str, Any]] = []
    for (level, times_s), colour in zip(
        iteration_by_delay(job, study.circuitry).items(), SERIES, strict=False
    ):
        traces.append(
            {
                "name": level.tier.name,
                "x": ITERATION_DELAYS_S,
                "y": times_s,
                "mode": "lines",
                "hovertext": [
                    f"A delay of {format_time(delay_s)}: {format_time(time_s)} an iteration"
                    for delay_s, time_s in zip(ITERATION_DELAYS_S, times_s, strict=True)
                ],
                "hoverinfo": "text",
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
                "hovertext": f"Your design: {format_time(study.iteration_s)} an iteration",
                "hoverinfo": "text",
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
