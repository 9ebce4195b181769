"""For each kind of fault: what to measure, the settings that decide it, and the changes worth trying."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from lightloom.sim.timers.transport import ack_timeout_s
from lightloom.sim.timers.watchdog import promised_s
from lightloom.spec.experiment import Experiment, FaultKind
from lightloom.spec.roce import FIELDS, Overrides, Roce, with_settings

_MOST_COMBINED = 3  # remedies in one fix

_NCCL = ("nccl.timeout", "nccl.retries")
_ROUTING = ("routing.repair", "routing.converge")
_KEEP_ALIVE = ("routing.bfd", "routing.bgp_hold", "routing.lacp")
_WATCHDOG = ("pfc.enabled", "watchdog.action", "watchdog.detect", "watchdog.poll")
_DAMPING = ("damping.enabled", "damping.penalty", "damping.suppress", "damping.half_life")
_QUEUES = ("qos.dscp", "qos.scheduler", "pfc.enabled")
_ALERTS = ("telemetry.alert", "telemetry.poll")
_ISOLATION = (*_ALERTS, "telemetry.isolate")
_STORAGE = ("storage.paths", "storage.keep_alive", "storage.ctrl_loss_tmo", "storage.fast_io_fail_tmo")

_OF_THE_JOB = ("job_failures", "stall", "throughput", "recovery", "steady_after")
_BY_PROBE = {  # These probes rest on the same settings whatever the fault.
    "steady_before": (),
    "suppressed_after": _DAMPING,
    "alert_lead": _ALERTS,
    "io_errors": _STORAGE,
    "io_stall": _STORAGE,
}

_SUMMED = {  # These probes may be no more than a sum of such timers.
    "reroute": ("link.hold_down", *_KEEP_ALIVE, *_ROUTING),
    "io_stall": (*_STORAGE[1:], "storage.io_timeout"),
}

_TWO_PORTS: Overrides = {"nic.ports": 2}
_DAMP: Overrides = {
    "damping.enabled": "on",
    "damping.penalty": 1000,
    "damping.suppress": 1600,
    "damping.reuse": 1200,
    "damping.half_life": "15 s",
    "damping.max_suppress": "30 s",
}
_TIMEOUTS: tuple[Overrides, ...] = (
    *({"nccl.timeout": value} for value in (20, 18, 16, 22)),
    {"nccl.retries": 7},
)
_REROUTE: tuple[Overrides, ...] = (
    {"routing.bfd": "300 ms"},
    {"routing.lacp": "3 s"},
    {"link.hold_down": "0 s", "routing.repair": "1 ms", "routing.converge": "20 ms"},
    _TWO_PORTS,
    *_TIMEOUTS,
    {"nic.failback": "on"},
)
_UNSTICK: tuple[Overrides, ...] = (
    {"watchdog.action": "drop"},
    {"watchdog.action": "drop", "watchdog.detect": "100 ms", "watchdog.poll": "100 ms"},
    {"watchdog.action": "drop", "watchdog.detect": "80 ms", "watchdog.poll": "10 ms"},
    {"watchdog.unwatched": "none"},
    *_TIMEOUTS,
)
_ISOLATE: tuple[Overrides, ...] = (
    {"telemetry.alert": "ber", "telemetry.ber": "1e-5", "telemetry.poll": "1 s", "telemetry.isolate": "on"},
    _TWO_PORTS,
    *_TIMEOUTS,
)
_PROBE: tuple[Overrides, ...] = ({"telemetry.probes": "2 s"}, _TWO_PORTS, *_TIMEOUTS)
_PRIORITISE: tuple[Overrides, ...] = (
    {"qos.dscp": "on"},
    {"qos.scheduler": "strict"},
    {"pfc.enabled": "on"},
    {"buffer.lossy_alpha": 0.25},
)
_CONTROL_FLOW = ({"qos.dscp": "on"}, {"pfc.enabled": "on"}, {"ecn.enabled": "on"})
_FAIL_OVER = ({"storage.paths": 2}, {"storage.fast_io_fail_tmo": "off"}, {"storage.ctrl_loss_tmo": "off"})
_STEADY = (_DAMP, {"link.hold_up": "10 s"}, *_REROUTE)


class Playbook(NamedTuple):
    probes: tuple[str, ...]  # for a file that lists none
    settings: tuple[str, ...]  # A check that rests on one that nobody stated is only assumed to hold.
    remedies: tuple[Overrides, ...]  # in the order in which they are tried


PLAYBOOKS = {
    FaultKind.LINK_FLAP: Playbook(("throughput",), (*_ROUTING, "damping.enabled"), _STEADY),
    FaultKind.BIT_ERRORS: Playbook(("throughput",), _ISOLATION, _ISOLATE),
    FaultKind.POWER_CYCLE: Playbook(("stall", "tcp_drops"), _ROUTING, _REROUTE),
    FaultKind.PAUSE_STORM: Playbook(("stall",), _WATCHDOG, _UNSTICK),
    FaultKind.BUFFER_EXHAUSTION: Playbook(("queueing", "roce_drops"), _QUEUES, _PRIORITISE),
    FaultKind.INCAST: Playbook(("roce_drops",), ("qos.dscp", "pfc.enabled", "ecn.enabled"), _CONTROL_FLOW),
    FaultKind.DEADLOCK: Playbook(("stall",), _WATCHDOG, _UNSTICK),
    FaultKind.ATTENUATION: Playbook(("alert_lead", "isolation"), (*_ISOLATION, "link.margin"), _ISOLATE),
    FaultKind.SILENT_DROP: Playbook(("throughput",), ("telemetry.probes",), _PROBE),
    FaultKind.CORRUPTION: Playbook(("throughput",), ("telemetry.probes",), _PROBE),
    FaultKind.PULLED_PORT: Playbook(("recovery",), (*_ROUTING, "nic.ports"), _REROUTE),
    FaultKind.STORAGE_PATH: Playbook(("io_errors", "io_stall"), (), _FAIL_OVER),
}


def assumed_settings(experiment: Experiment) -> dict[str, list[str]]:
    """By probe, those that it rests on and nobody stated."""
    of_faults = [
        key
        for fault in experiment.faults
        for key in PLAYBOOKS[fault.kind].settings + _KEEP_ALIVE * fault.carrier
    ]

    def rests_on(probe: str) -> tuple[str, ...]:
        own = _NCCL if probe in _OF_THE_JOB else ("tcp.timeout",) if probe == "tcp_drops" else ()
        if probe == "steady_after" and experiment.roce.nic_ports > 1 and "routing.repair" in of_faults:
            return (*own, *of_faults, "nic.failback")
        return _BY_PROBE.get(probe, (*own, *of_faults))

    roce = experiment.roce
    given = roce.given.union(  # the details of a feature that is off do not matter
        () if roce.damping else _DAMPING[1:],
        () if roce.watchdog != "off" else _WATCHDOG[2:],
        () if roce.alert != "off" else ("telemetry.poll", "telemetry.isolate"),
    )
    return {
        probe: [key for key in dict.fromkeys(rests_on(probe)) if key not in given]
        for probe in experiment.limits
    }


def restated_timers(roce: Roce, probe: str, measured: float | None) -> tuple[str, ...]:
    """The timers from which a reading follows by arithmetic alone, whatever the fabric and its traffic."""
    if not measured or math.isinf(measured):
        return ()
    if probe == "suppressed_after":
        return _DAMPING[1:]
    if probe in ("drain", "drain_promised"):
        acted = roce.watchdog in ("drop", "forward") and roce.watchdog_detect_s <= measured <= promised_s(
            roce
        )
        return _WATCHDOG[2:] * acted
    if probe == "stall":
        waits = measured / ack_timeout_s(roce)
        return _NCCL[:1] * (waits > 0.5 and math.isclose(waits, round(waits), rel_tol=1e-3))
    timers = _SUMMED.get(probe, ())
    for keys in (keys for size in (1, 2, 3) for keys in combinations(timers, size)):
        if math.isclose(sum(getattr(roce, FIELDS[key]) for key in keys), measured, rel_tol=1e-6):
            return keys
    return ()


def possible_fixes(experiment: Experiment) -> Iterator[Overrides]:
    """Single remedies first, then pairs and triples of those that touch different settings."""
    remedies: list[Overrides] = [{"nic.reorder": "on"}] if experiment.roce.routing == "adaptive" else []
    remedies += [remedy for fault in experiment.faults for remedy in PLAYBOOKS[fault.kind].remedies]
    changes = {str(change): change for remedy in remedies if (change := _new(experiment.roce, remedy))}
    for size in range(1, _MOST_COMBINED + 1):
        for chosen in combinations(changes.values(), size):
            together = {key: value for change in chosen for key, value in change.items()}
            if len(together) == sum(map(len, chosen)):
                yield together


def _new(roce: Roce, remedy: Overrides) -> Overrides:
    """Those of a remedy's settings that are not in force already."""
    changed = with_settings(roce, remedy)
    return {key: remedy[key] for key in remedy if getattr(changed, FIELDS[key]) != getattr(roce, FIELDS[key])}
