import numpy as np
import pytest

from lightloom import steer
from lightloom.control.steering.topology import circuit_counts, match_circuits, mesh
from lightloom.network.routing.mlu import reachable


def two_way(circuits):
    return all(dst < 0 or (dst != src and row[dst] == src) for row in circuits for src, dst in enumerate(row))


@pytest.mark.parametrize(("pods", "uplinks"), [(2, 1), (3, 2), (8, 7), (8, 4), (17, 8), (64, 16)])
def test_a_two_way_mesh_joins_all_pods_within_two_hops(pods, uplinks):
    circuits = mesh(pods, uplinks, duplex=True)
    joined = reachable(circuit_counts(circuits, np.zeros(circuits.shape, bool)))
    assert two_way(circuits) and (joined | np.eye(pods, dtype=bool)).all()


@pytest.mark.parametrize("seed", range(10))
def test_matched_circuits_are_two_way_and_avoid_dead_ports(seed):
    rng = np.random.default_rng(seed)
    pods, uplinks = rng.integers(2, 12, 2)
    down, demand = rng.random((uplinks, pods)) < 0.2, rng.lognormal(0, 2, (pods, pods)) * (1 - np.eye(pods))
    circuits = match_circuits(
        mesh(pods, uplinks), demand, down, 0.0 * down, risk_penalty=0.0, change_price=0.0, duplex=True
    )
    assert two_way(circuits) and (circuits[down] < 0).all()


def test_mems_gets_two_way_circuits_that_suit_the_traffic():
    """Pods talk in pairs, at half of all their uplinks' rate."""
    demand = np.eye(8)[np.arange(8) ^ 1] * 0.5 * 16 * 50e9 * 60
    answer = steer(demand, uplinks=16)
    assert two_way(answer.before.circuits) and two_way(answer.circuits)
    assert 0.5 <= answer.mlu < 0.6 < answer.before.mlu
    assert not two_way(steer(demand, uplinks=16, switch="silicon-photonic").before.circuits)


def test_one_way_circuits_still_open_and_change_only_on_request():
    demand, present = np.ones((5, 5)), mesh(5, 4)
    kept, changed = (steer(demand, current=present, duplex=duplex) for duplex in (None, True))
    assert not kept.reconfigure and any("one-way" in note for note in kept.notes)
    assert two_way(changed.circuits) and len(changed.changes) == 4
