"""`lightloom design`."""

from pathlib import Path
from typing import Annotated, Any

from lightloom.base.outputs import DESIGN, batch
from lightloom.cli.options import Json, Report, output
from lightloom.cli.shared import with_options
from lightloom.options.design import DesignOptions


@with_options(DesignOptions)
def command(
    out: Annotated[
        Path | None, output(DESIGN, "Write the winner as a cluster file, one for each job.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Find the best fabric and parallel layout together, and say how sure that is."""
    from lightloom.report.study.design import design_blocks, title_of
    from lightloom.report.terminal import print_blocks, print_json
    from lightloom.study.design.api import design, output_paths, write_design

    with batch() as files:
        for path in output_paths(out, len(options["clusters"]))[1:] if out else ():
            files.claim(path, DESIGN, "--out")
    found = design(**options)
    written = write_design(found.best, out) if out else []
    if report:
        from lightloom.report.html import write_html
        from lightloom.report.study.design_page import design_page

        write_html(report, title_of(found), design_page(found))
    if as_json:
        print_json(found.to_dict())
    else:
        print_blocks([*design_blocks(found), *(f"Written: {path}" for path in written)])
