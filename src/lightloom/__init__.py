"""Plan, simulate and protect optical fabrics for AI training."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `lightloom --help` does not wait for Numba.
_HOMES = {
    "CheckError": "lightloom.base.errors",
    "InputError": "lightloom.base.errors",
    "plan": "lightloom.planning.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lightloom' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
