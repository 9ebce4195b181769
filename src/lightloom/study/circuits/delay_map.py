"""Where reconfiguring pays: for one collective by size and delay, and for the whole iteration by delay."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.progress import progress
from lightloom.model.fabric import Fabric
from lightloom.network.levels.circuits import CircuitLevel
from lightloom.network.levels.level import Level
from lightloom.planning.planner import plan_collective
from lightloom.planning.store import remembered_figures
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.study.circuits.choose import Circuitry
from lightloom.study.circuits.port_groups import bundled
from lightloom.workload.placement import HANDOFF

SIZES_BYTES = tuple(2.0**power for power in range(12, 33, 4))
DELAYS_S = (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)
ITERATION_DELAYS_S = tuple(10.0 ** (power / 2) for power in range(-14, 3))
_MOST_NODES = 16


@dataclass(frozen=True, eq=False)
class DelayMap:
    kind: str
    fabric: Fabric
    gains: Floats  # [size, delay]: the best static topology's time over the plan's


def delay_maps(job: PlacedJob, level: Level) -> list[DelayMap]:
    """The job's heaviest collective on the level, and two among all its nodes."""
    assert isinstance(level, CircuitLevel)
    everyone, most = level.mesh_nodes, 2 if level.two_way and level.ports == 1 else _MOST_NODES
    own = [(demand.kind, demand.shape.size) for demand in job.demands(level) if demand.kind != HANDOFF]
    cases = [*own[:1], ("all-reduce", everyone), ("all-to-all", everyone)]
    maps = []
    for kind, nodes in progress(dict.fromkeys((kind, min(nodes, most)) for kind, nodes in cases), "Mapping"):
        fabric = bundled(level, nodes, level.ports)
        maps.append(DelayMap(kind, fabric, remembered_figures(partial(_all_gains, kind, fabric))))
    return maps


def iteration_by_delay(job: PlacedJob, circuitry: Circuitry) -> dict[Level, list[float]]:
    """By optical level: the iteration at each of ITERATION_DELAYS_S, retuning only between collectives."""
    curves = {}
    for level, alternatives in circuitry.between.items():
        static = {demand: circuitry.static[demand] for demand in job.demands(level)}
        options = [{**circuitry.planned, **costs} for costs in (static, *alternatives)]
        curves[level] = [
            float(job.times_s(options, {level: delay_s}).min()) for delay_s in ITERATION_DELAYS_S
        ]
    return curves


def _all_gains(kind: str, fabric: Fabric) -> Floats:
    return np.array([_gains(kind, size_bytes, fabric) for size_bytes in SIZES_BYTES])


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
