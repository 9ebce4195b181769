from itertools import product

import numpy as np
import pytest

import lightloom
from lightloom.control.triage.api import triage
from lightloom.control.triage.budget import most_urgent, spend
from lightloom.formats.operator.files import read_fleet

FAILED_AT_H = {"110": 3374, "101": 3781, "106": 3523}  # where each unit's readings cross 10%


@pytest.mark.parametrize("seed", range(10))
def test_the_most_urgent_are_those_that_sorting_gives(seed):
    rng = np.random.default_rng(seed)
    risk, impact = rng.choice([0, 0.25, 0.5, np.nan], 12), rng.integers(1, 4, 12).astype(float)
    expected = sorted(np.flatnonzero(risk > 0), key=lambda i: -risk[i] * impact[i])[:seed]
    assert most_urgent(risk, impact, seed).tolist() == expected


@pytest.mark.parametrize("seed", range(6))
def test_a_budget_buys_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    risk, impact, cost = rng.random(9), rng.uniform(1, 5, 9), rng.integers(1, 2 + 3 * seed, 9).astype(float)
    subsets, budget = np.array(list(product([0, 1], repeat=9))), cost.sum() / 2.5
    chosen = spend(risk, impact, cost, budget)
    assert cost[chosen].sum() <= budget
    assert (risk * impact)[chosen].sum() == pytest.approx(
        (subsets[subsets @ cost <= budget] @ (risk * impact)).max()
    )


def test_real_lasers_that_fail_later_rank_on_top(cli, data):
    result = cli(
        "triage", data / "laser-ageing" / "gaaslaser.csv", "--first", "1500h", "--budget", 3, "--json"
    )
    top = result.json["modules"][:3]
    assert {module["id"] for module in top} == set(FAILED_AT_H)
    assert [module for module in result.json["modules"] if module["chosen"]] == top
    for module in top:
        earliest_s, latest_s = module["fails_at_interval_s"]
        assert module["seen_at_s"] == 1500 * 3600
        assert earliest_s < FAILED_AT_H[module["id"]] * 3600 < latest_s < earliest_s + 1200 * 3600


def test_real_lasers_that_have_failed_rank_above_those_that_surely_will(data):
    modules = triage(data / "laser-ageing" / "gaaslaser.csv", budget=3).modules
    assert {m.id for m in modules[:3]} == {m.id for m in modules if m.chosen} == set(FAILED_AT_H)
    assert all("past the limit" in module.reason for module in modules[:3])


def write_fleet(path):
    """Three days of 12 two-lane modules, most of them healthy."""
    rng, lines = (
        np.random.default_rng(0),
        ["Time,Port,Lane,Temp (C),TX Bias (mA),tx_power_mw,pre-FEC BER,impact,x"],
    )
    for hour, port, lane in product(range(72), range(12), (1, 2)):
        late = max(hour - 48, 0) / 24
        celsius = 50 + rng.normal() + 22 * late * (port == 1)
        bias = 40 * np.exp(0.006 * (celsius - 50) + rng.normal(0, 0.002)) + 2.6 * late * (
            (port, lane) == (2, 2)
        )
        light = 0.0 if (port == 3 and hour > 69) or (port, lane) == (4, 1) else rng.normal(1.2, 0.01)
        ber = 10 ** (rng.normal(-8, 0.1) + 3 * late * (port == 5))
        if port != 6 or hour < 40:
            lines.append(
                f"2026-03-0{1 + hour // 24} {hour % 24:02}:00,eth{port},{lane},{celsius:.1f},{bias:.2f},"
                f"{light:.4f},{ber:.2e},{50 if port == 5 else 1},0"
            )
    path.write_text("\n".join(lines))
    return path


def test_each_kind_of_trouble_is_told_apart(tmp_path):
    result = triage(write_fleet(tmp_path / "fleet.csv"), budget=1)
    module = {each.id: each for each in result.modules}
    assert {each.id for each in result.modules if each.risk > 0.01} == {"eth2", "eth3", "eth5"}
    assert result.modules[0].id == "eth3"
    assert "Transmit power" in module["eth3"].reason
    assert module["eth2"].reason.startswith("Lane 2: Bias +")
    assert "decades a day" in module["eth5"].reason
    assert "ages faster" in module["eth1"].reason
    assert "No sample for 1.333 days" in module["eth6"].reason
    assert [each.id for each in result.modules if each.chosen] == ["eth5"]
    assert result.unread == ["x"]


def test_a_budget_is_not_spent_on_healthy_modules(cli, tmp_path):
    assert "Acting on 3 spends 3 of 10" in cli("triage", write_fleet(tmp_path / "f.csv"), "--budget", 10).out


