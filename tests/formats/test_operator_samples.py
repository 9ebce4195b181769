"""Real output of switches and NICs. Expected values are read off the files' text, in ways of their own."""

import json
import re
from datetime import UTC, datetime

import numpy as np
import pytest

from lightloom.control.triage.api import triage
from lightloom.formats.operator.files import read_fleet
from lightloom.model.fleet.telemetry import FEC_BINS


@pytest.fixture
def sample(data):
    def read(pattern):
        (path,) = (data / "operator").glob(pattern)
        return read_fleet([path]), path.read_text()

    return read


def numbers(pattern, text):
    found = [float(value.replace(",", "")) for value in re.findall(pattern, text, re.MULTILINE)]
    assert found, pattern
    return found


def column(record, channel, module=None):
    values = zip(record.ids, record.readings[channel].tolist(), strict=True)
    return [value for name, value in values if module in (None, name) and not np.isnan(value)]


@pytest.mark.parametrize("pattern", ["ethtool/qsfp-dd*", "ethtool/qsfp28*"])
def test_ethtool(sample, pattern):
    fleet, text = sample(pattern)
    (port,) = fleet.ports.values()
    dbm, first = r".*/ (\S+) dBm", r"\s*: (\S+)"
    for channel, reading, limit, value in [
        ("bias_ma", r"Laser tx bias current \(Channel \d\)", "Laser bias current", first),
        ("tx_power_dbm", "Transmit avg", "Laser output power", dbm),
        ("rx_power_dbm", "Rcvr signal", "Laser rx power", dbm),
        ("temperature_c", "Module temperature", "Module temperature", first),
        ("voltage_v", "Module voltage", "Module voltage", first),
    ]:
        np.testing.assert_allclose(
            column(fleet.telemetry, channel), np.squeeze(numbers(reading + value, text)), atol=0.011
        )
        for which, got in port.limits[channel]._asdict().items():
            assert [got] == pytest.approx(
                numbers(f"{limit} {which.replace('_', ' ')} threshold{value}", text), abs=0.011
            )
    assert [port.part, port.serial] == re.findall(r"Vendor [PS]N\s*: (\S+)", text)
    assert len(port.flags) == len(re.findall(r"(alarm|warning).*: On", text))


@pytest.mark.parametrize("pattern", ["mlxlink/json*", "mlxlink/text_module*"])
def test_mlxlink_modules(sample, pattern):
    fleet, text = sample(pattern)
    (port,) = fleet.ports.values()
    names = {"bias_ma": "Bias", "rx_power_dbm": "Rx Power C", "tx_power_dbm": "Tx Power C"}
    for channel, name in (names | {"temperature_c": "Temperature", "voltage_v": "Voltage"}).items():
        values, low, high = re.search(rf'{name}.*: "?(\S+) \[(.*)\.\.(.*)\]', text).groups()
        scale = 1e-3 if channel == "voltage_v" else 1
        np.testing.assert_allclose(
            column(fleet.telemetry, channel), np.squeeze(np.array(values.split(","), float)) * scale
        )
        np.testing.assert_allclose(port.limits[channel], np.array([low, "nan", "nan", high], float) * scale)


def test_mlxlink_counters_and_state(sample):
    fleet, text = sample("mlxlink/json*")
    bins = json.loads(text)["result"]["output"]["Histogram of FEC Errors"]
    assert [column(fleet.counters, name)[0] for name in FEC_BINS] == [
        int(bins[f"Bin {k}"]["values"][1]) for k in range(16)
    ]
    assert column(fleet.telemetry, "ber") == [5e-10, 1e-10, 1e-9, 5e-10, 5e-10]
    assert [(port.state, port.bytes_per_s, port.flags) for port in fleet.ports.values()] == [("up", 50e9, ())]

    fleet, _ = sample("mlxlink/*ansi-colours*")
    assert column(fleet.telemetry, "ber") == [2e-9]
    assert {channel: values[0] for channel, values in fleet.counters.readings.items()} == {
        **dict.fromkeys(["fec_uncorrected", "post_fec_ber", "link_downs", "link_recoveries"], 0),
        "corrected_bits": 3946476397 + 5120336064 + 7692183445 + 3026261414,
    }

    fleet, _ = sample("mlxlink/*grep-filtered*")
    assert [(port.state, port.bytes_per_s) for port in fleet.ports.values()] == [("up", 25e9)]
    assert not fleet.telemetry.ids


