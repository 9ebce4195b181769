"""What the operator's monitoring sees: FEC counters at each poll, and a mesh of end-to-end probes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.chaos.twin.testbed import Avoided, Pairs, Testbed, path_loss
from lightloom.health.blame import suspects
from lightloom.health.faults import Stream
from lightloom.health.fec import lost_codewords_per_s
from lightloom.model.fault_events import FaultEvents
from lightloom.sim.packet.fabric import entries
from lightloom.spec.experiment import Fault

# Assumptions about the mesh. A probe is a flow of small packets in each round.
_PROBES_PER_CABLE, _PACKETS_PER_ROUND, _SPURIOUS_SHARE = 16, 100, 1e-3


@dataclass(frozen=True, slots=True)
class Alarm:
    at_s: float
    cable: int
    text: str
    isolates_until_s: float | None  # None if it only tells


def first_lost_codeword_s(bed: Testbed, errors: FaultEvents) -> float:
    """When one cable's bit errors first defeat FEC, or infinity."""
    per_s = lost_codewords_per_s(errors.amount, bed.bytes_per_s)
    with np.errstate(divide="ignore", over="ignore"):
        at_s = errors.start_s + _rng(bed, f"codewords {errors.part[0]}").exponential(size=len(per_s)) / per_s
    return float(np.min(at_s, where=at_s < errors.end_s, initial=math.inf))


def fec_alarms(bed: Testbed, errors: FaultEvents, lost_s: float, undone_s: float) -> Iterator[Alarm]:
    """The first alert about one cable, if any. A poll sees the mean bit error ratio since the last one."""
    roce, period_s, cable = bed.roce, bed.roce.telemetry_poll_s, int(errors.part[0])
    if roce.alert == "off":
        return
    polls_s = np.arange(-_rng(bed, "polls").random() * period_s, undone_s + period_s, period_s)
    ber = np.diff(_integral(errors, polls_s), prepend=0.0) / period_s
    firing = (polls_s >= lost_s) | ((ber >= roce.alert_ber) & (roce.alert == "ber"))
    if firing.any():
        poll = int(firing.argmax())
        seen = "uncorrectable codewords and " * bool(polls_s[poll] >= lost_s)
        text = f"alert on {bed.cable_name(cable)}: {seen}a pre-FEC BER of {ber[poll]:.1e}"
        yield Alarm(float(polls_s[poll]), cable, text, undone_s if roce.isolate else None)


def probe_alarms(bed: Testbed, fault: Fault, cables: list[int]) -> Iterator[Alarm]:
    """Symptoms gather round by round, until they convict a cable."""
    period_s, rng, count = bed.roce.probe_interval_s, _rng(bed, "probes"), len(bed.cabling.cables)
    if math.isinf(period_s):
        return
    src = rng.integers(bed.network.ranks, size=_PROBES_PER_CABLE * count)
    dst = (src + rng.integers(1, bed.network.ranks, size=len(src))) % bed.network.ranks
    paths = bed.routes(Pairs(src, dst, np.arange(len(src))), Avoided(), hashed=True).out
    loss = path_loss(paths, np.where(np.isin(np.arange(count), cables), fault.loss, 0.0))
    chance = 1 - (1 - loss) ** _PACKETS_PER_ROUND
    first_round = np.where(chance > 0, rng.geometric(np.maximum(chance, 1e-15)), np.inf)
    first_round[rng.random(len(src)) < _SPURIOUS_SHARE] = 1
    flow, entry = entries(paths)
    cable, wait = paths.link[entry] // 2, rng.random()
    for number in np.unique(first_round[fault.start_s + (first_round + wait) * period_s < fault.end_s]):
        while (found := suspects(flow, cable, first_round <= number, count)).convincing().any():
            worst = int(found.ranked()[0])
            share = f"{found.suffering[worst]} of {found.flows[worst]}"
            text = f"probes blame {bed.cable_name(worst)}: {share} lost packets"
            yield Alarm(fault.start_s + float(number + wait) * period_s, worst, text, fault.end_s)
            first_round[flow[cable == worst]] = np.inf


def _integral(errors: FaultEvents, times_s: Floats) -> Floats:
    """The integral of the bit error ratio up to each time."""
    start_s, end_s, _, _, ber = errors
    edges_s, place = np.unique([start_s, end_s], return_inverse=True)
    level = np.bincount(place.ravel(), np.append(ber, -ber)).cumsum()
    return np.interp(times_s, edges_s, np.append(0, np.cumsum(level[:-1] * np.diff(edges_s))))


def _rng(bed: Testbed, purpose: str) -> np.random.Generator:
    return Stream(bed.seed, 0, "monitors").rng(purpose)
