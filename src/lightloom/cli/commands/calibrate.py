"""`lightloom calibrate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightloom.base.errors import CheckError
from lightloom.base.outputs import CALIBRATION, write_output
from lightloom.cli.options import Json, Report, output


def command(
    logs: Annotated[list[Path], Argument(help="Output of nccl-tests, as text or JSON.")],
    algorithm: Annotated[
        str | None, Option(help="The one that ran.  [default: ring; pairwise for all-to-all]")
    ] = None,
    tier: Annotated[
        str | None, Option(help="scale-up or scale-out.  [default: scale-up on one server]")
    ] = None,
    ports: Annotated[int, Option(help="Ports of one GPU on that tier.")] = 1,
    hop: Annotated[str, Option(help="The part of a step's latency that is its hop.")] = "500ns",
    collective: Annotated[str | None, Option(help="For old logs that do not name it.")] = None,
    ranks: Annotated[int | None, Option(help="For logs without their whole list of ranks.")] = None,
    servers: Annotated[int | None, Option(help="For logs without their whole list of ranks.")] = None,
    out: Annotated[
        Path | None, output(CALIBRATION, "Write the file that `plan --calibration` reads.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit startup and bandwidth to nccl-tests logs."""
    from lightloom.planning.calibration.fit import calibrate
    from lightloom.report.collectives.calibrate import calibration_blocks
    from lightloom.report.terminal import print_blocks, print_json

    found = calibrate(
        logs,
        algorithm=algorithm,
        tier=tier,
        ports=ports,
        hop=hop,
        collective=collective,
        ranks=ranks,
        servers=servers,
    )
    if out and found.fits:
        write_output(out, json.dumps(found.to_dict(), indent=2), CALIBRATION)
    if report and found.fits:
        from lightloom.report.html import write_html

        write_html(report, "Calibration", calibration_blocks(found, charts=True))
    if as_json:
        print_json(found.to_dict())
    else:
        print_blocks(calibration_blocks(found))
    if not found.fits:
        raise CheckError(
            f"{logs[0]}: every test failed or is too short, so nothing was fitted. Run it again."
        )
