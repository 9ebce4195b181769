"""The network through an experiment, as a list of epochs in which nothing changes."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.chaos.twin.effects import SILENT_FAULTS, as_losses, fault_events, lost_keep_alives, packet_loss
from lightloom.chaos.twin.monitors import Alarm, fec_alarms, first_lost_codeword_s, probe_alarms
from lightloom.chaos.twin.testbed import Avoided, Testbed
from lightloom.health.optics import ber_at_margin
from lightloom.model.cabling import HOST_PORT
from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.sim.timers.links import Belief, Span, beliefs
from lightloom.spec.experiment import PACKET_FAULTS, Fault

_NEGLIGIBLE_LOSS = 1e-15


class FabricState(NamedTuple):
    avoided: Avoided = Avoided()
    losses: frozenset[tuple[int, float]] = frozenset()  # of cables


class FabricHistory:
    """`states[i]` holds from `times_s[i]` on."""

    def __init__(self, bed: Testbed, aimed: Sequence[tuple[Fault, list[int]]]) -> None:
        """`aimed` pairs each fault with the cables that it hits."""
        self.bed = bed
        self.faults = FaultEvents.joined(fault_events(*one, bed.roce.margin_db) for one in aimed)
        self.losses = as_losses(bed, self.faults)
        self.undone_s: dict[int, float] = {}  # when the last fault of each harmed cable is rolled back
        for fault, cables in sorted(aimed, key=lambda one: one[0].end_s):
            self.undone_s |= dict.fromkeys(() if fault.kind in PACKET_FAULTS else cables, fault.end_s)
        self.first_loss_s: dict[int, float] = {}  # of a codeword, for each cable with bit errors
        self.alarms: list[Alarm] = []
        noisy = self.faults.having(Effect.BIT_ERRORS)
        for cable in np.unique(noisy.part).tolist():
            errors = noisy.where(noisy.part == cable)
            self.first_loss_s[cable] = first_lost_codeword_s(bed, errors)
            self.alarms += fec_alarms(bed, errors, self.first_loss_s[cable], self.undone_s[cable])
        for fault, cables in aimed:
            self.alarms += probe_alarms(bed, fault, cables) if fault.kind in SILENT_FAULTS else ()
        noticeable = FaultEvents.joined([self.faults, lost_keep_alives(bed, self.faults)])
        drained = _drains(bed, sorted(self.alarms, key=lambda alarm: alarm.at_s))
        self.beliefs = beliefs(bed.roce, noticeable, ~bed.is_uplink, drained)
        self.abandoned = [] if bed.roce.failback else _abandoned(bed, self.beliefs)
        for cable in self.abandoned:
            own = self.beliefs[cable]
            local, everywhere = ([(spans[0][0], math.inf)] for spans in (own.local, own.everywhere))
            self.beliefs[cable] = replace(own, local=local, everywhere=everywhere)
        self.times_s, self.states = map(list, zip(*self._epochs(), strict=True))
        self._usual_loss = packet_loss(bed, ber_at_margin(bed.roce.margin_db))

    def epoch(self, at_s: float) -> int:
        return bisect_right(self.times_s, at_s) - 1

    def end_of(self, epoch: int) -> float:
        return self.times_s[epoch + 1] if epoch + 1 < len(self.times_s) else math.inf

    def cable_loss(self, state: FabricState) -> Floats:
        loss = np.full(len(self.bed.cabling.cables), self._usual_loss)
        for cable, share in state.losses:
            loss[cable] = max(loss[cable], share)
        return loss

    def _epochs(self) -> Iterator[tuple[float, FabricState]]:
        yield -math.inf, FabricState()
        active: dict[str, Counter[tuple[int, float]]] = defaultdict(Counter)
        for at_s, changes in groupby(sorted(self._changes()), lambda change: change[0]):
            for _, aspect, key, step in changes:
                active[aspect][key] += step
            local, everywhere, losses = (frozenset(+active[name]) for name in ("local", "everywhere", "loss"))
            yield (
                at_s,
                FabricState(Avoided(*(frozenset(c for c, _ in own) for own in (local, everywhere))), losses),
            )

    def _changes(self) -> Iterator[tuple[float, str, tuple[int, float], int]]:
        """When each aspect of a cable's state begins and ends."""
        losses = self.losses.where(self.losses.amount > _NEGLIGIBLE_LOSS)
        stretches = [
            ("loss", start_s, end_s, cable, share) for start_s, end_s, cable, _, share in losses.rows()
        ]
        for cable, belief in self.beliefs.items():
            stretches += [("local", *span, cable, 1.0) for span in belief.local]
            stretches += [("everywhere", *span, cable, 1.0) for span in belief.everywhere]
        for aspect, start_s, end_s, cable, share in stretches:
            yield start_s, aspect, (cable, share), 1
            if end_s < math.inf:
                yield end_s, aspect, (cable, share), -1


def _abandoned(bed: Testbed, believed: dict[int, Belief]) -> list[int]:
    """The ports that hosts leave for another, in turn. A host keeps its last one."""
    cables, left = bed.cabling.cables, []
    ports = Counter(cable.lower for cable in cables)
    for _, cable in sorted((own.local[0], cable) for cable, own in believed.items() if own.local):
        if cables[cable].role == HOST_PORT and ports[cables[cable].lower] > 1:
            ports[cables[cable].lower] -= 1
            left.append(cable)
    return left


def _drains(bed: Testbed, alarms: Sequence[Alarm]) -> dict[int, list[Span]]:
    """A device's last way up is never taken out."""
    cables = bed.cabling.cables
    ways_up = Counter(cable.lower for cable in cables)
    drained: dict[int, list[Span]] = {}
    for alarm in alarms:
        if alarm.isolates_until_s and (alarm.cable in drained or ways_up[cables[alarm.cable].lower] > 1):
            ways_up[cables[alarm.cable].lower] -= alarm.cable not in drained
            drained.setdefault(alarm.cable, []).append((alarm.at_s, alarm.isolates_until_s))
    return drained
