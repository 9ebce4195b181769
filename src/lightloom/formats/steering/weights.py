"""The agents' weights: a .npz of plain arrays, with a JSON note on how they were made."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.base.outputs import WEIGHTS, batch, write_output
from lightloom.formats.arrays import parse_array, read_archive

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
    repair = "Give one that `lightloom train` wrote."
    members = read_archive(path, MAX_WEIGHTS_BYTES, repair)
    refusal = InputError(f"{path}: is not a whole {SCHEMA} file. {repair}")
    try:
        about = json.loads(members.pop(_NOTE))
        arrays = {name.removesuffix(".npy"): parse_array(data, name) for name, data in members.items()}
    except (KeyError, ValueError, RecursionError):
        raise refusal from None
    sound = all((np.abs(array) < _LARGEST).all() for array in arrays.values())
    if not sound or not isinstance(about, dict) or about.get("schema") != SCHEMA:
        raise refusal
    return {name: array.astype(np.float32) for name, array in arrays.items()}, about
