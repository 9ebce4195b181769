"""A series of demand matrices, oldest first."""

import math
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_bytes, read_text
from lightloom.formats.demand import parse_array
from lightloom.formats.tables.table import MAX_TABLE_BYTES, parse_matrix


def read_traffic(path: PathLike) -> Floats:
    """`[interval, sender, receiver]`, from a .npy file or from text with one flattened matrix a line."""
    if Path(path).suffix.lower() == ".npy":
        values = parse_array(read_bytes(path, MAX_TABLE_BYTES), str(path))
    else:
        values = parse_matrix(read_text(path, MAX_TABLE_BYTES), str(path)).values
    return checked_traffic(values, str(path))


def checked_traffic(values: Floats, where: str) -> Floats:
    if values.ndim == 2:
        pods = math.isqrt(values.shape[1])
        if values.shape[1] - pods**2 in (0, 1):  # one more column is the time
            values = values[:, values.shape[1] - pods**2 :].reshape(len(values), pods, pods)
    if values.ndim != 3 or not len(values) or not 2 <= values.shape[1] == values.shape[2]:
        raise InputError(
            f"{where}: has shape {values.shape}. Give n x n numbers a line, or an array [interval, n, n]."
        )
    values = np.where(np.eye(values.shape[1], dtype=bool), 0.0, values)
    bad = np.argwhere(~(np.isfinite(values) & (values >= 0)))
    if len(bad):
        index, src, dst = bad[0]
        raise InputError(
            f"{where}: in matrix {index + 1}, the demand from {src} to {dst} "
            f"is {values[index, src, dst]}. Give 0 or more."
        )
    return values
