"""The traffic with which each packet-level fault stresses the fabric."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lightloom.base.arrays import Ints
from lightloom.base.errors import InputError
from lightloom.chaos.twin.testbed import Pairs, Testbed
from lightloom.model.graph import Paths
from lightloom.spec.experiment import Fault, FaultKind
from lightloom.spec.roce import BULK_DSCP, ROCE_DSCP

_SENDERS = 7  # to each host under stress
_DETOURS = 4  # flows on each of the four routes that close the cycle
_JOB_SAMPLE_S = 200e-6


@dataclass(frozen=True, eq=False)
class Stress:
    job: Ints  # the job's queue pairs that take part
    pairs: Pairs
    dscp: int
    size_bytes: float  # of each of its flows
    lead_s: float  # by which they start before the job's
    pinned: Paths | None = None


def sample_bytes(bed: Testbed) -> float:
    """What each host of the job sends in a window."""
    return bed.fabric.bytes_per_s * _JOB_SAMPLE_S


def stress_of(bed: Testbed, fault: Fault, cables: list[int]) -> Stress:
    rate, everyone = bed.fabric.bytes_per_s, np.arange(len(bed.ring.src))
    if (bed.is_uplink[cables] != (fault.kind == FaultKind.DEADLOCK)).any():
        wanted = "uplink" if fault.kind == FaultKind.DEADLOCK else "host-port"
        raise InputError(f"faults: {fault.kind} cannot act on the cables selected. Select 'role: {wanted}'.")
    backlog_bytes = 16 * bed.roce.xoff_bytes
    if fault.kind == FaultKind.DEADLOCK:
        pairs, paths = _detours(bed, cables[0])
        return Stress(everyone, pairs, ROCE_DSCP, backlog_bytes, backlog_bytes / rate, paths)
    victims = np.unique(bed.network.src[2 * np.array(cables)])
    if fault.kind == FaultKind.BUFFER_EXHAUSTION:
        job = np.flatnonzero(np.isin(bed.ring.dst, victims))
        if not len(job):
            raise InputError(f"faults: {fault.kind} needs a host of the job. Select 'role: host-port'.")
        size_bytes = bed.roce.nic_ports * (bed.roce.buffer_bytes + 4 * sample_bytes(bed))
        pairs = _towards(bed, victims, bed.ring.src[job], nearby=True)
        return Stress(job, pairs, BULK_DSCP, size_bytes, bed.roce.buffer_bytes / rate)
    pairs = _towards(bed, victims, victims, nearby=False)
    return Stress(everyone, pairs, ROCE_DSCP, backlog_bytes, backlog_bytes / rate)


def _towards(bed: Testbed, victims: Ints, busy: Ints, *, nearby: bool) -> Pairs:
    """Senders on the victim's own leaf first, or on other leaves first. The `busy` come last."""
    ranks = np.arange(bed.network.ranks)
    leaf = np.where(ranks < bed.fabric.hosts, ranks, ranks - bed.fabric.hosts) % bed.fabric.leaves
    flows = []
    for victim in victims:
        order = np.lexsort(((leaf == leaf[victim]) != nearby, np.isin(ranks, [*busy, *victims])))
        flows += [(sender, victim) for sender in order[order != victim][: min(_SENDERS, len(ranks) - 2)]]
    src, dst = np.array(flows).T
    return Pairs(src, dst, np.full(len(src), bed.roce.connections + 1))


def _detours(bed: Testbed, cable: int) -> tuple[Pairs, Paths]:
    """Two leaves reach each other by bouncing off two more, as they do once they share no spine."""
    fabric, network = bed.fabric, bed.network
    if fabric.leaves < 4 or fabric.spines < 2:
        raise InputError("fabric: pfc-deadlock needs 4 leaves and 2 spines to close a cycle. Give that many.")
    first_leaf, first_spine = network.ranks, network.ranks + fabric.leaves
    a, b, c, d = first_leaf + (network.src[2 * cable] - first_leaf + np.arange(4)) % fabric.leaves
    x, y = first_spine + (network.dst[2 * cable] - first_spine + np.arange(2)) % fabric.spines
    link_of = {ends: link for link, ends in enumerate(zip(network.src, network.dst, strict=True))}

    def host(leaf: int, turn: int) -> int:
        own = range(leaf - first_leaf, fabric.hosts, fabric.leaves)
        return own[turn % len(own)]

    routes = [
        (host(route[0], turn), *route, host(route[-1], turn))
        for route in ((a, x, c, y, b), (b, y, d, x, a), (c, y, d), (d, x, c))
        for turn in range(_DETOURS)
    ]
    links = np.array([link_of[ends] for route in routes for ends in pairwise(route)])
    lengths = np.array([len(route) - 1 for route in routes])
    paths = Paths(
        lengths.cumsum() - lengths, lengths.cumsum(), links, np.ones(len(links)), lengths * fabric.hop_s
    )
    src, dst = np.array([(route[0], route[-1]) for route in routes]).T
    return Pairs(src, dst, 0 * src), paths
