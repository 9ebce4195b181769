"""What `ibnetdiscover` prints: each InfiniBand node, and then the far end of each of its ports."""

import re
import warnings
from collections import Counter

import numpy as np

from lightloom.base.errors import InputError, printable
from lightloom.base.names import name_key
from lightloom.model.edges import Edges

NODE = re.compile(
    r'^[ \t]*(Switch|Ca|Rt)[ \t]+\d+[ \t]+"([^"\n]+)"(?:[ \t]*#[ \t]*"([^"\n]*)")?', re.MULTILINE
)
_PORT = re.compile(r'\s*\[(\d+)\][^"]*"([^"]+)"\[(\d+)\]')
_SPEED = re.compile(r"\b(\d{1,2})x(\S+)")
# Of data, on one lane.
_GBPS = {
    "SDR": 2,
    "DDR": 4,
    "QDR": 8,
    "FDR10": 10,
    "FDR": 13.64,
    "EDR": 25,
    "HDR": 50,
    "NDR": 100,
    "XDR": 200,
}


def parse(text: str, where: str, bytes_per_s: float, latency_s: float) -> Edges:
    """Each channel adapter is a rank. Those that are part of a switch, for SHARP, are left out."""
    nodes: dict[str, tuple[bool, str]] = {}  # by id: whether it is a switch, and its description
    cables: dict[tuple[tuple[str, str], ...], float] = {}
    here = ""
    for number, line in enumerate(text.splitlines(), 1):
        if node := NODE.match(line):
            here = node[2]
            nodes[here] = node[1] != "Ca", node[3] or here
        elif line.lstrip().startswith("[") and here:
            port, place = _PORT.match(line), f"{where}, line {number}"
            if not port:
                raise InputError(
                    f"{place}: names no far end for its port. Give ibnetdiscover's whole output."
                )
            ends = tuple(sorted([(here, port[1]), (port[2], port[3])]))
            if (rate := _rate(line[port.end() :], place)) or ends not in cables:
                cables[ends] = rate or 0.0
    if missing := next((node for ends in cables for node, _ in ends if node not in nodes), None):
        raise InputError(
            f"{where}: has a cable to {missing[:40]!r}, but no such node. Give the whole output."
        )
    if any(cables.values()) and not all(cables.values()):
        raise InputError(f"{where}: gives the speed of only some cables. Give ibnetdiscover's whole output.")
    names = _names(
        {node: kind for node, kind in nodes.items() if "aggregation node" not in kind[1].lower()}, where
    )
    order = sorted(names, key=lambda node: (nodes[node][0], name_key(names[node])))
    places, ranks = (
        {node: place for place, node in enumerate(order)},
        sum(not nodes[node][0] for node in order),
    )
    kept = [
        (a, b, rate) for ((a, _), (b, _)), rate in cables.items() if a != b and a in places and b in places
    ]
    if not kept or not ranks:
        raise InputError(f"{where}: lists no cable to a channel adapter. Give ibnetdiscover's whole output.")
    src, dst = np.transpose([(places[a], places[b]) for a, b, _ in kept])
    rates = [rate or bytes_per_s for *_, rate in kept]
    return Edges.of_cables(where, [names[node] for node in order], ranks, src, dst, rates, latency_s)


def _rate(comment: str, where: str) -> float | None:
    speed = _SPEED.search(comment.rpartition('"')[2])
    if speed and (speed[2].upper() not in _GBPS or not int(speed[1])):
        raise InputError(f"{where}: {speed[0][:20]!r} is no known speed. Write it like 4xNDR.")
    return int(speed[1]) * _GBPS[speed[2].upper()] * 1e9 / 8 if speed else None


def _names(nodes: dict[str, tuple[bool, str]], where: str) -> dict[str, str]:
    """Such as gpu01:mlx5_0, or leaf1 for "MF0;leaf1:MQM9700/U1". Those that repeat end in their ids."""
    names = {
        node: printable(":".join(re.sub(r"^MF0;([^:]*):.*", r"\1", description).split())) or node
        for node, (_, description) in nodes.items()
    }
    uses = Counter(map(name_key, names.values()))
    repeated = [node for node, name in names.items() if uses[name_key(name)] > 1]
    if adapter := next((node for node in repeated if not nodes[node][0]), None):
        warnings.warn(
            f"{where}: several adapters are called {names[adapter]!r}, so their ranks follow their GUIDs "
            "and may not be in the order of their servers.",
            stacklevel=2,
        )
    return names | {
        node: f"{names[node]}:{printable(node).removeprefix('H-').removeprefix('S-')}" for node in repeated
    }
