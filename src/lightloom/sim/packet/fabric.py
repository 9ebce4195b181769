"""A network of switches and NICs that moves packets, with the controls that faults and drivers need."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.graph import LinkGraph, Paths
from lightloom.sim.flow.heap import new_heap, put
from lightloom.sim.packet import state
from lightloom.sim.packet.engine import advance
from lightloom.sim.packet.state import HEADER_BYTES, NONE, PRIORITIES, PacketState, Records
from lightloom.sim.timers.transport import ack_timeout_s
from lightloom.sim.timers.watchdog import reaction_bytes
from lightloom.spec.roce import BULK_DSCP, NOTIFY_DSCP, ROCE_DSCP, Roce

ROCE_PRIORITY = ROCE_DSCP >> 3
# The period of alpha's decay, the least gap between notifications, and the increase timer.
_DCQCN_S = {"paper": (50e-6, 50e-6, 55e-6), "connectx": (1e-6, 4e-6, 300e-6)}
_ECN_MIN_S = 100e3 / (25e9 / 8)
_HYSTERESIS_PACKETS = 3


class PacketFabric:
    """A flow is a queue pair. Give it a route, post messages to it, and run."""

    def __init__(self, network: LinkGraph, roce: Roce, dscp: Ints, seed: int = 0) -> None:
        self.network, self.roce = network, roce
        links, flows = len(network.src), _flows(roce, dscp)
        wires = _filled(2 * links + len(flows), state.WIRE, head=NONE)
        buffer_bytes = np.where(np.arange(len(network.names)) >= network.ranks, roce.buffer_bytes, np.inf)
        random = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        self.memory = PacketState(
            tally=_filled(1, state.TALLY, free=NONE, random=random),
            setup=_setup(roce),
            events=new_heap(len(wires) + links + 2 * len(flows)),
            ports=_ports(network, roce),
            queues=_filled(links * PRIORITIES, state.QUEUE, head=NONE, paused_s=np.inf, resumed_s=-np.inf),
            nodes=_filled(len(buffer_bytes), state.NODE, free_bytes=buffer_bytes),
            wires=wires,
            packets=np.zeros(0, state.PACKET),
            hops=np.zeros(0, state.HOP),
            flows=flows,
            seen=np.zeros(0, np.bool_),
            done=np.zeros(2 * len(flows), np.int32),
        )
        self.flows, self.ports, self.tally = flows, self.memory.ports, self.memory.tally[0]
        self.set_windows(flows["window"], flows["tolerance"])

    @property
    def now_s(self) -> float:
        return float(self.tally["now_s"])

    def set_windows(self, window: ArrayLike, tolerance: ArrayLike) -> None:
        """Packets that each flow may have unacknowledged, and early at its receiver. Before any is sent."""
        self.flows["window"], self.flows["tolerance"] = window, tolerance
        rings = self.flows["tolerance"] + 1
        self.flows["seen_at"] = np.cumsum(rings) - rings
        self.memory = self.memory._replace(seen=np.zeros(rings.sum(), np.bool_))

    def send_blindly(self, flows: Ints, size_bytes: float) -> None:
        """Let these flows send so much without waiting for replies or minding gaps, as datagrams do."""
        blind = np.isin(np.arange(len(self.flows)), flows)
        packets = math.ceil(size_bytes / self.roce.mtu_bytes)
        self.set_windows(*(np.where(blind, packets, self.flows[field]) for field in ("window", "tolerance")))

    def route(self, flows: Ints, src: Ints, dst: Ints, out: Paths, back: Paths | None = None) -> None:
        """Packets under way keep their old routes. With no `back`, replies only take time."""
        own = self.flows[flows]
        own["first"], own["end"] = self._add_hops(out, src, dst)
        own["return_s"] = out.latency_s if back is None else np.inf
        if back is not None:
            own["back_first"], own["back_end"] = self._add_hops(back, dst, src)
        rates = np.append(0, np.cumsum(self.network.bytes_per_s[self.memory.hops["link"]]))
        line = np.where(own["end"] > own["first"], rates[own["end"]] - rates[own["first"]], own["line"])
        own["rate"] = np.where(own["rate"] < own["line"], own["rate"], line)
        own["line"], own["target"] = line, np.where(own["target"] < own["line"], own["target"], line)
        # A flow with no route stops for good, unless its lost turns are given back.
        own["turns"] *= self.flows["end"][flows] > self.flows["first"][flows]
        own["most_turns"] = (
            own["window"] if self.network.ranks_forward else np.maximum(own["end"] - own["first"], 1)
        )
        self.flows[flows] = own

    def post(self, flows: Ints, size_bytes: ArrayLike) -> None:
        """Start one message on each flow, whose last one must have arrived."""
        mtu, whole = int(self.roce.mtu_bytes), np.maximum(np.ceil(size_bytes), 1).astype(np.int64)
        self.flows["limit"][flows] += -(-whole // mtu)
        self.flows["last_bytes"][flows] = (whole - 1) % mtu + 1
        self.flows["heard_s"][flows], self.flows["done_s"][flows] = self.now_s, np.inf
        first = len(self.memory.wires) + len(self.ports)  # the number of the first flow's event
        timeout_s = self.now_s + self.memory.setup["timeout_s"][0]
        for flow in flows.tolist():
            put(self.memory.events, first + flow, self.now_s)
            put(self.memory.events, first + len(self.flows) + flow, timeout_s)

    def run(self, until_s: float = math.inf, *, stop_when_done: bool = False) -> Ints:
        """Returns the flows whose messages arrived or failed meanwhile."""
        reserve = int(self.flows["most_turns"].max(initial=0)) + 16
        while not advance(self.memory, float(until_s), reserve, stop_when_done):
            if self.tally["free_count"] < reserve:
                self._add_packets(max(len(self.memory.packets), 4096, reserve))
        done, self.tally["done"] = self.memory.done[: self.tally["done"]].copy(), 0
        return done

    def set_loss(self, loss: Floats) -> None:
        """The share of packets that each link loses."""
        self.ports["loss"] = loss

    def set_rates(self, bytes_per_s: Floats) -> None:
        """A link with no rate loses all that it is sent."""
        self.ports["s_per_byte"] = 1 / np.where(bytes_per_s > 0, bytes_per_s, self.network.bytes_per_s)
        loss = np.pad(self.network.loss, (0, len(bytes_per_s) - len(self.network.loss)))
        self.set_loss(np.where(bytes_per_s > 0, loss, 1.0))

    def storm(self, links: Ints, raging: bool) -> None:
        """The hosts at the far ends of `links` send pauses without end, or stop doing so."""
        queues = links * PRIORITIES + ROCE_PRIORITY
        self.memory.queues["paused_s"][queues] = self.now_s if raging else np.inf
        self.memory.queues["resumed_s"][queues] = self.now_s
        self._set_bits("paused", links, raging and self.roce.pfc)

    def paused_since(self) -> Floats:
        """For each link's lossless queue; infinite if it is not paused."""
        return np.where(self.ports["paused"] >> ROCE_PRIORITY & 1, self._lossless["paused_s"], np.inf)

    def quiet_since(self, since_s: float) -> Bools:
        return np.isinf(self.paused_since()) & (self._lossless["resumed_s"] <= since_s)

    def waits(self) -> tuple[Ints, Ints]:
        """Pairs of paused links: the first brought packets that now wait for the second."""
        packets, paused = self.memory.packets, np.isfinite(self.paused_since())
        held = packets[(packets["kind"] == state.DATA) & (packets["ingress"] != NONE)]
        came, leaves = held["ingress"] // PRIORITIES, self.memory.hops["link"][held["hop"]]
        return came[paused[came] & paused[leaves]], leaves[paused[came] & paused[leaves]]

    def override(self, links: Ints, action: str) -> None:
        """Make lossless queues ignore pauses and `forward` or `drop`. Any other action restores them."""
        self._set_bits("dropping", links, action == "drop")
        self._set_bits("deaf", links, action in ("drop", "forward"))

    @property
    def _lossless(self) -> Records:
        return self.memory.queues[ROCE_PRIORITY::PRIORITIES]

    def _set_bits(self, field: str, links: Ints, value: bool) -> None:
        self.ports[field][links] = self.ports[field][links] & ~(1 << ROCE_PRIORITY) | value << ROCE_PRIORITY
        for link, free_s in zip(links.tolist(), self.ports["free_s"][links], strict=True):
            put(self.memory.events, len(self.memory.wires) + link, max(self.now_s, free_s))

    def _add_packets(self, count: int) -> None:
        old = self.memory.packets
        new = _filled(count, state.PACKET, kind=NONE, next=len(old) + 1 + np.arange(count))
        new["next"][-1], self.tally["free"] = self.tally["free"], len(old)
        self.tally["free_count"] += count
        self.memory = self.memory._replace(packets=np.concatenate([old, new], dtype=state.PACKET))

    def _add_hops(self, paths: Paths, src: Ints, dst: Ints) -> tuple[Ints, Ints]:
        """Each flow's links, grouped by the node that they leave. Returns its choices at `src`."""
        nodes, old = len(self.network.names), self.memory.hops
        flow, entry = entries(paths)
        link = paths.link[entry]
        leaves = flow * nodes + self.network.src[link]
        order = np.argsort(leaves, kind="stable")
        flow, link, leaves = flow[order], link[order], leaves[order]

        def choices(keys: Ints) -> tuple[Ints, Ints]:
            return len(old) + np.searchsorted(leaves, keys), len(old) + np.searchsorted(leaves, keys, "right")

        first, end = choices(flow * nodes + self.network.dst[link])
        end = np.where(self.network.dst[link] == dst[flow], first, end)
        new = _filled(len(link), state.HOP, link=link, share=paths.share[entry][order], first=first, end=end)
        self.memory = self.memory._replace(hops=np.concatenate([old, new], dtype=state.HOP))
        return choices(np.arange(len(src)) * nodes + src)


