"""What a report says, apart from how it is shown. All strings are plain text, never markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Tone = Literal["good", "bad", "doubt", "plain"]


@dataclass(frozen=True)
class Answer:
    """The verdict, which comes first."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # columns aligned to the right


# The terminal leaves out the blocks below.


@dataclass(frozen=True)
class Chart:
    """Plotly traces and layout, as plain dictionaries. Each trace words its own hover, with units."""

    traces: Sequence[dict[str, Any]]
    layout: dict[str, Any]


class Shape(NamedTuple):
    tag: Literal["rect", "circle", "path", "text"]  # of SVG
    attributes: Mapping[str, str | float]
    text: str = ""  # shown on hover, unless the shape is text itself


class Drawing(NamedTuple):
    width: float
    height: float
    shapes: Sequence[Shape]


class Card(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    drawing: Drawing | None = None
    tone: Tone = "plain"
    badge: str = ""


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]
    size: Literal["small", "medium", "wide"] = "wide"
    legend: Sequence[tuple[str, str]] = ()  # (colour, meaning)


@dataclass(frozen=True)
class Folded:
    """Detail that the reader opens."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Calculator:
    """Prices that the reader can change. `templates/calculator.js` works out the costs from `inputs`."""

    inputs: Mapping[str, Any]


Block = str | Answer | Heading | Table | Chart | Cards | Folded | Calculator


def obstacle_lines(obstacles: Sequence[str]) -> list[str]:
    """These come before any figure, which would otherwise be taken at face value."""
    lines = [f"Cannot be built: {obstacle}" for obstacle in obstacles]
    return [*lines, "The figures below are what it would give if it could.\n"] if lines else []
