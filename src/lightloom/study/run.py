"""The main job: a cluster's iteration, circuits, parts and goodput, beside its two baselines."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.cluster import Cluster
from lightloom.model.job import Job
from lightloom.planning.calibration.tiers import with_calibrations
from lightloom.sim.analytic.placed import Cost, Costs, PlacedJob
from lightloom.sim.campaign import simulate_campaign
from lightloom.study.baseline import Baseline, best_packet_fabric, is_packet_tree
from lightloom.study.bundled import cluster_path
from lightloom.study.circuits.cabling import CabledRival, best_cabling, is_switched_optically
from lightloom.study.circuits.choose import plan_circuits, plan_design
from lightloom.study.circuits.steering import SteeringGain, steer_uplinks, steered_slowdowns
from lightloom.study.design.baselines import cabled_on_own_layout, packets_on_own_layout
from lightloom.study.design.layouts import keys_of
from lightloom.study.estimate import estimate
from lightloom.study.flags import model_assumptions, obstacles_to, warnings_about
from lightloom.study.parts import holdings, inventory, prices, recovery
from lightloom.study.place import place, with_measurement
from lightloom.study.result import BEST_STATIC, DESIGN, FAT_TREE, Breakdown, FabricResult, Study
from lightloom.workload.memory import peak_memory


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
    asked = cluster = with_measurement(with_calibrations(cluster))
    cluster, job = place(cluster)
    circuitry = plan_design(job)
    static, planned = circuitry.static, circuitry.planned
    alternatives = [static] if planned is static else [planned, static]
    gains = steer_uplinks(job)
    fabrics = [_evaluate(DESIGN, cluster, job, alternatives, seed, mechanisms, gains)]
    if baselines and is_switched_optically(job):
        cabled = best_cabling(cluster, job, static)
        cabled = cabled_on_own_layout(asked, cabled) if asked.open_job else cabled
        fabrics.append(_baseline(BEST_STATIC, cabled, seed))
    if baselines:
        fabrics.append(_fat_tree(asked, cluster, fabrics[0], seed))
    memory = peak_memory(cluster.job) if isinstance(cluster.job, Job) else None
    obstacles = tuple(obstacles_to(cluster, job.network))
    return Study(
        cluster=cluster,
        iteration=job.iteration,
        memory=memory,
        circuitry=circuitry,
        steering=gains,
        fabrics={fabric.name: fabric for fabric in fabrics},
        obstacles=obstacles,
        warnings=(*obstacles, *warnings_about(cluster, job)),
        assumptions=tuple(model_assumptions(cluster, job)),
        seed=seed,
        searched_layouts=asked.open_job is not None,
    )


def _fat_tree(asked: Cluster, cluster: Cluster, design: FabricResult, seed: int) -> FabricResult:
    """The best packet fabric, which may be the design itself."""
    best = best_packet_fabric(cluster, design.job.iteration)
    best = packets_on_own_layout(asked, best) if asked.open_job else best
    found = _baseline(FAT_TREE, best, seed)
    if not is_packet_tree(cluster) or any(obstacles_to(cluster, design.job.network)):
        return found
    own = estimate(cluster, design.job, [design.costs])
    found = replace(found, contenders=(*best.contenders, own))
    return min(
        replace(design, name=FAT_TREE, contenders=(own, *best.contenders)),
        found,
        key=FabricResult.usd_per_iteration,
    )


def _baseline(name: str, rival: Baseline | CabledRival, seed: int) -> FabricResult:
    return replace(
        _evaluate(name, rival.cluster, rival.job, [rival.costs], seed), contenders=rival.contenders
    )


def _evaluate(
    name: str,
    cluster: Cluster,
    job: PlacedJob,
    alternatives: list[Costs],
    seed: int,
    mechanisms: bool = False,
    gains: tuple[SteeringGain, ...] = (),
) -> FabricResult:
    iteration_s = job.time_s(alternatives[0])
    if not iteration_s:
        raise InputError(
            "job.trace: holds no compute, and no collective among these GPUs. Give another trace."
        )
    failing, bill = inventory(job, cluster, alternatives), job.network.bill()
    campaign = simulate_campaign(
        failing,
        recovery(cluster, iteration_s),
        cluster.faults,
        days=cluster.days,
        runs=cluster.runs,
        seed=seed,
        ablate=mechanisms,
        prices=prices(cluster, bill, failing),
        steered=steered_slowdowns(failing, gains),
    )
    if mechanisms and any(cost.scheduler == "foldfit" for cost in alternatives[0].values()):
        without_s = job.time_s(plan_circuits(job, foldfit=False).planned)
        campaign = replace(campaign, foldfit_gain=without_s / iteration_s - 1)
    return FabricResult(
        name=name,
        layout=keys_of(cluster.job) if isinstance(cluster.job, Job) else None,
        job=job,
        costs=alternatives[0],
        iteration_s=iteration_s,
        breakdown=_breakdown(job, alternatives[0]),
        parts=bill,
        inventory=failing,
        campaign=campaign,
        holdings=holdings(cluster, bill, failing, campaign.spare_servers),
        terms=cluster.costs,
    )


def _breakdown(job: PlacedJob, costs: Costs) -> Breakdown:
    instant, free = dict.fromkeys(job.network.levels, 0.0), dict.fromkeys(costs, Cost(0.0))
    scale_up = {d: cost for d, cost in costs.items() if d.level in job.network.tiers[0] and not cost.by_nics}
    totals_s = [
        job.iteration.compute_s,
        *job.times_s([free, free | scale_up, costs], instant).tolist(),
        job.time_s(costs),
    ]
    return Breakdown(*(max(0.0, round(after - before, 12)) for before, after in pairwise([0.0, *totals_s])))
