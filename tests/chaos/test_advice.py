from pathlib import Path

import pytest

from lightloom import checklist, run_experiment
from lightloom.chaos.drawbacks import drawbacks
from lightloom.chaos.experiment_file import read_experiment
from lightloom.chaos.twin.run import run_on_twin
from lightloom.spec.roce import Roce

CASES = Path(__file__).parent / "cases"


def by_probe(verdict):
    return {check.probe: check for check in verdict.checks}


def checks(fault, roce, probes=None, **fabric):
    file = {"fabric": {"hosts": 8, "leaves": 4, "spines": 2} | fabric, "roce": roce, "probes": probes}
    return by_probe(run_on_twin(read_experiment(file | {"faults": [fault]}), fix=False))


def test_advice_to_shorten_the_timeout_names_the_flaps_that_it_makes_fatal():
    flaps = CASES / "nccl905.yaml"
    runs = (run_experiment(flaps, settings={"nccl.timeout": exponent}) for exponent in (20, 18))
    assert [by_probe(run)["job_failures"].measured for run in runs] == [0, 1]
    pulled = checklist(hosts=4, settings={"nccl.timeout": 20}).verdicts[0]
    assert pulled.fix == {"nccl.timeout": 18} and "a flap of 5.996 s to 28.54 s" in pulled.drawbacks[0]


@pytest.mark.parametrize(
    ("down_s", "failures"), [(5.8, [0, 0]), (6.0, [0, 1]), (28.3, [0, 1]), (28.5, [1, 1])]
)
def test_those_are_the_flaps_that_become_fatal(down_s, failures):
    assert "5.886 s to 28.43 s" in drawbacks(Roce(), {"nccl.timeout": 18})[0]
    fault = {"kind": "pulled-port", "select": "host0", "for": f"{down_s} s"}
    assert [checks(fault, {"nccl.timeout": t})["job_failures"].measured for t in (20, 18)] == failures


def test_congestion_is_not_blamed_on_lost_links():
    why = by_probe(run_experiment(CASES / "nccl378.yaml"))["throughput"].why
    assert "no flow control" in why and "links" not in why


def test_traffic_that_never_returns_to_a_port_is_not_steady():
    assert "nic.failback" in by_probe(run_experiment(CASES / "nccl2157.yaml"))["steady_after"].assumed
    verdict = run_experiment(CASES / "nccl2157.yaml", settings={"nic.failback": "off"})
    assert "never returned to host0-leaf0" in by_probe(verdict)["steady_after"].why
    assert verdict.fix == {"nic.failback": "on"}
    assert not any("return" in event.text for event in verdict.observed.events)


def test_a_host_keeps_its_only_port():
    fault = {"kind": "pulled-port", "select": "host0", "for": "1 s"}
    assert checks(fault, {"nic.failback": "off"})["steady_after"].status == "assumed"


@pytest.mark.parametrize(
    ("roce", "drops"), [({}, False), ({"pfc.enabled": "off"}, True), ({"pfc.headroom": 0}, True)]
)
def test_incast_loses_packets_without_pfc_or_its_headroom(roce, drops):
    found = checks({"kind": "incast"}, roce | {"buffer.size": "8 MiB"})["roce_drops"]
    assert (found.measured > 0) == drops and ("flow control" in found.why) == drops


def test_a_storm_on_all_priorities_finds_one_with_no_watchdog():
    storm = {"kind": "pause-storm", "select": {"role": "host-port", "count": "all"}, "for": "1 s"}
    roce = {"profile": "tuned", "watchdog.unwatched": [6]}
    own, every = (
        checks(storm | {"priorities": p}, roce, ["drain"], hosts=4)["drain"] for p in ("roce", "all")
    )
    assert own.status == "passed" and own.restates == ("watchdog.detect", "watchdog.poll")
    assert every.measured == 1 and "priority 6" in every.why and not every.restates


def test_a_reading_says_when_it_only_restates_timers():
    roce = {"link.hold_down": "100 ms", "routing.converge": "700 ms"}
    found = checks({"kind": "pulled-port"}, roce, ["reroute", "throughput"])
    assert found["reroute"].restates == ("link.hold_down", "routing.converge")
    assert not found["throughput"].restates


@pytest.mark.parametrize(("within", "status"), [("1 s", "failed"), ("10 s", "passed")])
def test_a_fabric_that_is_still_deadlocked_is_not_steady(within, status):
    file = {
        "fabric": {"hosts": 4, "leaves": 4, "spines": 2},
        "roce": {"profile": "tuned", "watchdog.detect": "3 s", "watchdog.poll": "1 s"},
        "faults": [{"kind": "pfc-deadlock", "for": "100 ms"}],
        "rollback": {"within": within},
    }
    found = by_probe(run_on_twin(read_experiment(file), fix=False))
    assert (found["job_failures"].status, found["steady_after"].status) == ("passed", status)
    assert ("had not cleared" in found["steady_after"].why) == (status == "failed")
