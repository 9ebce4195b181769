"""Packet windows: a fault that lives in queues meets a sample of the job's traffic, under the real timers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.base.units import format_time
from lightloom.chaos.cycles import find_cycle
from lightloom.chaos.twin.history import FabricHistory
from lightloom.chaos.twin.job import Slowdown, Stall
from lightloom.chaos.twin.testbed import Avoided, Pairs, Testbed
from lightloom.chaos.twin.window_traffic import sample_bytes, stress_of
from lightloom.chaos.verdict import Event, Reading
from lightloom.health.faults import Stream
from lightloom.sim.flow.sharing import fair_rates
from lightloom.sim.packet.fabric import ROCE_PRIORITY, PacketFabric
from lightloom.sim.timers.watchdog import Watchdog, promised_s
from lightloom.spec.experiment import Fault, FaultKind
from lightloom.spec.roce import BULK_DSCP, ROCE_DSCP

_STUCK_S = 1e-3  # no healthy pause lasts this long
_CONGESTING = (FaultKind.BUFFER_EXHAUSTION, FaultKind.INCAST)


@dataclass(frozen=True, slots=True)
class WindowResult:
    readings: dict[str, Reading]
    events: list[Event]
    holds: list[Stall]
    slowdowns: list[Slowdown]
    deadlock: str
    deadlocked_until_s: float


def run_window(history: FabricHistory, fault: Fault, cables: list[int]) -> WindowResult:
    return _Window(history, fault, cables).run()


def reordering_slowdown(bed: Testbed) -> Slowdown:
    """What adaptive routing costs receivers that take packets only in order."""
    fabric = PacketFabric(bed.network, bed.roce, np.full(len(bed.ring.src), ROCE_DSCP), bed.seed)
    flows = np.arange(len(bed.ring.src))
    fabric.route(flows, bed.ring.src, bed.ring.dst, *bed.routes(bed.ring, Avoided()))
    fabric.post(flows, sample_bytes(bed) / bed.roce.connections)
    fabric.run(bed.roce.collective_timeout_s)
    taken_s = min(fabric.flows["done_s"].max(), fabric.now_s)
    why = "adaptive routing reordered packets, which the receivers had sent again"
    return Slowdown(-math.inf, math.inf, max(1.0, taken_s / _fluid_s(bed, bed.ring)), why)


def _fluid_s(bed: Testbed, pairs: Pairs) -> float:
    """The sample's time on a healthy fabric."""
    rates = fair_rates(bed.routes(pairs, Avoided()).out, bed.network.bytes_per_s)
    return sample_bytes(bed) / bed.roce.connections / float(rates.min())


