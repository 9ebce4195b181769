import json
import re

import numpy as np

from lightloom.report.document import Chart, Heading, Table
from lightloom.report.html import write_html

HOSTILE = "</script><b>x</b>"


def page(tmp_path, blocks, title="Title"):
    write_html(tmp_path / "page.html", title, blocks)
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def charts_of(text):
    return json.loads(re.search(r"^const charts = (.*);$", text, re.MULTILINE)[1])


def test_users_text_stays_text(tmp_path):
    chart = Chart([{"type": "bar", "x": [HOSTILE], "y": [1], "name": HOSTILE}], {"title": {"text": HOSTILE}})
    text = page(tmp_path, [HOSTILE, Heading(HOSTILE), Table([HOSTILE], [[HOSTILE]]), chart], HOSTILE)
    assert "<b>x</b>" not in text
    assert charts_of(text)[0]["data"][0]["x"] == ["&lt;/script&gt;&lt;b&gt;x&lt;/b&gt;"]


def test_charts_take_arrays_and_gaps_and_keep_templates(tmp_path):
    trace = {"y": np.array([1.0, np.nan, np.inf]), "x0": np.int64(3), "hovertemplate": "%{y}<extra></extra>"}
    assert charts_of(page(tmp_path, [Chart([trace], {})]))[0]["data"] == [
        {"y": [1.0, None, None], "x0": 3, "hovertemplate": "%{y}<extra></extra>"}
    ]


def test_the_page_loads_nothing_and_is_small_without_charts(tmp_path):
    assert not re.search(r"<script[^>]*\bsrc=", page(tmp_path, [Chart([{"y": [1]}], {})]))
    assert len(page(tmp_path, ["Only words."])) < 10_000
