"""Fits of nccl-tests logs, as tables and charts."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from lightloom.base.units import format_count, format_rate, format_size, format_time
from lightloom.model.calibration import Calibrations, Fit
from lightloom.report.colours import colour
from lightloom.report.document import Answer, Block, Chart, Heading, Table


def calibration_blocks(found: Calibrations, charts: bool = False) -> Iterator[Block]:
    yield from [_answer(found)] if charts else ()
    for log, group in groupby(found.fits, key=lambda fit: fit.where.rsplit(", line ", 1)[0]):
        fits = list(group)
        yield Heading(log)
        yield "Measured, for the whole collective. Error is the line's, the median over the sizes."
        yield _measured(fits)
        if any(fit.calibration for fit in fits):
            yield "Converted for planning, for one step and one port."
            yield _converted(fits)
        yield from (f"{fit.collective} is not converted: {_why(fit)}." for fit in fits if not fit.calibration)
        yield from _remarks(fits)
        if charts:
            yield _chart(fits)
    for failure in found.failures:
        yield f"{failure.where} ({failure.collective or 'unnamed'}): {failure.reason}"
    if len({fit.where.rsplit(", line ", 1)[0] for fit in found.fits if fit.servers == 2}) > 2:
        yield "These are tests of pairs of hosts. To find a slow host or link, run `lightloom diagnose`."


def _answer(found: Calibrations) -> Answer:
    best = max(found.fits, key=lambda fit: fit.busbw_bytes_per_s)
    said = (
        f"{format_count(len(found.fits), 'test')} fitted. The fastest is {best.collective} on {best.ranks:,} "
        f"ranks: {best.busbw_bytes_per_s / 1e9:,.1f} GB/s on the bus, after {format_time(best.latency_s)}."
    )
    if found.failures:
        return Answer(f"{said} {len(found.failures):,} more could not be used.", "doubt")
    return Answer(said)


def _remarks(fits: Sequence[Fit]) -> Iterator[str]:
    for fit in fits:
        if not (values := fit.calibration):
            continue
        if not fit.straight:
            yield (
                f"{fit.collective} fits no straight line. `plan` follows the measured times, and a "
                "cluster file takes the line of the largest sizes."
            )
        if values.call_s:
            yield f"{fit.collective}: by the other logs, {format_time(values.call_s)} is paid once a call."
        if values.message_s:
            yield f"{fit.collective}: by the all-to-all, a message costs {format_time(values.message_s)}."


def _why(fit: Fit) -> str:
    unknown = "the log does not show its servers; give --servers"
    return fit.problem or (
        unknown if fit.servers is None else "the planner has no such collective at this scale"
    )


def _measured(fits: Sequence[Fit]) -> Table:
    rows = [
        [
            fit.collective,
            str(fit.ranks),
            f"{format_size(fit.sizes_bytes[0])} to {format_size(fit.sizes_bytes[-1])}",
            format_time(fit.latency_s),
            f"{fit.busbw_bytes_per_s / 1e9:.1f}",
            "no fit" if fit.problem else f"{fit.median_error:.1%}",
            f"{fit.worst_error:.0%}",
        ]
        for fit in fits
    ]
    header = ["Collective", "Ranks", "Sizes", "Latency", "Bus GB/s", "Error", "Worst"]
    return Table(header, rows, numeric=(1, 3, 4, 5, 6))


def _converted(fits: Sequence[Fit]) -> Table:
    rows = [
        [
            f"{c.collective} {c.algorithm}",
            c.tier,
            f"{c.nodes} × {c.ports}",
            format_rate(c.bytes_per_s),
            format_time(c.startup_s),
            format_time(c.hop_s),
        ]
        for fit in fits
        if (c := fit.calibration)
    ]
    return Table(
        ["Algorithm", "Tier", "Nodes × ports", "Bandwidth", "Startup", "Hop"], rows, numeric=(2, 3, 4, 5)
    )


def _chart(fits: Sequence[Fit]) -> Chart:
    traces: list[dict[str, Any]] = []
    for index, fit in enumerate(fits):
        sizes, fill = fit.sizes_bytes, {"color": colour(index)}
        bus_gigabytes = [size * fit.busbw_bytes_per_s / fit.algbw_bytes_per_s / 1e9 for size in sizes]
        series = {"x": sizes, "legendgroup": str(index), "name": fit.collective}
        series["text"] = list(map(format_size, sizes))
        series["hovertemplate"] = "%{fullData.name}, %{text}: %{y:.4g} GB/s<extra></extra>"
        measured = [moved / time_s for moved, time_s in zip(bus_gigabytes, fit.times_s, strict=True)]
        fitted = [moved / fit.time_s(size) for moved, size in zip(bus_gigabytes, sizes, strict=True)]
        traces.append(series | {"y": measured, "mode": "markers", "marker": fill})
        traces.append(series | {"y": fitted, "mode": "lines", "line": fill, "showlegend": False})
    ticks = [16**power for power in range(11)]
    layout = {
        "title": {"text": "Measured (dots) and fitted (lines)"},
        "xaxis": {
            "title": {"text": "Size"},
            "type": "log",
            "tickvals": ticks,
            "ticktext": list(map(format_size, ticks)),
        },
        "yaxis": {"title": {"text": "Bus bandwidth (GB/s)"}, "rangemode": "tozero"},
    }
    return Chart(traces, layout)
