import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from benchmarks.foldfit import birkhoff, eclipse, synthetic
from lightloom.model.fabric import Fabric
from lightloom.planning.checker import check_plan
from lightloom.planning.foldfit.plans import fold, plan_demand
from lightloom.planning.foldfit.switches import direct_bound_s, finish_s, schedule_switches, share_out
from lightloom.planning.topologies.matching import heaviest_matching


def fabric(nodes, ports, reconfig_s=1e-5, latency_s=5e-7):
    latencies = {"startup_s": latency_s, "hop_s": latency_s}
    return Fabric(nodes=nodes, ports=ports, bytes_per_s=1e11, reconfig_s=reconfig_s, **latencies)


def random_demand(rng):
    nodes = rng.integers(2, 11)
    sizes = rng.lognormal(0, rng.choice([0, 1, 5]), (nodes, nodes)) * (
        rng.random((nodes, nodes)) < rng.random()
    )
    return sizes * (1 - np.eye(nodes))


def served(nodes, turns):
    total = np.zeros((nodes, nodes))
    for receivers, time_s in turns:
        senders = np.flatnonzero(receivers >= 0)
        assert len(set(receivers[senders])) == len(senders) and time_s > 0
        total[senders, receivers[senders]] += time_s
    return total


@pytest.mark.parametrize("seed", range(30))
def test_matching_is_the_heaviest(seed):
    weights = random_demand(np.random.default_rng(seed)).round(seed % 3)
    src, dst = np.nonzero(weights)
    matched = np.empty(len(weights), np.int64)
    heaviest_matching(
        np.searchsorted(src, range(len(weights) + 1)), dst.copy(), weights[src, dst], 0.0, matched
    )
    edges = matched[matched >= 0]
    assert len(set(dst[edges])) == len(edges)
    assert weights[src, dst][edges].sum() == pytest.approx(
        weights[linear_sum_assignment(weights, True)].sum()
    )


@pytest.mark.parametrize("seed", range(30))
def test_schedules_serve_everything_and_respect_their_bound(seed):
    rng = np.random.default_rng(seed)
    demand = random_demand(rng)
    found = schedule_switches(demand, int(rng.integers(1, 7)), rng.choice([0, 0.03, 1, 100]))
    turns = [(found.receivers[turn.matching], turn.time_s) for queue in found.queues for turn in queue]
    assert (served(len(demand), turns) >= demand - 1e-10 * demand.max()).all()
    assert found.lower_bound_s <= found.time_s * (1 + 1e-9)


def test_bounds_and_schedules_by_hand():
    even = 1 - np.eye(9)
    assert schedule_switches(even, 4, 0.5).time_s == direct_bound_s(even, 4, 0.5) == pytest.approx(2.5)
    ring = np.roll(np.eye(5), 1, axis=1)
    assert schedule_switches(ring, 4, 9.0).time_s == pytest.approx(0.25)
    # Three turns on two switches: one switch takes the two short ones.
    three = 5 * ring + ring @ ring + ring.T
    assert direct_bound_s(three, 2, 10.0) == schedule_switches(three, 2, 10.0).time_s == pytest.approx(12)


def test_schedules_are_near_the_bound_and_shorter_than_tuned_baselines():
    rng, ratios = np.random.default_rng(5), []
    for family in ("few large flows", "sparse", "dense, uniform", "dense, log-normal"):
        demand = synthetic(family, 14, rng)
        demand /= demand.sum(axis=0).max()
        ours = schedule_switches(demand, 2, 0.02)
        rivals = (
            [birkhoff(demand, 2.0**-b) for b in range(3, 8)],
            [eclipse(demand, d) for d in (0.005, 0.02, 0.08)],
        )
        theirs = [min(finish_s(share_out(c, np.zeros(2), 0.02), 0.02) for c in covers) for covers in rivals]
        ratios.append(np.array([ours.time_s, *theirs]) / ours.lower_bound_s)
    mean = np.mean(ratios, axis=0)
    assert mean[0] < min(1.1, *mean[1:])


@pytest.mark.parametrize("seed", range(40))
def test_plans_pass_the_checker_and_add_up_to_the_demand(seed):
    rng = np.random.default_rng(seed)
    demand = random_demand(rng) * 1e6
    on = fabric(
        len(demand), int(rng.integers(1, 6)), rng.choice([0, 1e-7, 1e-5, 1]), rng.choice([0, 5e-7, 3e-5])
    )
    holding = [
        np.roll(np.arange(on.nodes), rng.integers(1, on.nodes)) if rng.random() < 0.7 else None
        for _ in range(on.ports)
    ]
    plan = plan_demand(demand, on, holding=holding if seed % 2 else None, effort=1e6)
    check_plan(plan.to_dict(), "plan")
    sent = np.zeros(demand.shape)
    for src, dst, size_bytes in (step.transfers() for step in plan.schedule.steps):
        sent[src, dst] += size_bytes
    np.testing.assert_allclose(sent, demand, rtol=1e-9)
    assert plan.lower_bound_s <= plan.time_s


def test_held_circuits_are_used_before_any_retune():
    ring, on = np.roll(np.eye(6), 1, axis=1) * 1e7, fabric(6, 1, 1e-3)
    first = plan_demand(ring + ring.T, on)
    assert first.time_s == pytest.approx(1e-3 + 2 * 101e-6)
    assert plan_demand(ring + ring.T, on, holding=first.last_circuits()).time_s == pytest.approx(first.time_s)
    assert plan_demand(ring, on, holding=[np.roll(np.arange(6), 2)]).time_s == pytest.approx(1e-3 + 101e-6)


def test_an_iteration_s_configurations_fit_their_windows():
    demands = np.random.default_rng(0).lognormal(14, 1.5, (3, 6, 6)) * (1 - np.eye(6))
    windows = fold(demands, fabric(6, 1), 1e-4)
    loads_s = [sum(c.time_s + 1e-5 for c in window) for window in windows]
    assert max(loads_s) <= 1e-4 * (1 + 1e-9) and len(windows) <= sum(loads_s) / 1e-4 * 11 / 9 + 1
    for index, demand in enumerate(demands):
        turns = [(c.receivers, c.time_s) for window in windows for c in window if c.demand == index]
        assert (served(6, turns) * 1e11 >= demand - 1e-10 * demand.max()).all()
