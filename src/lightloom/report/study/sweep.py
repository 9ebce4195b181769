"""A sweep, for people and for spreadsheets."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.extras import require_extra
from lightloom.base.files import PathLike
from lightloom.base.outputs import SWEEP_TABLE, write_output
from lightloom.base.units import format_time
from lightloom.report.document import Block, Chart, Heading, Table
from lightloom.study.sweep.api import Point, Sweep
from lightloom.study.sweep.grid import POLICY, shown

_TERMINAL_ROWS, _PAGE_ROWS = 16, 2000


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
    yield Heading(
        f"{len(sweep.front):,} of {len(sweep.points):,} designs are on the Pareto front (simulated)"
    )
    policy = "" if POLICY in ran[0].settings else " Faults are met by the reactive policy."
    yield f"No design beats one marked * in speed, cost of a token, network cost and power.{policy}"
    if any(point.tie for point in sweep.front):
        yield "Those marked *= tie with another: the difference is within the simulation's noise or 0.5%."
    ranked = sorted(ran, key=lambda point: (not point.pareto, not point.buildable, -point.speed))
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
    yield Heading("Speed against cost and power")
    yield "Blue designs are on the Pareto front of speed, costs and power. Hover over one for its settings."
    yield _scatter(sweep, "network_cost_usd", "Network cost, million USD")
    yield _scatter(sweep, "power_w", "Power of servers and network, MW")
    yield from sweep_blocks(sweep, _PAGE_ROWS)


def _table(points: Sequence[Point]) -> Table:
    keys = list(points[0].settings)
    rows = [
        [
            "*" + "=" * point.tie if point.pareto else "" if point.buildable else "!",
            *map(shown, point.settings.values()),
            f"{point.speed:,.0f}" if point.tokens_per_s else f"{point.speed:.4g}",
            format_time(point.iteration_s or 0),
            f"{point.goodput:.1%}",
            f"{(point.network_cost_usd or 0) / 1e6:,.2f}",
            f"{(point.power_w or 0) / 1e6:,.3f}",
            f"{usd:.4g}" if (usd := point.usd_per_million_tokens or point.usd_per_iteration) else "",
        ]
        for point in points
    ]
    header = ["", *keys, _speed_name(points), "Iteration", "Goodput", "Network M$", "MW"]
    header.append("$/M tokens" if any(point.tokens_per_s for point in points) else "$/iteration")
    return Table(header, rows, range(len(keys) + 1, len(header)))


def _scatter(sweep: Sweep, figure: str, title: str) -> Chart:
    ran = [point for point in sweep.points if point.iteration_s]
    kinds = {
        "Beaten": ([p for p in ran if p.buildable and not p.pareto], {"color": "#8a94a6", "size": 8}),
        "Cannot be built": (
            [p for p in ran if not p.buildable],
            {"color": "#d62839", "symbol": "x", "size": 8},
        ),
        "Pareto front": (sweep.front, {"color": "#2563c9", "size": 12}),
    }
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": [getattr(point, figure) / 1e6 for point in points],
            "y": [point.speed for point in points],
            "marker": marker,
            "hovertext": [_label(point, "\n") for point in points],
            "hoverinfo": "text",
        }
        for name, (points, marker) in kinds.items()
        if points
    ]
    return Chart(
        traces, {"xaxis": {"title": {"text": title}}, "yaxis": {"title": {"text": _speed_name(ran)}}}
    )


def _speed_name(points: Sequence[Point]) -> str:
    return "Tokens/s" if any(point.tokens_per_s for point in points) else "Iterations/s"


def _label(point: Point, separator: str = ", ") -> str:
    return separator.join(f"{key} = {shown(value)}" for key, value in point.settings.items())


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would take for a formula stays text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
