"""What must hold on each port that carries RoCE. A rule that does not apply to a port returns None."""

from collections.abc import Callable
from typing import NamedTuple

from lightloom.base.units import format_size
from lightloom.chaos.verdict import FAILED, PASSED, UNKNOWN, Status
from lightloom.formats.operator.config_db import is_damped, marks_congestion
from lightloom.formats.operator.switches import SHARED_HEADROOM, Entry, RocePath, SwitchPort
from lightloom.sim.timers.watchdog import reaction_bytes
from lightloom.spec.roce import ROCE_DSCP

_FIBRE_M_PER_S = 1.98e8
_IP_HEADERS_BYTES = 60  # IPv4, UDP, RoCE's own headers on a write, and its checksum
_CLASS_MAPS = ("dscp_to_tc_map", "tc_to_queue_map", "tc_to_pg_map")
_PFC_MAPS = ("pfc_to_queue_map", "pfc_to_pg_map")  # These are optional.
_SAVE = "Give the output of `show runningconfiguration all`."


class RuleOutcome(NamedTuple):
    status: Status
    why: str = ""
    repair: str = ""


class Subject(NamedTuple):
    """A port, with what the rules need to know beyond it."""

    port: SwitchPort
    dscp: int
    dscp_is_stated: bool
    path: RocePath
    payload_bytes: float
    far_end: (
        SwitchPort | RuleOutcome | None
    )  # An outcome says why it was not found. None is a host, or no cable.
    usual: frozenset[str]  # which of "damping", "pfcwd_sw_enable" and "headroom" its switch has on any port


_HOLDS = RuleOutcome(PASSED)


def _lacks(what: str, repair: str = _SAVE) -> RuleOutcome:
    return RuleOutcome(UNKNOWN, f"the file has no {what}", repair)


def _listed(numbers: frozenset[int]) -> str:
    return ",".join(map(str, sorted(numbers))) or "none"


def _classes(subject: Subject) -> RuleOutcome | None:
    port, dscp, (traffic_class, queue, group) = subject.port, subject.dscp, subject.path
    if port.map_name("dot1p_to_tc_map") and not port.qos.reference("dscp_to_tc_map"):
        return RuleOutcome(
            UNKNOWN, "it sorts packets by VLAN priority", "Check the priority that the hosts send."
        )
    if not port.pfc:
        return None
    for kind in filter(port.lacks_map, (*_CLASS_MAPS, *filter(port.map_name, _PFC_MAPS))):
        name = port.map_name(kind)
        why = f"its {kind}, {name}, does not exist" if name else f"it has no {kind}"
        return RuleOutcome(FAILED, why, f"Set {kind} in PORT_QOS_MAP to one of the switch's maps.")
    if (lossless := port.is_lossless(dscp)) is None:
        return _lacks("maps from DSCP to class, queue and priority group")
    if not lossless:
        way = f"DSCP {dscp} goes to class {traffic_class}, queue {queue} and priority group {group}"
        maps = ", ".join(dict.fromkeys(map(port.map_name, _CLASS_MAPS)))
        return RuleOutcome(
            FAILED,
            f"{way}, and PFC is on priorities {_listed(port.pfc)}",
            f"In the maps {maps}, lead DSCP {dscp} to a queue and a group with PFC.",
        )
    if dscp != ROCE_DSCP and not subject.dscp_is_stated:
        return RuleOutcome(
            UNKNOWN,
            f"DSCP {dscp} is lossless and the usual {ROCE_DSCP} is not, and the hosts' own is not stated",
            f"If they have NCCL_IB_TC={4 * dscp + 2}, give --set nic.dscp={dscp}.",
        )
    return _HOLDS


def _pfc(subject: Subject) -> RuleOutcome:
    port = subject.port
    if not port.switch.has_ports_in("PORT_QOS_MAP"):
        return _lacks("PORT_QOS_MAP")
    if port.pfc:
        return _HOLDS
    if not port.mbps:
        return RuleOutcome(UNKNOWN, "it has no PFC, and no speed to show whether it is a service port", _SAVE)
    priority = subject.path.queue or ROCE_DSCP >> 3
    return RuleOutcome(
        FAILED,
        "PFC is off, so congestion drops RoCE packets",
        f"Run `config interface pfc priority PORT {priority} on`. On a lossy fabric, give --skip pfc.",
    )


