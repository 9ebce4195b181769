"""The event loop."""

import numpy as np

from lightloom.base.kernel import lean_kernel
from lightloom.sim.flow.heap import least, pop, put
from lightloom.sim.packet.nic import check_timeout, fill, hear, may_queue, receive, should_notify
from lightloom.sim.packet.state import (
    BY_WATCHDOG,
    CNP,
    DATA,
    HEADER_BYTES,
    NONE,
    ON_LINK,
    PAUSE,
    PRIORITIES,
    TURN,
    PacketState,
    drop,
    launch,
    new_packet,
    recycle,
    uniform,
    wake,
)
from lightloom.sim.packet.switch import forward, next_packet, obey

_SLICE = 5_000_000  # events, before control returns for interrupts


@lean_kernel
def advance(m: PacketState, until_s: float, reserve: int, stop_when_done: bool) -> bool:
    """Play events up to `until_s`, or until a flow is done.

    False if it paused earlier, to be called again: with more packets, if fewer than `reserve` are free.
    """
    tally, ports_at = m.tally[0], len(m.wires)
    flows_at = ports_at + len(m.ports)
    timeouts_at = flows_at + len(m.flows)
    for _ in range(_SLICE):
        next_s = least(m.events)
        if stop_when_done and tally["done"] and next_s > tally["now_s"]:
            return True
        if next_s > until_s or next_s == np.inf:
            tally["now_s"] = until_s if until_s < np.inf else tally["now_s"]
            return True
        if tally["free_count"] < reserve:
            return False
        tally["now_s"], event = next_s, int(m.events[1]["item"])
        link = flow = NONE
        if event < ports_at:
            link, flow = _arrive(m, event)
        else:
            pop(m.events)
            if event < flows_at:
                link = event - ports_at
            elif event < timeouts_at:
                flow = event - flows_at
            else:
                flow = event - timeouts_at
                check_timeout(m, flow, event)
        if link != NONE:
            if m.ports[link]["free_s"] <= next_s:
                flow = _send(m, link)
            wake(m, link)
        while flow != NONE and may_queue(m, flow):
            m.flows[flow]["turns"] += 1
            _inject(m, new_packet(m, TURN, flow, m.flows[flow]["priority"], 0))
    return False


@lean_kernel
def _arrive(m: PacketState, wire: int) -> tuple[int, int]:
    """A wire's first packet reaches its end. Returns a link or a flow that may now have work."""
    index = int(m.wires[wire]["head"])
    packet = m.packets[index]
    m.wires[wire]["head"] = packet["next"]
    if packet["next"] == NONE:
        pop(m.events)
    else:
        put(m.events, wire, m.packets[packet["next"]]["time_s"])
    link, flow = NONE, NONE
    if wire < len(m.ports):
        port, hop = m.ports[wire], m.hops[packet["hop"]]
        if port["loss"] > 0 and uniform(m.tally[0]) < port["loss"]:
            drop(m, index, ON_LINK)
            return link, flow
        if hop["first"] < hop["end"]:
            buffered = m.nodes[port["peer"]]["free_bytes"] < np.inf
            packet["ingress"] = wire * PRIORITIES + packet["priority"] if buffered else NONE
            return forward(m, index, hop["first"], hop["end"]), flow
    if packet["kind"] == DATA:
        _answer(m, index)
    elif packet["kind"] >= PAUSE:
        link = wire - len(m.ports)
        obey(m, link, packet)
    else:
        flow = int(packet["flow"])
        hear(m, packet)
    recycle(m, index)
    return link, flow


@lean_kernel
def _answer(m: PacketState, index: int) -> None:
    packet = m.packets[index]
    flow = m.flows[packet["flow"]]
    for kind in (receive(m, packet), CNP if should_notify(m, packet) else NONE):
        if kind != NONE:
            priority = m.setup[0]["notify_priority"] if kind == CNP else flow["priority"]
            _inject(m, new_packet(m, kind, packet["flow"], priority, flow["expected"]))


@lean_kernel
def _inject(m: PacketState, index: int) -> None:
    """A NIC queues a turn or a reply."""
    packet = m.packets[index]
    flow = m.flows[packet["flow"]]
    first, end = (
        (flow["first"], flow["end"]) if packet["kind"] == TURN else (flow["back_first"], flow["back_end"])
    )
    if first < end:
        packet["bytes"] += m.setup[0]["mtu"] * (packet["kind"] == TURN)
        wake(m, forward(m, index, first, end))
    elif packet["kind"] != TURN and flow["return_s"] < np.inf:
        launch(m, 2 * len(m.ports) + packet["flow"], index, m.tally[0]["now_s"] + flow["return_s"])
    else:
        recycle(m, index)


@lean_kernel
def _send(m: PacketState, link: int) -> int:
    """Start a port's next packet. Returns the flow whose turn that was, or NONE."""
    index, flow = next_packet(m, link), NONE
    if index == NONE:
        return flow
    port, packet, tally = m.ports[link], m.packets[index], m.tally[0]
    if packet["kind"] == TURN:
        flow = int(packet["flow"])
        if not fill(m, packet):
            recycle(m, index)
            return flow
    if port["dropping"] >> packet["priority"] & 1:
        drop(m, index, BY_WATCHDOG)
        return flow
    port["free_s"] = tally["now_s"] + packet["bytes"] * port["s_per_byte"]
    if packet["kind"] == DATA:
        port["carried_bytes"] += packet["bytes"] - HEADER_BYTES
        tally["data_hops"] += 1
    launch(m, link, index, port["free_s"] + port["delay_s"])
    return flow
