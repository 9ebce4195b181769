import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import lightloom
from lightloom.base.errors import InputError
from lightloom.chaos.audit.run import audit
from lightloom.formats.operator.config_db import settings_of
from lightloom.formats.operator.switches import read_switches
from lightloom.spec.roce import Roce, nccl_variables, with_settings

CASES = Path(__file__).parent / "cases"
LINE = ["chaos", "checklist", "--hosts", 4, "--profile", "tuned"]
LINE += ["--limit", "drain=500ms", "--set", "damping.enabled=on"]
DAMPED = {
    "link_event_damping_algorithm": "aied",
    "max_suppress_time": "30000",
    "decay_half_life": "15000",
    "suppress_threshold": "1600",
    "reuse_threshold": "1200",
    "flap_penalty": "1000",
}


@pytest.fixture(autouse=True)
def no_nccl_variables(monkeypatch):
    for name in ("NCCL_IB_TIMEOUT", "NCCL_IB_RETRY_CNT", "NCCL_IB_TC"):
        monkeypatch.delenv(name, raising=False)


def good(name="leaf1", peer="spine1"):
    tables = json.loads((CASES / "good.json").read_text())
    tables["DEVICE_METADATA"]["localhost"]["hostname"] = name
    tables["PORT"] = {port: fields | DAMPED for port, fields in tables["PORT"].items()}
    return tables | {"DEVICE_NEIGHBOR": {port: {"name": peer, "port": port} for port in tables["PORT"]}}


@pytest.fixture
def audited(tmp_path):
    def run(*switches, **settings):
        for index, tables in enumerate(switches):
            (tmp_path / f"{index}.json").write_text(json.dumps(tables))
        roce = with_settings(Roce(), {f"nic.{key}": value for key, value in settings.items()})
        return audit(read_switches([tmp_path]), roce)

    return run


def changed(tables, place, value):
    """None removes it."""
    *path, last = place.split("/")
    parent = tables
    for key in path:
        parent = parent.setdefault(key, {})
    parent.pop(last) if value is None else parent.update({last: value})
    return tables


def found(result, status="failed"):
    return {own.rule: own for own in result.findings if own.status == status}


@pytest.mark.parametrize(
    ("name", "failures", "words"),
    [
        ("good", set(), ""),
        ("no-watchdog", {"config: watchdog", "watchdog: drain", "pause storm: job_failures"}, "pfcwd start"),
        ("service-port-no-watchdog", {"config: watchdog", "watchdog: drain"}, "pfcwd start"),
        ("dscp-all-to-lossy", {"config: dscp", "incast: roce_drops"}, "DSCP 26 goes to class 0"),
        ("no-headroom", {"config: headroom"}, "no PFC headroom"),
        ("mtu-1500", {"config: mtu"}, "leaf1 Ethernet8: its MTU is 1500"),
        ("fec-none", {"config: fec"}, "leaf1 Ethernet8: its FEC is none"),
        ("no-pfc-no-ecn", {"config: pfc", "config: ecn", "incast: roce_drops"}, "PFC and ECN off"),
    ],
)
def test_configurations_that_broke_real_jobs(cli, name, failures, words):
    outcome = cli(*LINE, "--hosts", 8, "--config-db", CASES / f"{name}.json", "--json")
    result = json.loads(outcome.out)
    failed = {check["name"]: check["why"] for check in result["checks"] if check["passed"] is False}
    assert (outcome.status, result["status"]) == ((1, "failed") if failures else (0, "passed"))
    assert failures <= failed.keys() and words in " ".join(failed.values())
    assert {name for name in failed if name.startswith("config")} <= failures


