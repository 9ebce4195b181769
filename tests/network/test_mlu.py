import numpy as np
import pytest

from benchmarks.route_peers import KINDS, highs_mlu, instance
from lightloom.base.errors import InputError
from lightloom.network.routing.mlu import balance, route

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


@pytest.mark.parametrize("kind", KINDS)
def test_scaling_encloses_the_optimum_with_paths_as_short_as_descents(kind):
    capacity, demand = instance(kind, 32, 7)
    routing = route(capacity, demand)
    assert routing._prices is not None
    assert routing.lower_bound <= highs_mlu(capacity, demand, solver="ipm") * (1 + 1e-7)
    assert routing.gap <= 0.01
    assert replayed_mlu(capacity, demand, routing.splits) == pytest.approx(routing.mlu)
    descended = balance(capacity, demand, np.ones_like(demand), gap=0.01, burst=np.zeros_like(demand))
    assert routing.hops <= 1.02 * descended.hops


def test_descent_takes_over_where_scaling_gives_up(monkeypatch):
    monkeypatch.setattr("lightloom.network.routing.relay_scaling._ROUNDS", 2)
    routing = route(*instance("skewed", 32, 7))
    assert routing._prices is None and routing.gap <= 0.01


@pytest.mark.parametrize("hedge", [0.0, 0.4])
def test_a_scaled_start_survives_changed_links_and_is_left_as_it_was(hedge):
    capacity, demand = instance("skewed", 32, 3)
    capacity[2, 3] = 0
    first = route(capacity, demand)
    kept = np.array(first._prices)
    capacity[0, 1], capacity[2, 3] = 0, 4
    again = route(capacity, demand, start=first, hedge=hedge)
    assert replayed_mlu(capacity, demand, again.splits) == pytest.approx(again.mlu)
    assert again.gap <= 0.01 and again.lower_bound <= route(capacity, demand, hedge=hedge).mlu
    assert again.splits[2, 3, 3] > 0
    assert np.array_equal(first._prices, kept)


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


@pytest.mark.parametrize("pods", [6, 32])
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


def test_a_warm_start_survives_a_lost_link_and_is_left_as_it_was():
    capacity, demand = instance("skewed", 9, 3)
    first = route(capacity, demand)
    kept = first.splits.copy()
    capacity[0, 1] = 0
    again = route(capacity, demand, start=first)
    assert replayed_mlu(capacity, demand, again.splits) <= 1.01 * highs_mlu(capacity, demand)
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
