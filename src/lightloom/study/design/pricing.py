"""What one choice of hardware could give at best, and what it gives. All the families share this work."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import parse_cluster
from lightloom.model.cluster import MAX_GPUS, Cluster
from lightloom.model.job import Job
from lightloom.network.network import Network
from lightloom.planning.calibration.tiers import with_calibrations
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.design.auto import Ranking, Timed, on_packet_switches
from lightloom.study.design.families import PODS, caveats
from lightloom.study.design.layouts import with_layout
from lightloom.study.design.problem import Content, DesignProblem
from lightloom.study.flags import obstacles_to
from lightloom.study.ownership import Holdings
from lightloom.study.place import loaded, place, with_measurement

# Work is counted, not timed, so that the answer does not depend on the machine. A unit is about 0.1 s.
_PROMISE_WORK, _RANKING_WORK, _PLACING_WORK, _WORK_A_NODE = 0.1, 0.5, 0.5, 0.4
_SIZES_TRIED, _MOST_SIZES = 3, 12


class Offer(NamedTuple):
    """One choice of hardware, before any layout has been placed on it."""

    hardware: Content
    clusters: list[Cluster]  # by job
    rankings: list[Ranking]
    holdings: Holdings  # with no spares

    def bounds_s(self) -> list[float]:
        return [ranking.best_s() for ranking in self.rankings]


def tokens_of(cluster: Cluster) -> int:
    assert isinstance(cluster.job, Job)
    return cluster.job.batch * cluster.job.sequence


class Pricer:
    def __init__(self, problem: DesignProblem) -> None:
        self.problem, self.work = problem, 0.0
        self._rankings: dict[str, Ranking | InputError] = {}
        self._timed: dict[str, Timed] = {}
        self._caveats: dict[str, bool] = {}
        self._scales: dict[int, float] = {}
        self._charged = set[object]()

    def begin(self) -> None:
        """Each family is charged as if it were alone, whichever process it runs in."""
        self.work = 0.0
        self._charged.clear()
        self._timed.clear()

    def token_s(self, offer: Offer, iterations_s: Sequence[float]) -> float:
        """The time for a token of the jobs' mix."""
        rows = zip(self.problem.workloads, offer.clusters, iterations_s, strict=True)
        return sum(workload.share * time_s / tokens_of(cluster) for workload, cluster, time_s in rows)

    def has_caveats(self, tiers: Content) -> bool:
        """False also where the tiers make no cluster, which `offer` then explains."""
        out = {
            name: own for name, own in tiers["scale_out"].items() if name in ("topology", "switch", "link")
        }
        tiers = tiers | {"scale_out": out}
        if (key := repr(tiers)) not in self._caveats:
            try:
                cluster = self._cluster(0, self.hardware(tiers, self.problem.sample.gpus.count))
                self._caveats[key] = bool(caveats(cluster, len(self.problem.workloads)))
            except InputError:
                self._caveats[key] = False
        return self._caveats[key]

    def offer(self, tiers: Content, spare_share: float, below: float = math.inf) -> Offer:
        """At the files' size, or else at the fastest of the largest sizes that the limits allow."""
        self.work += _PROMISE_WORK
        sizes = [count for count in self._sizes() if count < below]
        if not sizes:
            raise InputError("No smaller cluster is allowed.")
        if "count" in self.problem.stated.get("gpus", {}):
            return self._sized(tiers, sizes[0], spare_share)
        offers, refusals = list[Offer](), list[InputError]()
        for count in sizes:
            try:
                offers.append(self._sized(tiers, count, spare_share))
            except InputError as error:
                refusals.append(error)
            if len(offers) == _SIZES_TRIED or len(refusals) == _MOST_SIZES:
                break
        if not offers:
            limit = "--budget" if self.problem.budget_usd else "--power"
            own = next((error for error in refusals if not str(error).startswith("--")), None)
            raise InputError(f"{limit} is short of what the job needs. {own}") if own else refusals[-1]
        return min(offers, key=lambda offer: self.token_s(offer, offer.bounds_s()))

    def timed(self, cluster: Cluster, keys: Content) -> Timed:
        """With planned circuits. Hardware that differs only in its prices shares one plan."""
        self.work += _PLACING_WORK
        cluster, job = place(with_layout(cluster, keys))
        for obstacle in obstacles_to(cluster, job.network):
            raise InputError(obstacle)
        tiers = cluster.scale_up, replace(cluster.scale_out, link="", costs={}, optics="")
        if known := self._timed.get(key := repr((cluster.job, tiers))):
            levels = dict(zip(known.job.network.levels, job.network.levels, strict=True))
            costs = {
                demand._replace(level=levels[demand.level]): cost for demand, cost in known.costs.items()
            }
            return Timed(cluster, job, costs, known.iteration_s)
        self._charge_planning(job)
        planned = plan_circuits(job).planned
        self._timed[key] = Timed(cluster, job, planned, job.time_s(planned))
        return self._timed[key]

    def _charge_planning(self, job: PlacedJob) -> None:
        for level in job.optical_levels:
            demands = job.demands(level)
            key = level.ports, level.tier.two_way, *((demand.shape, demand.size_bytes) for demand in demands)
            widest = max(demand.shape.size for demand in demands)
            self.work += _WORK_A_NODE * widest * (0.2 if key in self._charged else 1)
            self._charged.add(key)

    def _sizes(self) -> list[int]:
        """Falling, in steps of about a tenth, from the most that the limits allow."""
        gpus = self.problem.sample.gpus
        if "count" in self.problem.stated.get("gpus", {}):
            return [gpus.count]
        most = 1 / self.problem.overrun(Holdings(1, 0, gpus.price_usd, gpus.power_w, 0.0, 0.0))
        ladder = {gpus.per_server * (n << power) for n in range(1, 16) for power in range(20)}
        sizes = [count for count in sorted(ladder, reverse=True) if count <= min(most, MAX_GPUS)]
        return sizes or [gpus.per_server]

    def _sized(self, tiers: Content, count: int, spare_share: float) -> Offer:
        problem, hardware = self.problem, self.hardware(tiers, count)
        clusters = [self._cluster(number, hardware) for number in range(len(problem.workloads))]
        self._within_limits(_holdings(clusters[0], Network.of(clusters[0])), spare_share)
        rankings = [self._ranking(number, cluster) for number, cluster in enumerate(clusters)]
        chosen = with_layout(clusters[0], rankings[0].keys(rankings[0].best_row()) or {})
        network = Network.of(loaded(chosen))
        for obstacle in obstacles_to(chosen, network):
            raise InputError(obstacle)
        return Offer(hardware, clusters, rankings, _holdings(chosen, network))

    def _within_limits(self, held: Holdings, spare_share: float) -> None:
        if self.problem.overrun(held := held._replace(spare_gpus=round(spare_share * held.gpus))) > 1:
            raise self.problem.shortage(held)

    def hardware(self, tiers: Content, count: int) -> Content:
        out, stated = dict(tiers["scale_out"]), self.problem.stated.get("scale_out", {})
        domain = tiers["scale_up"].get("size", self.problem.sample.scale_up.size)
        sample = self.problem.sample
        sites = round(sample.gpus.count / sample.scale_across.size) if sample.scale_across else 1
        if (pods := out.pop(PODS, 0)) > 1:
            filled = domain if count % domain == 0 else 2 ** (domain.bit_length() - 1)
            out["pod"] = domain * math.ceil(count / sites / pods / filled)
            if out["pod"] < min(32, count // 2) or (pods > 2 and count / pods < filled):
                raise InputError(f"scale_out.pod: {count:,} GPUs are too few for {pods} pods.")
        elif pods == 1 and "oversubscription" not in stated:
            out.pop("oversubscription", None)
        if "pod" in out and "oversubscription" in out and out["pod"] < 2 * out["oversubscription"]:
            raise InputError("scale_out.oversubscription: leaves a pod fewer than two uplinks.")
        return {"gpus": {"count": count}, "scale_up": tiers["scale_up"], "scale_out": out}

    def _cluster(self, number: int, hardware: Content) -> Cluster:
        cluster = with_calibrations(
            parse_cluster(self.problem.content(self.problem.workloads[number], hardware), Path())
        )
        if number not in self._scales:
            self._scales[number] = with_measurement(cluster).compute_scale
        return replace(cluster, compute_scale=self._scales[number])

    def _ranking(self, number: int, cluster: Cluster) -> Ranking:
        """Every layout is timed once for each kind of domain, and a shortlist of them for each scale-out."""
        ideal, count = on_packet_switches(cluster), cluster.gpus.count
        up, out = ideal.scale_up, ideal.scale_out
        up = replace(up, ports=1, bytes_per_s=up.ports * up.bytes_per_s)
        domain = repr((number, count, up.size, round(up.bytes_per_s), up.reduction))
        if domain not in self._rankings:
            tree = replace(out, topology="clos", size=max(count, up.size), rails=1, planes=1, nic_ports=1)
            try:
                self._rankings[domain] = Ranking(replace(ideal, scale_up=up, scale_out=tree)).shortlist()
            except InputError as error:
                self._rankings[domain] = error
        if isinstance(shortlist := self._rankings[domain], InputError):
            raise shortlist
        key = repr((domain, out.topology == "rail-only", out.size, out.ports))
        self.work += _RANKING_WORK * (key not in self._charged)
        self._charged.add(key)
        if key not in self._rankings:
            # Rails that meet, and planes, change only the latency a little.
            plain = out if out.topology == "rail-only" else replace(out, topology="clos", rails=1)
            self._rankings[key] = shortlist.on(
                replace(ideal, scale_up=up, scale_out=replace(plain, planes=1, nic_ports=1))
            )
        ranking = self._rankings[key]
        assert isinstance(ranking, Ranking)
        return ranking


def _holdings(cluster: Cluster, network: Network) -> Holdings:
    gpus, bill = cluster.gpus, network.bill()
    network_usd, network_w = sum(line.price_usd for line in bill), sum(line.power_w for line in bill)
    return Holdings(gpus.count, 0, gpus.price_usd, gpus.power_w, network_usd, network_w)