def test_every_file_is_read_and_every_report_names_the_port(cli, tmp_path):
    both = [word for name in ("no-watchdog", "good") for word in ("--config-db", CASES / f"{name}.json")]
    result = cli(*LINE, *both, "--json").failure
    assert len(result["audit"]["switches"]) == 2
    assert ["no-watchdog.json" in name for name in result["audit"]["findings"][0]["ports"]] == [True]

    (tmp_path / "all" / "rack").mkdir(parents=True)
    shutil.copy(CASES / "good.json", tmp_path / "all")
    bad = changed(good("<b>leaf2"), "PORT/Ethernet8/fec", "none")
    (tmp_path / "all" / "rack" / "config_db.json").write_text(json.dumps(bad))
    (tmp_path / "all" / "spine9.cfg").write_text("interface Ethernet1\n")
    outcome = cli(*LINE, "--config-db", "all", "--junit", "out.xml", "--report", "out.html")
    assert outcome.status == 1 and outcome.out.splitlines()[1].startswith("fec: <b>leaf2 Ethernet8: ")
    assert "spine9.cfg: it is no config_db.json" in outcome.out
    (failure,) = ElementTree.parse(tmp_path / "out.xml").findall(".//failure")
    assert "Ethernet8" in failure.text
    page = (tmp_path / "out.html").read_text()
    assert page.index("&lt;b&gt;leaf2 Ethernet8") < page.index("fec PORT rs") < page.index("what must hold")
    assert cli(*LINE, "--config-db", "all", "--skip", "fec", "--json").failure["status"] == "unknown"


def test_what_is_unknown_is_no_success_unless_it_is_allowed(cli, tmp_path):
    (tmp_path / "part.json").write_text(json.dumps(changed(good(), "PORT/Ethernet8/fec", None)))
    line = [*LINE, "--config-db", "part.json"]
    strict, allowed, skipped = (cli(*line, *more) for more in ([], ["--allow-unknown"], ["--skip", "fec"]))
    assert (strict.status, allowed.status, skipped.status) == (1, 0, 0)
    assert strict.out == allowed.out and strict.out.startswith("Checklist incomplete: 1 unknown, ")
    assert "--allow-unknown" in strict.err and skipped.out.splitlines()[0].endswith("Skipped: fec")


def test_the_switches_that_a_cluster_file_names_are_checked_too():
    cluster = {
        "job": {"model": "llama-3.1-8b", "parallel": {"data": 16}},
        "gpus": {"count": 16},
        "roce": {"profile": "tuned", "config_db": str(CASES / "mtu-1500.json")},
    }
    assert found(lightloom.checklist(cluster, hosts=4).audit).keys() == {"mtu"}


def test_a_good_fabric_passes_every_rule(audited):
    result = audited(good(), good("spine1", "LEAF1"))
    assert len(result.counts) == 9 and all(counts == {"passed": 8} for counts in result.counts.values())


