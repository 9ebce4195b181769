"""From a cluster file's settings to its job on its network."""

from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.model.cluster import Cluster, Measured
from lightloom.model.iteration import Iteration
from lightloom.model.job import Job
from lightloom.network.network import Network
from lightloom.planning.calibration.tiers import with_calibrations
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.layout import laid_out
from lightloom.workload.iteration import iteration_of, scaled_compute
from lightloom.workload.memory import with_recompute_settled

_MOST_SCALE = 10.0  # A measurement further from the model than this is of some other job.


def place(cluster: Cluster) -> tuple[Cluster, PlacedJob]:
    """Also returns the cluster with its calibrations read and its recomputation chosen."""
    cluster = with_measurement(with_calibrations(cluster))
    if isinstance(cluster.job, Job):
        cluster = replace(cluster, job=with_recompute_settled(cluster.job, cluster.gpus.kind))
    iteration = iteration_of(cluster)
    return cluster, laid_out(PlacedJob(iteration, loaded_network(cluster, iteration)))


def loaded_network(cluster: Cluster, iteration: Iteration) -> Network:
    """The network as the job's collectives find it."""
    return Network.of(loaded(cluster), iteration.spans)


def loaded(cluster: Cluster) -> Cluster:
    """With each link at the share of its rate that collectives reach."""
    up, out = (
        replace(tier, bytes_per_s=tier.bytes_per_s * tier.efficiency)
        for tier in (cluster.scale_up, cluster.scale_out)
    )
    return replace(cluster, scale_up=up, scale_out=out)


def with_measurement(cluster: Cluster) -> Cluster:
    """With all compute scaled so that the model gives the measured run its measured time."""
    if cluster.measured is None or cluster.compute_scale != 1:
        return cluster
    return replace(cluster, compute_scale=_compute_scale(cluster.measured))


def _compute_scale(measured: Measured) -> float:
    from scipy.optimize import brentq

    _, job = place(measured.cluster)
    costs = plan_circuits(job).planned

    def excess_s(scale: float) -> float:
        return PlacedJob(scaled_compute(job.iteration, scale), job.network).time_s(costs) - measured.step_s

    if not excess_s(1 / _MOST_SCALE) < 0 < excess_s(_MOST_SCALE):
        raise InputError(
            f"job.measured.step: {format_time(measured.step_s)} cannot be reconciled with the "
            f"{format_time(job.time_s(costs))} that the model gives that run. "
            "Check its batch, GPUs and network."
        )
    return float(brentq(excess_s, 1 / _MOST_SCALE, _MOST_SCALE, rtol=1e-6))
