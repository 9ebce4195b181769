"""What an operator can observe of optical modules over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints

DARK_DBM = -39.0  # monitors report no light as -40 dBm or less


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    """One series of samples for each laser. Series i is samples `starts[i]:starts[i + 1]`, oldest first.

    `readings` maps a channel to one value a sample, with NaN where there is none. The channels are
    temperature_c, bias_ma, bias_rise (a share of the current when new), tx_power_dbm, rx_power_dbm and ber.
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


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """Telemetry, with what an operator's files say beside it."""

    telemetry: Telemetry
    dated: bool  # times count from 1970, and not from an origin of the file's own
    impact: Mapping[str, float]  # of a module's failure, in any unit; 1 where it is not given
    cost: Mapping[str, float]  # of protecting or replacing it; likewise
    unread: Sequence[str] = ()  # headings that mean nothing to the reader
