import re
from pathlib import Path

import pytest

from tests.targets.small_site import script

PAGE = (Path(__file__).parents[2] / "docs" / "real-targets.md").read_text()


@pytest.mark.parametrize(
    ("name", "target", "first_step"),
    [
        ("spine.yaml", "lab", "would drop 100% of packets at spine0:eth0"),
        ("outage.yaml", "gnmi", "would disable core-1:Ethernet0"),
        ("outage.yaml", "command", "would run `./outlet core-1 off --token '{env:PDU_TOKEN}'`"),
    ],
)
def test_the_pages_files_pass_a_dry_run(cli, tmp_path, monkeypatch, name, target, first_step):
    if target == "gnmi":
        pytest.importorskip("pygnmi", reason="needs the devices extra")
    (tmp_path / name).write_text(re.search(rf"# {name}\n(.*?)```", PAGE, re.DOTALL)[1])
    (tmp_path / "cables.csv").write_text(re.search(r"```csv\n(.*?)```", PAGE, re.DOTALL)[1])
    for program in ("all-reduce", "outlet", "is-up"):
        script(tmp_path, program, "exit 1")
    for variable in ("GNMI_PASSWORD", "PDU_TOKEN"):
        monkeypatch.setenv(variable, "unused")
    verdict = cli("chaos", "run", name, "--target", target, "--dry-run", "--json").json
    assert verdict["events"][0]["text"] == first_step
