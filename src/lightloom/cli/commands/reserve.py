from typing import Annotated

import typer

from lightloom.base.errors import InputError
from lightloom.cli.options import Json


def command(
    lasers: Annotated[int, typer.Option(help="Working lasers that share the pool.")],
    p_laser: Annotated[
        float, typer.Option(help="The chance that a laser is down: failure rate x repair time.")
    ],
    enclosure: Annotated[int | None, typer.Option(help="Lasers that one enclosure holds.")] = None,
    p_enclosure: Annotated[float, typer.Option(help="The chance that a whole enclosure is down.")] = 0.0,
    enclosures: Annotated[
        int | None, typer.Option(help="Enclosures to spread over. Without it, each is filled.")
    ] = None,
    cooling_paths: Annotated[int, typer.Option(help="Cooling paths to spread over.")] = 1,
    p_cooling: Annotated[float, typer.Option(help="The chance that a cooling path is down.")] = 0.0,
    power_feeds: Annotated[int, typer.Option(help="Power feeds to spread over.")] = 1,
    p_power: Annotated[float, typer.Option(help="The chance that a power feed is down.")] = 0.0,
    coverage: Annotated[
        float, typer.Option(help="The target chance that no more lasers are dark than there are spares.")
    ] = 0.9999,
    spares: Annotated[int | None, typer.Option(help="Rate a pool with this many spares instead.")] = None,
    as_json: Json = False,
) -> None:
    """Size and place a pool of spare lasers under correlated failure."""
    from lightloom.control.reserve.pool import reserve
    from lightloom.report.control.reserve import pool_blocks
    from lightloom.report.terminal import print_blocks, print_json

    if enclosure is None and (p_enclosure or enclosures):
        raise InputError("--enclosure is missing. Give the number of lasers that one enclosure holds.")
    pool = reserve(
        lasers,
        p_laser=p_laser,
        enclosure=1 if enclosure is None else enclosure,
        p_enclosure=p_enclosure,
        enclosures=enclosures,
        cooling_paths=cooling_paths,
        p_cooling=p_cooling,
        power_feeds=power_feeds,
        p_power=p_power,
        coverage=coverage,
        spares=spares,
    )
    if as_json:
        print_json(pool.to_dict())
    else:
        print_blocks(pool_blocks(pool))
