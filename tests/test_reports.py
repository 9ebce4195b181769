"""Every kind of report, opened in a real browser, with hostile names in the files that it came from."""

import csv
import json
import re
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from benchmarks.browser import PROGRAMS, browser
from benchmarks.page_prices import estimated, fresh_costs, ranking
from benchmarks.pages import faults
from lightloom.cli import commands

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
    "open.yaml": f"job: {{model: {NAME}.json, batch: 16, schedule: 1f1b, interleave: 1, zero: 1}}\n"
    "gpus: {count: 16}\nscale_up: {topology: switched, size: 8}\n"
    "scale_out: {topology: clos, planes: 1, link: pluggable, pod: 16}\nruns: 2",
    "optics.csv": f"module,bias_ma,rx_power_dbm,pre_fec_ber\n{NAME},7,-3,1e-3\n{FORMULA},7,-3,1e-9\n",
    f"{NAME}.err": "gpu03:1:2 [0] transport/net_ib.cc:9 NCCL WARN NET/IB : Got completion from peer "
    "10.0.0.4<1> with error 12, opcode 0, len 0, vendor err 129 (Recv)\n",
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
    "design": ["design", "open.yaml", "--effort", 0.1, "--workers", 1],
    "triage": ["triage", "optics.csv"],
    "diagnose": ["diagnose", f"{NAME}.err"],
}
PRICES = {
    "gpus.price": 500,
    "costs.years": 3,
    "costs.interest": 0,
    "costs.electricity": 0.2,
    "costs.laser": 20,
    "scale_up.prices.optical_port": 1,
    "scale_up.prices.co-packaged": 2,
    "scale_up.prices.electrical_port": 9000,
    "scale_up.prices.copper": 4000,
    "scale_out.prices.nic": 700,
}


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


@pytest.mark.skipif(not PROGRAMS["chromium"], reason="chromedriver is not on PATH")
def test_every_report_in_a_browser(cli, tmp_path):
    """One test, since starting a browser costs more than drawing."""
    for name, arguments in REPORTS.items():
        outcome = cli(*arguments, "--report", f"{name}.html")
        assert outcome.status in (0, 1), outcome.err
    with browser("chromium") as opened:
        check_that_faults_are_seen(opened, tmp_path)
        for name in REPORTS:
            opened.open(tmp_path / f"{name}.html")
            check_page(opened, name)
            FURTHER_CHECKS.get(name, lambda _: None)(opened)
            assert not faults(opened), name


def check_that_faults_are_seen(opened, folder):
    labels = "<div class='card'><svg><rect/><text y=20>one</text><text y=22>two</text></svg></div>"
    (folder / "broken.html").write_text(f"<body style='background: white'>{labels}<script>missing()</script>")
    opened.resize(420)
    opened.open(folder / "broken.html")
    overlap, error = faults(opened)
    assert overlap == '"two" overlaps "one"' and "missing" in error


def check_page(opened, name):
    text = opened.value("document.body.textContent.slice(0, 1e5)")
    assert NAME in text or name == "checklist", name
    assert f"Lightloom {metadata.version('lightloom')}" in text and f"--report {name}.html" in text, name
    assert opened.value("document.querySelector('main').firstElementChild.matches('.answer')"), name
    assert not opened.value("document.querySelectorAll('img, header script, main script').length"), name
    buttons = set(opened.value("[...document.querySelectorAll('.modebar-btn')].map(it => it.dataset.title)"))
    assert len(buttons) <= 4 and "share" not in str(buttons).lower(), buttons


def hover(opened, selector):
    opened.point_at(f"document.querySelector('{selector}')")
    return opened.wait_for("document.querySelector('.hovertext')?.textContent")


def assert_equals_a_run(opened):
    """Returns the ranking, and the baselines that the page has chosen again."""
    shown, marked = ranking(opened), estimated(opened)
    fresh = fresh_costs(opened, yaml.safe_load(FILES["cluster.yaml"]))
    for name, usd in fresh.items():
        assert shown[name] == pytest.approx(usd, rel=0.01 if name in marked else 1e-9), name
    assert list(shown) == list(fresh)
    return list(shown), marked


def check_run(opened):
    assert re.fullmatch(r"compute: [\d.]+ [mu]?s", hover(opened, ".chart .trace .point"))
    before, marked = assert_equals_a_run(opened)
    assert not marked
    for key, value in PRICES.items():
        opened.type(f"[name='{key}']", str(value))
    after, marked = assert_equals_a_run(opened)
    assert after != before and marked == ["best static"]  # It changes from copper to optics.
    opened.type("[name='costs.years']", "0")
    assert opened.value("document.querySelector('[role=status]').textContent").startswith("Years")


def check_sweep(opened):
    """The two designs are alike, so one lies under the other."""
    text = hover(opened, ".chart .trace:last-child .point")
    assert text.startswith("Design 1: Recommended") and "tokens/s" in text and "Also here: 2" in text


def check_design(opened):
    assert re.search(r"\$[\d.e-]+ a million tokens", hover(opened, ".chart .trace .point"))
    tabled = opened.value("[...document.querySelector('tbody').rows].map(row => row.cells[5].textContent)")
    assert [f"{usd:.4g}" for usd in ranking(opened).values()] == tabled


FURTHER_CHECKS = {"run": check_run, "sweep": check_sweep, "design": check_design}


def test_a_page_records_its_inputs_and_quotes_only_our_own_files(cli, tmp_path):
    (tmp_path / "cluster.yaml").write_text(FILES["cluster.yaml"] + "\ncosts: {electricity: 0.3141}")
    assert cli("run", "cluster.yaml", "--seed", 2718).status == 0
    page = (tmp_path / "lightloom-report.html").read_text()
    assert "electricity: 0.3141" in page and re.search(r"Seed</td><td[^>]*>2718<", page)
    assert sha256(FILES[f"{NAME}.json"].encode()).hexdigest() in page and "intermediate_size" not in page


def test_a_log_that_is_read_as_a_stream_is_recorded_too(cli, tmp_path):
    cli(*REPORTS["diagnose"], "--report", "page.html")
    assert sha256(FILES[f"{NAME}.err"].encode()).hexdigest() in (tmp_path / "page.html").read_text()


def test_no_kind_of_report_or_csv_is_left_out():
    sources = [path.read_text() for path in Path(commands.__file__).parents[2].rglob("*.py")]
    assert sum(len(re.findall(r"(?<!def )write_html\(", source)) for source in sources) == len(REPORTS)
    assert sum(len(re.findall(r"csv\.(?:Dict)?[wW]riter", source)) for source in sources) == 1


def test_a_formula_stays_text_in_csv(cli, tmp_path):
    assert cli(*SWEEP, "--json", "--out", "points.csv").status == 0
    rows = list(csv.reader((tmp_path / "points.csv").read_text().splitlines()))
    assert [row[0] for row in rows[1:]] == [f"{NAME}.json", f"'{FORMULA}.json"]
