import math
import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.collectives import families
from lightloom.collectives.library import algorithm_names, build, collective_name, form_names, rebuild
from lightloom.collectives.replay import replay
from lightloom.model.schedule import COLLECTIVES

EVERY = [(c, name) for c in COLLECTIVES for name in algorithm_names(c) + form_names(c)]
SIZE = 3 * 2.0**20


def transfers(schedule):
    return [
        {(int(u), int(v)): pytest.approx(b) for u, v, b in zip(*step.transfers(), strict=True)}
        for step in schedule.steps
    ]


def published_steps(collective, algorithm, n, m):
    levels = range(int(math.log2(n)))

    def shift(k, size):
        return {(u, (u + k) % n): size for u in range(n)}

    def swing(i):
        r = (1 - (-2) ** (i + 1)) // 3
        return {(u, (u - r if u % 2 else u + r) % n): m / 2 ** (i + 1) for u in range(n)}

    halving = [shift(2**i, m / 2 ** (i + 1)) for i in levels]
    return {
        ("all-reduce", "ring"): [shift(1, m / n)] * (2 * n - 2),
        ("all-reduce", "recursive-doubling"): halving + halving[::-1],
        ("all-reduce", "swing"): [swing(i) for i in [*levels, *reversed(levels)]],
        ("all-to-all", "pairwise"): [shift(k, m / n) for k in range(1, n)],
        ("all-to-all", "bruck"): [shift(2**i, m / 2) for i in levels],
        ("all-to-all", "direct"): [{(u, v): m / n for u in range(n) for v in range(n) if u != v}],
        ("broadcast", "binomial"): [{(u, u + 2**i): m for u in range(2**i)} for i in levels],
    }[collective, algorithm]


@pytest.mark.parametrize("nodes", [2, 4, 8, 32])
@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [
        *(("all-reduce", name) for name in ("ring", "recursive-doubling", "swing")),
        *(("all-to-all", name) for name in ("pairwise", "bruck", "direct")),
        ("broadcast", "binomial"),
    ],
)
def test_plain_names_give_the_published_steps_whatever_the_ports(collective, algorithm, nodes):
    schedule = build(collective, algorithm, nodes, SIZE, ports=4)
    assert schedule.algorithm == algorithm
    assert transfers(schedule) == published_steps(collective, algorithm, nodes, SIZE)


@pytest.mark.parametrize(("collective", "algorithm"), EVERY)
def test_every_algorithm_delivers_and_its_name_rebuilds_it(collective, algorithm):
    for nodes, ports in [(1, 2), (2, 3), (3, 1), (6, 2), (7, 4), (12, 6), (15, 3), (16, 4), (22, 2)]:
        root = nodes // 3 if collective == "broadcast" else 0
        schedule = build(collective, algorithm, nodes, SIZE, ports=ports, root=root)
        replay(schedule)
        assert rebuild(replace(schedule, make_program=None)).make_program().root == root


@pytest.mark.parametrize("algorithm", algorithm_names("all-gather") + form_names("all-gather"))
@pytest.mark.parametrize("nodes", [9, 14, 16])
def test_gathers_receive_no_block_twice(algorithm, nodes):
    steps = [step.transfers() for step in build("all-gather", algorithm, nodes, SIZE, ports=4).steps]
    received = sum(np.bincount(dst, size, nodes) for _, dst, size in steps)
    assert received == pytest.approx([SIZE * (nodes - 1) / nodes] * nodes)


