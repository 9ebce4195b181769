"""Families of uplink failures, interval by interval. `draw_faults` says when and where trouble starts.

Every figure is an assumption. Rates are far above a real fleet's, so that short episodes hold many failures.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from lightloom.base.arrays import Floats, Ints
from lightloom.health.faults import Cause, Stream, draw_faults
from lightloom.model.fault_events import NO_FAULTS, Effect, FaultEvents
from lightloom.model.pods import PortStates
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


def port_faults(
    stream: Stream, families: Sequence[str], intervals: int, pods: int, uplinks: int
) -> PortStates:
    """Independent outages come with every family. Several families share the ports in trouble among them."""
    drawn = _draw(stream, families, (intervals, pods * uplinks), uplinks) if families else ()
    return PortStates.of(FaultEvents.joined(drawn), intervals, uplinks, pods)


def _draw(
    stream: Stream, families: Sequence[str], shape: tuple[int, int], uplinks: int
) -> Iterator[FaultEvents]:
    """`shape` is (intervals, ports). In a spell of trouble, its ports flap together."""
    now = np.arange(shape[0])[:, None]
    yield _faults(stream, INDEPENDENT, shape, _OUTAGE, _OUTAGE_SHARE)
    yield FaultEvents.of(0, shape[0], np.arange(shape[1]), Effect.AT_RISK, _OUTAGE_SHARE / _OUTAGE)
    recurring = [family for family in families if family != INDEPENDENT]
    for family in recurring:
        rng = stream.rng(family)
        for start, end, ports in _spells(stream, family, shape, uplinks, _SPELL_SHARE / len(recurring)):
            during = now[(now >= start) & (now < end)][:, None]
            chance = _chance(family, during.astype(np.float64) - start, end - start, rng)
            yield FaultEvents.of(during, during + 1, ports, Effect.AT_RISK, chance)
            flaps = during[rng.random(len(during)) < chance[:, 0]] + rng.random()
            yield FaultEvents.of(flaps, flaps, ports)
            if family == AGEING:
                yield FaultEvents.of(end, end + _OUTAGE, ports, Effect.WORN_OUT)


def _chance(family: str, age: Floats, length: float, rng: np.random.Generator) -> Floats:
    """Of a failure in each interval of a spell."""
    if family == AGEING:
        return 0.05 + 0.85 * (age / length) ** 2
    if family == CYCLIC:
        return 0.8 * np.maximum(0, np.sin(2 * np.pi * age / rng.uniform(8, 24)))
    return np.full(age.shape, rng.uniform(0.15, 0.6))


def _spells(
    stream: Stream, family: str, shape: tuple[int, int], uplinks: int, share: float
) -> Iterator[tuple[float, float, Ints]]:
    """The start, end and ports of each. A correlated spell takes a line card or a whole switch."""
    if family == CORRELATED:
        switches = _faults(stream, "switches", (shape[0], uplinks), _SPELL, share * _WHOLE_SWITCH_SHARE)
        spells = _faults(stream, "cards", shape, _SPELL, share * (1 - _WHOLE_SWITCH_SHARE), CARD_PORTS)
    else:
        switches, spells = NO_FAULTS, _faults(stream, family, shape, _SPELL, share)
    for start, end, first, _, count in spells.rows():
        yield start, end, first + np.arange(int(count))
    for start, end, switch, _, _ in switches.rows():
        yield start, end, np.arange(switch, shape[1], uplinks)


def _faults(
    stream: Stream, name: str, shape: tuple[int, int], mean: float, share: float, size: int = 1
) -> FaultEvents:
    """They last `mean` intervals, take `size` ports each, and hold `share` of all ports at any time."""
    length = Repair(median_s=0.85 * mean, mean_s=mean, source="assumption")
    rate = Reliability(mtbf_s=mean / share, source="assumption", repair=length)
    return draw_faults(stream._replace(name=f"{stream.name}/{name}"), shape[1], rate, shape[0], [Cause(size)])
