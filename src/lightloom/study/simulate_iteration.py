"""A training iteration as traffic, on the study's circuits. Lane i is the i-th rank of every stage."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from lightloom.base.progress import progress
from lightloom.formats.cluster_file import read_cluster
from lightloom.model import network as links
from lightloom.model.cluster import SCALE_OUT, SCALE_UP
from lightloom.model.iteration import Collective, Compute, Op
from lightloom.model.job import Job
from lightloom.model.traffic import Pattern, Traffic, check_stages
from lightloom.sim.flow.script import After, Cue, Script
from lightloom.study.circuits import plan_circuits
from lightloom.study.network import Network
from lightloom.study.simulate_cluster import WiredCluster
from lightloom.study.simulate_legs import Crossing, Legs
from lightloom.workload.calibrated import with_calibrations
from lightloom.workload.iteration import iteration_of
from lightloom.workload.memory import with_recompute_settled
from lightloom.workload.pipeline import Pass, pass_order
from lightloom.workload.placement import PORTS, UPLINKS
from lightloom.workload.streams import Circuits
from lightloom.workload.timing import Prices

_LONGEST_LAYER = 64  # in ops


def iteration_scene(source: Path | Mapping[str, object]) -> tuple[links.Network, Traffic, float]:
    """The links, the traffic, and the cost model's time. Uplinks hold their best single topology."""
    cluster = with_calibrations(read_cluster(source))
    if isinstance(cluster.job, Job):
        cluster = replace(cluster, job=with_recompute_settled(cluster.job, cluster.gpus.kind))
    iteration = iteration_of(cluster)
    network = Network.of(iteration, cluster.scale_up, cluster.scale_out)
    circuitry = plan_circuits(network)
    prices = {
        use: (circuitry.static if use.level == UPLINKS else circuitry.planned)[use]
        for use in circuitry.planned
    }
    wired = WiredCluster.of(network, prices)
    script = _pipeline(network, prices, wired)
    tiers = (
        f"{t.switch.name if t.switch else 'electrical'} {t.name}"
        for t in (cluster.scale_up, cluster.scale_out)
    )
    traffic = Traffic(
        f"one iteration of {iteration.ranks:,} GPUs", iteration.pipeline.stride, tuple(script.stages)
    )
    return wired.wiring.network(" and ".join(tiers), ranks_forward=True), traffic, network.time_s(prices)


def _pipeline(network: Network, prices: Prices, wired: WiredCluster) -> Script:
    """Go round the stages, each taking its passes in order for as long as their inputs have been sent."""
    iteration, script, legs = network.timer.iteration, Script(), Legs(network, prices, wired)
    count, depth = len(iteration.stages), len(iteration.stages) * iteration.interleave
    players = [_StagePlayer(network, legs, wired, script, stage) for stage in range(count)]
    queues = [
        deque(pass_order(s, count, iteration.interleave, iteration.micro_batches)) for s in range(count)
    ]
    sent: dict[tuple[int, int], After] = {(0, micro): () for micro in range(iteration.micro_batches)}
    stage = 0

    def position() -> int:
        backward, chunk, _ = queues[stage][0]
        return 2 * depth - 1 - chunk * count - stage if backward else chunk * count + stage

    for _ in progress(range(sum(map(len, queues))), "Laying out the passes"):
        while not queues[stage] or (position(), queues[stage][0].micro_batch) not in sent:
            stage = (stage + 1) % count
        step, current = position(), queues[stage].popleft()
        players[stage].play(current, sent.pop((step, current.micro_batch)))
        hands_on = (step + 1) % depth and iteration.handoff_bytes and count > 1
        receiver = (stage + (-1 if current.backward else 1)) % count
        sent[step + 1, current.micro_batch] = (
            players[stage].hand_off(receiver) if hands_on else players[stage].now
        )
        check_stages(len(script.stages))
    for player in players:
        player.close()
    return script


