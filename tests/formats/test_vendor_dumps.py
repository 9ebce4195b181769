"""Made-up output of switches and exporters. benchmarks/vendor_samples.py checks real samples."""

import os

import pytest

from lightloom.control.triage.api import triage
from lightloom.formats.operator.files import read_cabling, read_fleet
from lightloom.formats.operator.names import known_names, meaning, metric_meaning
from lightloom.model.fleet.port import Limits

EOS = """leaf1#show interfaces transceiver detail
                         High Alarm  High Warn   Low Alarm   Low Warn
           Rx Power      Threshold   Threshold   Threshold   Threshold
Port       (dBm)         (dBm)       (dBm)       (dBm)       (dBm)
-------    ------------  ----------  ----------  ----------  ----------
Et1/1      -12.10 --     4.00        3.00        -11.00      -9.00
leaf1#show inventory
System information
System has 0 power supply slots
System has 0 fan modules
System has 1 ports
System has 1 transceiver slots
 Port Manufacturer     Model            Serial Number    Rev
 ---- ---------------- ---------------- ---------------- ----
 1    Maker            QSFP-PN1         SN0001           01
leaf1#show interfaces
Ethernet1/1 is up, line protocol is up (connected)
  Full-duplex, 100Gb/s, auto negotiation: off, uni-link: n/a
  Last clearing of "show interface" counters 2:00:00 ago
     70 input errors, 70 CRC, 0 alignment, 0 symbol, 0 input discards
"""
NXOS = """leaf1# show interface transceiver details
Ethernet1/1
    transceiver is present
    part number is QSFP-PN1
    serial number is SN0001
Lane Number:1 Network Lane
                Measurement     High        Low         High          Low
  Rx Power     -12.10 dBm --    4.00 dBm  -11.00 dBm    3.00 dBm     -9.00 dBm
Ethernet1/2
    transceiver is not present
leaf1# show interface counters errors
--------------------------------------------------------
Port          Align-Err    FCS-Err   Xmit-Err    Rcv-Err
--------------------------------------------------------
Eth1/1                0         70          0         70
"""
IOSXR = """RP/0/RP0/CPU0:leaf1#show controllers Hu0/0/0/1 all
Operational data for interface HundredGigE0/0/0/1:
    Operational state: Up
        Part number: QSFP-PN1
        Serial number: SN0001
        00     n/a     0.1   1.0205     -12.1   0.0617     5.450
        Receive Power (dBm):       4.000      3.000      -9.000   -11.000
Statistics for interface HundredGigE0/0/0/1 (cached values):
    Input error CRC             = 70
"""
JUNOS = """ops@leaf1> show interfaces diagnostics optics
Physical interface: et-0/0/1
    Laser rx power high alarm threshold       :  2.5119 mW / 4.00 dBm
    Laser rx power low alarm threshold        :  0.0794 mW / -11.00 dBm
    Laser rx power high warning threshold     :  1.9953 mW / 3.00 dBm
    Laser rx power low warning threshold      :  0.1259 mW / -9.00 dBm
  Lane 0
    Laser receiver power                      :  0.0617 mW / -12.10 dBm

{master:0}
ops@leaf1> show interfaces et-0/0/1 extensive
Physical interface: et-0/0/1, Enabled, Physical link is Up
  Input errors:
    Errors: 70, Drops: 0, Framing errors: 0
"""
NVUE = """cumulus@leaf1:mgmt:~$ nv show interface swp1 transceiver
vendor-pn              : QSFP-PN1
vendor-sn              : SN0001
ch-1-rx-power          : 0.0617 mW / -12.10 dBm
cumulus@leaf1:mgmt:~$ nv show platform transceiver swp1 channel
channel:
  channel-1:
    rx-power:
        high-alarm-thresh: 4.00 dBm
        low-alarm-thresh : -11.00 dBm
        high-warning-threshold: 3.00 dBm
        low-warning-threshold : -9.00 dBm
cumulus@leaf1:mgmt:~$ nv show interface swp1 link
                 operational  applied
---------------  -----------  -------
state            up           up
stats
  in-errors      70
"""
TABLE = """host,port,lane,part number,serial,rx power (dBm),rx_errors,status,{}
leaf1,e1,1,QSFP-PN1,SN0001,-12.1,70,up,-11,-9,3,4
""".format(",".join(f"rx_power_{which}_dbm" for which in Limits._fields))
IBDIAGNET = """# A comment
START_NODES
NodeDesc,NodeType,NodeGUID
"MF0;leaf1:MQM9700/U1",2,0xa1
"gpu01 mlx5_2",1,0xb2
END_NODES
START_PORTS
NodeGuid,PortNum,LID,LinkWidthActv,LinkWidthEn,LinkSpeedActv,LinkSpeedEn,PortPhyState
0xa1,0,12,0,0,0,0,0
0xa1,7,0,16,19,1024,3841,5
0xa1,8,0,2,19,2048,3841,2
0xb2,1,30,16,19,1024,3841,5
END_PORTS
START_LINKS
NodeGuid1,PortNum1,NodeGuid2,PortNum2
0xa1,7,0xb2,1
END_LINKS
START_PM_INFO
NodeGUID,PortNumber,LinkDownedCounter,PortRcvErrors,PortRcvErrorsExt
0xa1,8,0,0,0xfffffffffffffffe
END_PM_INFO
START_CABLE_INFO
NodeGuid,PortNum,PN,SN,Temperature,RX1Power
0xb2,1,"PN-1","SN0001",48C,-2.5
END_CABLE_INFO
START_FANS_SPEED
END_FANS_SPEED
"""


