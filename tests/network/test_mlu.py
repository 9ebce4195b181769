import numpy as np
import pytest

from benchmarks.route_peers import KINDS, SHAPES, highs_mlu, instance, shaped
from lightloom.base.errors import InputError
from lightloom.network.routing.mlu import _by_scaling, balance, route

TRIANGLE = 1.0 - np.eye(3)
ONE_PAIR = np.array([[0, 1.0, 0], [0, 0, 0], [0, 0, 0]])


def replayed_mlu(capacity, demand, splits):
    """Walks every path, and checks that the splits are legal."""
    load = np.zeros_like(capacity)
    for s, t in np.argwhere(demand > 0):
        assert splits[s, t].sum() == pytest.approx(1)
        assert splits[s, t].min() >= 0 and splits[s, t, s] == 0
        for k in np.flatnonzero(splits[s, t]):
            for link in [(s, t)] if k == t else [(s, k), (k, t)]:
                assert capacity[link] > 0
                load[link] += demand[s, t] * splits[s, t, k]
    return (load[capacity > 0] / capacity[capacity > 0]).max()


@pytest.mark.parametrize("hedge", [0.0, 0.4])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pods", [3, 7, 12])
def test_bound_and_mlu_enclose_the_optimum(kind, pods, hedge):
    capacity, demand = instance(kind, pods, 7)
    routing, best = route(capacity, demand, hedge=hedge), highs_mlu(capacity, demand, hedge)
    assert routing.lower_bound <= best * (1 + 1e-7)
    assert routing.mlu <= routing.lower_bound * 1.01 + 1e-9
    assert replayed_mlu(capacity, demand, routing.splits) == pytest.approx(routing.mlu)
    assert routing.hops <= 1.1 * highs_mlu(capacity, demand, hedge, shortest_at=routing.mlu)


@pytest.mark.parametrize("hedge", [0.0, 0.4])
@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("pods", [8, 20])
@pytest.mark.parametrize("shape", SHAPES)
def test_demands_of_few_pairs_reach_the_gap(shape, pods, even, hedge):
    capacity, demand = shaped(shape, pods, 7, even)
    risk = np.random.default_rng(7).uniform(0, 0.2, capacity.shape) * (hedge > 0) * (not even)
    routing, expected = route(capacity, demand, hedge=hedge, risk=risk), capacity * (1 - risk)
    assert routing.lower_bound <= highs_mlu(expected, demand, hedge, solver="ipm") * (1 + 1e-7)
    assert replayed_mlu(expected, demand, routing.splits) <= 1.01 * routing.lower_bound


@pytest.mark.parametrize("gap", [0.01, 1e-4])
@pytest.mark.parametrize("pods", [16, 64])
def test_a_ring_fills_every_link_of_an_even_mesh(pods, gap):
    """A pod sends x on its direct link, and each of its other links carries 2 (1 - x) / (pods - 2)."""
    routing = route(2 * (1 - np.eye(pods)), np.roll(np.eye(pods), 1, 1), gap)
    assert routing.lower_bound - 1e-12 <= 1 / pods <= routing.mlu + 1e-12
    assert routing.gap <= gap


def test_stopping_short_of_the_gap_is_said(monkeypatch):
    monkeypatch.setattr("lightloom.network.routing.relay_descent._ROUNDS", 2)
    capacity, demand = shaped("ring", 16, 7, even=False)
    with pytest.warns(RuntimeWarning, match="short of its gap of 1%"):
        routing = route(capacity, demand)
    assert routing.gap > 0.01
    assert replayed_mlu(capacity, demand, routing.splits) == pytest.approx(routing.mlu)


@pytest.mark.parametrize("kind", KINDS)
def test_scaling_and_descent_respect_each_others_bounds_and_take_paths_as_short(kind):
    capacity, demand = instance(kind, 40, 7)
    routing = _by_scaling(capacity, demand, 0.01)
    descended = balance(capacity, demand, np.ones_like(demand), gap=1e-3, burst=np.zeros_like(demand))
    assert routing.lower_bound <= descended.mlu and descended.lower_bound <= routing.mlu
    assert replayed_mlu(capacity, demand, routing.splits) <= 1.01 * routing.lower_bound
    assert routing.hops <= 1.03 * descended.hops


