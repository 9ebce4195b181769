"""What one file, query or stream said, before it is merged with the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.fleet.port import Limits, Port, PortEvent
from lightloom.model.fleet.telemetry import LANE_CHANNELS, SURROUNDINGS, Telemetry

# Outside these ranges a value is a monitor's way to say that it has none.
_POSSIBLE = {
    "temperature_c": (-60, 200),
    "voltage_v": (1e-3, 60),
    "bias_ma": (0, 1e6),
    "tx_power_dbm": (-math.inf, 40),
    "rx_power_dbm": (-math.inf, 40),
    "ber": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Samples in any order. Row i is of `modules[module[i]]` and `lanes[lane[i]]`."""

    modules: Sequence[str]
    module: Ints
    lanes: Sequence[str]
    lane: Ints
    time_s: Floats
    readings: Mapping[str, Floats]
    where: str = ""  # the table that they came from, if any
    lines: Ints | None = None

    @classmethod
    def of(cls, telemetry: Telemetry) -> "Rows":
        series = telemetry.series
        return cls(
            modules=telemetry.ids,
            module=series,
            lanes=telemetry.lanes,
            lane=series,
            time_s=telemetry.time_s,
            readings=telemetry.readings,
        )

    def only(self, keep: Bools) -> "Rows":
        return replace(
            self,
            module=self.module[keep],
            lane=self.lane[keep],
            time_s=self.time_s[keep],
            readings={channel: values[keep] for channel, values in self.readings.items()},
            lines=None if self.lines is None else self.lines[keep],
        )


class Neighbour(NamedTuple):
    device: str
    port: str
    peer: str
    peer_port: str
    peer_role: str = ""


@dataclass
class Capture:
    """Readers add to it. A value that is missing is left out, and never taken as zero."""

    dated: bool = True
    rows: list[Rows] = field(default_factory=list)
    ports: dict[tuple[float, str], Port] = field(default_factory=dict)  # by time and module
    events: list[PortEvent] = field(default_factory=list)
    neighbours: list[Neighbour] = field(default_factory=list)
    impact: dict[str, float] = field(default_factory=dict)
    cost: dict[str, float] = field(default_factory=dict)
    unread: dict[str, None] = field(default_factory=dict)
    _samples: dict[tuple[str, float], dict[tuple[str, str, str], float]] = field(default_factory=dict)

    def __len__(self) -> int:
        """Grows as readers find things."""
        return sum(map(len, (self.rows, self.ports, self.events, self.neighbours, self._samples)))

    def note(
        self, module: str, time_s: float, channel: str, value: float, lane: str = "", of: str = ""
    ) -> None:
        """A counter may come in parts, such as one a priority. `of` names the part, and they are summed."""
        least, most = _POSSIBLE.get(channel, (0, 1e30))
        if not least <= value <= most:
            return
        if channel in LANE_CHANNELS:
            key = ("" if channel in SURROUNDINGS else lane, channel, "")
        else:
            key = ("", channel, f"{of} {lane}")
        self._samples.setdefault((module, time_s), {})[key] = value

    def describe(self, module: str, time_s: float, **facts: Any) -> None:
        self.ports[time_s, module] = replace(self.ports.get((time_s, module), Port()), **facts)

    def limit(self, module: str, time_s: float, channel: str, which: str, value: float) -> None:
        limits = self.ports.get((time_s, module), Port()).limits
        changed = limits.get(channel, Limits())._replace(**{which: value})
        self.describe(module, time_s, limits={**limits, channel: changed})

    def all_rows(self) -> list[Rows]:
        lanes: dict[tuple[str, str, float], dict[str, float]] = {}
        counters: dict[tuple[str, str, float], dict[str, float]] = {}
        for (module, time_s), sample in self._samples.items():
            around = {
                channel: sample[key] for channel in SURROUNDINGS if (key := ("", channel, "")) in sample
            }
            has_lanes = False
            for (lane, channel, _), value in sample.items():
                if channel not in LANE_CHANNELS:
                    totals = counters.setdefault((module, "", time_s), {})
                    totals[channel] = totals.get(channel, 0) + value
                elif channel not in SURROUNDINGS:
                    lanes.setdefault((module, lane, time_s), dict(around))[channel] = value
                    has_lanes = True
            if around and not has_lanes:
                lanes[module, "", time_s] = around
        return [*self.rows, *(_rows(samples) for samples in (lanes, counters) if samples)]


def _rows(samples: Mapping[tuple[str, str, float], Mapping[str, float]]) -> Rows:
    modules, module = numbered([key[0] for key in samples])
    lanes, lane = numbered([key[1] for key in samples])
    channels = dict.fromkeys(channel for sample in samples.values() for channel in sample)
    return Rows(
        modules=modules,
        module=module,
        lanes=lanes,
        lane=lane,
        time_s=np.array([key[2] for key in samples], float),
        readings={
            c: np.array([sample.get(c, math.nan) for sample in samples.values()], float) for c in channels
        },
    )


def numbered(names: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct names, and each name's place among them."""
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return list(places), np.fromiter(map(places.__getitem__, names), np.int32, len(names))
