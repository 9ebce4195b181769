"""The parsers of ntc-templates, run so that one line which they do not know does not lose the rest."""

import re
from contextlib import suppress
from functools import cache
from importlib.resources import files
from io import StringIO
from typing import Any

from lightloom.formats.operator.capture import Capture

Row = dict[str, str]


@cache
def _parser(template: str) -> Any:
    import textfsm

    text = files("ntc_templates").joinpath("templates", f"{template}.textfsm").read_text("utf-8")
    return textfsm.TextFSM(StringIO(text))


def parse(template: str, text: str, capture: Capture | None = None) -> list[Row]:
    """Give `capture` where every line is a row, so that a row which is not understood is named."""
    import textfsm

    parser = _parser(template)
    parser.Reset()
    for line in text.splitlines():
        try:
            parser.ParseText(f"{line}\n", eof=False)
        except textfsm.TextFSMError:
            if capture is not None and re.match(r"[A-Za-z][\w-]*\d\S*\s", line):
                capture.skip(f"the row '{' '.join(line.split()):.80}'")
    rows = []
    with suppress(textfsm.TextFSMError):
        rows = parser.ParseText("", eof=True)
    return [dict(zip(parser.header, (str(cell).strip() for cell in row), strict=True)) for row in rows]


def table_at(heading: re.Pattern[str], text: str) -> str:
    """The tables that begin with `heading`, each up to an empty line, since other output may follow."""
    return "\n".join(text[match.start() :].partition("\n\n")[0] for match in heading.finditer(text))
