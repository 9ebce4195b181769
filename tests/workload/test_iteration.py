from collections import Counter

import pytest

from lightloom.formats.cluster_file import read_cluster
from lightloom.workload.iteration import iteration_of
from lightloom.workload.layers import model_flops
from lightloom.workload.memory import peak_memory, with_recompute_settled

PARAMETERS = 8.03e9


def cluster(parallel, gpus, model="llama-3.1-8b", **job):
    job = {"model": model, "parallel": parallel, "batch": 64, "recompute": "none"} | job
    return read_cluster({"job": job, "gpus": {"count": gpus}})


def volumes(described):
    iteration, found = iteration_of(described), Counter()
    for op, count in iteration.stages[0].collectives(iteration.micro_batches):
        found[op.group.name, op.kind] += op.size_bytes * count
    return found


@pytest.mark.parametrize("model", ["llama-3.1-8b", "deepseek-v3"])
def test_the_stages_together_do_the_models_flops(model):
    described = cluster({"tensor": 2, "context": 2, "pipeline": 4, "data": 4}, 64, model, interleave=2)
    iteration = iteration_of(described)
    passes_s = sum(
        stage.compute_s(iteration.micro_batches) - stage.compute_s(0) for stage in iteration.stages
    )
    assert 16 * passes_s * 989e12 * described.job.efficiency == pytest.approx(model_flops(described.job))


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

    assert compute_s(precision="fp32") / compute_s() == pytest.approx(2, rel=0.01)
    assert 0.5 < compute_s(precision="fp8") / compute_s() < 0.6
    assert compute_s() < compute_s(recompute="selective") < compute_s(recompute="full") < compute_s() * 4 / 3
    assert compute_s(compute="7 s") == pytest.approx(7)


@pytest.mark.parametrize(("zero", "bytes_each"), [(0, 18), (1, 6 + 12 / 8), (2, 2 + 16 / 8), (3, 18 / 8)])
def test_memory_of_model_states(zero, bytes_each):
    memory = peak_memory(cluster({}, 8, zero=zero).job)
    assert memory.total_bytes - memory.activations_bytes == pytest.approx(bytes_each * PARAMETERS, rel=1e-3)


def test_auto_recomputes_only_as_much_as_memory_requires():
    def chosen(sequence):
        described = cluster({"tensor": 8}, 8, recompute="auto", sequence=sequence)
        return with_recompute_settled(described.job, described.gpus.kind).recompute

    assert [chosen(sequence) for sequence in (8192, 2**17, 2**19)] == ["none", "selective", "full"]
