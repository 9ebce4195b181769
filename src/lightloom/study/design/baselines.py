"""Under `parallel: auto`, the baselines of `run` choose their own layouts too."""

from dataclasses import replace

from lightloom.model.cluster import Cluster
from lightloom.study.baseline import Baseline, Search, best_packet_fabric, packet_domains
from lightloom.study.circuits.cabling import CabledRival, best_cabling
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.design.auto import Timed, fastest_layout
from lightloom.study.estimate import estimate
from lightloom.study.place import place


def packets_on_own_layout(cluster: Cluster, rival: Baseline) -> Baseline:
    """The `rival` has the design's layout. The others have the fastest on a tree that blocks nothing."""
    found = [rival]
    for domain in packet_domains(cluster.scale_up):
        tree = Search(replace(cluster, scale_up=domain), rival.job.iteration).non_blocking[0].cluster
        own = fastest_layout(tree)
        if own.cluster.job != rival.cluster.job:
            found.append(best_packet_fabric(own.cluster, own.job.iteration))
    return min(found, key=lambda each: each.estimate.usd_per_iteration)


def cabled_on_own_layout(cluster: Cluster, rival: CabledRival) -> CabledRival:
    own = fastest_layout(cluster, _held_still)
    if own.cluster.job == rival.cluster.job:
        return rival
    found = rival, best_cabling(own.cluster, own.job, own.costs)
    return min(found, key=lambda each: estimate(each.cluster, each.job, [each.costs]).usd_per_iteration)


def _held_still(cluster: Cluster) -> Timed:
    cluster, job = place(cluster)
    costs = plan_circuits(job).static
    return Timed(cluster, job, costs, job.time_s(costs))
