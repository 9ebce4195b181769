"""A sweep, for people and for spreadsheets."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.extras import require_extra
from lightloom.base.files import PathLike
from lightloom.base.outputs import SWEEP_TABLE, write_output
from lightloom.base.units import format_time
from lightloom.report.colours import BLUE, GREEN, GREY, RED
from lightloom.report.document import Answer, Block, Chart, Heading, Table
from lightloom.report.study.money import dollars, watts
from lightloom.study.sweep.api import Point, Sweep
from lightloom.study.sweep.grid import POLICY, shown

_TERMINAL_ROWS, _PAGE_ROWS = 16, 2000
_SAME_SPOT, _LABEL_ROOM, _MOST_LABELS = 0.015, 0.07, 30  # the first two as shares of an axis
_MARKERS: dict[str, dict[str, Any]] = {
    "Cannot be built": {"color": RED, "symbol": "x"},
    "Beaten": {"color": GREY},
    "Pareto front": {"color": BLUE},
    "Recommended": {"color": GREEN, "symbol": "diamond"},
}


def check_table_path(path: PathLike) -> None:
    """Refuse before the work, not after it."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{path}: is not a table's name. End it with .csv or .parquet.")
    if suffix == ".parquet":
        require_extra("Parquet output", "parquet", "pyarrow")


def write_table(sweep: Sweep, path: PathLike) -> None:
    """One row a point, as CSV or Parquet by the path's ending."""
    check_table_path(path)
    columns: dict[str, list[Any]] = {}
    for key in sweep.points[0].settings:
        values = [point.settings[key] for point in sweep.points]
        columns[key] = values if all(type(v) in (int, float) for v in values) else list(map(shown, values))
    columns |= {
        name: [getattr(p, name) for p in sweep.points] for name in vars(sweep.points[0]) if name != "settings"
    }
    if Path(path).suffix.lower() == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(columns), data := io.BytesIO())
        write_output(path, data.getvalue(), SWEEP_TABLE)
    else:
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(text := io.StringIO()).writerows(map(_inert, row) for row in rows)
        write_output(path, text.getvalue(), SWEEP_TABLE)


def sweep_blocks(sweep: Sweep, most_rows: int = _TERMINAL_ROWS) -> Iterator[Block]:
    ran = [point for point in sweep.points if point.iteration_s]
    yield _answer(sweep)
    yield f"{len(sweep.front):,} of {len(sweep.points):,} designs are on the Pareto front (simulated)."
    policy = "" if POLICY in ran[0].settings else " Faults are met by the reactive policy."
    yield f"No design beats one marked * in speed, cost of a token, network cost and power.{policy}"
    if any(point.tie for point in sweep.front):
        yield "Those marked *= tie with another: the difference is within the simulation's noise or 0.5%."
    ranked = _ranked(sweep)
    yield _table(ranked[:most_rows])
    if len(ranked) > most_rows:
        yield f"{len(ranked) - most_rows:,} more are in the table (--out)."
    for label, points in (
        ("cannot be built, and are marked !", [point for point in ran if not point.buildable]),
        ("were left out", [point for point in sweep.points if not point.iteration_s]),
    ):
        if points:
            first = points[0]
            yield f"{len(points):,} of the designs {label}. The first ({_label(first)}): {first.note}\n"
    yield Heading("What matters most")
    yield "The range of each figure as one setting changes and the others are held, averaged over the sweep."
    rows = [
        [one.key, *(f"{x:.1%}" for x in (one.speed, one.network_cost, one.power))] for one in sweep.influences
    ]
    yield Table(["Setting", "Speed", "Network cost", "Power"], rows, (1, 2, 3))


def sweep_page(sweep: Sweep) -> Iterator[Block]:
    blocks = sweep_blocks(sweep, _PAGE_ROWS)
    yield next(blocks)
    yield Heading("Speed against cost and power")
    yield (
        "A number is a design's row in the table. Where designs lie on one spot, the best is drawn, and its "
        "hover lists the others."
    )
    yield _scatter(sweep, "network_cost_usd", "Network cost, million USD")
    yield _scatter(sweep, "power_w", "Power of servers and network, MW")
    yield Heading("Every design")
    yield from blocks


def _usd(point: Point) -> float:
    usd = point.usd_per_million_tokens or point.usd_per_iteration
    return math.inf if usd is None else usd


def _ranked(sweep: Sweep) -> list[Point]:
    """The front first, and the cheapest token first within it."""
    ran = (point for point in sweep.points if point.iteration_s)
    return sorted(ran, key=lambda point: (not point.pareto, not point.buildable, _usd(point), -point.speed))


