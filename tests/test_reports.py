"""Every kind of report, opened in a real browser, with hostile names in the files that it came from."""

import csv
import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import pytest

from lightloom.cli import commands

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
NAME, FORMULA = "<script><img src=x>", "=1+1"
MODEL = {
    "hidden_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "intermediate_size": 2048,
    "vocab_size": 999,
}
FILES = {
    f"{NAME}.json": json.dumps(MODEL),
    f"{FORMULA}.json": json.dumps(MODEL),
    "cluster.yaml": f"job: {{model: {NAME}.json, parallel: {{tensor: 4}}}}\ngpus: {{count: 16}}\n"
    "scale_up: {size: 4, ports: 2, switch: plzt}\nruns: 2",
    f"{NAME}.csv": f"src,dst\n{NAME},{FORMULA}\n",
    "steps.json": json.dumps(
        {"schema": "collective_pattern/v1", "collective": NAME, "n": 2, "steps": [{"demand": [[0, 1, 8]]}]}
    ),
    f"{NAME}.log": "# all_reduce_perf\n# Rank 0 on a\n# Rank 1 on a\n"
    + "".join(
        f"{10**k} 1 float sum -1" + f" {(us := 9 + 10**k / 1e5)}{f' {10**k / us / 1e3:.2f}' * 2} 0" * 2 + "\n"
        for k in range(3, 10)
    ),
    f"{NAME}.yaml": "faults: [{kind: pulled-port, select: [leaf0, spine0], at: 5 s, for: 5 s}]",
}
SWEEP = ["sweep", "cluster.yaml", "--vary", f"job.model={NAME}.json,{FORMULA}.json", "--workers", 1]
REPORTS = {
    "run": ["run", "cluster.yaml"],
    "sweep": SWEEP,
    "plan": ["plan", "--steps", "steps.json"],
    "simulate": ["simulate", "all-gather", "--size", "1MiB", "--fabric", f"{NAME}.csv", "--ranks", "*"],
    "calibrate": ["calibrate", f"{NAME}.log"],
    "experiment": ["chaos", "run", f"{NAME}.yaml"],
    "checklist": ["chaos", "checklist", "--hosts", 8],
}
# One browser opens them all as frames, as starting it costs more than drawing.
VIEWER = """<!doctype html><link rel="icon" href="data:,"><pre></pre>%s<script>
const look = page => ({
  charts: [...page.querySelectorAll(".chart")].map(chart =>
    chart.querySelectorAll(".trace path, .trace .point, .hm image, .shapelayer path").length),
  injected: page.querySelectorAll("img, header script, main script").length,
  buttons: [...new Set([...page.querySelectorAll(".modebar-btn")].map(button => button.dataset.title))],
  text: page.body.innerText,
});
const pages = () => [...document.querySelectorAll("iframe")].map(f => [f.name, look(f.contentDocument)]);
onload = () => setTimeout(() =>
  document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(pages())), 1000);
</script>"""


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


def browse(folder, names):
    """What each page shows, and every line of the console."""
    frames = "".join(f'<iframe name="{name}" src="{name}.html" width="1200"></iframe>' for name in names)
    (folder / "viewer.html").write_text(VIEWER % frames)
    options = [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=5000", "--dump-dom"]
    done = subprocess.run(
        [CHROMIUM, *FLAGS, *options, (folder / "viewer.html").as_uri()],
        capture_output=True, text=True, timeout=300, check=True,
    )  # fmt: skip
    pages = json.loads(unescape(re.search(r"<pre>(.*)</pre>", done.stdout, re.DOTALL)[1]))
    return pages, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_every_report_draws_offline_and_keeps_names_as_text(cli, tmp_path):
    for name, arguments in REPORTS.items():
        outcome = cli(*arguments, "--report", f"{name}.html")
        assert outcome.status in (0, 1), outcome.err
    (tmp_path / "broken.html").write_text("<body><script>missing()</script>")

    pages, console = browse(tmp_path, [*REPORTS, "broken"])

    assert len(console) == 1 and "broken.html" in console[0], console  # so errors are heard
    for name in REPORTS:
        page = pages[name]
        assert page["charts"] and all(page["charts"]), (name, page["charts"])
        assert not page["injected"], name
        assert len(page["buttons"]) == 4 and "share" not in str(page["buttons"]).lower(), page["buttons"]
        assert NAME in page["text"] or name == "checklist", name


def test_no_kind_of_report_or_csv_is_left_out():
    sources = [path.read_text() for path in Path(commands.__file__).parents[2].rglob("*.py")]
    assert sum(len(re.findall(r"(?<!def )write_html\(", source)) for source in sources) == len(REPORTS)
    assert sum(len(re.findall(r"csv\.(?:Dict)?[wW]riter", source)) for source in sources) == 1


def test_a_formula_stays_text_in_csv(cli, tmp_path):
    assert cli(*SWEEP, "--json", "--out", "points.csv").status == 0
    rows = list(csv.reader((tmp_path / "points.csv").read_text().splitlines()))
    assert [row[0] for row in rows[1:]] == [f"{NAME}.json", f"'{FORMULA}.json"]
