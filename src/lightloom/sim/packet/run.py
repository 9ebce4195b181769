"""The flow simulator's traffic, stages and faults, played with packets."""

import math
from dataclasses import replace

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.errors import InputError
from lightloom.base.kernel import lean_kernel
from lightloom.model.fault_events import NO_FAULTS, FaultEvents
from lightloom.model.graph import LinkGraph
from lightloom.model.traffic import Traffic
from lightloom.network.routing.ecmp import Router
from lightloom.sim.flow.engine import Work, admit, deliver, open_task
from lightloom.sim.flow.heap import least, pop
from lightloom.sim.flow.result import Simulation
from lightloom.sim.flow.run import FlowRun
from lightloom.sim.flow.settings import Settings, timeout_s
from lightloom.sim.flow.sharing import IDLE, STALLED, Shared, unseat
from lightloom.sim.packet.fabric import PacketFabric
from lightloom.sim.packet.state import HEADER_BYTES
from lightloom.sim.timers.transport import ack_timeout_s
from lightloom.spec.roce import ROCE_DSCP, Roce

MAX_FLOWS, MAX_PACKET_HOPS = 1_000_000, 5e9
_ROUND_TRIPS = 4  # of data that a relayed flow keeps in flight


def run_packets(
    network: LinkGraph,
    traffic: Traffic,
    settings: Settings,
    faults: FaultEvents = NO_FAULTS,
    roce: Roce | None = None,
) -> Simulation:
    run = _PacketRun(network, traffic, settings, faults, roce or Roce(reorder=True))
    return replace(run.play("Simulating packets"), engine="packet")


def _retrying(roce: Roce, settings: Settings) -> tuple[float, int]:
    """The ACK time-out and the retries. They are the NIC's own, unless the run has another time-out."""
    if settings.timeout_s != timeout_s(roce):
        return settings.timeout_s / max(roce.retries, 1), roce.retries
    wait_s = min(ack_timeout_s(roce), roce.collective_timeout_s)
    return wait_s, min(roce.retries, math.ceil(roce.collective_timeout_s / wait_s) - 1)


