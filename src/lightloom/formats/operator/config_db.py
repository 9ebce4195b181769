"""SONiC's config_db.json, as keys of a `roce:` section. Where ports differ, the weakest one counts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_json
from lightloom.spec.roce import Overrides
from lightloom.spec.values import number

LIMIT_BYTES = 16 * 2**20
_DAMPING = {
    "flap_penalty": ("damping.penalty", ""),
    "suppress_threshold": ("damping.suppress", ""),
    "reuse_threshold": ("damping.reuse", ""),
    "decay_half_life": ("damping.half_life", " ms"),
    "max_suppress_time": ("damping.max_suppress", " ms"),
}
_TABLES = (
    *("PORT", "PFC_WD", "DEVICE_METADATA", "PORT_QOS_MAP"),
    *("QUEUE", "SCHEDULER", "WRED_PROFILE", "BGP_NEIGHBOR"),
)
_ACTIONS = ("drop", "forward", "alert")  # from the strongest
_Found = Iterator[tuple[str, object]]


@dataclass(frozen=True)
class _Entry:
    where: str
    fields: Mapping[str, Any]

    def word(self, field: str, default: str = "") -> str:
        return str(self.fields.get(field, default)).strip().lower()

    def number(self, field: str, default: float = 0.0) -> float:
        return number(0, 2**32)(self.fields.get(field, default), f"{self.where}: {field}")


_Tables = dict[str, dict[str, _Entry]]


def read_config_db(path: PathLike) -> Overrides:
    """Only what the file states. A table that it lacks leaves its settings assumed."""
    tables = _tables(read_json(path, LIMIT_BYTES), str(path))
    if not any(tables.values()):
        raise InputError(f"{path}: has no table such as PORT or PFC_WD. Give a SONiC config_db.json.")
    return dict((*_watchdog(tables), *_damping(tables), *_queues(tables), *_ecn(tables), *_bgp(tables)))


def _tables(content: object, where: str) -> _Tables:
    given = {str(k).upper(): v for k, v in content.items()} if isinstance(content, Mapping) else {}
    tables: _Tables = {}
    for name in _TABLES:
        table = given.get(name, {})
        if not isinstance(table, Mapping) or not all(isinstance(row, Mapping) for row in table.values()):
            raise InputError(f"{where}: {name} is not a table of entries. Save it with `config save`.")
        tables[name] = {
            key: _Entry(f"{where}: {name}|{key}", {field.lower(): value for field, value in row.items()})
            for key, row in table.items()
        }
    return tables


def _lossless_ports(tables: _Tables) -> list[str]:
    return [port for port, entry in tables["PORT_QOS_MAP"].items() if "3" in entry.word("pfc_enable")]


def _watchdog(tables: _Tables) -> _Found:
    ports = {name: entry for name, entry in tables["PFC_WD"].items() if name.upper() != "GLOBAL"}
    host = tables["DEVICE_METADATA"].get("localhost")
    if ports:
        yield from _stated_watchdog(tables, ports)
    elif host and host.word("default_pfcwd_status") == "enable" and tables["PORT"]:
        wait_ms = 200 * math.ceil(len(tables["PORT"]) / 32)
        yield "watchdog.action", "drop"
        yield from ((key, f"{wait_ms} ms") for key in ("watchdog.detect", "watchdog.restore"))
        yield "watchdog.poll", f"{min(wait_ms, 1000)} ms"
    elif host and host.word("default_pfcwd_status") == "disable":
        yield "watchdog.action", "off"


def _stated_watchdog(tables: _Tables, ports: dict[str, _Entry]) -> _Found:
    for entry in ports.values():
        if entry.word("action", "drop") not in _ACTIONS or not entry.number("detection_time"):
            raise InputError(f"{entry.where}: needs detection_time, and drop, forward or alert as action.")
    unwatched = set(_lossless_ports(tables)) - set(ports)
    weakest = max((entry.word("action", "drop") for entry in ports.values()), key=_ACTIONS.index)
    slowest = max(ports.values(), key=lambda entry: entry.number("detection_time"))
    detect_ms = slowest.number("detection_time")
    yield "watchdog.action", "off" if unwatched else weakest
    yield "watchdog.detect", f"{detect_ms} ms"
    yield "watchdog.restore", f"{slowest.number('restoration_time', 2 * detect_ms)} ms"
    for name, entry in tables["PFC_WD"].items():
        if name not in ports and entry.number("poll_interval"):
            yield "watchdog.poll", f"{entry.number('poll_interval')} ms"


def _damping(tables: _Tables) -> _Found:
    """Damping is off on a port unless it is asked for, with every value."""
    every = list(tables["PORT"].values())
    ports = [port for port in every if port.word("admin_status") == "up"] or every
    if not ports:
        return
    damped = all(
        port.word("link_event_damping_algorithm") == "aied" and all(map(port.number, _DAMPING))
        for port in ports
    )
    yield "damping.enabled", damped
    if damped:
        laxest = max(ports, key=lambda port: port.number("suppress_threshold") / port.number("flap_penalty"))
        yield from ((key, f"{laxest.number(field)}{unit}") for field, (key, unit) in _DAMPING.items())


def _queues(tables: _Tables) -> _Found:
    if ports := {name: entry for name, entry in tables["PORT_QOS_MAP"].items() if name.lower() != "global"}:
        yield "pfc.enabled", set(ports) <= set(_lossless_ports(tables))
        yield "qos.dscp", all(entry.word("dscp_to_tc_map") for entry in ports.values())
    if schedulers := _of_roce_queues(tables, "scheduler", "SCHEDULER"):
        strict = all(scheduler.word("type") == "strict" for scheduler in schedulers)
        yield "qos.scheduler", "strict" if strict else "round-robin"


def _ecn(tables: _Tables) -> _Found:
    if profiles := _of_roce_queues(tables, "wred_profile", "WRED_PROFILE"):
        latest = max(profiles, key=lambda entry: entry.number("green_min_threshold"))
        yield "ecn.enabled", all(entry.word("ecn", "ecn_none") != "ecn_none" for entry in profiles)
        if latest.number("green_max_threshold"):
            yield "ecn.min", latest.number("green_min_threshold")
            yield "ecn.max", latest.number("green_max_threshold")
            yield "ecn.chance", latest.number("green_drop_probability", 100) / 100


def _of_roce_queues(tables: _Tables, field: str, table: str) -> list[_Entry]:
    """What queue 3 of each port refers to. Older releases write a reference as [TABLE|name]."""
    queues = (entry for key, entry in tables["QUEUE"].items() if key.split("|")[-1] in ("3", "3-4"))
    names = {str(queue.fields.get(field)).strip("[]").split("|")[-1] for queue in queues}
    return [entry for name, entry in tables[table].items() if name in names]


def _bgp(tables: _Tables) -> _Found:
    if hold_s := max((entry.number("holdtime") for entry in tables["BGP_NEIGHBOR"].values()), default=0):
        yield "routing.bgp_hold", f"{hold_s} s"
