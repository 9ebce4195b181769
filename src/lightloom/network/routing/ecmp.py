"""Shortest paths over any network: hashed (ECMP), sprayed, or chosen by the receiver's number."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import entry_kernel, lean_kernel
from lightloom.model.graph import LinkGraph, Paths

ROUTINGS = ("ecmp", "spray", "destination")
MAX_HOPS = 100_000_000  # links of all paths together
_ECMP, _SPRAY = 0, 1

_NODE = np.dtype(
    [
        ("part", "f8"),  # of the flow that is being traced
        ("latency_s", "f8"),
        ("seen", "i4"),  # the receiver, plus one, for which `distance` holds
        ("distance", "i4"),
        ("listed", "i4"),  # likewise, for its next hops
        ("choices", "i4"),
        ("sends", "i4"),  # likewise, if it has a flow to it
        ("forwards", "i4"),
    ],
    align=True,
)
_LINK = np.dtype(
    [
        ("speed", "f8"),
        ("latency_s", "f8"),
        ("print", "u8"),  # a fingerprint of the flows that use it, and their shares
        ("uses", "i8"),
        ("src", "i4"),
        ("dst", "i4"),
        ("preferred", "i4"),
        ("kept", "i4"),
    ],
    align=True,
)


@dataclass(frozen=True, slots=True)
class Router:
    network: LinkGraph
    routing: str  # one of ROUTINGS
    seed: int = 0

    def paths(
        self, src: Ints, dst: Ints, connection: Ints, bytes_per_s: Floats, mergeable: Bools
    ) -> tuple[Paths, Ints]:
        """Routes over the links whose `bytes_per_s` is above zero, and the link that stands for each link.

        Spraying loads many links in exactly the same way. Of those that are `mergeable`, paths name one.
        """
        graph, count = _graph(self.network, bytes_per_s), len(src)
        salt = np.random.SeedSequence(self.seed).generate_state(1).astype(np.int64)
        pair = src.astype(np.int64) * len(self.network.names) + dst
        flows = _Flows(
            src.astype(np.int32), dst.astype(np.int32), pair ^ (connection + salt << 32), _by(dst)[0]
        )
        mode, links = ROUTINGS.index(self.routing), graph.links
        spans, latency_s = np.zeros((2, count), np.int32), np.zeros(count)
        _trace_all(graph, flows, mode, _Out(spans, np.zeros(0, np.int32), np.zeros(0), latency_s))

        stand_in = _stand_ins(links, mergeable & (mode == _SPRAY))
        links["kept"] = stand_in == np.arange(len(links))
        hops = check_hops(int(links["uses"] @ links["kept"]))
        out = _Out(spans, np.empty(hops, np.int32), np.empty(hops), latency_s)
        _trace_all(graph, flows, mode, out)
        return Paths(spans[0], spans[1], out.link, out.share, latency_s), stand_in


def check_hops(hops: int) -> int:
    if hops > MAX_HOPS:
        raise InputError(
            f"the routes cross {hops:,} links in all, over the limit of {MAX_HOPS:,}. "
            "Use fewer nodes, or an algorithm or fabric with shorter routes."
        )
    return hops


class _Graph(NamedTuple):
    nodes: NDArray[Any]
    links: NDArray[Any]
    leaving: Ints  # live links, by sender
    leaving_start: Ints
    entering: Ints  # and by receiver
    entering_start: Ints
    onward: Ints  # laid out as `leaving`: each node's next hops
    queue: Ints


class _Flows(NamedTuple):
    src: Ints
    dst: Ints
    key: Ints
    order: Ints  # by receiver


class _Out(NamedTuple):
    spans: Ints
    link: Ints
    share: Floats
    latency_s: Floats


def _by(node: Ints, nodes: int = 0) -> tuple[Ints, Ints]:
    """The order that sorts `node`, and where each node starts in it."""
    narrow = node.astype(np.min_scalar_type(node.max(initial=0)))  # 16 bits get a radix sort
    return np.argsort(narrow, kind="stable"), np.append(0, np.bincount(node, minlength=nodes).cumsum())


def _graph(network: LinkGraph, bytes_per_s: Floats) -> _Graph:
    nodes, links = np.zeros(len(network.names), _NODE), np.zeros(len(network.src), _LINK)
    nodes["forwards"] = network.ranks_forward | (np.arange(len(nodes)) >= network.ranks)
    links["src"], links["dst"], links["preferred"] = network.src, network.dst, network.preferred
    links["speed"], links["latency_s"] = bytes_per_s, network.latency_s
    live = np.flatnonzero(bytes_per_s > 0)
    (out, out_start), (into, into_start) = (_by(end[live], len(nodes)) for end in (network.src, network.dst))
    queue = np.zeros(len(nodes), np.int64)
    return _Graph(nodes, links, live[out], out_start, live[into], into_start, live.copy(), queue)


def _stand_ins(links: NDArray[Any], mergeable: Bools) -> Ints:
    stand_in, chosen = np.arange(len(links)), np.flatnonzero(mergeable & (links["uses"] > 0))
    prints = links["print"][chosen] + links["speed"][chosen].view(np.uint64)
    _, first, group = np.unique(prints, return_index=True, return_inverse=True)
    stand_in[chosen] = chosen[first[group]]
    return stand_in


@entry_kernel
def _trace_all(graph: _Graph, flows: _Flows, mode: int, out: _Out) -> None:
    """Write the kept links of every flow to `out`, and count and fingerprint the others."""
    for node in graph.nodes:
        node["seen"] = node["listed"] = node["sends"] = 0
    done = written = 0
    while done < len(flows.order):
        target, end, senders = flows.dst[flows.order[done]], done, 0
        while end < len(flows.order) and flows.dst[flows.order[end]] == target:
            sender = graph.nodes[flows.src[flows.order[end]]]
            senders += sender["sends"] != target + 1
            sender["sends"] = target + 1
            end += 1
        _measure(graph, target, senders)
        for position in range(done, end):
            flow = flows.order[position]
            out.spans[0, flow] = written
            written = _trace(graph, flows, flow, mode, out, written)
            out.spans[1, flow] = written
        done = end


@lean_kernel
def _measure(graph: _Graph, target: int, senders: int) -> None:
    """Search back from `target`, until all its senders have a distance."""
    graph.nodes[target]["seen"], graph.nodes[target]["distance"], graph.queue[0] = target + 1, 0, target
    head, tail = 0, 1
    while head < tail and senders:
        here = graph.queue[head]
        head += 1
        for position in range(graph.entering_start[here], graph.entering_start[here + 1]):
            before = graph.links[graph.entering[position]]["src"]
            node = graph.nodes[before]
            if node["seen"] != target + 1:
                node["seen"], node["distance"] = target + 1, graph.nodes[here]["distance"] + 1
                senders -= node["sends"] == target + 1
                if node["forwards"]:
                    graph.queue[tail] = before
                    tail += 1


@lean_kernel
def _list_next_hops(graph: _Graph, here: int, target: int) -> None:
    node, first, best = graph.nodes[here], graph.leaving_start[here], 0
    node["listed"], node["choices"] = target + 1, 0
    for position in range(first, graph.leaving_start[here + 1]):
        link = graph.links[graph.leaving[position]]
        after = graph.nodes[link["dst"]]
        nearer = after["seen"] == target + 1 and after["distance"] == node["distance"] - 1
        if nearer and (after["forwards"] or link["dst"] == target) and link["preferred"] >= best:
            if link["preferred"] > best:
                best, node["choices"] = link["preferred"], 0
            graph.onward[first + node["choices"]] = graph.leaving[position]
            node["choices"] += 1


@lean_kernel
def _trace(graph: _Graph, flows: _Flows, flow: int, mode: int, out: _Out, written: int) -> int:
    """Follow one flow from node to node, dividing it where it is sprayed."""
    source, target, key = flows.src[flow], flows.dst[flow], _mix(np.uint64(flows.key[flow]))
    if graph.nodes[source]["seen"] != target + 1:
        out.latency_s[flow] = np.inf
        return written
    graph.nodes[source]["part"], graph.nodes[source]["latency_s"], graph.queue[0] = 1.0, 0.0, source
    head, tail, digits = 0, 1, target
    while graph.queue[head] != target:
        here = graph.queue[head]
        node, head = graph.nodes[here], head + 1
        if node["listed"] != target + 1:
            _list_next_hops(graph, here, target)
        first, count = graph.leaving_start[here], node["choices"]
        if mode != _SPRAY and count > 1:
            first = _hashed(graph.onward, first, count, key) if mode == _ECMP else first + digits % count
            digits, count = digits // count, 1
        speed = 0.0
        for position in range(first, first + count):
            speed += graph.links[graph.onward[position]]["speed"]
        for position in range(first, first + count):
            link = graph.links[graph.onward[position]]
            share, after = node["part"] * (link["speed"] / speed), graph.nodes[link["dst"]]
            if after["part"] == 0:
                after["latency_s"], graph.queue[tail] = 0.0, link["dst"]
                tail += 1
            after["part"] += share
            after["latency_s"] = max(after["latency_s"], node["latency_s"] + link["latency_s"])
            if link["kept"]:
                out.link[written], out.share[written] = graph.onward[position], share
                written += 1
            else:
                link["uses"] += 1
                link["print"] += _mix(_mix(np.uint64(flow + 1)) + np.uint64(share * 2.0**44 + 0.5))
        node["part"] = 0.0
    out.latency_s[flow], graph.nodes[target]["part"] = graph.nodes[target]["latency_s"], 0.0
    return written


@lean_kernel
def _hashed(onward: Ints, first: int, count: int, key: np.uint64) -> int:
    """The choice with the highest hash, so that losing a link moves only the flows that were on it."""
    best, highest = first, np.uint64(0)
    for position in range(first, first + count):
        score = _mix(key + np.uint64(onward[position]))
        if score > highest:
            best, highest = position, score
    return best


@lean_kernel
def _mix(value: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))
