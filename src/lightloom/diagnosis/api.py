"""`diagnose`: each kind of evidence gives its clues, and here they are weighed together."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.diagnosis.connections import connection_clues
from lightloom.diagnosis.evidence import Evidence, read_evidence
from lightloom.diagnosis.gpus import gpu_clues
from lightloom.diagnosis.links import flow_clues, port_suspects
from lightloom.diagnosis.next_tests import deciding_tests
from lightloom.diagnosis.pairwise import pairwise_clues
from lightloom.diagnosis.ranks import JobRanks, rank_clues
from lightloom.diagnosis.result import (
    LIKELY,
    POSSIBLE,
    STRAY,
    Diagnosis,
    NetworkVerdict,
    Suspect,
    listed,
    listed_ranks,
)
from lightloom.formats.jobs.flight_recorder import MAX_RANKS
from lightloom.model.fleet.port import natural_key, port_id

_MOST_WARNINGS = 10


def diagnose(paths: PathLike | Sequence[PathLike], *, ranks: int | None = None) -> Diagnosis:
    """Name the likeliest causes of a hung or slow job, from files or folders of whatever was collected.

    `ranks` is the size of the job, for when the files do not say it.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise InputError("paths: no file was given. Name at least one.")
    if ranks is not None and not (isinstance(ranks, int) and 1 <= ranks <= MAX_RANKS):
        raise InputError(f"ranks: {ranks!r} is out of range. Give a whole number from 1 to {MAX_RANKS:,}.")
    evidence = read_evidence(given)
    job, leaves, fleet = JobRanks(evidence, ranks), evidence.leaves(), evidence.fleet
    if ranks and job.size > ranks:
        raise InputError(f"ranks: the files show {job.size:,} ranks, not {ranks:,}. Give those of one job.")
    of_ranks = rank_clues(job)
    of_tests = pairwise_clues(evidence.tests, evidence.cut_short, leaves)
    clues = [
        of_ranks,
        connection_clues(evidence.logs, leaves),
        of_tests,
        flow_clues(evidence.routes, evidence.lost_packets, fleet.cabling if fleet else None),
    ]
    clues.append(gpu_clues(evidence.gpu_errors, job, [suspect for own in clues for suspect in own.suspects]))
    suspects = _merged(suspect for own in clues for suspect in own.suspects)
    notes = [note for own in clues for note in own.notes]

    ports, aside = _relevant(port_suspects(fleet) if fleet else [], suspects, job)
    if aside:
        names = listed(suspect.name for suspect in aside)
        notes.append(f"Nothing ties the job to these, but `lightloom triage` has findings on them: {names}.")
    suspects = _merged([*suspects, *ports])
    suspects = _ranked(_narrowed(_by_host(suspects, job)), job)

    is_decided = bool(suspects) and suspects[0].weight >= LIKELY and suspects[0].kind != "fabric"
    doubted = set().union(*(own.undecided for own in clues)) - of_tests.sound
    named = (name.partition(":")[0] for name in evidence.logs.addresses.values())
    next_tests = deciding_tests(doubted, of_tests.sound or {*job.hosts.values(), *named})
    next_tests += [pair for own in clues for pair in own.retests]
    return Diagnosis(
        suspects=suspects,
        network=_network(
            suspects, any(own.unexplained for own in clues), bool(of_tests.sound or evidence.routes)
        ),
        waiting=sorted(of_ranks.waiting),
        groups=of_tests.groups,
        next_tests=[] if is_decided else list(dict.fromkeys(next_tests)),
        notes=notes,
        unknown=list(_unknown(evidence, job, of_ranks.unexplained)),
        files_read=evidence.read,
        files_not_read=evidence.not_read,
    )


def _relevant(
    ports: list[Suspect], others: list[Suspect], job: JobRanks
) -> tuple[list[Suspect], list[Suspect]]:
    """The ailing ports that may have harmed the job, and the rest. Every large fabric has some."""
    has_own_fault = _network(others, False, False) == "not to blame"
    suspected = {device for suspect in others if suspect.in_network for device in suspect.devices}
    hosts = set(job.hosts.values()) if len(job.hosts) == job.size else set()
    kept: list[Suspect] = []
    aside: list[Suspect] = []
    for port in ports:
        # The cabling may call hosts by other names than the logs do, so their ports are only put last.
        is_elsewhere = bool(hosts) and port.kind == "nic" and port.devices[0] not in hosts
        matters = (port.weight > STRAY and not has_own_fault) or not suspected.isdisjoint(port.devices)
        (kept if matters else aside).append(
            replace(port, weight=min(port.weight, STRAY)) if is_elsewhere else port
        )
    return kept, aside


def _joined(first: Suspect, second: Suspect) -> Suspect:
    return replace(
        first,
        weight=first.weight + (1 - first.weight) * second.weight,
        evidence=tuple(dict.fromkeys(first.evidence + second.evidence)),
    )


def _merged(suspects: Iterable[Suspect]) -> list[Suspect]:
    """One suspect for each name."""
    found: dict[str, Suspect] = {}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.weight):
        if (first := found.setdefault(suspect.name, suspect)) is not suspect:
            found[suspect.name] = _joined(first, suspect)
    return list(found.values())


