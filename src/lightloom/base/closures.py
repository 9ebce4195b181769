"""Sending a closure to another process, which pickle cannot do by itself."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import cloudpickle


@dataclass(frozen=True)
class Portable:
    """Pickled, it comes back as the function itself."""

    function: Callable[..., Any] | None

    def __reduce__(self) -> tuple[Any, ...]:
        _Pickler(stream := io.BytesIO()).dump(self.function)
        return pickle.loads, (stream.getvalue(),)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A local function behind `functools.cache` has no name to be found by. It travels uncached."""
        if hasattr(value, "cache_info") and "<locals>" in value.__qualname__:
            return cache, (value.__wrapped__,)
        return super().reducer_override(value)