@pytest.mark.parametrize("pattern", ["sonic/*400zr*", "sonic/*cpo*", "sonic/*qsfp*"])
def test_sonic_modules(sample, pattern):
    fleet, text = sample(pattern)
    port, number = fleet.ports["switch01:Ethernet0"], r" *: (-inf|[-\d.]+)"
    for channel, reading, limit in [
        ("rx_power_dbm", r"RX\dPower", "RxPower"),
        ("tx_power_dbm", r"TX\dPower", "TxPower"),
        ("bias_ma", r"TX\dBias", "TxBias"),
        ("temperature_c", "  Temperature", "Temp"),
        ("voltage_v", r"  Vcc(?! : 0\.0000)", "Vcc"),
    ]:
        if not re.search(reading, text):
            assert channel not in fleet.telemetry.readings
            continue
        got = column(fleet.telemetry, channel, "switch01:Ethernet0")
        np.testing.assert_allclose(got, np.squeeze(numbers(reading + number, text)))
        names = ("LowAlarm", "LowWarning", "HighWarning", "HighAlarm")
        stated = [float(value) for name in names for value in re.findall(f"  {limit}{name}{number}", text)]
        assert list(port.limits.get(channel, [])) == stated


def test_an_external_laser_is_a_module_whose_zero_thresholds_are_unset(sample):
    fleet, text = sample("sonic/*cpo*")
    laser = "switch01:Ethernet0/laser"
    assert column(fleet.telemetry, "bias_ma", laser) == numbers(r"_current: (\S+)", text)
    assert column(fleet.telemetry, "tx_power_dbm", laser) == pytest.approx(
        numbers(r"mW (\S+) dBm", text), abs=1e-3
    )
    assert set(column(fleet.telemetry, "temperature_c", laser)) == {25.027}
    assert (fleet.ports[laser].part, fleet.ports[laser].limits) == ("ARLM-96F8DMZ", {})


@pytest.mark.parametrize("pattern", ["sonic/fec-stats_doc*", "sonic/*7col*", "sonic/*flr*"])
def test_sonic_fec_tables(sample, pattern):
    fleet, text = sample(pattern)
    channels = {
        "FEC_CORR": "fec_corrected",
        "FEC_UNCORR": "fec_uncorrected",
        "FEC_SYMBOL_ERR": "fec_symbol_errors",
    }
    ratios = {"FEC_PRE_BER": "ber", "FEC_POST_BER": "post_fec_ber", "FEC_PRE_BER_MAX": "peak_ber"}
    ratios |= {"FLR(O)": "observed_flr", "FLR(P)": "predicted_flr"}
    _, header, _, *rows = (re.sub(r" \(.*?\)|,", "", line).split() for line in text.strip().splitlines())
    modules = {module.id.partition(":")[2]: module for module in triage(fleet).modules}
    assert len(modules) == len(rows)
    for row in (dict(zip(header, row, strict=True)) for row in rows):
        wanted, module = channels | (ratios if row["STATE"] == "U" else {}), modules[row["IFACE"]]
        assert module.counters | module.lanes.get("", {}) == {
            c: float(row[h]) for h, c in wanted.items() if h in row
        }
        assert fleet.ports[module.id].state == {"U": "up", "D": "down", "X": "shut"}[row["STATE"]]


def test_sonic_histogram_and_configuration(sample):
    fleet, text = sample("sonic/fec-histogram*")
    assert [column(fleet.counters, name)[0] for name in FEC_BINS] == numbers(r"BIN\d+: +(\d+)", text)
    for pattern in ("sonic/*pfcwd*", "sonic/*damping*"):
        fleet, text = sample(pattern)
        speeds = {name: int(row.get("speed", 0)) * 1e6 / 8 for name, row in json.loads(text)["PORT"].items()}
        assert {name.rpartition(":")[2]: port.bytes_per_s for name, port in fleet.ports.items()} == speeds
        assert not triage(fleet).modules


