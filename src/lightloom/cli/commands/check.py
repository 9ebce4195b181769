"""`lightloom check`."""

from pathlib import Path
from typing import Annotated

import typer

from lightloom.base.errors import CheckError
from lightloom.cli.options import Json


def command(
    plan: Annotated[Path, typer.Argument(help="A file from `plan --out`.")], as_json: Json = False
) -> None:
    """Check a plan file, with code that shares nothing with the planner."""
    from lightloom.base.units import format_time
    from lightloom.planning.verdict import check
    from lightloom.report.terminal import print_blocks, print_json

    try:
        verdict = check(plan)
    except CheckError as error:
        if as_json:
            print_json({"passed": False, "problem": str(error)})
        raise
    if as_json:
        print_json(verdict.to_dict())
        return
    chunks = (
        "Every rank ends with the chunks that it is owed."
        if verdict.chunks_replayed
        else "Its steps give bytes only, so no chunks were replayed."
    )
    print_blocks([f"The plan runs in {format_time(verdict.time_s)}, as it claims. {chunks}"])
