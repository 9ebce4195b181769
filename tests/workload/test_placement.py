import itertools

import numpy as np
import pytest

from lightloom.formats.cluster_file import read_cluster
from lightloom.model.iteration import Chunk, Collective, Group, Iteration, Stage
from lightloom.model.job import AXES, Parallel
from lightloom.network.network import Network
from lightloom.network.packing import Packing
from lightloom.workload.placement import legs_of


def placed(groups, ranks, domain, pod):
    ops = tuple(Collective("", "all-reduce", 64.0, group) for group in groups)
    iteration = Iteration(ranks=ranks, stages=(Stage((Chunk(ops),)),))
    described = {"job": {"model": "llama-3.1-8b", "parallel": {}}, "gpus": {"count": ranks}}
    cluster = read_cluster(described | {"scale_up": {"size": domain}, "scale_out": {"pod": pod}})
    network = Network.of(cluster, iteration.spans)
    legs = [
        [(d.level.name, d.kind, d.size_bytes, d.shape.size) for d in leg]
        for leg in legs_of(ops[0], iteration, network)
    ]
    return [level.packing for level in network.levels], legs


def test_an_all_reduce_shrinks_in_the_domain_and_groups_add_up_on_the_uplinks():
    assert placed([Group.of("data", (64, 8))], 512, domain=32, pod=128)[1] == [
        [("scale-up ports", "reduce-scatter", 64, 4)],
        [("NICs", "all-reduce", 16, 16), ("uplinks", "all-reduce", 8 * 64, 4)],
        [("scale-up ports", "all-gather", 64, 4)],
    ]


def test_groups_are_kept_whole():
    (domains, pods, _), _ = placed(
        [Group.of("expert", (8, 8)), Group.of("data", (32, 8))], 256, domain=72, pod=144
    )
    assert (domains.size, domains.blocks, pods.size, pods.blocks) == (64, 4, 128, 2)


def test_uneven_domains_are_filled_evenly_and_the_emptiest_sets_the_pace():
    (domains, _, _), legs = placed([Group.of("data", (7, 8))], 56, domain=24, pod=256)
    assert domains.edges.tolist() == [0, 24, 40, 56]
    assert legs[1] == [("NICs", "all-reduce", 64 / 2, 3)]


@pytest.mark.parametrize("order", list(itertools.permutations(AXES))[::7])
def test_any_order_of_the_axes_against_counting_ranks(order):
    parallel = Parallel(tensor=2, context=3, pipeline=2, data=10, expert=2, order=order)
    sizes = {"tensor": 2, "expert": 2, "context": 3, "data": 5, "pipeline": 2}
    place = dict(
        zip(order[::-1], np.unravel_index(np.arange(120), [sizes[a] for a in order[::-1]]), strict=True)
    )
    domains = Packing.singly((1, *parallel.spans)).grouped(16)
    for name, axes in {
        "tensor": ["tensor"],
        "data": ["expert", "context", "data"],
        "expert-data": ["context", "data"],
    }.items():
        group = parallel.group(name)
        members = group.members(120)
        assert sorted(members.ravel()) == list(range(120))
        assert all((np.ptp(place[axis][members], axis=1) > 0).all() == (axis in axes) for axis in AXES)
        for blocks in (domains, domains.grouped(3)):
            counts = [np.unique(blocks.block_of(row), return_counts=True)[1] for row in members]
            assert {len(each) for each in counts} == {blocks.of_blocks(group).size}
            assert blocks.members(group) == max(map(max, counts))
            assert blocks.members(group, fewest=True) == min(map(min, counts))
