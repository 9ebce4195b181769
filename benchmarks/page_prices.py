"""Type random prices into the page of `run`, and compare its costs with those of a fresh run."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import lightloom
from benchmarks.browser import Browser, browser
from lightloom.cli.app import run_cli
from lightloom.report.study.verdict import FABRICS
from lightloom.study.bundled import cluster_path

DRAWS, SPREAD = 3, 4  # Each price is drawn between a quarter of its own and four times.


def ranking(opened: Browser) -> dict[str, float]:
    rows = "[...document.querySelectorAll('.calculator tbody tr')]"
    return dict(opened.value(f"{rows}.map(row => [row.cells[0].textContent, Number(row.dataset.usd)])"))


def estimated(opened: Browser) -> list[str]:
    marked = "[...document.querySelectorAll('.calculator tr')].filter(row => row.textContent.includes('≈'))"
    return opened.value(f"{marked}.map(row => row.cells[0].textContent)")


def fresh_costs(opened: Browser, cluster: dict[str, Any]) -> dict[str, float]:
    """Cheapest first, from a run with the keys that the page gives for its prices."""
    changes = yaml.safe_load(opened.value("document.querySelector('.calculator pre').textContent"))
    fabrics = lightloom.run(_overlaid(cluster, changes or {})).fabrics
    costs = {FABRICS[name]: fabric.usd_per_million_tokens() for name, fabric in fabrics.items()}
    return dict(sorted(costs.items(), key=lambda item: item[1]))


def _overlaid(file: dict[str, Any], changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    return file | {key: _overlaid(file.get(key, {}), value) for key, value in changes.items()}


def main(examples: list[str]) -> None:
    rng = np.random.default_rng(0)
    with browser("chromium") as opened, tempfile.TemporaryDirectory() as folder:
        for example in examples:
            page, cluster = Path(folder, f"{example}.html"), yaml.safe_load(cluster_path(example).read_text())
            with contextlib.redirect_stdout(io.StringIO()):
                run_cli(["run", example, "--report", str(page)])
            opened.open(page)
            prices = opened.value("fields.map(field => [field.name, field.valueAsNumber])")
            for _ in range(DRAWS):
                for name, usd in prices:
                    if "price" in name or name in ("costs.electricity", "costs.space", "costs.years"):
                        value = usd * SPREAD ** rng.uniform(-1, 1)
                        opened.value(f"(form.elements['{name}'].value = {value:.4g}, update())")
                shown, fresh, marked = ranking(opened), fresh_costs(opened, cluster), estimated(opened)
                errors = (f"{n}{' ≈' * (n in marked)} {shown[n] / usd - 1:+z.3%}" for n, usd in fresh.items())
                order = "same" if list(shown) == list(fresh) else "other"
                print(f"{example}: {order} ranking; {', '.join(errors)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["llama-70b", "mixtral", "superpod", "two-sites"])
