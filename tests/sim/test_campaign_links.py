import pytest

from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign import Recovery, simulate_campaign
from lightloom.sim.campaign.pools import Prices
from lightloom.sim.campaign.recovery import DropReplica
from lightloom.spec.faults import FaultSettings
from lightloom.spec.recovery import Checkpoint

NIC_LINKS = Parts("NIC links", "link", 8192, "pluggable", domains=8192)
UPLINKS = Parts("uplinks", "link", 8192, "pluggable", domains=64, slowdown=(0.05,) * 64)
RESTART = Recovery(Checkpoint(30, 300, 3600))


def policies(parts=NIC_LINKS, recovery=RESTART, scale=5, prices=None, **faults):
    settings = {"scale": {"link": scale, "server": 0}, "flaps": "off", "remedy": "reroute", **faults}
    case = Inventory(1024, 200, (parts,)), recovery, FaultSettings.read(settings)
    campaign = simulate_campaign(*case, days=30, runs=4, seed=7, prices=prices)
    return campaign.policies["reactive"], campaign.policies["predictive"]


def test_with_every_failure_foreseen_no_work_is_lost():
    reactive, ours = policies(predictor="clairvoyant", links={"warned_share": 1})
    handled = ours.actions["links_drained"] + ours.actions["links_replaced"]
    assert handled == pytest.approx(reactive.interruptions, rel=0.03)
    assert ours.lost["lost_work"] < 0.03 * reactive.lost["lost_work"]
    month_s = 30 * 86400
    assert ours.lost["maintenance"] * month_s == pytest.approx(330 * ours.actions["links_drained"], rel=0.05)
    assert ours.lost["protection"] * month_s == pytest.approx(300 * ours.actions["links_replaced"], rel=0.05)


def test_telemetry_averts_most_of_the_half_that_gives_warning():
    reactive, ours = policies()
    assert 0.45 < ours.interruptions / reactive.interruptions < 0.7
    assert ours.gain_ci95(reactive)[0] > 0 < ours.actions["needless_link_visits"]


def test_a_maintenance_window_makes_a_drain_free():
    reactive, ours = policies(predictor="clairvoyant", maintenance={"every": "6 h"})
    assert ours.interruptions < 0.65 * reactive.interruptions
    assert ours.lost["maintenance"] == pytest.approx(reactive.lost["maintenance"], rel=0.03)


def test_a_drain_does_not_cut_a_window_short():
    reactive, ours = policies(maintenance={"every": "1 day", "lasts": "8 h"})
    assert ours.actions["links_drained"] > 0
    assert ours.lost["maintenance"] >= reactive.lost["maintenance"]


def test_no_technician_is_called_where_false_alarms_cost_more_than_failures():
    reactive, ours = policies(prices=Prices(visit_s=1e7))
    assert ours.at_equal_cost().goodput == pytest.approx(reactive.goodput, abs=0.001)


@pytest.mark.parametrize(("pools", "visit_s"), [(1, 6000), (2, 1800)])
def test_no_spare_laser_is_warmed_or_moved_at_a_loss(pools, visit_s):
    failing = Inventory(32, 4, (Parts("lasers", "laser", 256 * pools, domains=pools),))
    faults = FaultSettings.read({"scale": {"laser": 30000, "server": 0}, "lasers": {"reach": 1}})
    played = simulate_campaign(failing, RESTART, faults, days=30, runs=4, seed=7, prices=Prices(visit_s))
    ours, tuned = played.policies["predictive"].at_equal_cost(), played.tuned["window"].at_equal_cost()
    assert ours.goodput > tuned.goodput - 0.002


def test_a_link_with_a_way_round_is_replaced_but_never_drained():
    reactive, ours = policies(UPLINKS, scale=0.5, predictor="clairvoyant", links={"warning": "7 days"})
    assert ours.actions["links_drained"] == 0 < ours.actions["links_replaced"]
    assert ours.lost["slowdown"] < reactive.lost["slowdown"]


def test_no_link_is_drained_where_a_failure_costs_less_than_a_restart():
    quick = DropReplica(Checkpoint(30, 300), 1.0, stall_s=10, replicas=64, servers=1024)
    actions = policies(recovery=quick)[1].actions
    assert actions["links_drained"] == actions["links_replaced"] == 0


@pytest.mark.parametrize(
    "change", [{"predictor": "absent"}, {"predictor": "nan"}, {"budget": {"retire_share_per_day": 0}}]
)
def test_with_no_sound_alarm_or_no_budget_nothing_changes(change):
    reactive, ours = policies(**change)
    assert ours.goodputs.tolist() == reactive.goodputs.tolist()


@pytest.mark.parametrize("predictor", ["random", "inverted", "frozen"])
def test_a_broken_predictor_costs_under_half_a_point(predictor):
    reactive, ours = policies(predictor=predictor)
    assert ours.actions["needless_link_visits"] > 0
    assert ours.goodput > reactive.goodput - 0.005
