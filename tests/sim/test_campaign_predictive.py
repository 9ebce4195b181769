from dataclasses import replace

import numpy as np
import pytest

from lightloom.control.guard import GuardLimits
from lightloom.formats.cluster_file import read_cluster
from lightloom.health.faults import Stream
from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.model.faults import Bursts, Inventory, Parts
from lightloom.report.study.goodput import goodput_blocks, goodput_summary
from lightloom.sim.campaign import Recovery, simulate_campaign
from lightloom.sim.campaign.actions import ControlLimits
from lightloom.sim.campaign.domains import new_domains
from lightloom.sim.campaign.events import TIME
from lightloom.sim.campaign.policies import Variant, play_variants
from lightloom.sim.campaign.predictive import predictive_events
from lightloom.sim.campaign.predictors import AlarmFates, LaserAlarms, Predictor
from lightloom.sim.campaign.simulate import new_trial
from lightloom.spec.catalogue.reliability import DAY_S, HOUR_S
from lightloom.spec.faults import FaultSettings, LaserSettings
from lightloom.spec.recovery import Checkpoint
from lightloom.study.as_dict import campaign_json
from lightloom.study.bundled import cluster_path
from lightloom.study.run import study_cluster
from tests.sim.slowdowns import shared_slowdown

LASERS = Parts("lasers", "laser", 32_768, domains=256, slowdown=shared_slowdown(0.1, 128), servers_lost=4)
FLEET = Inventory(1024, parts=(LASERS,), bursts=Bursts(0.02, 0.002, 700))
CHECKPOINT = Checkpoint(30, 300)
IDLE = ControlLimits(
    retirements_per_cycle=0.0,
    moves_per_cycle=0.0,
    warm_spares=0,
    background=0.01,
    min_gain=0.1,
    retire_lead_s=DAY_S,
    caution=0.0,
    interruption_s=600.0,
    visit_s=0.0,
    wear_per_cycle=0.0,
    repair_s=DAY_S,
)


def settings(**section):
    """Pools with no room to grow, and quick moves, so that the controller has work to do."""
    lasers = {"max_spare_share": 0, "reach": 1, "move": "10 min"}
    return FaultSettings.read({"scale": {"laser": 3000}, "lasers": lasers, **section})


def simulate(ablate=False, runs=4, **section):
    return simulate_campaign(
        FLEET, Recovery(CHECKPOINT), settings(**section), days=30, runs=runs, seed=7, ablate=ablate
    )


def two_pools(free, *, fails=True, low=0.9, history=True, wait_s=0.0, **budget):
    """An alarm at hour 2 says that laser 5, of the first of two pools, fails in hour 10."""
    parts = Parts("lasers", "laser", 16, domains=2, slowdown=shared_slowdown(0.7, 8))
    pools = new_domains(parts, LaserSettings())
    pools.free[:] = free

    def one(value):
        return np.array([value])

    fail_s = 10.5 * HOUR_S
    faults = FaultEvents.of([fail_s] * fails, 30.5 * HOUR_S, 5, Effect.WORN_OUT)
    alarm = map(one, (2 * HOUR_S, 5, 0.9, low, 0.95, fail_s, fail_s, DAY_S))
    forecast = LaserAlarms(*alarm, np.full(16, history), True)
    truth = AlarmFates(one(fail_s), one(0 if fails else -1), one(20 * HOUR_S))
    events, actions = predictive_events(
        pools, faults, forecast, truth, IDLE._replace(**budget), GuardLimits(), one(wait_s), 2 * DAY_S
    )
    events[:, TIME] /= HOUR_S
    return events[1:].round(9).tolist(), actions


INTERRUPTED = [[10.5, 1, 0, 0.1, 0, 0], [30.5, 0, 0, -0.1, 0, 0]]


def test_with_no_budget_a_failure_in_an_empty_pool_interrupts():
    assert two_pools([0, 2])[0] == INTERRUPTED


@pytest.mark.parametrize("fails", [True, False])
def test_retiring_costs_a_pause_and_a_dark_channel_whether_needed_or_not(fails):
    events, actions = two_pools([0, 2], fails=fails, retirements_per_cycle=1.0)
    assert events == [[2, 0, 0, 0.1, 0, 0], [2, 0, 0, 0, 0, 5.7], [22, 0, 0, -0.1, 0, 0]]
    assert (actions["lasers_retired"], actions["retired_needlessly"]) == (1, not fails)


