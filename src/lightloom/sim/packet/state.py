"""The simulator's memory, and the packet pool, wires and queues that all its kernels share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightloom.base.kernel import lean_kernel
from lightloom.sim.flow.heap import Heap, put

Records = NDArray[Any]
PRIORITIES = 8
NONE = -1
HEADER_BYTES = 82  # Ethernet with its preamble and gap, IP, UDP and the RoCE headers
# A TURN is a queue pair's place in its NIC's queue. It becomes DATA as it leaves.
TURN, DATA, ACK, NAK, CNP, PAUSE, RESUME = range(7)
NO_BUFFER, ON_LINK, BY_WATCHDOG = range(3)  # why a packet was dropped


def _record(floats: str, ints: str) -> np.dtype[Any]:
    return np.dtype([*((n, "f8") for n in floats.split()), *((n, "i4") for n in ints.split())], align=True)


# The sending end of a link. `backlog`, `paused`, `deaf` and `dropping` hold a bit for each priority.
PORT = _record(
    "s_per_byte delay_s pause_delay_s free_s loss headroom_bytes ecn_min ecn_max carried_bytes",
    "node peer backlog paused deaf dropping turn",
)
# Of a link and a priority: the queue that feeds it, and what the far end holds of what it brought.
QUEUE = _record("paused_s resumed_s", "head tail bytes held headroom pausing")
NODE = _record("free_bytes", "")  # of its shared buffer; infinite for a host
WIRE = _record("", "head tail")
PACKET = _record("time_s", "next flow number hop bytes kind priority ingress marked")
HOP = _record("share credit", "link first end")  # from `first` to `end` are the choices that follow it
FLOW = _record(
    "heard_s done_s failed_s delivered_bytes longest_wait_s "
    "return_s "  # how long a reply takes if it has no route
    "ready_s line rate target alpha cut_s raised_s notified_s",  # DCQCN
    "first end back_first back_end priority dscp_class reacts "
    "limit last_bytes next acked window turns most_turns tries stage "  # the sender
    "expected unacked nak_for tolerance seen_at",  # the receiver
)
SETUP = _record(
    "timeout_s lossy_alpha xoff_bytes xon_bytes ecn_chance alpha_period_s notify_gap_s raise_period_s",
    "mtu ack_every retries lossless strict adaptive notify_priority",
)
_COUNTERS = "free free_count done data_hops sent_bytes arrived_bytes pauses marks naks timeouts"
TALLY = np.dtype(
    [
        ("now_s", "f8"),
        ("random", "u8"),
        *((name, "i8") for name in _COUNTERS.split()),
        ("dropped_bytes", "i8", 3),  # by cause
        ("flow_drops", "i8", PRIORITIES),  # data packets that found no buffer, by DSCP class
    ],
    align=True,
)


class PacketState(NamedTuple):
    """Events are numbered: wires, then ports that may send, flows that may send, and flows' time-outs.

    Each link has a wire for packets and one for pauses. Each flow has one for replies that have no route.
    """

    tally: Records
    setup: Records
    events: Heap
    ports: Records
    queues: Records
    nodes: Records
    wires: Records
    packets: Records
    hops: Records
    flows: Records
    seen: NDArray[np.bool_]  # each flow's ring of packets that came early
    done: NDArray[np.int32]  # flows that have finished or failed since the last call


@lean_kernel
def uniform(tally: Any) -> float:
    tally["random"] = tally["random"] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (tally["random"] >> np.uint64(11)) / 2.0**53


@lean_kernel
def new_packet(m: PacketState, kind: int, flow: int, priority: int, number: int) -> int:
    tally = m.tally[0]
    index = tally["free"]
    packet = m.packets[index]
    tally["free"], tally["free_count"] = packet["next"], tally["free_count"] - 1
    packet["kind"], packet["flow"], packet["priority"], packet["number"] = kind, flow, priority, number
    packet["bytes"], packet["ingress"], packet["marked"] = HEADER_BYTES, NONE, 0
    return index


@lean_kernel
def recycle(m: PacketState, index: int) -> None:
    tally = m.tally[0]
    m.packets[index]["next"], m.packets[index]["kind"] = tally["free"], NONE
    tally["free"], tally["free_count"] = index, tally["free_count"] + 1


@lean_kernel
def drop(m: PacketState, index: int, cause: int) -> None:
    if m.packets[index]["kind"] == DATA:
        m.tally[0]["dropped_bytes"][cause] += m.packets[index]["bytes"] - HEADER_BYTES
    recycle(m, index)


@lean_kernel
def append(packets: Records, line: Any, index: int) -> bool:
    """Add a packet to a wire or a queue. True if that was empty."""
    packets[index]["next"] = NONE
    was_empty = line["head"] == NONE
    if was_empty:
        line["head"] = index
    else:
        packets[line["tail"]]["next"] = index
    line["tail"] = index
    return was_empty


@lean_kernel
def launch(m: PacketState, wire: int, index: int, arrival_s: float) -> None:
    """A wire keeps its order, so only its first packet needs an event."""
    m.packets[index]["time_s"] = arrival_s
    if append(m.packets, m.wires[wire], index):
        put(m.events, wire, arrival_s)


@lean_kernel
def wake(m: PacketState, link: int) -> None:
    """Have a port look at its queues once it is free, if there is anything that it may send."""
    port, event = m.ports[link], len(m.wires) + link
    if port["backlog"] & (port["deaf"] | ~port["paused"]) and not m.events[event]["place"]:
        put(m.events, event, max(port["free_s"], m.tally[0]["now_s"]))
