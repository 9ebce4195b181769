"""`lightloom plan`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lightloom.base.outputs import PLAN, write_output
from lightloom.cli.options import Json, Report, output
from lightloom.cli.shared import with_options
from lightloom.options.planning import PlanOptions

_Seed = Annotated[int, Option(hidden=True)]  # Planning draws nothing at random, but scripts pass it to all.


@with_options(PlanOptions)
def command(
    out: Annotated[
        Path | None,
        output(PLAN, "Write the plan file. --json then prints only its summary."),
    ] = None,
    report: Report = None,
    as_json: Json = False,
    seed: _Seed = 0,
    **options: Any,
) -> None:
    """Choose when and how the circuits change during one collective."""
    from lightloom.planning.api import plan
    from lightloom.report.collectives.plan import plan_blocks, plan_page
    from lightloom.report.terminal import print_blocks, print_json

    found = plan(**options)
    if out:
        write_output(out, json.dumps(found.to_dict()), PLAN)
    if report:
        from lightloom.report.html import write_html

        write_html(report, "Circuit plan", plan_page(found))
    if not as_json:
        print_blocks(plan_blocks(found))
    elif out:
        print_json(found.summary())
    else:
        print(json.dumps(found.to_dict()))