class _StagePlayer:
    """The ops of one pipeline stage, in order. `now` is what its next op waits for."""

    def __init__(
        self, network: Network, legs: Legs, wired: WiredCluster, script: Script, number: int
    ) -> None:
        self._network, self._wired, self._script, self._number = network, wired, script, number
        self._iteration = network.timer.iteration
        self._stage = self._iteration.stages[number]
        self._legs = cache(lambda op: legs.of(op, number))
        self._handoffs = cache(self._handoff)
        self._folded = [[[*_fold(ops)] for ops in (c.forward, c.backward)] for c in self._stage.chunks]
        self.now: After = ()
        self._ports_free: After = ()
        self._holding: Circuits | None = None
        self._beside = [job for op in self._stage.opening for job in self._begin(op, 1)]

    def play(self, current: Pass, arrived: After) -> None:
        last_chunk, last_micro = len(self._stage.chunks) - 1, self._iteration.micro_batches - 1
        self.now += arrived
        if current == (True, last_chunk, last_micro):
            self._beside += [
                job for op in self._stage.closing if _in_background(op) for job in self._begin(op, 1)
            ]
        folded = self._folded[current.chunk][current.backward]
        self._finish([job for op, repeats in folded for job in self._begin(op, repeats)])
        if current == (False, last_chunk, 0):
            self._finish(self._beside)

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
        self._finish(self._beside)
        for op in self._stage.closing:
            if not _in_background(op):
                self._begin(op, 1)

    def _begin(self, op: Op, repeats: int) -> list[tuple[Cue, After, list[Crossing]]]:
        """Run an op. One in the background is returned, with the legs that wait for the optical ports."""
        if isinstance(op, Compute):
            self.now = self._script.add(
                self._cue(op.name, "compute", repeats), self.now, "compute", op.seconds
            )
            return []
        cue, after, legs = self._cue(f"{op.group.name} {op.kind}", "", repeats), self.now, self._legs(op)
        for order, leg in enumerate(legs):
            if op.background and order and leg.circuits:
                return [(cue, after, legs[order:])]
            after = self._cross(cue, after, leg)
        if op.background:
            return [(cue, after, [])]
        self.now = after
        return []

    def _finish(self, background: list[tuple[Cue, After, list[Crossing]]]) -> None:
        for cue, after, legs in background:
            for leg in legs:
                after = self._cross(cue, after, leg)
            self.now += after
        background.clear()

    def _cross(self, cue: Cue, after: After, leg: Crossing) -> After:
        """Optical ports serve one collective at a time, and retune as soon as the last has ended."""
        cue = cue._replace(track=cue.track + leg.tier)
        if leg.circuits:
            if self._holding is not None and not leg.circuits.first <= self._holding:
                retune, seconds = (
                    cue._replace(label=f"retune for {cue.label}"),
                    self._network.reconfig_s[SCALE_UP],
                )
                self._ports_free = self._script.add(retune, self._ports_free, "retune", seconds)
            after += self._ports_free
        after = sum((part.play(self._script, cue, after, leg.scale) for part in leg.parts), ()) or after
        if leg.circuits:
            self._ports_free, self._holding = after, leg.circuits.last
        return after

    def _handoff(self, receiver: int) -> tuple[Pattern, str]:
        on_ports = self._network.scale_up.switch is None
        leg = self._network.placement.handoff(self._iteration, self._number, receiver, on_ports=on_ports)
        lane = np.arange(self._iteration.pipeline.stride)
        src, dst = self._number * len(lane) + lane, receiver * len(lane) + lane
        inside = leg[0].level == PORTS and (self._wired.domain[src] == self._wired.domain[dst]).all()
        over = self._wired.scale_up if inside else self._wired.scale_out
        size_bytes = np.full(len(lane), self._iteration.handoff_bytes)
        pattern = Pattern(src=src, dst=dst, size_bytes=size_bytes, src_lane=lane, dst_lane=lane, over=over)
        return pattern, SCALE_UP if inside else SCALE_OUT

    def _cue(self, label: str, row: str, repeats: int = 1) -> Cue:
        return Cue(label, f"stage {self._number} {row}", repeats)


def _in_background(op: Op) -> bool:
    return isinstance(op, Collective) and op.background


def _fold(ops: tuple[Op, ...]) -> Iterator[tuple[Op, int]]:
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
