"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, in SI units.")]
Seed = Annotated[int, typer.Option(min=0, help="The same inputs and seed give the same result.")]
Report = Annotated[Path | None, typer.Option(help="Write an HTML report that opens offline.")]
