"""A training iteration as traffic, on the study's circuits. Lane i is the i-th rank of every stage."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lightloom.base.progress import progress
from lightloom.formats.cluster_file import read_cluster
from lightloom.model import graph as links
from lightloom.model.job import Job
from lightloom.model.traffic import Traffic, check_stages
from lightloom.sim.flow.script import After, Script
from lightloom.spec.roce import Roce
from lightloom.study.circuits import plan_circuits
from lightloom.study.network import Network
from lightloom.study.simulate.cluster import WiredCluster
from lightloom.study.simulate.legs import Legs
from lightloom.study.simulate.stage import StagePlayer
from lightloom.workload.calibrated import with_calibrations
from lightloom.workload.iteration import iteration_of
from lightloom.workload.memory import with_recompute_settled
from lightloom.workload.pipeline import pass_order
from lightloom.workload.placement import UPLINKS
from lightloom.workload.timing import Prices


def iteration_scene(source: Path | Mapping[str, object]) -> tuple[links.LinkGraph, Traffic, float, Roce]:
    """The links, the traffic, the cost model's time and the file's settings. Uplinks hold one topology."""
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
    fabric = wired.wiring.network(" and ".join(tiers), ranks_forward=True)
    return fabric, traffic, network.time_s(prices), cluster.faults.roce


def _pipeline(network: Network, prices: Prices, wired: WiredCluster) -> Script:
    """Go round the stages, each taking its passes in order for as long as their inputs have been sent."""
    iteration, script, legs = network.timer.iteration, Script(), Legs(network, prices, wired)
    count, depth = len(iteration.stages), len(iteration.stages) * iteration.interleave
    players = [StagePlayer(network, legs, wired, script, stage) for stage in range(count)]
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
