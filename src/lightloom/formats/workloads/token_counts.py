"""The tokens that each rank sent to each expert, as a NumPy array or a table."""

import io
import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_bytes
from lightloom.base.units import format_size
from lightloom.formats.demand import parse_array
from lightloom.formats.tables.table import MAX_TABLE_BYTES, read_table

MAX_RANKS = 1024
MAX_VALUES = 2**26

_REQUIRED = {
    "iteration": ["step", "iter", "pass"],
    "rank": ["src", "source", "sender", "gpu"],
    "expert": ["expert id"],
    "tokens": ["count", "counts", "token count", "num tokens"],
}
_OPTIONAL = {"layer": ["layer id"], "micro-batch": ["mb"]}
_AXES = ("iteration", "layer", "rank", "micro-batch", "expert")


def read_token_counts(path: PathLike) -> Floats:
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".npz"):
        return _from_table(path)
    data = read_bytes(path, MAX_TABLE_BYTES)
    return parse_array(_counts_member(data, path) if suffix == ".npz" else data, str(path))


def tokens_between_ranks(counts: object, where: str) -> Floats:
    """`[pass, layer, sender, receiver]`, with the experts dealt to the ranks in equal runs.

    `counts` is `[iteration, layer, rank, micro-batch, expert]`, from which the micro-batch, or it and the
    layer, may be left out.
    """
    try:
        tokens = np.asarray(counts, np.float64)
    except (TypeError, ValueError):
        tokens = np.empty(0)
    if not 3 <= tokens.ndim <= 5 or not tokens.size:
        raise InputError(f"{where}: has shape {tokens.shape}. Give token counts as [{', '.join(_AXES)}].")
    tokens = np.expand_dims(tokens, {3: (1, 3), 4: (3,), 5: ()}[tokens.ndim])
    _, layers, ranks, _, experts = tokens.shape
    if not 2 <= ranks <= MAX_RANKS or experts % ranks:
        raise InputError(
            f"{where}: has {ranks} ranks and {experts} experts. Give 2 to {MAX_RANKS:,} ranks with as many "
            "experts each, listing those that got no tokens too."
        )
    if not ((tokens >= 0) & (tokens < 1e15)).all():
        raise InputError(f"{where}: has a count that is missing, negative or infinite. Give 0 or more.")
    return tokens.transpose(0, 3, 1, 2, 4).reshape(-1, layers, ranks, ranks, experts // ranks).sum(axis=-1)


def _counts_member(data: bytes, path: PathLike) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
            with archive.open(names[0] if len(names) == 1 else "counts.npy") as member:
                content = member.read(MAX_TABLE_BYTES + 1)
    except (KeyError, OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path}: is not a .npz file with an array 'counts'. Write it with numpy.savez."
        ) from None
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f"{path}: unpacks to over {format_size(MAX_TABLE_BYTES)}. Give fewer iterations.")
    return content


def _from_table(path: PathLike) -> Floats:
    """Rows may come in any order. Rows of no tokens may be left out, and repeated ones add up."""
    table = read_table(path, _REQUIRED, _OPTIONAL)
    if not len(table):
        raise InputError(f"{path}: has a header and no rows. Add the token counts.")
    columns = {
        name: table.numbers(name) if name in table else np.zeros(len(table)) for name in (*_AXES, "tokens")
    }
    for name, values in columns.items():
        whole = (values == np.floor(values)) | (name == "tokens")
        table.require(name, (values >= 0) & (values < 1e15) & whole, "Give a whole number of 0 or more.")
    # Every rank sends, but an expert may get nothing, so experts count from where the ranks do.
    first = min(columns["rank"].min(), columns["expert"].min(), 1)
    places = [
        (columns[name] - first).astype(np.int64)
        if name == "expert"
        else np.unique(columns[name], return_inverse=True)[1]
        for name in _AXES
    ]
    shape = [int(place.max()) + 1 for place in places]
    if math.prod(shape) > MAX_VALUES:
        raise InputError(f"{path}: spans over {MAX_VALUES:,} counts. Give fewer iterations.")
    counts = np.zeros(shape)
    np.add.at(counts, tuple(places), columns["tokens"])
    return counts
