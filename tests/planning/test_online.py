import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from lightloom.formats.workloads.token_counts import read_token_counts, tokens_between_ranks
from lightloom.model.fabric import Fabric
from lightloom.planning.checker import check_plan
from lightloom.planning.foldfit.plans import demand_bound_s
from lightloom.planning.online.api import plan_moe
from lightloom.planning.online.estimate import moe_all_to_alls, sample_demands
from lightloom.planning.online.planner import ACTIONS, OnlinePlanner
from lightloom.planning.online.search import Forecast, designed, load_on, reversed_links
from lightloom.planning.online.timing import routed_plan


def fabric(nodes, ports, reconfig_s):
    return Fabric(
        nodes=nodes, ports=ports, bytes_per_s=1e11, startup_s=5e-7, hop_s=5e-7, reconfig_s=reconfig_s
    )


@pytest.mark.parametrize(("nodes", "ports"), [(2, 3), (3, 1), (9, 1), (16, 2), (70, 3)])
def test_search_keeps_valid_links_and_measures_shortest_paths(nodes, ports):
    rng = np.random.default_rng(nodes)
    demand = rng.lognormal(0, 2, (nodes, nodes)) * (1 - np.eye(nodes))
    links = designed(Forecast.of(demand), ports, 1e6, rng)
    assert (np.sort(links) == np.arange(nodes)).all() and (links != np.arange(nodes)).all()
    hops = shortest_path(np.eye(nodes)[links].sum(axis=0), unweighted=True)
    load = load_on(links, Forecast.of(demand))
    assert (load.mean_bytes, load.hops) == pytest.approx(((hops * demand).sum() / links.size, hops.max()))
    assert load_on(reversed_links(links), Forecast.of(demand.T.copy())) == pytest.approx(load)
    routed = routed_plan(demand, links, fabric(nodes, ports, 0), None, 1e6)
    assert max(load[:2]) <= routed.phases[0][0].busiest_bytes * (1 + 1e-9)


def test_two_rings_are_cut_off():
    assert load_on(np.array([[1, 0, 3, 2]]), Forecast.of(1 - np.eye(4))).mean_bytes == np.inf


def test_traffic_that_was_not_forecast_arrives_under_every_action():
    rng, actions = np.random.default_rng(0), set()
    for ports, reconfig_s in [(1, 1e-5), (2, 1e-5), (3, 3e-5), (4, 1e-5), (2, 1.0)]:
        planner, last = OnlinePlanner(fabric(10, ports, reconfig_s)), [None] * ports
        for turn in range(16):
            if turn % 2 == 0:
                demand = rng.lognormal(15, 1, (10, 10)) * (
                    rng.random((10, 10)) < rng.choice([0, 0.1, 0.3, 1])
                )
            decision = planner.decide()
            plan = planner.run(decision, demand)
            check_plan(plan.to_dict(), "plan")
            sent = np.diag(demand.diagonal())
            for src, dst, size_bytes in (step.transfers() for step in plan.schedule.steps):
                sent[src, dst] += size_bytes
            np.testing.assert_allclose(sent, demand)
            np.testing.assert_equal([None if c is None else plan.circuits[c] for c in plan.holding], last)
            last = plan.last_circuits()
            actions.add(decision.action)
    assert actions == set(ACTIONS)


def test_a_slow_switch_moves_only_once_the_losses_repay_it():
    demand = np.roll(np.eye(12), 5, axis=1) * 1e8
    planner = OnlinePlanner(fabric(12, 2, 25e-3))
    plans = [planner.run(planner.decide(), demand) for _ in range(100)]
    moves = [turn for turn, plan in enumerate(plans) if plan.retunes]
    assert 1 <= len(moves) <= 2 and sum(plan.time_s for plan in plans[: moves[0]]) > 25e-3
    assert plans[-1].time_s < 0.7 * plans[0].time_s


@pytest.mark.parametrize("reconfig", ["10 us", "25 ms"])
def test_real_routing_beats_both_baselines(data, reconfig):
    counts = read_token_counts(data / "moe-routing" / "microbatch_subset.npz")[:60:3, :, :, :1]
    replay = plan_moe(counts, reconfig=reconfig)
    times_s = replay.times_s
    assert replay.lower_bound_s < replay.time_s < min(times_s["static"], times_s["every-time"])
    assert replay.time_s < 1.1 * times_s["true-demand"]


def test_a_table_and_an_array_give_the_same_result(cli, tmp_path):
    counts = np.random.default_rng(0).integers(1, 900, (2, 2, 4, 1, 8))
    np.savez(tmp_path / "c.npz", counts=counts, layers=[3, 7])
    rows = [f"{50 * i + 1};{4 * k + 3};{r};{e};{n}" for (i, k, r, _, e), n in np.ndenumerate(counts)]
    (tmp_path / "c.csv").write_text("\n".join(["Routing", "Step;Layer;Rank;Expert;Tokens", *rows[::-1]]))
    result = cli("moe", "c.npz", "--json").json
    assert result == cli("moe", "c.csv", "--json").json and result["all_to_alls"] == 8
    assert tokens_between_ranks(counts, "")[1, 0, 2, 3] == counts[1, 0, 2, 0, 6:].sum()
    assert "simulated" in cli("moe", "c.csv").out


@pytest.mark.parametrize(("ranks", "ports", "tokens"), [(2, 5, 9), (3, 4, 9), (4, 1, 0), (5, 2, 1e12)])
def test_odd_fabrics_and_loads(ranks, ports, tokens):
    replay = plan_moe(
        np.full((2, ranks, ranks), tokens), ports=ports, startup="0 s", hop="0 s", reconfig="0 s"
    )
    assert replay.lower_bound_s <= replay.time_s <= 1.5 * replay.lower_bound_s


def test_bad_counts_are_refused(cli, tmp_path):
    np.save(tmp_path / "odd.npy", np.ones((2, 4, 6)))
    np.save(tmp_path / "flat.npy", np.ones(4))
    (tmp_path / "broken.npz").write_text("text")
    assert "4 ranks and 6 experts" in cli("moe", "odd.npy").refusal
    assert "shape (4,)" in cli("moe", "flat.npy").refusal
    assert "not a whole .npz" in cli("moe", "broken.npz").refusal


def test_the_estimate_is_above_the_bound_and_gains_from_a_quick_switch():
    quick, slow = (
        np.mean([plan.time_s for plan in moe_all_to_alls(fabric(16, 2, delay_s), 2e8)])
        for delay_s in (1e-5, 5.0)
    )
    between = sample_demands(16)[0] * 2e8 * (1 - np.eye(16))
    assert 0.95 * demand_bound_s(between, fabric(16, 2, 0)) < quick < slow < 3 * quick
