import numpy as np
import pytest

from lightloom.model.step import Step
from lightloom.network.routing.pricing import FULL_EFFORT, forget, route_step, screen
from lightloom.network.routing.topology import Topology
from tests.planning import slow_flows
from tests.planning.grid import usual_fabric


@pytest.mark.parametrize("seed", range(24))
def test_prices_match_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    nodes, ports = int(rng.integers(4, 13)), int(rng.integers(1, 5))
    circuits = [np.roll(np.arange(nodes), -int(rng.integers(1, nodes))) for _ in range(ports)]
    if seed % 3:
        circuits[1:] = [rng.permutation(nodes) for _ in circuits[1:]]
    sizes = 10 ** rng.uniform(4, 7) * rng.uniform(0.2, 1, 5)
    step = Step.from_transfers(nodes, *rng.integers(nodes, size=(2, 5)), sizes)
    if seed % 2:
        step = Step.shifts(nodes, rng.integers(1, nodes, 2), sizes[:2])
    fabric = usual_fabric(nodes, ports)
    expected_s = slow_flows.phase_s(slow_flows.links_of(circuits), step, fabric)
    routed = route_step(step, circuits, fabric)
    found_s = routed.seconds(fabric) if routed else np.inf
    assert expected_s * (1 - 1e-6) <= found_s <= expected_s * 1.005
    assert screen(step, Topology.from_receivers(circuits).graph, fabric, FULL_EFFORT)[0] <= expected_s * (
        1 + 1e-6
    )


def test_a_two_way_ring_uses_the_long_way_only_for_large_transfers():
    nodes, fabric = 64, usual_fabric(64, 2)
    ring = [np.roll(np.arange(nodes), -1), np.roll(np.arange(nodes), 1)]
    small, large = (route_step(Step.shifts(nodes, 10, size), ring, fabric) for size in (1e3, 1e9))
    assert (small.hops, small.busiest_bytes) == (10, pytest.approx(10e3))
    assert (large.hops, large.busiest_bytes) == (54, pytest.approx(1e9 * 10 * 54 / 64))


def test_a_price_does_not_depend_on_what_was_priced_before():
    rng, fabric = np.random.default_rng(0), usual_fabric(24, 3)
    circuits = [rng.permutation(24) for _ in range(3)]
    forget()
    alone = route_step(Step.shifts(24, 5, 3e5), circuits, fabric)
    forget()
    route_step(Step.shifts(24, 5, 1e9), circuits, fabric)
    assert route_step(Step.shifts(24, 5, 3e5), circuits, fabric).seconds(fabric) == alone.seconds(fabric)
