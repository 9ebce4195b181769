"""Blocks as one HTML page that opens offline."""

import json
from collections.abc import Iterable
from html import escape
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightloom.base.files import PathLike
from lightloom.base.outputs import REPORT, write_output
from lightloom.report.document import Block, Chart, Heading


def write_html(path: PathLike, title: str, blocks: Iterable[Block]) -> None:
    listed = list(blocks)
    environment = Environment(
        loader=PackageLoader("lightloom.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    charts = [_figure(block) for block in listed if isinstance(block, Chart)]
    page = environment.get_template("page.html").render(
        title=title,
        blocks=[(type(block).__name__, block) for block in listed],
        headings=[block.text for block in listed if isinstance(block, Heading)],
        charts=charts,
        plotly=_plotly_source() if charts else "",
    )
    write_output(path, page, REPORT)


def _plotly_source() -> str:
    return (resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _figure(chart: Chart) -> Any:
    """The chart as plain JSON values, with gaps where numbers are not finite."""
    text = json.dumps({"data": list(chart.traces), "layout": chart.layout}, default=lambda a: a.tolist())
    return _as_text(json.loads(text, parse_constant=lambda _: None))


def _as_text(value: Any, key: str = "") -> Any:
    """Plotly reads tags in labels, so they are escaped. Templates are our own, and keep theirs."""
    if isinstance(value, dict):
        return {name: _as_text(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item, key) for item in value]
    if isinstance(value, str) and key not in ("hovertemplate", "texttemplate"):
        return escape(value, quote=False).replace("\n", "<br>")
    return value
