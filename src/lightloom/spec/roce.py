"""The `roce:` section of a cluster or experiment file: how the switches and hosts are set up."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from lightloom.base.errors import InputError, choose
from lightloom.base.units import format_size
from lightloom.spec.section import Section, key
from lightloom.spec.values import ON_OFF, PATH, SHARE, Value, count, number, one_of, or_off, size, time

ROCE_DSCP, BULK_DSCP, NOTIFY_DSCP = 26, 0, 48  # priorities 3, 0 and 6
Overrides = Mapping[str, object]  # by dotted key, as a user would type them
Scheduler = Literal["strict", "round-robin"]
Dcqcn = Literal["paper", "connectx"]
WatchdogAction = Literal["drop", "forward", "alert", "off"]
RoutingMode = Literal["ecmp", "adaptive"]
Alert = Literal["ber", "uncorrectable", "off"]

_OFF = math.inf
_DELAY, _PERIOD, _PENALTY = time(0, 86_400), time(1e-3, 86_400), number(0, 1e9)
_DELAY_OR_OFF, _PERIOD_OR_OFF = or_off(_DELAY, _OFF), or_off(_PERIOD, _OFF)
_EXPONENT, _RETRIES, _PRIORITY = count(0, 255), count(0, 7), count(0, 7)
_ACTION, _ALERT = or_off(one_of(WatchdogAction), "off"), or_off(one_of(Alert), "off")
_VARIABLES = {"NCCL_IB_TIMEOUT": "nccl.timeout", "NCCL_IB_RETRY_CNT": "nccl.retries"}
_TIMEOUT_SINCE = (((2, 23), 20), ((2, 14), 18), ((0, 0), 14))


def _priorities(value: object, where: str) -> tuple[int, ...]:
    listed = value if isinstance(value, list | tuple) else str(value).removeprefix("none").split(",")
    return tuple(sorted({_PRIORITY(own, where) for own in listed if str(own).strip()}))


PRIORITY_LIST = Value(_priorities, {"type": ["array", "string", "integer"]})


def _key(name: str, kind: Value[Any], default: object, about: str) -> Any:
    return key(kind, default, about, name=name, source=None)


class Roce(Section):
    """The defaults are stock values, or assumptions."""

    nic_ports: int = _key("nic.ports", count(1, 4), 1, "More than one is a LAG.")
    connections: int = _key("nic.connections", count(1, 32), 4, "Queue pairs between two ranks.")
    mtu_bytes: float = _key("nic.mtu", size(256, 9216), 4096, "The payload of a packet.")
    window_bytes: float = _key("nic.window", size(2**14, 2**26), 2**22, "Unacknowledged, on a queue pair.")
    ack_every: int = _key("nic.ack_every", count(1, 256), 16, "Packets for each ACK.")
    reorder: bool = _key("nic.reorder", ON_OFF, False, "The receiver accepts packets out of order.")
    failback: bool = _key("nic.failback", ON_OFF, True, "Traffic returns to a host's port that comes back.")
    dscp: int | None = _key("nic.dscp", count(0, 63), None, "Of RoCE, for checking switches' maps. Else 26.")

    ack_exponent: int = _key("nccl.timeout", _EXPONENT, 20, "A wait for an ACK is 4.096 us times 2 to this.")
    retries: int = _key("nccl.retries", _RETRIES, 7, "Retransmissions before a queue pair fails.")
    collective_timeout_s: float = _key("nccl.collective_timeout", _PERIOD, 600.0, "PyTorch's watchdog.")
    tcp_timeout_s: float = _key("tcp.timeout", _PERIOD, 60.0, "Of the job's control sessions.")

    trust_dscp: bool = _key("qos.dscp", ON_OFF, True, "If off, all traffic shares the lossy queue 0.")
    scheduler: Scheduler = _key("qos.scheduler", one_of(Scheduler), "round-robin", "Between a port's queues.")
    buffer_bytes: float = _key("buffer.size", size(2**16, 2**30), 2**25, "Of a switch, without headroom.")
    lossy_alpha: float = _key("buffer.lossy_alpha", number(1 / 128, 1e6), 1.0, "Lossy queue / free buffer.")
    pfc: bool = _key("pfc.enabled", ON_OFF, True, "Priority flow control.")
    xoff_bytes: float = _key("pfc.xoff", size(2**14, 2**30), 2**20, "The backlog that pauses the sender.")
    headroom_bytes: float | None = _key("pfc.headroom", size(0, 2**26), None, "Else what the link needs.")
    ecn: bool = _key("ecn.enabled", ON_OFF, True, "Switches mark congestion, and senders slow down.")
    ecn_min_bytes: float | None = _key("ecn.min", size(0, 2**30), None, "Else 100 kB for each 25 Gb/s.")
    ecn_max_bytes: float | None = _key("ecn.max", size(1, 2**30), None, "Else four times the minimum.")
    ecn_chance: float = _key("ecn.chance", SHARE, 0.2, "Of a mark, in a queue just short of the maximum.")
    dcqcn: Dcqcn = _key("ecn.dcqcn", one_of(Dcqcn), "paper", "Whose parameters the senders use.")

    watchdog: WatchdogAction = _key("watchdog.action", _ACTION, "off", "For a queue that stays paused.")
    watchdog_detect_s: float = _key("watchdog.detect", _PERIOD, 0.4, "How long a queue may stay paused.")
    watchdog_restore_s: float = _key("watchdog.restore", _PERIOD, 0.4, "The calm that ends the action.")
    watchdog_poll_s: float = _key("watchdog.poll", _PERIOD, 0.4, "How often the queues are looked at.")
    unwatched: tuple[int, ...] = _key(
        "watchdog.unwatched", PRIORITY_LIST, (), "Other priorities with PFC, which it does not cover."
    )

    hold_down_s: float = _key("link.hold_down", _DELAY, 0.0, "How long a link is dark before it is down.")
    hold_up_s: float = _key("link.hold_up", _DELAY, 0.0, "How long a link has light before it is up.")
    margin_db: float = _key("link.margin", number(-10, 30, "dB"), 3.0, "Over the receiver's sensitivity.")
    damping: bool = _key("damping.enabled", ON_OFF, False, "Holds a flapping link down.")
    flap_penalty: float = _key("damping.penalty", _PENALTY, 1000.0, "Added by each flap.")
    suppress_threshold: float = _key("damping.suppress", _PENALTY, 1600.0, "The penalty that holds a link.")
    reuse_threshold: float = _key("damping.reuse", _PENALTY, 1200.0, "The penalty that frees it.")
    half_life_s: float = _key("damping.half_life", _DELAY, 15.0, "Of the penalty.")
    max_suppress_s: float = _key("damping.max_suppress", _DELAY, 30.0, "The longest that a link is held.")

    routing: RoutingMode = _key("routing.mode", one_of(RoutingMode), "ecmp", "How traffic picks a path.")
    repair_s: float = _key("routing.repair", _DELAY, 0.01, "Until a dead port leaves its ECMP group or LAG.")
    converge_s: float = _key("routing.converge", _DELAY, 0.13, "Until the other switches know of it.")
    rejoin_s: float = _key("routing.rejoin", _DELAY, 1.5, "Until a port that came up carries traffic.")
    bfd_s: float = _key("routing.bfd", _PERIOD_OR_OFF, _OFF, "BFD's interval times its multiplier.")
    bgp_hold_s: float = _key("routing.bgp_hold", _PERIOD_OR_OFF, 180.0, "BGP's hold time.")
    lacp_s: float = _key("routing.lacp", _PERIOD_OR_OFF, 90.0, "Until LACP drops a silent port.")

    telemetry_poll_s: float = _key("telemetry.poll", time(0.1, 86_400), 60.0, "How often counters are read.")
    alert: Alert = _key("telemetry.alert", _ALERT, "off", "What raises an alert for a link.")
    alert_ber: float = _key("telemetry.ber", number(1e-15, 0.1), 1e-5, "The pre-FEC BER that alerts.")
    isolate: bool = _key("telemetry.isolate", ON_OFF, False, "An alert takes the link out of routing.")
    probe_interval_s: float = _key(
        "telemetry.probes", or_off(time(1, 86_400), _OFF), _OFF, "Of the probes that isolate silent loss."
    )

    storage_paths: int = _key("storage.paths", count(1, 8), 1, "NVMe-oF paths of each stream.")
    keep_alive_s: float = _key("storage.keep_alive", _PERIOD_OR_OFF, 5.0, "Until a silent path is dropped.")
    reconnect_s: float = _key("storage.reconnect_delay", _PERIOD, 10.0, "Between tries to reconnect.")
    controller_loss_s: float = _key("storage.ctrl_loss_tmo", _DELAY_OR_OFF, 600.0, "Until those tries end.")
    fast_fail_s: float = _key("storage.fast_io_fail_tmo", _DELAY_OR_OFF, _OFF, "Until waiting I/O fails.")
    io_timeout_s: float = _key("storage.io_timeout", _PERIOD, 30.0, "Of one I/O.")

    switch_files: tuple[Path, ...] = ()  # the configurations that some of these settings came from
    given: frozenset[str] = frozenset()  # unlike in other sections it counts in ==, since verdicts rest on it


FIELDS = {own.name: name for name, own in Roce.declared().items()}  # by key

# Assumptions about three kinds of network, and no vendor's figures. A key left out has its default.
PROFILES: dict[str, Overrides] = {
    "commodity": {
        "qos.dscp": "off",
        "pfc.enabled": "off",
        "ecn.enabled": "off",
        "buffer.size": "16 MiB",
        "buffer.lossy_alpha": 8,
        "link.hold_down": "100 ms",
        "routing.repair": "200 ms",
        "routing.converge": "2 s",
    },
    "cloud": {
        "pfc.enabled": "off",
        "routing.bfd": "900 ms",
        "routing.converge": "500 ms",
        "damping.enabled": "on",
        "damping.suppress": 2000,
        "damping.reuse": 1000,
        "damping.half_life": "5 s",
        "damping.max_suppress": "20 s",
        "telemetry.alert": "uncorrectable",
        "telemetry.isolate": "on",
        "telemetry.probes": "60 s",
        "storage.paths": 2,
    },
    "tuned": {
        "nic.ports": 2,
        "nic.reorder": "on",
        "nccl.timeout": 18,
        "qos.scheduler": "strict",
        "buffer.lossy_alpha": 0.25,
        "watchdog.action": "drop",
        "watchdog.detect": "80 ms",
        "watchdog.restore": "200 ms",
        "watchdog.poll": "10 ms",
        "damping.enabled": "on",
        "routing.mode": "adaptive",
        "routing.repair": "1 ms",
        "routing.converge": "20 ms",
        "routing.bfd": "300 ms",
        "routing.lacp": "3 s",
        "telemetry.poll": "1 s",
        "telemetry.alert": "ber",
        "telemetry.isolate": "on",
        "telemetry.probes": "2 s",
        "storage.paths": 2,
    },
}


def with_settings(roce: Roce, settings: Overrides, where: str = "roce") -> Roce:
    """`roce` with these keys changed, and counted as stated."""
    named = {choose(where, name, FIELDS): value for name, value in settings.items()}
    return _changed(roce, {name: _parsed(name, named[name], f"{where}.{name}") for name in named}, where)


def profile(name: object, where: str = "profile") -> Roce:
    """A profile states every key."""
    return with_settings(Roce(given=frozenset(FIELDS)), PROFILES[choose(where, str(name), PROFILES)])


def nccl_defaults(version: object, where: str) -> Overrides:
    """The time-out and retries of a release of NCCL."""
    match = re.match(r"(?:nccl)?\s*(?:version|v)?\s*(\d{1,2})\.(\d{1,3})(?!\d)", str(version).strip().lower())
    if match is None:
        raise InputError(f"{where}: {version!r:.60} is not a version of NCCL. Write it like 2.23.4.")
    if isinstance(version, float) and len(match[2]) == 1:
        raise InputError(f"{where}: YAML reads {version} and {version}0 alike. Put the version in quotes.")
    release = int(match[1]), int(match[2])
    return {"nccl.timeout": next(t for since, t in _TIMEOUT_SINCE if release >= since), "nccl.retries": 7}


def nccl_variables(environment: Mapping[str, str]) -> Overrides:
    given = [name for name in _VARIABLES if environment.get(name)]
    found = {_VARIABLES[name]: _parsed(_VARIABLES[name], environment[name], name) for name in given}
    if traffic_class := environment.get("NCCL_IB_TC"):  # Its two low bits are ECN's.
        found["nic.dscp"] = count(0, 255)(traffic_class, "NCCL_IB_TC") >> 2
    return found


def _parsed(name: str, value: object, where: str) -> object:
    kind = Roce.declared()[FIELDS[name]].kind
    assert isinstance(kind, Value)
    return kind(value, where)


def _changed(roce: Roce, values: Mapping[str, Any], where: str) -> Roce:
    roce = replace(roce, **{FIELDS[name]: values[name] for name in values}, given=roce.given.union(values))
    least, most = roce.ecn_min_bytes, roce.ecn_max_bytes
    if most is not None and (least is None or least > most):
        raise InputError(f"{where}.ecn.max: needs an ecn.min of {format_size(most)} or less. Give one.")
    return roce


_VERSION = Value(nccl_defaults, {"type": ["string", "number"]})


class RoceSection(Roce):
    profile: Roce | None = key(Value(profile, {"enum": [*PROFILES]}), None, "Bundled settings to start from.")
    config_db: Path | None = key(PATH, None, "A SONiC config_db.json, or a folder. It overrides the profile.")
    version: Overrides | None = _key("nccl.version", _VERSION, None, "Sets timeout and retries as it does.")
    ib_timeout: int | None = _key("nccl.NCCL_IB_TIMEOUT", _EXPONENT, None, "The same as timeout.")
    ib_retries: int | None = _key("nccl.NCCL_IB_RETRY_CNT", _RETRIES, None, "The same as retries.")

    def over(self, base: Roce) -> Roce:
        """`base`, overridden by NCCL's version, and then by the section's own keys."""
        own = {name: getattr(self, FIELDS[name]) for name in self.given & FIELDS.keys()}
        variables = zip(_VARIABLES.values(), (self.ib_timeout, self.ib_retries), strict=True)
        own |= {name: value for name, value in variables if value is not None}
        return _changed(base, {**(self.version or {}), **own}, "roce")
