import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import lightloom
from lightloom.base.errors import InputError
from lightloom.model.faults import Inventory, Parts
from lightloom.report.document import Chart
from lightloom.report.study.goodput import goodput_blocks, goodput_summary
from lightloom.sim.campaign import Recovery, mean_ci95, simulate_campaign
from lightloom.spec.catalogue.reliability import DAY_S
from lightloom.spec.faults import FaultSettings
from lightloom.spec.recovery import Checkpoint
from lightloom.study.as_dict import campaign_json
from tests.sim.slowdowns import shared_slowdown

SERVERS_ONLY = {"mtbf": {"server": "264 days"}}
CHECKPOINT = Checkpoint(30, 300)


def simulate(inventory, section, checkpoint=CHECKPOINT, folder=Path(), runs=100, seed=0):
    return simulate_campaign(
        inventory,
        Recovery(checkpoint),
        FaultSettings.read(section, "faults", folder),
        days=30,
        runs=runs,
        seed=seed,
    )


def formula(rate, interval, write, restart):
    return rate * interval / (math.exp(rate * restart) * math.expm1(rate * (interval + write)))


@pytest.mark.parametrize("spares", [None, 5000])
@pytest.mark.parametrize(
    ("servers", "write", "restart", "interval"),
    [(256, 30, 300, 900), (2048, 300, 600, 3600), (12_500, 30, 300, 900), (12_500, 120, 1200, None)],
)
def test_server_faults_match_the_formula(servers, write, restart, interval, spares):
    campaign = simulate(Inventory(servers, spares), SERVERS_ONLY, Checkpoint(write, restart, interval))
    outcome, rate = campaign.policies["reactive"], servers / (264 * DAY_S)
    assert outcome.goodput == pytest.approx(formula(rate, outcome.interval_s, write, restart), abs=0.005)
    assert outcome.interruptions == pytest.approx(rate * 30 * DAY_S, rel=0.05)
    assert outcome.goodput + sum(outcome.lost.values()) == pytest.approx(1)
    assert "Only server faults" in campaign.scope


def test_the_default_interval_maximises_the_formula():
    rate = 12_500 / (264 * DAY_S)
    best = optimize.minimize_scalar(lambda t: -formula(rate, t, 30, 300), bounds=(1, 1e4), method="bounded")
    outcome = simulate(Inventory(12_500), SERVERS_ONLY, runs=2).policies["reactive"]
    assert outcome.interval_s == pytest.approx(best.x, rel=1e-4)


@pytest.mark.parametrize("servers", [256, 12_500])
def test_default_spares_are_a_poisson_quantile(servers):
    under_repair = stats.poisson(servers * 134 / (264 * 24))
    assert simulate(Inventory(servers), SERVERS_ONLY, runs=1).spare_servers == under_repair.ppf(0.9995)


@pytest.mark.parametrize("servers", [1, 3, 8, 32])
def test_a_small_cluster_keeps_no_spares_that_it_cannot_afford(servers):
    under_repair = stats.poisson(servers * 134 / (264 * 24))
    spares = simulate(Inventory(servers), SERVERS_ONLY, runs=1).spare_servers
    costs = [(servers + count) / under_repair.cdf(count) ** 3 for count in range(10)]
    assert spares < under_repair.ppf(0.9995)
    assert costs[spares] <= 1.03 * min(costs) < costs[spares + 1]


def test_time_without_a_spare_matches_queueing_theory():
    outcome = simulate(Inventory(256, 6), SERVERS_ONLY, runs=1000).policies["reactive"]
    short = stats.poisson(256 * 134 / (264 * 24)).sf(6)
    assert outcome.lost["no_spare_server"] == pytest.approx(short, abs=0.025)


def test_the_interval_covers_the_true_goodput():
    truth, checkpoint = formula(256 / (264 * DAY_S), 900, 30, 300), Checkpoint(30, 300, 900)
    campaigns = (
        simulate(Inventory(256, 99), SERVERS_ONLY, checkpoint, runs=8, seed=seed) for seed in range(200)
    )
    intervals = [campaign.policies["reactive"].goodput_ci95 for campaign in campaigns]
    assert 0.9 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.99


def test_a_rerouted_link_slows_the_job_without_interrupting_it():
    links = Parts("uplinks", "link", 4000, domains=40, slowdown=(0.25,) * 99)
    section = {"mtbf": {"link": "4000 days"}, "repair": {"link": "1 day"}}
    outcome = simulate(Inventory(8, parts=(links,)), section, runs=300).policies["reactive"]
    assert outcome.interruptions == 0
    assert outcome.lost["slowdown"] == pytest.approx((1 - math.exp(-1)) * 0.2, rel=0.05)


def test_servers_are_swapped_when_that_beats_running_slower_and_spares_allow():
    def reactive(spares, remedy, slowdown=0.1):
        links = Parts("ports", "link", 8192, domains=2048, slowdown=(slowdown,) * 3)
        section = {"mtbf": {"link": "50 years", "server": "264 days"}, "remedy": remedy}
        return simulate(Inventory(256, spares, (links,)), section, runs=20).policies["reactive"]

    assert reactive(None, "cheapest").goodput > reactive(None, "reroute").goodput + 0.05
    assert reactive(None, "cheapest").lost["slowdown"] < 0.002
    assert reactive(0, "cheapest").interruptions == reactive(0, "reroute").interruptions
    assert reactive(None, "cheapest", 0.001).goodput == reactive(None, "reroute", 0.001).goodput


