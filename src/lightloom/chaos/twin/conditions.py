"""What one state of the network means for the job's connections, by the flow simulator's fair rates."""

from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.chaos.twin.history import FabricHistory, FabricState
from lightloom.chaos.twin.testbed import Avoided, RoundTrip, path_loss
from lightloom.sim.flow.sharing import fair_rates
from lightloom.sim.packet.fabric import early_packets
from lightloom.sim.packet.state import HEADER_BYTES
from lightloom.spec.experiment import Workload
from lightloom.spec.roce import Roce


@dataclass(frozen=True, eq=False)
class Condition:
    all_reduce_s: float  # without time-outs
    timeouts_per_s: Floats  # of each queue pair, while the all-reduce runs
    round_trip: Floats  # the chance that a packet arrives and is answered
    astray: bool  # some route leads to a dead link, or nowhere
    sessions_cut: Bools


@dataclass(frozen=True, eq=False)
class _Routed:
    ring: RoundTrip
    sessions: RoundTrip
    bytes_per_s: Floats


class Conditions:
    """Each distinct state is worked out once."""

    def __init__(self, history: FabricHistory, workload: Workload) -> None:
        self.history, self._bed = history, history.bed
        self.steps = 2 * (self._bed.fabric.ranks - 1)
        self._message_bytes = workload.size_bytes / len(self._bed.ring.src)
        self._routed: dict[Avoided, _Routed] = {}
        self._known: dict[FabricState, Condition] = {}
        self.healthy_s = self._work_out(Avoided(), np.zeros(len(self._bed.cabling.cables))).all_reduce_s

    def of(self, epoch: int) -> Condition:
        state = self.history.states[epoch]
        if state not in self._known:
            self._known[state] = self._work_out(state.avoided, self.history.cable_loss(state))
        return self._known[state]

    def at(self, at_s: float) -> Condition:
        return self.of(self.history.epoch(at_s))

    def worst_cable(self, epoch: int, pair: int) -> int | None:
        """The lossiest on a queue pair's routes, or None if it has no route."""
        state = self.history.states[epoch]
        links = [paths.link[paths.first[pair] : paths.end[pair]] for paths in self._route(state.avoided).ring]
        if not all(map(len, links)):
            return None
        cables = np.concatenate(links) // 2
        return int(cables[self.history.cable_loss(state)[cables].argmax()])

    def _route(self, avoided: Avoided) -> _Routed:
        bed = self._bed
        if avoided not in self._routed:
            ring = bed.routes(bed.ring, avoided)
            rates = fair_rates(ring.out, bed.network.bytes_per_s)
            sessions = bed.routes(bed.sessions, avoided, hashed=True)
            self._routed[avoided] = _Routed(ring, sessions, np.where(rates > 0, rates, bed.bytes_per_s))
        return self._routed[avoided]

    def _work_out(self, avoided: Avoided, cable_loss: Floats) -> Condition:
        """Every step of the ring waits for its slowest queue pair."""
        routed, dead = self._route(avoided), (cable_loss >= 1).astype(float)
        out, back = (path_loss(paths, cable_loss) for paths in routed.ring)
        latency_s = np.nan_to_num(routed.ring.out.latency_s, posinf=0.0)
        message_s, timeouts = go_back_n(
            self._bed.roce, self._message_bytes, routed.bytes_per_s, latency_s, out, back
        )
        step_s = float(message_s.max())
        return Condition(
            all_reduce_s=self.steps * step_s,
            timeouts_per_s=timeouts / step_s,
            round_trip=(1 - out) * (1 - back),
            astray=any(path_loss(paths, dead).any() for paths in routed.ring),
            sessions_cut=np.any([path_loss(paths, dead) > 0 for paths in routed.sessions], axis=0),
        )


def go_back_n(
    roce: Roce, size_bytes: float, bytes_per_s: Floats, latency_s: Floats, out: Floats, back: Floats
) -> tuple[Floats, Floats]:
    """A message's time and its expected time-outs, when packets and replies are lost at these ratios.

    A loss wastes what is sent until the sender hears of it. It takes a time-out if too few packets follow to
    reveal it, or if the complaint or the second copy is lost too. So does the loss of the last reply.
    """
    packets = np.ceil(size_bytes / roce.mtu_bytes)
    packet_s = (size_bytes / packets + HEADER_BYTES) / bytes_per_s
    unnoticed = min(packets, early_packets(roce) + 1)
    wasted = unnoticed + 2 * latency_s / packet_s
    sent = packets + out * (packets - unnoticed) * wasted
    return sent * packet_s + latency_s, out * (unnoticed + (packets - unnoticed) * (out + back)) + back
