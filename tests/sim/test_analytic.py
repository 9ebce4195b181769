import itertools
from dataclasses import replace

import numpy as np
import pytest

from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Chunk, Collective, Compute, Group, Iteration, Stage
from lightloom.network.network import Network
from lightloom.sim.analytic.placed import Cost, PlacedJob
from lightloom.workload.pipeline import pass_table

TENSOR, DATA = Group.of("tensor", (2, 1)), Group.of("data", (2, 2))


def placed(iteration, domain=4, pod=1024):
    described = {"job": {"model": "llama-3.1-8b", "parallel": {}}, "gpus": {"count": iteration.ranks}}
    described |= {"scale_up": {"size": domain}, "scale_out": {"pod": pod, "uplinks": 1, "switch": "fat-tree"}}
    return PlacedJob(iteration, Network.of(read_cluster(described), iteration.spans))


def pipeline_s(passes_s, micro_batches, handoff_s=0.0, blocks=False):
    """`passes_s` is by [stage, chunk, backward]."""
    stages = [
        Stage(tuple(Chunk(*((Compute("", s),) for s in chunk)) for chunk in stage)) for stage in passes_s
    ]
    iteration = Iteration(
        ranks=len(stages),
        stages=tuple(stages),
        micro_batches=micro_batches,
        handoff_bytes=1,
        handoff_blocks=blocks,
    )
    job = placed(iteration, domain=1)
    return job.time_s(dict.fromkeys(job.graph.counts, Cost(handoff_s)))


def slow_pipeline_s(passes_s, micro_batches, handoff_s, blocks):
    """Relax every dependency until nothing moves. A stage sends one hand-off at a time."""
    stages, interleave, _ = passes_s.shape
    path = [(0, c, s) for c in range(interleave) for s in range(stages)]
    path += [(1, c, s) for _, c, s in path[::-1]]
    before, arrived_s = dict(zip(path[1:], path, strict=False)), {}
    while True:
        old, ends_s = dict(arrived_s), []
        for stage, order in enumerate(pass_table(stages, interleave, micro_batches).tolist()):
            now_s = sent_s = 0.0
            for backward, chunk, micro in order:
                here = (backward, chunk, stage)
                now_s = (
                    max(now_s, arrived_s.get((before.get(here), micro), 0.0))
                    + passes_s[stage, chunk, backward]
                )
                sends = here not in (path[len(path) // 2 - 1], path[-1])
                if sends:
                    now_s = max(now_s, sent_s)
                    sent_s = now_s + handoff_s
                arrived_s[here, micro] = sent_s if sends else now_s
                now_s = max(now_s, sent_s * blocks)
            ends_s.append(now_s)
        if arrived_s == old:
            return max(ends_s)


@pytest.mark.parametrize(
    ("stages", "interleave", "micro"), [(1, 1, 3), (4, 1, 2), (4, 1, 9), (4, 2, 8), (8, 3, 16)]
)
def test_even_stages_give_the_textbook_bubble(stages, interleave, micro):
    passes_s = np.tile([1.0, 2.0], (stages, interleave, 1)) / interleave
    assert pipeline_s(passes_s, micro) == pytest.approx(3 * (micro + (stages - 1) / interleave))


def test_uneven_stages_match_the_reference_at_any_micro_batch_count():
    rng = np.random.default_rng(0)
    for stages, interleave, micro in itertools.product((2, 3, 5), (1, 2, 3), (1, 2, 4, 7, 11)):
        arguments = (rng.random((stages, interleave, 2)), micro, rng.random(), bool(rng.integers(2)))
        assert pipeline_s(*arguments) == pytest.approx(slow_pipeline_s(*arguments))


def on_own_circuits(job):
    """Tensor collectives take 1 s and data ones 10 s, each on circuits of their own."""
    return {d: Cost(d.size_bytes, frozenset([d.shape]), frozenset([d.shape])) for d in job.graph.counts}


def time_s(stage, reconfig_s, micro_batches=1):
    job = placed(Iteration(ranks=4, stages=(stage,), micro_batches=micro_batches))
    return job.time_s(on_own_circuits(job), {job.network.levels[0]: reconfig_s})


def tensor():
    return Collective("", "all-gather", 1, TENSOR)


def data(background=False):
    return Collective("", "all-gather", 10, DATA, background)


@pytest.mark.parametrize(("gap_s", "expected_s"), [(0, 17), (1, 17), (3, 17), (5, 19)])
def test_the_return_to_the_first_topology_is_paid_unless_compute_hides_it(gap_s, expected_s):
    stage = Stage((Chunk((tensor(),)),), closing=(data(), Compute("", gap_s)))
    assert time_s(stage, reconfig_s=3) == expected_s


def test_micro_batches_on_the_same_circuits_never_retune():
    assert time_s(Stage((Chunk((tensor(), Compute("", 1)), (tensor(),)),)), 100, micro_batches=5) == 15


@pytest.mark.parametrize(("reconfig_s", "expected_s"), [(0, 1 + 8 + 1 + 2), (1, 1 + 8 + 1 + 1 + 4 + 1)])
def test_background_traffic_gets_the_gaps_less_two_retunes(reconfig_s, expected_s):
    stage = Stage((Chunk((tensor(),), (Compute("", 8), tensor())),), closing=(data(background=True),))
    assert time_s(stage, reconfig_s) == expected_s


@pytest.mark.parametrize(("compute_s", "expected_s"), [(4, 11), (10, 11), (12, 13)])
def test_the_weights_that_the_first_pass_cannot_hide_go_ahead_of_it(compute_s, expected_s):
    stage = Stage((Chunk((Compute("", compute_s), tensor())),), opening=(data(background=True),))
    job = placed(Iteration(ranks=4, stages=(stage,)))
    assert job.time_s(on_own_circuits(job)) == expected_s
    spans = list(job.timeline(on_own_circuits(job)))
    assert next(span.start_s for span in spans if span.row == "compute") == max(0, 10 - compute_s)


def test_a_batch_gives_what_its_candidates_give_alone():
    layer = (data(background=True), Compute("", 3), tensor())
    stage = Stage((Chunk(layer * 5, layer * 3),), (data(background=True),), (data(), Compute("", 1)))
    job, rng = (
        placed(Iteration(ranks=8, stages=(stage,) * 2, micro_batches=4, handoff_bytes=1)),
        np.random.default_rng(1),
    )
    batch = [
        {d: replace(c, seconds=rng.random() * 9) for d, c in on_own_circuits(job).items()} for _ in range(20)
    ]
    delays = {job.network.levels[0]: 0.5}
    assert job.times_s(batch, delays).tolist() == [job.time_s(costs, delays) for costs in batch]
    assert len(job.graph.arrays.order) < 20, "equal layers are stored once"


@pytest.mark.parametrize(("pod", "expected_s"), [(1, 10), (2, 20), (4, 40)])
def test_stages_in_one_pod_share_its_uplinks(pod, expected_s):
    """Each of four stages has one rank in each of two pods, and they all reduce at once."""
    stage = Stage((Chunk(()),), closing=(Collective("", "all-gather", 1, Group.of("data", (2, 4))),))
    job = placed(Iteration(ranks=8, stages=(stage,) * 4, stage_stride=1), domain=1, pod=pod)
    costs = {demand: Cost(10.0 if demand.level.below else 1.0) for demand in job.graph.counts}
    assert job.time_s(costs) == pytest.approx(expected_s, rel=0.01)
