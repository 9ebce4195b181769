"""`lightloom simulate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lightloom.base.errors import CheckError
from lightloom.base.outputs import TIMELINE
from lightloom.cli.options import Json, Report, output
from lightloom.cli.shared import with_options
from lightloom.options.simulate import SimulateOptions


@with_options(SimulateOptions)
def command(
    event: Annotated[
        list[str] | None, Option(help="Such as '2ms down leaf0-spine1'. Repeat it for more.")
    ] = None,
    events: Annotated[Path | None, Option(help="A table of time, action, link and value.")] = None,
    trace: Annotated[Path | None, output(TIMELINE, "Write a trace that Perfetto opens.")] = None,
    report: Report = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Play a plan, a collective or a training iteration, flow by flow."""
    from lightloom.report.simulation.text import simulation_blocks, timeout_message
    from lightloom.report.terminal import print_blocks, print_json
    from lightloom.study.simulate.api import simulate

    found = simulate(
        **options, events=[*([events] if events else []), *(event or [])], timeline=bool(report or trace)
    )
    if report:
        from lightloom.report.html import write_html
        from lightloom.report.simulation.page import simulation_page

        write_html(report, f"{found.engine.capitalize()} simulation", simulation_page(found))
    if trace:
        from lightloom.report.simulation.trace import simulation_trace

        simulation_trace(found).write(trace)
    if as_json:
        print_json(found.to_dict())
    else:
        print_blocks(simulation_blocks(found))
    if not found.completed:
        raise CheckError(timeout_message(found))
