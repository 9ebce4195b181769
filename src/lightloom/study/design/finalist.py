"""The full treatment for a family's best: what `run` does, and how that moves with each assumption."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import parse_cluster
from lightloom.model.cluster import SCALE_UP, Cluster, Tier
from lightloom.network.network import HARDWARE
from lightloom.network.outline import Outline
from lightloom.sim.campaign.estimate import estimate_goodput
from lightloom.study.break_even import relocked_s
from lightloom.study.design import doubt
from lightloom.study.design.families import caveats
from lightloom.study.design.problem import Content, DesignProblem, JobShare
from lightloom.study.design.result import Design, Sensitivity, Service
from lightloom.study.design.search import Tried, dearest
from lightloom.study.parts import recovery
from lightloom.study.result import Study
from lightloom.study.run import study_cluster

_SLOW_RELOCK_S = 0.01  # Optics that take longer are of the commodity kind.


def finalist(problem: DesignProblem, family: str, tried: Tried) -> Design:
    contents = [
        problem.content(workload, tried.hardware, layout)
        for workload, layout in zip(problem.workloads, tried.layouts, strict=True)
    ]
    studies = [
        study_cluster(parse_cluster(own, Path()), seed=problem.seed, baselines=False) for own in contents
    ]
    jobs = tuple(map(_service, problem.workloads, contents, studies))
    held, study = dearest([own.design for own in studies]), max(studies, key=lambda own: own.design.cost_usd)
    cluster, network = study.cluster, study.design.job.network
    return Design(
        family=family,
        jobs=jobs,
        optical=any(level.switch_ports or level.topology == "ring" for level in network.levels),
        retunes=any(own.circuitry.planned is not own.circuitry.static for own in studies),
        caveats=tuple(caveats(cluster, len(jobs))),
        scale_up=_in_words(cluster.scale_up, cluster),
        scale_out=_in_words(cluster.scale_out, cluster),
        outline=Outline.of(network)._asdict(),
        parts=study.design.parts,
        doubted_usd=_doubted_usd(study),
        holdings=held,
        terms=cluster.costs,
        score=float(problem.score(sum(job.share / job.tokens_per_s for job in jobs), held)),
    )


def _service(workload: JobShare, content: Content, study: Study) -> Service:
    fabric, outcome = study.design, study.design.campaign.policies["reactive"]
    assert study.job and study.memory and study.iteration.tokens and fabric.layout
    if not outcome.goodput:
        raise InputError("faults: leave the job no time to train. Check their rates.")
    return Service(
        name=workload.name,
        model=study.job.model.name,
        share=workload.share,
        cluster=content,
        layout=fabric.layout,
        tokens_per_iteration=study.iteration.tokens,
        iteration_s=fabric.iteration_s,
        breakdown=fabric.breakdown,
        goodput=outcome.goodput,
        goodput_ci95=outcome.goodput_ci95,
        memory_bytes=study.memory.total_bytes,
        usd_per_million_tokens=fabric.usd_per_million_tokens() or 0.0,
        responses=dict(_to_rates(study)) | _to_relocks(study),
    )


def _to_rates(study: Study) -> Iterator[tuple[str, Sensitivity]]:
    """By the closed form."""
    cluster, fabric = study.cluster, study.design
    failing, answer = replace(fabric.inventory, spare_servers=None), recovery(cluster, fabric.iteration_s)

    def figures(kind: str, times: float) -> tuple[float, float]:
        scale = {**cluster.faults.scale, kind: times * cluster.faults.scale.get(kind, 1.0)}
        try:
            goodput, spares = estimate_goodput(
                failing, answer, replace(cluster.faults, scale=scale), days=cluster.days
            )
        except InputError:  # more faults than a campaign may hold
            return 1e3, 1.0
        return 1 / max(goodput, 1e-3), max(spares, 1)

    assumed = figures("server", 1.0)
    for kind, name in doubt.RATE_OF.items():
        if kind == "server" or any(parts.kind == kind for parts in failing.parts):
            low, high = (figures(kind, times) for times in doubt.RANGES[name])
            yield name, Sensitivity(*map(tuple, (np.array([low, assumed, high]) / assumed).T.tolist()))


def _to_relocks(study: Study) -> dict[str, Sensitivity]:
    """By the plans that were already made."""
    found: dict[str, Sensitivity] = {}
    for level in study.circuitry.between:
        assert level.switch
        relock_s = level.switch.relock_s
        name = doubt.SLOW_RELOCK if relock_s > _SLOW_RELOCK_S else doubt.FAST_RELOCK
        factors = doubt.factor(name, np.linspace(-1, 1, 9))
        times_s = np.array([relocked_s(study, level, relock_s * each) for each in factors])
        before = found[name].time if name in found else 1.0
        found[name] = Sensitivity(tuple((times_s / times_s[4] * before).tolist()), (1.0, 1.0))
    return found


def _doubted_usd(study: Study) -> dict[str, float]:
    """A price that the file states is taken as a quote."""
    cluster, parts = study.cluster, {label: part for part, label in HARDWARE.items()}
    assumed, found = {default.name for default in cluster.defaults}, Counter[str]()
    for line in study.design.parts:
        if f"{line.tier.replace('-', '_')}.prices.{parts[line.part]}" in assumed:
            found[doubt.PRICE_OF[parts[line.part]]] += line.price_usd  # type: ignore[assignment]
    doubted: dict[str, float] = dict(found)
    doubted |= {doubt.GPU: cluster.gpus.price_usd} if "price" not in cluster.gpus.given else {}
    doubted |= (
        {doubt.ELECTRICITY: cluster.costs.electricity} if "electricity" not in cluster.costs.given else {}
    )
    return doubted


def _in_words(tier: Tier, cluster: Cluster) -> str:
    words = [tier.topology or ("circuits" if tier.switch else "switched")]
    if tier.name == SCALE_UP:
        words[0] += f" of {tier.size:,}"
        words += [f"{tier.ports} ports"] * (tier.topology != "switched")
    elif tier.optical_nics:
        words += [f"regions of {tier.size:,}", f"{tier.optical_nics} optical NICs"]
    elif tier.size < cluster.gpus.count:
        words += [f"pods of {tier.size:,} at {tier.oversubscription:.3g}:1"]
    words += [f"{tier.planes} planes"] * (tier.planes > 1)
    words += [f"{tier.nic_ports} ports a NIC"] * (tier.nic_ports > tier.planes)
    words += [f"{tier.switch.name} switches"] if tier.switch else []
    return ", ".join([*words, *["circulators"] * tier.circulators, f"{tier.link} links"])
