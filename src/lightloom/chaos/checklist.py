"""The tests to pass before a long training run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lightloom.base.errors import InputError, choose
from lightloom.base.progress import progress
from lightloom.chaos.audit.rules import RULES
from lightloom.chaos.audit.run import Audit
from lightloom.chaos.clusters import Bench
from lightloom.chaos.fabrics import equipped
from lightloom.chaos.probes import usual_limits
from lightloom.chaos.twin.run import run_on_twin
from lightloom.chaos.verdict import FAILED, NOT_RUN, PASSED, UNKNOWN, Status, Verdict, worst_of
from lightloom.model.cabling import HOST_PORT, SPINE, STORAGE, UPLINK
from lightloom.sim.timers.watchdog import promised_s
from lightloom.spec.experiment import Experiment, Fault, Selector, Workload

SCHEMA = "lightloom.checklist/1"
BENCHMARK = Workload(compute_s=0.0)  # all-reduces back to back, so that no fault falls between two
_DIRT_PAST_SENSITIVITY_DB = 2.0
_ALL_PORTS = "storm on all ports"
_NEEDS = {  # Storage servers are on the leaves, so a fabric without them has no switch queues to test.
    UPLINK: ["uplink pulled"],
    SPINE: ["spine power-cycle"],
    STORAGE: ["watchdog", "storage failover", "pause storm", _ALL_PORTS, "buffer exhaustion", "incast"],
}


@dataclass(frozen=True, slots=True)
class Checklist:
    bench: Bench
    settings_from: str
    verdicts: tuple[Verdict, ...]
    matrix: Mapping[str, tuple[Verdict, ...]] = field(default_factory=dict)  # the same items, by profile
    audit: Audit | None = None  # of the switches' configurations, if any were given
    skipped: tuple[str, ...] = ()  # the tests and rules that the user left out
    allows_unknown: bool = False

    @property
    def statuses(self) -> list[Status]:
        simulated = [check.status for verdict in self.verdicts for check in verdict.checks]
        return [*(self.audit.statuses.values() if self.audit else ()), *simulated]

    @property
    def failed(self) -> bool:
        """What did not run is no success, and nor is what is unknown, unless the user allowed that."""
        worst = worst_of(self.statuses)
        return worst in (FAILED, NOT_RUN) or (worst == UNKNOWN and not self.allows_unknown)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "hosts": self.bench.fabric.ranks,
            "fabric": self.bench.fabric.description,
            "not_applicable": inapplicable(self.bench),
            "skipped": list(self.skipped),
            "settings_from": self.settings_from,
            "status": worst_of(self.statuses).value,
            "checks": [*(_rule_dicts(self.audit) if self.audit else ()), *_check_dicts(self.verdicts)],
            "audit": self.audit.to_dict() if self.audit else None,
            "matrix": {name: _check_dicts(verdicts) for name, verdicts in self.matrix.items()},
        }


def run_items(
    bench: Bench, limits: Mapping[str, float], seed: int, *, fix: bool, skip: Iterable[str] = ()
) -> tuple[Verdict, ...]:
    """`limits` replace the usual ones wherever their probes appear. `skip` names tests to leave out."""
    named = {experiment.name: experiment for experiment in _experiments(bench, limits)}
    skipped = {*skip, *inapplicable(bench), *[_ALL_PORTS] * ("watchdog" in skip)}
    if not (experiments := [experiment for name, experiment in named.items() if name not in skipped]):
        raise InputError("--skip: leaves no test to run. Skip fewer.")
    return tuple(run_on_twin(experiment, seed, fix=fix) for experiment in progress(experiments, "Checklist"))


def skipped_names(bench: Bench, skip: Iterable[str]) -> set[str]:
    """Of tests and of the audit's rules."""
    known = dict.fromkeys([*(experiment.name for experiment in _experiments(bench, {})), *RULES])
    return {choose("--skip", name, known) for name in skip}


def inapplicable(bench: Bench) -> list[str]:
    """The tests of something that the fabric does not have."""
    cabling, _ = equipped(bench.fabric, 1)
    present = {*cabling.roles.values(), *(cable.role for cable in cabling.cables)}
    return [name for needed, names in _NEEDS.items() if needed not in present for name in names]


def _experiments(bench: Bench, limits: Mapping[str, float]) -> Iterator[Experiment]:
    def item(name: str, probes: str, kind: str, seconds: float, **options: object) -> Experiment:
        faults = (Fault.of(kind=kind, length_s=float(seconds), **options),)
        own = {probe: limits.get(probe, limit) for probe, limit in usual_limits(probes.split()).items()}
        return Experiment(
            name=name, **bench._replace(workload=BENCHMARK)._asdict(), faults=faults, limits=own
        )

    pulled_s = max(60.0, min(5 * bench.workload.compute_s, 3600.0))
    for name, role in (("host port pulled", "host-port"), ("uplink pulled", "uplink")):
        pulled = item(name, "recovery", "pulled-port", pulled_s, select=Selector(role=role))
        yield replace(pulled, workload=bench.workload)
    yield item("watchdog", "drain drain_promised", "pause-storm", 30)
    yield item("damping", "suppressed_after", "link-flap", 60, period_s=9.9, pulse_s=1.0)
    yield item("storage failover", "io_errors io_stall", "storage-path", 900)
    dirt = {"attenuation_db": max(bench.roce.margin_db + _DIRT_PAST_SENSITIVITY_DB, 0), "ramp_s": 300.0}
    yield item("optics alert", "alert_lead", "attenuation", 360, **dirt)

    for name, period_s, seconds in (
        ("1 a minute", 60.0, 180),
        ("1 a second", 1.0, 60),
        ("10 a second", 0.1, 60),
    ):
        yield item(f"flaps, {name}", "job_failures reroute", "link-flap", seconds, period_s=period_s)
    yield item("spine power-cycle", "job_failures reroute tcp_drops", "spine-power-cycle", 180)
    yield item("pause storm", "job_failures", "pause-storm", 60)
    everywhere = {"select": Selector(role=HOST_PORT, count=None), "priorities": "all"}
    storm_s = min(promised_s(bench.roce) + 1, 3600)  # It outlasts the watchdog, but no host hears meanwhile.
    yield item(_ALL_PORTS, "job_failures drain_promised", "pause-storm", storm_s, **everywhere)
    yield item("buffer exhaustion", "queueing roce_drops", "buffer-exhaustion", 10)
    yield item("incast", "job_failures roce_drops", "incast", 10)
    yield item("attenuation", "job_failures isolation", "attenuation", 360, **dirt)


def _rule_dicts(audit: Audit) -> Iterator[dict[str, Any]]:
    """In the form of the simulated checks. What is measured is the number of ports that fail."""
    for rule, status in audit.statuses.items():
        yield {
            "name": f"config: {rule}",
            "passed": {PASSED: True, FAILED: False}.get(status),
            "status": status.value,
            "measured": audit.counts[rule][FAILED],
            "limit": 0,
            "limit_is": "maximum",
            "unit": "count",
            "at_s": None,
            "why": " ".join(audit.reasons(rule)),
            "assumed": [],
            "restates": [],
            "fix": None,
            "drawbacks": [],
        }


def _check_dicts(verdicts: tuple[Verdict, ...]) -> list[dict[str, Any]]:
    return [
        check.to_dict()
        | {"name": f"{verdict.name}: {check.probe}", "fix": dict(verdict.fix) or None}
        | {"drawbacks": list(verdict.drawbacks)}
        for verdict in verdicts
        for check in verdict.checks
    ]
