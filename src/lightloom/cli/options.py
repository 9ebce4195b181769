"""Options that mean the same in every command."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from lightloom.base.errors import InputError
from lightloom.base.outputs import REPORT, FileKind, batch
from lightloom.base.provenance import invocation


@dataclass(frozen=True)
class Claim:
    """The callback of an option that names an output, so that a bad path costs no work."""

    kind: FileKind
    names: str | None  # for a folder, the glob of the files that are written there

    def __call__(self, context: typer.Context, option: typer.CallbackParam, path: Path | None) -> Path | None:
        if self.kind is REPORT:
            given = invocation()
            given.options, given.writes_page = context.params, path is not None
            given.flags = {str(each.name): each.opts[0] for each in context.command.params}
        with batch() as files:
            if path and self.names:
                files.claim_folder(path, self.kind, self.names, option.opts[0])
            elif path:
                files.claim(path, self.kind, option.opts[0])
        return path


def output(kind: FileKind, help: str, *, folder_of: str | None = None) -> Any:
    """An option that names a file to write, or a folder of files whose names match the glob `folder_of`."""
    return typer.Option(callback=Claim(kind, folder_of), help=help, metavar="FOLDER" if folder_of else "FILE")


def default_report(path: Path) -> Path | None:
    """A report that nobody asked for does not stop the work."""
    try:
        with batch() as files:
            files.claim(path, REPORT)
    except InputError:
        warnings.warn(f"{path} cannot be written here. For a report, give --report FILE.", stacklevel=2)
        return None
    invocation().writes_page = True
    return path


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, in SI units.")]
Seed = Annotated[int, typer.Option(min=0, help="The same inputs and seed give the same result.")]
Report = Annotated[Path | None, output(REPORT, "Write an HTML report that opens offline.")]
