"""Follow sources of telemetry, keep a week of it, and rank the modules whenever there is more."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Protocol

import numpy as np

from lightloom.base.errors import CheckError, InputError
from lightloom.control.triage.api import triage
from lightloom.formats.operator.capture import Capture, Neighbour, Rows
from lightloom.formats.operator.merge import merge
from lightloom.health.laser import LaserModel
from lightloom.model.fleet.telemetry import NO_TELEMETRY, Fleet, Telemetry

HISTORY_S = 7 * 86400.0
ALARM_RISK = 0.5
_SPACING_S = ((7200.0, 3600.0), (600.0, 300.0))  # older than the first, one sample in the second is kept
_AHEAD_S = 86400.0  # a clock in another zone may be this far ahead


@dataclass
class SourceState:
    name: str
    silent_after_s: float
    heard_at_s: float = 0.0  # when it last had news; 0 if never
    problem: str = ""  # why the last attempt failed
    skipped: tuple[tuple[str, str], ...] = ()  # files that are not understood, and why


class Source(Protocol):
    state: SourceState

    def poll(self) -> list[Capture]:
        """What is new since the last call. It may raise InputError or CheckError, and is then tried again."""


class Watcher:
    """`risky_samples` counts each module's latest samples in a row that left it at ALARM_RISK or more.

    A module goes by its first port, so that its name stays the same whichever leg is in trouble.
    """

    def __init__(
        self, sources: Sequence[Source], *, horizon: str = "3 days", ber_limit: float = LaserModel.ber_limit
    ) -> None:
        self.sources, self.ber_limit, self._horizon = sources, ber_limit, horizon
        self._fleet = Fleet(telemetry=NO_TELEMETRY, dated=True)
        self.result = triage(self._fleet, horizon=horizon, ber_limit=ber_limit)
        self.risky_samples: dict[str, int] = {}

    def poll(self) -> bool:
        """Ask each source once, and say whether the ranking is new."""
        captures = []
        for source in self.sources:
            try:
                captures += source.poll()
                source.state.problem = ""
            except (InputError, CheckError) as error:
                source.state.problem = str(error)
        if captures:
            self.take(captures)
        return bool(captures)

    def take(self, captures: Sequence[Capture]) -> None:
        fleet = merge([_capture_of(self._fleet), *captures])
        if fleet.span_s[1] > time.time() + _AHEAD_S:  # one wrong clock must not age out everything else
            fleet = fleet.during(-math.inf, time.time() + _AHEAD_S)
        fleet = fleet.during(fleet.span_s[1] - HISTORY_S, math.inf)
        self._fleet = replace(fleet, telemetry=_thinned(fleet.telemetry), counters=_thinned(fleet.counters))
        seen_s = {module.ports[0]: module.seen_at_s for module in self.result.modules}
        self.result = triage(self._fleet, horizon=self._horizon, ber_limit=self.ber_limit)
        self.risky_samples = {
            name: max(self.risky_samples.get(name, 0) + (module.seen_at_s != seen_s.get(name)), 1)
            for name, module in ((module.ports[0], module) for module in self.result.modules)
            if module.risk >= ALARM_RISK
        }


def _capture_of(fleet: Fleet) -> Capture:
    neighbours = []
    if cabling := fleet.cabling:
        for cable in cabling.cables:
            lower, upper = (cable.lower, cable.lower_port), (cable.upper, cable.upper_port)
            neighbours.append(Neighbour(*lower, *upper, cabling.roles[cable.upper]))
            neighbours.append(Neighbour(*upper, *lower, cabling.roles[cable.lower]))
    return Capture(
        rows=[Rows.of(fleet.telemetry), Rows.of(fleet.counters)],
        ports={
            (-math.inf, module): {f.name: getattr(port, f.name) for f in fields(port)}
            for module, port in fleet.ports.items()
        },
        events=list(fleet.events),
        neighbours=neighbours,
        impact=dict(fleet.impact),
        cost=dict(fleet.cost),
        unread=dict.fromkeys(fleet.unread),
    )


def _thinned(record: Telemetry) -> Telemetry:
    """Memory must not grow with the rate of sampling. Each channel keeps its last reading in each span."""
    series = record.series
    age_s = record.seen_at_s[series] - record.time_s
    span = record.time_s.copy()
    for older_s, spacing_s in reversed(_SPACING_S):
        span = np.where(age_s > older_s, record.time_s // spacing_s * spacing_s, span)
    keep = np.zeros(len(series), bool)
    keep[record.starts[1:] - 1] = True
    for values in record.readings.values():
        given = np.flatnonzero(~np.isnan(values))
        keep[given[(np.diff(series[given], append=-1) != 0) | (np.diff(span[given], append=np.inf) != 0)]] = (
            True
        )
    return record.only(keep)