def test_files_may_split_overlap_and_come_in_any_order(tmp_path):
    header, *rows = write_fleet(tmp_path / "all.csv").read_text().splitlines()
    (tmp_path / "a.csv").write_text("\n".join([header, *rows[:900][::-1]]))
    (tmp_path / "b.csv").write_text("\n".join([header, *rows[800:]]).replace(",", "\t"))
    assert triage([tmp_path / "b.csv", tmp_path / "a.csv"]) == triage(tmp_path / "all.csv")


def test_units_are_converted_and_gaps_stay_gaps(tmp_path):
    (tmp_path / "t.csv").write_text(
        "switch,port,time_ms,temp_f,bias,RxPower (uW)\ns1,p,1500,212,7000 uA,100\ns1,p,2000,,,\n"
    )
    telemetry = read_fleet([tmp_path / "t.csv"]).telemetry
    assert (telemetry.ids, telemetry.time_s.tolist()) == (["s1:p"], [1.5, 2])
    for channel, value in {"temperature_c": 100, "bias_ma": 7, "rx_power_dbm": -10}.items():
        np.testing.assert_allclose(telemetry.readings[channel], [value, np.nan])


def test_one_snapshot_is_ranked_and_a_module_without_readings_is_unknown(cli, tmp_path):
    (tmp_path / "now.csv").write_text("module,ber\na,1e-12\nb,5e-4\nc,\nd,1.5e-4\n")
    modules = cli("triage", "now.csv", "--json").json["modules"]
    assert [module["id"] for module in modules] == ["b", "d", "a", "c"]
    assert modules[-1]["risk_interval"][1] == 1
    assert "unknown" in modules[-1]["reason"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column 'module'"),
        ("module,ber\n", "no rows"),
        ("module,hours,temperature\na,0,50\n", "no column that shows wear"),
        ("module,time,ber\na,3,0\n", "no unit"),
        ("module,hours,ber\na,,0\n", "Give every row a time"),
        ("module,hours,tx_power\na,0,1.2\n", "dBm or mW"),
        ("module,hours,ber\na,0,1e-9\na,0,1e-7\n", "line 2: its ber differs from another reading of a"),
        ("module,hours,ber\na,0,-8\n", "from 0 to 1"),
        ("module,hours,ber,cost\na,0,0,-1\n", "0 or more"),
        ("module,hours,ber\n,0,0\n", "Name the module"),
    ],
)
def test_bad_telemetry_is_refused(cli, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    assert cause in cli("triage", "bad.csv").refusal


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_ragged_and_wild_telemetry_still_gives_sound_risks(cli, tmp_path, seed):
    rng = np.random.default_rng(seed)
    cells = [
        ["", "-50", "40", "190"],
        ["", "0", "1e-9", "30", "9e5"],
        ["", "-inf", "-40", "1"],
        ["", "0", "1e-255", "1"],
    ]
    rows = [
        f"m{module},{hour}," + ",".join(rng.choice(choices) for choices in cells)
        for module in range(rng.integers(1, 4))
        for hour in np.cumsum(10 ** rng.uniform(-4, 4, rng.integers(1, 2 + seed)))
    ]
    (tmp_path / "w.csv").write_text("\n".join(["id,hours,temp,bias,rx_dbm,ber", *rows]))
    for module in cli("triage", "w.csv", "--json").json["modules"]:
        assert 0 <= module["risk_interval"][0] <= module["risk"] <= module["risk_interval"][1] <= 1
    assert cli("triage", "w.csv", "--budget", 1).status == 0


def test_lanes_may_stand_side_by_side(tmp_path):
    (tmp_path / "wide.csv").write_text(
        "port,hours,temp,tx1bias,Bias lane 2 (mA),rx_power_ch2_mw,ber,voltage3\np,0,40,7,8,1,1e-9,3\n"
    )
    fleet = read_fleet([tmp_path / "wide.csv"])
    assert (fleet.telemetry.lanes, fleet.unread) == (["", "1", "2"], ["voltage3"])
    expected = {"temperature_c": [40] * 3, "bias_ma": [np.nan, 7, 8], "rx_power_dbm": [np.nan, np.nan, 0]}
    for channel, values in expected.items():
        np.testing.assert_array_equal(fleet.telemetry.readings[channel], values)


def test_readings_of_one_moment_do_not_put_other_modules_at_risk(tmp_path):
    rows = [f"2027-01-02T08:00:0{second},odd,{bias},-1" for second, bias in enumerate((7, 90, 40))]
    rows.append("2027-01-02T08:00:00,steady,8,-1")
    (tmp_path / "m.csv").write_text("\n".join(["time,module,bias_ma,rx_power_dbm", *rows]))
    risks = {module.id: module.risk for module in lightloom.triage(tmp_path / "m.csv").modules}
    assert risks["steady"] < 0.01
