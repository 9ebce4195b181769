"""`lightloom.plan_moe`."""

import os

from lightloom.base.units import parse_count
from lightloom.formats.workloads.token_counts import read_token_counts, tokens_between_ranks
from lightloom.options.declare import takes
from lightloom.options.planning import MoeOptions
from lightloom.planning import request
from lightloom.planning.online.replay import MoeReplay, replay


@takes(MoeOptions)
def plan_moe(options: MoeOptions) -> MoeReplay:
    """Replay a mixture of experts' recorded routing, choosing each all-to-all's circuits from earlier ones.

    `counts` is a file or an array `[iteration, layer, rank, micro-batch, expert]`. The fabric's defaults
    are those of `plan`.
    """
    request.refuse_two_delays(options.switch, options.reconfig)
    if isinstance(counts := options.counts, str | os.PathLike):
        tokens = tokens_between_ranks(read_token_counts(counts), str(counts))
    else:
        tokens = tokens_between_ranks(counts, "counts")
    given = request.fabric_from(request.TYPICAL, options)
    return replay(
        tokens * request.collective_size(options.token_size),
        request.sized(given, tokens.shape[-1], options.switch),
        seed=parse_count(options.seed, "seed", 0, 2**63),
        baselines=options.baselines,
    )