def _headroom(subject: Subject) -> RuleOutcome | None:
    port, switch, group = subject.port, subject.port.switch, subject.path.group
    if not port.pfc or port.is_lossless(subject.dscp) is False:
        return None
    if group is None:
        return _lacks("maps that lead to a priority group")
    if not (entry := switch.of_port("BUFFER_PG", port.name, group)):
        if "headroom" in subject.usual:
            why = f"priority group {group} has no buffer, unlike on other ports"
            return RuleOutcome(FAILED, why, "Give it a lossless profile in BUFFER_PG.")
        return _lacks(f"BUFFER_PG for priority group {group}, which a running switch may add")
    name = entry.reference("profile")
    profile = switch.entry("BUFFER_PROFILE", name)
    if name.upper() in ("NULL", "") or profile.word("headroom_type") == "dynamic":
        return _computed_headroom(subject)
    if not switch.tables["BUFFER_PROFILE"]:
        return _lacks("BUFFER_PROFILE")
    if not profile:
        return RuleOutcome(FAILED, f"its buffer profile, {name}, does not exist", "Add it to BUFFER_PROFILE.")
    if switch.tables["BUFFER_POOL"] and not switch.entry("BUFFER_POOL", profile.reference("pool")):
        return RuleOutcome(
            FAILED, f"the pool of buffer profile {name} does not exist", "Name one in BUFFER_POOL."
        )
    return _fixed_headroom(subject, name, profile)


def _cable_m(subject: Subject) -> float | None:
    """The longer of what its two ends say."""
    ends = (end for end in (subject.port, subject.far_end) if isinstance(end, SwitchPort))
    return max((end.cable_m for end in ends if end.cable_m is not None), default=None)


def _computed_headroom(subject: Subject) -> RuleOutcome:
    """The switch works it out from its own cable length."""
    own_m, cable_m = subject.port.cable_m, _cable_m(subject)
    repair = "Run `config interface cable-length PORT LENGTH` with the real length."
    if own_m is None or cable_m is None:
        return _lacks("cable length for it", repair)
    if not own_m:
        return RuleOutcome(
            FAILED, "its cable length is 0 m, for which the switch reserves no headroom", repair
        )
    if own_m < cable_m:
        return RuleOutcome(
            FAILED, f"its headroom is for {own_m:g} m, and the far end says {cable_m:g} m", repair
        )
    return _HOLDS


def _fixed_headroom(subject: Subject, name: str, profile: Entry) -> RuleOutcome:
    """Light and two packets set a floor for any hardware. A peer as slow as IEEE 802.3 allows needs more."""
    port, cable_m, xoff = subject.port, _cable_m(subject), profile.number("xoff")
    bytes_per_s, pool = port.mbps * 1e6 / 8, port.switch.entry("BUFFER_POOL", profile.reference("pool"))
    floor = 2 * (cable_m or 0) / _FIBRE_M_PER_S * bytes_per_s + 2 * subject.payload_bytes
    enough = floor + float(reaction_bytes(bytes_per_s)) + port.entry.number("mtu")
    holder = f"buffer profile {name}"
    if 0 < pool.number("xoff") < xoff:
        holder, xoff = f"buffer pool {profile.reference('pool')}", pool.number("xoff")
    has = f"{holder} has {format_size(xoff) if xoff else 'no'} PFC headroom"
    link = f"{cable_m or 0:g} m at {port.mbps / 1000:g} Gb/s"
    repair = f"Raise its xoff to {-int(-enough // 1024) * 1024} or more."
    if not cable_m or not port.mbps:
        if xoff < floor:
            return RuleOutcome(
                FAILED, has, "Give it the xoff that the vendor lists for this speed and cable."
            )
        return _lacks("speed or no cable length for it")
    if xoff < floor:
        return RuleOutcome(FAILED, f"{has}, and {link} has {format_size(floor)} or more in flight", repair)
    if xoff < enough:
        why = f"{has}, which holds {link} only if the peer pauses sooner than IEEE 802.3 requires"
        return RuleOutcome(UNKNOWN, why, f"Ask the vendor, or test it. {repair}")
    ratios = (row.number("over_subscribe_ratio") for row in port.switch.tables[SHARED_HEADROOM].values())
    if pool and not (pool.number("xoff") or any(ratios)) and profile.number("size") < xoff:
        why = f"{holder} reserves less than its xoff, and its pool has no shared headroom"
        return RuleOutcome(UNKNOWN, why, "Ask the vendor, or give the pool an xoff.")
    return _HOLDS


