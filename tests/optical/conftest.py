import pytest

from lightloom.devices import rollback


@pytest.fixture(autouse=True)
def journals(tmp_path, monkeypatch):
    """Lists the journals that are left. Rollbacks skip the pauses that suit real devices."""
    monkeypatch.setenv("LIGHTLOOM_STATE", str(tmp_path / "state"))
    monkeypatch.setattr(rollback, "_POLL_S", 0.05)
    monkeypatch.setattr(rollback, "_REPEAT_S", 0.1)
    return lambda: list((tmp_path / "state").glob("journals/*"))
