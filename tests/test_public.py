"""What `import lightloom` offers to a program, and to its type checker."""

import copy
import inspect
import json
import os
import pickle
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

import lightloom

PROGRAM = """\
import lightloom
plan: lightloom.Plan = lightloom.plan("all-reduce", size="1MiB", nodes=8)
seconds: float = lightloom.simulate(work=plan, sync="barrier").time_s
lightloom.plann  # wrong
lightloom.plan("all-reduce", nodez=3)  # wrong
lightloom.simulate(plan, ports="two")  # wrong
lightloom.reserve(64, p_laser=0.01).sparez  # wrong
lightloom.steer()  # wrong
"""


def test_a_type_checker_sees_every_name_and_rejects_mistakes(tmp_path):
    pytest.importorskip("mypy")
    names = [*dir(lightloom), "SteerEnv"]
    (tmp_path / "user.py").write_text(PROGRAM + "".join(f"reveal_type(lightloom.{name})\n" for name in names))
    # Other people's packages are skipped, since checking them would take a minute.
    line = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--no-site-packages",
        "user.py",
    ]
    environment = os.environ | {"MYPYPATH": str(Path(lightloom.__file__).parents[1])}
    said = subprocess.run(
        line, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    ).stdout
    wrong = {number for number, text in enumerate(PROGRAM.splitlines(), 1) if text.endswith("# wrong")}
    assert set(map(int, re.findall(r"user.py:(\d+): error", said))) == wrong, said
    revealed = re.findall(r'Revealed type is "(.*)"', said)
    assert len(revealed) == len(names) and "Any" not in revealed


def test_every_name_loads_and_no_other():
    assert all(getattr(lightloom, name) is not None for name in lightloom.__all__)
    assert not hasattr(lightloom, "plann")


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from lightloom.cli.app import run_cli; run_cli(['plan', '--help']); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "typer" in loaded and not {"numpy", "numba", "yaml"} & set(loaded)


def test_every_result_has_a_dictionary():
    # These return parts for a program to use, not an answer to show.
    parts = {
        "build",
        "draw_episode",
        "load_agents",
        "read_experiment",
        "read_schedule",
        "schedule_switches",
    }
    functions = {name: getattr(lightloom, name) for name in set(dir(lightloom)) - parts}
    results = {
        n: inspect.signature(f).return_annotation for n, f in functions.items() if inspect.isfunction(f)
    }
    records = {name: kind for name, kind in results.items() if hasattr(kind, "__dataclass_fields__")}
    assert len(records) > 15
    assert [name for name, kind in records.items() if not hasattr(kind, "to_dict")] == []


def test_a_routing_is_plain_json():
    found = json.loads(json.dumps(lightloom.route(1 - np.eye(3), 2 * (1 - np.eye(3))).to_dict()))
    assert found["mlu"] == pytest.approx(2) and np.shape(found["splits"]) == (3, 3, 3)


def test_a_plan_goes_to_a_worker_process_and_back():
    plan = lightloom.plan("all-reduce", size="1MiB", nodes=12)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert pool.submit(lightloom.replay, plan.schedule).result() is None
        back = pool.submit(copy.deepcopy, plan).result()
    assert back.to_dict() == plan.to_dict()
    lightloom.replay(back.schedule)


@pytest.mark.parametrize(
    "collective", ["all-reduce", "reduce-scatter", "all-gather", "all-to-all", "broadcast"]
)
def test_every_algorithm_keeps_its_chunks_through_pickling(collective):
    root = 3 if collective == "broadcast" else 0
    for name in (*lightloom.algorithm_names(collective), *lightloom.form_names(collective)):
        schedule = lightloom.build(collective, name, 16, 4096, ports=4, root=root)
        lightloom.replay(pickle.loads(pickle.dumps(schedule)))


def test_each_class_name_has_one_meaning():
    sources = (path.read_text(encoding="utf-8") for path in Path(lightloom.__file__).parent.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class ([A-Z]\w+)", text, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
