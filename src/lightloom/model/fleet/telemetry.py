"""What an operator can observe of optical modules over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints
from lightloom.model.cabling import Cabling
from lightloom.model.fleet.port import Port, PortEvent

DARK_DBM = -39.0  # monitors report no light as -40 dBm or less
ONE_MOMENT_S = 60.0  # commands run one after another make one snapshot
SURROUNDINGS = ("temperature_c", "voltage_v")  # measured once a module, and true of each lane
LANE_CHANNELS = (*SURROUNDINGS, "bias_ma", "bias_rise", "tx_power_dbm", "rx_power_dbm", "ber")
FEC_BINS = tuple(f"fec_bin_{symbols}" for symbols in range(16))  # codewords with that many bad symbols
COUNTERS = (
    *("fec_corrected", "fec_uncorrected", "fec_symbol_errors", "corrected_bits", "received_bits"),
    *("symbol_errors", "rx_errors", "link_downs", "link_recoveries"),
    *("pfc_pauses", "pfc_storms", "ecn_marks", "discards", "retransmits"),
)
REPORTED = ("post_fec_ber", "peak_ber", "observed_flr", "predicted_flr")  # ratios that a switch works out
PORT_CHANNELS = (*COUNTERS, *FEC_BINS, *REPORTED)


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    """One series of samples for each laser. Series i is samples `starts[i]:starts[i + 1]`, oldest first.

    `readings` maps a channel to one value a sample, with NaN where there is none. A lane has LANE_CHANNELS,
    where bias_rise is a share of the current when new. A whole port has PORT_CHANNELS.
    """

    ids: Sequence[str]  # of the module; its lanes are consecutive series
    starts: Ints
    time_s: Floats
    readings: Mapping[str, Floats]
    lanes: Sequence[str] = ()  # one a series, if modules have several

    @property
    def series(self) -> Ints:
        """The series that each sample belongs to."""
        return np.repeat(np.arange(len(self.ids)), np.diff(self.starts))

    @property
    def seen_at_s(self) -> Floats:
        """The time of each series' last sample."""
        return self.time_s[self.starts[1:] - 1]

    def between(self, first: int, end: int) -> "Telemetry":
        """Series `first` to `end - 1`, with no copy of their samples."""
        starts = self.starts[first : end + 1]
        samples = slice(starts[0], starts[-1])
        return Telemetry(
            ids=self.ids[first:end],
            lanes=self.lanes[first:end],
            starts=starts - starts[0],
            time_s=self.time_s[samples],
            readings={channel: values[samples] for channel, values in self.readings.items()},
        )

    def last_marked(self, marked: Bools) -> Ints:
        """Each series' last sample among those marked, or -1."""
        samples = np.concatenate([[-1], np.flatnonzero(marked)])
        last = samples[np.searchsorted(samples, self.starts[1:]) - 1]
        return np.where(last >= self.starts[:-1], last, -1)

    def latest(self, channel: str) -> Floats:
        """Each series' newest reading, or NaN."""
        if channel not in self.readings:
            return np.full(len(self.ids), np.nan)
        last = self.last_marked(~np.isnan(self.readings[channel]))
        return np.where(last >= 0, self.readings[channel][last], np.nan)

    def only(self, keep: Bools) -> "Telemetry":
        """The samples that `keep` marks, without the series that are left empty."""
        counts = np.bincount(self.series[keep], minlength=len(self.ids))
        return Telemetry(
            ids=list(compress(self.ids, counts)),
            lanes=list(compress(self.lanes, counts)),
            starts=np.concatenate([[0], np.cumsum(counts[counts > 0])]),
            time_s=self.time_s[keep],
            readings={channel: values[keep] for channel, values in self.readings.items()},
        )


NO_TELEMETRY = Telemetry(ids=(), starts=np.zeros(1, np.int64), time_s=np.empty(0), readings={})


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """Telemetry, with what an operator's files say beside it. Mappings are by module."""

    telemetry: Telemetry  # of lanes
    dated: bool  # times count from 1970, and not from an origin of the file's own
    counters: Telemetry = NO_TELEMETRY  # one series a port
    ports: Mapping[str, Port] = field(default_factory=dict)
    events: Sequence[PortEvent] = ()  # oldest first
    cabling: Cabling | None = None
    impact: Mapping[str, float] = field(default_factory=dict)  # of a failure, in any unit
    cost: Mapping[str, float] = field(default_factory=dict)  # of protecting or replacing it
    unread: Sequence[str] = ()  # headings that mean nothing to the reader
    unknown_names: Sequence[str] = ()  # likewise counters and metrics
    understood: Mapping[str, str] = field(default_factory=dict)  # the format of each file that was read
    skipped: Mapping[str, str] = field(default_factory=dict)  # why each of the others was not
    skipped_parts: Sequence[str] = ()  # of files that were read, each with its file and cause
    notes: Sequence[str] = ()

    @property
    def span_s(self) -> tuple[float, float]:
        """The first and last time of a sample or event."""
        times = [event.time_s for event in (*self.events[:1], *self.events[-1:])]
        for record in (self.telemetry, self.counters):
            times += [record.time_s.min(), record.time_s.max()] if len(record.time_s) else []
        return float(min(times, default=0)), float(max(times, default=0))

    def during(self, first_s: float, last_s: float) -> "Fleet":
        telemetry, counters = (
            t.only((t.time_s >= first_s) & (t.time_s <= last_s)) for t in (self.telemetry, self.counters)
        )
        events = [event for event in self.events if first_s <= event.time_s <= last_s]
        later = {name: port for name, port in self.ports.items() if port.state_at_s > last_s}
        unknown = {name: replace(port, state=None, troubles={}) for name, port in later.items()}
        ports = {**self.ports, **unknown}
        return replace(self, telemetry=telemetry, counters=counters, events=events, ports=ports)