@pytest.mark.parametrize(
    ("place", "value", "rule"),
    [
        ("TC_TO_QUEUE_MAP/M/3", "1", "dscp"),
        ("TC_TO_QUEUE_MAP/M/3", None, "dscp"),
        ("TC_TO_PRIORITY_GROUP_MAP/M/3", "0", "dscp"),
        ("DSCP_TO_TC_MAP/M/26", "0", "dscp"),
        ("DSCP_TO_TC_MAP/M/26", "4", "ecn"),
        ("PORT_QOS_MAP/Ethernet8/dscp_to_tc_map", None, "dscp"),
        ("PORT_QOS_MAP/Ethernet8/tc_to_pg_map", "typo", "dscp"),
        ("PORT_QOS_MAP/Ethernet8/pfc_enable", "4", "dscp"),
        ("PORT_QOS_MAP/Ethernet8/pfc_enable", None, "pfc"),
        ("PORT_QOS_MAP/Ethernet8", None, "pfc"),
        ("PORT_QOS_MAP/Ethernet8/pfcwd_sw_enable", "4", "watchdog"),
        ("PORT_QOS_MAP/Ethernet8/pfcwd_sw_enable", None, "watchdog"),
        ("PFC_WD/Ethernet8", None, "watchdog"),
        ("PFC_WD/Ethernet8/action", "alert", "watchdog"),
        ("PFC_WD/GLOBAL/POLL_INTERVAL", "1000", "watchdog"),
        ("PFC_WD/GLOBAL/BIG_RED_SWITCH", "enable", "watchdog"),
        ("FLEX_COUNTER_TABLE/PFCWD/FLEX_COUNTER_STATUS", "disable", "watchdog"),
        ("BUFFER_PG/Ethernet8|3-4", None, "headroom"),
        ("BUFFER_PG/Ethernet8|3-4/profile", "typo", "headroom"),
        ("BUFFER_PROFILE/lossless/xoff", None, "headroom"),
        ("BUFFER_PROFILE/lossless/xoff", "20000", "headroom"),
        ("BUFFER_POOL/in/xoff", "20000", "headroom"),
        ("BUFFER_POOL/other/size", "20000000", "headroom"),
        ("QUEUE/Ethernet8|3/scheduler", "typo", "ecn"),
        ("CABLE_LENGTH/M/Ethernet8", "2000m", "headroom"),
        ("QUEUE/Ethernet8|3", None, "ecn"),
        ("QUEUE/Ethernet8|3/wred_profile", "typo", "ecn"),
        ("WRED_PROFILE/W/ecn", "ecn_red", "ecn"),
        ("WRED_PROFILE/W/green_min_threshold", "3000000", "ecn"),
        ("PORT/Ethernet8/mtu", "4096", "mtu"),
        ("PORT/Ethernet8/fec", "fc", "fec"),
        ("PORT/Ethernet8/link_event_damping_algorithm", "disabled", "damping"),
        ("PORT/Ethernet8/reuse_threshold", "2000", "damping"),
        ("PORT/Ethernet8/flap_penalty", None, "damping"),
        ("PORT/Ethernet8/mtu", "9000", "cables"),
        ("PORT/Ethernet8/speed", "200000", "cables"),
        ("PORT/Ethernet8/admin_status", "down", "cables"),
        ("DEVICE_NEIGHBOR/Ethernet8/port", "Ethernet99", "cables"),
    ],
)
def test_each_single_mutation_fails_its_rule_on_its_ports(audited, place, value, rule):
    finding = found(audited(changed(good(), place, value), good("spine1", "leaf1")))[rule]
    ports = {port for own in finding.ports.values() for port in own}
    assert ports == ({"Ethernet8"} if "Ethernet8" in place else set(good()["PORT"])) and finding.repair


@pytest.mark.parametrize(
    ("place", "rule"),
    [
        *[(table, "dscp") for table in ("DSCP_TO_TC_MAP", "TC_TO_QUEUE_MAP", "TC_TO_PRIORITY_GROUP_MAP")],
        *[(table, "headroom") for table in ("BUFFER_PG", "BUFFER_PROFILE", "CABLE_LENGTH")],
        ("PORT_QOS_MAP", "pfc"),
        ("PFC_WD", "watchdog"),
        ("QUEUE", "ecn"),
        ("WRED_PROFILE", "ecn"),
        ("WRED_PROFILE/W/green_min_threshold", "ecn"),
        ("PORT/Ethernet8/mtu", "mtu"),
        ("PORT/Ethernet8/fec", "fec"),
    ],
)
def test_what_a_file_does_not_say_is_unknown(audited, place, rule):
    result = audited(changed(good(), place, None))
    assert result.statuses[rule] == "unknown" and not found(result)


# 300 m at 400 Gb/s holds 151,515 bytes there and back. Two packets add 8,192, and the slowest peer 67,020.
@pytest.mark.parametrize(
    ("xoff", "status"), [(159_700, "failed"), (159_710, "unknown"), (226_720, "unknown"), (226_730, "passed")]
)
def test_headroom_follows_the_cable_and_the_speed(audited, xoff, status):
    tables = changed(
        changed(good(), "CABLE_LENGTH/M/Ethernet8", "300m"), "BUFFER_PROFILE/lossless/xoff", xoff
    )
    assert audited(tables).statuses["headroom"] == status


def test_headroom_that_the_switch_works_out_needs_the_true_length(audited):
    leaf = changed(good(), "BUFFER_PG/Ethernet8|3-4/profile", "NULL")
    assert audited(leaf).statuses["headroom"] == "passed"
    spine = changed(good("spine1", "leaf1"), "CABLE_LENGTH/M/Ethernet8", "300m")
    assert found(audited(leaf, spine))["headroom"].ports == {"leaf1": ["Ethernet8"]}


