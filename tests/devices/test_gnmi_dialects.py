"""`watch` and the ports of `chaos`, against servers that behave as SONiC and older devices do."""

import time
from contextlib import closing

import pytest

pytest.importorskip("pygnmi")

from lightloom.devices.change import DeviceError
from lightloom.devices.gnmi import Gnmi
from lightloom.devices.gnmi_endpoint import Endpoint
from lightloom.devices.gnmi_ports import DisabledPort, ports_down
from lightloom.devices.watch.gnmi import GnmiSource
from lightloom.devices.watch.watcher import Watcher
from tests.devices.gnmi_dialects import Older, Sonic

PORTS = ["Ethernet0", "Ethernet8"]


def endpoint(switch):
    return Endpoint(address=switch.address, plaintext=True)


def watched(switch, is_whole):
    """The modules by port once `is_whole` holds of them, and the paths that were left out."""
    with closing(GnmiSource(endpoint(switch), 0.05)) as source:
        watcher, end_s = Watcher([source]), time.monotonic() + 60
        while time.monotonic() < end_s:
            watcher.poll()
            modules = {module.id.partition(":")[2]: module for module in watcher.result.modules}
            if modules and is_whole(modules):
                return modules, [path.partition(" ")[2] for path, _ in source.state.skipped]
            time.sleep(0.05)
    pytest.fail(f"{source.state}: {modules}")


def test_watch_reads_sonics_databases():
    with Sonic(PORTS) as switch:
        for port, alias in zip(PORTS, ("Ethernet1/1", "Ethernet2/1"), strict=True):
            switch.databases["APPL_DB"]["PORT_TABLE"][port] |= {
                "alias": alias,
                "speed": "400000",
                "flap_count": "1",
            }
        switch.databases["APPL_DB"]["PORT_TABLE"]["PortInitDone"] = {"lanes": "0"}
        switch.databases["STATE_DB"] = {
            "TRANSCEIVER_INFO": {"Ethernet0": {"serial": "SN0001", "model": "PN-1"}},
            "TRANSCEIVER_DOM_SENSOR": {
                "Ethernet0": {"temperature": "41.5", "rx2power": "-9.8", "tx2bias": "N/A"}
            },
            "TRANSCEIVER_DOM_THRESHOLD": {"Ethernet0": {"rxpowerlowalarm": "-8.9", "temphighalarm": "75.0"}},
            "TRANSCEIVER_STATUS": {"Ethernet0": {"module_state": "ModuleReady", "txfault2": "False"}},
        }
        storm = {"PFC_WD_STATUS": "stormed", "PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED": "2"}
        switch.databases["COUNTERS_DB"] = {
            "COUNTERS/Ethernet*": {"Ethernet1/1": {"SAI_PORT_STAT_IF_IN_FEC_NOT_CORRECTABLE_FRAMES": "4"}},
            "COUNTERS/Ethernet*/Pfcwd": {"Ethernet2/1:3": storm, "Ethernet2/1:4": storm},
        }
        modules, left_out = watched(
            switch,
            lambda seen: len(seen) > 1 and seen[PORTS[0]].lanes and "pfc_storms" in seen[PORTS[1]].counters,
        )
    dim, stormed = modules.values()
    assert list(modules) == PORTS
    assert (dim.part, dim.serial, dim.lanes) == (
        "PN-1",
        "SN0001",
        {"2": {"temperature_c": 41.5, "rx_power_dbm": -9.8}},
    )
    assert "past its low alarm of -8.90 dBm" in dim.reason
    assert (dim.counters["fec_uncorrected"], stormed.counters["pfc_storms"]) == (4, 4)
    assert "storm on queue 3" in stormed.reason
    assert {path.rpartition("/")[2] for path in left_out} == {
        "TRANSCEIVER_STATUS_FLAG",
        "TRANSCEIVER_STATUS_SW",
        "Ethernet*",
    }


def test_watch_falls_back_on_sonics_openconfig_if_its_databases_are_closed():
    with Sonic(PORTS) as switch:
        switch.databases = {}
        switch.leaves["/interfaces/interface[name=Ethernet0]/state/counters/in-errors"] = "7"
        modules, left_out = watched(switch, lambda seen: True)
    assert modules["Ethernet0"].counters == {"rx_errors": 7}
    assert [path.split("/")[1] for path in left_out] == ["components"] * 3


def test_an_older_device_loses_only_the_path_that_it_lacks():
    port, part = "/interfaces/interface[name=Ethernet{}]/state".format, "/components/component[name=Xcvr1]"
    with Older(PORTS) as switch:
        switch.leaves |= {
            **{f"{port(leg)}/hardware-port": "Port1" for leg in (0, 8)},
            f"{port(0)}/counters/carrier-transitions": "41",
            f"{port(0)}/counters/in-fcs-errors": "5",
            f"{port(8)}/oper-status": "openconfig-interfaces:UP",
            f"{part}/state/parent": "Port1",
            f"{part}/transceiver/state/fec-uncorrectable-words": "9",
            f"{part}/transceiver/physical-channels/channel[index=0]/state/input-power/instant": "-1.5",
        }
        modules, left_out = watched(switch, lambda seen: True)
    (module,) = modules.values()
    assert (len(module.ports), module.lanes) == (2, {"0": {"rx_power_dbm": -1.5}})
    assert module.counters == {"fec_uncorrected": 9, "link_downs": 20, "rx_errors": 5}
    assert [path.rpartition("]")[2] for path in left_out] == ["/ethernet/state", "/state/temperature"]


@pytest.mark.parametrize(
    "make",
    [lambda: Sonic(PORTS), lambda: Sonic(PORTS, False, True), lambda: Older(PORTS)],
    ids=["sonic", "translib", "older"],
)
def test_a_port_is_disabled_and_a_new_process_restores_it(make):
    with make() as switch, Gnmi(endpoint(switch)) as client:
        assert ports_down(client, [*PORTS, "Ethernet99"]) == {"Ethernet99"}
        change = DisabledPort("leaf", "Ethernet8", client)
        change.inject()
        assert ports_down(client, PORTS) == {"Ethernet8"} and not change.restored()
        recovered = DisabledPort.from_record(change.record())
        with recovered.client:
            recovered.undo()
            assert recovered.restored()
        assert switch.sets == [("Ethernet8", False), ("Ethernet8", True)]


def test_a_read_only_sonic_says_why():
    with Sonic(PORTS, native_writes=False) as switch, Gnmi(endpoint(switch)) as client:
        with pytest.raises(DeviceError, match="write is disabled"):
            DisabledPort("leaf", "Ethernet8", client).inject()
        assert not switch.sets
