"""The decorators that compile a loop with Numba."""

import hashlib
import inspect
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from lightloom.base.files import cache_folder
from lightloom.base.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` without the GIL, cached for as long as its sources stay the same.

    Numba's own cache misses edits to a callee in another file, so the folder is keyed on every
    kernel source that the module imports from.
    """
    folder = cache_folder() / "kernels" / _source_hash(cast(ModuleType, inspect.getmodule(function)))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    outer, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=os.access(folder, os.W_OK), nogil=True, error_model="numpy")(function)
    finally:
        numba.config.CACHE_DIR = outer


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array. Inlined and without reference counts, its tuples cost nothing."""
    compiled = kernel(function)
    cast(Any, compiled).targetoptions.update(_nrt=False, forceinline=True)
    return compiled


def entry_kernel(function: Function) -> Function:
    """A lean kernel that loads from the cache without the compiler's tables: 0.3 s and 50 MiB less."""
    compiled = lean_kernel(function)
    cache = cast(Any, compiled)._cache
    cache.load_overload = getattr(cache, "_load_overload", cache.load_overload)
    return compiled


@cache
def _source_hash(module: ModuleType) -> str:
    imported = {inspect.getmodule(v.py_func) for v in vars(module).values() if numba.extending.is_jitted(v)}
    callees = sorted(_source_hash(other) for other in imported if other and other is not module)
    source = Path(inspect.getfile(module)).read_bytes()
    return hashlib.sha256(source + "".join(callees).encode()).hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    began_s: float | None = None

    def on_start(self, _: object) -> None:
        self.began_s = self.began_s or time.monotonic()
        how_often = (
            "This happens on first use only."
            if os.access(cache_folder() / "kernels", os.W_OK)
            else f"To do it only once, set LIGHTLOOM_CACHE to a folder: {cache_folder()} cannot be written."
        )
        notice(f"Compiling kernels. {how_often}", time.monotonic() - self.began_s)

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
