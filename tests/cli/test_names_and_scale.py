"""A command's files are matched by name, and `steer` acts at the real scale and time."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

from lightloom.base.names import Names
from lightloom.formats.demand import read_demand

FROM_ONE = "src,dst,bytes\npod1,pod2,5e12\npod2,pod3,5e12\npod3,pod4,5e12\npod4,pod1,5e12\n"
UNSORTED = ",pod2,pod0,pod1\npod2,0,5e12,0\npod0,0,0,0\npod1,0,0,0\n"
LETTERED = (
    "src,dst,size (MiB)\npodA,podB,6400.5\npodB,podC,1600\npodC,podD,12000.25\npodD,podA,300\npodA,podC,50\n"
)
EVEN = "0,1e12,1e12,1e12\n1e12,0,1e12,1e12\n1e12,1e12,0,1e12\n1e12,1e12,1e12,0\n"


def write(name, text):
    Path(name).write_text(text)
    return name


def ring(size_bytes):
    return write(
        "ring.csv", "src,dst,bytes\n" + "".join(f"{p},{(p + 1) % 4},{size_bytes}\n" for p in range(4))
    )


def circuits(answer):
    """As (switch, sender, receiver), in the answer's own names."""
    pods = answer.get("pod_names", range(answer["pods"]))
    rows = zip(answer.get("switch_names", range(answer["uplinks"])), answer["circuits"], strict=True)
    return {(j, pods[s], pods[t]) for j, row in rows for s, t in enumerate(row) if t is not None}


def switches_of(answer, pod):
    return {switch for switch, *ends in circuits(answer) if pod in ends}


@pytest.mark.parametrize(
    ("labels", "name", "place"),
    [
        (["pod1", "pod2"], "POD_02", 1),
        (["pod1", "pod2"], "1", 0),
        (["pod1", "pod2"], "p2", 1),
        (["pod1", "pod2"], "0", None),
        (["pod1", "pod2"], "spine1", None),
        (["0", "1"], "pod1", 1),
        (["0", "1"], "-1", None),
        (["rack1", "rack2"], "pod1", None),
        (["east", "west"], "0", None),
        (["r1-1", "r11"], "R11", 1),
    ],
)
def test_a_name_matches_its_spelling_or_its_number_but_never_a_position(labels, name, place):
    assert Names.listed(labels, "pod", "demand").find(name) == place


@pytest.mark.parametrize(
    "options",
    [
        ("--risk", "id,risk\npod2/port0,1\npod2/port1,1\n"),
        ("--risk", "pod,port,risk\n2,0,1\nPOD2,1,1\n"),
        ("--risk", '{"modules": [{"id": "pod2/port0", "risk": 1}, {"id": "pod2:1", "risk": 1}]}'),
        ("--history", "time,id,event\n2020-01-01,pod2/port0,down\n2020-01-01,pod2/port1,down\n"),
    ],
)
def test_the_pod_that_is_named_leaves_its_dead_ports(cli, options):
    answer = cli(
        "steer", write("d.csv", FROM_ONE), "--uplinks", 4, options[0], write("f", options[1]), "--json"
    ).json
    assert switches_of(answer, "pod2") == {2, 3} and switches_of(answer, "pod3") > {2, 3}
    assert {pod for c in answer["changes"] for pair in c["remove"] for pod in pair} <= set(
        answer["pod_names"]
    )


def test_an_unsorted_matrix_keeps_its_names_in_every_output(cli):
    outcome = cli(
        "steer", write("d.csv", UNSORTED), "--uplinks", 4, "--out", "now.json", "--sonic-ocs", "ocs"
    )
    answer = json.loads(Path("now.json").read_text())
    assert "pod2>pod0" in outcome.out.split("Heaviest")[1]
    assert "pod0" in next(s["via"] for s in answer["splits"] if (s["src"], s["dst"]) == ("pod2", "pod0"))
    for switch in range(4):
        table = json.loads(Path(f"ocs/switch{switch}.json").read_text())["OCS_CROSS_CONNECT"]
        assert set(table) == {
            f"{int(s[3]) + 1}A-{int(t[3]) + 1}B" for j, s, t in circuits(answer) if j == switch
        }


def test_the_order_of_rows_and_an_idle_pod_do_not_move_the_present_circuits(cli):
    first = cli("steer", write("d.csv", LETTERED), "--uplinks", 6, "--out", "now.json", "--json").json
    later = write("later.csv", ",PODD,podb\nPODD,0,5\npodb,5,0\n")
    assert circuits(cli("steer", later, "--current", "now.json", "--json").json) == circuits(first)
    assert "names the pod 'pod1'" in cli("steer", write("d.csv", FROM_ONE), "--current", "now.json").refusal
    assert (
        "names the pod '0'" in cli("steer", later, "--risk", write("r.csv", "pod,port,risk\n0,0,1\n")).refusal
    )


