"""Signs of life on standard error. Quick work shows nothing."""

import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Yield `items` behind a bar that appears once the work proves slow."""
    # A log file keeps every redraw, so it gets few.
    pace: dict[str, Any] = {"delay": 1.5} if sys.stderr.isatty() else {"delay": 10, "mininterval": 10}
    return tqdm(items, desc=label, total=total, leave=False, **pace)


@cache
def notice(message: str) -> None:
    """Tell a person at a terminal, once."""
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)
