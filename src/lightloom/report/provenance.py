"""The last section of every page: the command, its inputs, the seed and the version."""

import shlex
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from lightloom.base.provenance import invocation
from lightloom.base.units import format_count, format_size
from lightloom.report.document import Block, Folded, Heading, Table

_PACKAGE = Path(__file__).parents[1]
_OPEN_FILES = 12


def provenance_blocks() -> Iterator[Block]:
    given = invocation()
    facts = [("Version", f"Lightloom {metadata.version('lightloom')}")]
    if given.arguments:
        seed = given.options.get("seed")
        facts.append(("Command", shlex.join(["lightloom", *given.arguments])))
        facts.append(("Seed", str(seed or 0) if "seed" in given.options else "none: this command takes none"))
    yield Heading("How this page was made")
    yield Table((), facts)
    if given.files:
        rows = [
            (_named(path), format_size(found.size_bytes), found.sha256) if found else (path, "", "unknown")
            for path, found in given.fingerprints()
        ]
        table = Table(["File read", "Size", "SHA-256"], rows, (1,))
        yield table if len(rows) <= _OPEN_FILES else Folded(format_count(len(rows), "file"), [table])
    options = [
        (flag, _shown(value))
        for name, flag in given.flags.items()
        if (value := given.options.get(name)) not in (None, (), [])
    ]
    if options:
        yield Folded("Every option, with the defaults", [Table((), options)])


def quoted_files() -> dict[str, str]:
    return {_named(path): text for path, text in invocation().quoted.items()}


def _named(path: str) -> str:
    return f"{Path(path).name} (bundled)" if Path(path).is_relative_to(_PACKAGE) else path


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
