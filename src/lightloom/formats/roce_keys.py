"""Every key of a `roce:` section, and the three bundled profiles."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lightloom.base.errors import InputError, choose
from lightloom.base.units import format_size, parse_size
from lightloom.model.roce import Roce
from lightloom.model.section import Parser, count, number, one_of, time, within

Settings = Mapping[str, object]  # by dotted key, as a user would type them
_TRUE, _FALSE = ("on", "true", "yes", "enabled"), ("off", "false", "no", "disabled", "never", "none")


def switch(value: object, where: str) -> bool:
    word = str(value).strip().lower()
    if word not in (*_TRUE, *_FALSE):
        raise InputError(f"{where}: {value!r:.60} is neither on nor off. Write one of those.")
    return word in _TRUE


def size(least: float, most: float) -> Parser[float]:
    return within(parse_size, least, most, format_size)


def _or_off(parse: Parser[Any], off: object) -> Parser[Any]:
    return lambda value, where: off if str(value).strip().lower() in _FALSE else parse(value, where)


_DELAY, _PERIOD = time(0, 86_400), time(1e-3, 86_400)
_PERIOD_OR_OFF = _or_off(_PERIOD, math.inf)
_PENALTY = number(0, 1e9)

KEYS: dict[str, tuple[str, Parser[Any]]] = {
    "nic.ports": ("nic_ports", count(1, 4)),
    "nic.connections": ("connections", count(1, 32)),
    "nic.mtu": ("mtu_bytes", size(256, 9216)),
    "nic.window": ("window_bytes", size(2**14, 2**26)),
    "nic.ack_every": ("ack_every", count(1, 256)),
    "nic.reorder": ("reorder", switch),
    "nccl.timeout": ("ack_exponent", count(0, 255)),
    "nccl.retries": ("retries", count(0, 7)),
    "nccl.collective_timeout": ("collective_timeout_s", _PERIOD),
    "tcp.timeout": ("tcp_timeout_s", _PERIOD),
    "qos.dscp": ("trust_dscp", switch),
    "qos.scheduler": ("scheduler", one_of(("strict", "round-robin"))),
    "buffer.size": ("buffer_bytes", size(2**16, 2**30)),
    "buffer.lossy_alpha": ("lossy_alpha", number(1 / 128, 1e6)),
    "pfc.enabled": ("pfc", switch),
    "pfc.xoff": ("xoff_bytes", size(2**14, 2**30)),
    "pfc.headroom": ("headroom_bytes", size(0, 2**26)),
    "ecn.enabled": ("ecn", switch),
    "ecn.min": ("ecn_min_bytes", size(0, 2**30)),
    "ecn.max": ("ecn_max_bytes", size(1, 2**30)),
    "ecn.chance": ("ecn_chance", number(0, 1)),
    "ecn.dcqcn": ("dcqcn", one_of(("paper", "connectx"))),
    "watchdog.action": ("watchdog", _or_off(one_of(("drop", "forward", "alert", "off")), "off")),
    "watchdog.detect": ("watchdog_detect_s", _PERIOD),
    "watchdog.restore": ("watchdog_restore_s", _PERIOD),
    "watchdog.poll": ("watchdog_poll_s", _PERIOD),
    "link.hold_down": ("hold_down_s", _DELAY),
    "link.hold_up": ("hold_up_s", _DELAY),
    "link.margin": ("margin_db", number(-10, 30, "dB")),
    "damping.enabled": ("damping", switch),
    "damping.penalty": ("flap_penalty", _PENALTY),
    "damping.suppress": ("suppress_threshold", _PENALTY),
    "damping.reuse": ("reuse_threshold", _PENALTY),
    "damping.half_life": ("half_life_s", _DELAY),
    "damping.max_suppress": ("max_suppress_s", _DELAY),
    "routing.mode": ("routing", one_of(("ecmp", "adaptive"))),
    "routing.repair": ("repair_s", _DELAY),
    "routing.converge": ("converge_s", _DELAY),
    "routing.rejoin": ("rejoin_s", _DELAY),
    "routing.bfd": ("bfd_s", _PERIOD_OR_OFF),
    "routing.bgp_hold": ("bgp_hold_s", _PERIOD_OR_OFF),
    "routing.lacp": ("lacp_s", _PERIOD_OR_OFF),
    "telemetry.poll": ("telemetry_poll_s", time(0.1, 86_400)),
    "telemetry.alert": ("alert", _or_off(one_of(("ber", "uncorrectable", "off")), "off")),
    "telemetry.ber": ("alert_ber", number(1e-15, 0.1)),
    "telemetry.isolate": ("isolate", switch),
    "telemetry.probes": ("probe_interval_s", _or_off(time(1, 86_400), math.inf)),
    "storage.paths": ("storage_paths", count(1, 8)),
    "storage.keep_alive": ("keep_alive_s", _PERIOD_OR_OFF),
    "storage.reconnect_delay": ("reconnect_s", _PERIOD),
    "storage.ctrl_loss_tmo": ("controller_loss_s", _or_off(_DELAY, math.inf)),
    "storage.fast_io_fail_tmo": ("fast_fail_s", _or_off(_DELAY, math.inf)),
    "storage.io_timeout": ("io_timeout_s", _PERIOD),
}

# Assumptions about three kinds of network, and no vendor's figures. A key left out has its default.
PROFILES: dict[str, Settings] = {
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


def with_settings(roce: Roce, settings: Settings, where: str = "roce") -> Roce:
    """`roce` with these keys changed, and counted as stated."""
    named = {choose(where, key, KEYS): value for key, value in settings.items()}
    fields = {KEYS[key][0]: KEYS[key][1](value, f"{where}.{key}") for key, value in named.items()}
    changed = replace(roce, **fields, given=roce.given | set(named))
    least, most = changed.ecn_min_bytes, changed.ecn_max_bytes
    if most is not None and (least is None or least > most):
        raise InputError(f"{where}.ecn.max: needs an ecn.min of {format_size(most)} or less. Give one.")
    return changed


def profile(name: object, where: str = "profile") -> Roce:
    """A profile states every key."""
    return with_settings(Roce(given=frozenset(KEYS)), PROFILES[choose(where, str(name), PROFILES)])
