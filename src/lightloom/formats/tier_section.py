"""The `scale_up:` and `scale_out:` sections of a cluster file."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightloom.base.errors import letters
from lightloom.base.units import format_rate, format_time, parse_rate
from lightloom.model.cluster import MAX_GPUS, SCALE_OUT, SCALE_UP, Gpus, Tier, electrical_link
from lightloom.model.section import Section, count, number, one_of, path_from, time, within
from lightloom.spec.catalogue.parts import (
    CO_PACKAGED,
    COPPER,
    GPU_SOURCE,
    LINKS,
    PLUGGABLE,
    PartCost,
    part_cost,
)
from lightloom.spec.catalogue.switches import SWITCHES, Switch

_SHARED_KEYS = (
    *("topology", "bandwidth", "switch", "radix", "electrical_radix", "oversubscription", "move", "relock"),
    *("startup", "hop", "link", "prices", "power", "calibration"),
)
SCALE_UP_KEYS = ("size", "ports", *_SHARED_KEYS)
SCALE_OUT_KEYS = ("pod", "uplinks", *_SHARED_KEYS)
MAX_DOMAIN = 1024
_ELECTRICAL = ("electrical", "fat-tree")
_OPTICAL = ("circuits", "directconnect")
_RATE = within(parse_rate, 1e9 / 8, 1e15 / 8, format_rate)
_RADIX = count(4, 2**16)
_OVERSUBSCRIPTION = number(1, 1024)


def parse_scale_up(section: Section, gpus: Gpus, folder: Path) -> Tier:
    switch = _switch(section, "electrical")
    size = section.get("size", count(1, MAX_DOMAIN), gpus.per_server, "one server")
    ports = section.get("ports", count(1, 64), 4)
    own_rate, own_source = (
        gpus.kind.link_bytes_per_s / ports,
        f"the GPU's own links, shared out; {GPU_SOURCE}",
    )
    rate = section.get("bandwidth", _RATE, own_rate, own_source, format_rate)
    link = section.get("link", one_of(LINKS), CO_PACKAGED if switch else electrical_link(size))
    return Tier(
        name=SCALE_UP,
        calibration_path=section.optional("calibration", path_from(folder)),
        size=size,
        ports=ports,
        oversubscription=section.get("oversubscription", _ratio, 1.0, show="{:g}".format),
        **_shared(section, switch, rate, {link, electrical_link(size)}, link, startup_s=2e-6, hop_s=0.25e-6),
    )


def parse_scale_out(section: Section, gpus: Gpus, domain: int, folder: Path) -> Tier:
    switch = _switch(section, "mems")
    usual = domain * -(-256 // domain)
    while switch and gpus.count > usual * switch.ports:
        usual *= 2
    pod = section.get("pod", count(1, MAX_GPUS), usual, "about 256 GPUs, or more if the switch lacks ports")
    if pod < domain:
        raise section.refusal("pod", f"{pod} GPUs do not hold a scale-up domain. Give {domain} or more.")
    uplinks = _uplinks(section, pod, 1 if _is_packet(section) and "pod" not in section else 2)
    rate = section.get("bandwidth", _RATE, 50e9, show=format_rate)
    link = section.get("link", one_of(LINKS), PLUGGABLE)
    return Tier(
        name=SCALE_OUT,
        calibration_path=section.optional("calibration", path_from(folder)),
        size=pod,
        ports=uplinks,
        oversubscription=pod / uplinks,
        **_shared(section, switch, rate, {link, "nic"}, link, startup_s=10e-6, hop_s=1e-6),
    )


def _uplinks(section: Section, pod: int, usual: float) -> int:
    ratio = section.optional("oversubscription", _ratio)
    implied = max(1, round(pod / (ratio or usual)))
    uplinks = section.get("uplinks", count(1, pod), implied, f"oversubscription {ratio or usual:g}")
    if ratio and not math.isclose(pod / uplinks, ratio, rel_tol=0.05) and uplinks != implied:
        raise section.refusal(
            "oversubscription", f"{ratio:g} is not pod / uplinks, {pod / uplinks:g}. Give only one."
        )
    return uplinks


def _ratio(value: object, where: str) -> float:
    return _OVERSUBSCRIPTION(value.removesuffix(":1") if isinstance(value, str) else value, where)


def _is_packet(section: Section) -> bool:
    return "topology" in section and letters(str(section.raw("topology"))) not in _OPTICAL


def _switch(section: Section, default: str) -> Switch | None:
    if "topology" in section:
        default = "electrical" if _is_packet(section) else "mems"
    switch = SWITCHES.get(section.get("switch", one_of((*_ELECTRICAL, *SWITCHES)), default))
    if switch is None:
        return None
    delay = time(0, 86_400)
    return replace(
        switch,
        ports=section.get("radix", count(2, 2**16), switch.ports, switch.source("ports")),
        move_s=section.get("move", delay, switch.move_s, switch.source("move_s"), format_time),
        relock_s=section.get("relock", delay, switch.relock_s, switch.source("relock_s"), format_time),
    )


def _shared(
    section: Section,
    switch: Switch | None,
    rate: float,
    parts: set[str],
    link: str,
    startup_s: float,
    hop_s: float,
) -> dict[str, Any]:
    if switch and link == COPPER:
        raise section.refusal("link", "copper cannot reach an optical switch. Give pluggable or co-packaged.")
    radix_key = "electrical_radix" if switch or "electrical_radix" in section else "radix"
    return {
        "topology": section.optional("topology", lambda value, _: str(value)),
        "switch": switch,
        "bytes_per_s": rate,
        "link": link,
        "radix": section.get(radix_key, _RADIX, 128),
        "startup_s": section.get("startup", time(0, 1), startup_s, show=format_time),
        "hop_s": section.get("hop", time(0, 1), hop_s, show=format_time),
        "costs": _costs(section, switch, rate, parts),
    }


def _costs(section: Section, switch: Switch | None, rate: float, parts: set[str]) -> dict[str, PartCost]:
    usual = {part: part_cost(part, rate) for part in sorted({*parts, "electrical_port"})}
    if switch:
        sources = switch.source("port_price_usd"), switch.source("port_power_w")
        usual["optical_port"] = PartCost(switch.port_price_usd, switch.port_power_w, *sources)
    known = ("optical_port", "electrical_port", "nic", *LINKS)
    prices, power = section.section("prices", known), section.section("power", known)
    return {
        part: PartCost(
            prices.get(part, number(0, 1e7, "$"), cost.price_usd, cost.price_source, "${:,.0f}".format),
            power.get(part, number(0, 1e5, "W"), cost.power_w, cost.power_source, "{:.3g} W".format),
        )
        for part, cost in usual.items()
    }
