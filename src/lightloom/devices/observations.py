"""What the probes of a real network have seen. Their threads only ever append."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Observations:
    """Times are those of `time.monotonic`."""

    iterations: list[tuple[float, float]] = field(default_factory=list)  # the start and the end of each
    failures: list[tuple[float, str]] = field(default_factory=list)  # of the job
    breaches: list[tuple[float, str]] = field(default_factory=list)  # of anything else that must hold
    outages: list[tuple[float, float]] = field(default_factory=list)  # in which one flow lost every packet
    lost_sessions: list[tuple[float, str]] = field(default_factory=list)
