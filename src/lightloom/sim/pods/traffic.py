"""Series of demands `[interval, sender, receiver]`, in circuits' worth. The dynamics are assumptions."""

from functools import cache

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.formats.cluster_file import read_cluster
from lightloom.network.network import NICS, Network
from lightloom.planning.online.estimate import sample_demands
from lightloom.workload.iteration import iteration_of
from lightloom.workload.pod_traffic import pod_flows

LOAD = 0.5  # of the busiest pod's uplinks, on average
_BACKGROUND = 0.1  # storage and the like, spread over all pairs
_POD_GPUS = 256


def job_traffic(rng: np.random.Generator, intervals: int, pods: int) -> Floats:
    """Training jobs of 2 to 16 pods share the fabric, and a quarter of the pods pass slowly to new ones."""
    before = _jobs(rng, intervals, pods)
    moved = rng.permutation(pods)[: max(2, pods // 4)]
    after = before.copy()
    after[:, moved], after[:, :, moved] = 0, 0
    after[:, moved[:, None], moved] = _jobs(rng, intervals, len(moved))
    blend = np.clip((np.arange(intervals) - rng.uniform(0, intervals)) / 20, 0, 1)[:, None, None]
    mixed = (1 - blend) * before + blend * after + _BACKGROUND / pods * rng.lognormal(0, 0.3, before.shape)
    return mixed * rng.lognormal(0, 0.05, before.shape)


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


def at_load(series: Floats, uplinks: int) -> Floats:
    series = series * (1 - np.eye(series.shape[1]))
    busiest = np.maximum(series.sum(1), series.sum(2)).max(1).mean()
    return np.ascontiguousarray(series * LOAD * uplinks / (busiest or 1.0))


def _jobs(rng: np.random.Generator, intervals: int, pods: int) -> Floats:
    series, free = np.zeros((intervals, pods, pods)), rng.permutation(pods)
    while len(free) > 1:
        size = 2 ** int(rng.integers(1, min(len(free), 16).bit_length()))
        stages = 2 ** int(rng.integers(size.bit_length()))
        own, free = free[:size], free[size:]
        intensity = rng.uniform(0.4, 1) * _drift(rng, intervals, 1, 0.1)[:, :, None]
        series[:, own[:, None], own] = intensity * _job_demand(size, stages)
    return series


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
