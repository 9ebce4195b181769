"""SONiC's config_db.json, as keys of a `roce:` section. Where ports differ, the weakest one counts."""

import math
from collections.abc import Iterator, Sequence

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike
from lightloom.formats.operator.switches import Entry, SwitchConfig, SwitchPort, likely_dscp, read_switches
from lightloom.spec.roce import ROCE_DSCP, Overrides

DAMPING = {
    "flap_penalty": ("damping.penalty", ""),
    "suppress_threshold": ("damping.suppress", ""),
    "reuse_threshold": ("damping.reuse", ""),
    "decay_half_life": ("damping.half_life", " ms"),
    "max_suppress_time": ("damping.max_suppress", " ms"),
}
_ACTIONS = ("drop", "forward", "alert", "off")  # from the strongest
_Found = Iterator[tuple[str, object]]


def read_config_db(path: PathLike, dscp: int | None = None) -> Overrides:
    return settings_of(read_switches([path]).found, dscp)


def settings_of(switches: Sequence[SwitchConfig], dscp: int | None) -> Overrides:
    """Only what the files state. A table that all lack leaves its settings assumed."""
    dscp = likely_dscp(switches) if dscp is None else dscp
    ports = [port for switch in switches for port in switch.roce_ports]
    queues = [(port.switch, port.switch.of_port("QUEUE", port.name, _queue(port, dscp))) for port in ports]
    found = (_watchdog(ports, dscp), _damping(ports), _classes(ports, dscp), _queues(queues), _bgp(switches))
    return dict(item for items in found for item in items)


def is_damped(port: SwitchPort) -> bool:
    """SONiC damps a port only if it is asked to, with every value, and the values agree."""
    value = port.entry.number
    return (
        port.entry.word("link_event_damping_algorithm") == "aied"
        and all(map(value, DAMPING))
        and value("reuse_threshold") <= value("suppress_threshold")
        and value("decay_half_life") <= value("max_suppress_time")
    )


def marks_congestion(profile: Entry) -> bool:
    """RoCE's packets are green unless a policer colours them."""
    return profile.word("ecn") == "ecn_all" or "green" in profile.word("ecn")


def _queue(port: SwitchPort, dscp: int) -> int:
    return ROCE_DSCP >> 3 if (queue := port.path(dscp).queue) is None else queue


def _watchdog(ports: Sequence[SwitchPort], dscp: int) -> _Found:
    found = [own for port in ports if (own := _watchdog_of(port, dscp))]
    if not found:
        return
    yield "watchdog.action", max((action for action, *_ in found), key=_ACTIONS.index)
    for place, key in enumerate(("watchdog.detect", "watchdog.restore", "watchdog.poll")):
        if longest_ms := max(times_ms[place] for _, times_ms in found):
            yield key, f"{longest_ms} ms"
    if unwatched := {p for port in ports for p in port.pfc - port.watched() - {_queue(port, dscp)}}:
        yield "watchdog.unwatched", sorted(unwatched)


def _watchdog_of(port: SwitchPort, dscp: int) -> tuple[str, tuple[float, float, float]] | None:
    """Its action, and its times to detect, restore and poll, which are 0 where the file has none."""
    switch, entry = port.switch, port.watchdog
    usual = switch.metadata.word("default_pfcwd_status")
    if entry:
        action, detect_ms = entry.word("action", "drop"), entry.number("detection_time")
        if action not in _ACTIONS[:-1] or not detect_ms:
            raise InputError(f"{entry.where}: needs detection_time, and drop, forward or alert as action.")
        poll_ms = switch.overall["PFC_WD"].number("poll_interval")
        action = "off" if _queue(port, dscp) in port.pfc - port.watched() else action
        return action, (detect_ms, entry.number("restoration_time", 2 * detect_ms), poll_ms)
    if switch.has_ports_in("PFC_WD"):
        return ("off", (0, 0, 0)) if port.pfc else None
    if usual == "enable" and switch.tables["PORT"]:
        wait_ms = 200 * math.ceil(len(switch.tables["PORT"]) / 32)
        return "drop", (wait_ms, wait_ms, min(wait_ms, 1000))
    return ("off", (0, 0, 0)) if usual == "disable" else None


def _damping(ports: Sequence[SwitchPort]) -> _Found:
    if not (ports := [port for port in ports if port.switch.tables["PORT"]]):
        return
    yield "damping.enabled", (damped := all(map(is_damped, ports)))
    if damped:
        entries = (port.entry for port in ports)
        laxest = max(
            entries, key=lambda entry: entry.number("suppress_threshold") / entry.number("flap_penalty")
        )
        yield from ((key, f"{laxest.number(field)}{unit}") for field, (key, unit) in DAMPING.items())


def _classes(ports: Sequence[SwitchPort], dscp: int) -> _Found:
    """A port with neither PFC nor a speed may be a service port, so it counts only if all are such."""
    ports = [port for port in ports if port.switch.has_ports_in("PORT_QOS_MAP")]
    if ports := [port for port in ports if port.pfc or port.mbps] or ports:
        lossless = [port.is_lossless(dscp) for port in ports]
        yield "pfc.enabled", all(port.pfc for port in ports)
        strays = any(port.pfc and own is False for port, own in zip(ports, lossless, strict=True))
        classed = (port.map_name("dscp_to_tc_map") or port.map_name("dot1p_to_tc_map") for port in ports)
        yield "qos.dscp", all(classed) and not strays


def _queues(queues: Sequence[tuple[SwitchConfig, Entry]]) -> _Found:
    def referred(field: str, table: str) -> list[Entry]:
        return [own for switch, queue in queues if (own := switch.entry(table, queue.reference(field)))]

    if schedulers := referred("scheduler", "SCHEDULER"):
        strict = all(scheduler.word("type") == "strict" for scheduler in schedulers)
        yield "qos.scheduler", "strict" if strict else "round-robin"
    if profiles := referred("wred_profile", "WRED_PROFILE"):
        latest = max(profiles, key=lambda entry: entry.number("green_min_threshold"))
        yield "ecn.enabled", all(map(marks_congestion, profiles))
        if latest.number("green_max_threshold") >= latest.number("green_min_threshold") > 0:
            yield "ecn.min", latest.number("green_min_threshold")
            yield "ecn.max", latest.number("green_max_threshold")
            yield "ecn.chance", latest.number("green_drop_probability", 100) / 100


def _bgp(switches: Sequence[SwitchConfig]) -> _Found:
    neighbours = (entry for switch in switches for entry in switch.tables["BGP_NEIGHBOR"].values())
    if hold_s := max((entry.number("holdtime") for entry in neighbours), default=0):
        yield "routing.bgp_hold", f"{hold_s} s"
