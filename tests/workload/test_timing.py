import itertools

import numpy as np
import pytest

from lightloom.model.cluster import SCALE_OUT, SCALE_UP
from lightloom.model.iteration import Chunk, Collective, Compute, Group, Iteration, Stage
from lightloom.workload.pipeline import finish_times, pass_order
from lightloom.workload.placement import NICS, PORTS, UPLINKS, Placement
from lightloom.workload.timing import IterationTimer, Priced

TENSOR, DATA = Group("tensor", 2, 1), Group("data", 2, 2)


def slow_finish_times(start_s, busy_s, arrive_s, micro_batches):
    """Relax every dependency until nothing moves."""
    stages, _, interleave = busy_s.shape
    path = [(False, c, s) for c in range(interleave) for s in range(stages)]
    path += [(True, c, s) for _, c, s in path[::-1]]
    before, begin_s = dict(zip(path[1:], path, strict=False)), {}
    while True:
        old, end_s = dict(begin_s), list(start_s)
        for stage in range(stages):
            for backward, chunk, micro in pass_order(stage, stages, interleave, micro_batches):
                ready_s = 0.0
                if source := before.get((backward, chunk, stage)):
                    ready_s = (
                        begin_s.get((source, micro), 0.0) + arrive_s[source[2], int(source[0]), source[1]]
                    )
                begin_s[(backward, chunk, stage), micro] = max(end_s[stage], ready_s)
                end_s[stage] = max(end_s[stage], ready_s) + busy_s[stage, int(backward), chunk]
        if begin_s == old:
            return end_s


@pytest.mark.parametrize(
    ("stages", "interleave", "micro"), [(1, 1, 3), (4, 1, 2), (4, 1, 9), (4, 2, 8), (8, 3, 16)]
)
def test_even_stages_give_the_textbook_bubble(stages, interleave, micro):
    passes_s = np.tile([[1.0], [2.0]], (stages, 1, interleave)) / interleave
    end_s = finish_times(np.zeros(stages), passes_s, passes_s, micro)
    assert end_s.max() == pytest.approx(3 * (micro + (stages - 1) / interleave))


def test_uneven_stages_match_the_reference_at_any_micro_batch_count():
    rng = np.random.default_rng(0)
    for stages, interleave, micro in itertools.product((2, 3, 5), (1, 2, 3), (1, 2, 4, 7, 11)):
        busy_s = rng.random((stages, 2, interleave))
        arguments = (rng.random(stages), busy_s, busy_s + rng.random(busy_s.shape), micro)
        assert finish_times(*arguments) == pytest.approx(slow_finish_times(*arguments))


def time_s(stage, reconfig_s, micro_batches=1):
    """Tensor collectives take 1 s and data ones 10 s, each on circuits of their own."""
    iteration = Iteration(ranks=4, stages=(stage,), micro_batches=micro_batches)
    timer = IterationTimer(iteration, Placement.of(iteration, 4, 4), handoff_on_ports=False)
    prices = {
        use: Priced(use.size_bytes, frozenset([use.shape]), frozenset([use.shape])) for use in timer.counts
    }
    return timer.time_s(prices, {SCALE_UP: reconfig_s, SCALE_OUT: 0.0})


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


def placed(groups, ranks, domain, pod):
    ops = tuple(Collective("", "all-reduce", 64.0, group) for group in groups)
    return Placement.of(Iteration(ranks=ranks, stages=(Stage((Chunk(ops),)),)), domain, pod), ops


def test_an_all_reduce_shrinks_in_the_domain_and_groups_add_up_on_the_uplinks():
    placement, (op,) = placed([Group("data", 64, 8)], 512, domain=32, pod=128)
    found = [
        [(use.level, use.kind, use.size_bytes, use.shape.size) for use in leg] for leg in placement.legs(op)
    ]
    assert found == [
        [(PORTS, "reduce-scatter", 64, 4)],
        [(NICS, "all-reduce", 16, 16), (UPLINKS, "all-reduce", 8 * 64, 4)],
        [(PORTS, "all-gather", 64, 4)],
    ]


def test_groups_are_kept_whole():
    placement, _ = placed([Group("expert", 8, 8), Group("data", 32, 8)], 256, domain=72, pod=144)
    assert (placement.domain, placement.domains, placement.pod, placement.pods) == (64, 4, 128, 2)
