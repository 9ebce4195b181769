"""Which nodes of a user's edge list are ranks, whether they forward, and where named nodes run."""

import re
import warnings
from dataclasses import replace
from fnmatch import translate

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.names import Names
from lightloom.model.graph import LinkGraph
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.ecmp import Router
from lightloom.network.wiring import Wiring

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
    neighbours = np.bincount(np.unique(src * len(names) + dst) // len(names), minlength=len(names))
    dead_ends = np.flatnonzero(
        ~is_rank & (neighbours == 1) & np.isin(np.arange(len(names)), dst[~is_rank[src]])
    )
    if len(dead_ends) and not ranks:
        warnings.warn(
            f"{where}: {names[dead_ends[0]]!r} leads nowhere, but is taken as a switch. "
            "If it is a rank, name the ranks with --ranks.",
            stacklevel=2,
        )
    order = np.argsort(~is_rank, kind="stable")
    wiring, number = Wiring([names[node] for node in order], int(is_rank.sum())), np.argsort(order)
    wiring.link(number[src], number[dst], bytes_per_s, latency_s)
    network = wiring.graph(where, ranks_forward=False)
    return replace(network, ranks_forward=not _connected(network))


def place_nodes(schedule: Schedule, network: LinkGraph, *, by_name: bool) -> tuple[Schedule, LinkGraph]:
    """Put a schedule's named nodes on ranks. Those of a user's own fabric are matched `by_name`.

    A built-in fabric has no names of the user's, so its ranks take the schedule's, for events and reports.
    """
    names = schedule.names
    if names is None:
        if by_name and schedule.collective == "custom":
            _refuse_two_numberings(schedule, network)
        return schedule, network
    if len(names) > network.ranks and not by_name:
        return schedule, network
    places = np.arange(len(names))
    if by_name:
        places = Names(network.names[: network.ranks], "node", network.description).distinct_places(names)
    else:
        if names.numbers and min(names.numbers) != 1 and max(names.numbers) < network.ranks:
            places = np.array(names.numbers)
        labels = [f"unused{rank}" for rank in range(network.ranks)]
        for place, label in zip(places, names.labels, strict=True):
            labels[place] = label
        Names.listed([*labels, *network.names[network.ranks :]], "node", f"{names.where} and the fabric")
        network = replace(network, names=(*labels, *network.names[network.ranks :]))
    nodes, moved = int(places.max()) + 1, {}
    for step in set(schedule.steps):
        src, dst, size_bytes = step.transfers()
        moved[step] = Step.from_transfers(nodes, places[src], places[dst], size_bytes)
    steps = tuple(moved[step] for step in schedule.steps)
    return replace(schedule, nodes=nodes, steps=steps, names=None), network


def _refuse_two_numberings(schedule: Schedule, network: LinkGraph) -> None:
    """If gpu1 is rank 0, a file's node 1 could be gpu1 or rank 1, unless the file has a node 0."""
    numbers = Names(network.names[: network.ranks], "node", network.description).numbers
    has_first = any(0 in step.src or 0 in step.dst % step.period for step in schedule.steps)
    if schedule.steps and not has_first and numbers and numbers != tuple(range(network.ranks)):
        raise InputError(
            f"{network.description}: its ranks begin with {network.names[0]!r}, so the demand's numbers may "
            "be names or places. Use the fabric's names in the demand."
        )


def _connected(network: LinkGraph) -> bool:
    """Whether every rank has a path to the first and from the last."""
    others = np.arange(network.ranks - 1)
    src, dst = np.append(others + 1, 0 * others + network.ranks - 1), np.append(0 * others, others)
    merge = np.zeros(len(network.src), bool)
    paths, _ = Router(network, "ecmp").paths(src, dst, 0 * src, network.bytes_per_s, merge)
    return bool(np.isfinite(paths.latency_s).all())