def test_common_random_numbers_narrow_the_interval_on_a_difference():
    def goodputs(links, seed):
        parts = (Parts("links", "link", links), Parts("up", "link", 512, slowdown=shared_slowdown(0.1, 512)))
        return simulate(Inventory(2048, 999, parts), None, seed=seed).policies["reactive"].goodputs

    paired, unpaired = (np.ptp(mean_ci95(goodputs(16_384, 0) - goodputs(20_000, seed))) for seed in (0, 1))
    assert paired < unpaired / 1.5


def test_the_real_trace_replaces_the_rates_that_it_covers(data):
    parts = (Parts("links", "link", 4000), Parts("spines", "switch", 64, slowdown=shared_slowdown(0.1, 64)))
    section = {"trace": {"path": "fault_trace.json", "servers": 400}}
    campaign = simulate(Inventory(1000, parts=parts), section, folder=data / "fault-trace", runs=300)
    counts = {count.name: count.faults for count in campaign.faults}
    assert "links" not in counts
    assert counts.pop("spines") > 0
    assert sum(counts.values()) == pytest.approx(582 * 2.5 * 30 / 349, rel=0.05)
    assert campaign.policies["reactive"].interruptions < sum(counts.values())  # some strike together
    assert campaign.policies["reactive"].lost["no_spare_server"] < 0.005


def traced_counts(folder, labels, **section):
    """Faults in a run, by name, when each of `labels` strikes once in 30 days. Links fail 30 times."""
    rows = "".join(f"s{day},{day},{day},{label}\n" for day, label in enumerate(labels))
    (folder / "trace.csv").write_text(f"server,start (days),end (days),kind\n{rows}")
    section["trace"] = {"path": "trace.csv", "servers": 100, "span": "30 days"}
    section["mtbf"] = {"server": "300 days", "link": "800 days"}
    inventory = Inventory(100, parts=(Parts("links", "link", 800),))
    found = simulate(inventory, section, folder=folder, runs=100).faults
    return {
        count.name.removesuffix(" faults of the trace)").replace("servers (", "traced "): count.faults
        for count in found
    }


@pytest.mark.parametrize(
    ("labels", "scale", "expected"),
    [
        (["GPU", "cable"], {}, {"traced server": 1, "traced link": 1, "links": 29}),
        (["GPU"] + ["cable"] * 20, {}, {"traced server": 1, "servers": 9, "traced link": 20, "links": 10}),
        (["GPU", "cable"], {"server": 2.5, "link": 3}, {"traced server": 2.5, "traced link": 3, "links": 87}),
        (["GPU", "cable"], {"link": 0}, {"traced server": 1}),
    ],
)
def test_a_label_switches_off_no_rate_and_scale_acts_on_a_trace(tmp_path, labels, scale, expected):
    assert traced_counts(tmp_path, labels, scale=scale) == pytest.approx(expected, rel=0.07)


def test_a_power_cable_is_the_servers_own_fault(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("server,start (days),end (days),kind\na,1,2,GPU\nb,5,6,power cable\n")
    cluster = {
        "job": {"model": "llama-3.1-70b", "parallel": {"tensor": 8, "pipeline": 4}},
        "gpus": {"count": 4096},
        "scale_out": {"switch": "electrical"},
        "faults": {"trace": {"path": str(path), "servers": 400, "span": "300 days"}, "scale": {"link": 100}},
        "runs": 10,
    }
    campaign = lightloom.run(cluster).design.campaign
    assert campaign.scope.startswith("Server faults replay trace.csv. Link faults come at 100 times")
    assert campaign.policies["reactive"].goodput == pytest.approx(0.789, abs=0.02)


def test_nothing_is_lost_when_nothing_fails():
    campaign = simulate(Inventory(256), {"mtbf": {}}, runs=2)
    assert (campaign.policies["reactive"].goodput, campaign.spare_servers) == (1, 0)


def test_an_absurd_rate_is_refused():
    with pytest.raises(InputError, match="servers, each failing every 1 min"):
        simulate(Inventory(256), {"mtbf": {"server": "1 min"}})


@pytest.mark.parametrize("runs", [1, 20])
def test_the_report_states_the_outcome(runs):
    campaign = simulate(Inventory(256, 2), SERVERS_ONLY, runs=runs)
    reactive = json.loads(json.dumps(campaign_json(campaign, 1e6, 4e6), allow_nan=False))["policies"][
        "reactive"
    ]
    assert reactive["tokens_per_s_per_mw"] == pytest.approx(reactive["goodput"] * 250_000)
    assert any("Raise gpus.spare_servers" in str(block) for block in goodput_summary(campaign, 1e6, 4e6))
    (chart,) = (block for block in goodput_blocks(campaign, 1e6, 4e6) if isinstance(block, Chart))
    assert sum(trace["x"][0] for trace in chart.traces) == pytest.approx(1 - reactive["goodput"])


def test_a_job_with_no_token_count_still_has_a_report():
    campaign = simulate(Inventory(256), SERVERS_ONLY, runs=2)
    assert campaign_json(campaign, None, 4e6)["policies"]["predictive"]["tokens_per_s_per_mw"] is None
    assert goodput_summary(campaign, None, 4e6)[1].rows[0][-1] == "-"
    assert goodput_blocks(campaign, None, 4e6)[2].rows[0][-1] == "-"
