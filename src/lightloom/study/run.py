"""The main job: a cluster's iteration, circuits, parts and goodput, beside its two baselines."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.cluster import Cluster
from lightloom.model.job import Job
from lightloom.sim.campaign import simulate_campaign
from lightloom.study.bundled import cluster_path
from lightloom.study.circuits import plan_circuits
from lightloom.study.flags import IDLE_POWER_SHARE, model_assumptions, obstacles_to, warnings_about
from lightloom.study.network import Network
from lightloom.study.parts import bill_of_materials, inventory
from lightloom.study.result import BEST_STATIC, DESIGN, FAT_TREE, Breakdown, FabricResult, Study
from lightloom.study.steering import SteeringGain, steer_uplinks, steered_slowdowns
from lightloom.workload.calibrated import with_calibrations
from lightloom.workload.iteration import iteration_of
from lightloom.workload.memory import peak_memory, with_recompute_settled
from lightloom.workload.placement import PORTS
from lightloom.workload.timing import Priced, Prices


def run(
    cluster: PathLike | Mapping[str, object] | None = None, *, seed: int = 0, mechanisms: bool = False
) -> Study:
    """Study a cluster file, a mapping with the same keys, or a bundled example by its name.

    `mechanisms` also simulates what each part of the predictive policy gives on its own.
    """
    source = cluster if isinstance(cluster, Mapping) else cluster_path(cluster)
    return study_cluster(read_cluster(source), seed=seed, mechanisms=mechanisms)


def study_cluster(
    cluster: Cluster, *, seed: int = 0, mechanisms: bool = False, baselines: bool = True
) -> Study:
    cluster = with_calibrations(cluster)
    if isinstance(cluster.job, Job):
        cluster = replace(cluster, job=with_recompute_settled(cluster.job, cluster.gpus.kind))
    iteration = iteration_of(cluster)
    network = Network.of(iteration, cluster.scale_up, cluster.scale_out)
    circuitry = plan_circuits(network)
    static, planned = circuitry.static, circuitry.planned
    ways = [static] if planned is static else [planned, static]
    gains = steer_uplinks(network)
    fabrics = [_evaluate(DESIGN, cluster, network, ways, seed, mechanisms, gains)]
    if baselines and network.optical_levels:
        same = replace(fabrics[0], name=BEST_STATIC)
        fabrics.append(
            same
            if planned is static
            else _evaluate(BEST_STATIC, cluster, network, [static], seed, False, gains)
        )
        packets = Network.of(iteration, cluster.scale_up.electrical(), cluster.scale_out.electrical())
        fabrics.append(_evaluate(FAT_TREE, cluster, packets, [plan_circuits(packets).static], seed))
    memory = peak_memory(cluster.job) if isinstance(cluster.job, Job) else None
    obstacles = tuple(obstacles_to(cluster, network, memory))
    return Study(
        cluster=cluster,
        iteration=iteration,
        memory=memory,
        circuitry=circuitry,
        steering=gains,
        fabrics={fabric.name: fabric for fabric in fabrics},
        buildable=not obstacles,
        warnings=(*obstacles, *warnings_about(cluster, network)),
        assumptions=tuple(model_assumptions(network)),
        seed=seed,
    )


def _evaluate(
    name: str,
    cluster: Cluster,
    network: Network,
    ways: list[Prices],
    seed: int,
    mechanisms: bool = False,
    gains: tuple[SteeringGain, ...] = (),
) -> FabricResult:
    gpus, iteration_s = cluster.gpus, network.time_s(ways[0])
    if not iteration_s:
        raise InputError(
            "job.trace: holds no compute, and no collective among these GPUs. Give another trace."
        )
    failing = inventory(network, gpus, ways)
    campaign = simulate_campaign(
        failing,
        cluster.checkpoint,
        cluster.faults,
        days=cluster.days,
        runs=cluster.runs,
        seed=seed,
        ablate=mechanisms,
        steered=steered_slowdowns(failing, gains),
    )
    powered = gpus.count + IDLE_POWER_SHARE * campaign.spare_servers * gpus.per_server
    return FabricResult(
        name=name,
        network=network,
        prices=ways[0],
        iteration_s=iteration_s,
        breakdown=_breakdown(network, ways[0]),
        parts=bill_of_materials(network, gpus),
        inventory=failing,
        campaign=campaign,
        servers_power_w=powered * gpus.power_w,
    )


def _breakdown(network: Network, prices: Prices) -> Breakdown:
    instant, free = dict.fromkeys(network.reconfig_s, 0.0), dict.fromkeys(prices, Priced(0.0))
    scale_up = {use: priced for use, priced in prices.items() if use.level == PORTS and not priced.by_nics}
    totals_s = [
        network.timer.iteration.compute_s,
        *(network.timer.time_s(so_far, instant) for so_far in (free, free | scale_up, prices)),
        network.time_s(prices),
    ]
    return Breakdown(*(max(0.0, round(after - before, 12)) for before, after in pairwise([0.0, *totals_s])))
