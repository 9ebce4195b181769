"""The fabric that a caller of `plan` or `simulate` names."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike
from lightloom.base.units import parse_count
from lightloom.model.fabric import Fabric
from lightloom.model.graph import LinkGraph
from lightloom.model.schedule import Schedule
from lightloom.network import shapes
from lightloom.network.edges import edge_network, place_nodes
from lightloom.planning.request import port_rate

CIRCUITS = "circuits"
FABRICS = (CIRCUITS, "fat-tree", "rail", "rail-only", "torus", "mesh", "ring", "one-way-ring", "switch")
EDGE_LIST = "edge list"
RAILS = ("rail", "rail-only")
# The options that shape a fabric, and the kinds that each applies to.
SHAPING = {
    "radix": ("fat-tree", *RAILS),
    "oversubscription": ("fat-tree", *RAILS),
    "server_bandwidth": RAILS,
    "ranks": (EDGE_LIST,),
}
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

    @classmethod
    def of(cls, link: Fabric, shaping: Mapping[str, Any]) -> Self:
        """From a link's rate and latency, and those of the SHAPING options that are not None."""
        given = {name: value for name, value in shaping.items() if value is not None}
        ratio = given.get("oversubscription", 1)
        if not isinstance(ratio, int | float) or not 1 <= ratio <= 1000:
            raise InputError(f"oversubscription: {ratio!r} is out of range. Give a number from 1 to 1,000.")
        return cls(
            bytes_per_s=link.bytes_per_s,
            hop_s=link.hop_s,
            radix=parse_count(given.get("radix", 64), "radix", 4, 4096),
            oversubscription=float(ratio),
            server_bytes_per_s=port_rate(given.get("server_bandwidth", "450 GB/s")),
            ranks=given.get("ranks"),
        )


def fabric_kind(fabric: PathLike) -> str:
    text = str(fabric)
    name = re.sub(r"[- ]?optimi[sz]ed", "", text.partition(":")[0], flags=re.IGNORECASE)
    try:
        return choose("fabric", name, FABRICS)
    except InputError:
        if re.search(r"[./\\]", text) or Path(text[:200]).is_file():
            return EDGE_LIST
        raise


def fixed_network(fabric: PathLike, hardware: Hardware, *, packets: bool = False) -> LinkGraph | None:
    """The network, if its name or file says how large it is."""
    kind = fabric_kind(fabric)
    if kind == EDGE_LIST:
        from lightloom.formats.topologies.read import read_topology

        edges = read_topology(fabric, hardware.bytes_per_s, hardware.hop_s, hardware.ranks)
        if not packets:
            edges.refuse_loss("Simulate with --engine packet, or write 0.")
        return edge_network(edges)
    shape = _shape(fabric)
    if not shape or kind in RAILS:
        return None
    if kind not in ("fat-tree", "torus", "mesh"):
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
    shape = {
        "fat-tree": shapes.tree_shape(nodes, hardware.radix),
        **dict.fromkeys(("torus", "mesh"), (rows, nodes // rows)),
    }
    return _shaped(kind, nodes, shape.get(kind, (nodes,)), hardware)


def placed(schedule: Schedule, network: LinkGraph, fabric: PathLike) -> tuple[Schedule, LinkGraph]:
    """The schedule on the network's ranks, matched by name where both have names."""
    schedule, network = place_nodes(schedule, network, by_name=fabric_kind(fabric) == EDGE_LIST)
    refuse_too_small(network, schedule.nodes, fabric)
    return schedule, network


def refuse_too_small(network: LinkGraph, nodes: int, fabric: PathLike) -> None:
    if nodes > network.ranks:
        raise InputError(
            f"fabric {fabric}: has {network.ranks:,} ranks, too few for {nodes:,}. Give a larger one"
            + (
                ", or a pattern for the ranks' names with --ranks."
                if fabric_kind(fabric) == EDGE_LIST
                else "."
            )
        )


def _shaped(kind: str, ranks: int, shape: tuple[int, ...], hardware: Hardware) -> LinkGraph:
    if kind == "mesh":
        return shapes.mesh(shape, hardware.bytes_per_s, hardware.hop_s)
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