def test_a_moved_spare_covers_the_failure_and_a_warm_one_sooner():
    assert two_pools([0, 2], moves_per_cycle=1.0)[0] == [[10.5, 0, 0, 0, 15, 0]]
    assert two_pools([0, 2], moves_per_cycle=1.0, warm_spares=1)[0] == [[10.5, 0, 0, 0, 5.7, 0]]


def test_a_spare_is_of_no_use_until_its_technician_has_come():
    assert two_pools([0, 2], moves_per_cycle=1.0, wait_s=7 * HOUR_S)[0] == [[10.5, 0, 0, 0, 15, 0]]
    events, actions = two_pools([0, 2], moves_per_cycle=1.0, wait_s=12 * HOUR_S)
    assert events == [INTERRUPTED[0], [14.5, 0, 0, -0.1, 0, 0]]
    assert actions["spares_moved"] == 1


def test_a_laser_is_not_retired_if_a_wasted_visit_would_cost_more():
    assert two_pools([0, 2], retirements_per_cycle=1.0, visit_s=6000.0)[0] == INTERRUPTED


def test_a_warm_spare_wears_out():
    assert two_pools([1, 0], warm_spares=1, wear_per_cycle=0.25)[0][0] == INTERRUPTED[0]


@pytest.mark.parametrize("doubt", [{"low": 0.1}, {"low": np.nan}, {"history": False}])
def test_the_guard_stops_every_action_on_a_doubtful_alarm(doubt):
    budget = {"retirements_per_cycle": 1.0, "moves_per_cycle": 1.0, "warm_spares": 1}
    assert two_pools([0, 2], **doubt, **budget)[0] == INTERRUPTED


def test_the_controller_cannot_tell_a_false_alarm_before_it_closes():
    for free in ([0, 2], [1, 1], [3, 0]):
        budget = {"retirements_per_cycle": 0.2, "moves_per_cycle": 1.0, "warm_spares": 1}
        true, false = (two_pools(free, fails=fails, **budget)[0] for fails in (True, False))
        assert [row for row in true if row[0] < 10.5] == [row for row in false if row[0] < 10.5] != []


@pytest.fixture(scope="module")
def stressed():
    return simulate(ablate=True)


def test_each_laser_mechanism_helps_and_the_clairvoyant_helps_most(stressed):
    goodput = {name: outcome.goodput for name, outcome in stressed.mechanisms.items()}
    reactive = stressed.tuned["window"].goodput
    assert reactive + 0.01 < min(goodput["light_reserve"], goodput["triage_guard"])
    assert (
        max(goodput["light_reserve"], goodput["no_telemetry"])
        < goodput["predictive"]
        < goodput["clairvoyant"]
    )
    assert goodput["predictive"] - reactive > 0.7 * (goodput["clairvoyant"] - reactive)


def test_losing_dark_channels_is_milder_than_losing_the_window(stressed):
    window, dark = (stressed.by_loss_model[name]["reactive"] for name in ("window", "dark-channels"))
    assert dark.goodput > window.goodput + 0.05
    assert dark.interruptions == pytest.approx(1024 * 30 / 288, rel=0.2)


def test_actions_stay_within_the_budget():
    budget = {"retire_share_per_day": 0.001, "move_share_per_day": 0.01, "warm_share": 0}
    actions = simulate(budget=budget, runs=2).policies["predictive"].actions
    limits = {"lasers_retired": 32.768 * 30, "spares_moved": 20.48 * 30}
    for name, limit in limits.items():
        assert 0.8 * limit < actions[name] <= limit + 1e-6


@pytest.mark.parametrize("predictor", ["random", "inverted", "frozen", "absent", "nan"])
def test_a_broken_predictor_stays_within_half_a_point_of_reactive(predictor):
    campaign = simulate(predictor=predictor)
    assert campaign.policies["predictive"].goodput == pytest.approx(
        campaign.tuned["window"].goodput, abs=0.005
    )
    assert campaign.policies["predictive"].actions["guard_open_share"] < 0.03


def test_without_the_guard_a_broken_predictor_does_harm():
    trial = new_trial(FLEET, Recovery(CHECKPOINT), settings(), days=30, runs=2, seed=7)
    variants = [Variant("window"), Variant("window", "inverted", limits=GuardLimits(miss_cost=0))]
    reactive, unguarded = play_variants(trial, variants)[0].values()
    assert unguarded.goodput < reactive.goodput - 0.03


