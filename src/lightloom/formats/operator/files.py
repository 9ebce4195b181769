"""Files and folders of mixed dumps: find each one's format, read it, and say which were not understood."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.outputs import note_input
from lightloom.base.progress import progress
from lightloom.base.units import format_size
from lightloom.formats.operator import cabling
from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.commands.infiniband import DATABASE
from lightloom.formats.operator.merge import merge
from lightloom.formats.operator.origin import Origin, origin_of
from lightloom.formats.operator.telemetry import OPTIONAL, REQUIRED, is_telemetry_table, read_telemetry_table
from lightloom.formats.operator.thinning import Thinner
from lightloom.formats.operator.transcript import read_dump
from lightloom.formats.tables.codes import read_blocks
from lightloom.model.cabling import Cabling
from lightloom.model.fleet.telemetry import Fleet

MAX_DUMP_BYTES = 256 * 2**20
MAX_TABLE_BYTES = 16 * 2**30
_HEAD_BYTES = 2**16
_PACKING = 5  # A packed table is about this many times smaller.
_TITLE_LINES = 20
_HEADINGS = re.compile(r"^[^\s:{][^\n:{]*[,;|\t][^\n:]+$", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def read_fleet(paths: Sequence[PathLike], root: Path | None = None) -> Fleet:
    """Files may cover other modules, other times or other channels, and may overlap.

    Paths below `root` name hosts and ports. It defaults to the folder that holds them all.
    """
    captures, understood, skipped = _read_all(paths, root)
    undated = [path for path, capture in zip(understood, captures, strict=True) if not capture.dated]
    if undated and any(c.dated and (c.events or c.all_rows()) for c in captures):
        captures = [capture for capture in captures if capture.dated]
        understood = {path: name for path, name in understood.items() if path not in undated}
        skipped |= dict.fromkeys(
            undated, "counts time from an origin of its own, unlike the others. Give dates."
        )
    fleet = merge(captures, strict=len(understood) == 1)
    records = (fleet.telemetry, fleet.counters)
    if sum(capture.is_timed_by_file for capture in captures) > 1 and any(
        len(r.time_s) > len(r.ids) for r in records
    ):
        note = "Some dumps have no date in their text or path, so their files' modification times are used."
        fleet = replace(fleet, notes=[*fleet.notes, note])
    parts = [
        f"{path}: {part}" for path, own in zip(understood, captures, strict=True) for part in own.skipped
    ]
    return replace(fleet, understood=understood, skipped=skipped, skipped_parts=parts)


def read_cabling(paths: PathLike | Sequence[PathLike]) -> Cabling:
    """From LLDP dumps, cabling CSVs and config_db.json files. `lower` is the end nearer the hosts."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    captures, _, skipped = _read_all(paths)
    found = merge(captures).cabling
    for path, why in skipped.items():
        raise InputError(f"{path}: {why}")
    if found is None:
        raise InputError(
            f"{paths[0]}: holds no cables. Give LLDP output, or a CSV of device,port,peer,peer port."
        )
    return found


def _read_all(
    paths: Sequence[PathLike], root: Path | None = None
) -> tuple[list[Capture], dict[str, str], dict[str, str]]:
    root = root or common_folder(paths)
    captures, understood, skipped = [], {}, {}
    files = list_files(paths)
    thinner = Thinner(sum(path.stat().st_size * (_PACKING if path.suffix == ".gz" else 1) for path in files))
    for path in progress(files, "Reading telemetry"):
        note_input(path)
        try:
            capture, understood[str(path)] = read_file(path, root, thinner)
            captures.append(capture)
        except InputError as error:
            skipped[str(path)] = without_path(error, path)
    if not captures:
        name, why = next(iter(skipped.items()), (paths[0], "holds no files. Give a folder of dumps."))
        others = f" None of the {len(skipped) - 1} other files was understood." if len(skipped) > 1 else ""
        raise InputError(f"{name}{',' if why.startswith('line') else ':'} {why}{others}")
    thinner.finish(max(captures, key=lambda capture: capture.dated))
    return captures, understood, skipped


def without_path(error: InputError, path: Path) -> str:
    return str(error).removeprefix(str(path)).lstrip(":, ")


def common_folder(paths: Sequence[PathLike]) -> Path:
    """Hosts and ports are named by what lies below it."""
    folders = [path if path.is_dir() else path.parent for path in map(absolute, paths)]
    return Path(os.path.commonpath(folders))


def list_files(paths: Sequence[PathLike]) -> list[Path]:
    """Hidden files and folders are left out, and so are those still being written under a .tmp name."""
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: cannot be read (No such file or directory). Check the path.")
        files += sorted(_below(path)) if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def read_file(path: Path, root: Path, thinner: Thinner | None = None) -> tuple[Capture, str]:
    """What a file says, and the name of its format."""
    try:
        status = path.stat()
        origin = origin_of(absolute(path), root, status.st_mtime)
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            capture, formats = _read(file, str(path), status.st_size, origin, thinner)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error}).") from None
    capture.is_timed_by_file = origin.time_s == status.st_mtime and capture.has_sample_at(origin.time_s)
    return capture, formats


def _read(
    file: BufferedIOBase, where: str, size_bytes: int, origin: Origin, thinner: Thinner | None
) -> tuple[Capture, str]:
    head = file.read(_HEAD_BYTES)
    head += file.readline(_HEAD_BYTES)
    opening, capture = _text(head), Capture()
    if "\0" in opening.strip("\0")[:100]:
        raise InputError(f"{where}: is not UTF-8 text. Save it as UTF-8, or unpack it.")
    is_csv = where.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    top = "\n".join(opening.lstrip().split("\n", _TITLE_LINES)[:_TITLE_LINES])
    is_table = is_csv or bool(_HEADINGS.search(top))  # looking for a header is slow, and most files have none
    is_table = is_table and not DATABASE.search(opening)
    is_telemetry = is_table and is_telemetry_table(top, where)
    is_cabling = is_table and not is_telemetry and cabling.is_cable_table(top, where)
    if is_telemetry or (is_csv and is_table and not is_cabling):
        _refuse_over(where, size_bytes, MAX_TABLE_BYTES)
        blocks = read_blocks(head, file, where, REQUIRED, OPTIONAL, MAX_TABLE_BYTES)
        read_telemetry_table(blocks, origin.time_s, capture, thinner, head.count(b"\n") / max(len(head), 1))
        return capture, "CSV"
    _refuse_over(where, size_bytes, MAX_DUMP_BYTES)
    content = head + (file.read(MAX_DUMP_BYTES) if len(head) >= _HEAD_BYTES else b"")
    _refuse_over(where, len(content), MAX_DUMP_BYTES)
    text = _text(content)
    if is_cabling:
        cabling.read_cable_table(text, where, capture)
        return capture, "cabling CSV"
    formats = read_dump(text, origin, capture)
    if not formats:
        why = next(iter(capture.skipped), "is empty" if not text.strip() else "holds only prompts")
        raise InputError(f"{where}: {why.removeprefix('line 1: ')}.")
    return capture, " and ".join(formats)


def _text(content: bytes) -> str:
    """Logs hold stray bytes, and terminals leave colour codes."""
    text = COLOUR.sub("", content.decode("utf-8-sig", "replace"))
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return "\n".join(line.rstrip(" ") for line in text.split("\n"))


def _refuse_over(where: str, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(f"{where}: is over the limit of {format_size(limit_bytes)}. Split it.")


def absolute(path: PathLike) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (
            Path(parent, name) for name in names if not name.startswith(".") and not name.endswith(".tmp")
        )
        yield from (path for path in paths if path.is_file())
