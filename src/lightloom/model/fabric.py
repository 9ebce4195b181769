"""A circuit-switched fabric, as the cost model sees it."""

from dataclasses import dataclass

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

    def phase_s(self, hops: int, busiest_bytes: float) -> float:
        return self.hop_s * hops + busiest_bytes / self.bytes_per_s