def test_alarms_name_the_failure_that_they_announce():
    trial = new_trial(FLEET, Recovery(CHECKPOINT), settings(), days=30, runs=1, seed=7)
    lasers = trial.sources.lasers
    faults = lasers.draw(7, 0, trial.span_s)
    for name in ("telemetry", "clairvoyant", "random"):
        predictor = Predictor(name=name, source=lasers, settings=trial.settings, span_s=trial.span_s, seed=7)
        forecast, truth = predictor(faults, Stream(7, 0, "policy"))
        true = truth.fault >= 0
        assert true.any()
        assert np.all(np.diff(forecast.time_s) >= 0)
        np.testing.assert_array_equal(forecast.laser[true], faults.part[truth.fault[true]])
        np.testing.assert_allclose(truth.closes_s[true], faults.start_s[truth.fault[true]])
        assert name == "random" or np.all(faults.effect[truth.fault[true]] == Effect.WORN_OUT)


def test_thermalead_helps_only_a_slow_tracker():
    slow, fast = (
        simulate(mtbf={}, runs=2, rings={"tracker": f"{rate} K/s"}).policies for rate in (62.5, 5000)
    )
    assert slow["predictive"].lost["ring_lock"] < slow["reactive"].lost["ring_lock"] > 0.02
    assert slow["reactive"].goodput + sum(slow["reactive"].lost.values()) == pytest.approx(1)
    assert fast["reactive"].goodput == fast["predictive"].goodput == 1


def test_the_report_gives_capacity_saved_under_both_loss_models(stressed):
    result = campaign_json(stressed, 1e6, 2e6)
    assert result["policies"] == result["loss_models"]["window"]
    for policies in result["loss_models"].values():
        ratio = policies["predictive"]["tokens_per_s_per_mw"] / policies["reactive"]["tokens_per_s_per_mw"]
        assert policies["predictive"]["capacity_saved"] == pytest.approx(1 - 1 / ratio)
    for blocks in (goodput_summary(stressed, 1e6, 2e6), goodput_blocks(stressed, 1e6, 2e6)):
        assert "only the dark channels" in str(blocks)
        assert "Clairvoyant" in str(blocks)


def test_the_stress_example_meets_its_targets():
    stress = read_cluster(cluster_path("stress"))
    assert (stress.faults.given, list(stress.faults.scale)) == ({"scale"}, ["laser"])
    design = study_cluster(replace(stress, runs=8), seed=11, baselines=False).design
    reactive, ours = (outcome.at_equal_cost().goodput for outcome in design.campaign.policies.values())
    assert reactive == pytest.approx(0.65, abs=0.025)
    assert 0.85 < design.campaign.tuned["window"].at_equal_cost().goodput < ours
    assert design.usd_per_iteration() / design.usd_per_iteration("predictive") == pytest.approx(
        ours / reactive
    )

    # On tuned pools only the links are left to gain from. That takes many runs, so the lasers are left out.
    faults = replace(stress.faults, scale={"laser": 0})
    trial = new_trial(design.inventory, Recovery(stress.checkpoint), faults, days=30, runs=100, seed=11)
    variants = [Variant("window", predictor) for predictor in (None, "telemetry", "clairvoyant")]
    tuned, ours, best = (outcome.goodput for outcome in play_variants(trial, variants)[0].values())
    assert ours - tuned > 0.7 * (best - tuned) > 0


def test_foldfit_schedules_experts_and_its_gain_is_found_by_leaving_it_out():
    cluster = {
        "job": {"model": "mixtral-8x7b", "parallel": {"pipeline": 4, "data": 8, "expert": 8}},
        "gpus": {"count": 32, "kind": "h200"},
        "scale_up": {"size": 8, "ports": 2, "bandwidth": "100 Gb/s", "switch": "silicon-photonic"},
        "scale_out": {"topology": "clos", "bandwidth": "25 Gb/s"},
        "runs": 2,
    }
    design = study_cluster(read_cluster(cluster), mechanisms=True, baselines=False).design
    (cost,) = {cost.seconds: cost for demand, cost in design.costs.items() if demand.routed}.values()
    assert cost.scheduler == "foldfit"
    assert all(phase.hops == 1 for plan in cost.samples for phase in plan.all_phases())
    assert 0 < design.campaign.foldfit_gain < 0.1
