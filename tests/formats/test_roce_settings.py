import json
from pathlib import Path

import pytest

from lightloom.base.errors import InputError
from lightloom.formats import cluster_file
from lightloom.formats.operator.config_db import read_config_db
from lightloom.spec.roce import Roce, RoceSection

DAMPED = {
    "link_event_damping_algorithm": "aied",
    "max_suppress_time": "30000",
    "decay_half_life": "15000",
    "suppress_threshold": "1600",
    "reuse_threshold": "1200",
    "flap_penalty": "1000",
}


def parse_roce(content, folder):
    return cluster_file.roce_of(RoceSection.read(content, "roce", folder), Roce())


@pytest.fixture
def roce_of(tmp_path):
    def read(tables):
        (tmp_path / "db.json").write_text(json.dumps(tables))
        return parse_roce({"config_db": "db.json"}, tmp_path)

    return read


def test_a_real_config_db(data):
    roce = parse_roce({"config_db": "config_db_port-pfcwd_subset.json"}, data / "operator" / "sonic")
    assert (roce.watchdog, roce.watchdog_detect_s, roce.watchdog_poll_s) == ("drop", 0.2, 0.2)
    assert roce.pfc and roce.trust_dscp and not roce.damping
    assert "damping.enabled" in roce.given and "qos.scheduler" not in roce.given


def test_half_a_damping_configuration_is_off(data):
    path = data / "operator" / "sonic" / "config_db_link-damping_hld-example.json"
    assert read_config_db(path) == {"damping.enabled": False}


def test_the_weakest_port_counts(roce_of):
    ports = {"Ethernet0": DAMPED, "Ethernet8": DAMPED | {"suppress_threshold": "2500"}}
    watched = {
        "Ethernet0": {"detection_time": "200"},
        "Ethernet8": {"detection_time": "600", "action": "alert"},
    }
    roce = roce_of({"PORT": ports, "PFC_WD": watched})
    assert (roce.damping, roce.suppress_threshold, roce.half_life_s) == (True, 2500, 15)
    assert (roce.watchdog, roce.watchdog_detect_s, roce.watchdog_restore_s) == ("alert", 0.6, 1.2)
    assert "watchdog.poll" not in roce.given
    lossless = {"Ethernet16": {"pfc_enable": "3,4"}}
    assert roce_of({"PFC_WD": watched, "PORT_QOS_MAP": lossless}).watchdog == "off"


def test_the_default_watchdog_slows_with_the_port_count(roce_of):
    ports = {f"Ethernet{8 * i}": {} for i in range(64)}
    roce = roce_of({"PORT": ports, "DEVICE_METADATA": {"localhost": {"default_pfcwd_status": "enable"}}})
    assert (roce.watchdog, roce.watchdog_detect_s, roce.watchdog_poll_s) == ("drop", 0.4, 0.4)


def test_queue_three_names_its_scheduler_and_marking(roce_of):
    marking = {
        "ecn": "ecn_all",
        "green_min_threshold": "250000",
        "green_max_threshold": "2000000",
        "green_drop_probability": "5",
    }
    roce = roce_of(
        {
            "QUEUE": {
                "Ethernet0|3-4": {"scheduler": "[SCHEDULER|s.1]", "wred_profile": "W"},
                "Ethernet0|0": {"scheduler": "s.0"},
            },
            "SCHEDULER": {"s.0": {"type": "DWRR"}, "s.1": {"type": "STRICT"}},
            "WRED_PROFILE": {"W": marking},
            "BGP_NEIGHBOR": {"10.0.0.1": {"holdtime": "10"}},
        }
    )
    assert (roce.scheduler, roce.ecn_min_bytes, roce.ecn_chance, roce.bgp_hold_s) == (
        "strict",
        250000,
        0.05,
        10,
    )


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ([], "no table"),
        ({"PORT": []}, "not a table"),
        ({"PFC_WD": {"Ethernet0": {"detection_time": "soon"}}}, "PFC_WD|Ethernet0"),
    ],
)
def test_bad_config_dbs(roce_of, tables, words):
    with pytest.raises(InputError) as refusal:
        roce_of(tables)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("nccl", "exponent"),
    [
        ({"version": "2.13.4"}, 14),
        ({"version": 2.14}, 18),
        ({"version": "NCCL version 2.22.3+cuda12.5"}, 18),
        ({"version": "v2.23.4-1"}, 20),
        ({"version": "2.23.4", "NCCL_IB_TIMEOUT": "22"}, 22),
    ],
)
def test_nccls_timeout_comes_from_its_release_or_variables(nccl, exponent):
    assert parse_roce({"nccl": nccl}, Path()).ack_exponent == exponent


def test_a_version_that_yaml_may_have_shortened_is_refused():
    with pytest.raises(InputError, match="quotes"):
        parse_roce({"nccl": {"version": 2.3}}, Path())


def test_keys_override_a_profile_in_either_spelling():
    roce = parse_roce({"profile": "Tuned", "watchdog.detect": "1 s", "watchdog": {"action": False}}, Path())
    assert (roce.watchdog_detect_s, roce.watchdog, roce.nic_ports) == (1, "off", 2)
