"""Nodes and links as shapes: round a circle, or in the rows of a tree."""

import cmath
import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from lightloom.report.colours import GREY
from lightloom.report.document import Drawing, Shape

_CIRCLE, _RADIUS, _MOST_LABELS, _MOST_DOTS = 220, 84, 16, 128
_TREE_WIDTH, _ROW_HEIGHT = 400, 56


class Node(NamedTuple):
    name: str
    colour: str = GREY
    kind: Literal["end", "packet switch", "optical switch"] = "end"


class DrawnLinks(NamedTuple):
    pairs: Sequence[tuple[int, int]]  # of nodes
    colour: str = GREY
    name: str = ""
    arrows: bool = False  # The first pair is then drawn boldly, with its direction.


def circle(nodes: Sequence[Node], groups: Iterable[DrawnLinks]) -> Drawing:
    """Node 0 is at the top, and the numbers rise clockwise."""
    count, centre = len(nodes), complex(_CIRCLE, _CIRCLE) / 2

    def at(node: int, radius: float = _RADIUS) -> complex:
        return centre + cmath.rect(radius, math.tau * node / count - math.pi / 2)

    def bend(src: int, dst: int) -> complex:
        """Towards the centre, and a little to one side, so that a link and its reverse lie apart."""
        return centre + 0.7 * ((at(src) + at(dst)) / 2 - centre) + 0.06j * (at(dst) - at(src))

    def curves(pairs: Iterable[tuple[int, int]]) -> str:
        return "".join(f"M{_xy(at(a))}Q{_xy(bend(a, b))} {_xy(at(b))}" for a, b in pairs)

    faint, bold, dot = [], [], min(5.0, max(1.5, 170 / count))
    for links in (links for links in groups if links.pairs):
        faint.append(_path(curves(links.pairs), links, 1, 0.65 if len(links.pairs) <= 32 else 0.35))
        if links.arrows:
            src, dst = links.pairs[0]
            back = cmath.rect(1, cmath.phase(bend(src, dst) - at(dst)))
            tip = at(dst) + dot * back
            head = f"M{_xy(tip + back * (7 + 4j))}L{_xy(tip)} {_xy(tip + back * (7 - 4j))}"
            bold.append(_path(curves([(src, dst)]) + head, links, 2.2, 1))
    dots = [_node(nodes[n], at(n), dot) for n in range(0, count, -(-count // _MOST_DOTS))]
    stride = 1 if count <= _MOST_LABELS else -(-count // 8)
    labelled = ((n, at(n, _RADIUS + 15)) for n in range(0, count - stride // 2, stride))
    labels = [Shape("text", {"x": round(z.real), "y": round(z.imag)}, str(n)) for n, z in labelled]
    return Drawing(_CIRCLE, _CIRCLE, [*faint, *bold, *dots, *labels])


def tree(rows: Sequence[Sequence[Node]], pairs: Sequence[tuple[int, int]]) -> Drawing:
    """The first row is the lowest. `pairs` count the nodes through all the rows."""
    height = 24 + _ROW_HEIGHT * (len(rows) - 1)
    placed = [
        (node, complex(_TREE_WIDTH * (place + 0.5) / len(row), height - 12 - _ROW_HEIGHT * depth), len(row))
        for depth, row in enumerate(rows)
        for place, node in enumerate(row)
    ]
    lines = "".join(f"M{_xy(placed[a][1])}L{_xy(placed[b][1])}" for a, b in pairs)
    links = _path(lines, DrawnLinks(pairs), 0.8 if len(pairs) < 100 else 0.4, 0.8)
    return Drawing(_TREE_WIDTH, height, [links, *(_node(n, z, min(8, 150 / row)) for n, z, row in placed)])


def _node(node: Node, at: complex, radius: float) -> Shape:
    if node.kind == "end":
        place = {"cx": round(at.real, 1), "cy": round(at.imag, 1), "r": round(radius, 1)}
        return Shape("circle", {**place, "fill": node.colour}, node.name)
    one, other = (1.3, 1.3j) if node.kind == "optical switch" else (1.2 + 0.8j, -1.2 + 0.8j)
    outline = "M" + " ".join(_xy(at + radius * corner) for corner in (one, other, -one, -other)) + "z"
    return Shape("path", {"d": outline, "fill": node.colour}, node.name)


def _path(outline: str, links: DrawnLinks, width: float, opacity: float) -> Shape:
    style = {"stroke-width": width, "opacity": opacity}
    return Shape("path", {"d": outline, "fill": "none", "stroke": links.colour, **style}, links.name)


def _xy(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"
