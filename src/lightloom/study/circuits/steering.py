"""What `steer` wins back for the job when uplinks are down."""

from dataclasses import dataclass, replace

import numpy as np

from lightloom.model.faults import Inventory
from lightloom.model.pods import MAX_UPLINKS, PortStates
from lightloom.network.levels.circuits import CircuitLevel
from lightloom.network.network import UPLINKS
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.workload.pod_traffic import pod_flows

MOST_PODS = 128  # a larger tier would take longer to steer than the rest of the study
_DOWN = (1, 4, 16)
_HEAVY = 0.9  # of the largest demand
_INTERVALS_A_CHANGE = 8  # a slow switch is steered less often
_REPAIR_S = 86_400.0  # A dead uplink stays so for longer than this, so a change has that long to pay back.


@dataclass(frozen=True, slots=True)
class SteeringGain:
    """What steering gains once the narrowest heavy bundle loses `down` uplinks. A healthy tier's MLU is 1."""

    down: int
    fixed_mlu: float
    steered_mlu: float
    switches_changed: int

    @property
    def share_left(self) -> float:
        """The share of the slowdown on fixed circuits that remains after steering."""
        return min(1.0, max(0.0, self.steered_mlu - 1) / (self.fixed_mlu - 1)) if self.fixed_mlu > 1 else 1.0


def steer_uplinks(job: PlacedJob) -> tuple[SteeringGain, ...]:
    """The threshold rule's answers for the job's traffic between pods. Empty if there is nothing to steer."""
    level = job.network.find(UPLINKS)
    if not (isinstance(level, CircuitLevel) and level.below and job.demands(level)):
        return ()
    if level.places > MOST_PODS or not 2 <= level.ports <= MAX_UPLINKS:
        return ()
    from lightloom.control.steering.api import decide
    from lightloom.control.steering.topology import bundles, match_circuits, mesh

    demand, fabric = pod_flows(job.iteration, level.below.packing).demand(), level.pod_fabric()
    demand = demand[: fabric.pods, : fabric.pods]  # one site stands for them all
    fabric = replace(fabric, interval_s=max(fabric.interval_s, _INTERVALS_A_CHANGE * fabric.change_s))
    policy = "failed-before", _REPAIR_S / fabric.interval_s
    unknown = np.zeros((fabric.uplinks, fabric.pods))
    circuits = match_circuits(
        mesh(fabric.pods, fabric.uplinks),
        demand,
        unknown > 0,
        unknown,
        risk_penalty=0.0,
        change_price=0.0,
        duplex=fabric.duplex,
    )
    healthy = decide(fabric, circuits, demand[None], None, unknown, *policy)
    if not healthy.mlu or healthy.after.cut_off:
        return ()
    widths = bundles(healthy.circuits, unknown)[0]
    heavy = demand >= _HEAVY * demand.max()
    src, dst = np.unravel_index(np.where(heavy, widths, np.inf).argmin(), demand.shape)
    bundle = np.flatnonzero(healthy.circuits[:, src] == dst)
    gains = []
    for count in (count for count in _DOWN if count < len(bundle)):
        down = np.zeros((1, *unknown.shape), bool)
        down[0, bundle[:count], src] = True
        answer = decide(fabric, healthy.circuits, demand[None], PortStates(down, down), unknown, *policy)
        gains.append(
            SteeringGain(
                count, answer.before.mlu / healthy.mlu, answer.mlu / healthy.mlu, len(answer.changes)
            )
        )
    return tuple(gains)


def steered_slowdowns(inventory: Inventory, gains: tuple[SteeringGain, ...]) -> dict[str, tuple[float, ...]]:
    """By the name of the parts: what the predictive policy meets in place of their own slowdowns."""
    downs, shares = [gain.down for gain in gains], [gain.share_left for gain in gains]

    def steered(slowdown: tuple[float, ...]) -> tuple[float, ...]:
        left = np.interp(np.arange(len(slowdown)) + 1, downs, shares)
        return tuple(np.maximum.accumulate(left * slowdown).tolist())

    return {p.name: steered(p.slowdown) for p in inventory.parts if p.name == UPLINKS.links and gains}
