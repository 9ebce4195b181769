"""The network through an experiment, as a list of epochs in which nothing changes."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.chaos.experiment import Fault
from lightloom.chaos.twin.harm import SILENT_FAULTS, Harm, harm_of, packet_loss
from lightloom.chaos.twin.monitors import Alarm, fec_alarms, first_lost_codewords, probe_alarms
from lightloom.chaos.twin.testbed import Avoided, Testbed
from lightloom.health.optics import ber_at_margin
from lightloom.sim.timers.links import Span, believe

_NEGLIGIBLE_LOSS = 1e-15


class State(NamedTuple):
    avoided: Avoided = Avoided()
    losses: frozenset[tuple[int, float]] = frozenset()  # of cables


class History:
    """`states[i]` holds from `times_s[i]` on."""

    def __init__(self, bed: Testbed, faults: Sequence[tuple[Fault, list[int]]]) -> None:
        self.bed, self.harms = bed, harm_of(bed, faults)
        self.first_loss_s = first_lost_codewords(bed, self.harms)
        self.alarms = list(fec_alarms(bed, self.harms, self.first_loss_s))
        for fault, cables in faults:
            self.alarms += probe_alarms(bed, fault, cables) if fault.kind in SILENT_FAULTS else ()
        drained = _drains(bed, sorted(self.alarms, key=lambda alarm: alarm.at_s))
        harms = dict.fromkeys(drained, Harm()) | self.harms
        self.beliefs = {
            cable: believe(
                bed.roce, harm.dark, harm.mute, drained.get(cable, ()), to_host=not bed.is_uplink(cable)
            )
            for cable, harm in harms.items()
        }
        self.times_s, self.states = map(list, zip(*self._epochs(), strict=True))
        self._usual_loss = packet_loss(bed, float(ber_at_margin(bed.roce.margin_db)))

    def epoch(self, at_s: float) -> int:
        return bisect_right(self.times_s, at_s) - 1

    def end_of(self, epoch: int) -> float:
        return self.times_s[epoch + 1] if epoch + 1 < len(self.times_s) else math.inf

    def cable_loss(self, state: State) -> Floats:
        loss = np.full(len(self.bed.cabling.cables), self._usual_loss)
        for cable, share in state.losses:
            loss[cable] = max(loss[cable], share)
        return loss

    def _epochs(self) -> Iterator[tuple[float, State]]:
        yield -math.inf, State()
        active: dict[str, Counter[tuple[int, float]]] = defaultdict(Counter)
        for at_s, changes in groupby(sorted(self._changes()), lambda change: change[0]):
            for _, aspect, key, step in changes:
                active[aspect][key] += step
            local, everywhere, losses = (frozenset(+active[name]) for name in ("local", "everywhere", "loss"))
            yield at_s, State(Avoided(*(frozenset(c for c, _ in own) for own in (local, everywhere))), losses)

    def _changes(self) -> Iterator[tuple[float, str, tuple[int, float], int]]:
        for cable, belief in self.beliefs.items():
            losses = self.harms.get(cable, Harm()).losses
            levels = [
                *(("local", *span, 1.0) for span in belief.local),
                *(("everywhere", *span, 1.0) for span in belief.everywhere),
                *(("loss", *level) for level in losses if level[2] > _NEGLIGIBLE_LOSS),
            ]
            for aspect, start_s, end_s, share in levels:
                yield from ((start_s, aspect, (cable, share), 1), (end_s, aspect, (cable, share), -1))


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
