from pathlib import Path
from typing import Annotated

import typer

from lightloom.cli.options import Json, Report, Seed, default_report

DEFAULT_REPORT = Path("lightloom-report.html")


def command(
    cluster: Annotated[
        str | None,
        typer.Argument(
            help="A cluster file, or an example: llama-70b-mems (default), mixtral, deepseek-v3, stress."
        ),
    ] = None,
    report: Report = None,
    no_report: Annotated[bool, typer.Option("--no-report", help=f"Do not write {DEFAULT_REPORT}.")] = False,
    mechanisms: Annotated[
        bool, typer.Option("--mechanisms", help="Also show what each part of predictive control gives.")
    ] = False,
    defaults: Annotated[
        bool, typer.Option("--defaults", help="List every default that was assumed, with its source.")
    ] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Time a training job on a fabric, plan its circuits, and simulate weeks of faults.

    The report goes to lightloom-report.html, or with --json only where --report says.
    """
    from lightloom.report.html import write_html
    from lightloom.report.study.run import report_blocks, summary_blocks, title_of
    from lightloom.report.terminal import print_blocks, print_json
    from lightloom.study.run import run

    path = report or (None if json or no_report else default_report(DEFAULT_REPORT))
    study = run(cluster, seed=seed, mechanisms=mechanisms)
    if path:
        write_html(path, title_of(study), report_blocks(study))
    if json:
        print_json(study.to_dict())
    else:
        print_blocks(summary_blocks(study, defaults=defaults) + ([f"\nReport: {path}"] if path else []))
