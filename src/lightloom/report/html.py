"""Blocks as one HTML page that opens offline."""

import json
from collections.abc import Iterable, Iterator
from html import escape
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightloom.base.files import PathLike
from lightloom.base.outputs import REPORT, write_output
from lightloom.report.colours import SERIES
from lightloom.report.document import Answer, Block, Cards, Chart, Folded, Heading, Table
from lightloom.report.glossary import terms_in
from lightloom.report.provenance import provenance_blocks, quoted_files

# Cells that say only this are marked, so that failures show at a glance.
_TONES = {
    "passed": "good",
    "FAILED": "bad",
    "FAILED (assumed)": "bad",
    "assumed": "doubt",
    "not run": "doubt",
    "unknown": "doubt",
}
_SEARCHED_ROWS = 200


def write_html(path: PathLike, title: str, blocks: Iterable[Block]) -> None:
    """Every page ends with the terms that it uses, and with how it was made."""
    listed = list(blocks)
    terms = terms_in("\n".join(_words(listed)))
    if terms.rows:
        listed += [Heading("Terms"), terms]
    listed += provenance_blocks()
    environment = Environment(
        loader=PackageLoader("lightloom.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    charts = [_figure(block) for block in _unfolded(listed) if isinstance(block, Chart)]
    page = environment.get_template("page.html").render(
        title=title,
        blocks=listed,
        quoted=quoted_files(),
        tones=_TONES,
        charts=charts,
        series=SERIES,
        plotly=_plotly_source() if charts else "",
    )
    write_output(path, page, REPORT)


def _unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from _unfolded(block.blocks) if isinstance(block, Folded) else [block]


def _words(blocks: Iterable[Block]) -> Iterator[str]:
    for block in _unfolded(blocks):
        match block:
            case str(text) | Answer(text) | Heading(text):
                yield text
            case Table(header, rows):
                yield from map(" ".join, (header, *rows[:_SEARCHED_ROWS]))
            case Cards(cards):
                yield from (" ".join((card.title, *card.lines)) for card in cards)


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
