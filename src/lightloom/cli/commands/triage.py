from pathlib import Path
from typing import Annotated

import typer

from lightloom.cli.options import Json, Report


def command(
    files: Annotated[
        list[Path],
        typer.Argument(help="Files or folders: ethtool, mlxlink, SONiC, syslog, Prometheus, LLDP or CSV."),
    ],
    budget: Annotated[
        float | None,
        typer.Option(help="How many modules to act on, or the amount to spend if they have costs."),
    ] = None,
    horizon: Annotated[
        str | None, typer.Option(help="How far ahead to look. Default: twice the history, but 7 to 180 days.")
    ] = None,
    first: Annotated[
        str | None, typer.Option(help="Use only this much of the history, such as 1500h.")
    ] = None,
    bias_limit: Annotated[float, typer.Option(help="The rise in bias that is a failure; 0.1 is 10%.")] = 0.1,
    power_limit_db: Annotated[float, typer.Option(help="The fall in light that is a failure.")] = 3.0,
    ber_limit: Annotated[float, typer.Option(help="The pre-FEC BER that is a failure.")] = 2.4e-4,
    fit: Annotated[float, typer.Option(help="A laser's failures in 10^9 hours, at 55 C.")] = 100.0,
    top: Annotated[int, typer.Option(min=1, help="Modules to show in the table.")] = 20,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Rank optical modules by risk, say why, and spend a budget on them."""
    from lightloom.control.triage.api import triage
    from lightloom.report.operations.triage import triage_blocks, triage_json
    from lightloom.report.terminal import print_blocks

    result = triage(
        files,
        budget=budget,
        horizon=horizon,
        first=first,
        bias_limit=bias_limit,
        power_limit_db=power_limit_db,
        ber_limit=ber_limit,
        fit=fit,
    )
    if report:
        from lightloom.report.html import write_html
        from lightloom.report.operations.pages import triage_page

        write_html(report, "Optics triage", triage_page(result))
    if as_json:
        print(triage_json(result))
    else:
        print_blocks(triage_blocks(result, top))
