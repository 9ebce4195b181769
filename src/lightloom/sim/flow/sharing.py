"""Weighted max-min fair rates, kept up to date as flows come and go.

A flow's rate is its weight times its level. Every running flow has an owner: a full link on which no flow
has a higher level. That is the whole definition of max-min fairness, and it is local, so a change only
disturbs the links that the changed flows cross. Those are balanced again, lowest level first, until every
link meets the definition to within the tolerance.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightloom.base.arrays import Floats, Ints
from lightloom.base.kernel import entry_kernel, lean_kernel
from lightloom.model.graph import Paths
from lightloom.sim.flow.heap import Heap, least, new_heap, pop, put

Records = NDArray[Any]
IDLE, STALLED = -1, -2  # in place of an owner
EXACT = 1e-9  # the least tolerance: below it, rounding would keep links busy for ever
_TIE = 1e-10
FULL = 0.99

FLOW = np.dtype(
    [
        ("level", "f8"),
        ("owner", "i4"),
        ("stage", "i4"),
        ("weight", "f8"),
        ("left_bytes", "f8"),  # at `since_s`
        ("since_s", "f8"),
        ("latency_s", "f8"),
        ("first", "i4"),  # its hops
        ("end", "i4"),
        ("src_thread", "i4"),
        ("dst_thread", "i4"),
    ],
    align=True,
)
LINK = np.dtype(
    [
        ("load", "f8"),  # bytes per second, since `since_s`
        ("since_s", "f8"),
        ("low", "f8"),  # it stays balanced while the load is from low to high,
        ("high", "f8"),
        ("ceiling", "f8"),  # and no flow's level is above this
        ("capacity", "f8"),
        ("carried_bytes", "f8"),
        ("full_s", "f8"),
        ("mass", "f8"),
        ("first", "i4"),  # its seats
        ("end", "i4"),
        ("peak_flows", "i4"),
        ("queued", "i4"),
    ],
    align=True,
)
HOP = np.dtype([("link", "i4"), ("seat", "i4"), ("share", "f8")], align=True)
SEAT = np.dtype([("flow", "i4"), ("hop", "i4"), ("mass", "f8")], align=True)  # mass is weight x share


class Shared(NamedTuple):
    flows: Records
    links: Records
    hops: Records
    seats: Records  # the running flows of each link
    disturbed: Heap  # links, by level
    drains: Heap  # links, by when the first flow that they own runs dry
    held: Ints  # scratch space
    tolerance: float


def empty_links(flows: Records, paths: Paths, bytes_per_s: Floats, tolerance: float, now_s: float) -> Shared:
    """Give the flows their paths, with none of them seated yet."""
    flows["first"], flows["end"], flows["latency_s"] = paths.first, paths.end, paths.latency_s
    links = np.zeros(len(bytes_per_s), LINK)
    links["first"][1:] = links["end"][1:] = np.bincount(paths.link, minlength=len(links)).cumsum()[:-1]
    links["capacity"], links["high"], links["since_s"] = bytes_per_s, bytes_per_s * (1 + EXACT), now_s
    links["low"], links["ceiling"] = -np.inf, np.inf
    hops = np.empty(len(paths.link), HOP)
    hops["link"], hops["share"] = paths.link, paths.share
    seats, queues = np.empty(len(hops), SEAT), (new_heap(len(links), rekeyed=False), new_heap(len(links)))
    return Shared(flows, links, hops, seats, *queues, np.empty(len(flows), np.int32), max(tolerance, EXACT))


def fair_rates(paths: Paths, bytes_per_s: Floats, weights: Floats | float = 1.0) -> Floats:
    """The rates of flows that all run at once. It is zero with no path, or with a link that is down."""
    flows = np.zeros(len(paths.first), FLOW)
    flows["weight"], flows["left_bytes"] = weights, 1.0
    running = (paths.end > paths.first) & ~paths.crosses(bytes_per_s == 0)
    _share(empty_links(flows, paths, bytes_per_s, EXACT, 0.0), np.flatnonzero(running))
    return flows["level"] * flows["weight"]


@entry_kernel
def _share(net: Shared, running: Ints) -> None:
    for index in running:
        seat(net, index)
    for index in running:
        launch(net, index, 0.0)
    settle(net, 0.0)


@lean_kernel
def seat(net: Shared, index: int) -> None:
    """Put a flow on its links, at no rate yet."""
    flow = net.flows[index]
    for position in range(flow["first"], flow["end"]):
        hop = net.hops[position]
        link = net.links[hop["link"]]
        place = net.seats[link["end"]]
        place["flow"], place["hop"], place["mass"] = index, position, flow["weight"] * hop["share"]
        hop["seat"] = link["end"]
        link["end"] += 1
        link["mass"] += place["mass"]
        link["peak_flows"] = max(link["peak_flows"], link["end"] - link["first"])


@lean_kernel
def launch(net: Shared, index: int, now_s: float) -> None:
    """Start a seated flow at its least equal share, which is often its fair rate already."""
    flow, level = net.flows[index], np.inf
    for position in range(flow["first"], flow["end"]):
        link = net.links[net.hops[position]["link"]]
        equal = link["capacity"] / max(link["mass"], net.seats[net.hops[position]["seat"]]["mass"])
        if equal < level:
            level, flow["owner"] = equal, net.hops[position]["link"]
    _disturb(net, flow["owner"], level)
    _set_level(net, flow, level, now_s)


@lean_kernel
def unseat(net: Shared, index: int, now_s: float) -> None:
    flow = net.flows[index]
    for position in range(flow["first"], flow["end"]):
        hop = net.hops[position]
        link = net.links[hop["link"]]
        link["end"] -= 1
        place, last = net.seats[hop["seat"]], net.seats[link["end"]]
        link["mass"] -= place["mass"]
        place["flow"], place["hop"], place["mass"] = last["flow"], last["hop"], last["mass"]
        net.hops[last["hop"]]["seat"] = hop["seat"]
        if link["end"] == link["first"]:
            link["low"], link["ceiling"], link["mass"] = -np.inf, np.inf, 0.0
    _set_level(net, flow, 0.0, now_s)
    flow["owner"] = IDLE


@lean_kernel
def drain_s(flow: Any) -> float:
    """When the last byte leaves, at the present rate."""
    return flow["since_s"] + flow["left_bytes"] / (flow["level"] * flow["weight"])


@lean_kernel
def settle(net: Shared, now_s: float) -> int:
    """Balance every disturbed link, and return the work done."""
    work = 0
    while least(net.disturbed) < np.inf:
        index = pop(net.disturbed)
        _balance(net, index, now_s)
        work += net.links[index]["end"] - net.links[index]["first"]
    return work


@lean_kernel
def _balance(net: Shared, index: int, now_s: float) -> None:
    """Give the link's own flows what the others leave, and take over any that run faster than that."""
    link = net.links[index]
    level, count, mass, others = _fair_level(net, index)
    first_s = np.inf
    for position in range(count):
        flow = net.flows[net.held[position]]
        if flow["owner"] != index:
            _disturb(net, flow["owner"], flow["level"])
            flow["owner"] = index
        if flow["level"] != level:
            _set_level(net, flow, level, now_s)
        first_s = min(first_s, drain_s(flow))
    _account(link, now_s)
    own = mass * level if count else 0.0
    slack = max(net.tolerance * own, EXACT * link["capacity"])
    link["load"], link["high"], link["queued"] = own + others, link["capacity"] + slack, 0
    link["low"] = link["capacity"] - slack if count else -np.inf
    link["ceiling"] = level * (1 + net.tolerance) if count else np.inf
    if count:
        put(net.drains, index, first_s)


