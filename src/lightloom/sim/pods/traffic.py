"""Series of demands `[interval, sender, receiver]`, in circuits' worth. The dynamics are assumptions."""

from functools import cache

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.control.steering.jobs import IDLE
from lightloom.formats.cluster_file import read_cluster
from lightloom.network.network import NICS, Network
from lightloom.planning.online.estimate import sample_demands
from lightloom.workload.iteration import iteration_of
from lightloom.workload.pod_traffic import pod_flows

LOAD = 0.5  # of the busiest pod's uplinks, on average
_BACKGROUND = 0.1  # storage and the like, spread over all pairs
_POD_GPUS = 256
# Means, in intervals. Like the failures, jobs come and go far faster than a real fleet's do.
_LIFE, _ARRIVAL, _PHASE = 60, 3, 30
_LULL, _LULL_EVERY = 3, 40  # an evaluation, say


def job_traffic(rng: np.random.Generator, intervals: int, pods: int) -> tuple[Floats, Ints]:
    """Jobs of 2 to 16 pods arrive, change phase and leave. Also returns each pod's job in each interval."""
    series, jobs = np.zeros((intervals, pods, pods)), np.full((intervals, pods), IDLE)
    arrived = 0
    for now in range(intervals):
        free = rng.permutation(np.flatnonzero(jobs[now] == IDLE))
        while len(free) > 1 and (not now or rng.random() < 1 / _ARRIVAL):
            size = 2 ** int(rng.integers(1, min(len(free), 16).bit_length()))
            own, free = free[:size], free[size:]
            life = min(int(rng.geometric(1 / _LIFE)), intervals - now)
            series[now : now + life, own[:, None], own] = _job_life(rng, life, size)
            jobs[now : now + life, own], arrived = arrived, arrived + 1
    series += _BACKGROUND / pods * rng.lognormal(0, 0.3, series.shape)
    return series * rng.lognormal(0, 0.05, series.shape), jobs


def expert_traffic(rng: np.random.Generator, intervals: int, pods: int) -> Floats:
    """Dispatch and combine between pods, as the experts' popularity drifts from one pattern to the next."""
    first, last = sample_demands(pods, int(rng.integers(2**31)))[:2] ** 2
    blend = np.linspace(0, 1, intervals)[:, None, None]
    dispatch = ((1 - blend) * first + blend * last) * _drift(rng, intervals, pods, 0.15)[:, None, :]
    return (dispatch + dispatch.swapaxes(1, 2)) * rng.lognormal(0, 0.1, dispatch.shape)


def replayed_traffic(rng: np.random.Generator, intervals: int, pods: int, trace: Floats) -> Floats:
    """A stretch of a trace, with its pods shuffled. More pods than it has are tiled from other stretches."""
    recorded = trace.shape[1]
    copy, pod = np.divmod(rng.permutation(-(-pods // recorded) * recorded)[:pods], recorded)
    starts = rng.integers(max(1, len(trace) - intervals), size=(copy.max() + 1,) * 2)[copy[:, None], copy]
    return trace[(starts + np.arange(intervals)[:, None, None]) % len(trace), pod[:, None], pod]


def at_load(series: Floats, uplinks: int, load: float = LOAD) -> Floats:
    series = series * (1 - np.eye(series.shape[1]))
    busiest = np.maximum(series.sum(1), series.sum(2)).max(1).mean()
    return np.ascontiguousarray(series * load * uplinks / (busiest or 1.0))


def _job_life(rng: np.random.Generator, intervals: int, pods: int) -> Floats:
    """Each phase has its own intensity, as a new batch or sequence length gives. Short lulls come between."""
    phase = (rng.random(intervals) < 1 / _PHASE).cumsum()
    intensity = rng.uniform(0.4, 1, phase[-1] + 1)[phase] * _drift(rng, intervals, 1, 0.1)[:, 0]
    for start in np.flatnonzero(rng.random(intervals) < 1 / _LULL_EVERY):
        intensity[start : start + rng.geometric(1 / _LULL)] *= 0.2
    return intensity[:, None, None] * _job_demand(pods, 2 ** int(rng.integers(pods.bit_length())))


@cache
def _job_demand(pods: int, stages: int) -> Floats:
    """Llama 3.1 70B, scaled so that its busiest pod sends 1."""
    gpus = pods * _POD_GPUS
    parallel = {"tensor": 8, "pipeline": stages, "data": gpus // 8 // stages}
    job = {"model": "llama-3.1-70b", "parallel": parallel, "batch": gpus, "recompute": "none"}
    cluster = read_cluster({"job": job, "gpus": {"count": gpus}, "scale_out": {"pod": _POD_GPUS}})
    iteration = iteration_of(cluster)
    demand = pod_flows(iteration, Network.of(cluster).level(NICS).packing).demand()
    return demand / demand.sum(1).max()


def _drift(rng: np.random.Generator, intervals: int, count: int, spread: float) -> Floats:
    """Log-normal factors that forget their past in about ten intervals."""
    logs = rng.normal(0, spread, (intervals, count))
    for now in range(1, intervals):
        logs[now] = 0.9 * logs[now - 1] + np.sqrt(1 - 0.9**2) * logs[now]
    return np.exp(logs)
