"""`lightloom.plan_moe`."""

import os

from numpy.typing import ArrayLike

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.formats.token_counts import read_token_counts, tokens_between_ranks
from lightloom.model.fabric import MAX_PORTS, Fabric
from lightloom.planning import request
from lightloom.planning.online.replay import Replay, replay


def plan_moe(
    counts: ArrayLike | PathLike,
    *,
    token_size: str | float = "8 KiB",
    ports: int = 2,
    bandwidth: str = "800 Gb/s",
    startup: str = "500 ns",
    hop: str = "500 ns",
    reconfig: str | None = None,
    switch: str | None = None,
    seed: int = 0,
    baselines: bool = True,
) -> Replay:
    """Replay a mixture of experts' recorded routing, choosing each all-to-all's circuits from earlier ones.

    `counts` is a file or an array `[iteration, layer, rank, micro-batch, expert]`. The delay is 10 us unless
    `reconfig` or a `switch` from the catalogue says otherwise.
    """
    if switch and reconfig:
        raise InputError("reconfig: the switch already sets it. Give one of the two.")
    if isinstance(counts, str | os.PathLike):
        tokens = tokens_between_ranks(read_token_counts(counts), str(counts))
    else:
        tokens = tokens_between_ranks(counts, "counts")
    ranks = tokens.shape[-1]
    delay_s = request.delay("10 us" if reconfig is None else reconfig, "reconfig")
    fabric = Fabric(
        nodes=ranks,
        ports=parse_count(ports, "ports", 1, MAX_PORTS),
        bytes_per_s=request.port_rate(bandwidth),
        startup_s=request.delay(startup, "startup"),
        hop_s=request.delay(hop, "hop"),
        reconfig_s=request.switch_delay(switch, ranks) if switch else delay_s,
    )
    return replay(
        tokens * request.collective_size(token_size),
        fabric,
        seed=parse_count(seed, "seed", 0, 2**63),
        baselines=baselines,
    )
