"""What a report says, apart from how it is shown. All strings are plain text, never markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # columns aligned to the right


@dataclass(frozen=True)
class Chart:
    """Plotly traces and layout, as plain dictionaries. The terminal leaves charts out."""

    traces: Sequence[dict[str, Any]]
    layout: dict[str, Any]


@dataclass(frozen=True)
class Heading:
    text: str


Block = str | Heading | Table | Chart


def obstacle_lines(obstacles: Sequence[str]) -> list[str]:
    """These come before any figure, which would otherwise be taken at face value."""
    lines = [f"Cannot be built: {obstacle}" for obstacle in obstacles]
    return [*lines, "The figures below are what it would give if it could.\n"] if lines else []
