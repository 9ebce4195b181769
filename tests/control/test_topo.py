import numpy as np
import pytest

from lightloom.control.steering.api import steer
from lightloom.control.steering.rules import Rule
from lightloom.control.steering.topology import match_circuits, mesh


def counts(circuits):
    pods = circuits.shape[1]
    return np.array([[(circuits[:, s] == t).sum() for t in range(pods)] for s in range(pods)])


def matched(present, demand, down=None, risk=None, risk_penalty=3.0, change_price=0.05):
    risk = np.zeros(present.shape) if risk is None else risk
    down = np.zeros(present.shape, bool) if down is None else down
    return match_circuits(present, demand, down, risk, risk_penalty=risk_penalty, change_price=change_price)


@pytest.mark.parametrize("seed", range(25))
def test_matchings_are_legal_and_keep_all_pods_within_two_hops(seed):
    rng = np.random.default_rng(seed)
    pods, uplinks = rng.integers(2, 20), rng.integers(12, 24)
    demand = rng.lognormal(0, 2, (pods, pods)) * (rng.random((pods, pods)) < 0.3) * (1 - np.eye(pods))
    down = rng.random((uplinks, pods)) < 0.1
    circuits = matched(mesh(pods, uplinks), demand, down, rng.random(down.shape) ** 8)
    for row, out in zip(circuits, down, strict=True):
        senders = np.flatnonzero(row >= 0)
        assert len(set(row[senders])) == len(senders) and (row[senders] != senders).all()
        assert not out[senders].any() and not out[row[senders]].any()
    linked = counts(circuits) + np.eye(pods)
    assert (linked @ linked).all()


def test_circuits_follow_the_traffic():
    ring = np.roll(np.eye(4), 1, 1)
    found = counts(matched(mesh(4, 16), 3 * ring + ring.T, change_price=0.0))
    assert np.array_equal(found, 12 * ring + 4 * ring.T)


def test_a_mesh_that_suits_its_traffic_is_left_alone():
    assert np.array_equal(matched(mesh(5, 12), 1 - np.eye(5)), mesh(5, 12))


def test_a_dead_port_changes_only_its_own_switch():
    present, down = mesh(5, 12), np.zeros((12, 5), bool)
    down[3, 2] = True
    changed = matched(present, 1 - np.eye(5), down, change_price=0.5) != present
    assert set(np.nonzero(changed)[0]) == {3} and changed.sum() == 2


def test_heavy_traffic_leaves_a_risky_port_only_if_risk_has_a_penalty():
    ring = np.roll(np.eye(4), 1, 1)
    present = matched(mesh(4, 16), ring)
    risk = np.zeros(present.shape)
    switch = np.flatnonzero(present[:, 0] == 1)[0]
    risk[switch, 0] = 0.4
    assert matched(present, ring, risk=risk)[switch, 0] != 1
    assert matched(present, ring, risk=risk, risk_penalty=0.0, change_price=0.5)[switch, 0] == 1


def test_steer_takes_a_policy_object():
    ring = np.roll(np.eye(4), 1, 1)
    idle, eager = (
        steer(1e13 * ring, uplinks=8, duplex=False, policy=Rule(reconfigure=choice))
        for choice in (False, True)
    )
    assert (idle.policy, idle.reconfigure, eager.reconfigure) == ("Rule", False, True)
