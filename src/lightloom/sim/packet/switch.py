"""What a switch does: choose a link, share its buffer, pause its neighbours, mark, and schedule."""

from typing import Any

import numpy as np

from lightloom.base.kernel import lean_kernel
from lightloom.sim.packet.state import (
    DATA,
    NO_BUFFER,
    NONE,
    PAUSE,
    PRIORITIES,
    RESUME,
    PacketState,
    append,
    drop,
    launch,
    new_packet,
    uniform,
)


@lean_kernel
def forward(m: PacketState, index: int, first: int, end: int) -> int:
    """Queue a packet on one of the hops from `first` to `end`. Returns the link, or NONE if it is dropped."""
    packet = m.packets[index]
    packet["hop"] = first if end - first == 1 else _choose(m, first, end, packet["priority"])
    link = int(m.hops[packet["hop"]]["link"])
    queue = m.queues[link * PRIORITIES + packet["priority"]]
    if packet["ingress"] != NONE and not _admit(m, packet, queue):
        if packet["kind"] == DATA:
            m.tally[0]["flow_drops"][m.flows[packet["flow"]]["dscp_class"]] += 1
        drop(m, index, NO_BUFFER)
        return NONE
    packet["time_s"] = m.tally[0]["now_s"]
    append(m.packets, queue, index)
    queue["bytes"] += packet["bytes"]
    m.ports[link]["backlog"] |= 1 << packet["priority"]
    return link


@lean_kernel
def _choose(m: PacketState, first: int, end: int, priority: int) -> int:
    """Adaptive routing takes the link that can send soonest. Otherwise each gets its share, in turns."""
    best, highest, total = int(first), -np.inf, 0.0
    for position in range(first, end):
        hop = m.hops[position]
        hop["credit"] += hop["share"]
        total += hop["share"]
        score = hop["credit"]
        if m.setup[0]["adaptive"]:
            port, queued = m.ports[hop["link"]], m.queues[hop["link"] * PRIORITIES + priority]["bytes"]
            wait_s = max(port["free_s"] - m.tally[0]["now_s"], 0.0) + queued * port["s_per_byte"]
            score = 1e-15 * score - wait_s
        if score > highest:
            best, highest = position, score
    m.hops[best]["credit"] -= total
    return best


@lean_kernel
def _admit(m: PacketState, packet: Any, queue: Any) -> bool:
    """A lossy packet is charged to its queue, and a lossless one to the link that it came by."""
    setup, size, link = m.setup[0], packet["bytes"], packet["ingress"] // PRIORITIES
    node, ingress = m.nodes[m.ports[link]["peer"]], m.queues[packet["ingress"]]
    fits = size <= node["free_bytes"]
    if not setup["lossless"] >> packet["priority"] & 1:
        if not fits or queue["bytes"] + size > setup["lossy_alpha"] * node["free_bytes"]:
            return False
    elif not fits or ingress["pausing"] or ingress["held"] + size > setup["xoff_bytes"]:
        if not ingress["pausing"]:
            _signal(m, packet["ingress"], PAUSE)
        if ingress["headroom"] + size > m.ports[link]["headroom_bytes"]:
            _resume_if_drained(m, packet["ingress"])
            return False
        ingress["headroom"] += size
        return True
    ingress["held"] += size
    node["free_bytes"] -= size
    return True


@lean_kernel
def _signal(m: PacketState, ingress: int, kind: int) -> None:
    """A pause holds until it is lifted, as if it were renewed in time."""
    link, tally = ingress // PRIORITIES, m.tally[0]
    m.queues[ingress]["pausing"] = kind == PAUSE
    tally["pauses"] += kind == PAUSE
    index = new_packet(m, kind, NONE, ingress % PRIORITIES, 0)
    launch(m, len(m.ports) + link, index, tally["now_s"] + m.ports[link]["pause_delay_s"])


@lean_kernel
def _resume_if_drained(m: PacketState, index: int) -> None:
    ingress = m.queues[index]
    if ingress["pausing"] and not ingress["headroom"] and ingress["held"] <= m.setup[0]["xon_bytes"]:
        _signal(m, index, RESUME)


@lean_kernel
def obey(m: PacketState, link: int, packet: Any) -> None:
    port, queue = m.ports[link], m.queues[link * PRIORITIES + packet["priority"]]
    if packet["kind"] == PAUSE:
        port["paused"] |= 1 << packet["priority"]
        queue["paused_s"] = m.tally[0]["now_s"]
    else:
        port["paused"] &= ~(1 << packet["priority"])
        queue["paused_s"], queue["resumed_s"] = np.inf, m.tally[0]["now_s"]


@lean_kernel
def next_packet(m: PacketState, link: int) -> int:
    """Take the packet whose turn it is out of the port's queues and the switch's buffer."""
    port = m.ports[link]
    ready = port["backlog"] & (port["deaf"] | ~port["paused"])
    if not ready:
        return NONE
    urgent = m.setup[0]["strict"] or ready >> m.setup[0]["notify_priority"]
    priority = PRIORITIES - 1 if urgent else (port["turn"] - 1) & (PRIORITIES - 1)
    while not ready >> priority & 1:
        priority = (priority - 1) & (PRIORITIES - 1)
    port["turn"], queue = priority, m.queues[link * PRIORITIES + priority]
    index = int(queue["head"])
    packet = m.packets[index]
    queue["head"], queue["bytes"] = packet["next"], queue["bytes"] - packet["bytes"]
    if queue["head"] == NONE:
        port["backlog"] &= ~(1 << priority)
    if packet["ingress"] != NONE:
        _release(m, packet, port)
        if packet["kind"] == DATA:
            _observe(m, packet, port, queue)
    return index


@lean_kernel
def _release(m: PacketState, packet: Any, port: Any) -> None:
    """Headroom is given back first."""
    ingress = m.queues[packet["ingress"]]
    shared = max(packet["bytes"] - ingress["headroom"], 0)
    ingress["headroom"] -= packet["bytes"] - shared
    ingress["held"] -= shared
    m.nodes[port["node"]]["free_bytes"] += shared
    _resume_if_drained(m, packet["ingress"])


@lean_kernel
def _observe(m: PacketState, packet: Any, port: Any, queue: Any) -> None:
    """Note how long the packet waited, and mark it by the queue that it leaves behind."""
    setup, tally, flow = m.setup[0], m.tally[0], m.flows[packet["flow"]]
    flow["longest_wait_s"] = max(flow["longest_wait_s"], tally["now_s"] - packet["time_s"])
    if queue["bytes"] > port["ecn_min"] and flow["reacts"]:
        chance = (
            setup["ecn_chance"] * (queue["bytes"] - port["ecn_min"]) / (port["ecn_max"] - port["ecn_min"])
        )
        if queue["bytes"] > port["ecn_max"] or uniform(tally) < chance:
            packet["marked"] = 1
            tally["marks"] += 1
