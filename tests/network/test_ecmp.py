import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from lightloom.network.routing.ecmp import ROUTINGS, Router
from lightloom.network.shapes import fat_tree, rail_optimised, torus, tree_shape
from lightloom.network.wiring import Wiring


def route(network, routing, src, dst, *, down=(), merge=False, seed=0):
    """[flow, link] -> share, with merged links filled in again, and the paths."""
    speeds = network.bytes_per_s.copy()
    speeds[list(down)] = 0
    src, dst, mergeable = np.array(src), np.array(dst), np.full(len(speeds), merge)
    paths, stand_in = Router(network, routing, seed).paths(src, dst, 0 * src, speeds, mergeable)
    usage = np.zeros((len(src), len(speeds)))
    for flow, (first, end) in enumerate(zip(paths.first, paths.end, strict=True)):
        usage[flow, paths.link[first:end]] = paths.share[first:end]
    return usage[:, stand_in], paths


def all_pairs(ranks):
    return np.nonzero(~np.eye(ranks, dtype=bool))


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("seed", range(8))
def test_paths_are_shortest_and_conserve_bytes(routing, seed):
    rng, wiring = np.random.default_rng(seed), Wiring.of_ranks(12)
    tails = rng.integers(12, size=35)
    wiring.link(tails, (tails + rng.integers(1, 12, 35)) % 12, rng.choice([1, 4], 35), 1.0)
    network, (src, dst) = wiring.graph("", ranks_forward=True), all_pairs(12)
    usage, paths = route(network, routing, src, dst)
    graph = coo_array((np.ones(35), (network.src, network.dst)), (12, 12)).tocsr()
    hops = shortest_path(graph, unweighted=True)[src, dst]
    assert_allclose(paths.latency_s, hops)
    leaves, linked = np.eye(12), np.isfinite(hops)
    assert_allclose(usage.sum(axis=1), np.where(linked, hops, 0))
    net_out = usage @ (leaves[network.src] - leaves[network.dst])
    assert_allclose(net_out, (leaves[src] - leaves[dst]) * linked[:, None], atol=1e-12)


@pytest.mark.parametrize("down", [(), (70, 101)])
def test_merging_sprayed_links_loses_nothing(down):
    network, pairs = fat_tree(32, (4, 4, 2), 1.0, 1.0), all_pairs(32)
    (whole, listed), (merged, fewer) = (
        route(network, "spray", *pairs, down=down, merge=m) for m in (False, True)
    )
    assert_allclose(merged, whole)
    assert len(fewer.link) < len(listed.link) / 2


def test_spraying_follows_link_speeds():
    wiring = Wiring.of_ranks(2)
    wiring.link([0, 0], 1, [100, 300], 0.0)
    assert_allclose(route(wiring.graph("", ranks_forward=False), "spray", [0], [1])[0], [[0.25, 0.75]])


def test_losing_a_link_moves_only_its_own_flows():
    network, pairs = fat_tree(32, (8, 4), 1.0, 1.0), all_pairs(32)
    uplink = [network.link_name(link) for link in range(len(network.src))].index("leaf0>spine3")
    before, after = (route(network, "ecmp", *pairs, down=down)[0] for down in ([], [uplink]))
    assert 10 < before[:, uplink].sum() < 40  # an eighth of 192
    assert ((before != after).any(axis=1) == (before[:, uplink] > 0)).all()
    assert (route(network, "ecmp", *pairs, seed=1)[0] != before).any()


def test_routes_by_destination_carry_any_shift_without_collision():
    network, hosts = fat_tree(64, (4, 4, 4), 1.0, 1.0), np.arange(64)
    for shift in (1, 5, 16, 37):
        assert route(network, "destination", hosts, (hosts + shift) % 64)[0].sum(axis=0).max() == 1


def test_a_sender_changes_rails_in_its_own_server():
    network = rail_optimised(32, 4, 64, 1.0, 9.0, 1.0)
    used = {network.link_name(link) for link in np.flatnonzero(route(network, "spray", [0], [6])[0])}
    assert used == {"gpu0>server0", "server0>gpu2", "gpu2>leaf2", "leaf2>gpu6"}


def test_shapes():
    assert [tree_shape(hosts, 64) for hosts in (64, 2048, 4096)] == [(64,), (32, 64), (32, 32, 4)]
    tree = fat_tree(64, (8, 8), 12.0, 1.0, oversubscription=3)
    leaving = tree.src == tree.names.index("leaf0")
    assert tree.bytes_per_s[leaving & (tree.dst >= 64)].sum() == pytest.approx(8 * 12 / 3)
    grid = torus((4, 2, 3), 1.0, 1.0)
    assert (np.bincount(grid.src) == 6).all()
    assert sorted(zip(grid.src, grid.dst, strict=True)) == sorted(zip(grid.dst, grid.src, strict=True))
