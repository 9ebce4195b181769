"""`steer --switches`, on switches that run SONiC."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.optical.servers import sonic_switch

pytest.importorskip("pygnmi", reason="needs the devices extra")

RING = {1: 2, 2: 3, 3: 4, 4: 1}
STEER = ("steer", "demand.csv", "--switches", "switches.yaml", "--policy", "reactive")


def write(**content):
    Path("switches.yaml").write_text(yaml.safe_dump(content))


@pytest.fixture
def switches(cli):
    """All hold the ring, and the traffic runs against it."""
    Path("demand.csv").write_text("src,dst,bytes\n" + "".join(f"{u},{(u - 1) % 4},4e12\n" for u in range(4)))
    with ExitStack() as stack:
        running = [stack.enter_context(sonic_switch(RING | {9: 9})) for _ in range(3)]
        write(
            driver="sonic", plaintext=True, switches={f"ocs{n + 1}": s.address for n, s in enumerate(running)}
        )
        yield running


def test_nothing_changes_without_apply(cli, switches):
    shown = cli(*STEER, "--json").json
    assert (
        shown["switch_names"] == ["ocs1", "ocs2", "ocs3"] and shown["port_changes"] and not shown["applied"]
    )
    assert "--apply would change" in cli(*STEER).out
    assert not any(switch.sets for switch in switches)


def test_apply_leaves_the_switches_holding_the_answer(cli, switches, journals):
    answer = cli(*STEER, "--apply", "--json", "--out", "now.json").json
    assert answer["applied"] and answer["reconfigure"] and not journals()
    for switch, row in zip(switches, answer["circuits"], strict=True):
        assert switch.circuits == {u + 1: v + 1 for u, v in enumerate(row) if v is not None} | {9: 9}
    assert not cli(*STEER, "--apply", "--json", "--current", "now.json").json["port_changes"]


@pytest.mark.parametrize("rows", [{}, {f"{n}A-{n}B": {"a_side": f"{n}A", "b_side": f"{n}B"} for n in RING}])
def test_switches_that_are_empty_or_looped_back_get_their_first_circuits(cli, switches, rows):
    for switch in switches:
        switch.rows = dict(rows)
    answer = cli(*STEER, "--apply", "--json").json
    assert answer["before"]["cut_off_pairs"] == 4 and not answer["cut_off_pairs"]
    for switch, row in zip(switches, answer["circuits"], strict=True):
        assert switch.circuits == {u + 1: v + 1 for u, v in enumerate(row) if v is not None}


def test_switches_that_differ_from_current_are_left_alone(cli, switches):
    Path("now.json").write_text(json.dumps([[1, 2, 3, 0]] * 2 + [[2, 3, 0, 1]]))
    write(driver="sonic", plaintext=True, switches={n: s.address for n, s in enumerate(switches)})
    outcome = cli(*STEER, "--apply", "--current", "now.json")
    assert outcome.status == 1 and "holds 1>2 2>3 3>4 4>1 in place of 1>3 2>4 3>1 4>2" in outcome.err
    assert not any(switch.sets for switch in switches)


def test_a_port_that_fails_to_tune_rolls_every_switch_back(cli, switches, journals):
    *earlier, last = cli(*STEER, "--json").json["port_changes"]
    assert earlier
    switches[int(last["switch"][-1]) - 1].broken.add(tuple(last["add"][0]))
    outcome = cli(*STEER, "--apply", "--out", "now.json")
    assert outcome.status == 1 and "failed to tune. Every change was rolled back." in outcome.err
    assert all(switch.circuits == RING | {9: 9} for switch in switches)
    assert not journals() and not Path("now.json").exists()


def test_a_circuit_to_someone_elses_port_is_not_taken(cli, switches):
    switches[1].rows["old 4"]["b_side"] = "12B"
    outcome = cli(*STEER, "--apply")
    assert outcome.status == 1 and "ocs2 holds 4>12" in outcome.err
    assert not any(switch.sets for switch in switches)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"driver": "tl1"}, "netconf, sonic"),
        ({"size": 8}, "size does not apply to the sonic driver"),
        ({"password": "secret"}, "password_env"),
        ({"password_env": "NO_SUCH_VARIABLE"}, "is not set"),
        ({"switches": {}}, "switch"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(cli, switches, changes, said):
    write(**yaml.safe_load(Path("switches.yaml").read_text()) | changes)
    refusal = cli(*STEER, "--apply").refusal
    assert said in refusal and "secret" not in refusal


def test_two_switches_cannot_share_ports(cli, switches):
    write(driver="sonic", plaintext=True, switches=dict.fromkeys(("a", "b"), switches[0].address))
    assert "shares its address and port 1" in cli(*STEER).refusal
    assert "Give --switches" in cli("steer", "demand.csv", "--apply").refusal
