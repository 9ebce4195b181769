"""The part of a cluster that experiments run on."""

from collections.abc import Mapping
from typing import NamedTuple

from lightloom.base.files import PathLike
from lightloom.chaos.fabrics import part_of
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.cluster import Cluster
from lightloom.model.graph import LinkGraph
from lightloom.network.network import Network
from lightloom.planning.calibration.tiers import with_calibrations
from lightloom.spec.experiment import TIERS, Workload
from lightloom.spec.roce import Roce

_GRADIENT_GROUPS = ("data", "expert-data")


class Bench(NamedTuple):
    """What an experiment needs besides its faults and probes."""

    fabric: LinkGraph
    roce: Roce
    workload: Workload
    in_cluster: bool = False


def cluster_bench(source: PathLike | Mapping[str, object], hosts: int = 64, tier: str = "scale_out") -> Bench:
    cluster = with_calibrations(read_cluster(source))
    return Bench(part_of(tier_graph(cluster, tier), hosts), cluster.faults.roce, _workload(cluster), True)


def tier_graph(cluster: Cluster, tier: str) -> LinkGraph:
    """Every cable and switch of `scale_up` or `scale_out`."""
    return Network.of(cluster).graph(-TIERS.index(tier))  # A hybrid's packet switches are its last tier.


def _workload(cluster: Cluster) -> Workload:
    """The job's own compute, and an all-reduce of as many bytes as its gradients take on one GPU."""
    from lightloom.workload.iteration import iteration_of  # slow to import

    iteration = iteration_of(cluster)
    sizes = [
        sum(
            op.size_bytes * times
            for op, times in stage.collectives(iteration.micro_batches)
            if op.group.name in _GRADIENT_GROUPS and op.kind != "all-gather"
        )
        for stage in iteration.stages
    ]
    return Workload(size_bytes=max(sizes) or Workload().size_bytes, compute_s=iteration.compute_s)
