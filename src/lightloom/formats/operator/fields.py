"""The two shapes of command output: `name : value` lines, and columns under a row of dashes."""

import math
import re
from collections.abc import Iterable, Iterator

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.names import Meaning, meaning, quantity, record, words
from lightloom.formats.tables.cells import is_missing
from lightloom.model.fleet.port import RaisedFlag, Trouble
from lightloom.model.fleet.telemetry import LANE_CHANNELS, PORT_CHANNELS

_DASHES = re.compile(r" *-{2,}(?: +-{2,})+ *")
_GAP = re.compile(r" {2,}|\t")
_RAISED, _LOWERED = {"on", "yes", "true", "1", "low", "high"}, {"off", "no", "false", "0", "none"}
_NUMBERS = {*LANE_CHANNELS, *PORT_CHANNELS, "link_changes", "counted"}
_SPEED = re.compile(r"(?:a-)?(\d+(?:\.\d+)?) ?([GM]?)(?:b(?:ps|/s)?)?", re.IGNORECASE)


def fields(text: str) -> Iterator[tuple[str, str]]:
    for line in text.splitlines():
        name, colon, value = line.partition(":")
        if colon:
            yield name.strip(), value.strip()


def blocks(opening: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match of `opening`, with the text from there to the next."""
    matches = list(opening.finditer(text))
    for match, end in zip(matches, [*(later.start() for later in matches[1:]), None], strict=False):
        yield match, text[match.start() : end]


def tables(text: str) -> Iterator[tuple[list[str], list[dict[str, str]]]]:
    """Each table's headings, in lower-case words, and its rows by them."""
    lines = text.splitlines()
    rules = [place for place, line in enumerate(lines) if place and _DASHES.fullmatch(line)]
    for rule, end in zip(rules, [*(later - 1 for later in rules[1:]), None], strict=False):
        edges = [0, *(run.end() + 1 for run in re.finditer("-+", lines[rule]))][:-1]
        headings = [words(cell) for cell in _cells(lines[rule - 1], edges)]
        rows = (_cells(line, edges) for line in lines[rule + 1 : end] if line.strip())
        yield headings, [dict(zip(headings, cells, strict=True)) for cells in rows]


def _cells(line: str, edges: list[int]) -> list[str]:
    """By the gaps, which survive pasting, or else by the dashes, which show where a cell is empty."""
    for cells in (_GAP.split(line.strip()), line.split()):
        if len(cells) == len(edges):
            return cells
    return [line[start:end].strip() for start, end in zip(edges, [*edges[1:], None], strict=True)]


def note_fields(capture: Capture, port: str, time_s: float, named: Iterable[tuple[str, str]]) -> None:
    """Those whose names are known. The others describe a module, as its wavelength does."""
    for name, text in named:
        if what := meaning(name):
            note_text(capture, port, time_s, what, text)


def note_counter(capture: Capture, port: str, time_s: float, name: str, text: str, of: str = "") -> None:
    """`of` is the queue that it counts. An unknown counter might matter, so its name is kept."""
    what = meaning(name)
    if what and what.channel in _NUMBERS:
        note_text(capture, port, time_s, what._replace(lane=of + what.lane), text)
    elif not what or what.channel != "nothing":
        capture.unknown(name)


def note_text(capture: Capture, port: str, time_s: float, what: Meaning, text: str) -> None:
    if what.channel in ("part", "serial"):
        capture.describe(port, time_s, **{what.channel: "" if is_missing(text) else text.strip()})
    elif what.channel == "module state":
        failed = re.search("fault|fail", text, re.IGNORECASE)
        capture.trouble(port, time_s, Trouble.MODULE, f"The module's state is {text}." if failed else "")
    elif what.channel == "flag":
        _note_flags(capture, port, time_s, what.lane, what.unit, text)
    elif what.threshold and text.lower() in _LOWERED and not text.isdecimal():
        capture.flag(port, time_s, ())
    elif what.threshold and text.lower() in _RAISED and not text.isdecimal():
        _note_flags(capture, port, time_s, what.lane, words(f"{what.name} {what.threshold}"), text)
    elif what.channel in _NUMBERS:  # Of "1.5975 mW / 2.03 dBm", the milliwatts have more digits.
        value, unit = quantity(text)
        if math.isnan(value) and re.search(r"\d", text):
            capture.skip(f"{what.name} {text!r:.40}, which is no number")
        record(capture, port, time_s, what, value, unit)


def _note_flags(capture: Capture, port: str, time_s: float, lane: str, name: str, text: str) -> None:
    """The text is one word, or one for each lane, as in `[ Yes, No, No, No ]`."""
    states = re.findall(r"\w+", text.lower())
    lanes = [lane] if len(states) == 1 else [str(number + 1) for number in range(len(states))]
    raised = (RaisedFlag(own, name) for own, state in zip(lanes, states, strict=True) if state in _RAISED)
    capture.flag(port, time_s, raised)


def bytes_per_s(text: str) -> float | None:
    """Of `400G`, `a-10G`, `10 Gb/s` or `1000`, which is in Mb/s."""
    match = _SPEED.fullmatch(text.strip())
    return float(match[1]) * (1e9 if match[2] in ("G", "g") else 1e6) / 8 if match else None
