"""The fabric that a caller of `simulate` names."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.model.graph import LinkGraph
from lightloom.network import shapes

CIRCUITS = "circuits"
FABRICS = (CIRCUITS, "fat-tree", "rail", "rail-only", "torus", "ring", "one-way-ring", "switch")
EDGE_LIST = "edge list"
RAILS = ("rail", "rail-only")
_MAX_RANKS = 65_536
_RAILS = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Hardware:
    bytes_per_s: float
    hop_s: float
    radix: int
    oversubscription: float
    server_bytes_per_s: float
    ranks: str | None


def fabric_kind(fabric: PathLike) -> str:
    text = str(fabric)
    name = re.sub(r"[- ]?optimi[sz]ed", "", text.partition(":")[0], flags=re.IGNORECASE)
    try:
        return choose("fabric", name, FABRICS)
    except InputError:
        if re.search(r"[./\\]", text) or Path(text[:200]).is_file():
            return EDGE_LIST
        raise


def fixed_network(fabric: PathLike, hardware: Hardware) -> LinkGraph | None:
    """The network, if its name or file says how large it is."""
    kind = fabric_kind(fabric)
    if kind == EDGE_LIST:
        from lightloom.formats.edge_list import read_edges
        from lightloom.network.edges import edge_network

        edges = read_edges(fabric, hardware.bytes_per_s, hardware.hop_s)
        links = (edges.src, edges.dst, edges.bytes_per_s, edges.latency_s)
        return edge_network(str(fabric), edges.names, *links, hardware.ranks)
    shape = _shape(fabric)
    if not shape or kind in RAILS:
        return None
    if kind not in ("fat-tree", "torus"):
        raise InputError(f"fabric: {kind} has no shape. Leave out what follows the colon.")
    ranks = parse_count(math.prod(shape), f"fabric {fabric}, its ranks", 1, _MAX_RANKS)
    return _shaped(kind, ranks, shape, hardware)


def sized_network(fabric: PathLike, nodes: int, hardware: Hardware) -> LinkGraph:
    kind, link = fabric_kind(fabric), (hardware.bytes_per_s, hardware.hop_s)
    if kind == "one-way-ring":
        return shapes.one_way_ring(nodes, *link)
    if kind in RAILS:
        rails = parse_count(math.prod(_shape(fabric) or [_RAILS]), f"fabric {fabric}, its rails", 1, 1024)
        rates = (hardware.bytes_per_s, hardware.server_bytes_per_s)
        return shapes.rail_optimised(
            nodes,
            rails,
            hardware.radix,
            *rates,
            hardware.hop_s,
            hardware.oversubscription,
            joined=kind == "rail",
        )
    rows = max(side for side in range(1, math.isqrt(nodes) + 1) if nodes % side == 0)
    shape = {"fat-tree": shapes.tree_shape(nodes, hardware.radix), "torus": (rows, nodes // rows)}
    return _shaped(kind, nodes, shape.get(kind, (nodes,)), hardware)


def _shaped(kind: str, ranks: int, shape: tuple[int, ...], hardware: Hardware) -> LinkGraph:
    if kind in ("torus", "ring"):
        return shapes.torus(shape, hardware.bytes_per_s, hardware.hop_s)
    return shapes.fat_tree(ranks, shape, hardware.bytes_per_s, hardware.hop_s, hardware.oversubscription)


def _shape(fabric: PathLike) -> tuple[int, ...]:
    text = str(fabric).partition(":")[2].strip()
    if not re.fullmatch(r"(\d{1,6}(\s*[xX×,]\s*\d{1,6}){0,15})?", text):
        raise InputError(
            f"fabric: cannot read the shape {text!r}. Write it like fat-tree:8x8x16 or torus:8x8."
        )
    return tuple(map(int, re.findall(r"\d+", text)))
