"""A user's own fabric as a graph, and where named nodes run on it."""

from dataclasses import replace

import numpy as np

from lightloom.base.errors import InputError
from lightloom.base.names import Names
from lightloom.model.edges import Edges
from lightloom.model.graph import LinkGraph
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.network.routing.ecmp import Router
from lightloom.network.wiring import Wiring


def edge_network(edges: Edges) -> LinkGraph:
    """Its ranks forward only if the fabric needs them to."""
    wiring = Wiring(list(edges.names), edges.ranks)
    wiring.link(edges.src, edges.dst, edges.bytes_per_s, edges.latency_s)
    network = replace(wiring.graph(edges.where, ranks_forward=False), loss=edges.loss)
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
