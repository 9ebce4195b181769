"""The settings that each probe rests on, and the changes that are worth trying against each fault."""

from collections.abc import Iterator

from lightloom.spec.experiment import Experiment, FaultKind
from lightloom.spec.roce import Settings

_NCCL = ("nccl.timeout", "nccl.retries")
_ROUTING = ("routing.repair", "routing.converge")
_KEEP_ALIVE = ("routing.bfd", "routing.bgp_hold", "routing.lacp")
_WATCHDOG = ("pfc.enabled", "watchdog.action", "watchdog.detect", "watchdog.poll")
_DAMPING = ("damping.enabled", "damping.penalty", "damping.suppress", "damping.half_life")
_QUEUES = ("qos.dscp", "qos.scheduler", "pfc.enabled")
_ALERTS = ("telemetry.alert", "telemetry.poll")
_STORAGE = ("storage.paths", "storage.keep_alive", "storage.ctrl_loss_tmo", "storage.fast_io_fail_tmo")

_BY_FAULT = {
    FaultKind.LINK_FLAP: (*_ROUTING, "damping.enabled"),
    FaultKind.BIT_ERRORS: (*_ALERTS, "telemetry.isolate"),
    FaultKind.POWER_CYCLE: _ROUTING,
    FaultKind.PAUSE_STORM: _WATCHDOG,
    FaultKind.BUFFER_EXHAUSTION: _QUEUES,
    FaultKind.DEADLOCK: _WATCHDOG,
    FaultKind.ATTENUATION: (*_ALERTS, "telemetry.isolate", "link.margin"),
    FaultKind.SILENT_DROP: ("telemetry.probes",),
    FaultKind.CORRUPTION: ("telemetry.probes",),
    FaultKind.PULLED_PORT: (*_ROUTING, "nic.ports"),
    FaultKind.STORAGE_PATH: (),
}
_OF_THE_JOB = ("job_failures", "stall", "throughput", "recovery", "steady_after")
_BY_PROBE = {
    "steady_before": (),
    "suppressed_after": _DAMPING,
    "alert_lead": _ALERTS,
    "io_errors": _STORAGE,
    "io_stall": _STORAGE,
}

_MULTIPATH: Settings = {"storage.paths": 2}
_TWO_PORTS: Settings = {"nic.ports": 2}
_DAMP: Settings = {
    "damping.enabled": "on",
    "damping.penalty": 1000,
    "damping.suppress": 1600,
    "damping.reuse": 1200,
    "damping.half_life": "15 s",
    "damping.max_suppress": "30 s",
}
_TIMEOUTS: tuple[Settings, ...] = (
    *({"nccl.timeout": value} for value in (20, 18, 16, 22)),
    {"nccl.retries": 7},
)
_REROUTE: tuple[Settings, ...] = (
    {"routing.bfd": "300 ms"},
    {"routing.lacp": "3 s"},
    {"link.hold_down": "0 s", "routing.repair": "1 ms", "routing.converge": "20 ms"},
    _TWO_PORTS,
    *_TIMEOUTS,
)
_UNSTICK: tuple[Settings, ...] = (
    {"watchdog.action": "drop"},
    {"watchdog.action": "drop", "watchdog.detect": "100 ms", "watchdog.poll": "100 ms"},
    {"watchdog.action": "drop", "watchdog.detect": "80 ms", "watchdog.poll": "10 ms"},
    *_TIMEOUTS,
)
_ISOLATE: tuple[Settings, ...] = (
    {"telemetry.alert": "ber", "telemetry.ber": "1e-5", "telemetry.poll": "1 s", "telemetry.isolate": "on"},
    _TWO_PORTS,
    *_TIMEOUTS,
)
_PROBE: tuple[Settings, ...] = ({"telemetry.probes": "2 s"}, _TWO_PORTS, *_TIMEOUTS)
_REMEDIES: dict[str, tuple[Settings, ...]] = {
    FaultKind.LINK_FLAP: (_DAMP, {"link.hold_up": "10 s"}, *_REROUTE),
    FaultKind.BIT_ERRORS: _ISOLATE,
    FaultKind.POWER_CYCLE: _REROUTE,
    FaultKind.PAUSE_STORM: _UNSTICK,
    FaultKind.BUFFER_EXHAUSTION: (
        {"qos.dscp": "on"},
        {"qos.scheduler": "strict"},
        {"pfc.enabled": "on"},
        {"buffer.lossy_alpha": 0.25},
    ),
    FaultKind.DEADLOCK: _UNSTICK,
    FaultKind.ATTENUATION: _ISOLATE,
    FaultKind.SILENT_DROP: _PROBE,
    FaultKind.CORRUPTION: _PROBE,
    FaultKind.PULLED_PORT: _REROUTE,
    FaultKind.STORAGE_PATH: (
        _MULTIPATH,
        {"storage.fast_io_fail_tmo": "off"},
        {"storage.ctrl_loss_tmo": "off"},
    ),
}


def assumed_settings(experiment: Experiment) -> dict[str, list[str]]:
    """By probe, those that it rests on and nobody stated."""
    of_faults = [
        key for fault in experiment.faults for key in _BY_FAULT[fault.kind] + _KEEP_ALIVE * fault.carrier
    ]

    def rests_on(probe: str) -> tuple[str, ...]:
        own = _NCCL if probe in _OF_THE_JOB else ("tcp.timeout",) if probe == "tcp_drops" else ()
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


def remedies(experiment: Experiment) -> Iterator[Settings]:
    """Only candidates: a run decides whether one works."""
    if experiment.roce.routing == "adaptive":
        yield {"nic.reorder": "on"}
    for kind in dict.fromkeys(fault.kind for fault in experiment.faults):
        yield from _REMEDIES[kind]
