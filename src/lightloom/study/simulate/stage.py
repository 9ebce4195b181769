"""The ops of one pipeline stage, in order, as stages of traffic."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from lightloom.model.cluster import SCALE_OUT, SCALE_UP
from lightloom.model.iteration import Collective, Compute, Op
from lightloom.model.traffic import Pattern
from lightloom.sim.flow.script import After, Cue, Script
from lightloom.study.network import Network
from lightloom.study.simulate.cluster import WiredCluster
from lightloom.study.simulate.legs import Crossing, Legs
from lightloom.workload.pipeline import Pass
from lightloom.workload.placement import PORTS
from lightloom.workload.streams import Circuits

_LONGEST_LAYER = 64  # in ops


@dataclass
class _Job:
    """A collective under way."""

    cue: Cue
    after: After
    legs: deque[Crossing]
    ready_s: float  # when the next leg is expected to be able to start
    share: float = 1.0  # of the next leg, that is left


class StagePlayer:
    """`now` is what the stage's next op waits for.

    Optical ports serve one collective at a time, so those in the background are cut into pieces that go
    beside compute. The cost model's times only size the pieces, as a runtime's estimates would.
    """

    def __init__(
        self, network: Network, legs: Legs, wired: WiredCluster, script: Script, number: int
    ) -> None:
        self._network, self._wired, self._script, self._number = network, wired, script, number
        self._iteration = network.timer.iteration
        self._stage = self._iteration.stages[number]
        self._legs = cache(lambda op: legs.of(op, number))
        self._handoffs = cache(self._handoff)
        self._folded = [[self._fold(ops) for ops in (c.forward, c.backward)] for c in self._stage.chunks]
        self.now: After = ()
        self._ports_free: After = ()
        self._holding: Circuits | None = None
        self._expected_s = self._packets_free_s = 0.0
        self._jobs: list[_Job] = []
        for op in self._stage.opening:
            self._begin(op, 1)

    def play(self, current: Pass, arrived: After) -> None:
        last_chunk, last_micro = len(self._stage.chunks) - 1, self._iteration.micro_batches - 1
        self.now += arrived
        if current == (True, last_chunk, last_micro):
            for op in filter(_in_background, self._stage.closing):
                self._begin(op, 1)
        beside = len(self._jobs)
        for op, repeats in self._folded[current.chunk][current.backward]:
            self._begin(op, repeats)
        self._finish(0 if current == (False, last_chunk, 0) else beside)

    def hand_off(self, receiver: int) -> After:
        pattern, tier = self._handoffs(receiver)
        startup_s = (self._network.scale_up if tier == SCALE_UP else self._network.scale_out).startup_s
        arrived = self._script.add(
            self._cue("pipeline hand-off", tier), self.now, "startup", startup_s, pattern
        )
        if self._iteration.handoff_blocks:
            self.now = arrived
        return arrived

    def close(self) -> None:
        self._finish(0)
        for op in self._stage.closing:
            if not _in_background(op):
                self._begin(op, 1)

    def _fold(self, ops: tuple[Op, ...]) -> list[tuple[Op, int]]:
        """Folding would put all of one leg before all of the next, where layers overlap them."""
        overlapping = any(_in_background(op) and len(self._legs(op)) > 1 for op in ops)
        return [(op, 1) for op in ops] if overlapping else list(_folded(ops))

    def _begin(self, op: Op, repeats: int) -> None:
        if isinstance(op, Compute):
            self._fill_gap(self._expected_s + op.seconds * repeats)
            self.now = self._script.add(
                self._cue(op.name, "compute", repeats), self.now, "compute", op.seconds
            )
            return
        cue = self._cue(f"{op.group.name} {op.kind}", "", repeats)
        self._jobs.append(job := _Job(cue, self.now, deque(self._legs(op)), self._expected_s))
        if op.background:
            self._send_packets(job)
        else:
            self.now = ()  # the job waits for it already
            self._finish(len(self._jobs) - 1)

    def _finish(self, first: int) -> None:
        """Wait for the jobs from `first` on."""
        for job in self._jobs[first:]:
            while job.legs:
                job.ready_s = max(job.ready_s, self._expected_s)
                self._cross(job, job.share)
            self.now, self._expected_s = self.now + job.after, max(self._expected_s, job.ready_s)
        del self._jobs[first:]

    def _send_packets(self, job: _Job) -> None:
        """Start the job's next legs, as far as they need no optical ports."""
        while job.legs and not job.legs[0].circuits:
            job.ready_s = max(job.ready_s, self._packets_free_s)
            self._cross(job, 1.0)
            self._packets_free_s = job.ready_s

    def _fill_gap(self, end_s: float) -> None:
        """Give the optical ports to background jobs until `end_s`, less the time to retune there and back."""
        for job in self._jobs:
            while job.legs:
                job.ready_s = max(job.ready_s, self._expected_s)
                room_s = (end_s - job.ready_s) / job.cue.repeats - 2 * self._retune_s(job.legs[0])
                if room_s <= 1e-9:
                    break
                self._cross(job, min(job.share, room_s / job.legs[0].seconds))
                self._expected_s = job.ready_s if job.share == 1 else end_s
                self._send_packets(job)
        self._expected_s = end_s

    def _cross(self, job: _Job, share: float) -> None:
        """Play a share of the job's next leg. Optical ports retune as soon as they are free."""
        leg, after = job.legs[0], job.after
        cue = job.cue._replace(track=job.cue.track + leg.tier)
        if retune_s := self._retune_s(leg):
            retune = cue._replace(label=f"retune for {cue.label}")
            self._ports_free = self._script.add(retune, self._ports_free, "retune", retune_s)
        if leg.circuits:
            after += self._ports_free
        job.after = (
            sum((part.play(self._script, cue, after, leg.scale * share) for part in leg.parts), ()) or after
        )
        if leg.circuits:
            self._ports_free, self._holding = job.after, leg.circuits.last
        job.ready_s += leg.seconds * share * cue.repeats
        job.share -= share
        if job.share <= 0:
            job.legs.popleft()
            job.share = 1.0

    def _retune_s(self, leg: Crossing) -> float:
        held = leg.circuits is None or self._holding is None or leg.circuits.first <= self._holding
        return 0.0 if held else self._network.reconfig_s[SCALE_UP]

    def _handoff(self, receiver: int) -> tuple[Pattern, str]:
        on_ports = self._network.scale_up.switch is None
        leg = self._network.placement.handoff(self._iteration, self._number, receiver, on_ports=on_ports)
        lane = np.arange(self._iteration.pipeline.stride)
        src, dst = self._number * len(lane) + lane, receiver * len(lane) + lane
        inside = leg[0].level == PORTS and (self._wired.domain[src] == self._wired.domain[dst]).all()
        over = self._wired.scale_up if inside else self._wired.scale_out
        size_bytes = np.full(len(lane), self._iteration.handoff_bytes)
        pattern = Pattern(src=src, dst=dst, size_bytes=size_bytes, src_lane=lane, dst_lane=lane, over=over)
        return self._wired.steer(leg, pattern), SCALE_UP if inside else SCALE_OUT

    def _cue(self, label: str, row: str, repeats: int = 1) -> Cue:
        return Cue(label, f"stage {self._number} {row}", repeats)


def _in_background(op: Op) -> bool:
    return isinstance(op, Collective) and op.background


def _folded(ops: tuple[Op, ...]) -> Iterator[tuple[Op, int]]:
    """Each run of equal layers as one layer, with how many it stands for."""
    numbers = {op: number for number, op in enumerate(dict.fromkeys(ops))}
    coded, start = [numbers[op] for op in ops], 0

    def repeats(length: int) -> int:
        body, count = coded[start : start + length], 1
        while coded[start + count * length : start + (count + 1) * length] == body:
            count += 1
        return count

    while start < len(ops):
        length = max(range(1, min(_LONGEST_LAYER, len(ops) - start) + 1), key=lambda n: n * (repeats(n) - 1))
        count = repeats(length)
        yield from ((op, count) for op in ops[start : start + length])
        start += length * count
