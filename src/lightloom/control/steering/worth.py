"""What a change of circuits would win back for the jobs, and for how long it would stall them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.units import format_time
from lightloom.control.steering.jobs import infer_jobs, job_links, mean_over_jobs, stalled_pods
from lightloom.control.steering.past import Observation
from lightloom.control.steering.step import rewire, split
from lightloom.control.steering.topology import bundles, usable
from lightloom.model.pods import RouteAction, TopoAction

PLAY_GAP = 0.02  # how close to optimal the routings of an episode are
PAYBACK = 10.0  # intervals, for a policy that has no figure of its own
_KEEP = 1e6  # a price for changing a live circuit that nothing pays
_SAME_SPEED = 0.003  # A smaller difference may come from the routings' gap alone.


class Outlook(NamedTuple):
    """Times are the jobs' means. The two gains come in every interval, and the stall comes once."""

    traffic_s: float  # won by waiting less for the busiest link
    risk_s: float  # won by meeting fewer failures
    stall_s: float
    slowed: float  # the share of their time that jobs now lose to the busiest link
    struck: float  # and to failures

    @property
    def gain_s(self) -> float:
        return self.traffic_s + self.risk_s

    @property
    def payback(self) -> float:
        """The intervals after which the gain has made up for the stall."""
        return self.stall_s / self.gain_s if self.gain_s > 0 else math.inf

    def explained(self, acts: bool) -> str:
        if self.risk_s > 0 >= self.gain_s:
            won, lost = format_time(self.risk_s), format_time(-self.traffic_s)
            return f"Leaving risky ports would win {won} an interval, but busier links would cost {lost}."
        if self.gain_s <= 0:
            return "No change was found that would win the jobs any time."
        gains = {"circuits that suit the traffic": self.traffic_s, "leaving risky ports": self.risk_s}
        causes = " and ".join(cause for cause, gain_s in gains.items() if gain_s > 0.05 * self.gain_s)
        won = f"{format_time(self.gain_s)} an interval, by {causes}"
        if not self.stall_s:
            return f"Lighting free ports stalls no job, and wins {won}."
        paid = f"pays back in {self.payback:,.1f} intervals"
        if acts:
            return f"The change stalls jobs for {format_time(self.stall_s)} and wins {won}, so it {paid}."
        return (
            f"A change would stall jobs for {format_time(self.stall_s)} and win {won}. It {paid}, "
            "which is too late to count on. If things will stay so for longer, say so with --payback."
        )


class Wired(NamedTuple):
    circuits: Ints
    splits: Floats


def prospects(seen: Observation, wired: Wired, jobs: Ints, demand: Floats, risk: Floats) -> Floats:
    """Each pod's speed, and the share of an interval that failures are expected to leave it."""
    fabric = seen.fabric
    count, failing = bundles(usable(wired.circuits, seen.down), risk)
    links = job_links(jobs, demand, wired.splits, count, failing, fabric)
    return np.array([links.speed, np.exp(-links.failures * fabric.reroute_s / fabric.interval_s)])


def weigh(seen: Observation, before: Wired, after: Wired, demand: Floats, risk: Floats) -> Outlook:
    fabric, jobs = seen.fabric, infer_jobs(demand)
    (speed, spared), (new_speed, new_spared) = (
        prospects(seen, wired, jobs, demand, risk) for wired in (before, after)
    )
    faster = np.where(np.abs(new_speed - speed) > _SAME_SPEED * speed, new_speed - speed, 0.0)
    stalled = stalled_pods(jobs, usable(before.circuits, seen.down), after.circuits)
    return Outlook(
        traffic_s=fabric.interval_s * mean_over_jobs(jobs, faster * spared),
        risk_s=fabric.interval_s * mean_over_jobs(jobs, new_speed * (new_spared - spared)),
        stall_s=fabric.stall_s * mean_over_jobs(jobs, stalled),
        slowed=mean_over_jobs(jobs, 1 - speed),
        struck=mean_over_jobs(jobs, 1 - spared),
    )


def waiting(topo: TopoAction) -> TopoAction:
    """The action that tears down no working circuit. It still lights free ports, which stalls nobody."""
    return replace(topo, change_penalty=_KEEP)


def wire(seen: Observation, topo: TopoAction, route: RouteAction) -> Wired:
    """The circuits that the actions ask for, and their splits once all are lit."""
    circuits = rewire(seen, topo, route)
    routing = split(replace(seen, circuits=circuits), circuits, topo.risk, route, PLAY_GAP)
    return Wired(circuits, routing.splits)


def look_ahead(seen: Observation, topo: TopoAction, route: RouteAction, demand: Floats) -> Outlook:
    """Acting on `topo` now, against waiting. `demand` is the traffic expected."""
    return weigh(seen, wire(seen, waiting(topo), route), wire(seen, topo, route), demand, topo.risk)
