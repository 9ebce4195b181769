"""From a cluster file's settings to its job on its network."""

from dataclasses import replace

from lightloom.model.cluster import Cluster
from lightloom.model.job import Job
from lightloom.network.network import Network
from lightloom.planning.calibration.tiers import with_calibrations
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.workload.iteration import iteration_of
from lightloom.workload.memory import with_recompute_settled


def place(cluster: Cluster) -> tuple[Cluster, PlacedJob]:
    """Also returns the cluster with its calibrations read and its recomputation chosen."""
    cluster = with_calibrations(cluster)
    if isinstance(cluster.job, Job):
        cluster = replace(cluster, job=with_recompute_settled(cluster.job, cluster.gpus.kind))
    iteration = iteration_of(cluster)
    return cluster, PlacedJob(iteration, Network.of(cluster, iteration.spans))
