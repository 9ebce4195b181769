"""The tokens that each rank sent to each expert, as a NumPy array or a table."""

import math
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.arrays import parse_array, read_archive, read_array
from lightloom.formats.tables.table import MAX_TABLE_BYTES, InputTable, read_table

MAX_RANKS = 1024
MAX_VALUES = 2**26

_REQUIRED = {
    "iteration": ["step", "iter", "pass"],
    "rank": ["src", "source", "sender", "gpu"],
    "expert": ["expert id"],
    "tokens": ["count", "counts", "token count", "num tokens"],
}
_OPTIONAL = {"layer": ["layer id", "layer idx", "layer index"], "micro-batch": ["mb"]}
_AXES = ("iteration", "layer", "rank", "micro-batch", "expert")


def read_token_counts(path: PathLike) -> Floats:
    suffix = Path(path).suffix.lower()
    if suffix != ".npz":
        return read_array(path, MAX_TABLE_BYTES) if suffix == ".npy" else _from_table(path)
    members = read_archive(path, MAX_TABLE_BYTES, "Write it with numpy.savez.")
    if len(members) != 1 and "counts.npy" not in members:
        raise InputError(f"{path}: has no array 'counts'. Write it with numpy.savez.")
    return parse_array(members.get("counts.npy") or next(iter(members.values())), str(path))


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
    if table.unit("tokens").lower() not in ("", "count", "tokens"):
        raise table.refusal(0, "tokens", "is not in single tokens. Write whole counts, with no unit.")
    ranks = np.unique(columns["rank"])
    if len(set(np.diff(ranks).tolist())) > 1:
        raise InputError(
            f"{path}: its ranks from {ranks[0]:.0f} to {ranks[-1]:.0f} have a gap. "
            "Add a row of 0 tokens for each rank that sent none."
        )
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
    cell = np.ravel_multi_index(places, shape)
    _refuse_hidden_axis(table, cell)
    return (
        np.bincount(cell, columns["tokens"], math.prod(shape)).astype(np.float64, copy=False).reshape(shape)
    )


def _refuse_hidden_axis(table: InputTable, cell: Ints) -> None:
    """Rows that add up must not differ in an unread column, which may be a layer or a direction."""
    _, first, group = np.unique(cell, return_index=True, return_inverse=True)
    for heading in table.unread if len(first) < len(cell) else ():
        cells = np.array(table.text(heading), object)
        repair = "It alone sets this row apart from another. Name it 'layer' or 'micro-batch', or remove it."
        table.require(heading, cells == cells[first[group]], repair)
