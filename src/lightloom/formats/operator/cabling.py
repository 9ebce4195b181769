"""Cabling, from the neighbours that devices report or from a CSV with a row for each cable."""

import re
from collections.abc import Iterable

from lightloom.formats.operator.capture import Capture, Neighbour
from lightloom.formats.tables.table import find_table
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

_NEAR, _FAR = (
    ["", "local", "a", "src", "source", "from", "start"],
    ["peer", "remote", "neighbor", "neighbour"],
)
_FAR += ["b", "z", "dst", "destination", "to", "end"]
_DEVICE, _PORT = ["device", "host", "switch", "node", "hostname"], ["port", "interface"]
_ROLE_WORDS = {
    STORAGE: "storage|nas|nfs",
    SPINE: "spine|core|leafrouter",  # SONiC's LeafRouter stands above its ToRRouter
    LEAF: "leaf|tor",
    HOST: "host|server|station|node|gpu|dgx|hgx|srv|worker|compute",
}
_RANKS = {HOST: 0, STORAGE: 0, LEAF: 1, SPINE: 2}


def _headings(sides: list[str], nouns: list[str]) -> list[str]:
    return [name for side in sides for noun in nouns for name in (f"{side} {noun}", f"{noun} {side}")]


CABLE_COLUMNS = {
    "device": _headings(_NEAR, _DEVICE),
    "port": _headings(_NEAR, _PORT),
    "peer": [*_FAR[1:4], *_headings(_FAR, _DEVICE)],
    "peer port": _headings(_FAR, _PORT),
}
_ROLES = {"role": _headings(_NEAR, ["role"]), "peer role": _headings(_FAR, ["role"])}


def read_cable_table(text: str, where: str, capture: Capture) -> None:
    table = find_table(text, where, CABLE_COLUMNS, _ROLES)
    if table is not None:
        for device, port, peer, peer_port, role, peer_role in zip(
            *map(table.text, CABLE_COLUMNS | _ROLES), strict=True
        ):
            capture.neighbours.append(Neighbour(device, port, peer, peer_port, peer_role))
            capture.neighbours.append(Neighbour(peer, peer_port, device, port, role))


def is_cable_table(head: str, where: str) -> bool:
    return find_table(head, where, CABLE_COLUMNS) is not None


def cabling_of(neighbours: Iterable[Neighbour]) -> Cabling | None:
    """One cable for each pair of ports, whichever end reported it. A later report of a port counts."""
    seen = list({(n.device, n.port): n for n in neighbours if n.device and n.port and n.peer}.values())
    roles = _roles(seen)
    cables = {}
    for n in seen:
        lower, upper = sorted(
            [(n.device, n.port), (n.peer, n.peer_port)], key=lambda e: (_RANKS[roles[e[0]]], e)
        )
        role = {HOST: HOST_PORT, STORAGE: STORAGE_PORT}.get(roles[lower[0]], UPLINK)
        cables[lower, upper] = Cable(*lower, *upper, role)
    ordered = dict(sorted(roles.items(), key=lambda item: list(_RANKS).index(item[1])))
    return Cabling(ordered, tuple(cables.values())) if cables else None


def _roles(seen: list[Neighbour]) -> dict[str, str]:
    """As stated, or else by the device's name, or else by its place: a leaf is a switch with a host on it."""
    peers: dict[str, set[str]] = {}
    for n in seen:
        peers.setdefault(n.device, set()).add(n.peer)
        peers.setdefault(n.peer, set()).add(n.device)
    stated = {n.peer: role for n in seen if (role := _role(n.peer_role))}
    roles = {name: stated.get(name) or _role(name) for name in peers}
    roles |= {name: HOST for name, role in roles.items() if not role and len(peers[name]) == 1}
    return {
        name: role or (LEAF if any(roles[peer] in (HOST, STORAGE) for peer in peers[name]) else SPINE)
        for name, role in roles.items()
    }


def _role(text: str) -> str:
    found = (role for role, names in _ROLE_WORDS.items() if re.search(f"(?<![a-z])({names})", text.lower()))
    return next(found, "")