class _PacketRun(FlowRun):
    """Stages open and close as in the flow simulator. Packets, and not fair rates, say when a flow ends."""

    def __init__(
        self, network: LinkGraph, traffic: Traffic, settings: Settings, faults: FaultEvents, roce: Roce
    ) -> None:
        super().__init__(network, traffic, replace(settings, retry_s=0.0), faults)  # The NICs retry.
        flows = len(self.records)
        if flows > MAX_FLOWS:
            raise InputError(
                f"--engine: packets take at most {MAX_FLOWS:,} distinct flows, not {flows:,}. Use flow."
            )
        self.steady[:] = False  # no link stands for another
        self.fabric = PacketFabric(network, roce, np.full(flows, ROCE_DSCP), settings.seed)
        setup = self.fabric.memory.setup
        setup["timeout_s"], setup["retries"] = _retrying(roce, settings)
        self.due_bytes = np.zeros(flows)  # that each flow will have delivered when its message ends
        self.posted = np.zeros(flows, bool)

    def _begin_epoch(self) -> None:
        rerouted = not np.array_equal(self.routed_for, self.believed)
        super()._begin_epoch()
        if not len(self.fabric.memory.hops) and not self.posted.any():
            self._refuse_too_many_packets()
            self._size_windows()
        self.fabric.set_rates(self.actual)
        if rerouted:
            src, dst, network = self.flows.src, self.flows.dst, self.network
            router, back = Router(network, self.settings.routing, self.settings.seed), None
            if not network.ranks_forward:
                back = router.paths(dst, src, np.arange(len(src)), self.believed, self.steady)[0]
            self.fabric.route(np.arange(len(src)), src, dst, self.paths, back)

    def _refuse_too_many_packets(self) -> None:
        shares = np.append(0, self.paths.share.cumsum())
        hop_bytes = self.work.size_bytes * (shares[self.paths.end] - shares[self.paths.first])
        by_pattern = np.append(np.diff(np.append(0, hop_bytes.cumsum())[self.flows.start]), 0)
        pattern, scale, repeats = (self.work.stages[name] for name in ("pattern", "scale", "repeats"))
        hops = (by_pattern[pattern] * scale) @ repeats / self.fabric.roce.mtu_bytes
        if hops > MAX_PACKET_HOPS:
            raise InputError(
                f"--engine: this takes {hops:.1e} packet hops, over the limit of {MAX_PACKET_HOPS:.0e}. "
                "Use flow, or less data."
            )

    def _size_windows(self) -> None:
        """A rank that relays has no PFC to hold senders back, so a window of a few round trips does."""
        window, mtu_bytes = self.fabric.flows["window"], self.fabric.roce.mtu_bytes
        if self.network.ranks_forward:
            hops = self.paths.end - self.paths.first
            latency_s = np.nan_to_num(self.paths.latency_s, posinf=0.0)
            round_trip = 2 * latency_s * self.network.bytes_per_s.max(initial=0) / mtu_bytes + hops
            window = np.minimum(window, np.maximum(_ROUND_TRIPS * round_trip, 32))
        self.fabric.set_windows(window, window * self.fabric.roce.reorder)

    def _advance(self, until_s: float) -> bool:
        clock, fabric = self.clock, self.fabric
        fresh = self.work.fresh[: _open_due(self.work, self.net)]
        fresh = fresh[~self.posted[fresh]]
        if len(fresh):
            size_bytes = np.maximum(np.ceil(self.records["left_bytes"][fresh]), 1)
            fabric.post(fresh, size_bytes)
            self.posted[fresh], self.due_bytes[fresh] = True, self.due_bytes[fresh] + size_bytes
        if self._over():
            return True
        sample_s = len(self.samples) * self.sample_s
        stop_s = min(until_s, sample_s, least(self.work.timers), clock["stalled_s"] + self.settings.timeout_s)
        done = fabric.run(stop_s, stop_when_done=True)
        clock["now_s"] = fabric.now_s
        if len(done):
            self._finish(done)
        if clock["now_s"] >= sample_s:
            self._sample()
        return clock["now_s"] >= until_s or self._over()

    def _finish(self, done: Ints) -> None:
        gave_up = self.fabric.flows["failed_s"][done] < np.inf
        self.posted[done] = False
        _deliver_all(self.work, self.net, done[~gave_up])
        if gave_up.any():
            self.records["owner"][done[gave_up]], self.clock["stalled_s"] = STALLED, -np.inf
        elif self.clock["stalled_s"] < np.inf and not (self.records["owner"] == STALLED).any():
            self.clock["stalled_s"] = np.inf

    def _end_epoch(self, began_s: float) -> None:
        super()._end_epoch(began_s)
        wire_bytes = self.carried_bytes * (1 + HEADER_BYTES / self.fabric.roce.mtu_bytes)
        self.full_s = wire_bytes / self.network.bytes_per_s
        self.records["left_bytes"] = self.due_bytes - self.fabric.flows["delivered_bytes"]

    def _carried_bytes(self) -> Floats:
        return self.fabric.ports["carried_bytes"].copy()


@lean_kernel
def _open_due(work: Work, net: Shared) -> int:
    """Returns how many of `work.fresh` have started."""
    clock = work.clock[0]
    while least(work.timers) <= clock["now_s"]:
        open_task(work, net, pop(work.timers))
    fresh = clock["fresh"]
    admit(work, net)
    return fresh


@lean_kernel
def _deliver_all(work: Work, net: Shared, done: Ints) -> None:
    """A stage that stands for several runs sends their bytes at once, so their other flights are added."""
    clock = work.clock[0]
    for index in done:
        flow = net.flows[index]
        link = flow["owner"]
        if link == STALLED:  # its last packets were past the failure
            link, flow["owner"], flow["latency_s"] = 0, IDLE, 0.0
        else:
            unseat(net, index, clock["now_s"])
        clock["flows_done"] += 1
        flight_s = flow["latency_s"] * (work.stages[flow["stage"]]["repeats"] - 1)
        flow["since_s"] = clock["now_s"] - flow["latency_s"]
        for end in range(1 + (flow["dst_thread"] != flow["src_thread"])):
            deliver(
                work, flow["stage"], flow["dst_thread"] if end else flow["src_thread"], index, link, flight_s
            )
