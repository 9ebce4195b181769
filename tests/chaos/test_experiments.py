from dataclasses import replace

import pytest

from lightloom.base.errors import InputError
from lightloom.chaos.api import run_experiment
from lightloom.chaos.experiment_file import example_names, read_experiment
from lightloom.chaos.fabrics import equipped
from lightloom.chaos.selectors import select_cables
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import Observed, judge
from lightloom.sim.timers.transport import ack_timeout_s, outage_limit_s
from lightloom.spec.experiment import FaultKind
from lightloom.spec.roce import Roce

SMALL = {"hosts": 16, "leaves": 4, "spines": 2}


def checks(fault, probes=None, roce=None, **more):
    faults = fault if isinstance(fault, list) else [fault]
    file = {"fabric": SMALL, "faults": faults, "probes": probes, "roce": roce, **more}
    return {check.probe: check for check in run_on_twin(read_experiment(file), fix=False).checks}


def test_every_fault_has_a_bundled_experiment():
    assert {name: read_experiment(name).faults[0].kind for name in example_names()} == {
        k: k for k in FaultKind
    }


@pytest.mark.parametrize("name", FaultKind)
def test_a_bundled_experiment_fails_and_passes_when_tuned_or_fixed(name):
    verdict = run_experiment(name, seed=3)
    assert verdict.status == "failed" and verdict.fix
    assert all(check.why and check.at_s is not None for check in verdict.checks if check.status == "failed")
    assert run_experiment(name, profile="tuned", seed=3).status == "passed"
    assert run_experiment(name, settings=verdict.fix, seed=3).status == "passed"


def test_the_same_seed_gives_the_same_verdict():
    assert run_experiment("silent-drop", seed=1).to_dict() == run_experiment("silent-drop", seed=1).to_dict()


@pytest.mark.parametrize(("version", "exponent"), [("2.12.7", 14), ("2.18.3", 18), ("2.23.4", 20)])
@pytest.mark.parametrize(("share", "failures"), [(0.99, 0), (1.01, 1)])
def test_an_outage_is_survived_up_to_nccls_limit(version, exponent, share, failures):
    limit_s = outage_limit_s(Roce(ack_exponent=exponent))
    roce = {"nccl": {"version": version}, "routing": {"repair": "0 s", "converge": "0 s", "rejoin": "0 s"}}
    found = checks({"kind": "pulled-port", "select": "host3", "for": f"{share * limit_s} s"}, ["stall"], roce)
    assert found["job_failures"].measured == failures
    assert found["stall"].measured == pytest.approx((7 + failures) * limit_s / 7)


def test_a_lag_member_is_replaced_locally_and_a_lone_uplink_waits_for_routing():
    fault, roce = {"kind": "pulled-port"}, {"routing": {"repair": "3 ms", "converge": "700 ms"}}
    assert checks(fault, ["reroute"], roce)["reroute"].measured == pytest.approx(0.7)
    assert checks(fault, ["reroute"], roce, fabric=SMALL | {"lag": 2})["reroute"].measured == pytest.approx(
        0.003
    )


def test_flaps_too_short_to_notice_add_up():
    fault = {"kind": "link-flap", "every": "100 ms", "for": "10 s"}
    found = checks(fault, ["reroute", "route_changes"], {"link": {"hold_down": "100 ms"}})
    assert (found["reroute"].measured, found["route_changes"].measured) == (pytest.approx(5.0), 0)


def test_losing_one_of_two_spines_halves_a_sprayed_all_reduce():
    roce = {"profile": "tuned", "nccl": {"timeout": 10}, "nic": {"ports": 1}}
    found = checks({"kind": "spine-power-cycle"}, ["throughput"], roce, workload={"compute": "0 s"})
    assert found["throughput"].measured == pytest.approx(0.5, abs=0.01)


def test_a_watchdog_that_only_alerts_drains_nothing():
    found = checks(
        {"kind": "pause-storm", "for": "3 s"}, ["drain", "stall"], {"watchdog": {"action": "alert"}}
    )
    assert found["drain"].measured == pytest.approx(3) and found["stall"].measured >= 3


def test_without_pfc_there_is_no_queue_to_drain():
    assert checks({"kind": "pause-storm"}, ["drain"], {"profile": "cloud"})["drain"].status == "not run"


def test_a_watchdog_does_not_save_a_job_from_a_cycle_that_stays():
    fault = {"kind": "pfc-deadlock", "for": "60 s"}
    assert checks(fault, roce={"profile": "tuned"}, fabric={"hosts": 64})["job_failures"].status == "failed"


