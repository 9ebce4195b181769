"""What an operator can observe of optical modules over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lightloom.base.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    """One series of samples for each laser. Series i is samples `starts[i]:starts[i + 1]`, oldest first.

    `readings` maps a channel to one value a sample, with NaN where there is none. The channels are
    temperature_c, bias_ma, bias_rise (a share of the current when new), tx_power_dbm, rx_power_dbm and ber.
    """

    ids: Sequence[str]
    starts: Ints
    time_s: Floats
    readings: Mapping[str, Floats]

    @property
    def series(self) -> Ints:
        """The series that each sample belongs to."""
        return np.repeat(np.arange(len(self.ids)), np.diff(self.starts))

    def only(self, keep: Bools) -> "Telemetry":
        """The samples that `keep` marks, without the series that are left empty."""
        counts = np.bincount(self.series[keep], minlength=len(self.ids))
        return Telemetry(
            ids=[name for name, count in zip(self.ids, counts, strict=True) if count],
            starts=np.concatenate([[0], np.cumsum(counts[counts > 0])]),
            time_s=self.time_s[keep],
            readings={channel: values[keep] for channel, values in self.readings.items()},
        )
