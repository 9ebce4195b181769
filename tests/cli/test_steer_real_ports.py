"""Real port names, from triage and syslog, steer as the uplinks that they are cabled to."""

from pathlib import Path

import pytest

STEER = ("steer", "ring.csv", "--uplinks", 4, "--json")
NOW = ("--now", "2026-03-01 12:01")
LINE = (
    "2026-03-01T{}Z {} Ebra: %LINEPROTO-5-UPDOWN: Line protocol on Interface {}, changed state to {}\n".format
)


@pytest.fixture(autouse=True)
def site(cli):
    ring = "".join(f"pod{pod},pod{(pod + 1) % 4},2e12\n" for pod in range(4))
    Path("ring.csv").write_text(f"src,dst,bytes\n{ring}")
    uplinks = [(pod, switch) for pod in range(4) for switch in range(4)]
    cables = "".join(f"pod{p}-leaf1,Et{s + 1}/1,ocs{s},{p + 1}\n" for p, s in uplinks)
    Path("cables.csv").write_text(f"device,port,peer,peer port\n{cables}pod2-leaf1,Et9/1,gpu1,eth0\n")
    ports = "".join(f"tor{7 - p},Ethernet{s + 1}/1,pod{p},{s}\n" for p, s in uplinks)
    Path("ports.csv").write_text(f"device,port,pod,switch\n{ports}")


def decision(outcome):
    return {key: outcome.json[key] for key in ("reconfigure", "circuits", "at_risk", "before")}


@pytest.mark.parametrize(("device", "options"), [("pod2-leaf1", ()), ("tor5", ("--cabling", "ports.csv"))])
def test_a_risk_from_triage_reaches_every_uplink_of_its_module(cli, device, options):
    legs = "".join(f"{device},Ethernet{leg}/1,SN0001,-30\n" for leg in (2, 3))
    Path("optics.csv").write_text(
        f"device,port,serial,tx power (dBm)\n{legs}{device},Ethernet9/1,SN0002,-30\n"
    )
    ranking = cli("triage", "optics.csv", "cables.csv", "--json")
    Path("risk.json").write_text(ranking.out)
    (risk,) = {module["risk"] for module in ranking.json["modules"]}
    Path("same.csv").write_text(f"pod,port,risk\npod2,1,{risk}\npod2,2,{risk}\n")
    steered = decision(cli(*STEER, "--risk", "risk.json", *options))
    assert steered == decision(cli(*STEER, "--risk", "same.csv")) != decision(cli(*STEER))


@pytest.mark.parametrize(
    ("device", "cabling"), [("pod2-leaf1.example.org", "cables.csv"), ("TOR5", "ports.csv")]
)
def test_syslog_is_a_history(cli, device, cabling):
    events = [("11:58:00", "Ethernet2/1", "down"), ("11:59:00", "Ethernet9/1", "down")]
    Path("syslog").write_text("".join(LINE(time, device, port, state) for time, port, state in events))
    Path("same.csv").write_text("time,pod,port,event\n2026-03-01 11:58,pod2,1,down\n")
    Path("real.csv").write_text(f"time,device,port,event\n2026-03-01 11:58,{device},Et2/1,down\n")
    steered, real = (
        cli(*STEER, *NOW, "--history", name, "--cabling", cabling) for name in ("syslog", "real.csv")
    )
    assert decision(steered) == decision(real) == decision(cli(*STEER, *NOW, "--history", "same.csv"))
    assert decision(steered) != decision(cli(*STEER))
    assert any("on no uplink: 1" in note for note in steered.json["notes"])


def test_a_doubtful_cable_stops_the_command(cli):
    Path("syslog").write_text(LINE("11:58:00", "leaf1", "Ethernet1", "down"))
    assert "Give --cabling" in cli(*STEER, "--history", "syslog").refusal
    for row, cause in (
        ("leaf1,Ethernet1,ocs1,1", "does not say which of the pods"),
        ("leaf1,Ethernet1,spine1,1", "no cable ends on one of the switches"),
    ):
        Path("bad.csv").write_text(f"device,port,peer,peer port\n{row}\n")
        assert cause in cli(*STEER, *NOW, "--history", "syslog", "--cabling", "bad.csv").refusal
    Path("bad.csv").write_text("device,port,peer,peer port,pod\nleaf1,Ethernet1,ocs9,1,pod1\n")
    assert (
        "names the switch 'ocs9'" in cli(*STEER, *NOW, "--history", "syslog", "--cabling", "bad.csv").refusal
    )
