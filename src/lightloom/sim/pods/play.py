"""What a policy's actions leave of the jobs' goodput, interval by interval."""

import math
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.control.steering.jobs import IDLE, JobLinks, job_links, mean_over_jobs, stalled_pods
from lightloom.control.steering.past import Observation
from lightloom.control.steering.rules import Policy
from lightloom.control.steering.step import effective_capacity, rewire, split
from lightloom.control.steering.topology import usable
from lightloom.control.steering.worth import PLAY_GAP
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import RouteAction, TopoAction
from lightloom.network.routing.mlu import Routing, balance
from lightloom.network.routing.relay_descent import link_loads
from lightloom.sim.pods.episode import Episode


class Score(NamedTuple):
    """Figures about jobs are means over the pods that hold one."""

    mlu: float  # with the ports that failed in the interval out
    lost: float  # the share of the jobs' time that failures took
    changed: float  # the share of ports that got a new circuit
    cost: float  # 1 - goodput
    stalled: float  # the share of the jobs' time that a change of circuits took
    latency: float  # how long a job's exchanges take, where 1 is a non-blocking fabric

    @property
    def goodput(self) -> float:
        """The jobs' work, where 1 is a non-blocking fabric that never fails."""
        return 1 - self.cost


class Play:
    """One run through an episode, a step for each interval."""

    def __init__(self, episode: Episode, circuits: Ints | None = None) -> None:
        self.episode, self.now = episode, episode.intervals.start
        self.circuits = episode.first_circuits if circuits is None else circuits
        self.routing: Routing | None = None  # once the last interval's failures were routed round
        self._resumes = np.zeros(episode.jobs.max() + 2)  # by job: the interval in which its restart ends

    @property
    def over(self) -> bool:
        return self.now == self.episode.intervals.stop

    def seen(self) -> Observation:
        down = self.episode.faults.down[self.now - self.over]
        return Observation(self.episode.fabric, self.circuits, down, self.episode.pasts[self.now])

    def step(self, topo: TopoAction, route: RouteAction, circuits: Ints | None = None) -> Score:
        """Rewire and route for the forecast. Then traffic comes, ports fail, and routing is redone.

        `circuits` replaces those that the heuristic would make.
        """
        seen, episode, fabric = self.seen(), self.episode, self.episode.fabric
        demand, jobs = episode.demand[self.now], episode.jobs[self.now]
        circuits = rewire(seen, topo, route) if circuits is None else circuits
        routing = split(seen, circuits, topo.risk, route, PLAY_GAP)
        working, left = (
            usable(circuits, seen.down),
            usable(circuits, seen.down | episode.faults.failed[self.now]),
        )
        stalled = stalled_pods(jobs, usable(seen.circuits, seen.down), circuits)
        # A job that stalls goes on once its new circuits are lit, so to it they were there all along.
        capacity = effective_capacity(fabric, np.where(stalled, circuits, seen.circuits), left)
        links = job_links(jobs, demand, routing.splits, capacity, 0 * capacity, fabric)
        spared = (1 - min(fabric.reroute_s / fabric.interval_s, 1)) ** self._strikes(links, working, left)
        if (working != left).any():
            same = np.ones_like(capacity)
            routing = balance(capacity, route.demand, same, gap=PLAY_GAP, burst=route.burst, start=routing)
            links = job_links(jobs, demand, routing.splits, capacity, 0 * capacity, fabric)
        if links.cut_off.any():
            self._resumes[jobs[links.cut_off]] = self.now + 1 + fabric.restart_s / fabric.interval_s
        spared *= np.clip(self.now + 1 - self._resumes[jobs], 0, 1)
        stall = stalled.astype(np.float64) * min(fabric.stall_s / fabric.interval_s, 1)
        goodput = mean_over_jobs(jobs, links.speed * spared * (1 - stall)) if (jobs != IDLE).any() else 1.0
        use = link_loads(demand, routing.splits) / np.where(capacity > 0, capacity, math.inf)
        delay = np.maximum(links.busiest / np.maximum(links.least, 1e-12) - 1, 0)
        score = Score(
            mlu=float(use.max()),
            lost=mean_over_jobs(jobs, 1 - spared),
            changed=float(np.mean((circuits != seen.circuits) & (circuits != NO_RECEIVER))),
            cost=1 - goodput,
            stalled=mean_over_jobs(jobs, stall),
            latency=1 + mean_over_jobs(jobs, delay),
        )
        self.circuits, self.routing, self.now = circuits, routing, self.now + 1
        return score

    def through(self, policy: Policy) -> Score:
        """The means over the rest of the episode."""
        scores = [self.step(*policy.act(self.seen())) for _ in range(self.now, self.episode.intervals.stop)]
        return Score(*np.mean(scores, axis=0).tolist())

    def _strikes(self, links: JobLinks, working: Ints, left: Ints) -> Floats:
        """How often each pod's job lost a circuit that it was using. Ports that fail together count once."""
        faults, strikes = self.episode.faults, set()
        for switch, s in np.argwhere(working != left).tolist():
            t = int(working[switch, s])
            port = (self.now, switch, s if faults.failed[self.now, switch, s] else t)
            moment = port if faults.moment is None else faults.moment[port]
            strikes |= {(job, moment) for job in (links.first[s], links.first[t]) if links.carried[job, s, t]}
        counts = np.bincount([job for job, _ in strikes], minlength=len(links.first))
        return counts[links.first].astype(np.float64)