def _watchdog(subject: Subject) -> RuleOutcome | None:
    port, switch, queue = subject.port, subject.port.switch, subject.path.queue
    if not port.pfc:
        return None
    start = "Run `pfcwd start --action drop PORT 200`."
    if not port.watchdog:
        if switch.has_ports_in("PFC_WD") or switch.metadata.word("default_pfcwd_status") == "disable":
            return RuleOutcome(FAILED, "it has PFC and no watchdog, so a pause storm would spread", start)
        return _lacks("PFC_WD, which `pfcwd start_default` may add")
    if port.watchdog.word("action") == "alert":
        return RuleOutcome(FAILED, "its watchdog only alerts, and drains nothing", start)
    if switch.entry("FLEX_COUNTER_TABLE", "PFCWD").word("flex_counter_status") == "disable":
        why = "the watchdog's counters are not polled, so it sees no storm"
        return RuleOutcome(FAILED, why, "Run `pfcwd counter_poll enable`.")
    overall = switch.overall["PFC_WD"]
    if overall.word("big_red_switch") == "enable":
        why = "the big red switch is on, which drops all lossless traffic"
        return RuleOutcome(FAILED, why, "Run `pfcwd big_red_switch disable`.")
    if overall.number("poll_interval") > port.watchdog.number("detection_time"):
        why = "the watchdog polls less often than its detection time"
        return RuleOutcome(FAILED, why, f"Run `pfcwd interval {port.watchdog.word('detection_time')}`.")
    unlisted = "pfcwd_sw_enable" in subject.usual and "pfcwd_sw_enable" not in port.qos.fields
    watched = frozenset() if unlisted else port.watched()
    if queue is None and not port.pfc <= watched:
        return _lacks("maps that lead to a queue, and the watchdog covers only some")
    if queue in port.pfc - watched:
        why = f"the watchdog covers queues {_listed(watched)}, and RoCE is in queue {queue}"
        return RuleOutcome(FAILED, why, f"Add {queue} to pfcwd_sw_enable in PORT_QOS_MAP.")
    return _HOLDS


def _ecn(subject: Subject) -> RuleOutcome | None:
    port, switch, queue = subject.port, subject.port.switch, subject.path.queue
    if port.pfc and port.is_lossless(subject.dscp) is False:
        return None  # The wrong queue is the fault.
    if queue is None or not switch.tables["QUEUE"]:
        return _lacks("QUEUE, or no maps that lead to a queue")
    if not (port.pfc or port.mbps):
        return _lacks("speed to show whether it is a service port")
    entry = switch.of_port("QUEUE", port.name, queue)
    if (name := entry.reference("scheduler")) and name not in (switch.tables["SCHEDULER"] or [name]):
        why = f"the scheduler of queue {queue}, {name}, does not exist, so its entry cannot be applied"
        return RuleOutcome(FAILED, why, "Add it to SCHEDULER.")
    if not (name := entry.reference("wred_profile")):
        why = f"queue {queue} has no WRED profile, so nothing tells senders to slow down"
        return RuleOutcome(FAILED, why, f"Set wred_profile in QUEUE|PORT|{queue} to a profile with ecn_all.")
    if not switch.tables["WRED_PROFILE"]:
        return _lacks("WRED_PROFILE")
    if not (profile := switch.entry("WRED_PROFILE", name)):
        return RuleOutcome(FAILED, f"its WRED profile, {name}, does not exist", "Add it to WRED_PROFILE.")
    if not marks_congestion(profile):
        why = f"WRED profile {name} marks no RoCE packet, so nothing tells senders to slow down"
        return RuleOutcome(FAILED, why, "Set its ecn to ecn_all.")
    least, most = profile.number("green_min_threshold"), profile.number("green_max_threshold")
    if not (least and most) or profile.word("wred_green_enable") != "true":
        return _lacks(f"green thresholds in force in WRED profile {name}", "Set them, and wred_green_enable.")
    buffer_bytes = max((pool.number("size") for pool in switch.tables["BUFFER_POOL"].values()), default=0)
    if least > most or 0 < buffer_bytes <= least:
        beyond = "its own maximum" if least > most else "the whole buffer"
        why = f"WRED profile {name} starts to mark at {format_size(least)}, beyond {beyond}"
        return RuleOutcome(FAILED, why, f"Lower it with `ecnconfig -p {name} -gmin BYTES`.")
    return _HOLDS


def _mtu(subject: Subject) -> RuleOutcome:
    mtu, needed = subject.port.entry.number("mtu"), subject.payload_bytes + _IP_HEADERS_BYTES
    switch = subject.port.switch
    bundle = switch.bundles.get(subject.port.name, "")
    if 0 < (shared := switch.entry("PORTCHANNEL", bundle).number("mtu")) < needed:
        why = f"it takes the MTU of {bundle}, {shared:.0f}, and RoCE packets are up to {needed:.0f} bytes"
        return RuleOutcome(FAILED, why, "Set its mtu to 9100 in PORTCHANNEL.")
    if not mtu:
        return _lacks("MTU for it")
    if mtu < needed:
        return RuleOutcome(
            FAILED,
            f"its MTU is {mtu:.0f}, and RoCE packets are up to {needed:.0f} bytes",
            "Run `config interface mtu PORT 9100`. If the hosts send smaller ones, give --set nic.mtu.",
        )
    return _HOLDS