def entries(paths: Paths) -> tuple[Ints, Ints]:
    """For every link of every flow: the flow, and the place in `paths.link`."""
    counts = paths.end - paths.first
    flow = np.repeat(np.arange(len(counts)), counts)
    return flow, np.arange(len(flow)) + (paths.first - np.cumsum(counts) + counts)[flow]


def early_packets(roce: Roce) -> int:
    """How far ahead of a gap a receiver still accepts packets."""
    return _window(roce) // 2 * roce.reorder


def _window(roce: Roce) -> int:
    return max(int(roce.window_bytes // roce.mtu_bytes), 2)


def _filled(count: int, dtype: np.dtype[np.void], **fields: ArrayLike) -> Records:
    records = np.zeros(count, dtype)
    for name, value in fields.items():
        records[name] = value
    return records


def _setup(roce: Roce) -> Records:
    alpha_period_s, notify_gap_s, raise_period_s = _DCQCN_S[roce.dcqcn]
    return _filled(
        1,
        state.SETUP,
        mtu=roce.mtu_bytes,
        ack_every=roce.ack_every,
        timeout_s=ack_timeout_s(roce),
        retries=roce.retries,
        lossless=roce.pfc << ROCE_PRIORITY,
        lossy_alpha=roce.lossy_alpha,
        xoff_bytes=roce.xoff_bytes,
        xon_bytes=max(roce.xoff_bytes - _HYSTERESIS_PACKETS * roce.mtu_bytes, 0),
        ecn_chance=roce.ecn_chance,
        alpha_period_s=alpha_period_s,
        notify_gap_s=notify_gap_s,
        raise_period_s=raise_period_s,
        strict=roce.scheduler == "strict",
        adaptive=roce.routing == "adaptive",
        notify_priority=(NOTIFY_DSCP >> 3) * roce.trust_dscp,
    )


def _ports(network: LinkGraph, roce: Roce) -> Records:
    """Headroom holds a round trip on the cable, what the peer sends until it reacts, and three packets."""
    rate = network.bytes_per_s
    late_bytes = reaction_bytes(rate)
    needed = 2 * network.latency_s * rate + late_bytes + 3 * (roce.mtu_bytes + HEADER_BYTES)
    ecn_min = _ECN_MIN_S * rate if roce.ecn_min_bytes is None else roce.ecn_min_bytes
    return _filled(
        len(rate),
        state.PORT,
        node=network.src,
        peer=network.dst,
        s_per_byte=1 / rate,
        delay_s=network.latency_s,
        pause_delay_s=network.latency_s + late_bytes / rate,
        ecn_min=ecn_min if roce.ecn else np.inf,
        ecn_max=roce.ecn_max_bytes or 4 * ecn_min,
        headroom_bytes=needed if roce.headroom_bytes is None else roce.headroom_bytes,
    )


def _flows(roce: Roce, dscp: Ints) -> Records:
    return _filled(
        len(dscp),
        state.FLOW,
        dscp_class=dscp >> 3,
        priority=(dscp >> 3) * roce.trust_dscp,
        reacts=dscp != BULK_DSCP,
        window=_window(roce),
        tolerance=early_packets(roce),
        nak_for=NONE,
        alpha=1.0,
        cut_s=-1.0,
        notified_s=-np.inf,
        failed_s=np.inf,
    )
