"""What an experiment can measure, and the limit that each measure has unless the file gives one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lightloom.base.units import format_time
from lightloom.spec.values import Parser, number, time


@dataclass(frozen=True, slots=True)
class Unit:
    name: str  # in JSON
    parse: Parser[float]
    show: Callable[[float], str]


SECONDS = Unit("s", time(0, 1e6), lambda s: format_time(s) if s >= 0 else f"-{format_time(-s)}")
COUNT = Unit("count", number(0, 1e12), "{:,.0f}".format)
SHARE = Unit("share", number(0, 1), "{:.1%}".format)
ITERATIONS = Unit("iterations", number(0, 1e6, "iterations"), "{:.2f} iterations".format)


@dataclass(frozen=True, slots=True)
class Probe:
    meaning: str
    unit: Unit
    limit: float
    at_least: bool = False  # or else the limit is a maximum

    def holds(self, measured: float, limit: float) -> bool:
        return (measured >= limit if self.at_least else measured <= limit) or math.isclose(measured, limit)

    def show(self, measured: float | None) -> str:
        return "-" if measured is None else "never" if math.isinf(measured) else self.unit.show(measured)

    def show_limit(self, limit: float) -> str:
        return "-" if math.isinf(limit) else f"{'>=' if self.at_least else '<='} {self.unit.show(limit)}"


PROBES = {
    "steady_before": Probe("iteration time before the faults", SECONDS, math.inf),
    "job_failures": Probe("fatal errors of the job", COUNT, 0),
    "stall": Probe("longest stop of the all-reduce", SECONDS, 5.0),
    "throughput": Probe("work done during the faults, against a healthy job's", SHARE, 0.8, at_least=True),
    "recovery": Probe("from the first fault to steady iterations", ITERATIONS, 2),
    "reroute": Probe("time that routes led nowhere before they changed", SECONDS, 0.05),
    "route_changes": Probe("times that routes were recomputed", COUNT, 6),
    "suppressed_after": Probe("changes of a link's state before damping held it", COUNT, 3),
    "tcp_drops": Probe("TCP control sessions lost", COUNT, 0),
    "drain": Probe("from a queue's sticking to its draining", SECONDS, 0.1),
    "drain_promised": Probe("the same, against detection plus one poll", SECONDS, math.inf),
    "queueing": Probe("longest wait of a priority-3 packet in a switch", SECONDS, 1e-6),
    "roce_drops": Probe("RoCE packets dropped for lack of buffer", COUNT, 0),
    "alert_lead": Probe("from the alert to the first lost codeword", SECONDS, 0.0, at_least=True),
    "isolation": Probe("from a link's first loss to its isolation", SECONDS, 5.0),
    "io_errors": Probe("storage streams that got an I/O error", COUNT, 0),
    "io_stall": Probe("longest stop of storage I/O", SECONDS, 30.0),
    "steady_after": Probe("iteration time after rollback", SECONDS, math.inf),
    # On real targets only.
    "faults_injected": Probe("faults that the target produced", COUNT, 1, at_least=True),
    "aborts": Probe("breaches of the steady state, each of which ends the experiment", COUNT, 0),
    "left_changed": Probe("changes whose undoing was not verified", COUNT, 0),
}
# These take their limits from the steady state, the fabric's settings or the target.
DERIVED = ("steady_before", "steady_after", "drain_promised", "faults_injected", "aborts", "left_changed")


def usual_limits(names: Iterable[str]) -> dict[str, float]:
    return {name: PROBES[name].limit for name in names}
