"""An operator's folder, made of small dumps in the formats of the real tools."""

import gzip
import math
import os

import numpy as np
import pytest
from scipy.stats import binom

from lightloom.control.triage.api import triage
from lightloom.formats.operator.files import read_cabling, read_fleet
from lightloom.formats.tables import codes as table_codes
from lightloom.health import predict
from lightloom.health.fec import extrapolated_error_ratio
from lightloom.health.laser import LaserModel, steady_histories
from lightloom.health.telemetry import observe
from lightloom.model.fleet.telemetry import Fleet

NOON_S = 1772366400  # 2026-03-01 12:00 UTC


def ethtool(rx=(0, 0, 0, 0), tx=(1, 1, 1, 1), bias=(50, 50, 50, 50), celsius=45, serial="A1", more=""):
    lines = ["Identifier : 0x11 (QSFP28)", "Vendor PN : X4", f"Vendor SN : {serial}"]
    lines += [f"Module temperature : {celsius:.2f} degrees C / {celsius * 1.8 + 32:.2f} degrees F"]
    lines += [f"Laser tx bias current (Channel {n}) : {ma:.3f} mA" for n, ma in enumerate(bias, 1)]
    for name, lanes in (("Transmit avg optical power", tx), ("Rcvr signal avg optical power", rx)):
        lines += [
            f"{name} (Channel {n}) : {10 ** (dbm / 10):.4f} mW / {dbm:.2f} dBm"
            for n, dbm in enumerate(lanes, 1)
        ]
    lines += ["Laser rx power low alarm threshold : 0.1000 mW / -10.00 dBm"]
    lines += ["Laser rx power low warning threshold : 0.1995 mW / -7.00 dBm", more]
    return "\n".join(f"\t{line}" for line in lines) + "\n"


