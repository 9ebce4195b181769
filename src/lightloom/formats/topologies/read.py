"""A user's own fabric, from any file that lists one, with its ranks first."""

import re
import warnings
from dataclasses import replace
from fnmatch import translate
from pathlib import Path

import numpy as np

from lightloom.base.arrays import Bools
from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_text
from lightloom.formats.edge_list import LIMIT_BYTES, read_edges
from lightloom.formats.topologies import astra, ibnetdiscover, simai
from lightloom.model.edges import Edges

# The first of these that fits some names picks the ranks, so a server that joins GPUs is not one.
_RANK_NAMES = (r".*(gpu|[nxt]pu|rank)[-_. ]?\d+", r"(host|node|server|worker|h|n)[-_. ]?\d[-_.\d]*", r"\d+")


def read_topology(
    path: PathLike, bytes_per_s: float, latency_s: float, ranks: str | None = None, option: str = "--ranks"
) -> Edges:
    """The rate and latency are for a file that gives none. `option` sets the shell pattern `ranks`."""
    edges = _read(path, bytes_per_s, latency_s)
    if edges.ranks and not ranks:
        return edges
    # Where the format tells hosts from switches, a pattern chooses among the hosts, and the others are idle.
    named = edges.names[: edges.ranks or None]
    forms = [translate(ranks.casefold())] if ranks else _RANK_NAMES
    matches = (np.array([bool(re.fullmatch(form, name.casefold())) for name in named]) for form in forms)
    is_rank = next((match for match in matches if match.any()), None)
    if is_rank is None:
        problem = f"no node matches {ranks!r}" if ranks else "cannot tell the ranks from the switches"
        raise InputError(f"{path}: {problem}. Name them with {option}, like 'gpu*', or '*' for every node.")
    if not ranks:
        _warn_of_dead_ends(edges, is_rank, option)
    switches = np.arange(edges.ranks, len(edges.names)) if edges.ranks else np.flatnonzero(~is_rank)
    return replace(edges.keeping(np.append(np.flatnonzero(is_rank), switches)), ranks=int(is_rank.sum()))


def _read(path: PathLike, bytes_per_s: float, latency_s: float) -> Edges:
    if Path(path).suffix.lower() not in (".csv", ".tsv"):
        # What is copied from a terminal or a web page brings colours, hard spaces and other line ends.
        text = re.sub(r"\x1b\[[\d;]*m", "", read_text(path, LIMIT_BYTES)).replace("\xa0", " ")
        text = "\n".join([*text.splitlines(), ""])
        if ibnetdiscover.NODE.search(text):
            return ibnetdiscover.parse(text, str(path), bytes_per_s, latency_s)
        if astra.SIGN.search(text) or Path(path).suffix.lower() in (".yml", ".yaml"):
            return astra.parse(text, str(path))
        if simai.HEADER.match(text):
            return simai.parse(text, str(path))
    return read_edges(path, bytes_per_s, latency_s)


def _warn_of_dead_ends(edges: Edges, is_rank: Bools, option: str) -> None:
    nodes = len(edges.names)
    neighbours = np.bincount(np.unique(edges.src * nodes + edges.dst) // nodes, minlength=nodes)
    beside_a_switch = np.isin(np.arange(nodes), edges.dst[~is_rank[edges.src]])
    for node in np.flatnonzero(~is_rank & (neighbours == 1) & beside_a_switch)[:1]:
        warnings.warn(
            f"{edges.where}: {edges.names[node]!r} leads nowhere, but is taken as a switch. "
            f"If it is a rank, name the ranks with {option}.",
            stacklevel=2,
        )
