import datetime
import ipaddress
import threading
from itertools import islice

import pytest

from lightloom.chaos.real import devices as real_devices
from lightloom.devices.change import DeviceError
from lightloom.devices.gnmi_endpoint import Endpoint
from tests.targets.small_site import (
    POWER_CYCLE,
    PULL,
    SPINE_PORTS,
    checks_of,
    gnmi_section,
    journals,
    script,
    write_experiment,
)

pytest.importorskip("pygnmi", reason="needs the devices extra")
import grpc

from lightloom.devices.gnmi import Gnmi
from lightloom.devices.gnmi_ports import DisabledPort
from tests.devices.gnmi_dialects import Sonic
from tests.devices.gnmi_switch import Switch

PORT = SPINE_PORTS[0]
SECRET = "s3cret-of-the-test"


@pytest.fixture
def run(cli, tmp_path, switch, brisk, monkeypatch):
    monkeypatch.setattr(DisabledPort, "late_s", 0.1)

    def run(*faults, options=("--apply",), top=None, on=switch, **section):
        path = write_experiment(tmp_path, "gnmi", gnmi_section(on, **section), *faults, **top or {})
        return cli("chaos", "run", path, "--target", "gnmi", "--json", *options)

    return run


def on_set(switch, number, act):
    """Call `act(context)` as the Set of this number, from 1, arrives."""
    count = []

    def hook(call, request, context):
        count.extend([call] * (call == "Set"))
        if call == "Set" and len(count) == number:
            act(context)

    switch.hook = hook


def test_a_dry_run_is_the_default_and_contacts_nothing(run, switch):
    verdict = run(options=()).failure
    assert [event["text"] for event in verdict["events"]] == [
        f"would disable spine0:{PORT}",
        f"would enable spine0:{PORT}",
    ]
    assert (verdict["status"], switch.calls, journals()) == ("not run", 0, [])


def test_a_flap_is_journalled_first_and_passes(run, switch, tmp_path):
    journalled = []
    on_set(switch, 1, lambda _: journalled.append(journals()[0].read_text()))
    flap = PULL | {"kind": "link-flap", "every": "40 ms", "for": "80 ms"}
    verdict = run(flap, workload=[script(tmp_path, "job", "sleep 0.02")]).json
    assert verdict["status"] == "passed"
    assert switch.sets[:4] == [(PORT, False), (PORT, True)] * 2
    assert PORT in journalled[0] and journals() == []


def test_an_experiment_runs_on_sonic(run, tmp_path):
    with Sonic(SPINE_PORTS) as sonic:
        verdict = run(on=sonic, workload=[script(tmp_path, "job", "sleep 0.02")]).json
    assert (verdict["status"], sonic.sets[:2], sonic.disabled) == (
        "passed",
        [(PORT, False), (PORT, True)],
        [],
    )


def test_without_a_workload_the_job_is_not_run(run, switch):
    checks = checks_of(run(POWER_CYCLE))
    assert {port for port, _ in switch.sets} == set(SPINE_PORTS)
    assert (checks["stall"]["status"], checks["left_changed"]["status"]) == ("not run", "passed")


def test_without_a_workload_a_file_may_ask_for_the_ports_alone(run):
    assert run(PULL, top={"probes": ["left_changed"]}).json["status"] == "passed"
    assert run(PULL, top={"probes": ["job_failures"]}).failure["status"] == "not run"


def test_one_fault_that_cannot_be_made_keeps_the_rest_from_passing(run, switch, tmp_path):
    outcome = run(PULL, PULL | {"kind": "pause-storm"}, workload=[script(tmp_path, "job", "sleep 0.02")])
    assert switch.sets and outcome.failure["status"] == checks_of(outcome)["stall"]["status"] == "not run"


def test_the_twins_names_can_stand_for_real_ones(run):
    verdict = run(
        PULL | {"select": ["leaf5", "spine3"]}, names={"leaf5": "leaf1", "spine3": "spine0"}, options=()
    ).failure
    assert verdict["events"][0]["text"] == "would disable spine0:Ethernet1/2"


