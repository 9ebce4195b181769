"""`lightloom diagnose`."""

from pathlib import Path
from typing import Annotated

import typer

from lightloom.cli.options import Json, Report


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="Files or folders: job logs, flight-recorder dumps, nccl-tests, counters, cabling."
        ),
    ],
    ranks: Annotated[int | None, typer.Option(help="The job's size, if the files do not say it.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Suspects and tests to show in the terminal.")] = 10,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Name the rank, host, NIC, link or switch behind a hung or slow job."""
    from lightloom.diagnosis.api import diagnose
    from lightloom.report.operations.diagnose import diagnosis_blocks
    from lightloom.report.terminal import print_blocks, print_json

    found = diagnose(paths, ranks=ranks)
    if report:
        from lightloom.report.html import write_html
        from lightloom.report.operations.pages import diagnosis_page

        write_html(report, "Diagnosis", diagnosis_page(found))
    if as_json:
        print_json(found.to_dict())
    else:
        print_blocks(diagnosis_blocks(found, top))
