import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import lightloom
from benchmarks.execute import seeded_plan
from lightloom.devices.lab_shell import lab_obstacle
from lightloom.devices.optical.emulated import TOOLS
from lightloom.model.schedule import COLLECTIVES
from lightloom.options.execute import ExecuteOptions
from lightloom.runtime.chunks import sums_alike
from lightloom.runtime.controller import meetings
from lightloom.runtime.execute import execute_all
from lightloom.runtime.plans import read_plan
from tests.optical.servers import sonic_switch

SLOW = {"nodes": 4, "bandwidth": "8Mb/s", "reconfig": "100ms", "algorithm": "pairwise", "cache": False}


@pytest.fixture(autouse=True)
def own_journals(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTLOOM_STATE", str(tmp_path / "state"))


def overlapped():
    """One port retunes while the other carries on."""
    times = {"reconfig": "1us", "hop": "0s", "startup": "0s"}
    plan = lightloom.plan("all-to-all", size="1MiB", nodes=8, algorithm="pairwise", **times)
    assert any(len(phases) > 1 for phases in plan.phases)
    return plan


def test_plans_give_exact_results_and_a_wrong_program_does_not(torch_installed, tmp_path):
    (tmp_path / "plan.json").write_text(json.dumps(overlapped().to_dict()))
    demand = np.random.default_rng(0).integers(0, 9000, (8, 8)) * (1 - np.eye(8))
    ring = lightloom.plan("all-reduce", size="1KiB", nodes=8, algorithm="ring")
    program = ring.schedule.make_program()
    first = replace(program.rounds[0], adds=~program.rounds[0].adds)
    faulty = replace(program, rounds=(first, *program.rounds[1:]))
    plans = [
        read_plan(tmp_path / "plan.json"),
        lightloom.plan_demand(demand, overlapped().fabric),
        lightloom.plan("all-gather", size=999, nodes=9, failed_nodes=[1]),
        lightloom.plan("all-reduce", size="64KiB", fabric="mesh:2x4"),
        *(seeded_plan(collective, 8, 0) for collective in COLLECTIVES),
        replace(ring, schedule=replace(ring.schedule, make_program=lambda: faulty)),
    ]
    *good, bad = execute_all(plans, ExecuteOptions(ring))
    assert [(each.correct, each.reconfigurations) for each in good] == [
        (True, p.reconfigurations) for p in plans[:-1]
    ]
    assert bad.correct is False and "wrong elements" in bad.problem and bad.time_s is None


def test_in_the_lab_bytes_take_only_the_circuits_that_stand(torch_installed):
    if obstacle := lab_obstacle(TOOLS):
        pytest.skip(obstacle)
    retuned = lightloom.plan("all-to-all", size="256KiB", ports=2, method="every-step", **SLOW)
    tiny = lightloom.plan("all-to-all", size=16, ports=2, method="static", **SLOW)
    # Two senders swap receivers. Even four bytes must not slip through on the way back.
    circuits = tiny.circuits.copy()
    circuits[:, :2] = circuits[:, 1::-1]
    plans = [retuned, tiny, replace(tiny, circuits=circuits)]
    *good, bad = execute_all(plans, ExecuteOptions(tiny, target="lab", timeout="3 s"))
    assert [each.correct for each in good] == [True, True] and good[0].reconfigurations == 2
    # A busy machine can only add time. Without the limit on rate, or the dark switch, it would take less.
    assert good[0].time_s > 0.9 * good[0].planned_s
    assert bad.correct is False and "a circuit is dark or wrong" in bad.problem


def test_real_switches_are_retuned_only_with_apply_and_then_restored(torch_installed, cli, tmp_path):
    pytest.importorskip("pygnmi")
    planning = "plan all-to-all --size 4KiB --nodes 3 --ports 1 --algorithm pairwise --method every-step"
    cli(*planning.split(), "--out", "plan.json")
    with sonic_switch({1: 2, 2: 1}) as switch:
        Path("ocs.yaml").write_text(
            yaml.safe_dump({"driver": "sonic", "plaintext": True, "switches": {0: switch.address}})
        )
        shown = cli("execute", "plan.json", "--switches", "ocs.yaml", "--json").json
        assert shown["correct"] is None and not switch.sets
        assert [change["add"] for change in shown["port_changes"]] == [
            [[2, 3], [3, 1]],
            [[1, 3], [2, 1], [3, 2]],
        ]
        outcome = cli("execute", "plan.json", "--switches", "ocs.yaml", "--apply")
        assert "Correct: all-to-all by pairwise on 3 ranks, with 1 reconfiguration." in outcome.out, (
            outcome.err
        )
        assert len(switch.sets) == 6 and switch.circuits == {1: 2, 2: 1}
    assert not list(tmp_path.glob("state/journals/*"))


def test_each_port_retunes_when_the_plan_says():
    for plan in (overlapped(), *(seeded_plan("all-to-all", 4, seed) for seed in range(6))):
        ends_s = [0.0, *(phase.end_s for phase in plan.all_phases())]
        found = [
            (port, pytest.approx(ends_s[phase]), circuit.tolist())
            for phase, meeting in sorted(meetings(plan).items())
            for port, circuit in sorted(meeting.retune.items())
        ]
        planned = sorted(plan.retunes, key=lambda retune: (retune.start_s, retune.port))
        assert found == [(each.port, each.start_s, plan.circuits[each.circuit].tolist()) for each in planned]


def test_a_file_with_a_wrong_circuit_fails_before_it_runs(cli):
    document = overlapped().to_dict()
    document["circuits"][0].reverse()
    Path("plan.json").write_text(json.dumps(document))
    assert cli("execute", "plan.json", "--target", "lab", "--json").failure["correct"] is False


@pytest.mark.parametrize(
    ("planned", "options", "said"),
    [
        ("--nodes 65 --size 1KiB", "", "at most 64 processes"),
        ("--nodes 4 --size 4TiB", "", "Plan a smaller size"),
        ("--nodes 4 --size 1KiB", "--target cloud", "local, lab"),
        ("--nodes 4 --size 1KiB", "--bandwidth 1Mb/s", "only the lab"),
        ("--nodes 4 --size 1KiB", "--apply", "--switches"),
        ("--nodes 4 --size 1KiB", "--repeats 0", "repeats"),
        ("--nodes 4 --size 1KiB --fabric ring", "--target lab", "fixed fabric"),
    ],
)
def test_what_cannot_run_is_refused(cli, planned, options, said):
    cli("plan", "all-reduce", "--algorithm", "ring", *planned.split(), "--out", "plan.json")
    assert said in cli("execute", "plan.json", *options.split()).refusal


@pytest.mark.parametrize("algorithm", ["ring", "swing", "binomial", "whole-vector:2", "whole-vector:4"])
def test_sums_are_known_to_be_alike_exactly_where_their_bits_are(algorithm):
    program = lightloom.build("all-reduce", algorithm, 6, 1024).make_program()
    slots = np.random.default_rng(0).normal(size=(6, program.slots, 50))
    for moves in program.rounds:
        before = slots.copy()
        for u, a, v, b, count, adds in zip(*vars(moves).values(), strict=True):
            slots[v, b : b + count] = before[u, a : a + count] + adds * slots[v, b : b + count]
    outputs = slots[:, : program.chunks]
    assert sums_alike(program, 6) == (outputs == outputs[0]).all() == ("whole" not in algorithm)
