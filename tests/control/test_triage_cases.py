"""Small dumps, in the shape of real ones, that a ranking can get confidently wrong."""

from pathlib import Path

import pytest

from lightloom.control.triage.api import triage

CASES = Path(__file__).parent / "triage_cases"


def ranked(name, **options):
    return {module.id: module for module in triage(CASES / name, **options).modules}


def chosen(name, budget):
    return [module for module in ranked(name, budget=budget).values() if module.chosen]


def test_raw_errors_before_fec_are_healthy_and_uncorrected_symbols_are_not():
    (healthy,), (failing,) = (ranked(f"{kind}-connectx").values() for kind in ("healthy", "failing"))
    assert healthy.risk < 0.01 < 0.8 < failing.risk
    assert healthy.counters["corrected_bits"] == 18_720_000  # The lanes' counters overlap the total.
    assert failing.reason == "30,000,000 uncorrected symbol errors in 3 h."


def test_a_gpu_and_a_disk_are_no_modules(cli):
    assert not ranked("gpus-and-disks")
    assert (
        "not used: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS, smartctl"
        in cli("triage", CASES / "gpus-and-disks").out
    )


def test_every_broken_mlxlink_port_ranks_above_the_sound_ones():
    modules = ranked("mlxlink-nine-ports.log")
    assert list(modules)[-2:] == ["gpu01:mlx5_4", "gpu01:mlx5_0"]
    causes = {
        1: "1x",
        2: "down",
        3: "signal integrity",
        5: "90,000,000",
        6: "250 times",
        7: "symbol",
        8: "no FEC",
    }
    for port, cause in causes.items():
        assert cause in modules[f"gpu01:mlx5_{port}"].reason
        assert modules[f"gpu01:mlx5_{port}"].risk >= 0.5


def test_readings_that_no_module_survives_need_no_thresholds():
    hot, fine = ranked("hot-snapshot.csv").values()
    assert (hot.id, hot.action, fine.health) == ("hot", "replace", "no sign of failure")
    assert hot.risk >= 0.8 and "110.0 C" in hot.reason and "-28.00 dBm" in hot.reason


def test_a_storm_that_goes_on_comes_before_one_that_is_over():
    actions = {module.id: module.action for module in chosen("down-and-stormed.log", 3)}
    far = "look at the far end"
    assert actions == {"leaf1:Ethernet0": "reseat", "leaf1:Ethernet8": far, "leaf1:Ethernet40": far}


def test_errors_count_by_their_rate():
    assert [module.id for module in chosen("rising-errors.csv", 1)] == ["leaf1:Ethernet8"]


def test_a_breakout_is_one_module(cli):
    modules = chosen("breakout.log", 3)
    assert sorted(module.serial for module in modules) == ["SN0001", "SN0002", "SN0003"]
    assert modules[0].ports == [f"leaf1:Ethernet{leg}" for leg in (0, 2, 4, 6)]
    assert modules[0].risk == pytest.approx(0.8, abs=0.001)
    listed = cli("triage", CASES / "breakout.log", "--budget", 1).out.splitlines()
    assert next(line for line in listed if "SN0001" in line).split()[-3:] == ["clean", "PN-800G", "SN0001"]


def test_a_reboot_is_no_flap():
    assert [module.id for module in chosen("reboots-vs-flaps.log", 4)] == ["gpu02:eth0"]


@pytest.mark.parametrize("name", ["one-step-of-0.1dB.csv.gz", "daily-swing.csv.gz"])
def test_a_step_of_the_resolution_and_a_daily_swing_are_no_wear(name):
    assert max(module.risk for module in ranked(name).values()) < 0.01


def test_the_junos_exporter_gives_light_and_thresholds():
    bad, good = ranked("junos-exporter.prom").values()
    assert (bad.id, good.risk < 0.01) == ("leaf1:et-0/0/1", True)
    assert "-14.20 dBm is past its low alarm of -10.00 dBm" in bad.reason


def test_two_infiniband_switches_stay_apart():
    bad, clean = ranked("infiniband-exporter.prom").values()
    assert (bad.id[-4:], clean.id[-4:]) == ("a1:1", "b2:1")
    assert clean.risk < 0.01 < 0.5 < bad.risk


def test_a_module_fault_in_a_second_section_counts():
    (module,) = ranked("mixed-commands.log").values()
    assert (module.risk >= 0.8, module.action) == (True, "replace")
    assert "FAILED" in module.reason and "tx fault" in module.reason


@pytest.mark.parametrize(
    ("name", "port", "lane"),
    [
        ("eos-log-and-optics.log", "leaf1:Et1/3", "3"),
        ("eos-transceiver.txt", "leaf1:Et1/3", "3"),
        ("nvue-transceiver.txt", "leaf1:swp1", "1"),
    ],
)
def test_a_dim_lane_is_found(name, port, lane):
    top = triage(CASES / name).modules[0]
    assert (top.id, top.lanes[lane]["rx_power_dbm"]) == (port, pytest.approx(-9.8, abs=0.01))
    assert f"Lane {lane}: receive power -9.80 dBm" in top.reason


def test_ios_xr_controllers_are_no_log_and_their_health_is_unknown(cli):
    modules = ranked("iosxr-controllers.txt")
    assert [name.partition(":")[2] for name in modules] == ["HundredGigE0/0/0/0", "HundredGigE0/0/0/1"]
    assert {module.health for module in modules.values()} == {"unknown"}
    assert "%" not in cli("triage", CASES / "iosxr-controllers.txt").out


@pytest.mark.parametrize(("name", "port"), [("perfquery.txt", "lid12:7"), ("ibdiagnet2.db_csv", "leaf1:7")])
def test_infiniband_counters(name, port):
    top = triage(CASES / name).modules[0]
    counts = [top.counters[channel] for channel in ("link_downs", "link_recoveries", "rx_errors")]
    assert (top.id, counts) == (port, [12, 31, 4100])
    assert "the counter is full" in top.reason
