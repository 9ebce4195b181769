"""`lightloom.plan_moe`."""

import os

from numpy.typing import ArrayLike

from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.formats.workloads.token_counts import read_token_counts, tokens_between_ranks
from lightloom.planning import request
from lightloom.planning.online.replay import MoeReplay, replay


def plan_moe(
    counts: ArrayLike | PathLike,
    *,
    token_size: str | float = "8 KiB",
    ports: int | None = None,
    bandwidth: str | None = None,
    startup: str | None = None,
    hop: str | None = None,
    reconfig: str | None = None,
    switch: str | None = None,
    seed: int = 0,
    baselines: bool = True,
) -> MoeReplay:
    """Replay a mixture of experts' recorded routing, choosing each all-to-all's circuits from earlier ones.

    `counts` is a file or an array `[iteration, layer, rank, micro-batch, expert]`. The fabric's defaults
    are those of `plan`.
    """
    request.refuse_two_delays(switch, reconfig)
    if isinstance(counts, str | os.PathLike):
        tokens = tokens_between_ranks(read_token_counts(counts), str(counts))
    else:
        tokens = tokens_between_ranks(counts, "counts")
    given = request.fabric_from(request.TYPICAL, ports, bandwidth, startup, hop, reconfig)
    return replay(
        tokens * request.collective_size(token_size),
        request.sized(given, tokens.shape[-1], switch),
        seed=parse_count(seed, "seed", 0, 2**63),
        baselines=baselines,
    )
