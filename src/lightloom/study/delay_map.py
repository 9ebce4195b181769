"""Where reconfiguring pays: for one collective by size and delay, and for the whole iteration by delay."""

from dataclasses import dataclass, replace

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.planning.planner import plan_collective
from lightloom.study.circuits import Circuitry
from lightloom.study.lanes import bundled
from lightloom.study.network import Network
from lightloom.workload.placement import HANDOFF, Use

SIZES_BYTES = tuple(2.0**power for power in range(12, 33, 4))
DELAYS_S = (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
ITERATION_DELAYS_S = tuple(10.0 ** (power / 2) for power in range(-14, 5))
_MOST_NODES = 32


@dataclass(frozen=True, eq=False)
class DelayMap:
    use: Use
    fabric: Fabric
    gains: Floats  # [size, delay]: the best static topology's time over the plan's


def delay_map(network: Network) -> DelayMap | None:
    """For the collective with most bytes on the innermost optical tier, among groups larger than a pair if any."""
    uses = [use for level in network.optical_levels for use in network.uses(level) if use.kind != HANDOFF]
    if not uses:
        return None
    use = min(uses, key=lambda use: use.shape.size == 2)
    tier = network.tier(use.level)
    fabric = bundled(tier, min(use.shape.size, _MOST_NODES), tier.ports)
    gains = [_gains(use.kind, size_bytes, fabric) for size_bytes in progress(SIZES_BYTES, "Mapping delays")]
    return DelayMap(use, fabric, np.array(gains))


def iteration_by_delay(network: Network, circuitry: Circuitry) -> dict[str, list[float]]:
    """By optical tier: the iteration at each of ITERATION_DELAYS_S, retuning only between collectives."""
    curves = {}
    for level, ways in circuitry.between.items():
        name = network.tier(level).name
        static = {use: circuitry.static[use] for use in network.uses(level)}
        options = [{**circuitry.planned, **way} for way in (static, *ways)]
        curves[name] = [
            min(network.timer.time_s(prices, network.reconfig_s | {name: delay_s}) for prices in options)
            for delay_s in ITERATION_DELAYS_S
        ]
    return curves


def _gains(kind: str, size_bytes: float, fabric: Fabric) -> list[float]:
    static_s = plan_collective(kind, size_bytes, fabric, method="best-static", baselines=False).time_s
    gains: list[float] = []
    for delay_s in DELAYS_S:
        if gains and gains[-1] == 1:  # what a quicker switch cannot gain, a slower one cannot either
            gains.append(1.0)
        else:
            plan = plan_collective(kind, size_bytes, replace(fabric, reconfig_s=delay_s), baselines=False)
            gains.append(static_s / plan.time_s if plan.retunes else 1.0)
    return gains
