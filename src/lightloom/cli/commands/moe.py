"""`lightloom moe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightloom.cli.options import Json, Seed


def command(
    counts: Annotated[
        Path, Argument(help="A .npz or .npy array, or a table of iteration,rank,expert,tokens.")
    ],
    token_size: Annotated[str, Option(help="The hidden size times the bytes of a value.")] = "8KiB",
    ports: Annotated[int, Option(help="Ports a rank.")] = 2,
    bandwidth: Annotated[str, Option(help="Of one port.")] = "800Gb/s",
    startup: Annotated[str, Option(help="Paid by each step.")] = "500ns",
    hop: Annotated[str, Option(help="Paid by each hop of the longest route.")] = "500ns",
    reconfig: Annotated[
        str | None, Option(help="To move a circuit and lock it again.  [default: 10us]")
    ] = None,
    switch: Annotated[str | None, Option(help="Take the delay from the catalogue, such as mems.")] = None,
    baselines: Annotated[bool, Option(help="Time the other policies too, which takes longer.")] = True,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Choose circuits online for a mixture of experts' recorded routing."""
    from lightloom.planning.online.api import plan_moe
    from lightloom.report.collectives.moe import moe_blocks
    from lightloom.report.terminal import print_blocks, print_json

    replay = plan_moe(
        counts,
        token_size=token_size,
        ports=ports,
        bandwidth=bandwidth,
        startup=startup,
        hop=hop,
        reconfig=reconfig,
        switch=switch,
        seed=seed,
        baselines=baselines,
    )
    if as_json:
        print_json(replay.to_dict())
    else:
        print_blocks(moe_blocks(replay))
