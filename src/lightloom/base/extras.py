"""The refusal for a feature whose optional packages are not installed."""

from importlib.util import find_spec

from lightloom.base.errors import InputError


def require_extra(feature: str, extra: str, *modules: str) -> None:
    missing = [module for module in modules if not find_spec(module)]
    if missing:
        raise InputError(
            f"{feature} needs {' and '.join(missing)}, from the '{extra}' extra. "
            f'Install it with: pip install ".[{extra}]" in a clone of Lightloom.'
        )
