"""The traffic with which each packet-level fault stresses the fabric."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.chaos.fabrics import first_hops
from lightloom.chaos.twin.testbed import Pairs, Testbed
from lightloom.model.graph import Paths
from lightloom.spec.experiment import Fault, FaultKind
from lightloom.spec.roce import BULK_DSCP, ROCE_DSCP

_SENDERS = 7  # to each host under stress
_MOST_STORMED = 2  # that get writers of their own, since the job itself sends to every host
_DETOURS = 4  # flows on each of the four routes that close the cycle
_JOB_SAMPLE_S = 200e-6


@dataclass(frozen=True, eq=False)
class Stress:
    job: Pairs  # the job's queue pairs that take part
    pairs: Pairs
    dscp: int
    size_bytes: float  # of each of its flows
    lead_s: float  # by which they start before the job's
    pinned: Paths | None = None


def sample_bytes(bed: Testbed) -> float:
    """What each host of the job sends in a window."""
    return bed.bytes_per_s * _JOB_SAMPLE_S


def stress_of(bed: Testbed, fault: Fault, cables: list[int]) -> Stress:
    rate, backlog_bytes = bed.bytes_per_s, 16 * bed.roce.xoff_bytes
    if fault.kind == FaultKind.DEADLOCK:
        pairs, paths = _detours(bed, cables[0])
        return Stress(bed.ring, pairs, ROCE_DSCP, backlog_bytes, backlog_bytes / rate, paths)
    victims = np.unique(bed.network.src[::2][cables])
    if victims.max() >= bed.network.ranks:
        raise InputError(f"faults: {fault.kind} cannot act on the cables selected. Select 'role: host-port'.")
    if fault.kind == FaultKind.PAUSE_STORM:
        idle = victims[victims >= bed.fabric.ranks]
        written = np.union1d(idle, victims[:_MOST_STORMED])
        pairs = _towards(bed, written, victims, nearby=False)
        return Stress(bed.ring, pairs, ROCE_DSCP, backlog_bytes, backlog_bytes / rate)
    job = Pairs(*(column[np.isin(bed.ring.dst, victims)] for column in bed.ring))
    if not len(job.src):
        raise InputError(f"faults: {fault.kind} needs a host of the job. Select 'role: host-port'.")
    if fault.kind == FaultKind.INCAST:
        pairs = _towards(bed, victims, np.append(victims, job.src), nearby=False, most=fault.senders)
        size_bytes = max(2 * bed.roce.buffer_bytes * len(victims) / len(pairs.src), 2 * bed.roce.xoff_bytes)
        return Stress(job, pairs, ROCE_DSCP, size_bytes, size_bytes / rate / bed.roce.nic_ports)
    if bed.in_cluster:  # The job's packets would queue at a thin uplink even with no fault.
        job = job._replace(
            src=np.array([_senders(bed, victim, victims, nearby=True)[0] for victim in job.dst])
        )
    size_bytes = bed.roce.nic_ports * (bed.roce.buffer_bytes + 4 * sample_bytes(bed))
    pairs = _towards(bed, victims, np.append(victims, job.src), nearby=True)
    return Stress(job, pairs, BULK_DSCP, size_bytes, bed.roce.buffer_bytes / rate)


def _towards(bed: Testbed, victims: Ints, busy: Ints, *, nearby: bool, most: int = _SENDERS) -> Pairs:
    """Several flows to each victim."""
    src = np.array([_senders(bed, victim, busy, nearby=nearby)[:most] for victim in victims])
    return Pairs(src.ravel(), np.repeat(victims, src.shape[1]), np.full(src.size, bed.roce.connections + 1))


def _senders(bed: Testbed, victim: int, busy: Ints, *, nearby: bool) -> Ints:
    """Those on the victim's own leaf come first, or else those on other leaves. The `busy` come last."""
    ranks, leaf = np.arange(bed.network.ranks), first_hops(bed.network)
    order = np.lexsort(((leaf == leaf[victim]) != nearby, np.isin(ranks, busy)))
    return order[order != victim][: len(ranks) - 2]


def _detours(bed: Testbed, cable: int) -> tuple[Pairs, Paths]:
    """Two leaves reach each other by bouncing off two more, as they do once they share no spine."""
    network, leaf_of = bed.network, first_hops(bed.network)[: bed.fabric.ranks]
    link_of = {ends: link for link, ends in enumerate(zip(network.src, network.dst, strict=True))}
    a, x = network.src[2 * cable], network.dst[2 * cable]
    for y in _after(x, np.setdiff1d(network.dst[network.src == a], [*leaf_of, *range(network.ranks)])):
        shared = [leaf for leaf in _after(a, np.unique(leaf_of)) if {(leaf, x), (leaf, y)} <= link_of.keys()]
        if a in leaf_of and len(shared) >= 3:
            b, c, d = shared[:3]
            break
    else:
        raise InputError(
            "fabric: pfc-deadlock needs 4 leaves and 2 spines to close a cycle, and an uplink between them. "
            "Give that many, or look for other cycles with 'chaos cycles'."
        )

    def host(leaf: int, turn: int) -> int:
        own = np.flatnonzero(leaf_of == leaf)
        return int(own[turn % len(own)])

    routes = [
        (host(route[0], turn), *route, host(route[-1], turn))
        for route in ((a, x, c, y, b), (b, y, d, x, a), (c, y, d), (d, x, c))
        for turn in range(_DETOURS)
    ]
    links = np.array([link_of[ends] for route in routes for ends in pairwise(route)])
    lengths = np.array([len(route) - 1 for route in routes])
    paths = Paths(
        lengths.cumsum() - lengths,
        lengths.cumsum(),
        links,
        np.ones(len(links)),
        lengths * bed.fabric.latency_s[0],
    )
    src, dst = np.array([(route[0], route[-1]) for route in routes]).T
    return Pairs(src, dst, 0 * src), paths


def _after(node: int, nodes: Ints) -> list[int]:
    """The others of these sorted nodes, from the next one on and round to the one before."""
    return [*nodes[nodes > node], *nodes[nodes < node]]