def _fec(subject: Subject) -> RuleOutcome:
    """PAM4 lanes, of 50 Gb/s and over, cannot work without RS. At 25 Gb/s it depends on the medium."""
    port, repair = subject.port, "Run `config interface fec PORT rs` at both ends."
    fec, lanes = port.entry.word("fec"), port.entry.word("lanes")
    lane_mbps = port.mbps / (lanes.count(",") + 1) if lanes else 0
    if fec == "rs" or 0 < (lane_mbps or port.mbps) <= 10_000 or port.mbps == 40_000:
        return _HOLDS
    if fec not in ("none", "fc") or not port.mbps:
        return _lacks("fixed FEC or no speed for it", "Look at `show interfaces fec status`.")
    if port.mbps >= 200_000 or lane_mbps >= 50_000:
        return RuleOutcome(FAILED, f"its FEC is {fec}, and {port.mbps / 1000:g} Gb/s needs RS", repair)
    return RuleOutcome(UNKNOWN, f"its FEC is {fec}, which only some modules and short cables allow", repair)


def _damping(subject: Subject) -> RuleOutcome:
    repair = "Set link_event_damping_algorithm to aied, with its five values, in PORT."
    if is_damped(subject.port):
        return _HOLDS
    if subject.port.entry.word("link_event_damping_algorithm") == "aied":
        return RuleOutcome(
            FAILED,
            "its damping lacks a value or has two that conflict, which turns it off",
            "Give all five, with reuse under suppress, and decay_half_life under max_suppress_time.",
        )
    if "damping" in subject.usual:
        return RuleOutcome(FAILED, "it has no damping, unlike other ports", repair)
    return _lacks("damping on any port", f"{repair} If it is done elsewhere, give --set damping.enabled=on.")


def _ends(subject: Subject) -> RuleOutcome | None:
    near, far = subject.port, subject.far_end
    if not isinstance(far, SwitchPort):
        return far
    there = f"{far.switch.name} {far.name}"
    back = far.switch.entry("DEVICE_NEIGHBOR", far.name)
    own_names = (near.name.lower(), near.entry.word("alias"))
    if back and (back.word("name") != near.switch.hostname.lower() or back.word("port") not in own_names):
        why = f"it leads to {there}, which leads to {back.fields.get('name')} {back.fields.get('port')}"
        return RuleOutcome(FAILED, why, "Correct DEVICE_NEIGHBOR at one end, from `show lldp table`.")
    if far.switch.left_out.get(far.name) == "not up":
        return RuleOutcome(
            FAILED, f"its far end, {there}, is not up", "Start that port, or shut this one down."
        )
    here, other = _agreed(near, subject.dscp), _agreed(far, subject.dscp)
    both = [name for name in here if here[name] and other[name]]
    if differing := [
        f"{name} is {here[name]} here and {other[name]}" for name in both if here[name] != other[name]
    ]:
        return RuleOutcome(FAILED, f"{', and '.join(differing)} on {there}", "Set both ends alike.")
    if unsaid := [
        name for name in here if name not in both and (name != "autoneg" or here[name] != other[name])
    ]:
        return RuleOutcome(UNKNOWN, f"an end of its cable does not state {', '.join(unsaid)}", _SAVE)
    return _HOLDS


def _agreed(port: SwitchPort, dscp: int) -> dict[str, str]:
    """What both ends of a cable must have alike. It is empty where the file does not say."""
    group, has_qos = port.path(dscp).group, port.switch.has_ports_in("PORT_QOS_MAP")
    fields = {name: port.entry.word(name).removeprefix("auto") for name in ("speed", "mtu", "fec", "autoneg")}
    pfc = "" if group is None else "on" if group in port.paused("pfc_to_pg_map") else "off"
    return fields | {
        "RoCE's priority": "" if group is None else str(group),
        "PFC for RoCE": pfc if port.pfc or not has_qos else "off",
    }


class AuditRule(NamedTuple):
    meaning: str
    check: Callable[[Subject], RuleOutcome | None]


RULES = {
    "dscp": AuditRule("RoCE's DSCP reaches a queue and a priority group with PFC", _classes),
    "pfc": AuditRule("PFC is on", _pfc),
    "headroom": AuditRule("that group holds what is in flight on the cable", _headroom),
    "watchdog": AuditRule("a watchdog drains that queue", _watchdog),
    "ecn": AuditRule("that queue marks congestion", _ecn),
    "mtu": AuditRule("a full RoCE packet fits", _mtu),
    "fec": AuditRule("the FEC suits the speed", _fec),
    "damping": AuditRule("a flapping link is held down", _damping),
    "cables": AuditRule("both ends of a cable between switches agree", _ends),
}