@lean_kernel
def _fair_level(net: Shared, index: int) -> tuple[float, int, float, float]:
    """The level that fills the link, if other links' flows keep theirs where it is lower.

    Also the number and mass of the flows that it holds back, listed in `held`, and the others' load.
    """
    link, level = net.links[index], np.inf
    while True:
        count, mass, others, highest, whole = 0, 0.0, 0.0, 0.0, 0.0
        for position in range(link["first"], link["end"]):
            # Arithmetic in place of branches, which the processor could not predict.
            place = net.seats[position]
            flow = net.flows[place["flow"]]
            held = (flow["owner"] == index) | (flow["level"] > level * (1 + _TIE))
            net.held[count] = place["flow"]
            count += held
            kept = flow["level"] * (not held)
            mass, others = mass + place["mass"] * held, others + place["mass"] * kept
            highest, whole = max(highest, kept), whole + place["mass"]
        room = link["capacity"] - others
        if count == 0 and room >= -_TIE * link["capacity"]:
            return level, count, mass, others
        # Each estimate is at most the answer, so after the first they only rise.
        estimate = max(room / mass if count else 0.0, link["capacity"] / whole)
        if highest <= estimate * (1 + _TIE) and level == np.inf:
            return estimate, count, mass, others
        if estimate <= level < np.inf:
            return level, count, mass, others
        level = estimate


@lean_kernel
def _set_level(net: Shared, flow: Any, level: float, now_s: float) -> None:
    flow["left_bytes"] -= flow["level"] * flow["weight"] * (now_s - flow["since_s"])
    change = (level - flow["level"]) * flow["weight"]
    flow["level"], flow["since_s"] = level, now_s
    for position in range(flow["first"], flow["end"]):
        hop = net.hops[position]
        link = net.links[hop["link"]]
        if link["since_s"] != now_s:
            _account(link, now_s)
        link["load"] += change * hop["share"]
        if not link["queued"] and (
            not link["low"] <= link["load"] <= link["high"] or level > link["ceiling"]
        ):
            _disturb(net, hop["link"], link["ceiling"] if link["ceiling"] < np.inf else level)


@lean_kernel
def _disturb(net: Shared, index: int, level: float) -> None:
    if not net.links[index]["queued"]:
        net.links[index]["queued"] = 1
        put(net.disturbed, index, level)


@lean_kernel
def _account(link: Any, now_s: float) -> None:
    elapsed_s = now_s - link["since_s"]
    link["carried_bytes"] += link["load"] * elapsed_s
    link["full_s"] += elapsed_s * (link["load"] > FULL * link["capacity"])
    link["since_s"] = now_s
