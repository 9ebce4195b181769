from dataclasses import replace

import numpy as np
import pytest

from benchmarks.steer import POLICIES, means
from benchmarks.steer_flows import bundled_job, on_circuits, on_fat_tree
from lightloom.control.steering.agents import Agents, load_agents
from lightloom.control.steering.guarded import GuardedAgents
from lightloom.control.steering.jobs import IDLE, infer_jobs
from lightloom.control.steering.past import Past
from lightloom.control.steering.rules import INFORMED, REACTIVE
from lightloom.control.steering.step import rewire
from lightloom.health.faults import Stream
from lightloom.health.port_faults import CARD_PORTS, FAMILIES, port_faults
from lightloom.model.pods import PodFabric, PortStates, RouteAction, TopoAction
from lightloom.sim.pods.episode import WARM_UP, Episode, draw_episode
from lightloom.sim.pods.play import Play
from lightloom.sim.timers.transport import flap_retry
from lightloom.spec.recovery import Checkpoint
from lightloom.spec.roce import Roce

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


def paired_pods(pods=2, intervals=1, **faults):
    """Jobs of two pods, with four uplinks and two circuits' worth of traffic each way."""
    length = WARM_UP + intervals
    demand = np.tile(2.0 * np.eye(pods)[np.arange(pods) ^ 1], (length, 1, 1))
    states = PortStates(*np.zeros((2, length, 4, pods), bool), **faults)
    episode = Episode(
        PodFabric(pods=pods, uplinks=4), demand, states, np.tile(np.arange(pods) // 2, (length, 1))
    )
    return Play(episode, np.tile(np.arange(pods) ^ 1, (4, 1)))


def step(play, circuits=None):
    demand = play.episode.demand[0]
    topo = TopoAction(np.zeros(play.circuits.shape), False, 1.0, 1.0)
    return play.step(topo, RouteAction(demand, 0 * demand, 0.0), circuits)


RETRY = flap_retry(Roce(), 5.0, way_round=True, to_host=False).at_s / 60


def test_the_times_are_those_of_a_campaign():
    fabric, roce = PodFabric(pods=2, uplinks=4), Roce()
    assert fabric.reroute_s == pytest.approx(60 * RETRY) and fabric.restart_s == Checkpoint().restart_s
    assert fabric.converge_s == pytest.approx(roce.rejoin_s + roce.converge_s)


def test_a_failure_stalls_and_slows_only_the_job_that_it_strikes():
    play = paired_pods(4)
    play.episode.faults.failed[-1, 0, 0] = True
    score = step(play)
    assert (score.mlu, score.lost, score.latency) == pytest.approx((2 / 3, RETRY / 2, (1 + 4 / 3) / 2))
    assert score.goodput == pytest.approx((1 + (1 - RETRY) / (1 / 2 + 2 / 3)) / 2)


@pytest.mark.parametrize(("faults", "stalls"), [({}, 2), ({"moment": np.zeros((WARM_UP + 1, 4, 2))}, 1)])
def test_ports_that_fail_together_stall_a_job_once(faults, stalls):
    play = paired_pods(**faults)
    play.episode.faults.failed[-1, :2, 0] = True
    assert step(play).lost == pytest.approx(1 - (1 - RETRY) ** stalls)


def test_a_job_that_is_cut_off_restarts():
    play = paired_pods(intervals=13)
    play.episode.faults.failed[WARM_UP, :, 0] = True
    assert [step(play).goodput for _ in range(13)] == [0] * 11 + [1] * 2


def test_tearing_a_circuit_down_stalls_its_job_and_lighting_one_does_not():
    play = paired_pods(4, intervals=2)
    whole, fewer = play.circuits, play.circuits.copy()
    fewer[0, :2] = -1
    stall = (2 + 0.025 + 5.67 + 1.63) / 60
    assert step(play, fewer).goodput == pytest.approx((1 + (1 - stall) / (1 / 2 + 2 / 3)) / 2)
    score = step(play, whole)
    assert (score.stalled, score.mlu) == pytest.approx((0, 2 / (4 - 7.695 / 60)))


def test_jobs_come_and_go_and_a_controller_can_tell_them_from_the_traffic():
    episode = draw_episode(PodFabric(pods=16, uplinks=32), "jobs", [], 200, STREAM)
    assert len(np.unique(episode.jobs)) > 10 and 0 < (episode.jobs == IDLE).mean() < 0.3
    right = []
    for jobs, demand in zip(episode.jobs, episode.demand, strict=True):
        true, guessed = (np.equal.outer(*[labels[jobs != IDLE]] * 2) for labels in (jobs, infer_jobs(demand)))
        right += (true == guessed).ravel().tolist()
    assert np.mean(right) > 0.9


def test_the_threshold_rule_waits_for_a_risk_that_pays_for_its_stall():
    play = paired_pods()
    risk, changed = np.zeros((4, 2)), []
    seen = replace(
        play.seen(), past=Past.empty(play.episode.fabric).with_traffic(play.episode.demand[0] / 100)
    )
    for risk[0, 0] in 0.1, 0.9:  # A stall of 9.3 s pays back in 22 intervals, and then in 2.5.
        changed.append((rewire(seen, *INFORMED.given(seen, risk)) != seen.circuits).any())
    assert changed == [False, True]


def test_the_planner_beats_the_rule_that_knows_the_risks():
    episode = draw_episode(PodFabric(pods=6, uplinks=24), "jobs", ["flapping"], 30, STREAM)
    rule, planner = (means(name, POLICIES[name], [episode]) for name in ("threshold, true risks", "planner"))
    assert planner.goodput > rule.goodput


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
