"""A path for every flow, given which links routing believes to be up."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.graph import Paths
from lightloom.model.traffic import Detours, Pattern
from lightloom.network.routing.ecmp import Router, check_hops
from lightloom.sim.flow.layout import Flows, column


def route_all(router: Router, flows: Flows, bytes_per_s: Floats, steady: Bools) -> tuple[Paths, Ints]:
    """The paths, and the link that stands for each link. Only `steady` links may be merged."""
    stand_in, parts = np.arange(len(bytes_per_s)), []
    groups: dict[int, list[tuple[Pattern, Ints]]] = defaultdict(list)  # by the links that they may use
    healthy, mergeable = bytes_per_s.all(), steady.copy()
    for pattern, start, end in zip(flows.patterns, flows.start, flows.start[1:], strict=False):
        numbers = np.arange(start, end)
        if pattern.pinned:
            parts.append((numbers, pattern.pinned))
            mergeable[pattern.pinned.link] = False
            numbers = numbers[:0] if healthy else numbers[pattern.pinned.crosses(bytes_per_s == 0)]
        if len(numbers):
            groups[id(pattern.over)].append((pattern, numbers))
    allowed = [_allowed(members[0][0].over, len(bytes_per_s)) for members in groups.values()]
    mergeable &= sum(allowed) == 1
    connection = column(flows.patterns, "connection")
    for members, usable in zip(groups.values(), allowed, strict=True):
        numbers = np.concatenate([numbers for _, numbers in members])
        ends = flows.src[numbers], flows.dst[numbers], connection[numbers]
        detours = _detours(members, bytes_per_s) if router.routing == "spray" else []
        if detours:
            paths, merged = _by_detours(router, ends, detours, bytes_per_s * usable, mergeable)
        else:
            paths, merged = router.paths(*ends, bytes_per_s * usable, mergeable)
        stand_in = merged[stand_in]
        parts.append((numbers, paths))
    return _joined(parts, len(flows.src)), stand_in


def _detours(members: list[tuple[Pattern, Ints]], bytes_per_s: Floats) -> list[Detours]:
    """Those that work, with their flows numbered through the whole group."""
    starts = accumulate((len(numbers) for _, numbers in members), initial=0)
    found = []
    for (pattern, _), start in zip(members, starts, strict=False):
        if pattern.detours:
            flows, enter, leave, planned = pattern.detours
            kept = np.flatnonzero(~planned.crosses(bytes_per_s == 0))
            found.append(Detours(flows[kept] + start, enter[kept], leave[kept], planned.of(kept)))
    return found


def _by_detours(
    router: Router,
    ends: tuple[Ints, Ints, Ints],
    detours: list[Detours],
    bytes_per_s: Floats,
    mergeable: Bools,
) -> tuple[Paths, Ints]:
    """The ways to and from a detour are routed as two flows."""
    (src, dst, connection), count, mergeable = ends, len(ends[0]), mergeable.copy()
    for detour in detours:
        mergeable[detour.planned.link] = False
    at, enter, leave = (np.concatenate([detour[field] for detour in detours]) for field in range(3))
    src, dst, connection = (
        np.append(src, leave),
        np.append(dst, dst[at]),
        np.append(connection, connection[at]),
    )
    dst[at] = enter
    routed, merged = router.paths(src, dst, connection, bytes_per_s, mergeable)
    planned = _joined([(detour.flows, detour.planned) for detour in detours], count)
    onward = _joined([(at, routed.of(np.arange(count, len(src))))], count)
    return _chained([routed.of(np.arange(count)), planned, onward]), merged


def _allowed(over: Ints | list[int] | None, links: int) -> Bools:
    usable = np.zeros(links, bool)
    usable[slice(None) if over is None else over] = True
    return usable


def _joined(parts: list[tuple[Ints, Paths]], flows: int) -> Paths:
    """Later parts replace the paths of earlier ones. A flow that is in none gets an empty path."""
    if len(parts) == 1 and len(parts[0][0]) == flows:
        return parts[0][1]
    first, end, latency_s, hops = np.zeros(flows, np.int32), np.zeros(flows, np.int32), np.zeros(flows), 0
    for numbers, paths in parts:
        first[numbers], end[numbers], latency_s[numbers] = (
            paths.first + hops,
            paths.end + hops,
            paths.latency_s,
        )
        hops = check_hops(hops + len(paths.link))
    link = np.concatenate([np.zeros(0, np.int32), *(paths.link for _, paths in parts)])
    return Paths(first, end, link, np.concatenate([[], *(paths.share for _, paths in parts)]), latency_s)


def _chained(pieces: Sequence[Paths]) -> Paths:
    """Each flow takes its path in every piece. It has none if one of them is missing."""
    latency_s = np.sum([piece.latency_s for piece in pieces], axis=0)
    counts = np.array([piece.end - piece.first for piece in pieces], np.int64) * np.isfinite(latency_s)
    edges = np.append(0, counts.sum(axis=0).cumsum())
    hops = check_hops(int(edges[-1]))
    link, share, written = np.empty(hops, np.int32), np.empty(hops), edges[:-1]
    for piece, count in zip(pieces, counts, strict=True):
        taken = np.arange(count.sum()) + np.repeat(piece.first - count.cumsum() + count, count)
        place = taken + np.repeat(written - piece.first, count)
        link[place], share[place], written = piece.link[taken], piece.share[taken], written + count
    return Paths(edges[:-1].astype(np.int32), edges[1:].astype(np.int32), link, share, latency_s)
