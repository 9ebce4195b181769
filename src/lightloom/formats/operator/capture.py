"""What one file, query or stream said, before it is merged with the others."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.fleet.port import Limits, PortEvent, RaisedFlag, Trouble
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
_TELL_APART = "Put a date or a prompt between dumps"
_Entry = tuple[str, str, str, str]  # The channel, lane, part and name.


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
    is_timed_by_file: bool = False
    rows: list[Rows] = field(default_factory=list)
    ports: dict[tuple[float, str], dict[str, Any]] = field(default_factory=dict)  # Port's fields, by time
    events: list[PortEvent] = field(default_factory=list)
    neighbours: list[Neighbour] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # InfiniBand nodes' descriptions, by GUID or LID
    impact: dict[str, float] = field(default_factory=dict)
    cost: dict[str, float] = field(default_factory=dict)
    unread: dict[str, None] = field(default_factory=dict)
    unknown_names: dict[str, None] = field(default_factory=dict)
    skipped: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    _samples: dict[tuple[str, float], dict[_Entry, float]] = field(default_factory=dict)
    _facts: int = 0

    def __len__(self) -> int:
        """Grows as readers find things."""
        return self._facts + sum(map(len, (self.rows, self.ports, self.events, self.neighbours)))

    def note(
        self,
        port: str,
        time_s: float,
        channel: str,
        value: float,
        lane: str = "",
        part: str = "",
        name: str = "",
    ) -> None:
        """A counter's lanes and parts are summed. Names for one part overlap, so the largest counts."""
        least, most = _POSSIBLE.get(channel, (0, 1e30))
        if least <= value <= most:
            entry = (channel, "" if channel in SURROUNDINGS else lane, part, name)
            sample = self._samples.setdefault((port, time_s), {})
            if name and sample.get(entry, value) != value:
                self.skip(f"all but the last {name} of {port}. {_TELL_APART}")
            sample[entry] = value
            self._facts += 1
        elif value and not math.isnan(value):  # A supply of 0 V means that there is no monitor.
            self.skip(f"a {channel} of {value:g} on {port}, which no monitor can measure")

    def describe(self, port: str, time_s: float, **facts: Any) -> None:
        said = self.ports.setdefault((time_s, port), {})
        if "serial" in said and facts.get("serial") not in (None, "", said["serial"]):
            self.skip(f"all but the last module of {port}. {_TELL_APART}")
        said.update((name, fact) for name, fact in facts.items() if fact not in (None, ""))
        self._facts += 1

    def limit(self, port: str, time_s: float, channel: str, which: str, value: float) -> None:
        limits = self._fact(port, time_s, "limits", {})
        limits[channel] = limits.get(channel, Limits())._replace(**{which: value})

    def flag(self, port: str, time_s: float, raised: Iterable[RaisedFlag]) -> None:
        """With none raised, this says that the flags were read."""
        self.describe(port, time_s, flags=(*self._fact(port, time_s, "flags", ()), *raised))

    def trouble(self, port: str, time_s: float, kind: Trouble, text: str) -> None:
        """An empty text says that there is none."""
        troubles = self._fact(port, time_s, "troubles", {})
        troubles[kind] = troubles.get(kind) or text

    def has_sample_at(self, time_s: float) -> bool:
        return any(own == time_s for _, own in self._samples) or any(
            time_s in r.time_s[:1] for r in self.rows
        )

    def skip(self, what: str) -> None:
        self.skipped[what] = None

    def unknown(self, name: str) -> None:
        self.unknown_names[re.sub(r"\d+", "#", name)] = None

    def _fact(self, port: str, time_s: float, name: str, default: Any) -> Any:
        self._facts += 1
        return self.ports.setdefault((time_s, port), {}).setdefault(name, default)

    def all_rows(self) -> list[Rows]:
        lanes: dict[tuple[str, str, float], dict[str, float]] = {}
        counters: dict[tuple[str, str, float], dict[str, float]] = {}
        for (port, time_s), sample in self._samples.items():
            around = {c: sample[c, "", "", ""] for c in SURROUNDINGS if (c, "", "", "") in sample}
            own = [entry for entry in sample if entry[0] in LANE_CHANNELS and entry[0] not in SURROUNDINGS]
            for entry in own:
                lanes.setdefault((port, entry[1], time_s), dict(around))[entry[0]] = sample[entry]
            if around and not own:
                lanes[port, "", time_s] = around
            if len(own) + len(around) < len(sample):
                counters[port, "", time_s] = _totals(sample)
        return [*self.rows, *(_rows(samples) for samples in (lanes, counters) if samples)]


def _totals(sample: Mapping[_Entry, float]) -> dict[str, float]:
    parts: dict[str, dict[str, dict[str, float]]] = {}
    for (channel, _, part, name), value in sample.items():
        if channel not in LANE_CHANNELS:
            names = parts.setdefault(channel, {}).setdefault(part, {})
            names[name] = names.get(name, 0) + value
    return {channel: sum(max(names.values()) for names in own.values()) for channel, own in parts.items()}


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
