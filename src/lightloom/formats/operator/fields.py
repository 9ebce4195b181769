"""The two shapes of command output: `name : value` lines, and columns under a row of dashes."""

import re
from collections.abc import Iterator

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.names import words
from lightloom.formats.tables.cells import is_missing

_DASHES = re.compile(r" *-{2,}(?: +-{2,})+ *")
_GAP = re.compile(r" {2,}|\t")
_IDENTITY = {
    "vendor pn": "part",
    "vendor part number": "part",
    "vendor sn": "serial",
    "vendor serial number": "serial",
}


def fields(text: str) -> Iterator[tuple[str, str]]:
    for line in text.splitlines():
        name, colon, value = line.partition(":")
        if colon:
            yield name.strip(), value.strip()


def table_rows(text: str) -> Iterator[dict[str, str]]:
    """Each row of each table, by its headings in lower-case words."""
    lines = text.splitlines()
    headings: list[str] = []
    edges: list[int] = []
    for above, line in zip(["", *lines], lines, strict=False):
        if _DASHES.fullmatch(line):
            edges = [0, *(run.end() + 1 for run in re.finditer("-+", line))][:-1]
            headings = [words(cell) for cell in _cells(above, edges)]
        elif headings and line.strip():
            yield dict(zip(headings, _cells(line, edges), strict=True))


def _cells(line: str, edges: list[int]) -> list[str]:
    """By the gaps, which survive pasting, or else by the dashes, which show where a cell is empty."""
    for cells in (_GAP.split(line.strip()), line.split()):
        if len(cells) == len(edges):
            return cells
    return [line[start:end].strip() for start, end in zip(edges, [*edges[1:], None], strict=True)]


def note_identity(capture: Capture, module: str, time_s: float, name: str, value: str) -> None:
    fact = _IDENTITY.get(" ".join(name.lower().split()))
    if fact and not is_missing(value):
        capture.describe(module, time_s, **{fact: value})
