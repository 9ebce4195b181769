from dataclasses import replace

import numpy as np
import pytest

from benchmarks.steer_flows import bundled_job, on_circuits, on_fat_tree
from lightloom.control.steering.agents import Agents, load_agents
from lightloom.control.steering.guarded import GuardedAgents
from lightloom.control.steering.rules import REACTIVE
from lightloom.control.steering.topology import mesh
from lightloom.health.faults import Stream
from lightloom.health.port_faults import CARD_PORTS, FAMILIES, port_faults
from lightloom.model.pods import PodFabric, PortStates, RouteAction, TopoAction
from lightloom.sim.pods.episode import WARM_UP, Episode, draw_episode
from lightloom.sim.pods.play import Play

STREAM = Stream(77, 0, "test")


@pytest.mark.parametrize("family", FAMILIES)
def test_failures_come_as_often_as_their_hazard_says(family):
    faults = port_faults(STREAM, [family], 400, 16, 64)
    assert faults.failed.sum() == pytest.approx(faults.hazard.sum(), rel=0.12)
    assert not (faults.failed & faults.down).any()


def test_only_correlated_failures_take_a_line_card():
    def cards(family):
        failed = port_faults(STREAM, [family], 200, 8, 32).failed
        return failed.reshape(200, -1, CARD_PORTS, 8).all(2).sum()

    assert cards("correlated") > 20 and cards("flapping") == 0


def two_pods(circuits, failed):
    """Four uplinks, and two circuits' worth of traffic each way."""
    demand = np.tile(2 - 2 * np.eye(2), (WARM_UP + 1, 1, 1))
    faults = PortStates(*np.zeros((2, WARM_UP + 1, 4, 2), bool))
    faults.failed[-1, failed, 0] = True
    play = Play(Episode(PodFabric(pods=2, uplinks=4, reconfig_s=28.0), demand, faults), circuits)
    return play.step(TopoAction(np.zeros((4, 2)), True, 1.0, 1.0), RouteAction(demand[0], 0 * demand[0], 0.0))


def test_a_failure_loses_its_share_until_traffic_is_rerouted():
    assert two_pods(mesh(2, 4), [0])[:3] == pytest.approx((2 / 3, 0.25 / 60, 0))


def test_a_pair_that_is_cut_off_loses_half_the_interval():
    assert two_pods(mesh(2, 4), [0, 1, 2, 3]).lost == pytest.approx(0.5 + 1 / 60)


def test_a_new_circuit_pays_for_draining_and_switching():
    present = mesh(2, 4)
    present[0] = -1
    assert two_pods(present, [])[:3] == pytest.approx((2 / 3.5, 0, 0.25))


def flapping():
    return draw_episode(PodFabric(pods=10, uplinks=40), "experts", ["flapping"], 40, STREAM)


def test_the_shipped_agents_lose_far_less_than_the_reactive_policy():
    ours, theirs = (Play(flapping()).through(p) for p in (GuardedAgents(load_agents()), REACTIVE))
    assert ours.lost < 0.5 * theirs.lost and ours.cost < theirs.cost


@pytest.mark.parametrize("factor", [-1.0, np.nan])
def test_the_guard_shuts_out_inverted_and_broken_risks(factor):
    weights = load_agents().weights
    guarded = GuardedAgents(Agents({**weights, "risk.out": factor * weights["risk.out"]}))
    play = Play(flapping())
    play.through(guarded)
    topo, _ = guarded.act(play.seen())
    assert not guarded.risk_guard.passing and guarded.traffic_guard.passing
    assert not topo.risk.any()


def test_the_guard_shuts_out_a_biased_forecast():
    weights = load_agents().weights
    guarded = GuardedAgents(Agents({**weights, "forecast.offset": weights["forecast.offset"] + 5}))
    play = Play(flapping())
    play.through(guarded)
    assert np.array_equal(guarded.act(play.seen())[1].demand, REACTIVE.act(play.seen())[1].demand)


def test_no_policy_sees_the_interval_that_it_decides():
    episode = flapping()
    other = replace(
        episode,
        demand=episode.demand.copy(),
        faults=replace(episode.faults, failed=episode.faults.failed.copy()),
    )
    other.demand[WARM_UP:] *= 3
    other.faults.failed[WARM_UP:] = True
    (topo, route), (same_topo, same_route) = (load_agents().act(Play(e).seen()) for e in (episode, other))
    assert np.array_equal(topo.risk, same_topo.risk) and np.array_equal(route.demand, same_route.demand)


def test_the_bundled_jobs_hand_offs_fill_even_links_in_the_time_expected():
    tier, flows = bundled_job()
    assert np.array_equal(flows.demand() > 0, np.eye(8, k=1) + np.eye(8, k=-1)) and len(flows.src) == 14 * 256
    even_s, out = 4 * flows.size_bytes[0] / tier.bytes_per_s, np.zeros((128, 8), bool)
    both_ways = (np.arange(8) + np.resize([1, -1], 128)[:, None]) % 8
    direct = np.tile(np.eye(8), (8, 1, 1))
    assert on_circuits(both_ways, out, direct, 1) == pytest.approx((even_s, 0.5), rel=0.01)
    assert on_fat_tree(out, 1, "spray", 0) == pytest.approx((even_s, 0.5), rel=0.01)