def test_a_first_version_answer_follows_the_rows_of_the_demand(cli):
    old = write("old.json", json.dumps({"schema": "lightloom.steer/1", "circuits": [[1, None, None]]}))
    answer = cli("steer", write("d.csv", UNSORTED), "--current", old, "--policy", "static", "--json").json
    assert circuits(answer) == {(0, "pod2", "pod0")} and "pod2, pod0, pod1" in answer["notes"][0]
    assert "either order" in cli("steer", "d.csv", "--traffic", write("t.txt", "0 1 1 1 0 1 1 1 0\n")).refusal


def test_switches_keep_their_names_and_pods_their_ports(cli):
    rows = "".join(f"ocs{j},pod{p},pod{p % 4 + 1}\n" for j in (1, 2) for p in range(1, 5))
    command = "steer", write("d.csv", FROM_ONE), "--current", write("now.csv", f"switch,src,dst\n{rows}")
    ports = write("ports.csv", "pod,port\npod4,40\npod3,30\npod2,20\npod1,10\n")
    assert cli(*command, "--sonic-ocs", "ocs", "--ocs-ports", ports, "--json").json["switch_names"] == [
        "ocs1",
        "ocs2",
    ]
    assert sorted(path.name for path in Path("ocs").iterdir()) == ["switch1.json", "switch2.json"]
    assert "40A-10B" in Path("ocs/switch1.json").read_text()
    assert (
        "pod4 on 4" in cli(*command, "--sonic-ocs", "ocs").out
        and "4A-1B" in Path("ocs/switch1.json").read_text()
    )
    assert "from 0 or from 1" in cli(*command, "--uplinks", 4).refusal


def test_only_traffic_that_pays_for_the_outage_is_rewired_for(cli):
    decisions = [
        cli("steer", ring(size), "--uplinks", 8, "--no-duplex", "--json").json for size in (1, 1e9, 5e12)
    ]
    assert [answer["reconfigure"] for answer in decisions] == [False, False, True]
    assert "win the jobs" in decisions[0]["reason"]


def test_light_traffic_leaves_a_risky_port_and_changes_no_other_switch(cli):
    options = "--uplinks", 8, "--risk", write("r.csv", "id,risk\npod2/port0,0.6\n"), "--json"
    assert [change["switch"] for change in cli("steer", ring(1e9), *options).json["changes"]] == [0]
    assert not cli("steer", ring(1), *options).json["reconfigure"]


def test_the_present_comes_from_the_clock_or_the_option(cli):
    def steer(start_s, *options):
        log = "time,pod,port,event\n" + "".join(f"{start_s + 60 * i},0,1,flap\n" for i in range(3))
        return cli(
            "steer",
            write("d.csv", EVEN.replace("e12", "e11")),
            "--uplinks",
            12,
            "--history",
            write("h.csv", log),
            *options,
            "--json",
        ).json

    in_2020 = 1577872800
    old = steer(in_2020)
    assert not old["reconfigure"] and "days old" in " ".join(old["notes"])
    assert steer(in_2020, "--now", "2020-01-01 10:02:30")["reconfigure"]
    assert steer(int(time.time()) - 125)["reconfigure"]
    assert not steer(in_2020, "--now", "2019-12-31")["reconfigure"]


def test_one_flattened_line_is_a_demand(cli):
    flat = cli("steer", write("d.hist", "0 5 1 1 1 0 5 1 1 1 0 5 5 1 1 0\n"), "--uplinks", 8, "--json").json
    square = write("d.csv", "0,5,1,1\n1,0,5,1\n1,1,0,5\n5,1,1,0\n")
    assert flat == cli("steer", square, "--uplinks", 8, "--json").json


def test_a_list_with_its_unit_in_the_heading_is_planned_as_a_list(cli):
    plan = cli(
        "plan", "--steps", write("d.csv", "src,dst,size_MiB\n0,1,64\n1,2,16\n2,0,0.5\n"), "--json"
    ).json
    assert plan["time_s"] == pytest.approx(336.5e-6, rel=1e-3)


def test_letter_case_makes_no_extra_node_in_a_plan(cli):
    clean = cli("plan", "--steps", write("d.csv", LETTERED), "--json").json
    assert clean["node_names"] == ["podA", "podB", "podC", "podD"]
    assert (
        cli("plan", "--steps", write("d.csv", LETTERED.replace("podD,podA", "podD,PODA")), "--json").json
        == clean
    )


def test_a_plan_keeps_its_names_for_failures_events_and_the_next_plan(cli):
    demand = write("d.csv", "src,dst,bytes\ngpu1,gpu2,1e6\ngpu2,gpu3,1e6\ngpu3,gpu1,1e6\n")
    plan = cli("plan", "--steps", demand, "--failed-ports", "3:0", "--out", "p.json", "--json").json
    assert [plan["node_names"][node] for node, _ in plan["failed_ports"]] == ["gpu3"]
    played = cli("simulate", "p.json", "--event", "0s degrade gpu3 50%", "--json").json
    assert played["time_s"] > 1.5 * plan["time_s"]
    assert (
        "names the node 'gpu1'"
        in cli(
            "plan", "--steps", write("e.csv", "src,dst,bytes\na,b,1\nb,c,1\n"), "--holding", "p.json"
        ).refusal
    )


