"""Families of uplink failures, interval by interval. `draw_faults` says when and where trouble starts.

Every figure is an assumption. Rates are far above a real fleet's, so that short episodes hold many failures.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.health.faults import Cause, Stream, draw_faults
from lightloom.model.pods import PortFaults
from lightloom.spec.catalogue.reliability import Reliability, Repair

INDEPENDENT, FLAPPING, AGEING, CORRELATED, CYCLIC = FAMILIES = (
    "independent",
    "flapping",
    "ageing",
    "correlated",
    "cyclic",
)
CARD_PORTS = 4  # neighbouring uplinks of a pod that share a line card
_OUTAGE, _OUTAGE_SHARE = 12.0, 0.01  # mean intervals until repair, and the share of ports that wait for one
_SPELL, _SPELL_SHARE = 40.0, 0.04  # likewise for a spell of trouble
_WHOLE_SWITCH_SHARE = 0.25  # of the ports in a correlated spell

_Spell = tuple[float, float, Ints]  # start, end, and ports numbered pod x uplinks + switch


def port_faults(
    stream: Stream, families: Sequence[str], intervals: int, pods: int, uplinks: int
) -> PortFaults:
    """Independent outages come with every family. Several families share the ports in trouble among them."""
    shape, now = (intervals, pods * uplinks), np.arange(intervals)
    down, failed, safe = np.zeros(shape, bool), np.zeros(shape, bool), np.ones(shape)
    if families:
        safe -= _OUTAGE_SHARE / _OUTAGE
        for start, end, ports in _spells(stream, INDEPENDENT, shape, _OUTAGE, _OUTAGE_SHARE):
            failed[now == np.floor(start), ports] = True
            down[(now > start) & (now < end), ports] = True
    recurring = [family for family in families if family != INDEPENDENT]
    for family in recurring:
        rng = stream.rng(family)
        for start, end, ports in _troubled(stream, family, shape, uplinks, _SPELL_SHARE / len(recurring)):
            during = np.flatnonzero((now >= start) & (now < end))
            chance = _chance(family, during.astype(np.float64) - start, end - start, rng)
            safe[during[:, None], ports] *= 1 - chance[:, None]
            failed[during[rng.random(len(during)) < chance][:, None], ports] = True
            if family == AGEING:
                down[(now >= end) & (now < end + _OUTAGE), ports] = True

    def by_switch(ports: Any) -> Any:
        return ports.reshape(intervals, pods, uplinks).swapaxes(1, 2).copy()

    return PortFaults(by_switch(down), by_switch(failed & ~down), by_switch((1 - safe) * ~down))


def _chance(family: str, age: Floats, length: float, rng: np.random.Generator) -> Floats:
    """Of a failure in each interval of a spell."""
    if family == AGEING:
        return 0.05 + 0.85 * (age / length) ** 2
    if family == CYCLIC:
        return 0.8 * np.maximum(0, np.sin(2 * np.pi * age / rng.uniform(8, 24)))
    return np.full(len(age), rng.uniform(0.15, 0.6))


def _troubled(
    stream: Stream, family: str, shape: tuple[int, int], uplinks: int, share: float
) -> Iterator[_Spell]:
    if family != CORRELATED:
        yield from _spells(stream, family, shape, _SPELL, share)
        return
    yield from _spells(stream, "cards", shape, _SPELL, share * (1 - _WHOLE_SWITCH_SHARE), CARD_PORTS)
    for start, end, switch in _spells(
        stream, "switches", (shape[0], uplinks), _SPELL, share * _WHOLE_SWITCH_SHARE
    ):
        yield start, end, np.arange(switch[0], shape[1], uplinks)


def _spells(
    stream: Stream, name: str, shape: tuple[int, int], mean: float, share: float, size: int = 1
) -> Iterator[_Spell]:
    """Time is counted in intervals."""
    length = Repair(median_s=0.85 * mean, mean_s=mean, source="assumption")
    rate = Reliability(mtbf_s=mean / share, source="assumption", repair=length)
    faults = draw_faults(
        stream._replace(name=f"{stream.name}/{name}"), shape[1], rate, shape[0], [Cause(size)]
    )
    for start, end, first, count in zip(
        faults.start_s, faults.end_s, faults.part, faults.amount, strict=True
    ):
        yield start, end, np.arange(first, first + int(count))