def test_another_dscp_is_unknown_until_the_hosts_are_known_to_send_it(audited):
    tables = changed(good(), "DSCP_TO_TC_MAP/M/26", "1")
    assert [audited(tables, **own).statuses["dscp"] for own in ({}, {"dscp": 3}, {"dscp": 26})] == [
        "unknown",
        "passed",
        "failed",
    ]
    assert nccl_variables({"NCCL_IB_TC": "106"}) == {"nic.dscp": 26}


def test_what_a_port_takes_from_other_tables_counts(audited):
    tables = changed(good(), "PORT_QOS_MAP/Ethernet8/pfc_to_queue_map", "typo") | {
        "MAP_PFC_PRIORITY_TO_QUEUE": {"M": {"3": "3", "4": "4"}},
        "PORTCHANNEL": {"PortChannel1": {"mtu": "1500"}},
        "PORTCHANNEL_MEMBER": {"PortChannel1|Ethernet8": {}},
    }
    result = audited(changed(tables, "CABLE_LENGTH/M/Ethernet8", "0m"))
    assert {rule: own.where for rule, own in found(result).items()} == dict.fromkeys(
        ("dscp", "mtu"), "leaf1 Ethernet8"
    )
    assert result.statuses["headroom"] == "unknown"


def test_smaller_packets_fit_a_small_mtu(audited):
    assert audited(changed(good(), "PORT/Ethernet8/mtu", "1500"), mtu=1024).statuses["mtu"] == "passed"


@pytest.mark.parametrize(
    ("speed", "lanes", "status"),
    [(40, "1,2,3,4", "passed"), (100, "1,2,3,4", "unknown"), (100, "1,2", "failed")],
)
def test_the_need_for_fec_depends_on_the_lanes(audited, speed, lanes, status):
    port = {"speed": 1000 * speed, "lanes": lanes, "fec": "none"}
    assert audited({"PORT": {"Ethernet0": port}}).statuses["fec"] == status


def test_older_spellings_chassis_keys_and_several_asics(audited):
    tables = good()
    tables["BUFFER_PG"] = {",".join(tables["PORT"]) + "|3-4": {"profile": "[BUFFER_PROFILE|lossless]"}}
    tables["QUEUE"] = {f"leaf1|asic0|{key}": queue for key, queue in tables["QUEUE"].items()}
    tables["QUEUE"]["other|asic0|Ethernet0|3"] = {"wred_profile": "absent"}
    result = audited({"asic0": tables})
    assert list(result.switches) == ["leaf1/asic0"] and set(result.statuses.values()) == {"passed"}


def test_the_weakest_switch_gives_the_simulation_its_settings(tmp_path):
    slow = changed(good("spine1"), "PFC_WD/Ethernet8/detection_time", "900")
    (tmp_path / "a.json").write_text(json.dumps(changed(slow, "PORT_QOS_MAP/Ethernet0/pfc_enable", "3,4,6")))
    settings = settings_of(read_switches([tmp_path, CASES / "good.json"]).found, None)
    assert (settings["watchdog.detect"], settings["watchdog.unwatched"]) == ("900.0 ms", [6])


def test_a_real_configuration_raises_no_failure(data):
    result = audit(read_switches([data / "operator" / "sonic" / "config_db_port-pfcwd_subset.json"]), Roce())
    assert not found(result) and result.counts["watchdog"] == {"passed": 28}


@pytest.mark.parametrize(
    ("place", "value"),
    [("PORT/Ethernet8/mtu", "big"), ("PORT_QOS_MAP/Ethernet8/pfc_enable", "34"), ("QUEUE/Ethernet8|x", {})],
)
def test_a_bad_value_is_refused_with_its_place(audited, place, value):
    with pytest.raises(InputError, match=r"0\.json: \w+\|Ethernet8"):
        audited(changed(good(), place, value))
