"""The decorators that compile a loop with Numba, and keep the machine code in the cache.

Three speed-ups have no public form in Numba: kernels without reference counts, callees without machine code
of their own, and loading without the compiler's tables. Each is used only where this Numba still has it.
"""

import hashlib
import inspect
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import is_jitted

from lightloom.base.cache import cache_folder, read_entry, write_entry
from lightloom.base.callees import link_into_callers
from lightloom.base.progress import notice

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` without the GIL, cached for as long as its sources stay the same."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    link_into_callers(compiled)
    return _cached(compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array. Inlined and without reference counts, its tuples cost nothing."""
    compiled: Any = kernel(function)
    with suppress(AttributeError):
        compiled.targetoptions["forceinline"] = True
        if hasattr(compiled.targetdescr.options, "_nrt"):
            compiled.targetoptions["_nrt"] = False
    return compiled


def entry_kernel(function: Function) -> Function:
    """A lean kernel that loads from the cache without the compiler's tables: 0.3 s and 50 MiB less."""
    compiled: Any = lean_kernel(function)
    with suppress(AttributeError):
        quick, usual = compiled._cache._load_overload, compiled._cache.load_overload

        def load(*arguments: Any, **keywords: Any) -> Any:
            with suppress(Exception):
                return quick(*arguments, **keywords)
            return usual(*arguments, **keywords)

        compiled._cache.load_overload = load
    return compiled


class Locator:
    """Tells Numba where a kernel is kept: by its sources alone, wherever Lightloom is installed.

    The methods are those that Numba asks of a class in NUMBA_CACHE_LOCATOR_CLASSES.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        sources = _source_hash(sys.modules[function.__module__])
        self.folder = cache_folder() / "kernels" / sources / function.__qualname__
        self.line = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], _source_file: str) -> "Locator":
        return cls(function)

    def ensure_cache_path(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_source_stamp(self) -> str:
        return self.folder.parent.name

    def get_disambiguator(self) -> str:
        return str(self.line)


def _cached(compiled: Any) -> Any:
    if not _can_keep(cache_folder() / "kernels"):
        return compiled
    outer = getattr(numba.config, "CACHE_LOCATOR_CLASSES", "")
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{Locator.__name__}"
    # Should Numba change what it asks of a locator, the kernel still runs, uncached.
    with suppress(AttributeError, TypeError, RuntimeError, OSError):
        compiled.enable_caching()
        compiled.compile = partial(_load_or_compile, compiled, compiled.compile, Locator(compiled.py_func))
    numba.config.CACHE_LOCATOR_CLASSES = outer
    return compiled


@cache
def _can_keep(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


def _load_or_compile(compiled: Any, compile: Callable[[Any], Any], place: Locator, signature: Any) -> Any:
    """Numba trusts its files, and would run damaged machine code. So each ends in a checksum."""
    known = len(compiled.overloads)
    if not known and _unchecked(place.folder):
        shutil.rmtree(place.folder, ignore_errors=True)
    try:
        result = compile(signature)
    except OSError:  # it was compiled, but could not be saved
        return compile(signature)
    if len(compiled.overloads) > known and compiled.stats.cache_misses:
        with suppress(OSError):
            for path in _unchecked(place.folder):
                write_entry(path, path.read_bytes())
    return result


def _unchecked(folder: Path) -> list[Path]:
    """Numba's files that do not end in their checksum: just written, or damaged."""
    return [path for path in folder.glob("*.nb[ic]") if read_entry(path) is None]


@cache
def _source_hash(module: ModuleType) -> str:
    """Numba misses edits in other files, so this covers the kernels, constants and records imported."""
    parts = [numba.__version__, module.__name__, Path(inspect.getfile(module)).read_text("utf-8")]
    for name, value in sorted(vars(module).items()):
        if is_jitted(value) and value.py_func.__module__ != module.__name__:
            parts.append(_source_hash(sys.modules[value.py_func.__module__]))
        elif isinstance(value, int | float) or isinstance(value := getattr(value, "_fields", None), tuple):
            parts.append(f"{name}={value}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    began_s: float | None = None

    def on_start(self, _: object) -> None:
        self.began_s = self.began_s or time.monotonic()
        how_often = (
            "This happens on first use only."
            if _can_keep(cache_folder() / "kernels")
            else f"To do it only once, set LIGHTLOOM_CACHE to a folder: {cache_folder()} cannot be written."
        )
        notice(f"Compiling kernels. {how_often}", time.monotonic() - self.began_s)

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
