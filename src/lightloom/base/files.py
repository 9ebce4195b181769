"""Reading users' files within a limit, and writing results without losing the old ones."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.units import format_size

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, limit_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size  # 0 for a pipe
            data = b"" if size_bytes > limit_bytes else file.read(size_bytes or limit_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({_cause(error)}). Check the path.") from None
    if max(size_bytes, len(data)) > limit_bytes:
        raise InputError(f"{path}: is over the limit of {format_size(limit_bytes)}. Give a smaller file.")
    return data


def read_text(path: PathLike, limit_bytes: int) -> str:
    try:
        return read_bytes(path, limit_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from None


def read_json(path: PathLike, limit_bytes: int) -> Any:
    text = read_text(path, limit_bytes)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}). Repair it there.") from None


def write_atomic(path: PathLike, content: str | bytes) -> None:
    """Replace `path` whole, or leave it as it was."""
    with _scratch_for(path) as (scratch, target):
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        scratch.replace(target)


def check_writable(path: PathLike) -> None:
    """Refuse now what `write_atomic` would refuse after the work."""
    with _scratch_for(path) as (scratch, _):
        scratch.touch()


@contextmanager
def _scratch_for(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".lightloom-{uuid.uuid4().hex}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: is not a regular file. Give the name of a file to write.")
        try:
            yield scratch, target
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({_cause(error)}). Choose another path.") from None


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
