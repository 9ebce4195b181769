"""What NCCL's own errors say: ports that went down, and the part that the lost connections have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from lightloom.base.units import format_count
from lightloom.diagnosis.result import LIKELY, POSSIBLE, WEAK, Clues, Suspect, SuspectKind, listed
from lightloom.formats.jobs.nccl_log import JobLogs, LostConnection
from lightloom.health.findings.links import times

FABRIC = "the switches between the hosts"
_UNNAMED = "peer "  # This starts the name of a peer that is known only by its address.
_PORT_ERROR, _SHARED = 0.95, 0.99
_FEWEST_AMONG_OTHERS = 3  # Two connections of a ring share an end by chance.

Ends = tuple[str, ...]  # Each is host:adapter, or a host if the adapter is not known.


def connection_clues(logs: JobLogs, leaves: Mapping[str, set[str]]) -> Clues:
    clues = Clues(unexplained=bool(logs.lost))
    left = _connections(logs)
    for port, events in logs.port_errors.items():
        own = {ends for ends in left if any(end in (port, _host(port)) for end in ends)}
        evidence = [f"NCCL reported '{events[0]}' on it {times(len(events))}."]
        evidence += [_timed_out(own, port)] if own else []
        left -= own
        unnamed = {end for ends in left for end in ends if end.startswith(_UNNAMED)}
        if len(logs.port_errors) == len(unnamed) == 1:
            own = {ends for ends in left if unnamed.intersection(ends)}
            peer = min(unnamed)
            others = listed({end for ends in own for end in ends} - unnamed)
            evidence.append(f"{others} timed out on {peer}, which no log names and is probably this port.")
            left -= own
        weight = _PORT_ERROR if len(evidence) > 1 else LIKELY
        if len(evidence) == 1 and port in logs.ports_back:
            weight = POSSIBLE
            evidence.append("It came back, and no log says that a connection was lost.")
        clues.suspects.append(_suspect(port, weight, *evidence))
    if len(set(map(_host, logs.port_errors))) >= _FEWEST_AMONG_OTHERS:
        text = f"NCCL reported port errors on several hosts: {listed(logs.port_errors)}."
        if len(shared := set.intersection(*(_leaves_of(port, leaves) for port in logs.port_errors))) == 1:
            clues.suspects.append(Suspect(min(shared), "switch", _SHARED, (text,), tuple(shared)))
        else:
            clues.notes.append(f"{text} Look for a switch that they share.")
    while left and (common := _common_end(left)):
        own = {ends for ends in left if common in (*ends, *map(_host, ends))}
        clues.suspects.append(_suspect(common, LIKELY, _timed_out(own, common)))
        left -= own
    if left:
        _add_scattered(left, leaves, clues)
    return clues


def _connections(logs: JobLogs) -> set[Ends]:
    """Both ends may report a connection, and one may know less about it than the other."""
    found = {_ends(lost, logs.addresses) for lost in logs.lost}
    adapters = defaultdict(set)
    for end in (end for ends in found for end in ends if end != _host(end)):
        adapters[_host(end)].add(end)
    only = {host: min(own) for host, own in adapters.items() if len(own) == 1}
    return {tuple(sorted({only.get(end, end) for end in ends})) for ends in found}


def _ends(lost: LostConnection, addresses: Mapping[str, str]) -> Ends:
    near = f"{lost.host}:{lost.adapter}" if lost.adapter else lost.host
    address = lost.peer_address or lost.peer_gid
    far = addresses.get(lost.peer_gid) or addresses.get(lost.peer_address)
    if not far and address:
        far = _UNNAMED + address if re.fullmatch(r"[\d.]+|.*:.*", address) else address
    return (near, far) if far else (near,)


def _host(end: str) -> str:
    return end if end.startswith(_UNNAMED) else end.partition(":")[0]


def _leaves_of(end: str, leaves: Mapping[str, set[str]]) -> set[str]:
    return leaves.get(end) or leaves.get(_host(end), set())


def _common_end(connections: set[Ends]) -> str | None:
    """The adapter, or else the host, that lost the most peers, if that is more than chance."""
    peers: dict[str, set[str]] = defaultdict(set)
    counts: Counter[str] = Counter()
    for ends in connections:
        for end in ends:
            for name in {end, _host(end)}:
                peers[name].update(_host(other) for other in ends if other != end)
                counts[name] += 1
    best = min(counts, key=lambda name: (-len(peers[name]), -counts[name], -len(name), name))
    is_in_all = counts[best] == len(connections) and len(peers[best]) > 1
    stands_out = len(peers[best]) >= max(_FEWEST_AMONG_OTHERS, 2 * _median_peers(peers))
    return best if is_in_all or stands_out else None


def _median_peers(peers: Mapping[str, set[str]]) -> int:
    return sorted(map(len, peers.values()))[len(peers) // 2]


def _add_scattered(connections: set[Ends], leaves: Mapping[str, set[str]], clues: Clues) -> None:
    ends = {end for own in connections for end in own}
    hosts = set(map(_host, ends))
    text = f"No answer came on {format_count(len(connections), 'connection')}: "
    text += listed(" to ".join(own) for own in connections) + "."
    if len(hosts) <= 2:
        why = "Either end, or the path between them, could be at fault."
        clues.suspects += [_suspect(end, POSSIBLE, text, why) for end in sorted(ends)]
        clues.suspects.append(Suspect(FABRIC, "fabric", WEAK, (text,)))
        clues.undecided |= {host.removeprefix(_UNNAMED) for host in hosts}
        return
    crossed = [{leaf for end in own for leaf in _leaves_of(end, leaves)} for own in connections]
    if len(shared := set.intersection(*crossed)) == 1:
        leaf = min(shared)
        clues.suspects.append(
            Suspect(f"uplinks of {leaf}", "uplinks", LIKELY, (text, f"All pass {leaf}."), (leaf,))
        )
    else:
        is_known = not any(host.startswith(_UNNAMED) for host in hosts)
        why = "They have no host in common." if is_known else "Some peers are known only by address."
        clues.suspects.append(Suspect(FABRIC, "fabric", LIKELY if is_known else POSSIBLE, (text, why)))
        clues.retests += sorted(
            {
                (a, b)
                for a, b in (
                    tuple(_host(end).removeprefix(_UNNAMED) for end in own)
                    for own in connections
                    if len(own) == 2
                )
            }
        )


def _timed_out(connections: set[Ends], name: str) -> str:
    others = {
        end for ends in connections for end in ends if name not in (end, _host(end)) and end != _host(name)
    }
    return f"Its connections with {listed(others) or 'unnamed peers'} got no answer."


def _suspect(end: str, weight: float, *evidence: str) -> Suspect:
    kind: SuspectKind = "host" if end == _host(end) else "nic"
    if end.startswith(_UNNAMED):
        evidence += ("No log names the host with this address. NCCL_DEBUG=INFO would.",)
    return Suspect(end.removeprefix(_UNNAMED), kind, weight, evidence, (_host(end),))
