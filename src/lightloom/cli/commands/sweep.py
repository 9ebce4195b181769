"""`lightloom sweep`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lightloom.base.outputs import SWEEP_TABLE
from lightloom.cli.options import Json, Report, Seed, default_report, output

DEFAULT_REPORT = Path("lightloom-sweep.html")


def command(
    cluster: Annotated[
        str | None, typer.Argument(help="A cluster file, or an example, as for `run`.")
    ] = None,
    vary: Annotated[
        list[str] | None, Option(help="KEY=A,B for any key of the file, or policy. Repeat it for a grid.")
    ] = None,
    out: Annotated[
        Path | None, output(SWEEP_TABLE, "Write every point to this .csv or .parquet file.")
    ] = None,
    report: Report = None,
    workers: Annotated[int | None, Option(help="Local processes.  [default: one a core]")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask cluster to run on.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compare many designs, and find those that no other beats. An interrupted sweep resumes.

    The report goes to lightloom-sweep.html, or with --json only where --report says.
    """
    from lightloom.report.html import write_html
    from lightloom.report.study.sweep import (
        check_table_path,
        sweep_blocks,
        sweep_page,
        write_table,
    )
    from lightloom.report.terminal import print_blocks, print_json
    from lightloom.study.sweep.api import sweep
    from lightloom.study.sweep.grid import parse_vary

    if out:
        check_table_path(out)
    path = report or (None if as_json else default_report(DEFAULT_REPORT))
    found = sweep(cluster, parse_vary(vary or []), seed=seed, workers=workers, scheduler=scheduler)
    if out:
        write_table(found, out)
    if path:
        write_html(path, "Design sweep", sweep_page(found))
    if as_json:
        print_json(found.to_dict())
    else:
        print_blocks([*sweep_blocks(found), *([f"Report: {path}"] if path else [])])