def test_a_step_column_gives_steps(cli):
    demand = write("d.csv", "step,src,dst,bytes\n2,1,0,7\n1,0,1,5\n")
    steps = cli("plan", "--steps", demand, "--json").json["steps"]
    assert np.array([step["transfers"] for step in steps]).tolist() == [[[0, 1, 5]], [[1, 0, 7]]]


def test_a_demand_runs_on_the_ranks_that_it_names(cli):
    lab = write("lab.csv", "src,dst,bandwidth\ngpu1,sw,8 Gb/s\ngpu2,sw,1 Gb/s\ngpu3,sw,8 Gb/s\n")

    def simulate(row, *options):
        return cli("simulate", write("d.csv", f"src,dst,size (GB)\n{row}\n"), *options, "--json")

    assert simulate("GPU1,gpu3,1", "--fabric", lab).json["time_s"] == pytest.approx(1, rel=1e-3)
    assert "names the node 'gpu4'" in simulate("gpu1,gpu4,1", "--fabric", lab).refusal
    assert "names or places" in simulate("1,2,1", "--fabric", lab).refusal
    slowed = "--fabric", "switch", "--bandwidth", "8 Gb/s", "--event", "0s degrade west 50%"
    assert simulate("east,west,1", *slowed).json["time_s"] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_form_and_order_of_a_demand_do_not_change_the_answer(cli, seed):
    rng = np.random.default_rng(seed)
    stem = ("pod", "Rack-")[seed % 2]
    pods = [f"{stem}{number}" for number in rng.choice(30, rng.integers(3, 8), replace=False)]
    sizes = {(s, t): int(rng.integers(1, 9) ** 4) * (s != t) for s in pods for t in pods}
    rows = [f"{s},{t},{size}" for (s, t), size in sizes.items()]
    listed = "\n".join(["from,to,size_GB", *rng.permutation(rows)])
    tops = rng.permutation(pods).tolist()
    lines = [";".join([s, *(str(sizes[s, t]) for t in tops)]) for s in pods]
    square = "\n".join([";".join(["GB", *map(str.upper, tops)]), *lines])
    options = "--uplinks", 6, "--risk", write("r.csv", f"id,risk\n{pods[0].lower()}/port2,1\n"), "--json"
    first, second = (cli("steer", write("d.csv", text), *options).json for text in (listed, square))
    assert first == second and set(first["pod_names"]) == set(pods)


@pytest.mark.parametrize(
    ("top", "sides", "pair"),
    [
        ("src\\dst,a,b", "ab", ("a", "b")),
        ("dst\\src,a,b", "ab", ("b", "a")),
        ("To \\ From (B),a,b", "ab", ("b", "a")),
        (",to a,to b", ("from a", "from b"), ("a", "b")),
        (",from a,from b", ("to a", "to b"), ("b", "a")),
    ],
)
def test_a_matrix_says_whether_its_rows_send(cli, top, sides, pair):
    path = write("m.csv", f"{top}\n{sides[0]},0,5e12\n{sides[1]},0,0\n")
    demand = read_demand(path)
    assert [tuple(demand.names.labels[end] for end in ends) for ends in np.argwhere(demand.series[0])] == [
        pair
    ]


@pytest.mark.parametrize("corner", ["dst", "to/from"])
def test_a_corner_that_may_name_either_side_is_refused(cli, corner):
    assert "sends or receives" in cli("steer", write("m.csv", f"{corner},a,b\na,0,1\nb,0,0\n")).refusal


def test_no_old_switch_stays_among_new_ones(cli):
    steer = ("steer", ring(5e11), "--sonic-ocs", "ocs", "--json", "--uplinks")
    assert cli(*steer, 4).json and cli(*steer, 4).json
    before = {path: path.read_text() for path in Path("ocs").iterdir()}
    assert "switch2.json" in cli(*steer, 2).refusal
    assert before == {path: path.read_text() for path in Path("ocs").iterdir()}


def test_pods_that_count_from_one_fill_their_cluster(cli):
    demand = write("d.csv", FROM_ONE.replace("pod", ""))
    cluster = "job: {model: llama-3.1-8b, parallel: {tensor: 8}}\ngpus: {count: 32}\nscale_out: {pod: 8}\n"
    found = cli("steer", demand, "--cluster", write("c.yaml", cluster), "--json").json
    assert list(map(str, found["pod_names"])) == ["1", "2", "3", "4"]
    assert "relay: 0." in " ".join(cli("steer", demand, "--uplinks", 4, "--json").json["notes"])
