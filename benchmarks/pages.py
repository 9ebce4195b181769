"""Open saved reports in each browser, width and colour scheme, and list what is wrong with them.

python -m benchmarks.pages PAGE.html... [--browser firefox] [--scheme dark] [--screenshots FOLDER]
"""

import argparse
import sys
from itertools import product
from pathlib import Path

from benchmarks.browser import PROGRAMS, Browser, browser

WIDTHS = (1366, 700, 420)
SCHEMES = ("light", "dark")
_FAULTS = Path(__file__).with_name("page_faults.js").read_text()


def faults(opened: Browser, *, dark: bool = False) -> list[str]:
    found = opened.value(_FAULTS)
    if opened.value("parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128") != dark:
        found.append("the colour scheme is ignored")
    found += [f"console: {line}" for line in opened.console]
    opened.console.clear()
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--browser", choices=PROGRAMS, action="append")
    parser.add_argument("--scheme", choices=SCHEMES, action="append")
    parser.add_argument("--screenshots", type=Path)
    options, views, failed = parser.parse_args(), 0, 0
    for name, scheme in product(options.browser or PROGRAMS, options.scheme or SCHEMES):
        with browser(name, dark=scheme == "dark") as opened:
            for page in options.pages:
                opened.open(page)
                opened.value("document.querySelectorAll('details').forEach(folded => folded.open = true)")
                for width in WIDTHS:
                    opened.resize(width)
                    view, found = (
                        f"{page.stem}-{name}-{scheme}-{width}",
                        faults(opened, dark=scheme == "dark"),
                    )
                    views, failed = views + 1, failed + bool(found)
                    if found:
                        print(f"{view}: {len(found)} faults: {'; '.join(found[:4])}", flush=True)
                    if options.screenshots:
                        opened.screenshot(options.screenshots / f"{view}.png")
    print(f"{views - failed} of {views} views pass")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
