"""The agents' weights: a .npz of plain arrays, with a JSON note on how they were made."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_bytes
from lightloom.base.outputs import WEIGHTS, batch, write_output
from lightloom.formats.demand import parse_array

SCHEMA = "lightloom.weights/1"
MAX_WEIGHTS_BYTES = 4 * 2**20
_NOTE = "about.json"
_LARGEST = 1e6  # a weight above this is damage


def write_weights(path: PathLike, arrays: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_NOTE), json.dumps({"schema": SCHEMA, **about}, indent=1))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.asarray(array, np.float32))
    with batch(apart=True):  # a checkpoint must outlive an interrupted command
        write_output(path, content.getvalue(), WEIGHTS)


def read_weights(path: PathLike) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays and the note."""
    content = io.BytesIO(read_bytes(path, MAX_WEIGHTS_BYTES))
    refusal = InputError(f"{path}: is not a whole {SCHEMA} file. Give one that `lightloom train` wrote.")
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WEIGHTS_BYTES:
                raise refusal
            about = json.loads(archive.read(_NOTE))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name.removesuffix(".npy"): parse_array(archive.read(name), name) for name in names}
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, EOFError, OSError):
        raise refusal from None
    sound = all((np.abs(array) < _LARGEST).all() for array in arrays.values())
    if not sound or not isinstance(about, dict) or about.get("schema") != SCHEMA:
        raise refusal
    return {name: array.astype(np.float32) for name, array in arrays.items()}, about
