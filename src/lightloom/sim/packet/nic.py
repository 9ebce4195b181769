"""What a NIC does: go-back-N with time-outs and a retry limit, and DCQCN."""

from typing import Any

import numpy as np

from lightloom.base.kernel import lean_kernel
from lightloom.sim.flow.heap import put
from lightloom.sim.packet.state import ACK, CNP, DATA, HEADER_BYTES, NAK, NONE, PacketState

_GAIN = 1 / 256
_ADDITIVE_STEP, _HYPER_STEP = 5 / 25e3, 50 / 25e3  # of the line rate
_LEAST_RATE = 100 / 25e3


@lean_kernel
def may_queue(m: PacketState, index: int) -> bool:
    """Whether a flow may take another turn in its NIC's queue. If only its rate forbids it, it is woken."""
    flow = m.flows[index]
    if flow["turns"] >= flow["most_turns"] or flow["next"] + flow["turns"] >= _stop(flow):
        return False
    if flow["ready_s"] > m.tally[0]["now_s"]:
        put(m.events, len(m.wires) + len(m.ports) + index, flow["ready_s"])
        return False
    return True


@lean_kernel
def _stop(flow: Any) -> int:
    return min(flow["limit"], flow["acked"] + flow["window"]) if flow["failed_s"] == np.inf else 0


@lean_kernel
def fill(m: PacketState, packet: Any) -> bool:
    """Turn a flow's turn into its next packet, if it still has one."""
    flow, setup, tally = m.flows[packet["flow"]], m.setup[0], m.tally[0]
    flow["turns"] -= 1
    if flow["next"] >= _stop(flow):
        return False
    payload = flow["last_bytes"] if flow["next"] == flow["limit"] - 1 else setup["mtu"]
    packet["kind"], packet["number"], packet["bytes"] = DATA, flow["next"], payload + HEADER_BYTES
    flow["next"] += 1
    tally["sent_bytes"] += payload
    if flow["rate"] < flow["line"]:
        _recover(flow, setup, tally["now_s"])
        flow["ready_s"] = max(flow["ready_s"], tally["now_s"]) + packet["bytes"] / flow["rate"]
    return True


@lean_kernel
def receive(m: PacketState, packet: Any) -> int:
    """Take in a data packet. Returns the kind of reply that it draws, or NONE."""
    flow, tally, payload = m.flows[packet["flow"]], m.tally[0], packet["bytes"] - HEADER_BYTES
    tally["arrived_bytes"] += payload
    ahead = packet["number"] - flow["expected"]
    if ahead > flow["tolerance"]:
        repeated, flow["nak_for"] = flow["nak_for"] == flow["expected"], flow["expected"]
        tally["naks"] += not repeated
        return NONE if repeated else NAK
    ring = flow["tolerance"] + 1
    if ahead < 0 or m.seen[flow["seen_at"] + packet["number"] % ring]:
        return ACK if ahead < 0 else NONE
    flow["delivered_bytes"] += payload
    m.seen[flow["seen_at"] + packet["number"] % ring] = True
    while m.seen[flow["seen_at"] + flow["expected"] % ring]:
        m.seen[flow["seen_at"] + flow["expected"] % ring] = False
        flow["expected"] += 1
        flow["unacked"] += 1
    if flow["expected"] == flow["limit"]:
        _report(m, packet["flow"])
    elif flow["unacked"] < min(m.setup[0]["ack_every"], flow["window"] // 4 + 1):
        return NONE
    flow["unacked"] = 0
    return ACK


@lean_kernel
def should_notify(m: PacketState, packet: Any) -> bool:
    flow, now_s = m.flows[packet["flow"]], m.tally[0]["now_s"]
    if not packet["marked"] or now_s < flow["notified_s"] + m.setup[0]["notify_gap_s"]:
        return False
    flow["notified_s"] = now_s
    return True


@lean_kernel
def hear(m: PacketState, packet: Any) -> None:
    """The sender gets a reply."""
    flow, now_s = m.flows[packet["flow"]], m.tally[0]["now_s"]
    if packet["kind"] == CNP:
        _cut(flow, m.setup[0], now_s)
        return
    if packet["number"] > flow["acked"]:
        flow["acked"], flow["tries"], flow["heard_s"] = packet["number"], 0, now_s
    if packet["kind"] == NAK or flow["next"] < flow["acked"]:
        flow["next"] = flow["acked"]


@lean_kernel
def check_timeout(m: PacketState, index: int, event: int) -> None:
    """The timer is not moved by each acknowledgement. It looks at the last one when it fires."""
    flow, setup, tally = m.flows[index], m.setup[0], m.tally[0]
    if flow["acked"] == flow["limit"] or flow["failed_s"] < np.inf:
        return
    if flow["heard_s"] + setup["timeout_s"] <= tally["now_s"]:
        tally["timeouts"] += 1
        if flow["tries"] == setup["retries"]:
            flow["failed_s"] = tally["now_s"]
            _report(m, index)
            return
        flow["tries"], flow["next"], flow["heard_s"] = flow["tries"] + 1, flow["acked"], tally["now_s"]
    put(m.events, event, flow["heard_s"] + setup["timeout_s"])


@lean_kernel
def _report(m: PacketState, index: int) -> None:
    m.done[m.tally[0]["done"]] = index
    m.tally[0]["done"] += 1
    m.flows[index]["done_s"] = m.tally[0]["now_s"]


@lean_kernel
def _cut(flow: Any, setup: Any, now_s: float) -> None:
    _recover(flow, setup, now_s)
    if flow["cut_s"] >= 0:
        quiet_periods = max(np.floor((now_s - flow["cut_s"]) / setup["alpha_period_s"]) - 1, 0.0)
        flow["alpha"] = flow["alpha"] * (1 - _GAIN) ** (quiet_periods + 1) + _GAIN
    if flow["stage"]:
        flow["target"] = flow["rate"]
    flow["rate"] = max(flow["rate"] * (1 - flow["alpha"] / 2), _LEAST_RATE * flow["line"])
    flow["stage"], flow["cut_s"], flow["raised_s"] = 0, now_s, now_s


@lean_kernel
def _recover(flow: Any, setup: Any, now_s: float) -> None:
    """Catch up with the increase timer: halfway to the target, which itself rises after the first step."""
    while flow["rate"] < flow["line"] and flow["raised_s"] + setup["raise_period_s"] <= now_s:
        step = 0.0 if flow["stage"] == 0 else _ADDITIVE_STEP if flow["stage"] == 1 else _HYPER_STEP
        flow["target"] += step * flow["line"]
        flow["rate"] = min((flow["rate"] + flow["target"]) / 2, flow["line"])
        flow["target"] = min(flow["target"], flow["line"])
        flow["stage"], flow["raised_s"] = flow["stage"] + 1, flow["raised_s"] + setup["raise_period_s"]
