from typing import Any

from lightloom.base.errors import InputError
from lightloom.cli.options import Json
from lightloom.cli.shared import with_options
from lightloom.options.reserve import ReserveOptions


@with_options(ReserveOptions)
def command(as_json: Json = False, **options: Any) -> None:
    """Size and place a pool of spare lasers under correlated failure."""
    from lightloom.control.reserve.pool import reserve
    from lightloom.report.control.reserve import pool_blocks
    from lightloom.report.terminal import print_blocks, print_json

    if not options.keys() & {"enclosure", "cluster"} and (
        options.get("p_enclosure") or "enclosures" in options
    ):
        raise InputError("--enclosure is missing. Give the number of lasers that one enclosure holds.")
    pool = reserve(**options)
    if as_json:
        print_json(pool.to_dict())
    else:
        chances = " ".join(f"--{name.replace('_', '-')} {p:.3g}" for name, p in vars(pool.hazards).items())
        print_blocks([*pool_blocks(pool), *[f"Chances used: {chances}"] * ("cluster" in options)])
