"""Which nodes of a user's edge list are ranks, and whether they forward."""

import re
from dataclasses import replace
from fnmatch import translate

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.model.graph import LinkGraph
from lightloom.network.routing.ecmp import Router
from lightloom.network.shapes import Wiring

# The first of these that fits some names picks the ranks, so a server that joins GPUs is not one.
_RANK_NAMES = (r".*(gpu|[nxt]pu|rank)[-_. ]?\d+", r"(host|node|server|worker|h|n)[-_. ]?\d[-_.\d]*", r"\d+")


def edge_network(
    where: str,
    names: list[str],
    src: Ints,
    dst: Ints,
    bytes_per_s: Floats,
    latency_s: Floats,
    ranks: str | None,
) -> LinkGraph:
    """`ranks` is a shell pattern for the ranks' names. They forward only if the fabric needs them to."""
    forms = [translate(ranks.casefold())] if ranks else _RANK_NAMES
    matches = (np.array([bool(re.fullmatch(form, name.casefold())) for name in names]) for form in forms)
    is_rank = next((match for match in matches if match.any()), None)
    if is_rank is None:
        problem = f"no node matches {ranks!r}" if ranks else "cannot tell the ranks from the switches"
        raise InputError(f"{where}: {problem}. Name them with --ranks, like 'gpu*', or '*' for every node.")
    order = np.argsort(~is_rank, kind="stable")
    wiring, number = Wiring([names[node] for node in order], int(is_rank.sum())), np.argsort(order)
    wiring.link(number[src], number[dst], bytes_per_s, latency_s)
    network = wiring.network(where, ranks_forward=False)
    return replace(network, ranks_forward=not _connected(network))


def _connected(network: LinkGraph) -> bool:
    """Whether every rank has a path to the first and from the last."""
    others = np.arange(network.ranks - 1)
    src, dst = np.append(others + 1, 0 * others + network.ranks - 1), np.append(0 * others, others)
    merge = np.zeros(len(network.src), bool)
    paths, _ = Router(network, "ecmp").paths(src, dst, 0 * src, network.bytes_per_s, merge)
    return bool(np.isfinite(paths.latency_s).all())
