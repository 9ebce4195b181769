"""What an experiment may touch on real devices."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import combinations

from lightloom.base.errors import InputError
from lightloom.model.cabling import HOST, LEAF, SPINE, STORAGE, Cable, Cabling

Port = tuple[str, str]  # of a device
Listed = Mapping[str, Collection[str]]  # the ports that may be touched, by device


def ends_of(cable: Cable) -> tuple[Port, Port]:
    return (cable.upper, cable.upper_port), (cable.lower, cable.lower_port)


def listed_end(cable: Cable, listed: Listed, where: str) -> Port:
    """The end to act on: the upper one, if it is listed."""
    for device, port in ends_of(cable):
        if port in listed.get(device, ()):
            return device, port
    raise InputError(
        f"{where}.devices: lists neither end of {cable.name}. List one, or select another cable."
    )


def check_blast_radius(cabling: Cabling, lost: Collection[Cable], most_share: float, where: str) -> None:
    """Refuse to lose these cables together if that parts two hosts, or takes too much from one device."""
    if not cabling.devices(HOST):
        raise InputError(f"{where}.cabling: has no host, so none can be protected. Add the hosts' cables.")
    # A peer link between leaves is no way up, and a host forwards for nobody.
    upward = [
        c
        for c in cabling.cables
        if cabling.roles[c.upper] == SPINE or cabling.roles[c.upper] == LEAF != cabling.roles[c.lower]
    ]
    gone = set(lost)
    if parted := _parted(cabling, upward, [cable for cable in upward if cable not in gone]):
        raise InputError(f"{where}: the faults would cut {parted}. Select fewer cables.")
    ways = Counter(cable.lower for cable in upward)
    for device, count in Counter(cable.lower for cable in upward if cable in gone).items():
        if count == ways[device] or count > most_share * ways[device] + 1e-9:
            raise InputError(
                f"{where}.blast_radius: the faults would take {count} of the {ways[device]} ways up from "
                f"{device}, and the limit is {most_share:.0%}. Select fewer cables."
            )


def _parted(cabling: Cabling, before: list[Cable], after: list[Cable]) -> str:
    """Routes go up and then down, so two hosts are joined only while some switch is above both."""
    hosts = [*cabling.devices(HOST), *cabling.devices(STORAGE)]
    kinds: dict[tuple[frozenset[str], frozenset[str]], str] = {}
    for host, had, has in zip(hosts, _above(hosts, before), _above(hosts, after), strict=True):
        if had and not has:
            return f"{host} off"
        kinds.setdefault((had, has), host)
    for ((had, has), host), ((other_had, other_has), other) in combinations(kinds.items(), 2):
        if has.isdisjoint(other_has) and not had.isdisjoint(other_had):
            return f"{host} off from {other}"
    return ""


def _above(hosts: list[str], cables: list[Cable]) -> list[frozenset[str]]:
    parents: dict[str, set[str]] = defaultdict(set)
    for cable in cables:
        parents[cable.lower].add(cable.upper)
    firsts = [frozenset(parents[host]) for host in hosts]
    closures = {}
    for first in set(firsts):
        found, fresh = first, first
        while fresh := frozenset().union(*(parents[switch] for switch in fresh)) - found:
            found |= fresh
        closures[first] = found
    return [closures[first] for first in firsts]
