import json
from pathlib import Path

import numpy as np
import pytest

from lightloom.collectives.library import build
from lightloom.collectives.replay import replay
from lightloom.formats.steps import read_schedule


def test_a_named_algorithm_is_written(cli):
    result = cli("export", "AllReduce", "--algorithm", "swing", "--nodes", 6, "--out", "a.xml", "--json").json
    assert (result["algorithm"], result["steps"], result["in_place"]) == ("swing", 6, True)
    replay(read_schedule("a.xml", size_bytes=600))


@pytest.mark.parametrize("collective", ["all-reduce", "all-to-all"])
def test_a_plan_gives_the_algorithm_that_the_planner_chose(cli, collective):
    schedule = build(collective, "mixed-radix:2x3", 6, 600)
    steps = [{"transfers": np.transpose(step.transfers()).tolist()} for step in schedule.steps]
    plan = {"schema": "lightloom.plan/1", "collective": collective, "algorithm": schedule.algorithm}
    Path("plan.json").write_text(json.dumps(plan | {"nodes": 6, "size_bytes": 600.0, "steps": steps}))
    assert f"{collective} by mixed-radix:2x3 on 6 GPUs" in cli("export", "plan.json", "--out", "a.xml").out
    assert [step.dst.tolist() for step in read_schedule("a.xml", size_bytes=64).steps][:2] == [[1], [2, 4]]


@pytest.mark.parametrize("options", [("--fabric", "mesh:2x3"), ("--nodes", 7, "--failed-nodes", 2)])
def test_a_plan_is_written_for_calls_of_about_its_size(cli, options):
    cli("plan", "all-gather", "--size", "6MiB", *options, "--out", "plan.json")
    result = cli("export", "plan.json", "--out", "a.xml", "--json").json
    assert (result["nodes"], result["min_bytes"], result["max_bytes"]) == (6, 4448732, 8897462)
    assert 'minBytes="4448732" maxBytes="8897462"' in Path("a.xml").read_text()
    replay(read_schedule("a.xml", size_bytes=6 * 2**20))


@pytest.mark.parametrize(
    ("arguments", "repair"),
    [
        (["all-reduce", "--nodes", 8], "Give --algorithm"),
        (["all-reduce", "--algorithm", "ring"], "Give --nodes"),
        (["all-redce", "--algorithm", "ring", "--nodes", 8], "Did you mean 'all-reduce'"),
        (["all-reduce", "--algorithm", "ring", "--nodes", 2000], "limit of 1,024 ranks"),
        (["send-receive", "--nodes", 8], "stops every job"),
        (["all-to-all", "--algorithm", "direct", "--nodes", 34, "--runtime", "rccl"], "rccl allows 64"),
        (
            ["all-reduce", "--algorithm", "ring", "--nodes", 8, "--min-size", "2M", "--max-size", "1M"],
            "no call",
        ),
        (["absent.json"], "cannot be read"),
    ],
)
def test_a_refusal_writes_nothing(cli, arguments, repair):
    assert repair in cli("export", *arguments, "--out", "a.xml").refusal
    assert not Path("a.xml").exists()