def _answer(sweep: Sweep) -> Answer:
    best = _ranked(sweep)[0]
    if not best.pareto:
        return Answer("None of these designs can be built.", "bad")
    unit, each = ("token", " a million") if best.tokens_per_s else ("iteration", "")
    said = f"Recommended, for the cheapest {unit} (${_usd(best):.4g}{each}): {_label(best)}."
    return Answer(said + " Another ties with it." * best.tie, "doubt" if best.tie else "good")


def _table(points: Sequence[Point]) -> Table:
    keys = list(points[0].settings)
    rows = [
        [
            str(number),
            "*" + "=" * point.tie if point.pareto else "" if point.buildable else "!",
            *map(shown, point.settings.values()),
            f"{point.speed:,.0f}" if point.tokens_per_s else f"{point.speed:.4g}",
            format_time(point.iteration_s or 0),
            f"{point.goodput:.1%}",
            f"{(point.network_cost_usd or 0) / 1e6:,.2f}",
            f"{(point.power_w or 0) / 1e6:,.3f}",
            f"{usd:.4g}" if (usd := point.usd_per_million_tokens or point.usd_per_iteration) else "",
        ]
        for number, point in enumerate(points, 1)
    ]
    header = ["", "", *keys, _speed_name(points), "Iteration", "Goodput", "Network M$", "MW"]
    header.append("$/M tokens" if any(point.tokens_per_s for point in points) else "$/iteration")
    return Table(header, rows, (0, *range(len(keys) + 2, len(header))))


def _scatter(sweep: Sweep, figure: str, title: str) -> Chart:
    ranked = _ranked(sweep)
    xy = np.array([(getattr(point, figure) / 1e6, point.speed) for point in ranked])
    # The axes are fixed, so that nearness on the screen can be told here.
    margin = 0.08 * np.maximum(np.ptp(xy, axis=0), 0.01 * xy.max(axis=0) + 1e-12)
    low, high = xy.min(axis=0) - margin, xy.max(axis=0) + margin * (1, 2)
    spots = _spots((xy - low) / (high - low), _SAME_SPOT)
    labelled = list(_spots((xy - low) / (high - low), _LABEL_ROOM))[:_MOST_LABELS]
    traces = []
    for name, marker in _MARKERS.items():
        if places := [place for place in spots if _kind(ranked[place], place) == name]:
            traces.append(
                {
                    "mode": "markers+text",
                    "name": name,
                    "x": xy[places, 0],
                    "y": xy[places, 1],
                    # Plotly would prefer a smaller marker to the one under the pointer.
                    "marker": marker | {"size": 11},
                    "text": [str(place + 1) * (place in labelled) for place in places],
                    "textposition": "top center",
                    "cliponaxis": False,
                    "hovertext": [_hover(ranked, spots[place]) for place in places],
                    "hoverinfo": "text",
                }
            )
    layout = {
        "xaxis": {"title": {"text": title}, "range": [low[0], high[0]]},
        "yaxis": {"title": {"text": _speed_name(ranked)}, "range": [low[1], high[1]]},
        "showlegend": True,
    }
    return Chart(traces, layout)


def _spots(xy: Floats, room: float) -> dict[int, list[int]]:
    """Each point that no earlier one is near, with itself and the later ones that are near it."""
    spots, free = {}, np.ones(len(xy), bool)
    for place in range(len(xy)):
        if free[place]:
            near = free & (np.abs(xy - xy[place]) < room).all(axis=1)
            spots[place], free = np.flatnonzero(near).tolist(), free & ~near
    return spots


def _kind(point: Point, place: int) -> str:
    if point.pareto:
        return "Pareto front" if place else "Recommended"
    return "Beaten" if point.buildable else "Cannot be built"


def _hover(ranked: Sequence[Point], places: Sequence[int]) -> str:
    first, *others = places
    point = ranked[first]
    lines = [
        f"Design {first + 1}: {_kind(point, first)}",
        _label(point, "\n"),
        f"{point.speed:,.6g} iterations/s" if not point.tokens_per_s else f"{point.speed:,.0f} tokens/s",
        f"Network {dollars(point.network_cost_usd or 0)}, power {watts(point.power_w or 0)}",
    ]
    numbers = ", ".join(str(place + 1) for place in others[:8]) + ", ..." * (len(others) > 8)
    return "\n".join(lines + [f"Also here: {numbers}"] * bool(others))


def _speed_name(points: Sequence[Point]) -> str:
    return "Tokens/s" if any(point.tokens_per_s for point in points) else "Iterations/s"


def _label(point: Point, separator: str = ", ") -> str:
    return separator.join(f"{key} = {shown(value)}" for key, value in point.settings.items())


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would take for a formula stays text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
