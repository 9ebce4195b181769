import json
from pathlib import Path

import pytest

from lightloom.collectives.replay import replay
from lightloom.formats.steps import read_schedule


def test_a_named_algorithm_is_written(cli):
    result = cli("export", "AllReduce", "--algorithm", "swing", "--nodes", 6, "--out", "a.xml", "--json").json
    assert (result["algorithm"], result["steps"], result["in_place"]) == ("swing", 6, True)
    replay(read_schedule("a.xml", size_bytes=600))


def test_a_plan_gives_its_algorithm(cli):
    steps = [
        {"transfers": [[u, (u + k) % 4, 16.0] for u in range(4) for k in group]} for group in ([2], [1, 3])
    ]
    plan = {"schema": "lightloom.plan/1", "collective": "all-to-all", "algorithm": "grouped", "nodes": 4}
    Path("plan.json").write_text(json.dumps(plan | {"size_bytes": 64.0, "steps": steps}))
    assert "all-to-all by grouped on 4 GPUs" in cli("export", "plan.json", "--out", "a.xml").out
    assert [step.dst.tolist() for step in read_schedule("a.xml", size_bytes=64).steps] == [[2], [1, 3]]


@pytest.mark.parametrize(
    ("arguments", "repair"),
    [
        (["all-reduce", "--nodes", 8], "Give --algorithm"),
        (["all-reduce", "--algorithm", "ring"], "Give --nodes"),
        (["all-redce", "--algorithm", "ring", "--nodes", 8], "Did you mean 'all-reduce'"),
        (["all-reduce", "--algorithm", "ring", "--nodes", 2000], "limit of 1,024 ranks"),
        (["absent.json"], "cannot be read"),
    ],
)
def test_a_refusal_writes_nothing(cli, arguments, repair):
    assert repair in cli("export", *arguments, "--out", "a.xml").refusal
    assert not Path("a.xml").exists()
