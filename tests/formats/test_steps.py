import json

import numpy as np
import pytest

from lightloom.base.errors import InputError
from lightloom.formats.steps import read_schedule

PATTERN = {
    "schema": "collective_pattern/v1",
    "n": 3,
    "steps": [
        {"id": 2, "chunksize": 5, "demand": [[2, 0, 5], [2, 0, 5], [1, 1, 9]]},
        {"id": 1, "chunksize": 8, "demand": [[0, 1, 8], [1, 2, 8], [2, 0, 8]]},
        {"id": 3, "chunksize": 8, "demand": []},
    ],
}


@pytest.fixture
def saved(tmp_path):
    def saved(document):
        (tmp_path / "steps.json").write_text(json.dumps(document))
        return tmp_path / "steps.json"

    return saved


def shape(schedule):
    return [[column.tolist() for column in step.transfers()] for step in schedule.steps]


def test_a_pattern_runs_in_the_order_of_its_ids(saved):
    schedule = read_schedule(saved(PATTERN))
    assert shape(schedule) == [[[0, 1, 2], [1, 2, 0], [8, 8, 8]], [[2], [0], [10]]]
    assert (schedule.collective, schedule.size_bytes, schedule.steps[0].period) == ("custom", 18, 1)


@pytest.mark.parametrize("nodes", [3.0, "3"])
def test_the_node_count_may_be_written_as_other_tools_write_it(saved, nodes):
    assert read_schedule(saved(PATTERN | {"n": nodes})).nodes == 3


def test_a_pattern_may_name_its_unit(saved):
    assert read_schedule(saved(PATTERN | {"units": "KiB"})).size_bytes == 18 * 1024


def test_a_plan_keeps_its_collective_and_can_be_resized(saved):
    plan = {"schema": "lightloom.plan/1", "collective": "broadcast", "algorithm": "ring", "nodes": 2}
    path = saved(plan | {"size_bytes": 64.0, "steps": [{"transfers": [[0, 1, 64.0]]}]})
    schedule = read_schedule(path, size_bytes=16)
    assert (schedule.collective, schedule.algorithm, shape(schedule)) == (
        "broadcast",
        "ring",
        [[[0], [1], [16]]],
    )


def test_a_demand_matrix_is_one_step_without_its_diagonal(tmp_path):
    np.save(tmp_path / "demand.npy", [[7, 3], [0, 7]])
    (tmp_path / "demand.csv").write_text("7,3\n0,7\n")
    for name in ("demand.npy", "demand.csv"):
        assert shape(read_schedule(tmp_path / name)) == [[[0], [1], [3]]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": "collective_pattern/v2"}, "has the schema"),
        ({"n": 10**9}, "from 1 to 4,096"),
        ({"n": 2}, "Give nodes from 0 to 1"),
        ({"steps": 3}, "no list of steps"),
        ({"steps": [{"id": 0}]}, r"steps\[0\].demand: is not a list"),
        ({"steps": [{"demand": [[0, 1]]}]}, "three numbers"),
        ({"steps": [{"demand": [[0, 1, {}]]}]}, "three numbers"),
        ({"steps": [{"demand": [[0, 1.5, 1]]}]}, "Give nodes"),
        ({"steps": [{"demand": [[0, 1, -1]]}]}, "Give a size"),
        ({"steps": [{"demand": [[0, 1, None]]}]}, "Give a size"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(saved, change, message):
    with pytest.raises(InputError, match=message):
        read_schedule(saved(PATTERN | change))


def test_options_may_not_contradict_the_file(saved):
    with pytest.raises(InputError, match="has 3 nodes, not 4"):
        read_schedule(saved(PATTERN), nodes=4)
    with pytest.raises(InputError, match="Leave out --size"):
        read_schedule(saved(PATTERN), size_bytes=100)