def test_a_packet_window_sees_the_other_faults():
    faults = [
        {"kind": "buffer-exhaustion", "select": "host0"},
        {"kind": "pulled-port", "select": "host0", "at": "5 s"},
    ]
    assert checks(faults)["job_failures"].status == "failed"


def test_a_hosts_only_link_is_not_isolated():
    fault = {"kind": "attenuation", "select": "host0", "by": "3.3 dB"}
    assert checks(fault, roce={"profile": "tuned"})["isolation"].status == "passed"
    assert checks(fault, roce={"profile": "tuned", "nic": {"ports": 1}})["isolation"].status == "failed"


@pytest.mark.parametrize("roce", [{"link": {"margin": "-0.6 dB"}}, {"routing": {"mode": "adaptive"}}])
def test_a_fabric_that_is_slow_without_faults_has_no_steady_state(roce):
    found = checks(
        {"kind": "storage-path"}, roce=roce, workload={"compute": "0 s"}, fabric=SMALL | {"spines": 3}
    )
    assert found["steady_before"].status == "failed"


def test_the_steady_state_must_return_in_time():
    fault, workload = {"kind": "link-flap", "every": "1 s", "for": "10 s"}, {"compute": "0 s"}
    found = [
        checks(fault, roce={"profile": "tuned"}, workload=workload, rollback={"within": t})
        for t in ("5 s", "40 s")
    ]
    assert [each["steady_after"].status for each in found] == ["failed", "passed"]


def test_an_unstated_setting_is_assumed_and_never_passed():
    fault = {"kind": "pulled-port", "for": "1 s"}
    assumed = checks(fault, ["stall"])["stall"]
    assert (assumed.status, assumed.measured) == ("assumed", pytest.approx(ack_timeout_s(Roce())))
    assert "nccl.timeout" in assumed.assumed and assumed.to_dict()["passed"] is None
    stated = {"nccl.version": "2.23.4", "routing.repair": "1 ms", "routing.converge": "1 s", "nic.ports": 1}
    assert checks(fault, ["stall"], stated)["stall"].status == "passed"


def test_a_probe_with_no_reading_is_not_run():
    assert judge(read_experiment("pause-storm"), Observed(readings={}), "lab").status == "not run"


@pytest.mark.parametrize(
    ("select", "names"),
    [
        (["leaf1", "spine1"], ["leaf1:eth6-spine1:eth1"]),
        ("LEAF2:eth0", ["host2:eth0-leaf2:eth0"]),
        (
            {"role": "uplink", "ends": "leaf3", "count": "all"},
            ["leaf3:eth5-spine0:eth3", "leaf3:eth6-spine1:eth3"],
        ),
        ({"ends": "host1?", "count": 2}, ["host10:eth0-leaf2:eth2", "host11:eth0-leaf3:eth2"]),
    ],
)
def test_selectors(select, names):
    experiment = read_experiment({"fabric": SMALL, "faults": [{"kind": "pulled-port", "select": select}]})
    cabling, fault = equipped(experiment.fabric, 1)[0], experiment.faults[0]
    assert [cabling.cables[i].name for i in select_cables(cabling, fault, 0)] == names
    anywhere = replace(fault, select=replace(fault.select, ends=(), count=1, random=True))
    assert len({select_cables(cabling, anywhere, seed)[0] for seed in range(20)}) > 3


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ({}, "faults: is missing"),
        ({"faults": [{"kind": "link-flop"}]}, "Did you mean 'link-flap'"),
        ({"faults": [{"kind": "link-flap", "loss": 0.1}]}, "faults[0]: 'loss' is not known"),
        ({"faults": [{"kind": "link-flap", "for": 5}]}, "has no unit"),
        ({"faults": [{"kind": "link-flap", "down": "9 s"}]}, "shorter than each one lasts"),
        ({"faults": [{"kind": "link-flap", "every": "1 ms"}]}, "repeats over"),
        ({"faults": [{"kind": "link-flap", "select": "leaf99"}]}, "selects 0 cables"),
        ({"faults": [{"kind": "pause-storm", "select": "uplink"}]}, "role: host-port"),
        ({"faults": [{"kind": "pfc-deadlock"}], "fabric": {"leaves": 3}}, "needs 4 leaves"),
        ({"faults": [{"kind": "link-flap"}], "probes": {"stal": "1 s"}}, "Did you mean 'stall'"),
        (
            {
                "faults": [{"kind": "link-flap"}],
                "workload": {"size": 1024, "compute": "0 s"},
                "rollback": {"within": "1 h"},
            },
            "larger size",
        ),
    ],
)
def test_refusals(file, words):
    with pytest.raises(InputError) as refusal:
        run_experiment(file)
    assert words in str(refusal.value)
