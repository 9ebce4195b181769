"""Signs of life on standard error. Quick work shows nothing."""

import logging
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


def notice(message: str, waited_s: float = 0.0) -> None:
    """Say why the user waits, once: straight away at a terminal, and in a log if the wait proves long."""
    if sys.stderr.isatty() or waited_s > 5:
        _say(message)


@cache
def _say(message: str) -> None:
    with tqdm.external_write_mode(sys.stderr):
        logging.getLogger("lightloom").warning(message)
