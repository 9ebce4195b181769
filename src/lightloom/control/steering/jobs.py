"""What circuits and splits leave of each job's time. The simulator and the controllers share this model.

`jobs[pod]` numbers the job that holds a pod, or is IDLE. Demand is in circuits' worth, at full speed.
"""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.kernel import kernel
from lightloom.model.plan import NO_RECEIVER
from lightloom.model.pods import PodFabric

IDLE = -1
_LEAST_DEMAND = 1e-5  # of a pod that is in use. At 400 Gb/s it is half a megabyte a second.
_HEAVY = 0.2  # of a pod's largest exchange, from which the other pod is taken to be in its job
_LEAST_SHARE = 1e-3  # of a pair's traffic. Less on a path is the solver's rounding.


class JobLinks(NamedTuple):
    """Every array has an entry for each pod, which describes that pod's whole job."""

    carried: Bools  # [pod, sender, receiver]: the links that the job's traffic takes, under its first pod
    first: Ints  # the job's first pod
    busiest: Floats  # the utilisation of the busiest of those links
    least: Floats  # the same on a non-blocking fabric: the load on the job's busiest pod
    failures: Floats  # expected among those links' circuits
    cut_off: Bools  # two of its pods have traffic and no path

    @property
    def speed(self) -> Floats:
        """Against a non-blocking fabric. A job computes, and then waits for its busiest link."""
        iteration = np.maximum(1 - self.least, 0) + np.maximum(self.busiest, self.least)
        return ~self.cut_off * np.maximum(self.least, 1) / iteration


def job_links(
    jobs: Ints, demand: Floats, splits: Floats, capacity: Floats, failing: Floats, fabric: PodFabric
) -> JobLinks:
    return JobLinks(*_job_links(jobs, demand, splits, capacity, failing, fabric.uplinks, fabric.duplex))


@kernel
def _job_links(
    jobs: Ints, demand: Floats, splits: Floats, capacity: Floats, failing: Floats, uplinks: int, duplex: bool
) -> tuple[Bools, Ints, Floats, Floats, Floats, Bools]:
    pods = len(jobs)
    first, cut_off = np.zeros(pods, np.int64), np.zeros(pods, np.bool_)
    busiest, least, failures = np.zeros(pods), np.zeros(pods), np.zeros(pods)
    carried, loads = np.zeros((pods, pods, pods), np.bool_), np.zeros((pods, pods))
    for s in range(pods):
        while jobs[first[s]] != jobs[s]:
            first[s] += 1
        job, sent, received = first[s], 0.0, 0.0
        for t in range(pods):
            sent, received = sent + demand[s, t], received + demand[t, s]
            own, routed = jobs[s] == jobs[t] and jobs[s] != IDLE and demand[s, t] > 0, False
            for k in range(pods):
                if not splits[s, t, k]:
                    continue
                routed, taken = True, own and splits[s, t, k] >= _LEAST_SHARE
                loads[s, k] += demand[s, t] * splits[s, t, k]
                carried[job, s, k] |= taken
                if k != t:
                    loads[k, t] += demand[s, t] * splits[s, t, k]
                    carried[job, k, t] |= taken
            cut_off[job] |= own and not routed
        least[job] = max(least[job], max(sent, received) / uplinks)
    for pod in range(pods):
        job = first[pod]
        if job != pod:
            busiest[pod], least[pod], failures[pod] = busiest[job], least[job], failures[job]
            cut_off[pod] = cut_off[job]
            continue
        for s in range(pods):
            for t in range(pods):
                if carried[job, s, t] and capacity[s, t]:
                    busiest[job] = max(busiest[job], loads[s, t] / capacity[s, t])
                # A two-way circuit is listed in each direction. It fails once, whichever is in use.
                if carried[job, s, t] or (duplex and carried[job, t, s]):
                    failures[job] += failing[s, t] / (1 + duplex)
    return carried, first, busiest, least, failures, cut_off


@kernel
def stalled_pods(jobs: Ints, working: Ints, after: Ints) -> Bools:
    """Those of the jobs that lose a working circuit. Lighting a free port stalls nobody."""
    pods = len(jobs)
    touched, stalled = np.zeros(pods, np.bool_), np.zeros(pods, np.bool_)
    for switch in range(len(working)):
        for s, t in enumerate(working[switch]):
            if t != NO_RECEIVER and t != after[switch, s]:
                touched[s] = touched[t] = True
    for pod in range(pods):
        for other in range(pods):
            stalled[pod] |= touched[other] and jobs[other] == jobs[pod]
    return stalled


@kernel
def infer_jobs(demand: Floats) -> Ints:
    """A controller is not told the jobs, so it takes pods that exchange much to be in one."""
    pods = len(demand)
    jobs, largest = np.arange(pods), np.zeros(pods)
    for s in range(pods):
        for t in range(pods):
            largest[s] = max(largest[s], demand[s, t] + demand[t, s])
    for s in range(pods):
        if largest[s] < _LEAST_DEMAND:
            jobs[s] = IDLE
            continue
        for t in range(s):
            if jobs[t] != IDLE and demand[s, t] + demand[t, s] >= _HEAVY * max(largest[s], largest[t]):
                joined = jobs[s]
                for pod in range(s + 1):
                    if jobs[pod] == joined:
                        jobs[pod] = jobs[t]
    return jobs


def mean_over_jobs(jobs: Ints, values: Floats | Bools) -> float:
    """Each job counts by its pods."""
    busy = jobs != IDLE
    return float(values @ busy.astype(np.float64)) / max(int(np.count_nonzero(busy)), 1)
