"""The manual's examples run, print what the page shows, and link to what exists.

`python` blocks and the `$` lines of `console` blocks run in order, in an empty folder. A data block is saved
under the last file name in the paragraph before it. `sh` blocks need the reader's own files or devices.
"""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"((?:^(?!```).+\n)*)\n```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def words(text):
    """Lines without the padding and rules that depend on the terminal."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip(" ─")]


def run_console(block, cli):
    for example in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        line, _, shown = example.partition("\n")
        program, *arguments = shlex.split(line, comments=True)
        assert program == "lightloom", line
        outcome = cli(*arguments)
        assert outcome.status == 0 or (outcome.status == 1 and shown), f"{line}\n{outcome.err}"
        printed = iter(words(outcome.out + outcome.err))
        for expected in words(shown):
            assert expected == "..." or expected in printed, f"{line}\nlacks: {expected}\n{outcome.out}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, cli):
    names = {"__name__": "example"}
    for paragraph, language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "console":
            run_console(block, cli)
        elif files := re.findall(rf"`([\w.-]+\.{language})`", paragraph):
            Path(files[-1]).write_text(block, encoding="utf-8")


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"


def test_the_readme_and_the_site_list_every_page():
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]}
    assert set(re.findall(r"\]\(docs/([\w/-]+\.md)\)", PAGES[0].read_text(encoding="utf-8"))) == pages
    navigation = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))["nav"]
    assert set(re.findall(r"[\w/-]+\.md", str(navigation))) == pages


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python docs/generate.py"