def table(*rows):
    cells = [row.split("|") for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join("  ".join(map(str.rjust, row, widths)) + "\n" for row in cells) + "\n"


@pytest.fixture
def ranked(tmp_path):
    def rank(files, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
            os.utime(tmp_path / name, (NOON_S, NOON_S))
        return {module.id: module for module in triage(tmp_path, **options).modules}

    return rank


def test_one_snapshot_is_ranked_by_thresholds_lanes_and_peers(ranked):
    off = -math.inf
    odd = {
        "alarm": ethtool(rx=(-11,) * 4),
        "fibre": ethtool(rx=(0, 0, off, 0)),
        "lane": ethtool(rx=(0, -4, 0, 0)),
        "peers": ethtool(bias=(70,) * 4),
        "unused": ethtool(
            (0, 0, off, off),
            (1, 1, off, off),
            (50, 50, 0, 0),
            more="Laser rx power low alarm (Channel 3) : On",
        ),
        "unplugged": ethtool(rx=(off,) * 4),
    }
    modules = ranked(
        {f"{name}/eth0.txt": text for name, text in odd.items()}
        | {f"n{i}/eth0.txt": ethtool() for i in range(9)}
    )
    assert list(modules)[:4] == ["alarm:eth0", "fibre:eth0", "lane:eth0", "peers:eth0"]
    assert max(module.risk for module in list(modules.values())[4:]) < 1e-3
    assert modules["alarm:eth0"].reason.startswith(
        "Lane 1: receive power -11.00 dBm is past its low alarm of -10.00 dBm."
    )
    assert modules["fibre:eth0"].reason.startswith("Lane 3: light leaves but none arrives")
    assert (
        modules["lane:eth0"].reason == "Lane 2: receive power -4.00 dBm, against 0.00 dBm on its other lanes."
    )
    assert modules["peers:eth0"].reason == "Lane 1: bias 70.0 mA, against 50.0 mA on other X4 modules."
    assert "may be unused" in modules["unplugged:eth0"].reason


@pytest.mark.parametrize(
    "layout",
    [
        "2026-03-01/{:02}/n1/eth0.txt",
        "n1_ethtool_eth0_20260301T{:02}00.txt",
        "n1/eth0/2026-03-01_{:02}-00.log",
    ],
)
def test_dumps_over_time_show_a_trend(ranked, layout):
    modules = ranked({layout.format(h): ethtool(bias=(50, 50 + 0.25 * h, 50, 50)) for h in range(13)})
    assert list(modules) == ["n1:eth0"]
    assert modules["n1:eth0"].seen_at_s == NOON_S
    assert modules["n1:eth0"].risk > 0.5
    assert modules["n1:eth0"].reason.startswith("Lane 2: Bias +")


def test_simulated_telemetry_needs_no_lane_names():
    rng, model = np.random.default_rng(0), LaserModel()
    fleet = Fleet(telemetry=observe(model, steady_histories(model, 20, 48, rng), rng), dated=False)
    assert len(triage(fleet).modules) == 20


def test_counters_in_sysfs_port_tables_and_csv_with_costs_apart(ranked):
    files = {
        "n1/counters.txt": "/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed:9\n",
        "leaf1.txt": table("IFACE|STATE|RX_OK|RX_ERR|RX_DRP|TX_DRP", "Ethernet0|U|900|5|1|2"),
        "c.csv": "port,fec_uncorrected,crc_errors,link_down_events,pfc_pause,ecn_marked\np,1,2,3,4,5\n",
        "costs.csv": "port,cost\np,700\n",
    }
    modules = ranked(files)
    assert modules["n1:mlx5_0"].counters == {"link_downs": 9}
    assert modules["leaf1:Ethernet0"].counters == {"rx_errors": 5, "discards": 3}
    assert (list(modules["p"].counters.values()), modules["p"].cost) == ([1, 2, 3, 4, 5], 700)


def test_decimal_commas_in_a_dump_are_not_thousands(ranked):
    modules = ranked({"eth0.txt": ethtool(), "eth1.txt": ethtool().replace(".", ",")})
    assert modules["eth1"].lanes == modules["eth0"].lanes


def test_a_lane_that_goes_dark_has_failed_unless_its_port_was_shut(ranked):
    files = {
        f"{NOON_S - 3600 * h}/eth0.txt": ethtool(rx=(0, 0, 0, 0 if h == 2 else -math.inf)) for h in range(3)
    }
    assert ranked(files)["eth0"].risk > 0.5
    assert ranked({"status.txt": table("Interface|Oper|Admin", "eth0|down|down")})["eth0"].risk < 0.01


def test_a_new_module_does_not_inherit_the_history_of_the_old(ranked):
    files = {
        f"{NOON_S + 3600 * h}/eth0.txt": ethtool(bias=(50 + 20 * (h > 5),) * 4, serial="AB"[h > 5])
        for h in range(9)
    }
    assert ranked(files)["eth0"].risk < 0.01


def test_samples_seconds_apart_are_not_extrapolated(ranked):
    rng = np.random.default_rng(0)
    files = {
        f"{NOON_S + 10 * i}/eth0.txt": ethtool(*rng.normal([[0], [1], [50]], 0.08, (3, 4))) for i in range(6)
    }
    assert ranked(files)["eth0"].risk < 0.01


def test_a_transcript_names_hosts_ports_and_times(ranked):
    text = "".join(
        f"root@n7:~# date\nSun Mar  1 {hour}:00:00 UTC 2026\n"
        f"[root@n7 ~]# sudo ethtool -m enp3s0f0np0\n{ethtool()}"
        f"root@n7:~# ethtool -S enp3s0f0np0\nNIC statistics:\n  rx_crc_errors_phy: {errors}\n"
        "  rx_prio3_pause: 5\n"
        "  rx_prio3_pause_duration: 900\n  tx_prio3_pause: 2\n  rx_packets: 11\n"
        "root@n7:~# rdma statistic show\nlink mlx5_0/1 np_ecn_marked_roce_packets 8 packet_seq_err 1\n"
        for hour, errors in ((10, 100), (11, 3))
    )
    modules = ranked({"session.txt": text.replace("\n", "\r\n").encode("utf-8-sig")})
    assert modules["n7:enp3s0f0np0"].counters == {"rx_errors": 3, "pfc_pauses": 7}
    assert modules["n7:enp3s0f0np0"].reason == "3 receive errors in 1 h."  # the counter was cleared
    assert modules["n7:mlx5_0"].counters == {"ecn_marks": 8, "retransmits": 1}


def test_sonic_counters_and_missing_values(ranked):
    text = table("Port Rx|PFC3|PFC4", "Ethernet0|1,200|3") + table("Port Tx|PFC3|PFC4", "Ethernet0|7|N/A")
    text += table("QUEUE|STATUS|STORM DETECTED/RESTORED|TX OK/DROP", "Ethernet0:3|operational|2/2|9/1")
    text += table("Port|TxQ|EcnMarked/pkts|EcnMarked/bytes", "Ethernet0|UC3|10|9000", "Ethernet0|UC4|1|900")
    text += table("IFACE|STATE|FEC_UNCORR|FEC_PRE_BER", "Ethernet8|U|N/A|N/A", "Ethernet16|D|4|0.00e+00")
    modules = ranked({"leaf1.txt": text})
    assert modules["leaf1:Ethernet0"].counters == {"pfc_pauses": 1210, "pfc_storms": 2, "ecn_marks": 11}
    assert (modules["leaf1:Ethernet8"].counters, modules["leaf1:Ethernet8"].high) == ({}, 1)
    assert (modules["leaf1:Ethernet16"].counters, modules["leaf1:Ethernet16"].lanes) == (
        {"fec_uncorrected": 4},
        {},
    )


def test_extrapolation_continues_a_geometric_histogram_and_overstates_independent_errors():
    halving = 1e12 * 0.1 ** np.arange(16)
    assert extrapolated_error_ratio(halving) == pytest.approx(
        0.9 * sum(0.1**k for k in range(16, 22)), rel=1e-6, abs=0
    )
    assert np.isnan(extrapolated_error_ratio(np.array([1e9, 500, 10, *[0] * 13])))
    assert extrapolated_error_ratio(1e12 * binom.pmf(np.arange(16), 544, 2e-3)) > binom.sf(15, 544, 2e-3)


def test_a_histogram_is_judged_by_what_it_gained(ranked):
    def histogram(counts):
        rows = "".join(f"Bin {k}    [{k}]     {count:.0f}\n" for k, count in enumerate(counts))
        return f"State : Active\nSpeed : 800G\nHistogram of FEC Errors\nHeader  Range  Occurrences\n{rows}"

    old, gain = 1e18 * 1e-6 ** np.arange(16), 1e10 * 0.25 ** np.arange(16)
    module = ranked(
        {"20260301-10/mlx5_0.txt": histogram(old), "20260301-11/mlx5_0.txt": histogram(old + gain)}
    )["mlx5_0"]
    assert module.frame_loss_ratio == pytest.approx(4.125 * 0.25**16, rel=0.05)
    assert module.risk > 0.5


def test_prometheus_text_converts_units_and_leaves_other_sensors_alone(ranked, tmp_path):
    text = """# TYPE transceiver_laser_rx_power_milliwatts gauge
transceiver_laser_rx_power_milliwatts{instance="n1:9458",interface="eth0",laser_index="0"} 0.1
transceiver_laser_rx_power_low_warning_threshold_milliwatts{instance="n1:9458",interface="eth0"} 0.2
transceiver_laser_rx_power_low_alarm{instance="n1:9458",interface="eth0"} 1
transceiver_laser_bias_current_amperes{instance="n1:9458",interface="eth0",laser_index="0"} 0.05
transceiver_module_temperature_celsius{instance="n1:9458",interface="eth0"} NaN
transceiver_tx_power{instance="n1:9458",interface="eth0"} 1.2
smartctl_device_temperature{device="sda"} 40
"""
    ((name, module),) = ranked({"m.prom": text}).items()
    assert (name, module.lanes) == ("n1:eth0", {"0": {"rx_power_dbm": -10, "bias_ma": 50}})
    assert "past its low warning of -6.99 dBm" in module.reason
    assert triage(tmp_path).unread == ["transceiver_tx_power (no unit)"]


def test_flaps_count_once_each_and_a_shutdown_does_not(ranked):
    line = "{} leaf1 Ebra: %LINEPROTO-5-UPDOWN: Line protocol on Interface {}, changed state to {}\n".format
    text = "".join(
        line(f"Feb 28 0{h}:00:0{s}", "Ethernet1", w)
        for h in range(4)
        for s, w in enumerate(["down", "down", "up"])
    )
    text += line("Feb 28 05:00:00", "Ethernet2", "administratively down") + line(
        "Feb 28 05:00:01", "Ethernet2", "down"
    )
    text += line("Dec 31 23:00:00", "Ethernet3", "down") + line("Feb 28 06:00:00", "Ethernet4", "down")
    modules = ranked({"syslog.2.gz": gzip.compress(text.encode() + b"\xff\n")})
    assert [name[-1] for name in modules] == ["4", "1", "3", "2"]
    assert modules["leaf1:Ethernet1"].reason == "The link went down 4 times, last at 2026-02-28 03:00."
    assert "2025-12-31" in modules["leaf1:Ethernet3"].reason


def test_cabling_sets_what_a_budget_buys(ranked, tmp_path):
    lldp = table(
        "LocalPort|RemoteDevice|RemotePortID|Capability|RemotePortDescr",
        *(f"Ethernet{i}|alpha{i}.example.org|eth0|S|" for i in range(3)),
        "Ethernet8|spine1|Ethernet0|BR|to leaf",
    )
    files = {
        "a.txt": f"admin@sw1:~$ show lldp table\n{lldp}",
        "alpha0/lldp.txt": "Interface: eth0, via: LLDP\n SysName: sw1.test\n PortID: ifname Ethernet0\n",
        "cables.csv": "Switch;Port;Remote device;Remote port\nleaf2;e1;spine1;e2\nleaf2;e2;spine2;e2\n",
        "alpha0/eth0.txt": ethtool(rx=(-11,) * 4),
        "sw1/Ethernet0.txt": ethtool(),
        "sw1/Ethernet8.txt": ethtool(rx=(-8,) * 4),
    }
    modules = ranked(files, budget=1)
    assert [name for name, module in modules.items() if module.chosen] == ["sw1:Ethernet8"]
    assert (modules["sw1:Ethernet8"].carries, modules["sw1:Ethernet8"].impact) == (
        "the only uplink of sw1, for 3 hosts",
        3,
    )
    assert "12.0 dB is lost on the way from sw1:Ethernet0" in modules["alpha0:eth0"].reason
    cabling = read_cabling([tmp_path / name for name in list(files)[:3]])
    assert (len(cabling.cables), cabling.devices("leaf")) == (6, ["sw1", "leaf2"])


def test_files_that_are_not_understood_are_named(cli, ranked, tmp_path):
    bad = {
        "notes.md": "# To do\n",
        "hours.csv": "port,hours,ber\np,0,1e-9\n",
        "cut.json": '{"result": ',
        "a.png": b"\x89PNG\0\0\0\rIHDR",
        "b.csv": "port,ber\np,7\n",
    }
    ranked({"eth0.txt": ethtool(), "quiet.log": "Mar  1 10:00:00 n1 cron: ran\n", ".git/x": "x", **bad})
    assert set(cli("triage", ".", "--json").json["files_not_understood"]) == set(bad)
    assert "Not understood: b.csv: line 2, column 'ber'" in cli("triage", ".").out
    assert "in a known format" in cli("triage", "notes.md").refusal
    (tmp_path / "eth1.txt").write_text("netlink error: Operation not supported\n")
    assert "port may be empty" in cli("triage", "eth1.txt").refusal
    assert "No such file" in cli("triage", "eth0.txt", "absent").refusal
    with (tmp_path / "huge.log").open("wb") as file:
        file.write(b"text\n" * 100)
        file.truncate(2**29)
    assert "over the limit of 256 MiB" in cli("triage", "huge.log").refusal


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
def test_damaged_real_dumps_give_a_ranking(cli, data, tmp_path, seed):
    rng = np.random.default_rng(seed)
    for path in sorted((data / "operator").glob("*/*")):
        text = path.read_text()
        for _ in range(rng.integers(1, 12)):
            at = rng.integers(len(text) + 1)
            text = (
                text[:at]
                + rng.choice(["", "\n", "-", "9e99", ":", ",", "0", "inf", "  "])
                + text[at + rng.integers(4) :]
            )
        (tmp_path / path.name).write_text(text)
    assert all(0 <= module["risk"] <= 1 for module in cli("triage", ".", "--json").json["modules"])


@pytest.mark.parametrize("odd_row", ["", "# a comment\n", "p1;n0;2026-03-02;\n"])
def test_large_tables_and_fleets_give_the_same_in_blocks(tmp_path, monkeypatch, odd_row):
    rng = np.random.default_rng(0)
    rows = [
        f'"p{port}";n{port % 3};2026-03-01 {hour:02}:00;' + f"50,{rng.integers(30):02}" * (hour != 7) + "\r\n"
        for hour in range(24)
        for port in range(120)
    ]
    path = tmp_path / "t.csv"
    path.write_text(
        "A title\nport;host;time;bias\n" + "".join([*rows[:2700], ";;;\n", odd_row, *rows[2700:]])
    )
    whole = triage(path)
    monkeypatch.setattr(table_codes, "SMALL_BYTES", 100)
    monkeypatch.setattr(table_codes, "BLOCK_BYTES", 5000)
    assert triage(path) == whole
    seen, model = read_fleet([path]).telemetry, LaserModel()
    habits = predict.learn_habits(seen, model)
    at_once = predict.predict(seen, model, 1e6, habits)
    monkeypatch.setattr(predict, "_BLOCK_SAMPLES", 100)
    np.testing.assert_array_equal(predict.predict(seen, model, 1e6, habits).level, at_once.level)
    path.write_text("port;host;time;bias\n" + "".join(rows) + "p0;n0;2026-03-02;much\n")
    with pytest.raises(ValueError, match=f"line {len(rows) + 2}, column 'bias': 'much'"):
        triage(path)