@pytest.mark.parametrize(
    ("faults", "ports", "message"),
    [
        ([PULL | {"select": ["leaf0", "spine1"]}], "all", "lists neither end"),
        ([PULL], [SPINE_PORTS[1]], "lists neither end"),
        ([POWER_CYCLE], [PORT], "a power cycle takes every port"),
        ([PULL], ["Ethernet*"], "is not in the cabling"),
    ],
)
def test_only_listed_ports_are_touched(run, switch, faults, ports, message):
    assert message in run(*faults, devices={"spine0": {"address": switch.address, "ports": ports}}).refusal
    assert switch.calls == 0


def test_cutting_a_host_off_is_refused(run, switch):
    devices = {name: {"address": switch.address, "ports": "all"} for name in ("leaf0", "spine0", "spine1")}
    assert (
        "would cut host0 off." in run(PULL | {"select": "host-port"}, devices=devices, blast_radius=1).refusal
    )
    crossed = PULL, PULL | {"select": ["leaf1", "spine1"]}
    assert "host0 off from host1" in run(*crossed, devices=devices).refusal
    assert switch.calls == 0


def test_ports_that_are_down_already_count(run, switch):
    with Switch(SPINE_PORTS) as other:
        other.light(PORT, False)
        devices = {f"spine{i}": {"address": s.address, "ports": "all"} for i, s in enumerate((switch, other))}
        assert "Down already: leaf0:Ethernet9" in run(devices=devices).refusal
    switch.enable(PORT, False)
    assert "is down already" in run().err
    assert switch.sets == []


def test_another_port_going_down_aborts(run, switch, monkeypatch):
    monkeypatch.setattr(real_devices, "_POLL_S", 0.02)
    on_set(switch, 1, lambda _: switch.light(SPINE_PORTS[1], False))
    checks = checks_of(run(PULL | {"for": "2 min"}))
    assert "spine0:Ethernet1/2 went down" in checks["aborts"]["why"]
    assert checks["left_changed"]["passed"] and switch.disabled == []


@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_error_aborts_and_rolls_back(run, switch, number):
    on_set(switch, number, lambda context: context.abort(grpc.StatusCode.INTERNAL, "no"))
    outcome = run(POWER_CYCLE)
    assert outcome.status == 1 and "INTERNAL" in checks_of(outcome)["aborts"]["why"]
    assert (switch.disabled, journals()) == ([], [])


def test_a_change_that_does_not_show_is_no_pass(run, switch, monkeypatch):
    monkeypatch.setattr(switch, "enable", lambda *_: None)
    assert "does not show it" in checks_of(run())["aborts"]["why"]


def test_a_set_that_times_out_and_lands_after_its_undo_is_undone(run, switch, monkeypatch):
    monkeypatch.setattr(DisabledPort, "late_s", 1.0)
    undone, record = threading.Event(), switch.enable

    def enable(port, enabled):
        if not enabled:
            undone.wait(60)
        record(port, enabled)
        undone.set()

    monkeypatch.setattr(switch, "enable", enable)
    checks = checks_of(run(timeout="2 s"))
    assert "DEADLINE_EXCEEDED" in checks["aborts"]["why"]
    assert (PORT, False) in switch.sets and (switch.disabled, journals()) == ([], [])


def test_a_dropped_connection_rolls_back(run, switch):
    dropper, cut = threading.Thread(target=switch.drop), threading.Event()

    def drop(context):
        context.add_callback(cut.set)
        dropper.start()
        cut.wait(60)

    on_set(switch, 2, drop)
    checks = checks_of(run(POWER_CYCLE))
    dropper.join()
    assert not checks["aborts"]["passed"] and checks["left_changed"]["passed"] and switch.disabled == []


