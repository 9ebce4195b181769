"""What nccl-tests measured, and the cost model's values that follow from it."""

from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

import numpy as np

from lightloom.base.units import format_size
from lightloom.model.fabric import Fabric

SCHEMA = "lightloom.calibration/1"
TIERS = ("scale-up", "scale-out")


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    """With these values, `algorithm` on `nodes` and `ports` takes the time that was measured."""

    collective: str
    algorithm: str
    tier: str
    nodes: int
    ports: int
    bytes_per_s: float  # of one port
    startup_s: float  # of one step
    hop_s: float
    least_bytes: float  # the range of sizes measured
    most_bytes: float
    # These two need several logs. The call is the part of the latency that more steps do not add to.
    call_s: float = 0.0
    message_s: float = 0.0

    def warning(self, size_bytes: float) -> str | None:
        if 0.999 * self.least_bytes <= size_bytes <= 1.001 * self.most_bytes:  # the tests round sizes down
            return None
        return (
            f"{format_size(size_bytes)} is outside the {format_size(self.least_bytes)} to "
            f"{format_size(self.most_bytes)} that the calibration measured, so the time is extrapolated."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    """One test as time = latency_s + size / algbw_bytes_per_s, for the whole collective.

    A plan follows the measured times themselves, and the line only says how each divides into the two terms.
    """

    where: str
    collective: str
    ranks: int
    servers: int | None
    latency_s: float
    algbw_bytes_per_s: float
    busbw_bytes_per_s: float
    sizes_bytes: tuple[float, ...]
    times_s: tuple[float, ...]
    problem: str | None = None  # why the line must not be used
    calibration: Calibration | None = None
    straight: bool = True  # False where no line fits all sizes, so this one is that of the largest

    def terms_s(self, size_bytes: float) -> tuple[float, float]:
        """The latency and the sending time at this size. They add up to the time that was measured."""
        nearest = min(max(size_bytes, self.sizes_bytes[0]), self.sizes_bytes[-1])
        measured_s = float(np.interp(nearest, self.sizes_bytes, self.times_s))
        scale, sending_s = measured_s / self.time_s(nearest), nearest / self.algbw_bytes_per_s
        # A small size that beats the line has less latency, not a faster link.
        sending_s = min(measured_s, sending_s * (scale if sending_s >= self.latency_s else max(scale, 1)))
        return measured_s - sending_s, sending_s * size_bytes / nearest

    def fabric(self, size_bytes: float, reconfig_s: float) -> Fabric:
        """The fabric on which the measured algorithm takes the measured time at this size."""
        assert self.calibration
        values, (latency_s, sending_s) = self.calibration, self.terms_s(size_bytes)
        call_s = min(values.call_s, latency_s)
        step_s = (values.startup_s + values.hop_s) * (latency_s - call_s) / (self.latency_s or 1.0)
        return Fabric(
            nodes=values.nodes,
            ports=values.ports,
            bytes_per_s=values.bytes_per_s * size_bytes / self.algbw_bytes_per_s / sending_s,
            startup_s=max(0.0, step_s - values.hop_s),
            hop_s=min(step_s, values.hop_s),
            reconfig_s=reconfig_s,
            call_s=call_s,
            message_s=values.message_s,
            least_latency_s=latency_s,
        )

    def time_s(self, size_bytes: float) -> float:
        return self.latency_s + size_bytes / self.algbw_bytes_per_s

    @property
    def errors(self) -> list[float]:
        return [
            self.time_s(size) / time - 1 for size, time in zip(self.sizes_bytes, self.times_s, strict=True)
        ]

    @property
    def median_error(self) -> float:
        return median(map(abs, self.errors))

    @property
    def worst_error(self) -> float:
        return max(map(abs, self.errors))


@dataclass(frozen=True, slots=True)
class FailedTest:
    where: str
    collective: str | None
    ranks: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class Calibrations:
    fits: tuple[Fit, ...]
    failures: tuple[FailedTest, ...]

    def to_dict(self) -> dict[str, Any]:
        """The calibration file."""
        fits = [
            asdict(fit)
            | {"fits": not fit.problem, "median_error": fit.median_error, "worst_error": fit.worst_error}
            for fit in self.fits
        ]
        return {"schema": SCHEMA, "fits": fits, "failures": list(map(asdict, self.failures))}