LOGS = {
    "eos": ["02-06 08:27:14 switch01:Ethernet28 up", "02-06 09:42:36 switch01:Ethernet28 down"],
    "ios": [
        "05-09 12:49:27 switch01:GigabitEthernet2 shut",
        "05-31 15:25:53 switch01:GigabitEthernet2 shut",
        "06-01 12:50:26 switch01:FastEthernet0/2 down",
        "06-01 13:35:45 switch01:FastEthernet0/2 up",
        "11-14 08:30:56 switch01:GigabitEthernet2 shut",
    ],
    "iosxr": ["07-07 20:16:14 switch01:TenGigE0/2/0/4 down", "07-07 20:16:14 switch01:TenGigE0/2/0/4 up"],
    "junos": ["07-20 21:45:59 switch01:xe-0/0/0 shut", "07-20 21:45:59 switch01:xe-0/0/0 up"],
    "linux_kernel": [
        "03-27 15:37:34 node01:eth1 up",
        "03-27 15:37:39 node01:eth1 up",
        "04-09 21:05:38 switch01:eth0 down",
        "12-01 14:54:40 linux_kernel:module0 fault",
    ],
    "nxos": [
        "04-20 13:15:07 switch01:Ethernet1/33 down",
        "04-20 13:15:38 switch01:Ethernet1/33 up",
        "10-31 08:12:52 switch01:Ethernet1/3 down",
    ],
    "sonic": ["02-21 16:46:14 switch01:Ethernet28 up", "02-22 10:57:30 switch01:Ethernet28 down"],
    "sonic_orchagent": [
        "01-24 07:28:22 switch02:Ethernet164 down",
        "01-24 07:28:22 switch02:Ethernet166 down",
        *["06-05 02:21:24 switch01:Ethernet112 down"] * 2,
    ],
}


@pytest.mark.parametrize("name", LOGS)
def test_logs(sample, name):
    events = sample(f"syslog/{name}.log")[0].events
    said = [f"{datetime.fromtimestamp(e.time_s, UTC):%m-%d %H:%M:%S} {e.port} {e.kind}" for e in events]
    assert sorted(said) == LOGS[name]


def test_node_exporter(sample):
    fleet, _ = sample("prometheus/*")
    assert {module.id.partition(":")[2]: module.counters for module in triage(fleet).modules} == {
        "eth0": {"link_downs": 1},
        "i40iw0": {},
        "mlx4_0": {"link_downs": 0, "link_recoveries": 0, "discards": 5, "rx_errors": 0},
        "mlx4_0/2": {"link_downs": 0, "link_recoveries": 0},
    }
    assert [(port.state, port.bytes_per_s) for port in fleet.ports.values()] == [
        *[("up", 1.25e9), ("up", 5e9), ("up", 5e9), ("up", 0)]
    ]


def test_the_whole_folder_is_understood_and_unused_lanes_do_not_count(cli, data):
    result = cli("triage", data / "operator", "--json").json
    assert len(result["files_read"]) == len(list((data / "operator").glob("*/*")))
    hot = next(module for module in result["modules"] if "temp-warning" in module["id"])
    assert hot["reason"].startswith("Temperature 70.5 C is past its high warning of 70.0 C.")
    assert not re.search("Lane [5-8]", hot["reason"])
    for name in ("ethtool/qsfp28_sff8636_100g-sr4.txt", "sonic/eeprom-dom_400zr.txt"):
        assert triage(data / "operator" / name).modules[0].risk < 0.01


def test_coherent_optics_are_calm_under_their_own_limit(data):
    path = data / "prefec-ber" / "performance_elec.csv"
    fleet = read_fleet([path])
    assert (len(fleet.telemetry.ids), len(fleet.telemetry.time_s)) == (50, path.read_text().count(",avg,"))
    assert (
        fleet.telemetry.readings["ber"][fleet.telemetry.starts[fleet.telemetry.ids.index("T3:/1/1/L1")]]
        == 0.00185
    )
    assert "--ber-limit" in triage(fleet).notes[0]
    assert triage(fleet, ber_limit=3.7e-2, horizon="3 days").modules[0].risk < 0.5
