"""The part of a cluster that experiments run on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from lightloom.base.files import PathLike
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.cabling import LeafSpine
from lightloom.model.cluster import Cluster
from lightloom.spec.experiment import Workload
from lightloom.spec.roce import Roce

_LEAST_LEAVES = 4  # the fewest on which a cycle of buffers forms
_GRADIENT_GROUPS = ("data", "expert-data")


class Bench(NamedTuple):
    fabric: LeafSpine
    roce: Roce
    workload: Workload


def cluster_bench(source: PathLike | Mapping[str, object], hosts: int = 64) -> Bench:
    """One NIC of each of `hosts` servers, with the scale-out tier's rate and oversubscription."""
    cluster = read_cluster(source)
    tier = cluster.scale_out
    fabric = replace(
        leaf_spine(hosts, tier.oversubscription), bytes_per_s=tier.bytes_per_s, hop_s=max(tier.hop_s, 1e-9)
    )
    return Bench(fabric, cluster.faults.roce, _workload(cluster))


def leaf_spine(hosts: int, oversubscription: float = 1.0) -> LeafSpine:
    """About as many leaves as hosts on each, and at least two spines."""
    leaves = min(hosts, max(_LEAST_LEAVES, round(hosts**0.5)))
    return LeafSpine(hosts=hosts, leaves=leaves, spines=max(2, round(hosts / leaves / oversubscription)))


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
