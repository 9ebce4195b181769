"""Options that mean the same in every command."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from lightloom.base.errors import InputError


def writable(path: Path | None) -> Path | None:
    """The callback of an option that names a file to write, so that a bad path costs no work."""
    from lightloom.base.files import check_writable

    if path:
        check_writable(path)
    return path


def _report(path: Path | None) -> Path | None:
    """Taken for a flag, `--report` would swallow the input's name and overwrite it."""
    if writable(path) and path and path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report: would overwrite {path}. Give a name that ends in .html.")
    return path


def default_report(path: Path) -> Path | None:
    """A report that nobody asked for does not stop the work."""
    try:
        return writable(path)
    except InputError:
        warnings.warn(f"{path} cannot be written here. For a report, give --report FILE.", stacklevel=2)
        return None


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, in SI units.")]
Seed = Annotated[int, typer.Option(min=0, help="The same inputs and seed give the same result.")]
Report = Annotated[
    Path | None, typer.Option(callback=_report, help="Write an HTML report that opens offline.")
]