def test_descent_takes_over_where_scaling_gives_up(monkeypatch):
    monkeypatch.setattr("lightloom.network.routing.relay_scaling._ROUNDS", 2)
    capacity, demand = instance("skewed", 40, 7)
    assert _by_scaling(capacity, demand, 0.01) is None
    assert route(capacity, demand).gap <= 0.01


@pytest.mark.parametrize("seed", range(40))
def test_capacities_and_demands_of_very_different_sizes(seed):
    rng = np.random.default_rng(seed)
    pods = rng.integers(2, 10)
    off_diagonal = 1 - np.eye(pods)
    capacity = 1e9 * 10 ** rng.uniform(-2, 2, (pods, pods)) * (rng.random((pods, pods)) < 0.7) * off_diagonal
    demand = 10 ** rng.uniform(-3, 3, (pods, pods)) * (capacity + capacity @ capacity > 0) * off_diagonal
    routing = route(capacity, demand, 0.005)
    assert routing.gap <= 0.005 + 1e-9
    if demand.any():
        assert replayed_mlu(capacity, demand, routing.splits) == pytest.approx(routing.mlu)


def test_one_pair_is_shared_between_its_two_paths():
    routing = route(TRIANGLE, ONE_PAIR, 0.001)
    assert routing.mlu == pytest.approx(0.5, rel=0.001)
    assert routing.splits[0, 1] == pytest.approx([0, 0.5, 0.5], abs=0.001)


@pytest.mark.parametrize("pods", [6, 40])
def test_traffic_that_does_not_set_the_mlu_goes_direct(pods):
    demand = np.full((pods, pods), 0.01)
    demand[0, 1] = 5
    splits, others = route(np.ones((pods, pods)), demand).splits, range(2, pods)
    assert all(splits[s, t, t] == pytest.approx(1) for s in others for t in others if s != t)


def test_no_demand_is_routed_direct():
    routing = route(TRIANGLE, np.zeros((3, 3)))
    assert (routing.mlu, routing.gap, routing.splits[0, 1, 1]) == (0, 0, 1)


def test_hedges_spread_a_pair_that_would_go_direct():
    capacity, demand = np.ones((4, 4)), np.ones((4, 4))
    burst = np.zeros((4, 4))
    burst[0, 1] = 2.0
    assert route(capacity, demand, hedge=1).splits[0, 1] == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    splits = route(capacity, demand, burst=burst).splits
    assert splits[0, 1].max() <= 0.5 + 1e-9 < splits[3, 2, 2]


def test_a_risky_link_carries_less():
    risk = 0.75 * ONE_PAIR
    assert route(TRIANGLE, ONE_PAIR, risk=risk).splits[0, 1, 1] == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("hedge", [0.0, 0.4])
def test_a_warm_start_survives_a_lost_link_and_is_left_as_it_was(hedge):
    capacity, demand = instance("skewed", 9, 3)
    first = route(capacity, demand)
    kept = first.splits.copy()
    capacity[0, 1] = 0
    again = route(capacity, demand, start=first, hedge=hedge)
    assert replayed_mlu(capacity, demand, again.splits) <= 1.01 * highs_mlu(capacity, demand, hedge)
    assert np.array_equal(first.splits, kept)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TRIANGLE, np.ones((2, 2))), "one shape"),
        ((TRIANGLE, -ONE_PAIR), r"entry \[0, 1\]"),
        ((np.ones((2, 3)), ONE_PAIR), "square"),
        (("mesh", ONE_PAIR), "not a matrix"),
        ((TRIANGLE, ONE_PAIR, 0), "gap"),
        ((ONE_PAIR.T, ONE_PAIR), "0 sends to 1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        route(*arguments)


def test_the_pods_of_a_real_fabric_are_routed_as_well_as_its_authors_optimum(data):
    [folder] = data.glob("pod-traffic/*/test")
    demands, optima = np.loadtxt(folder / "6.hist")[:40].reshape(-1, 8, 8), np.loadtxt(folder / "6.opt")
    for demand, optimum in zip(demands, optima, strict=False):
        assert route(np.full((8, 8), 1e5), demand).mlu <= 1.01 * optimum
