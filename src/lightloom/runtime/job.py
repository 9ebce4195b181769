"""What `execute` asks of its ranks, and what each reports. Both pass through a private folder."""

from dataclasses import dataclass, field

from lightloom.devices.optical.emulated import CircuitLab
from lightloom.model.plan import Plan

JOB, LOG = "job", "log"


@dataclass(frozen=True, kw_only=True)
class PlanRun:
    """All of the plans have the same number of ranks. In the lab they have the same nodes and ports too."""

    plans: tuple[Plan, ...]
    lab: CircuitLab | None
    switches: str | None
    repeats: int
    timeout_s: float
    seed: int

    def slowdown(self, plan: Plan) -> float:
        return plan.fabric.bytes_per_s / self.lab.bytes_per_s if self.lab else 1.0


@dataclass(frozen=True)
class Run:
    clock_s: list[float]  # at the start, and at the end of each step; the ranks share the monotonic clock
    wrong: int  # elements
    reconfigurations: int  # only rank 0 counts them


@dataclass
class RankReport:
    runs: list[Run] = field(default_factory=list)  # each plan's repeats in turn, up to a failure
    problem: str = ""
