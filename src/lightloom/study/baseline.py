"""The best packet fabric for a job: the one that gives the cheapest token, on the design's GPUs and NICs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from lightloom.base.errors import InputError
from lightloom.model.cluster import Cluster, Tier, electrical_link
from lightloom.model.iteration import Iteration
from lightloom.network.network import Network
from lightloom.sim.analytic.placed import Costs, PlacedJob
from lightloom.spec.catalogue.links import MEDIA
from lightloom.spec.catalogue.parts import COPPER_REACH_GPUS, PLUGGABLE, nvlink_costs, part_cost
from lightloom.spec.tiers import is_tree
from lightloom.study.circuits.choose import plan_circuits
from lightloom.study.estimate import StudyEstimate, estimate
from lightloom.study.ownership import usd_per_hour
from lightloom.study.place import loaded

TREES = ("clos", "rail-optimised", "rail-only")  # where two cost the same, the first is kept
RATIOS = (1.5, 2, 3, 4, 8, 16, 32)
_LEAST_UPLINKS = 4
_WORTHWHILE = 1 - 1e-4


class Candidate(NamedTuple):
    cluster: Cluster
    network: Network


class Baseline(NamedTuple):
    cluster: Cluster
    job: PlacedJob
    costs: Costs
    estimate: StudyEstimate
    contenders: tuple[StudyEstimate, ...] = ()  # its own first, then those that other prices could favour


def best_packet_fabric(cluster: Cluster, iteration: Iteration) -> Baseline:
    """Searches the domain, the topology, the pods and their uplinks. The tiers follow from the radix."""
    domains = list(packet_domains(cluster.scale_up))
    searches = [Search(replace(cluster, scale_up=up), iteration) for up in domains]
    others = []
    if domains[0] is not cluster.scale_up:
        others = [
            Search(replace(cluster, scale_up=replace(domains[0], size=size)), iteration)
            for size in _other_sizes(cluster, iteration, domains[0].size)
        ]
        promising = min([searches[0], *others], key=lambda search: _usd(search.plain))
        searches += [promising] * (promising is not searches[0])
    best = min((search.best() for search in searches), key=_usd)
    tried = (each for search in dict.fromkeys([*searches, *others]) for each in search.tried.values())
    return best._replace(contenders=(best.estimate, *(each for each in tried if each is not best.estimate)))


def _other_sizes(cluster: Cluster, iteration: Iteration, own: int) -> list[int]:
    """A group that fills a domain needs a whole one as its spare. Smaller ones or a full rack avoid that."""
    server = cluster.gpus.per_server
    smaller = {size for span in iteration.spans if (size := -(-span // server) * server) < own}
    rack = COPPER_REACH_GPUS // server * server
    return sorted(smaller, reverse=True) + [rack] * (own < rack)


def is_packet_tree(cluster: Cluster) -> bool:
    return all(not tier.switch and is_tree(tier.topology) for tier in (cluster.scale_up, cluster.scale_out))


def packet_domains(tier: Tier) -> Iterator[Tier]:
    """The design's own domain on packet switches, and one rack if that domain had to be made larger."""
    if tier.switch is None and is_tree(tier.topology):
        yield tier
        return
    rate = tier.bytes_per_s
    costs = {**nvlink_costs(rate), PLUGGABLE: part_cost(PLUGGABLE, rate), **tier.costs}
    for size in sorted({tier.size, min(tier.size, COPPER_REACH_GPUS)}):
        yield replace(tier.electrical(), topology="clos", size=size, link=electrical_link(size), costs=costs)


