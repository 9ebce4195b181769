"""Pipeline schedules against the bubbles that their papers derive, and what the network adds to a job."""

from dataclasses import replace

import numpy as np
import pytest

from lightloom import simulate
from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Chunk, Collective, Compute, Fanout, Group, Iteration, Stage
from lightloom.sim.analytic.placed import PlacedJob
from lightloom.study.place import loaded_network

EIGHT = Group.of("all", (8, 1))


def time_s(iteration, **scale_up):
    job = {"model": "llama-3.1-8b", "parallel": {}}
    links = {"bandwidth": "1 GB/s", "ports": 1, "startup": "0 s", "hop": "0 s", "efficiency": 1} | scale_up
    cluster = read_cluster({"job": job, "gpus": {"count": iteration.ranks}, "scale_up": links})
    placed = PlacedJob(iteration, loaded_network(cluster, iteration))
    return placed.time_s(placed.packet_costs())


def alone(*ops):
    return Iteration(ranks=8, stages=(Stage((Chunk(ops),)),))


@pytest.mark.parametrize("stages", [2, 4, 8])
def test_each_schedule_has_its_published_bubble(stages):
    forward_s, inputs_s, weights_s, micro_batches = 1.0, 1.0, 1.0, 4 * stages
    chunk = Chunk(*((Compute("pass", seconds),) for seconds in (forward_s, inputs_s, weights_s)))
    split = Iteration(ranks=stages, stages=(Stage((chunk,)),) * stages, micro_batches=micro_batches)
    whole = replace(split, stages=(Stage((Chunk(chunk.forward, chunk.backward + chunk.weights),)),) * stages)
    both_ways = replace(split, stages=(Stage((chunk, chunk)),) * stages, micro_batches=micro_batches // 2)
    bubbles_s = [
        time_s(iteration) - 3 * micro_batches
        for iteration in (
            whole,
            replace(split, schedule="zero-bubble"),
            replace(both_ways, schedule="dualpipe"),
        )
    ]
    backward_s = inputs_s + weights_s
    assert bubbles_s[:2] == pytest.approx([(stages - 1) * (forward_s + backward_s), (stages - 1) * forward_s])
    # DualPipe's own figure is for passes that run in fused pairs, so it is only a bound here.
    assert (
        (stages / 2 - 1) * forward_s
        <= bubbles_s[2]
        <= (stages / 2 - 1) * (forward_s + 2 * backward_s - 3 * weights_s)
    )


@pytest.mark.parametrize(("compute_s", "expected_s"), [(10, 10 + 0.25 * 7), (1, 7)])
def test_overlap_leaks_its_share(compute_s, expected_s):
    gather = Collective("weights", "all-gather", 8e9, EIGHT, background=True, exposed=0.25)
    assert time_s(alone(gather, Compute("work", compute_s))) == pytest.approx(expected_s)


def test_link_efficiency_and_reduction_in_the_switch():
    reduce = alone(Collective("gradients", "all-reduce", 8e9, EIGHT))
    assert time_s(reduce, reduction=False) == pytest.approx(14)
    assert time_s(reduce, reduction=False, efficiency=0.5) == pytest.approx(28)
    assert time_s(reduce, reduction=True) == pytest.approx(14 / 1.25)


@pytest.mark.parametrize(("places", "limit"), [(8, 8), (32, 8), (8, 4), (64, 4), (4, 4)])
def test_merged_copies_are_those_of_a_random_router(places, limit):
    rng, tokens = np.random.default_rng(0), 2000
    scores = rng.random((tokens, 8, 32)) + (rng.random((tokens, 8)).argsort(1) < limit)[..., None]
    chosen = scores.reshape(tokens, 256).argsort(1)[:, -8:] // (256 // places)
    copies = np.mean([len(set(row)) for row in chosen.tolist()])
    assert 8 * Fanout(8, 8, limit).share(places) == pytest.approx(copies, rel=0.09)


@pytest.mark.parametrize(
    "job",
    [
        {"schedule": "zero-bubble", "interleave": 2, "zero": 2, "overlap": ["data", "tensor", "expert"]},
        {"schedule": "dualpipe", "dispatcher": "deepep", "sequence_parallel": False},
    ],
)
def test_simulate_plays_the_same_iteration(job):
    model = {"hidden_size": 2048, "num_hidden_layers": 8, "num_attention_heads": 16, "vocab_size": 8000}
    model |= {"intermediate_size": 1024, "num_experts": 16, "num_experts_per_tok": 4}
    parallel = {"tensor": 2, "pipeline": 4, "expert": 4, "expert_tensor": 1}
    job = {"model": model, "parallel": parallel, "batch": 16} | job
    thin = {"scale_up": {"size": 2, "bandwidth": "100 Gb/s"}, "scale_out": {"bandwidth": "400 Gb/s"}}
    played = simulate({"job": job, "gpus": {"count": 16, "per_server": 2}} | thin)
    assert played.time_s == pytest.approx(played.planned_s, rel=0.05)
