import pytest

from lightloom.base.errors import InputError
from lightloom.base.files import read_text, write_atomic


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    target = tmp_path / "plan.json"
    write_atomic(target, "old")

    def full(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(target), "write_bytes", full)
    with pytest.raises(InputError, match="No space left"):
        write_atomic(target, "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("plan.json", "old")]


def test_a_file_over_the_limit_is_refused(tmp_path):
    (path := tmp_path / "large.csv").write_text("\ufeffabc", encoding="utf-8")
    assert read_text(path, 6) == "abc"
    with pytest.raises(InputError, match="limit of 5 B"):
        read_text(path, 5)
