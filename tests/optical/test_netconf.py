"""The NETCONF driver, against a real server."""

import os
import pwd
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from lightloom.base.names import Names
from lightloom.devices.change import DeviceError
from lightloom.devices.optical.site import Site
from lightloom.devices.optical.switch import PlaneChange, apply
from tests.optical.servers import PROGRAMS, Cable, netconf_server

netconf = pytest.importorskip("lightloom.devices.optical.netconf", reason="needs the devices extra")

RING, STRIDE = {1: 2, 2: 3, 3: 4, 4: 1}, {1: 3, 2: 4, 3: 1, 4: 2}
OTHERS = {7: 8}  # on ports that are not ours


@pytest.fixture(scope="module")
def server():
    if not all(Path(program).exists() for program in PROGRAMS):
        pytest.skip("needs Debian's netconfd and openssh-server")
    account = pwd.getpwuid(os.geteuid())
    if not os.access(account.pw_dir, os.W_OK) or account.pw_shell.endswith(("nologin", "false")):
        pytest.skip("the NETCONF server needs an account with a home and a login shell")
    with netconf_server() as (port, login):
        own = login | {"host_key": login["host_key"].split()[1]}
        with closing(
            netconf.NetconfSwitch(netconf.Login(address=f"127.0.0.1:{port}", size=8, **own))
        ) as direct:
            yield port, login, direct


@pytest.fixture
def direct(server):
    """A session of the test's own, which no cut touches."""
    switch = server[2]
    switch.change(switch.read(), RING | OTHERS)
    return switch


@pytest.fixture
def cable(server):
    with closing(Cable(server[0])) as cable:
        yield cable


@pytest.fixture
def file(server, cable, tmp_path):
    def write(**changes):
        content = {"driver": "netconf", "size": 8, **server[1], "switches": {"ocs0": cable.address}} | changes
        (tmp_path / "switches.yaml").write_text(yaml.safe_dump(content))
        return tmp_path / "switches.yaml"

    return write


def change(path, after, before_creating=lambda: None):
    """`before_creating` runs once, between the removal of the old circuits and the creation of the new."""
    with Site(path, Names.counted(4, "node", "test")) as site, site.journal() as journal:
        switch = site.planes[0].switch
        switch.timeout_s = 0.2  # for a rollback to wait; calls keep their usual time

        def edit(operation, pairs):
            if operation == "create":
                del switch._edit
                before_creating()
            type(switch)._edit(switch, operation, pairs)

        switch._edit = edit
        apply([PlaneChange(site.planes[0], RING, after)], journal)


def test_a_change_is_made_in_the_switchs_own_numbering(direct, file, journals):
    change(file(), STRIDE)
    stored = direct._session.get_config("running").data_ele
    pairs = {tuple(int(end.text) for end in pair) for pair in stored.iterfind(".//{*}pair")}
    assert pairs == {(1, 11), (2, 12), (3, 9), (4, 10), (7, 16)} and not journals()


def test_a_refusal_is_rolled_back(direct, file, journals):
    with pytest.raises(DeviceError, match=r"refused edit-config .* Every change was rolled back"):
        change(file(), STRIDE | {4: 8})  # Output 8 is taken.
    assert direct.read() == RING | OTHERS and not journals()


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_connection_lost_in_mid_change_is_rolled_back(direct, cable, file, journals, lost):
    def cut():
        assert direct.read() == OTHERS
        cable.breaks_at = lost

    with pytest.raises(DeviceError, match=r"edit-config failed .* Every change was rolled back"):
        change(file(), STRIDE, cut)
    assert direct.read() == RING | OTHERS and not journals()


def test_a_switch_that_stays_away_is_restored_from_the_journal(direct, cable, file, journals, cli):
    def unplug():
        cable.is_plugged = False
        cable.cut()

    with pytest.raises(DeviceError, match=r"Could not restore the circuits of ocs0 .* chaos recover"):
        change(file(), STRIDE, unplug)
    assert direct.read() == OTHERS
    cable.is_plugged = True
    with pytest.raises(ValueError, match="an earlier change was cut short"):
        change(file(), STRIDE)
    assert cli("chaos", "recover").status == 0
    assert direct.read() == RING | OTHERS and not journals()


def test_a_switch_with_another_host_key_or_size_is_not_changed(direct, server, file):
    with pytest.raises(DeviceError, match="host key is not the expected one"):
        change(file(host_key=Path(server[1]["key"] + ".pub").read_text()), STRIDE)
    with pytest.raises(DeviceError, match="which a switch of size 16 cannot"):
        change(file(size=16), STRIDE)
    assert direct.read() == RING | OTHERS
