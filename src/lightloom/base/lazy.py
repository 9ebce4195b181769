"""Names that a package imports on first use."""

from collections.abc import Callable, Collection
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_imports(
    source: str, unlisted: Collection[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package, for each `from a import b as b` in `source`."""

    @cache
    def homes() -> dict[str, str]:
        import ast

        imports = (
            node
            for node in ast.walk(ast.parse(Path(source).read_bytes()))
            if isinstance(node, ast.ImportFrom)
        )
        return {alias.name: str(node.module) for node in imports for alias in node.names if alias.asname}

    def listed() -> list[str]:
        return [name for name in homes() if name not in unlisted]

    def load(name: str) -> Any:
        if name == "__all__":
            return listed()
        if name not in homes():
            raise AttributeError(f"module {Path(source).parent.name!r} has no attribute {name!r}")
        return getattr(import_module(homes()[name]), name)

    return load, listed
