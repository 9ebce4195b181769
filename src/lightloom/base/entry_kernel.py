"""Kernels that a short command waits for."""

from typing import Any, cast

from lightloom.base.kernel import Function
from lightloom.base.lean_kernel import lean_kernel


def entry_kernel(function: Function) -> Function:
    """A lean kernel that loads from the cache without the compiler's tables: 0.3 s and 50 MiB less."""
    compiled = lean_kernel(function)
    cache = cast(Any, compiled)._cache
    cache.load_overload = getattr(cache, "_load_overload", cache.load_overload)
    return compiled
