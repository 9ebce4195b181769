"""The best hardware and layouts within one family.

Each choice of hardware has a promise: its own bill, with the layouts' times on packet switches and the best
goodput seen so far. The search tries the most promising of the choices that differ from its best in one key,
and then of all the others, until no promise beats its best or its work is used up.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from operator import ne
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.study.design.auto import TOLERANCE, Ranking, Timed
from lightloom.study.design.families import Family, caveats
from lightloom.study.design.layouts import keys_of
from lightloom.study.design.pricing import Offer, Pricer
from lightloom.study.design.problem import Content
from lightloom.study.estimate import StudyEstimate, estimate
from lightloom.study.ownership import Holdings
from lightloom.study.result import FabricResult

WORK = 60.0  # for each family, in the units of `Pricer`
_FIRST_TRIES, _LATER_TRIES, _LAST_TRIES = 3, 1, 24  # layouts of a job on one choice of hardware
_GOODPUT_HOPE = 1.005
_SPARE_FACTORS = (0.5, 0.75, 1.25, 1.5, 2.0)
Choice = tuple[int, ...]


class Tried(NamedTuple):
    choice: Choice
    offer: Offer
    timed: list[Timed]  # by job
    estimates: list[StudyEstimate]
    losses: list[Floats]  # by job and layout: what it is expected to lose against its bound
    score: float
    spares: int | None = None  # if not the usual number

    @property
    def hardware(self) -> Content:
        own = self.offer.hardware
        return own if self.spares is None else own | {"gpus": own["gpus"] | {"spare_servers": self.spares}}

    @property
    def layouts(self) -> list[Content]:
        return [keys_of(each.cluster.job) for each in self.timed]  # type: ignore[arg-type]


class FamilySearch:
    def __init__(self, pricer: Pricer, family: Family) -> None:
        self._pricer, self._problem, self._family = pricer, pricer.problem, family
        self._choices = [*product(*(range(len(options)) for _, options in family.dimensions))]
        self._offers: dict[Choice, Offer | None] = {}
        self._tries: dict[str, int] = {}  # by hardware: how many layouts it was allowed
        self._goodputs, self._spare_share = [0.0] * len(self._problem.workloads), math.inf
        self._needed_share = 0.0  # of spares, by the limits
        self.best: dict[bool, Tried] = {}  # by whether it may have caveats
        self.refusals: list[InputError] = []
        self.placed, self.complete = 0, True

    def run(self) -> None:
        """First with parts that can be bought, and then with any. Each step has its own allowance of work."""
        self._pricer.begin()
        quick, every = self._family.quick_dimensions(), range(len(self._family.dimensions))
        for daring in (False, True):
            has_best = daring in self.best
            self._start(daring, self._allowing(0.3))
            self._descend(daring, quick, self._allowing(0.3))
            self._descend(daring, every, self._allowing(0.15 if has_best else 0.5))
            if daring in self.best:
                self._try(self.best[daring].choice, daring, _LAST_TRIES, self._allowing(0.1))
        for daring in (False, True):
            self._exhaust(daring, self._allowing(0.1))
        self.best = {daring: self._with_best_spares(tried) for daring, tried in self.best.items()}

    def _allowing(self, share: float) -> float:
        return self._pricer.work + share * WORK * self._problem.effort * len(self._problem.workloads)

    def _start(self, daring: bool, work: float) -> None:
        """From the first choice that works, in the order of how far each is from the usual one."""
        for choice in sorted(self._choices, key=lambda choice: (np.count_nonzero(choice), sum(choice))):
            if daring in self.best or self._pricer.work > work:
                return
            if self._may_pass(choice, daring):
                self._try(choice, daring, _FIRST_TRIES, work)

    def _descend(self, daring: bool, dimensions: Sequence[int], work: float) -> None:
        while daring in self.best:
            near = self._family.neighbours(self.best[daring].choice, dimensions)
            if not self._try_most_promising(near, daring, _LATER_TRIES, work):
                return

    def _exhaust(self, daring: bool, work: float) -> None:
        if daring not in self.best:
            return
        held = self.best[daring].choice
        choices = sorted(self._choices, key=lambda choice: sum(map(ne, held, choice)))
        for tries in (_LATER_TRIES, _LAST_TRIES):
            while self._try_most_promising(choices, daring, tries, work):
                pass
        self.complete &= self._pricer.work <= work

    def _try_most_promising(self, choices: Iterable[Choice], daring: bool, tries: int, work: float) -> bool:
        promises, is_spent = {}, self._pricer.work > work
        for choice in choices:
            if choice not in self._offers and self._pricer.work > work:
                continue
            offer = self._may_pass(choice, daring) and self._offers[choice]
            if offer and self._tries.get(repr(offer.hardware), 0) < tries:
                promises[choice] = self._promise(offer, offer.bounds_s())
        hopeful = [
            choice for choice in promises if promises[choice] < self.best[daring].score * (1 - TOLERANCE / 2)
        ]
        if not hopeful or is_spent:
            return False
        self._try(min(hopeful, key=promises.__getitem__), daring, tries, work)
        return True

    def _may_pass(self, choice: Choice, daring: bool) -> bool:
        """Whether the hardware can be built, within the limits, from the parts that are allowed."""
        if not daring and self._pricer.has_caveats(self._family.hardware(choice)):
            return False
        if choice not in self._offers:
            try:
                self._offers[choice] = self._pricer.offer(self._family.hardware(choice), self._needed_share)
            except InputError as error:
                self._offers[choice] = None
                self.refusals.append(error)
        return self._offers[choice] is not None

    def _promise(self, offer: Offer, iterations_s: Sequence[float]) -> float:
        kept_s = [
            each_s / (_GOODPUT_HOPE * goodput)
            for each_s, goodput in zip(iterations_s, self._goodputs, strict=True)
        ]
        held = offer.holdings._replace(spare_gpus=int(self._spare_share * offer.holdings.gpus))
        return float(self._problem.score(self._pricer.token_s(offer, kept_s), held))

    def _try(self, choice: Choice, daring: bool, tries: int, work: float) -> None:
        rival = self.best.get(daring)
        offer = rival.offer if rival and rival.choice == choice else self._offers[choice]
        assert offer
        self._tries[repr(offer.hardware)] = tries
        losses = [_expected_losses(rival, job, own) for job, own in enumerate(offer.rankings)]
        found, times_s = [], offer.bounds_s()
        for job, ranking in enumerate(offer.rankings):
            below_s = self._longest_s(offer, times_s, job, rival.score) if rival else math.inf
            options = self._layouts(offer, job, ranking, below_s, losses[job], tries, work)
            options += [(rival.timed[job], rival.estimates[job])] if rival and rival.offer is offer else []
            if not options:
                return
            found.append(
                min(
                    options,
                    key=lambda own: float(
                        self._problem.score(own[0].iteration_s / max(own[1].goodput, 1e-9), own[1].holdings)
                    ),
                )
            )
            times_s[job] = found[-1][0].iteration_s
        self._keep(choice, offer, [own for own, _ in found], [own for _, own in found], losses, daring)

    def _keep(
        self,
        choice: Choice,
        offer: Offer,
        timed: list[Timed],
        estimates: list[StudyEstimate],
        losses: list[Floats],
        daring: bool,
    ) -> None:
        held = dearest(estimates)
        if self._problem.overrun(held) > 1:
            self.refusals.append(self._problem.shortage(held))
            # With room for that many spares, the limits may allow a smaller cluster.
            share, self._offers[choice] = held.spare_gpus / held.gpus, None
            with suppress(InputError):
                smaller = self._pricer.offer(self._family.hardware(choice), share, below=held.gpus)
                self._offers[choice], self._needed_share = smaller, min(share, self._needed_share or share)
                self._try(choice, daring, _LATER_TRIES, math.inf)
            return
        tried = Tried(choice, offer, timed, estimates, losses, self._score(offer, estimates))
        if math.isinf(tried.score):
            self.refusals.append(InputError("faults: leave the job no time to train. Check their rates."))
            return
        self._goodputs = [max(best, own.goodput) for best, own in zip(self._goodputs, estimates, strict=True)]
        self._spare_share = min(self._spare_share, held.spare_gpus / held.gpus)
        for kind in {True, bool(caveats(offer.clusters[0], len(timed)))}:
            if kind not in self.best or tried.score <= self.best[kind].score:
                self.best[kind] = tried

    def _layouts(
        self,
        offer: Offer,
        job: int,
        ranking: Ranking,
        below_s: float,
        losses: Floats,
        tries: int,
        work: float,
    ) -> list[tuple[Timed, StudyEstimate]]:
        found: list[tuple[Timed, StudyEstimate]] = []

        def time_s(row: int) -> float:
            self.placed += 1
            try:
                timed = self._pricer.timed(offer.clusters[job], ranking.keys(row) or {})
                found.append((timed, own := estimate(timed.cluster, timed.job, [timed.costs])))
            except InputError as error:
                self.refusals.append(error)
                return math.inf
            # A layout that strands GPUs, or loses more to faults, counts as that much slower.
            bare = offer.holdings._replace(
                spare_gpus=int(min(self._spare_share * own.holdings.gpus, own.holdings.spare_gpus))
            )
            dearer = (
                float(self._problem.score(1.0, own.holdings) / (self._problem.score(1.0, bare) or 1.0)) or 1.0
            )
            return timed.iteration_s * dearer * max(1.0, self._goodputs[job] / max(own.goodput, 1e-9))

        for count, _ in enumerate(ranking.promising(time_s, below_s, losses), 1):
            if count >= tries or self._pricer.work > work:
                break
        return found

    def _longest_s(self, offer: Offer, times_s: list[float], job: int, score: float) -> float:
        """The iteration of one job at which the hardware would only equal that score."""
        others, more = (
            self._promise(offer, [*times_s[:job], own_s, *times_s[job + 1 :]]) for own_s in (0.0, 1.0)
        )
        return (score - others) / (more - others) if more > others else 0.0

    def _score(self, offer: Offer, estimates: Sequence[StudyEstimate]) -> float:
        if not all(own.goodput for own in estimates):
            return math.inf
        token_s = self._pricer.token_s(offer, [own.iteration_s / own.goodput for own in estimates])
        return float(self._problem.score(token_s, dearest(estimates)))

    def _with_best_spares(self, tried: Tried) -> Tried:
        if "spare_servers" in self._problem.stated.get("gpus", {}):
            return tried
        usual = dearest(tried.estimates).spare_gpus // self._problem.sample.gpus.per_server
        best = tried if len(tried.timed) == 1 else tried._replace(spares=usual)
        for spares in sorted({round(usual * factor) for factor in _SPARE_FACTORS} - {usual}):
            estimates = [
                estimate(
                    replace(own.cluster, gpus=replace(own.cluster.gpus, spare_servers=spares)),
                    own.job,
                    [own.costs],
                )
                for own in tried.timed
            ]
            score = self._score(tried.offer, estimates)
            if score < best.score * (1 - TOLERANCE / 2) and self._problem.overrun(dearest(estimates)) <= 1:
                best = tried._replace(estimates=estimates, score=score, spares=spares)
        return best


def _expected_losses(rival: Tried | None, job: int, ranking: Ranking) -> Floats:
    """Where the shortlist is the same, the best layout so far comes first, as its circuits are planned."""
    if rival is None or rival.offer.rankings[job].table is not ranking.table:
        return np.zeros(len(ranking.table))
    row = ranking.row_of(rival.layouts[job])
    own = rival.timed[job].iteration_s / rival.offer.rankings[job].bounds_s[row] - 1
    losses = np.maximum(rival.losses[job], own + TOLERANCE)
    losses[row] = own
    return losses


def dearest(results: Sequence[StudyEstimate | FabricResult]) -> Holdings:
    """Jobs fill the racks in their own ways, so their bills may differ. The most of each is bought."""
    return Holdings(*map(max, zip(*(own.holdings for own in results), strict=True)))