def test_a_failed_rollback_is_reported_blocks_runs_and_is_recovered(run, cli, switch):
    def refuse(call, request, context):
        if switch.sets and call == "Set":
            context.abort(grpc.StatusCode.UNAVAILABLE, "busy")

    switch.hook = refuse
    left = checks_of(run(top={"rollback": {"within": "100 ms"}}))["left_changed"]
    assert left["measured"] == 1 and "chaos recover" in left["why"]
    assert "an earlier rollback is unfinished" in run().refusal
    assert cli("chaos", "recover", "--within", "10ms").status == 1
    switch.hook = lambda *_: None
    assert f"Done and verified: enable spine0:{PORT}" in cli("chaos", "recover").out
    assert (switch.disabled, journals()) == ([], [])


def test_a_port_that_stays_dark_is_not_restored(run, switch, monkeypatch):
    light = switch.light
    monkeypatch.setattr(switch, "light", lambda port, _: light(port, False))
    assert "did not return" in checks_of(run(top={"rollback": {"within": "100 ms"}}))["left_changed"]["why"]


@pytest.fixture
def secure(tmp_path):
    """A switch with a password, and a self-signed certificate in ca.pem."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, day = (
        ec.generate_private_key(ec.SECP256R1()),
        datetime.datetime.now(datetime.UTC),
        datetime.timedelta(1),
    )
    name = x509.Name.from_rfc4514_string("CN=switch")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(loopback, False).sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "ca.pem").write_bytes(certificate)
    with Switch(SPINE_PORTS, grpc.ssl_server_credentials([(private, certificate)]), SECRET) as running:
        yield running


@pytest.mark.parametrize("trust", [{}, {"ca": "ca.pem", "server_name": "another"}])
def test_tls_is_verified_by_default(run, secure, trust):
    outcome = run(on=secure, plaintext=None, **trust)
    assert outcome.status == 1 and "UNAVAILABLE" in outcome.err and secure.calls == 0


def test_the_password_is_written_nowhere(run, secure, monkeypatch, tmp_path):
    login = {
        "on": secure,
        "plaintext": None,
        "ca": "ca.pem",
        "username": "ops",
        "password_env": "TEST_PASSWORD",
    }
    assert "is not set" in run(**login).refusal
    monkeypatch.setenv("TEST_PASSWORD", f"{SECRET}-wrong")
    assert "wrong password ***" in run(**login).err

    def echo(call, request, context):
        if secure.sets and call == "Set":
            context.abort(grpc.StatusCode.INTERNAL, f"ops:{SECRET} failed")

    monkeypatch.setenv("TEST_PASSWORD", SECRET)
    secure.hook = echo
    options = "--apply", "--junit", "junit.xml", "--report", "report.html"
    outcome = run(options=options, top={"rollback": {"within": "10 ms"}}, **login)
    written = [path.read_text() for path in (*journals(), tmp_path / "junit.xml", tmp_path / "report.html")]
    assert len(written) == 3 and "ops:***" in outcome.out
    assert not any(SECRET in text for text in (outcome.out, outcome.err, *written))


@pytest.mark.parametrize(
    "section",
    [
        {"password": SECRET},
        {"password_env": SECRET},
        {"devices": {"spine0": {"address": f"ops:{SECRET}@127.0.0.1:1", "ports": "all"}}},
    ],
)
def test_a_password_in_the_file_is_refused_and_not_repeated(run, section):
    assert SECRET not in run(options=(), **section).refusal


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr("lightloom.base.extras.find_spec", lambda _: None)
    assert "pip install" in run().refusal


def test_a_subscription_gives_leaves_until_it_is_dropped(switch):
    channels = {"channel": [{"index": 2, "state": {"input-power": {"instant": "-3.5"}}}]}
    switch.leaves = {"/components/component[name=a/1]/physical-channels": {"oc:physical-channels": channels}}
    with Gnmi(Endpoint(address=switch.address, plaintext=True)) as client:
        stream = client.subscribe(["/components"], 0.01)
        for updates in islice(stream, 2):
            assert updates[-1][1:] == (
                "/components/component/physical-channels/channel/state/input-power/instant",
                {"component": "a/1", "channel": "2"},
                "-3.5",
            )
        switch.drop()
        with pytest.raises(DeviceError, match="Subscribe failed"):
            list(stream)
