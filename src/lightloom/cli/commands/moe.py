"""`lightloom moe`."""

from typing import Any

from lightloom.cli.options import Json
from lightloom.cli.shared import with_options
from lightloom.options.planning import MoeOptions


@with_options(MoeOptions)
def command(as_json: Json = False, **options: Any) -> None:
    """Choose circuits online for a mixture of experts' recorded routing."""
    from lightloom.planning.online.api import plan_moe
    from lightloom.report.collectives.moe import moe_blocks
    from lightloom.report.terminal import print_blocks, print_json

    replay = plan_moe(**options)
    if as_json:
        print_json(replay.to_dict())
    else:
        print_blocks(moe_blocks(replay))