@pytest.fixture
def saved(tmp_path):
    def save(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"dump{'s' * number}.txt").write_text(text)
        return tmp_path

    return save


@pytest.mark.parametrize("text", [EOS, NXOS, IOSXR, JUNOS, NVUE, TABLE], ids=lambda text: text[:20])
def test_each_maker_says_the_same_of_one_module(saved, text):
    fleet = read_fleet([saved(text)])
    (module,) = triage(fleet).modules
    ((light,),) = ([lane["rx_power_dbm"] for lane in module.lanes.values()],)
    assert (module.id[:6], module.counters["rx_errors"], fleet.skipped_parts) == ("leaf1:", 70, [])
    assert [light, *fleet.ports[module.id].limits["rx_power_dbm"]] == pytest.approx(
        [-12.1, -11, -9, 3, 4], abs=0.01
    )
    assert (module.part, module.serial) == (("", "") if text is JUNOS else ("QSFP-PN1", "SN0001"))
    assert ("70 receive errors in 2 h" in module.reason) == (text is EOS)


def test_ibdiagnet_names_ports_for_perfquery_and_finds_a_degraded_link(saved):
    result = triage(saved(IBDIAGNET, "# Port counters: Lid 12 port 7\nLinkDownedCounter:....9\n"))
    switch, adapter, unused = result.modules
    assert (switch.id, switch.far_ends, switch.counters) == (
        "leaf1:7",
        {"leaf1:7": "gpu01:mlx5_2"},
        {"link_downs": 9},
    )
    assert "only 2x wide" in adapter.reason and "100 Gb/s, and can do 200 Gb/s" in adapter.reason
    assert (adapter.serial, adapter.lanes) == ("SN0001", {"1": {"temperature_c": 48, "rx_power_dbm": -2.5}})
    assert (unused.id, unused.health, unused.counters["rx_errors"]) == ("leaf1:8", "unknown", 0)
    assert [part.rpartition(": ")[2] for part in result.skipped_parts] == ["the tables FANS_SPEED"]


def test_lldp_of_several_makers_gives_each_cable_once(saved):
    eos = "leaf1#show lldp neighbors\nPort   Neighbor Device ID   Neighbor Port ID   TTL\n"
    eos += "Et1/1  spine1  Ethernet1/5  120\n"
    nxos = """spine1# show lldp neighbors
Device ID            Local Intf      Hold-time  Capability  Port ID
leaf1.dc.example.orgEth1/5           120        BR          Ethernet1/1
leaf2.a-long-domain.example.org
                     Eth1/6          120        B,R         Ethernet1/1
"""
    names = [cable.name for cable in read_cabling(saved(eos, nxos)).cables]
    assert sorted(names) == [
        "leaf1:Ethernet1/1-spine1:Ethernet1/5",
        "leaf2.a-long-domain.example.org:Ethernet1/1-spine1:Eth1/6",
    ]


def test_what_is_skipped_is_named(cli, saved):
    text = NXOS + "leaf1# show queuing interface\nEthernet1/1 queuing information:\n"
    text += "root@n1:~# ethtool -S eth0\n rx_odd_faults: 5\n rx_errors: 1\n rx_errors: 2\n"
    text += (
        "root@n1:~# ethtool -m eth1\nModule temperature : 255 degrees C\nLaser bias current : 7 furlongs\n"
    )
    text += 'root@n1:~# nv show interface -o json\n{"swp1": {}}\n'
    out = " ".join(cli("triage", saved(text)).out.split())
    for named in (
        "line 16, `show queuing interface`",
        "rx_odd_faults",
        "all but the last rx_errors",
        "255",
        "furlongs",
        "-o json",
    ):
        assert named in out


def test_a_history_from_modification_times_says_so(tmp_path):
    for hour in (1, 2):
        (tmp_path / f"{hour}.txt").write_text(f"root@n1:~# ethtool -S eth0\n rx_errors: {hour}\n")
        os.utime(tmp_path / f"{hour}.txt", (3600 * hour,) * 2)
    assert "modification times" in triage(tmp_path).notes[0]
    assert not triage(tmp_path / "1.txt").notes