def _by_host(suspects: list[Suspect], job: JobRanks) -> list[Suspect]:
    """If every rank of a host is suspected, and few others, the host is."""
    ranks_on, blamed = defaultdict(set), defaultdict(list)
    for rank, host in job.hosts.items():
        ranks_on[host].add(rank)
    for suspect in suspects:
        if suspect.kind == "rank" and suspect.devices:
            blamed[suspect.devices[0]].append(suspect)
    hosts = []
    for host, own in blamed.items():
        if len(own) == len(ranks_on[host]) > 1 and 2 * len(blamed) <= len(ranks_on):
            evidence = (
                f"All its ranks are suspects: {listed_ranks(ranks_on[host])}.",
                f"Of {own[0].name}: {own[0].evidence[0]}",
            )
            hosts.append(Suspect(host, "host", own[0].weight, evidence, (host,), in_network=False))
    whole = {suspect.devices for suspect in hosts}
    return _merged([*hosts, *(s for s in suspects if s.kind != "rank" or s.devices not in whole)])


def _narrowed(suspects: list[Suspect]) -> list[Suspect]:
    """A vague suspect hands its evidence to the likeliest part within it."""
    found = {suspect.name: suspect for suspect in suspects}
    for kind in ("host", "uplinks", "fabric"):
        for vague in [suspect for suspect in found.values() if suspect.kind == kind and suspect.in_network]:
            if within := [suspect for suspect in found.values() if _is_within(suspect, vague)]:
                best = max(within, key=lambda suspect: suspect.weight)
                told = replace(vague, evidence=tuple(f"Of {vague.name}: {text}" for text in vague.evidence))
                found[best.name] = _joined(best, told)
                del found[vague.name]
    return list(found.values())


def _is_within(part: Suspect, vague: Suspect) -> bool:
    if part.weight <= STRAY:
        return False
    if vague.kind == "host":
        return part.kind in ("nic", "link") and vague.devices[0] in part.devices
    if vague.kind == "uplinks":
        return part.kind in ("link", "switch") and vague.devices[0] in part.devices
    return part.kind in ("link", "switch", "uplinks")


def _ranked(suspects: list[Suspect], job: JobRanks) -> list[Suspect]:
    """A rank that dies takes its connections with it, so their errors say little about the network."""
    dead = {job.hosts.get(who) if isinstance(who, int) else who.host for who in job.crashes}
    weighed = (
        replace(s, weight=min(s.weight, POSSIBLE))
        if s.in_network and dead.intersection(s.devices) and s.weight <= LIKELY
        else s
        for s in suspects
    )
    return sorted(weighed, key=lambda suspect: (-suspect.weight, natural_key(suspect.name)))


def _network(suspects: list[Suspect], unexplained: bool, measured: bool) -> NetworkVerdict:
    firm = [suspect for suspect in suspects if suspect.weight >= LIKELY]
    if firm and firm[0].in_network:
        return "at fault"
    # A rank that left no record may have been cut off. Only one that shows its own fault clears the network.
    if firm and firm[0].weight > LIKELY and not any(suspect.in_network for suspect in firm):
        return "not to blame"
    return "no fault found" if measured and not suspects and not unexplained else "unknown"


def _unknown(evidence: Evidence, job: JobRanks, is_stalled: bool) -> Iterator[str]:
    if job.silent:
        yield f"How far {listed_ranks(job.silent)} got: no dump or watchdog line was read."
    if job.progress and not job.size_is_known:
        yield f"Whether the job has more than {job.size:,} ranks. Give --ranks."
    if evidence.logs.has_local_ranks and not evidence.dumps:
        yield "Whether the watchdog's ranks are the job's: with no [rankN] prefix, they may be a subgroup's."
    if is_stalled and not job.hosts:
        yield "Which host runs which rank, so no test can be proposed. Give logs made with NCCL_DEBUG=INFO."
    for text, count in evidence.logs.unknown.most_common(_MOST_WARNINGS):
        yield f"What this NCCL warning means (seen {count:,}): {text}"
    if (more := len(evidence.logs.unknown) - _MOST_WARNINGS) > 0:
        yield f"What {more:,} other kinds of NCCL warning mean."
    if not (fleet := evidence.fleet):
        yield "The state of the ports and switches: no counters or cabling were read."
        return
    read = {
        *fleet.counters.ids,
        *fleet.telemetry.ids,
        *(name for name, port in fleet.ports.items() if port.state),
    }
    if not fleet.cabling:
        yield "Which ports are joined: no cabling was read."
    elif unread := [
        c.name
        for c in fleet.cabling.cables
        if read.isdisjoint((port_id(c.lower, c.lower_port), port_id(c.upper, c.upper_port)))
    ]:
        yield f"The state of these cables, which have no reading at either end: {listed(unread)}."
    if fleet.unknown_names or fleet.unread:
        yield f"What these counters and columns mean: {listed([*fleet.unknown_names, *fleet.unread])}."
    yield from (f"What was skipped in {part}." for part in fleet.skipped_parts)
