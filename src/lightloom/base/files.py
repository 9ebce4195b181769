"""Reading users' files within a limit."""

import json
import os
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.outputs import PathLike as PathLike
from lightloom.base.outputs import note_input
from lightloom.base.provenance import invocation
from lightloom.base.units import format_size


def read_bytes(path: PathLike, limit_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size  # 0 for a pipe
            data = b"" if size_bytes > limit_bytes else file.read(size_bytes or limit_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({_cause(error)}). Check the path.") from None
    note_input(path)
    if max(size_bytes, len(data)) > limit_bytes:
        raise InputError(f"{path}: is over the limit of {format_size(limit_bytes)}. Give a smaller file.")
    invocation().note_file(path, data)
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


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