@pytest.mark.parametrize("algorithm", ["ring-torus:4x6", "direct-torus:4x6", "swing-torus:4x6"])
def test_torus_forms_send_along_one_axis(algorithm):
    for step in build("all-reduce", algorithm, 24, SIZE).steps:
        src, dst, _ = step.transfers()
        assert ((src % 4 == dst % 4) ^ (src // 4 == dst // 4)).all()


def test_a_multiport_ring_divides_the_load_of_a_link_by_its_ports():
    steps = build("all-reduce", "ring-multiport", 16, SIZE, ports=4).steps
    assert sum(step.peak_bytes for step in steps) == pytest.approx(2 * 15 / 16 * SIZE / 4)


def test_mixed_radix_stops_its_scatter_early():
    schedule = families.mixed_radix("all-reduce", 24, SIZE, [2, 3], [4])
    outward = [([1], SIZE / 2), ([2, 4], SIZE / 6)]
    assert [(s.dst.tolist(), s.peak_bytes) for s in schedule.steps] == [
        *outward,
        ([6, 12, 18], SIZE / 6),
        *outward[::-1],
    ]


@pytest.mark.parametrize("seed", range(30))
def test_families_deliver_with_random_parameters(seed):
    rng = random.Random(seed)
    radices = [rng.randint(2, 4) for _ in range(3)]
    cut, full = rng.randint(0, 3), math.prod(radices)
    replay(families.mixed_radix("all-reduce", full, SIZE, radices[:cut], radices[cut:]))
    nodes = rng.randint(2, full)
    for collective in COLLECTIVES[:5]:
        replay(families.mixed_radix(collective, nodes, SIZE, radices))
    strides = [1, *(rng.randint(-nodes, nodes) for _ in range(rng.randint(0, 5)))]
    replay(families.breadth_first("all-reduce", nodes, SIZE, strides))
    gather = families.breadth_first("all-gather", nodes, SIZE, strides).algorithm
    replay(families.scatter_gather(nodes, SIZE, radices[0], gather))
    relayed = families.relayed(nodes, SIZE, [strides[i : i + 2] for i in range(0, len(strides), 2)])
    replay(rebuild(replace(relayed, make_program=None)))
    replay(families.pipelined("broadcast", "ring", nodes, SIZE, radices[1], lanes=cut + 1))
    replay(families.pipelined("all-reduce", "binary-tree", nodes, SIZE, radices[1], lanes=cut + 1))


@pytest.mark.parametrize("radix", [2, 3, 5])
def test_whole_vector_takes_the_fewest_steps_at_any_node_count(radix):
    for nodes in range(2, 34):
        schedule = families.whole_vector(nodes, SIZE, radix)
        replay(schedule)
        assert radix ** (len(schedule.steps) - 1) < nodes <= radix ** len(schedule.steps)
        assert all(len(step.dst) < radix and step.peak_bytes == SIZE for step in schedule.steps)


@pytest.mark.parametrize(("nodes", "strides"), [(64, [1, 63, 8, 56]), (37, [1, 6, 10]), (50, [1, 2, 7, 31])])
def test_breadth_first_meets_the_bound_of_its_densest_set_of_strides(nodes, strides):
    schedule = families.breadth_first("all-gather", nodes, nodes, strides)
    seen = layer = {0}
    for step in schedule.steps:
        new = {(u + s) % nodes for u in layer for s in strides} - seen
        choices = [{s for s in strides if (v - s) % nodes in layer} for v in new]
        subsets = [set(c) for k in range(1, len(strides) + 1) for c in combinations(strides, k)]
        bound = max(sum(choice <= subset for choice in choices) / len(subset) for subset in subsets)
        assert step.peak_bytes == pytest.approx(bound)
        assert set(step.dst) <= set(strides)
        seen, layer = seen | new, new
    assert len(seen) == nodes


def test_a_pipelined_chain_takes_a_step_for_each_piece_and_hop():
    schedule = families.pipelined("broadcast", "ring", 5, SIZE, 8)
    assert [step.peak_bytes for step in schedule.steps] == [SIZE / 8] * (4 + 8 - 1)


def test_equal_steps_are_one_object():
    assert len(set(build("all-reduce", "ring", 1024, SIZE).steps)) == 1


@pytest.mark.parametrize(
    ("word", "name"),
    [("AllToAll", "all-to-all"), ("all_reduce", "all-reduce"), ("send/recv", "send-receive")],
)
def test_collectives_have_many_spellings(word, name):
    assert collective_name(word) == name


@pytest.mark.parametrize(
    ("algorithm", "repair"),
    [
        ("swng", "Did you mean 'swing'"),
        ("bruck:1", "from 2 to"),
        ("bruck:two", "like bruck:4"),
        ("ring:3", "Write ring."),
        ("ring-torus:5x5", "Try ring-torus:4x3"),
        ("mixed-radix:2x2", "at least 12"),
        ("mixed-radix:4/4", "exactly 12"),
        ("breadth-first:2,4", "Add the stride 1"),
        ("ring@2", "has no root"),
    ],
)
def test_a_bad_name_says_how_to_repair_it(algorithm, repair):
    with pytest.raises(InputError, match=repair):
        build("all-reduce", algorithm, 12, SIZE)


def test_rebuild_refuses_steps_that_the_name_does_not_give():
    with pytest.raises(InputError, match="not which chunks"):
        rebuild(replace(build("all-reduce", "swing", 8, SIZE), algorithm="bruck", make_program=None))
