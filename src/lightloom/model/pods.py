"""Pods joined by optical switches, and what is decided for them once an interval.

Uplink j of every pod is on switch j, so arrays of ports are `[switch, pod]`. `circuits[j, s]` is the pod
that s sends to through switch j, or NO_RECEIVER. A port that is down neither sends nor receives.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.spec.catalogue.switches import SWITCHES

MAX_PODS = 256
MAX_UPLINKS = 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class PodFabric:
    pods: int
    uplinks: int  # of each pod
    reconfig_s: float = SWITCHES["mems"].reconfig_s  # to switch a circuit and lock its link
    duplex: bool = SWITCHES["mems"].duplex  # each circuit has its reverse on the same switch
    interval_s: float = 60.0
    drain_s: float = 2.0  # assumption: to move traffic off a circuit before it is switched
    # The rest are what a campaign gives with stock timers.
    converge_s: float = 1.63  # until a new circuit has joined routing, and all switches know of it
    reroute_s: float = 4.096e-6 * 2**20  # a job's stall when a circuit fails: until NCCL's first retry
    restart_s: float = 600.0  # of a job that was left with no path

    @property
    def change_s(self) -> float:
        """For how long a port carries nothing when its circuit changes."""
        return self.drain_s + self.reconfig_s

    @property
    def stall_s(self) -> float:
        """For how long a synchronous job stands when one of its circuits changes."""
        return self.change_s + self.converge_s

    @property
    def dark_share(self) -> float:
        return min(1.0, self.change_s / self.interval_s)


@dataclass(frozen=True, eq=False)
class PortStates:
    """Faults as a controller meets them, interval by interval. Each array is `[interval, switch, pod]`."""

    down: Bools  # as the interval starts
    failed: Bools  # during it. Damping keeps such a port out of use until the interval ends.
    hazard: Floats | None = None  # the true chance of that, which only a simulator knows
    moment: Floats | None = None  # when it failed. Without this, no two ports fail together.

    @classmethod
    def of(cls, faults: FaultEvents, intervals: int, uplinks: int, pods: int) -> Self:
        """The faults' times count intervals, and their parts are numbered pod x uplinks + switch.

        A port that is worn out is taken away between two intervals, so it strikes no traffic.
        """
        down, failed = np.zeros((2, intervals, uplinks, pods), bool)
        risks, hazard = faults.having(Effect.AT_RISK), None
        moment = np.zeros(down.shape) if len(risks.part) else None
        for start, end, port, effect, _ in faults.where(faults.effect != Effect.AT_RISK).rows():
            (pod, switch), struck = divmod(port, uplinks), math.floor(start)
            down[max(struck + 1, 0) : max(math.ceil(min(end, intervals)), 0), switch, pod] = True
            if effect == Effect.DOWN and 0 <= struck < intervals:
                failed[struck, switch, pod] = True
                if moment is not None:
                    moment[struck, switch, pod] = start
        if len(risks.part):
            # Chances of surviving multiply, so their logarithms add up from each start to each end.
            steps, (pod_of, switch_of) = (
                np.zeros((intervals + 1, uplinks, pods)),
                np.divmod(risks.part, uplinks),
            )
            for edges, sign in ((risks.start_s, 1), (risks.end_s, -1)):
                np.add.at(steps, (edges.astype(int), switch_of, pod_of), sign * np.log1p(-risks.amount))
            hazard = -np.expm1(steps[:-1].cumsum(axis=0)) * ~down
        return cls(down, failed & ~down, hazard, moment)


@dataclass(frozen=True, eq=False, slots=True)
class TopoAction:
    risk: Floats  # [switch, pod]: the chance of failing in the interval
    reconfigure: bool
    risk_penalty: float  # the price of traffic on a port that is sure to fail; a busy circuit is worth 0.75
    change_penalty: float  # the price of tearing down a circuit, for each whole interval that it stays dark


@dataclass(frozen=True, eq=False, slots=True)
class RouteAction:
    demand: Floats  # to plan for
    burst: Floats  # the further demand that each pair's splits are hedged against
    risk_aversion: float  # hops that a link which is sure to fail counts as
