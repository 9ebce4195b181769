"""`lightloom calibrate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from lightloom.base.errors import CheckError
from lightloom.base.outputs import CALIBRATION, write_output
from lightloom.cli.options import Json, Report, output
from lightloom.cli.shared import with_options
from lightloom.options.planning import CalibrateOptions


@with_options(CalibrateOptions)
def command(
    out: Annotated[
        Path | None, output(CALIBRATION, "Write the file that `plan --calibration` reads.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Fit startup and bandwidth to nccl-tests logs."""
    from lightloom.planning.calibration.fit import calibrate
    from lightloom.report.collectives.calibrate import calibration_blocks
    from lightloom.report.terminal import print_blocks, print_json

    found = calibrate(**options)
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
            f"{options['logs'][0]}: every test failed or is too short, so nothing was fitted. Run it again."
        )
