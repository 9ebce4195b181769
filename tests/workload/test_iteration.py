from collections import Counter

import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import read_cluster
from lightloom.workload.iteration import iteration_of
from lightloom.workload.layout import Layout
from lightloom.workload.memory import memory_bytes, peak_memory, with_recompute_settled
from lightloom.workload.operators import Operators, model_flops

PARAMETERS = 8.03e9


def cluster(parallel, gpus, model="llama-3.1-8b", **job):
    job = {"model": model, "parallel": parallel, "batch": 64, "recompute": "none"} | job
    return read_cluster({"job": job, "gpus": {"count": gpus}})


def volumes(described):
    iteration, found = iteration_of(described), Counter()
    for op, count in iteration.stages[0].collectives(iteration.micro_batches):
        found[op.group.name, op.kind] += op.size_bytes * count
    return found


@pytest.mark.parametrize("schedule", ["1f1b", "zero-bubble", "dualpipe"])
@pytest.mark.parametrize("model", ["llama-3.1-8b", "deepseek-v3"])
def test_at_a_stated_efficiency_the_stages_together_do_the_models_flops(model, schedule):
    job = {"interleave": 1 if schedule == "dualpipe" else 2, "schedule": schedule, "efficiency": 0.5}
    described = cluster({"tensor": 2, "context": 2, "pipeline": 4, "data": 4}, 64, model, **job)
    iteration = iteration_of(described)
    passes_s = sum(
        stage.compute_s(iteration.micro_batches) - stage.compute_s(0) for stage in iteration.stages
    )
    assert 16 * passes_s * 989e12 * 0.5 == pytest.approx(model_flops(described.job), rel=1e-4)


def test_flops_are_six_a_parameter_plus_causal_attention():
    job = cluster({}, 8).job
    per_token = 6 * (PARAMETERS - 128_256 * 4096) + 6 * 32 * 8192 * 4096
    assert model_flops(job) == pytest.approx(64 * 8192 * per_token, rel=1e-3)


@pytest.mark.parametrize(
    ("zero", "expected"),
    [
        (0, {"all-reduce": 4}),
        (1, {"reduce-scatter": 4, "all-gather": 2}),
        (2, {"reduce-scatter": 4 * 8, "all-gather": 2}),
        (3, {"reduce-scatter": 4 * 8, "all-gather": 2 * 2 * 8}),
    ],
)
def test_bytes_a_parameter_under_each_zero_stage(zero, expected):
    found = {kind: size / PARAMETERS for (_, kind), size in volumes(cluster({}, 8, zero=zero)).items()}
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("recompute", "a_layer"), [("none", 4), ("full", 6)])
def test_tensor_gathers_a_layer(recompute, a_layer):
    found = volumes(cluster({"tensor": 8}, 8, recompute=recompute))
    assert found["tensor", "all-gather"] == 64 * (32 * a_layer + 2) * 8192 * 4096 * 2


def test_experts_exchange_tokens_four_times_a_layer_and_keep_their_own_gradients():
    found = volumes(cluster({"expert": 8}, 16, "mixtral-8x7b"))
    assert found["expert", "all-to-all"] == 4 * 32 * 4 * (2 * 8192 * 4096 * 2)
    assert found["expert-data", "reduce-scatter"] == 4 * 32 * 3 * 4096 * 14_336


def test_precision_recomputation_and_a_measurement_set_the_compute():
    def compute_s(**job):
        return iteration_of(cluster({}, 8, **job)).compute_s

    flat_s = compute_s(efficiency=0.5)
    assert compute_s(precision="fp32", efficiency=0.5) / flat_s == pytest.approx(2, rel=0.01)
    assert 0.5 < compute_s(precision="fp8", efficiency=0.5) / flat_s < 0.6
    assert 0.7 < compute_s(precision="fp8") / compute_s() < compute_s(precision="mxfp8") / compute_s() < 0.9
    assert compute_s() < compute_s(recompute="selective") < compute_s(recompute="full") < compute_s() * 4 / 3
    assert compute_s(compute="7 s") == pytest.approx(7)


