import json
from xml.etree import ElementTree

import pytest

CLUSTER = """
job: {model: llama-3.1-70b, parallel: {tensor: 8, pipeline: 8, data: 8}}
gpus: {count: 512}
scale_out: {bandwidth: 800 Gb/s}
"""


@pytest.fixture(autouse=True)
def no_nccl_variables(monkeypatch):
    for name in ("NCCL_IB_TIMEOUT", "NCCL_IB_RETRY_CNT"):
        monkeypatch.delenv(name, raising=False)


def by_name(checks):
    return {check["name"]: check for check in checks}


def checked(cli, *options):
    outcome = cli("chaos", "checklist", "--hosts", 16, "--json", *options)
    checks = by_name(json.loads(outcome.out)["checks"])
    assert outcome.status == any(check["passed"] is False for check in checks.values())
    return checks


def test_the_matrix_of_three_fabrics_on_64_hosts(cli, tmp_path):
    result = cli("chaos", "checklist", "--matrix", "--json", "--report", "all.html").json
    assert result["hosts"] == 64 and all(check["passed"] for check in result["checks"])
    failures = [sum(check["passed"] is False for check in checks) for checks in result["matrix"].values()]
    assert list(result["matrix"]) == ["commodity", "cloud", "tuned"]
    assert failures[0] > failures[1] > failures[2] == 0
    assert "three bundled profiles" in (tmp_path / "all.html").read_text()


def test_a_cluster_with_no_settings_passes_nothing(cli, tmp_path):
    (tmp_path / "cluster.yaml").write_text(CLUSTER)
    checks = checked(cli, "cluster.yaml")
    assert {check["status"] for check in checks.values()} == {"failed", "assumed"}
    assert checks["host port pulled: recovery"]["fix"] == {"nic.ports": 2}


def test_sonics_watchdog_keeps_its_own_promise_and_misses_100_ms(cli, data, tmp_path):
    config = data / "operator" / "sonic" / "config_db_port-pfcwd_subset.json"
    (tmp_path / "cluster.yaml").write_text(
        f"{CLUSTER}roce: {{config_db: {config}, nccl: {{version: 2.21.5}}}}"
    )
    checks = checked(cli, "cluster.yaml")
    drain, promised = checks["watchdog: drain"], checks["watchdog: drain_promised"]
    assert 0.2 < drain["measured"] == promised["measured"] < 0.4
    assert [(c["status"], c["limit"]) for c in (drain, promised)] == [("failed", 0.1), ("passed", 0.4)]
    assert checks["pause storm: job_failures"]["status"] == "passed"
    assert checked(cli, "--config-db", config, "--limit", "drain=400ms")["watchdog: drain"]["passed"]


def test_nccls_variables_override_its_release(cli, monkeypatch):
    name = "uplink pulled: recovery"
    assert not checked(cli, "--nccl-version", "2.23.4")[name]["passed"]
    monkeypatch.setenv("NCCL_IB_TIMEOUT", "16")
    assert checked(cli, "--nccl-version", "2.23.4")[name]["measured"] < 0.5


def test_a_failed_run_in_every_form(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text('name: "<script>\\x07"\nfaults: {kind: pulled-port, select: host0}\n')
    outcome = cli("chaos", "run", "mine.yaml", "--junit", "out.xml", "--report", "out.html")
    assert outcome.status == 1 and "all 7 retries" in outcome.out
    suite = ElementTree.parse(tmp_path / "out.xml").getroot()[0]
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) == 3
    assert "&lt;script&gt;" in (tmp_path / "out.html").read_text()
    fix = next(line for line in outcome.out.splitlines() if line.startswith("Fix")).split(": ")[1]
    fixed = cli("chaos", "run", "mine.yaml", "--json", "--junit", "out.xml", *fix.split()).json
    assert fixed["status"] == "assumed" and {"name", "passed", "measured", "limit"} <= set(fixed["checks"][0])
    assert ElementTree.parse(tmp_path / "out.xml").findall(".//skipped")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("run", "link-flop"), "Did you mean 'link-flap'"),
        (("run", "link-flap", "--set", "damping"), "NAME=VALUE"),
        (("run", "link-flap", "--set", "watchdog.detect=100"), "has no unit"),
        (("checklist", "--profile", "fast"), "commodity, cloud, tuned"),
        (("checklist", "--hosts", 1), "from 4 to"),
    ],
)
def test_refusals(cli, arguments, words):
    assert words in cli("chaos", *arguments).refusal


def test_a_test_that_cannot_run_fails_the_checklist_unless_it_is_skipped(cli):
    line = ["chaos", "checklist", "--hosts", 8, "--set", "pfc.enabled=off", "--skip", "incast", "--json"]
    outcome = cli(*line)
    assert outcome.failure["status"] == "not run" and "watchdog: some checks did not run" in outcome.err
    assert cli(*line, "--skip", "watchdog").json["status"] == "passed"
