import json

import numpy as np

from lightloom.formats.steering.sonic_ocs import ocs_config


def test_ports_are_simplex_and_count_from_one():
    assert ocs_config(np.array([2, -1, 1]), np.array([1, 2, 3])) == {
        "OCS_CROSS_CONNECT": {
            "1A-3B": {"a_side": "1A", "b_side": "3B"},
            "3A-2B": {"a_side": "3A", "b_side": "2B"},
        }
    }


def test_steer_exports_the_circuits_that_it_chose(cli, tmp_path):
    np.save("demand.npy", 1e11 * (1 - np.eye(6)))
    options = "steer", "demand.npy", "--policy", "static", "--sonic-ocs"
    for switch, row in enumerate(cli(*options, "ocs", "--uplinks", 5, "--json").json["circuits"]):
        table = json.loads((tmp_path / "ocs" / f"switch{switch}.json").read_text())["OCS_CROSS_CONNECT"]
        assert [int(entry["b_side"][:-1]) - 1 for entry in table.values()] == row
    assert "cannot be made a folder" in cli(*options, "demand.npy", "--uplinks", 5).refusal
    assert cli(*options, "cut", "--uplinks", 1).status == 1 and not (tmp_path / "cut").exists()
