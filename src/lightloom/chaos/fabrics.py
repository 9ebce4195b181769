"""The fabric that an experiment runs on: a plain leaf-spine, or a part of a cluster's own network.

Either is a link graph whose ranks are the job's hosts, in the order of its ring. Cable c is link 2c, which
leads away from the hosts, and link 2c + 1.
"""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.errors import InputError
from lightloom.model.cabling import (
    HOST,
    HOST_PORT,
    LEAF,
    SPINE,
    STORAGE,
    STORAGE_PORT,
    UPLINK,
    Cable,
    Cabling,
)
from lightloom.model.graph import LinkGraph
from lightloom.network.clos import Clos
from lightloom.network.wiring import Wiring, occurrence
from lightloom.spec.values import count

MAX_UPLINKS = 4096
_LENGTH_SPREAD = 0.1  # an assumption. Cables of one length would never reorder sprayed packets.
_LEAST_LEAVES = 4  # the fewest on which a cycle of buffers forms
_ROOM_FOR_DETOURS = 1024  # A part takes in switches off the job's shortest paths until it has so many cables.


def leaf_spine(
    hosts: int = 64,
    leaves: int | None = None,
    spines: int | None = None,
    lag: int = 1,
    bytes_per_s: float = 50e9,
    hop_s: float = 1e-6,
) -> LinkGraph:
    """Host h is on leaf h mod `leaves`, so a ring crosses the spines. `lag` cables join a leaf to a spine."""
    spines = spines or max(2, round(hosts / _usual_leaves(hosts)))
    leaves = count(2, hosts)(leaves or _usual_leaves(hosts), "fabric.leaves")
    if leaves * spines * lag > MAX_UPLINKS:
        raise InputError(f"fabric: has over {MAX_UPLINKS:,} uplinks. Test a smaller part of it.")
    on_leaf = -(-hosts // leaves)
    wiring = Wiring.of_ranks(on_leaf * leaves, "host", physical=True)
    by_leaf = np.arange(wiring.ranks).reshape(on_leaf, leaves).T.reshape(-1, 1)
    Clos((on_leaf, leaves), (1, spines), (1, lag)).wire(wiring, by_leaf, bytes_per_s, hop_s)
    full = wiring.graph(f"{hosts} hosts on {leaves} leaves and {spines} spines", ranks_forward=False)
    return _subgraph(full, np.arange(hosts), np.arange(len(full.names)) >= full.ranks)


def part_of(whole: LinkGraph, most_hosts: int) -> LinkGraph:
    """Some of a network's GPUs, every shortest path of their traffic, and the shortest detours that fit."""
    forwards = whole.ranks_forward | (np.arange(len(whole.names)) >= whole.ranks)
    joined = np.flatnonzero(np.isfinite(hops_from(whole, 0)[: whole.ranks]))
    if len(joined) < 2:
        raise InputError(f"cluster: its {whole.description} joins no two GPUs. Give it more GPUs.")
    graph = _subgraph(whole, _spread_hosts(whole, joined, most_hosts), forwards)
    part = _subgraph(graph, np.arange(graph.ranks), _near_the_traffic(graph))
    switches = set(whole.names[whole.ranks :])
    description = (
        f"{part.ranks:,} of {whole.ranks:,} GPUs, {len(switches.intersection(part.names)):,} of "
        f"{len(switches):,} packet switches and {len(part.src) // 2:,} of {len(whole.src) // 2:,} cables "
        f"of the cluster's {whole.description}"
    )
    apart = f", which joins only {len(joined):,} GPUs at a time" * (len(joined) < whole.ranks)
    return replace(part, description=description + apart)


@lru_cache(maxsize=8)
def equipped(fabric: LinkGraph, nic_ports: int) -> tuple[Cabling, LinkGraph]:
    """The fabric with `nic_ports` cables from each host to its leaf, and a storage server on each leaf."""
    hosts, lower = fabric.ranks, fabric.src[::2]
    leaves = np.zeros(0, int) if fabric.ranks_forward else np.unique(first_hops(fabric))
    leaves = np.repeat(leaves, 2 if len(leaves) == 1 else 1)  # A second path needs a second server.
    storage = hosts + np.arange(len(leaves))
    names = [*fabric.names[:hosts], *(f"{STORAGE}{n}" for n in range(len(leaves))), *fabric.names[hosts:]]

    # A new cable is a copy of one of the fabric's. A storage server's copies the first host's.
    at_hosts = np.flatnonzero(lower < hosts)
    if not fabric.ranks_forward:  # a dual-homed NIC has its ports in the fabric already
        at_hosts = np.repeat(at_hosts, np.maximum(1, nic_ports // np.bincount(lower)[lower[at_hosts]]))
    copied = 2 * np.concatenate([at_hosts, 0 * storage, np.flatnonzero(lower >= hosts)])
    ends, to_storage = np.stack((fabric.src[copied], fabric.dst[copied]), 1), storage - hosts + len(at_hosts)
    ends[to_storage, 1] = leaves
    ends[ends >= hosts] += len(storage)
    ends[to_storage, 0] = storage
    lengths = 1 + _LENGTH_SPREAD * np.random.default_rng(0).uniform(-1, 1, (len(ends), 1))
    wiring = Wiring(names, hosts + len(storage))
    wiring.link(
        ends, ends[:, ::-1], fabric.bytes_per_s[copied, None], fabric.latency_s[copied, None] * lengths
    )
    graph = wiring.graph(fabric.description, ranks_forward=fabric.ranks_forward)

    copied[to_storage] = -1
    return _cabling(graph, hosts, _part_ids(fabric, copied)), graph


def _cabling(graph: LinkGraph, hosts: int, part_ids: list[tuple[str, ...]]) -> Cabling:
    """A switch with hosts is a leaf, and any other a spine. Cables between forwarding nodes are uplinks."""
    height, names = hops_from(graph, np.arange(graph.ranks)), graph.names
    kinds = np.select([np.arange(len(names)) < hosts, height == 0, height == 1], [HOST, STORAGE, LEAF], SPINE)
    roles = {names[node]: str(kinds[node]) for node in np.argsort(height, kind="stable")}
    by_lower_end = {HOST: UPLINK if graph.ranks_forward else HOST_PORT, STORAGE: STORAGE_PORT}
    ports = occurrence(graph.src).reshape(-1, 2)
    cables = (
        Cable(names[a], f"eth{at_a}", names[b], f"eth{at_b}", by_lower_end.get(kinds[a], UPLINK), ids)
        for (a, b), (at_a, at_b), ids in zip(
            graph.src.reshape(-1, 2).tolist(), ports.tolist(), part_ids, strict=True
        )
    )
    numbers = occurrence(np.array(list(roles.values())))
    aliases = {name: f"{role}{number}" for (name, role), number in zip(roles.items(), numbers, strict=True)}
    return Cabling(roles, tuple(cables), aliases)


def _part_ids(fabric: LinkGraph, links: Ints) -> list[tuple[str, ...]]:
    """For each link, the cluster's parts that it fails with, such as `core switches 3`."""
    ids: dict[int, tuple[str, ...]] = defaultdict(tuple)
    for name, (units, own) in fabric.parts.items():
        for unit, link in zip(units[own >= 0].tolist(), own[own >= 0].tolist(), strict=True):
            ids[link] += (f"{name} {unit}",)
    return [ids[link] for link in links.tolist()]


def hops_from(graph: LinkGraph, nodes: ArrayLike) -> Floats:
    """Of every node, from the nearest of these."""
    links = csr_array((np.ones(len(graph.src)), (graph.src, graph.dst)), shape=(len(graph.names),) * 2)
    return dijkstra(links, indices=nodes, unweighted=True, min_only=True)


def first_hops(graph: LinkGraph) -> Ints:
    """The node that each rank's first cable leads to, which is its leaf if it has one."""
    nodes, (senders, first) = np.arange(len(graph.names)), np.unique(graph.src, return_index=True)
    nodes[senders] = graph.dst[first]
    return nodes[: graph.ranks]


def _usual_leaves(hosts: int) -> int:
    """About as many as there are hosts on each."""
    return min(hosts, max(_LEAST_LEAVES, round(hosts**0.5)))


def _spread_hosts(whole: LinkGraph, ranks: Ints, most: int) -> Ints:
    """Some of `ranks`, from two runs of neighbouring leaves, which are half the network apart.

    Each is on another leaf than the one before, so that the job's ring crosses every level.
    """
    _, leaf, sizes = np.unique(first_hops(whole)[ranks], return_inverse=True, return_counts=True)
    in_turn = np.argsort(np.arange(len(sizes)) % -(-len(sizes) // 2), kind="stable")
    enough = max(_usual_leaves(most), int(np.searchsorted(sizes[in_turn].cumsum(), most)) + 1)
    candidates = np.flatnonzero(np.isin(leaf, in_turn[:enough]))
    chosen = candidates[np.unique(np.arange(most) * len(candidates) // most)]
    return ranks[chosen[np.lexsort((leaf[chosen], occurrence(leaf[chosen])))]]


def _near_the_traffic(graph: LinkGraph) -> Bools:
    """The nodes to keep. Each host sends to the next one, and has a session with the first."""
    first = previous = hops_from(graph, 0)
    detour = np.full(len(graph.names), np.inf)  # the fewest extra hops of a route through each node
    for host in np.roll(np.arange(graph.ranks), -1):
        own = hops_from(graph, host)
        detour = np.minimum.reduce([detour, own + previous - previous[host], own + first - first[host]])
        previous = own
    place = np.argsort(np.argsort(detour, kind="stable"))
    cable_place = np.sort(np.maximum(place[graph.src], place[graph.dst])[::2])
    return (detour == 0) | (place < np.append(cable_place[_ROOM_FOR_DETOURS:], len(place))[0])


def _subgraph(graph: LinkGraph, hosts: Ints, kept: Bools) -> LinkGraph:
    """The `hosts` become the only ranks. The other nodes that are `kept` only forward."""
    height = hops_from(graph, hosts)
    nodes = np.append(hosts, np.flatnonzero(kept & (height > 0) & np.isfinite(height)))
    number = np.full(len(graph.names), -1)
    number[nodes] = np.arange(len(nodes))
    src, dst, (low, high) = number[graph.src], number[graph.dst], height[[graph.src, graph.dst]]
    up = np.flatnonzero((src >= 0) & (dst >= 0) & np.where(low == high, src < dst, low < high))
    up = up[np.lexsort((dst[up], src[up]))]
    wiring, ends = Wiring([graph.names[node] for node in nodes], len(hosts)), np.stack((src[up], dst[up]), 1)
    wiring.link(ends, ends[:, ::-1], graph.bytes_per_s[up, None], graph.latency_s[up, None])
    new_link = np.full(len(graph.src) + 1, -1)  # The last entry is for idle units, which have link -1.
    new_link[up] = 2 * np.arange(len(up))
    parts = {name: (units, new_link[links]) for name, (units, links) in graph.parts.items()}
    return replace(wiring.graph(graph.description, ranks_forward=graph.ranks_forward), parts=parts)
