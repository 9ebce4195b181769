import pytest

from lightloom.chaos.real import run as real_run
from lightloom.devices import rollback


@pytest.fixture(autouse=True)
def own_journals(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTLOOM_STATE", str(tmp_path / "state"))


@pytest.fixture
def brisk(monkeypatch):
    """Without the pauses that suit real devices."""
    monkeypatch.setattr(real_run, "_BASELINE_S", 0.0)
    monkeypatch.setattr(rollback, "_POLL_S", 0.02)
    monkeypatch.setattr(rollback, "_REPEAT_S", 0.1)


@pytest.fixture
def switch():
    pytest.importorskip("pygnmi", reason="needs the devices extra")
    from tests.devices.gnmi_switch import Switch
    from tests.targets.small_site import SPINE_PORTS

    with Switch(SPINE_PORTS) as running:
        yield running
