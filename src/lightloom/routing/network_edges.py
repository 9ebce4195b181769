"""Which nodes of a user's edge list are ranks, and whether they forward."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.model.network import Network
from lightloom.routing.ecmp import Router
from lightloom.routing.network_shapes import Wiring

_RANK = re.compile(
    r"(?:gpu|[nxt]pu|host|node|rank|server|worker|[hn])?[-_. ]?\d+(?:[-_./:]?(?:gpu|nic)?\d+)?"
)


def edge_network(
    where: str,
    names: list[str],
    src: Ints,
    dst: Ints,
    bytes_per_s: Floats,
    latency_s: Floats,
    ranks: str | None,
) -> Network:
    """`ranks` is a shell pattern for the ranks' names. They forward only if the fabric needs them to."""
    folded = [name.casefold() for name in names]
    is_rank = np.array(
        [fnmatchcase(n, ranks.casefold()) if ranks else bool(_RANK.fullmatch(n)) for n in folded]
    )
    if not is_rank.any():
        problem = f"no node matches {ranks!r}" if ranks else "cannot tell the ranks from the switches"
        raise InputError(
            f"{where}: {problem}. Give a pattern for their names, such as --ranks '{names[0][:1]}*'."
        )
    order = np.argsort(~is_rank, kind="stable")
    wiring, number = Wiring([names[node] for node in order], int(is_rank.sum())), np.argsort(order)
    wiring.link(number[src], number[dst], bytes_per_s, latency_s)
    network = wiring.network(where, ranks_forward=False)
    return replace(network, ranks_forward=not _connected(network))


def _connected(network: Network) -> bool:
    """Whether every rank has a path to the first and from the last."""
    others = np.arange(network.ranks - 1)
    src, dst = np.append(others + 1, 0 * others + network.ranks - 1), np.append(0 * others, others)
    merge = np.zeros(len(network.src), bool)
    paths, _ = Router(network, "ecmp").paths(src, dst, 0 * src, network.bytes_per_s, merge)
    return bool(np.isfinite(paths.latency_s).all())
