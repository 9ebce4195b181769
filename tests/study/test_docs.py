import re
from pathlib import Path

import pytest
import yaml

from lightloom.formats.cluster_file import read_cluster
from lightloom.model.cluster import Gpus
from lightloom.spec.catalogue.models import MODELS
from lightloom.spec.catalogue.parts import GPUS
from lightloom.spec.catalogue.switches import SWITCHES
from lightloom.spec.job import JobSection
from lightloom.spec.tiers import ScaleOut, ScaleUp
from lightloom.study.bundled import cluster_path, example_names

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_every_key_and_name_is_documented():
    text = page("reference/cluster-keys.md") + page("reference/catalogue.md")
    sections = JobSection, Gpus, ScaleUp, ScaleOut
    keys = [key.name for section in sections for key in section.declared().values()]
    names = (*keys, *SWITCHES, *MODELS, *GPUS)
    assert [name for name in names if f"`{name}`" not in text and f"job.{name}\n" not in text] == []


def test_the_documented_and_bundled_cluster_files_load():
    sources = [*map(yaml.safe_load, blocks("cluster-file.md", "yaml")), *map(cluster_path, example_names())]
    assert len({read_cluster(source).job for source in sources}) >= 5


def test_the_guide_shows_what_the_real_files_give(cli, data, tmp_path):
    (tmp_path / "real.yaml").write_text(blocks("run.md", "yaml")[0])
    config = data / "model-configs" / "meta-llama--Meta-Llama-3.1-70B_config.json"
    (tmp_path / "Llama-3.1-70B_config.json").symlink_to(config)
    (tmp_path / "fault_trace.json").symlink_to(data / "fault-trace" / "fault_trace.json")
    printed, shown = cli("run", "real.yaml", "--no-report").out, blocks("run.md", "text")[0]

    def design_row(text):
        row = re.search(r"your design(.*)", text)[1].replace(",", "")
        return list(map(float, re.findall(r"[\d.]+", row)))

    assert design_row(printed) == pytest.approx(design_row(shown), rel=0.01)


def test_the_guard_passes_only_the_documented_controller_that_is_right(capsys):
    exec(blocks("extending.md", "python")[1], {})
    printed = capsys.readouterr().out
    reactive, right, wrong = map(float, re.findall(r"cost ([\d.]+)", printed))
    assert right < reactive == wrong and printed.endswith("passed 0 of 100\n")