class Search:
    """The scale-out trees for one kind of scale-up domain."""

    def __init__(self, cluster: Cluster, iteration: Iteration) -> None:
        tier = replace(cluster.scale_out.electrical(), wiring=None)
        if not MEDIA[tier.link].optical:  # copper does not reach across a cluster
            costs = {PLUGGABLE: part_cost(PLUGGABLE, tier.bytes_per_s), **tier.costs}
            tier = replace(tier, link=PLUGGABLE, costs=costs)
        self._cluster, self._iteration = replace(cluster, scale_out=tier), iteration
        self._spans, self._domain = iteration.spans, cluster.scale_up.size
        self._gpus = cluster.scale_across.size if cluster.scale_across else cluster.gpus.count
        whole = max(self._gpus, self._domain)
        self.tried: dict[Network, StudyEstimate] = {}
        self.non_blocking = [self.candidate(topology, whole, whole) for topology in TREES]

    def candidate(self, topology: str, pod: int, uplinks: int) -> Candidate:
        cluster = self._cluster
        rails = (1, math.gcd(self._domain, cluster.gpus.per_server), self._domain)[TREES.index(topology)]
        tier = replace(cluster.scale_out, topology=topology, rails=rails, size=pod, ports=uplinks)
        cluster = replace(cluster, scale_out=replace(tier, oversubscription=pod / uplinks))
        return Candidate(cluster, Network.of(loaded(cluster), self._spans))

    def pods(self) -> dict[int, list[int]]:
        """Each size of pod that the job fills in its own way, with its numbers of uplinks, falling."""
        domains = self.non_blocking[0].network.levels[0].packing
        counts = {2**power for power in range(self._gpus.bit_length())}
        counts |= {-(-span // domains.size) for span in domains.spans}
        counts = {count for count in counts if count * self._domain < self._gpus}
        filled = {domains.grouped(count).size: count * self._domain for count in sorted(counts, reverse=True)}
        # A pod of under a quarter of a switch saves no port, and only sends more through the core.
        least = min(self._cluster.scale_out.radix // 4, max(filled, default=0))
        uplinks = {
            pod: sorted(
                {math.ceil(gpus / ratio) for ratio in RATIOS} - {*range(_LEAST_UPLINKS)}, reverse=True
            )
            for gpus, pod in filled.items()
            if gpus >= least
        }
        return {pod: choices for pod, choices in uplinks.items() if choices}

    def weighed(self, candidate: Candidate) -> Baseline:
        job = PlacedJob(self._iteration, candidate.network)
        costs = plan_circuits(job).static
        found = self.tried[candidate.network] = estimate(candidate.cluster, job, [costs])
        return Baseline(candidate.cluster, job, costs, found)

    @cached_property
    def plain(self) -> Baseline:
        return self.weighed(self.non_blocking[0])

    def best(self) -> Baseline:
        """Trees are weighed with their faults in order of promise, until none is left that could win."""
        best = plain = self.plain
        promises = [
            (self._promise(plain, each, plain.estimate.iteration_s), each) for each in self.non_blocking[1:]
        ]
        for pod, choices in self.pods().items():
            promises += self._most_promising(plain, pod, choices)
        for promise_usd, candidate in sorted(promises, key=lambda pair: pair[0]):
            if promise_usd < _usd(best) * _WORTHWHILE:
                found = self.weighed(candidate)
                best = found if _usd(found) < _usd(best) * _WORTHWHILE else best
        return best

    def _most_promising(
        self, plain: Baseline, pod: int, choices: list[int]
    ) -> Iterator[tuple[float, Candidate]]:
        """For each topology, the uplinks that best trade time for price. One placed job times them all."""
        job = PlacedJob(self._iteration, self.candidate(TREES[0], pod, choices[0]).network)
        costs, core = plan_circuits(job).static, job.demands(job.network.tiers[1][1])
        thinned = [{**costs, **{d: job.by_packets(d, n / choices[0]) for d in core}} for n in choices]
        times_s = job.times_s(thinned).tolist()
        for topology in TREES:
            promises = []
            for uplinks, time_s in zip(choices, times_s, strict=True):
                with suppress(InputError):  # too few uplinks for its rails and planes
                    candidate = self.candidate(topology, pod, uplinks)
                    promises.append((self._promise(plain, candidate, time_s), candidate))
            if promises:
                yield min(promises, key=lambda pair: pair[0])

    def _promise(self, plain: Baseline, candidate: Candidate, iteration_s: float) -> float:
        """What an iteration would cost if the candidate's faults were no worse than the plain tree's."""
        known, bill, terms = plain.estimate, candidate.network.bill(), self._cluster.costs
        held = known.holdings._replace(
            network_usd=sum(line.price_usd for line in bill), network_w=sum(line.power_w for line in bill)
        )
        ours, theirs = (sum(usd_per_hour(each, terms).values()) for each in (held, known.holdings))
        usd = known.usd_per_iteration * (ours / theirs if theirs else 1) * iteration_s / known.iteration_s
        self.tried[candidate.network] = StudyEstimate(iteration_s, known.goodput, held, usd, None, bill)
        return usd


def _usd(baseline: Baseline) -> float:
    return baseline.estimate.usd_per_iteration
