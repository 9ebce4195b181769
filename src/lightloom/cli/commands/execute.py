"""`lightloom execute`."""

from typing import Any

from lightloom.base.errors import CheckError
from lightloom.cli.options import Json
from lightloom.cli.shared import with_options
from lightloom.options.execute import ExecuteOptions


@with_options(ExecuteOptions)
def command(as_json: Json = False, **options: Any) -> None:
    """Run a plan on real processes while the circuits change, and check the result."""
    from lightloom.report.collectives.execute import execution_blocks
    from lightloom.report.terminal import print_blocks, print_json
    from lightloom.runtime.execute import execute

    try:
        done = execute(**options)
    except CheckError as error:
        if as_json:
            unknown = dict.fromkeys(("time_s", "planned_s", "reconfigurations"))
            print_json({"correct": False, "problem": str(error), **unknown})
        raise
    if as_json:
        print_json(done.to_dict())
    elif done.correct is not False:
        print_blocks(execution_blocks(done))
    if done.correct is False:
        raise CheckError(done.problem)
