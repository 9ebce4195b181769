"""Blocks and JSON on standard output."""

import json
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from lightloom.base.errors import printable
from lightloom.report.document import Answer, Block, Heading, Table


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_blocks(blocks: Iterable[Block]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 160
    for block in blocks:
        if isinstance(block, str):
            console.print(_text(block), soft_wrap=True)
        elif isinstance(block, Heading | Answer):
            console.print(_text(block.text), style="bold", soft_wrap=True)
        elif isinstance(block, Table):
            console.print(_table(block))


def _table(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    for column, name in enumerate(table.header):
        shown.add_column(_text(name), justify="right" if column in table.numeric else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*map(_text, row))
    return shown


def _text(text: str) -> Text:
    """Users' text, with nothing that a terminal would act on."""
    return Text("\n".join(map(printable, text.split("\n"))))
