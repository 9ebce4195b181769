import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import read_cluster
from lightloom.spec.roce import PROFILES
from lightloom.spec.schema import cluster_schema
from lightloom.study.bundled import cluster_path, example_names

DOCS = Path(__file__).parents[2] / "docs"
SCHEMA = cluster_schema()
VALIDATOR = Draft202012Validator(SCHEMA)
LEAST = {"job": {"model": "llama-3.1-8b", "parallel": {"tensor": 2}}, "gpus": {"count": 64}}


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "cluster.schema.json").read_text(encoding="utf-8"))
    assert published == SCHEMA, "Run: python -m lightloom.spec.schema > docs/cluster.schema.json"
    Draft202012Validator.check_schema(published)


def test_every_key_is_described():
    sections = (SCHEMA, *SCHEMA["$defs"].values())
    keys = [item for section in sections for item in section["properties"].items()]
    assert len(keys) > 150
    assert [name for name, key in keys if not key.get("description", "").endswith(".")] == []


def test_the_examples_fit_the_schema():
    texts = [cluster_path(name).read_text(encoding="utf-8") for name in example_names()]
    for page in DOCS.rglob("*.md"):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    files = [file for file in map(yaml.safe_load, texts) if isinstance(file, dict) and "gpus" in file]
    assert len(files) > len(example_names())
    for file in (*files, *(LEAST | {"roce": settings} for settings in PROFILES.values())):
        VALIDATOR.validate(LEAST | file)


@pytest.mark.parametrize(
    "change",
    [
        {"gpus": {"count": 0}},
        {"gpus": {"kind": "h100"}},
        {"scale_out": {"swich": "mems"}},
        {"scale_out": {"switch": "memz"}},
        {"scale_up": {"bandwidth": 400}},
        {"faults": {"mtbf": {"servers": "1 day"}}},
        {"roce": {"watchdog": {"detect": "200"}}},
        {"roce": {"watchdog.action": "explode"}},
    ],
)
def test_the_schema_and_the_reader_refuse_the_same_mistakes(change):
    assert not VALIDATOR.is_valid(LEAST | change)
    with pytest.raises(InputError):
        read_cluster(LEAST | change)


def test_pydantic_loads_only_when_a_file_is_read():
    code = (
        "import sys, lightloom.chaos.experiment_file, lightloom.spec.targets, lightloom.spec.roce as roce;"
        "roce.profile('tuned'); print('pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
