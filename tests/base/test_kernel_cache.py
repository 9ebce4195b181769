"""Kernels in a cache of their own. Each load is a fresh import, so it has only the disk to go by."""

import importlib
import sys

import numba
import pytest

CALLEE = """
from lightloom.base.kernel import lean_kernel
@lean_kernel
def double(x):
    return {factor} * x
"""
CALLER = """
from lightloom.base.kernel import entry_kernel
from toy_callee import double
from toy_constants import STEP
@entry_kernel
def toy(x):
    return double(x) + STEP
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTLOOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(place="here", factor=2, step=1):
        sources = {
            "toy_callee": CALLEE.format(factor=factor),
            "toy_caller": CALLER,
            "toy_constants": f"STEP = {step}",
        }
        (tmp_path / place).mkdir(exist_ok=True)
        for name, source in sources.items():
            (tmp_path / place / f"{name}.py").write_text(source)
            sys.modules.pop(name, None)
        monkeypatch.syspath_prepend(tmp_path / place)
        toy = importlib.import_module("toy_caller").toy
        assert toy(10) == 10 * factor + step
        return "loaded" if toy.stats.cache_hits else "compiled"

    return load


def test_an_entry_serves_the_same_sources_at_any_path_and_no_others(load):
    assert [load(), load(), load("elsewhere")] == ["compiled", "loaded", "loaded"]
    assert [load(factor=3), load(step=5), load()] == ["compiled", "compiled", "loaded"]


def test_damaged_entries_are_compiled_again(load, tmp_path):
    load()
    for pattern, damage in [
        ("*.nbi", lambda data: b""),
        ("*.nbc", lambda data: data[: len(data) // 2]),
        ("*.nbc", lambda data: data[:300] + bytes(200) + data[500:]),
    ]:
        for path in (tmp_path / "cache").rglob(pattern):
            path.write_bytes(damage(path.read_bytes()))
        assert [load(), load()] == ["compiled", "loaded"]


def test_kernels_run_where_the_cache_cannot_be_written(load, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert [load(), load()] == ["compiled", "compiled"]


def test_kernels_run_when_the_disk_fills(load, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("lightloom.base.kernel.Locator.ensure_cache_path", full)
    assert load() == "compiled"


def test_kernels_run_if_numba_changes_its_private_parts(load, monkeypatch):
    cache = numba.core.caching.Cache
    renamed = cache._load_overload
    monkeypatch.setattr(cache, "load_overload", renamed)
    monkeypatch.delattr(cache, "_load_overload")
    assert [load(), load()] == ["compiled", "loaded"]
    monkeypatch.setattr(cache, "_load_overload", lambda self: None, raising=False)
    assert load() == "loaded"
    monkeypatch.delattr("lightloom.base.kernel.Locator.get_source_stamp")
    assert load() == "compiled"


def test_a_callee_is_compiled_for_python_only_once_python_calls_it(load):
    load()
    double = sys.modules["toy_callee"].double
    assert not double.signatures
    assert double(4) == 8


def test_callees_compile_as_usual_if_numba_changes_its_compiler(load, monkeypatch):
    monkeypatch.setattr("lightloom.base.callees._entry_point", lambda: None)
    assert load() == "compiled"
    assert sys.modules["toy_callee"].double.signatures