class _Window:
    """Its clock is the experiment's. The job's flows come first, then the fault's."""

    def __init__(self, history: FabricHistory, fault: Fault, cables: list[int]) -> None:
        bed, roce = history.bed, history.bed.roce
        self.history, self.bed, self.fault, self.stress = history, bed, fault, stress_of(bed, fault, cables)
        self.pairs = self.stress.job
        self.job = np.arange(len(self.pairs.src))
        self.others = len(self.job) + np.arange(len(self.stress.pairs.src))
        dscp = np.repeat([ROCE_DSCP, self.stress.dscp], [len(self.job), len(self.others)])
        self.fabric = PacketFabric(bed.network, roce, dscp, bed.seed)
        if self.stress.dscp == BULK_DSCP:
            self.fabric.send_blindly(self.others, self.stress.size_bytes)
        self.stormed = 2 * np.array(cables if fault.kind == FaultKind.PAUSE_STORM else [], int) + 1
        self.watchdog = Watchdog(roce, len(bed.network.src))
        self.watched = bed.network.src >= bed.network.ranks
        phase = Stream(bed.seed, 0, "watchdog").rng("phase").random()
        self.poll_s = math.inf if roce.watchdog == "off" else fault.start_s + phase * roce.watchdog_poll_s
        self.avoided: Avoided | None = None
        self.events: list[Event] = []
        self.stuck = Reading(0.0)
        self.deadlock, self.cycle, self.deadlocked_until_s = "", list[int](), -math.inf

    def run(self) -> WindowResult:
        fabric, fault, roce = self.fabric, self.fault, self.bed.roce
        fabric.run(fault.start_s)
        self._follow_network()
        fabric.storm(self.stormed, raging=True)
        fabric.post(self.others, self.stress.size_bytes)
        posted_s = fault.start_s + self.stress.lead_s
        while fabric.now_s < posted_s:
            self._advance(posted_s)
        fabric.post(self.job, sample_bytes(self.bed) / roce.connections)
        deadline_s, gap_s = posted_s + roce.collective_timeout_s, _STUCK_S
        while fabric.now_s < deadline_s and self._unsettled():
            self._advance(min(fabric.now_s + gap_s, deadline_s))
            gap_s = min(2 * gap_s, 1.0)
        return self._findings(posted_s)

    def _unsettled(self) -> bool:
        job = self.fabric.flows[self.job]
        if np.isfinite(job["failed_s"]).any():
            return False
        return bool(np.isinf(job["done_s"]).any() or self._stuck_for_s().max() >= _STUCK_S)

    def _advance(self, until_s: float) -> None:
        fabric, end_s = self.fabric, self.fault.end_s
        change_s = self.history.end_of(self.history.epoch(fabric.now_s))
        fabric.run(min(until_s, self.poll_s, change_s, end_s if fabric.now_s < end_s else math.inf))
        self._note_stuck()
        if fabric.now_s == change_s:
            self._follow_network()
        if fabric.now_s == end_s:
            fabric.storm(self.stormed, raging=False)
            self._route()
        if fabric.now_s == self.poll_s:
            self._poll()

    def _follow_network(self) -> None:
        state = self.history.states[self.history.epoch(self.fabric.now_s)]
        self.fabric.set_loss(np.repeat(self.history.cable_loss(state), 2))
        if state.avoided != self.avoided:
            self.avoided = state.avoided
            self._route()

    def _route(self) -> None:
        bed, stress, avoided = self.bed, self.stress, self.avoided or Avoided()
        self.fabric.route(self.job, *self.pairs[:2], *bed.routes(self.pairs, avoided))
        pinned = stress.pinned if self.fabric.now_s < self.fault.end_s else None
        out, back = (pinned, None) if pinned else bed.routes(stress.pairs, avoided)
        self.fabric.route(self.others, *stress.pairs[:2], out, back)

    def _stuck_for_s(self) -> Floats:
        acting = self.watchdog.tripped & (self.bed.roce.watchdog != "alert")
        return np.where(self.watched & ~acting, self.fabric.now_s - self.fabric.paused_since(), 0.0)

    def _note_stuck(self) -> None:
        stuck_s, network = self._stuck_for_s(), self.bed.network
        link = int(stuck_s.argmax())
        if stuck_s[link] > self.stuck.value:
            why = f"the queue of {network.link_name(link)} stayed paused for {format_time(stuck_s[link])}"
            self.stuck = Reading(float(stuck_s[link]), self.fabric.now_s, why)
        if not self.deadlock and np.count_nonzero(stuck_s >= _STUCK_S) > 1:
            waiting, awaited = self.fabric.waits()
            frozen = (stuck_s[waiting] >= _STUCK_S) & (stuck_s[awaited] >= _STUCK_S)
            if cycle := find_cycle(waiting[frozen], awaited[frozen], len(stuck_s)):
                self.deadlock = f"deadlock of {', '.join(map(network.link_name, cycle))}"
                self.cycle = list(cycle)
                closed_s = self.fabric.now_s - float(stuck_s[cycle].min())
                self.events.append(Event(closed_s, "network", self.deadlock))
        if self.cycle and stuck_s[self.cycle].min() >= _STUCK_S:
            self.deadlocked_until_s = self.fabric.now_s

    def _poll(self) -> None:
        fabric, roce = self.fabric, self.bed.roce
        last_s, self.poll_s = self.poll_s - roce.watchdog_poll_s, self.poll_s + roce.watchdog_poll_s
        stuck = self.watched & (fabric.paused_since() <= last_s)
        changed = self.watchdog.poll(stuck, fabric.quiet_since(last_s))
        tripped = self.watchdog.tripped
        for marked, action in ((changed & tripped, roce.watchdog), (changed & ~tripped, "restore")):
            if len(links := np.flatnonzero(marked)):
                fabric.override(links, action)
                self.events.append(
                    Event(fabric.now_s, "monitor", f"watchdog: {action} on {self._named(links)}")
                )

    def _named(self, links: Ints) -> str:
        first = self.bed.network.link_name(links[np.argmin(self.fabric.paused_since()[links])])
        return f"{first} and {len(links) - 1} more queues" if len(links) > 1 else first

    def _findings(self, posted_s: float) -> WindowResult:
        job, fault, fluid_s = self.fabric.flows[self.job], self.fault, _fluid_s(self.bed, self.pairs)
        failed = np.isfinite(job["failed_s"]).any()
        slowest = int(job["failed_s"].argmin() if failed else job["done_s"].argmax())
        end_s, name = float(job["done_s"][slowest]), self.bed.pair_name(self.pairs, slowest)
        if fault.kind in _CONGESTING and not failed and end_s < math.inf:
            factor, why = max(1.0, (end_s - posted_s) / fluid_s), f"{name} {self._congestion()}"
            return self._result([], [Slowdown(fault.start_s, fault.end_s, factor, why)])
        cause = "pauses that spread" if self.stuck.value else "lost packets"
        cause += f" ({self._loss_cause()})" * (fault.kind in _CONGESTING and bool(self._drops()))
        cause = f"a {self.deadlock}" if self.deadlock else cause
        why = f"{name} was stopped by {cause}" + ", and ran out of retries" * bool(failed)
        end_s = end_s if failed else end_s - self.stress.lead_s - fluid_s
        stall = Stall(fault.start_s, end_s, why, fatal=bool(failed))
        holds = [stall] if end_s > fault.start_s + _STUCK_S else []
        return self._result(holds, [])

    def _result(self, holds: list[Stall], slowdowns: list[Slowdown]) -> WindowResult:
        stays = self.deadlocked_until_s == self.fabric.now_s  # Nothing was left that could clear it.
        until_s = math.inf if stays else self.deadlocked_until_s
        return WindowResult(self._readings(), self.events, holds, slowdowns, self.deadlock, until_s)

    def _drops(self) -> int:
        return int(self.fabric.tally["flow_drops"][ROCE_PRIORITY])

    def _loss_cause(self) -> str:
        roce = self.bed.roce
        if not roce.trust_dscp:
            return "RoCE is in the lossy queue, which has no flow control"
        if not roce.pfc:
            return f"there is no flow control, with {'PFC' if roce.ecn else 'PFC and ECN'} off"
        return "flow control had too little headroom"

    def _congestion(self) -> str:
        roce = self.bed.roce
        if self._drops():
            return f"lost packets in a full buffer, as {self._loss_cause()}"
        if self.fault.kind == FaultKind.INCAST:
            return "shared its receiver's port with the incast"
        queue = f"under {roce.scheduler} scheduling" if roce.trust_dscp else "in one queue"
        lacking = "" if roce.pfc else ", and the job's own packets have no PFC either"
        return f"shared its port, {queue}, with bursts that no flow control holds back{lacking}"

    def _drain(self) -> Reading:
        """The job sends nothing on the other priorities, so their queues need no packets."""
        roce, fault = self.bed.roce, self.fault
        if fault.priorities == "all" and roce.pfc and roce.unwatched and fault.length_s > self.stuck.value:
            why = f"the queues of priority {roce.unwatched[0]} have no watchdog, and stayed paused throughout"
            return Reading(fault.length_s, fault.end_s, why)
        return self.stuck

    def _readings(self) -> dict[str, Reading]:
        waits_s, at_s, stuck = (
            self.fabric.flows["longest_wait_s"][self.job],
            self.fault.start_s,
            self._drain(),
        )
        name = self.bed.pair_name(self.pairs, int(waits_s.argmax()))
        drains = {"drain": stuck, "drain_promised": replace(stuck, limit=promised_s(self.bed.roce))}
        waited = f"{name} waited behind other traffic in a switch"
        return (drains if stuck.value else {}) | {
            "queueing": Reading(float(waits_s.max()), at_s, waited),
            "roce_drops": Reading(
                self._drops(), at_s, f"RoCE packets found a buffer full, as {self._loss_cause()}"
            ),
        }