def test_exporters(saved):
    text = """# TYPE node_ethtool_received_pcs_symbol_err_phy untyped
node_ethtool_received_pcs_symbol_err_phy{instance="n1:9100",device="eth0"} 8
ifOperStatus{instance="sw1",ifName="Et1"} 2
ifAdminStatus{instance="sw1",ifName="Et1"} 2
transceiver_vendor_serial_number_info{instance="n1:9458",interface="eth0",vendor_serial_number="SN0001"} 1
infiniband_linkdownedcounter_total{local_guid="0xa1",local_name="ib1",local_port="2",remote_guid="0xb2",\
remote_name="n2 mlx5_0",remote_port="1"} 3
gnmic_interfaces_interface_state_counters_in_fcs_errors{source="sw2:9339",interface_name="Ethernet4"} 4
rx_power_dbm{chassis="a",port="1"} -1
rx_power_dbm{chassis="b",port="1"} -2
"""
    fleet = read_fleet([saved(text)])
    modules = {module.id: module for module in triage(fleet).modules}
    assert (modules["n1:eth0"].serial, modules["n1:eth0"].counters) == ("SN0001", {"symbol_errors": 8})
    assert (fleet.ports["sw1:Et1"].state, modules["sw2:Ethernet4"].counters) == ("shut", {"rx_errors": 4})
    assert (modules["ib1:2"].far_ends, modules["ib1:2"].counters) == (
        {"ib1:2": "n2:mlx5_0"},
        {"link_downs": 3},
    )
    assert [modules[f"{chassis}:1"].lanes[""]["rx_power_dbm"] for chassis in "ab"] == [-1, -2]


def test_every_name_in_the_table_is_found_and_means_one_thing():
    for (source, _), what in known_names().items():
        if source != "openconfig":
            found = (metric_meaning if source == "metric" else meaning)(what.name.replace("#", "3"))
            assert found.channel.removesuffix("_3") == what.channel, what
    for name in ("Requested Tx Power", "cpu temperature", "rx_prio3_pause_duration", "tx_errors"):
        assert meaning(name) is None
    assert metric_meaning("temperature") is metric_meaning("node_hwmon_temp_celsius") is None


def test_light_with_no_unit_follows_a_negative_column(tmp_path):
    (tmp_path / "t.csv").write_text("ID,InputPower,OutputPower\namplifier,-19.2,0.7\n")
    result = triage(tmp_path)
    assert result.modules[0].lanes[""] == {"rx_power_dbm": -19.2, "tx_power_dbm": 0.7}
    assert "taken as dBm" in result.notes[0]


WORST = {
    "The module raises 'module fault'": """Physical interface: et-0/0/1
    Module temperature                        :  41 degrees C / 106 degrees F
    Module fault alarm                        :  On
""",
    "The switch disabled it for errors": """Port      Name     Status    Vlan      Duplex  Speed   Type
------------------------------------------------------------
Eth1/1    to gpu1  connected routed    full    100G    QSFP-100G-SR4
Eth1/2    to gpu2  linkFlapE routed    auto    auto    QSFP-100G-SR4
""",
    "90,000 receive errors": """mgmt0 is up
    Ethernet1/1 is up
    admin state is up, Dedicated Interface
      90000 input error  0 short frame
""",
    "Lane 1: receive power -11.50 dBm is past its low alarm of -11.00": """ Port:    Optics0/0/0/1
 Controller State: Up
         Rx Power Threshold(dBm)          4.0      -11.0           3.0         -9.0
         Rx Power Threshold(mW)           2.5        0.0           1.9          0.1
           0     40.0 mA    0.50 dBm    0.20 dBm       N/A
           1     41.0 mA    0.40 dBm  -11.50 dBm       N/A
""",
    "Lane 2: receive power -11.50 dBm is past its low alarm of -11.00": """\
                          High Alarm  High Warn   Low Warn   Low Alarm
           Ch   Value     Threshold   Threshold   Threshold  Threshold  Alt Value
rx-power   1    0.20 dBm    4.00        3.00       -9.00      -11.00      1.05 mW
           2  -11.50 dBm    4.00        3.00       -9.00      -11.00      0.07 mW
""",
    "only 1x wide": """\
Switch\t65 "S-00000000000000a1"\t# "MF0;leaf1:MQM9700/U1" enhanced port 0 lid 12 lmc 0
[2]\t"H-0000000000000002"[1](2) \t# "gpu02 mlx5_0" lid 22 1xNDR
Ca\t1 "H-0000000000000002"\t# "gpu02 mlx5_0"
[1](2) \t"S-00000000000000a1"[2]\t# lid 22 lmc 0 "MF0;leaf1:MQM9700/U1" lid 12 1xNDR
""",
}


@pytest.mark.parametrize("reason", WORST)
def test_the_port_that_its_device_calls_faulty_comes_first(tmp_path, reason):
    (tmp_path / "leaf1.txt").write_text(WORST[reason])
    worst = triage([tmp_path]).to_dict()["modules"][0]
    assert worst["health"] == "at risk" and reason in worst["reason"]
