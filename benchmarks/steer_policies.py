"""What the steering agents are compared with, and the search that tunes each."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lightloom.control.steering.agents import as_actions
from lightloom.control.steering.features import pod_features
from lightloom.control.steering.jobs import mean_over_jobs, stalled_pods
from lightloom.control.steering.step import rewire
from lightloom.control.steering.topology import usable
from lightloom.control.steering.worth import look_ahead, prospects, waiting, wire
from lightloom.model.pods import RouteAction, TopoAction
from lightloom.sim.pods.play import Play

GRID = {
    "hedge": (0.0, 1.0, 2.0, 4.0, 8.0),
    "memory": (0, 1, 2, 3),
    "margin": (0.0, 0.5, 1.0, 2.0, 4.0),
    "payback": (2.0, 3.0, 5.0, 7.0, 10.0, 15.0, 25.0),
    "change_penalty": (0.02, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
    "risk_penalty": (3.0, 10.0, 20.0, 50.0, 150.0),
    "risk_aversion": (0.2, 10.0, 50.0, 200.0),
    "window": (4, 8, 12, 20, 40),
    "suspect_risk": (0.05, 0.1, 0.2, 0.3, 0.5),
    "ahead": (1, 3, 6, 12),
}
_RECENT_PLANS, _OLDER_PLANS = 6, 2


@cache
def estimates(agents, episode):
    """No action changes what the estimators see, so all policies that use them share these."""
    return {now: agents.estimate(episode.pasts[now], episode.faults.down[now]) for now in episode.intervals}


@dataclass(frozen=True, kw_only=True)
class Constant:
    """The agents' estimators with fixed settings. It changes circuits whenever the heuristic proposes to,
    or else at most `every` so many intervals, or if that pays back within `payback` intervals."""

    hedge: float = 1.0
    margin: float = 1.0
    payback: float = math.inf
    change_penalty: float = 0.3
    risk_penalty: float = 10.0
    risk_aversion: float = 10.0
    every: int = 1

    def given(self, seen, estimate):
        topo = TopoAction(estimate.risk, True, self.risk_penalty, self.change_penalty)
        planned = estimate.demand + self.margin * estimate.spread
        route = RouteAction(planned, self.hedge * estimate.spread, self.risk_aversion)
        waits = seen.past.matrices % self.every or (
            self.payback < math.inf and look_ahead(seen, topo, route, estimate.demand).payback >= self.payback
        )
        return waiting(topo) if waits else topo, route


def mean_action(agents, episodes):
    """The agents' mean settings, with changes as often as theirs but by the clock."""
    chosen, acted = [], []
    for episode in episodes:
        play = Play(episode)
        while not play.over:
            seen, estimate = play.seen(), estimates(agents, episode)[play.now]
            chosen.append(agents.choose(*pod_features(seen, estimate)))
            acted.append(play.step(*agents.given(seen, estimate)).stalled > 0)
    topo, route = as_actions(estimate._replace(demand=0.0, spread=1.0), np.mean(chosen, 0))
    return Constant(
        hedge=route.burst,
        margin=route.demand,
        change_penalty=topo.change_penalty,
        risk_penalty=topo.risk_penalty,
        risk_aversion=route.risk_aversion,
        every=round(1 / np.mean(acted)),
    )


@dataclass(frozen=True, kw_only=True)
class Planner:
    """It knows the jobs, the coming traffic and each port's true chance of failing, but not the draws.

    Dynamic programming over the time of the last change chooses when to change. The circuits come from the
    heuristic that all policies use, so this is a reference and not a bound.
    """

    ahead: int = 6  # the intervals whose traffic and risks new circuits are made for
    change_penalty: float = 0.3
    risk_penalty: float = 10.0
    risk_aversion: float = 10.0

    def steps(self, episode):
        """For each interval, the circuits and the two actions."""
        play, fabric = Play(episode), episode.fabric
        plans = [(0.0, play.circuits, ())]  # the expected goodput so far, the circuits, and the actions
        for now in episode.intervals:
            play.now, coming, jobs = now, slice(now, now + self.ahead), episode.jobs[now]
            demand, hazard = episode.demand[now], episode.faults.hazard[now]
            topo = TopoAction(
                episode.faults.hazard[coming].mean(0), True, self.risk_penalty, self.change_penalty
            )
            for_later = RouteAction(episode.demand[coming].mean(0), 0 * demand, self.risk_aversion)
            for_now, routed = replace(for_later, demand=demand), TopoAction(hazard, False, 0.0, 0.0)
            extended = []
            leader = max(plans, key=lambda plan: plan[0])
            for (total, circuits, steps), move in [
                (leader, topo),
                *((plan, waiting(topo)) for plan in plans),
            ]:
                seen = replace(play.seen(), circuits=circuits)
                after = rewire(seen, move, for_later)
                wired = wire(replace(seen, circuits=after), routed, for_now)
                stall_s = stalled_pods(jobs, usable(circuits, seen.down), after) * fabric.stall_s
                goodput = prospects(seen, wired, jobs, demand, hazard).prod(0) * (
                    1 - stall_s / fabric.interval_s
                )
                step = (after, routed, for_now)
                extended.append((total + mean_over_jobs(jobs, goodput), after, (*steps, step)))
            # The plans that changed last may yet earn their stall back, so they stay beside the best others.
            older = sorted(extended[_RECENT_PLANS:], key=lambda plan: -plan[0])
            plans = extended[:_RECENT_PLANS] + older[:_OLDER_PLANS]
        return max(plans, key=lambda plan: plan[0])[2]


def tuned(policy, knobs, cost, evaluations):
    """Coordinate search from `policy`, until a pass changes nothing or the evaluations are spent."""
    known, start = {}, None
    while policy != start:
        start = policy
        for knob in knobs:
            for other in (replace(policy, **{knob: value}) for value in GRID[knob]):
                if other not in known and len(known) < evaluations:
                    known[other] = cost(other)
            policy = min(known, key=known.get)
    return policy, known[policy], len(known)
