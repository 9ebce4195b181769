"""`lightloom export`."""

from pathlib import Path
from typing import Annotated

import typer

from lightloom.base.outputs import MSCCL
from lightloom.cli.options import Json, output


def command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="COLLECTIVE|PLAN.json", help="A collective such as all-reduce, or a plan file."
        ),
    ],
    out: Annotated[Path, output(MSCCL, "The XML file to write.")],
    algorithm: Annotated[
        str | None, typer.Option(help="Such as ring, swing, bruck:4 or ring-torus:4x4. Not with a plan file.")
    ] = None,
    nodes: Annotated[int | None, typer.Option(help="The number of GPUs. Not with a plan file.")] = None,
    ports: Annotated[int, typer.Option(help="Ports a node, for the multi-port and torus forms.")] = 1,
    out_of_place: Annotated[
        bool, typer.Option("--out-of-place", help="For calls whose input and output are separate buffers.")
    ] = False,
    min_size: Annotated[
        str | None, typer.Option(help="The least call to use it for.  [default: near a plan's size]")
    ] = None,
    max_size: Annotated[str | None, typer.Option(help="The largest.")] = None,
    runtime: Annotated[str, typer.Option(help="azure or rccl, whose limits the file must keep.")] = "azure",
    as_json: Json = False,
) -> None:
    """Write an algorithm as MSCCL XML, for a runtime to execute."""
    from lightloom.planning.export import chosen_schedule, export_msccl
    from lightloom.report.collectives.export import export_blocks
    from lightloom.report.terminal import print_blocks, print_json

    schedule = chosen_schedule(source, algorithm, nodes, ports)
    result = export_msccl(
        schedule, out, out_of_place=out_of_place, min_size=min_size, max_size=max_size, runtime=runtime
    )
    if as_json:
        print_json(result.to_dict())
    else:
        print_blocks(export_blocks(result))
