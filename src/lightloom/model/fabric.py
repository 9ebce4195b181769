"""A circuit-switched fabric, as the cost model sees it."""

from collections.abc import Iterable
from dataclasses import dataclass

from lightloom.model.step import Step

MAX_PORTS = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class Fabric:
    """Each node has `ports` transmitters and receivers, and each port is on its own switch plane."""

    nodes: int
    ports: int
    bytes_per_s: float  # of one port
    startup_s: float
    hop_s: float
    reconfig_s: float  # the switch's move and the link's re-lock together
    call_s: float = 0.0  # paid once by a collective
    message_s: float = 0.0  # paid in a step for each peer after the first
    duplex: bool = False  # a link works only while its reverse is up too
    # What a calibration measured for the call, its steps and their hops together. A plan with less latency
    # than this pays the rest as part of its call, since a log cannot show that fewer steps would save it.
    least_latency_s: float = 0.0

    def step_s(self, step: Step) -> float:
        """What a step takes before its first byte moves."""
        return self.startup_s + (self.message_s and self.message_s * max(step.fan - 1, 0))

    def overhead_s(self, steps: Iterable[Step]) -> float:
        return self.call_s + sum(map(self.step_s, steps))

    def phase_s(self, hops: int, busiest_bytes: float) -> float:
        return self.hop_s * hops + busiest_bytes / self.bytes_per_s
