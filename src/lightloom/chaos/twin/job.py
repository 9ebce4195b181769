"""The training job, played through the network's epochs."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.chaos.twin.conditions import Condition, Conditions
from lightloom.health.faults import Stream
from lightloom.sim.timers.transport import ack_timeout_s, rdma_retry
from lightloom.spec.experiment import Experiment

MAX_ITERATIONS = 500_000


@dataclass(frozen=True, slots=True)
class Stall:
    start_s: float
    end_s: float
    why: str
    fatal: bool = False  # the job gets an error at its end


@dataclass(frozen=True, slots=True)
class Slowdown:
    """The all-reduce takes `factor` times as long."""

    start_s: float
    end_s: float
    factor: float
    why: str


@dataclass
class JobLog:
    iterations: list[tuple[float, float]] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)

    @property
    def failure(self) -> Stall | None:
        return self.stalls[-1] if self.stalls and self.stalls[-1].fatal else None


def play(
    experiment: Experiment, conditions: Conditions, holds: Sequence[Stall], slowdowns: Sequence[Slowdown]
) -> JobLog:
    """`holds` and `slowdowns` are what packet windows found. The first fault strikes in mid all-reduce."""
    compute_s, healthy_s = experiment.workload.compute_s, conditions.healthy_s
    iteration_s = compute_s + healthy_s
    if experiment.end_s > MAX_ITERATIONS * iteration_s:
        raise InputError(
            f"workload: an iteration takes {format_time(iteration_s)}, so over "
            f"{MAX_ITERATIONS:,} fit in the experiment. Give a larger size, some compute, or shorter faults."
        )
    first_s = min(fault.start_s for fault in experiment.faults)
    earlier = math.ceil(first_s / iteration_s) + 1
    job = _TrainingJob(
        conditions, holds, slowdowns, first_s - compute_s - healthy_s / 2 - earlier * iteration_s
    )
    rollback_s, end_s = experiment.rollback_s, experiment.end_s
    while True:
        start_s = job.now_s
        job.now_s += compute_s
        if not job.all_reduce():
            return job.log
        job.log.iterations.append((start_s, job.now_s))
        if start_s >= rollback_s and job.now_s >= end_s:
            return job.log


class _TrainingJob:
    def __init__(
        self, conditions: Conditions, holds: Sequence[Stall], slowdowns: Sequence[Slowdown], now_s: float
    ) -> None:
        self.conditions, self.history, self.bed = conditions, conditions.history, conditions.history.bed
        self.holds, self.slowdowns, self.now_s = (
            sorted(holds, key=lambda hold: hold.start_s),
            slowdowns,
            now_s,
        )
        self.edges_s = sorted({math.inf, *(edge for d in slowdowns for edge in (d.start_s, d.end_s))})
        self.rng, self.log = Stream(self.bed.seed, 0, "job").rng("losses"), JobLog()

    def all_reduce(self) -> bool:
        """False if the job fails in it."""
        left, deadline_s = 1.0, self.now_s + self.bed.roce.collective_timeout_s
        while left > 0 and not self.log.failure:
            epoch = self.history.epoch(self.now_s)
            condition = self.conditions.of(epoch)
            factor = math.prod(d.factor for d in self.slowdowns if d.start_s <= self.now_s < d.end_s)
            whole_s, rate = condition.all_reduce_s * factor, float(condition.timeouts_per_s.sum())
            timeout_s = self.now_s + self.rng.exponential() / rate if rate > 1e-12 else math.inf
            done_s = self.now_s + left * whole_s
            stop_s = max(self.now_s, min(done_s, timeout_s, deadline_s, self._next_change_s(epoch)))
            left, self.now_s = (done_s - stop_s) / whole_s, stop_s
            if self.holds and self.holds[0].start_s <= stop_s:
                self._wait(self.holds.pop(0), deadline_s)
            elif stop_s == timeout_s:
                self._wait(self._time_out(condition), deadline_s)
            elif stop_s == deadline_s:
                self._wait(Stall(stop_s, math.inf, "the all-reduce crawls"), deadline_s)
        return not self.log.failure

    def _next_change_s(self, epoch: int) -> float:
        edge_s = self.edges_s[bisect_right(self.edges_s, self.now_s, hi=len(self.edges_s) - 1)]
        return min(self.history.end_of(epoch), edge_s, self.holds[0].start_s if self.holds else math.inf)

    def _wait(self, stall: Stall, deadline_s: float) -> None:
        if stall.end_s >= deadline_s:
            limit = format_time(self.bed.roce.collective_timeout_s)
            why = f"{stall.why}; the collective timed out after {limit}"
            stall = Stall(stall.start_s, deadline_s, why, fatal=True)
        self.log.stalls.append(stall)
        self.now_s = max(self.now_s, stall.end_s)

    def _time_out(self, condition: Condition) -> Stall:
        """One queue pair stops, with any others that do before the ring notices."""
        rates, roce = condition.timeouts_per_s, self.bed.roce
        stopped = self.rng.random(len(rates)) < rates * condition.all_reduce_s / self.conditions.steps
        stopped[self.rng.choice(len(rates), p=rates / rates.sum())] = True
        pairs = np.flatnonzero(stopped).tolist()
        fates = {pair: rdma_retry(roce, self.now_s, partial(self._answered, pair)) for pair in pairs}
        pair = max(fates, key=lambda pair: (not fates[pair].survived, fates[pair].at_s))
        (survived, end_s), wait_s = fates[pair], ack_timeout_s(roce)
        why = f"{self.bed.pair_name(self.bed.ring, pair)} {self._cause(pair)}"
        if end_s >= self.now_s + roce.collective_timeout_s:
            return Stall(self.now_s, math.inf, why)
        if survived:
            why += f", and waited {round((end_s - self.now_s) / wait_s)} x {format_time(wait_s)} to retry"
        else:
            why += f", and all {roce.retries} retries, {format_time(wait_s)} apart, failed"
        return Stall(self.now_s, end_s, why, fatal=not survived)

    def _answered(self, pair: int, at_s: float) -> bool:
        return bool(self.rng.random() < self.conditions.at(at_s).round_trip[pair])

    def _cause(self, pair: int) -> str:
        cable = self.conditions.worst_cable(self.history.epoch(self.now_s), pair)
        return "had no route" if cable is None else f"lost packets on {self.bed.cable_name(cable)}"
