"""How a run is played, apart from its network and traffic."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    barriers: bool = False  # a stage waits for all ranks, not only for the two ends of each flow
    by_bytes: bool = False  # flows share a link in proportion to their sizes, not equally
    routing: str = "ecmp"
    seed: int = 0
    reroute_s: float = 0.1  # from a change of a link until routing knows of it
    timeout_s: float = 30.0  # without a path; NCCL's seven retries of 4.29 s
    tolerance: float = 1e-4  # of each rate, relative to the max-min fair one
    sampled: bool = False  # keep each link's load over time