@pytest.mark.parametrize(("zero", "bytes_each"), [(0, 18), (1, 6 + 12 / 8), (2, 2 + 16 / 8), (3, 16 / 8)])
def test_memory_of_model_states(zero, bytes_each):
    memory = peak_memory(cluster({}, 8, zero=zero).job)
    assert memory.weights_bytes + memory.gradients_bytes + memory.optimizer_bytes == pytest.approx(
        bytes_each * PARAMETERS, rel=1e-3
    )


def test_auto_recomputes_only_as_much_as_memory_requires():
    def chosen(sequence):
        described = cluster({"tensor": 8}, 8, recompute="auto", sequence=sequence)
        return with_recompute_settled(described.job, described.gpus.kind).recompute

    assert [chosen(sequence) for sequence in (8192, 2**17, 2**19)] == ["none", "selective", "full"]


def test_hybrid_sharding_gathers_within_a_shard_and_reduces_across_them():
    described = cluster({"shard": 4}, 16, zero=3)
    sizes = Counter()
    for op, count in iteration_of(described).stages[0].collectives(4):
        sizes[op.kind, op.group.axes] += op.size_bytes * count / PARAMETERS
    within, across = ((4, 1),), ((4, 4),)
    expected = {
        ("all-gather", within): 2 * 2 * 4,
        ("reduce-scatter", within): 4 * 4,
        ("all-reduce", across): 1,
    }
    assert sizes == pytest.approx(expected, rel=1e-3)
    assert peak_memory(described.job).optimizer_bytes == pytest.approx(8 * PARAMETERS / 4, rel=1e-3)


def test_folded_experts_take_a_stages_ranks_afresh():
    parallel = cluster(
        {"tensor": 2, "expert": 8, "expert_tensor": 1, "pipeline": 2}, 32, "mixtral-8x7b"
    ).job.parallel
    assert parallel.group("expert").members(32)[0].tolist() == [*range(8)]
    assert parallel.group("expert-data").members(32)[0].tolist() == [0, 8]
    assert parallel.group("data").members(32)[0].tolist() == [*range(0, 16, 2)]


@pytest.mark.parametrize(
    ("parallel", "job", "message"),
    [
        ({"expert_tensor": 3}, {}, "expert_tensor: 3 does not divide"),
        ({"shard": 3}, {}, "shard: 3 does not divide"),
        ({}, {"schedule": "zero-bubble"}, "needs a pipeline"),
        ({"pipeline": 2}, {"schedule": "dualpipe", "interleave": 2}, "no interleave"),
        ({"pipeline": 4}, {"schedule": "dualpipe", "batch": 16}, "multiple of 8 from 32 up"),
        ({}, {"recomputed": ["attention"]}, "is for selective"),
    ],
)
def test_a_layout_that_cannot_run_is_refused(parallel, job, message):
    with pytest.raises(InputError, match=message):
        cluster(parallel, 16, **job)


@pytest.mark.parametrize(
    "job", [{}, {"zero": 3, "precision": "fp8", "dispatcher": "deepep"}, {"schedule": "dualpipe"}]
)
def test_an_array_of_layouts_is_priced_as_each_would_be_alone(job):
    degrees = [
        {"pipeline": 2, "expert": 8},
        {"tensor": 4, "pipeline": 4, "expert": 2},
        {"tensor": 2, "context": 2, "pipeline": 8, "expert": 4, "expert_tensor": 1},
    ]
    clusters = [cluster(each, 64, "mixtral-8x7b", batch=256, **job) for each in degrees]
    layouts = Layout(*np.array([Layout.of(each.job) for each in clusters], float).T)
    first, iterations = clusters[0], list(map(iteration_of, clusters))
    passes_s = [
        np.mean([s.compute_s(each.micro_batches) - s.compute_s(0) for s in each.stages])
        for each in iterations
    ]
    assert Operators(first.job, first.gpus.kind, layouts).passes_s() == pytest.approx(passes_s)
    assert memory_bytes(first.job, layouts) == pytest.approx(
        [peak_memory(each.job).total_bytes for each in clusters]
    )
