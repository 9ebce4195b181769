import pytest
import yaml

from lightloom.base.names import Names
from lightloom.devices.optical.site import Site
from lightloom.runtime.controller import Controller, Meeting
from tests.optical.servers import sonic_switch

pytest.importorskip("pygnmi", reason="needs the devices extra")


def test_the_next_job_restores_what_a_killed_one_left(tmp_path, journals):
    path, nodes = tmp_path / "switches.yaml", Names.counted(3, "node", "test")
    with sonic_switch({1: 2}) as switch:
        path.write_text(
            yaml.safe_dump({"driver": "sonic", "plaintext": True, "switches": {0: switch.address}})
        )
        with Site(path, nodes) as site, site.journal() as journal:
            site.planes[0].switch.timeout_s = 1.0
            Controller(site.planes, journal).hold(Meeting({0: [2, 0, 1]}, [0]))  # and is never closed
        assert switch.circuits == {1: 3, 2: 1, 3: 2} and journals()
        with Site(path, nodes) as site, site.journal() as journal:
            Controller(site.planes, journal).close()
        assert switch.circuits == {1: 2} and not journals()
