"""The `scale_up:` and `scale_out:` sections of a cluster file."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from lightloom.base.errors import InputError, letters
from lightloom.model.cluster import MAX_GPUS, SCALE_OUT, SCALE_UP, Gpus, Tier, electrical_link
from lightloom.spec.catalogue.links import MEDIA
from lightloom.spec.catalogue.parts import (
    CO_PACKAGED,
    COPPER,
    COPPER_REACH_GPUS,
    EFFICIENCY_SOURCE,
    GPU_SOURCE,
    LINKS,
    NVLINK_BYTES_PER_S,
    PLUGGABLE,
    SCALE_OUT_EFFICIENCY,
    SCALE_UP_EFFICIENCY,
    PartCost,
    nvlink_costs,
    part_cost,
)
from lightloom.spec.catalogue.switches import COMMODITY_RELOCK, SWITCHES, Switch
from lightloom.spec.links import SIDES, LinkKeys
from lightloom.spec.section import Assumption, Each, key, refusal
from lightloom.spec.values import ON_OFF, PATH, TEXT, UNREAD, Value, count, number, one_of, rate, time

MAX_DOMAIN, MAX_TORUS = 1024, 16_384
_OPTICAL_TOPOLOGIES = ("circuits", "directconnect", "photonicrails", "hybrid")
_AXES = ("torus", "ring")
_OWN_KEYS = {"shape": "torus", "cube": "torus", "bypass": "ring", "optical_nics": "hybrid"}
_RAIL_TOPOLOGIES = ("rail", "railoptimised", "railoptimized", "railonly")
_TREES = ("clos", "fattree", "switched", *_RAIL_TOPOLOGIES)
_SET_BY_WIRING = {"topology", "ports", "pod", "uplinks", "oversubscription", "rails", "planes", "nic_ports"}
_PARTS = ("optical_port", "electrical_port", "nic", "circulator", *LINKS)
_SWITCH = one_of(("electrical", "fat-tree", *SWITCHES))
_RATE, _DELAY, _LATENCY = rate(1e9 / 8, 1e15 / 8), time(0, 86_400), time(0, 1)
_RADIX, _USUAL_RADIX = count(4, 2**16), 128
_PRICE, _POWER = number(0, 1e7, "$", "${:,.0f}"), number(0, 1e5, "W", "{:.3g} W")
_SHARE, _REACHED = number(0.01, 1), "The share of the bandwidth that a job's collectives reach."
_TO_ONE = number(1, 1024)
_RATIO = replace(
    _TO_ONE, parse=lambda v, where: _TO_ONE(v.removesuffix(":1") if isinstance(v, str) else v, where)
)

_OPTICAL_KEYS: dict[str, Value[Any]] = {"radix": count(2, 2**16), "move_s": _DELAY, "relock_s": _DELAY}


def is_tree(topology: str | None) -> bool:
    """Whether a tier of packet switches with this topology is a Clos network or rails."""
    return letters(topology or "clos") in _TREES


def _if_used(kind: Value[Any]) -> Value[Any]:
    """Read later, and only if the tier has such a part."""
    return replace(kind, parse=UNREAD.parse)


class TierSection(LinkKeys):
    """A key here sets the field of `Tier` that has the same name."""

    name: ClassVar[str]
    topology: str | None = key(TEXT, None, "The kind of network. Without it, switch decides.")
    switch: str = key(_SWITCH, "electrical", "What joins a domain's ports, or the pods' uplinks.")
    radix: int = key(_if_used(_OPTICAL_KEYS["radix"]), None, "Ports of that switch. Else its usual ones.")
    move_s: float = key(_if_used(_DELAY), None, "The time for an optical switch to move.")
    relock_s: float = key(_if_used(_DELAY), None, "The time for a link to carry data again afterwards.")
    size: int  # each tier declares the fields with no key in its own words
    ports: int
    bytes_per_s: float
    link: str = key(one_of(LINKS), None, "Sets the price, power and failure rate of links.")
    oversubscription: float
    electrical_radix: int = key(_RADIX, None, "Ports of the packet switches of an optical tier. Else 128.")
    startup_s: float = key(_LATENCY, 2e-6, "Paid by each step of a collective.")
    hop_s: float = key(_LATENCY, 0.25e-6, "Paid by each link on a route.")
    efficiency: float = key(_SHARE, SCALE_UP_EFFICIENCY, _REACHED, source=EFFICIENCY_SOURCE)
    reduction: bool = key(
        ON_OFF,
        False,
        "Its packet switches add up an all-reduce, as NVLink's do by default from the H100 on.",
        source=None,
    )
    prices: Mapping[str, float] = key(Each(_PARTS, _if_used(_PRICE)), {}, "Dollars for a part or link end.")
    power: Mapping[str, float] = key(Each(_PARTS, _if_used(_POWER)), {}, "Watts for a part or link end.")
    wiring_path: Path | None = key(PATH, None, "A file that lists the cables.", name="wiring", source=None)
    ranks: str | None = key(TEXT, None, "A pattern for that file's GPUs, like gpu*.", source=None)
    calibration_path: Path | None = key(PATH, None, "An nccl-tests log, or a fit to one.", name="calibration")

    @property
    def packet_topology(self) -> bool:
        return self.topology is not None and letters(self.topology) not in _OPTICAL_TOPOLOGIES

    def _usual_costs(self, parts: set[str], switch: Switch | None) -> dict[str, PartCost]:
        return _usual_costs(parts, self.bytes_per_s, switch)

    def checked(self) -> Self:
        """Fills in the switch, and what the catalogue says of it."""
        self = self._with_wiring()
        for name, topology in _OWN_KEYS.items():
            if name in self.given and letters(self.topology or "") != topology:
                raise refusal(name, f"applies only to the topology {topology}. Give that, or leave it out.")
        if self.topology is not None:
            self = self.filled(switch="electrical" if self.packet_topology else "mems")
        if found := SWITCHES.get(self.switch):
            usual: dict[str, Any] = {"radix": found.ports, "move_s": found.move_s, "relock_s": found.relock_s}
            for name in sorted(usual.keys() & self.stated()):
                usual[name] = _OPTICAL_KEYS[name](getattr(self, name), f".{self.declared()[name].name}")
            return replace(self.filled(electrical_radix=_USUAL_RADIX), **usual)
        if self.electrical_radix:
            return self
        return replace(self, radix=_RADIX(self.filled(radix=_USUAL_RADIX).radix, ".radix"))

    def _with_wiring(self) -> Self:
        custom = letters(self.topology or "") == "custom"
        if self.wiring_path is None:
            if custom or self.ranks:
                raise refusal("wiring", "is needed with ranks or topology: custom. Name the file of cables.")
            return self
        for name in sorted(self.given & _SET_BY_WIRING - ({"topology"} if custom else set())):
            raise refusal(name, "is decided by the wiring file. Leave it out.")
        return self.as_given(topology="custom")

    def _tier(self, parts: set[str], defaults: list[Assumption], **sources: str) -> Tier:
        where, switch = self.name.replace("-", "_"), SWITCHES.get(self.switch)
        if switch:
            if not MEDIA[self.link].optical:
                repair = "Give pluggable, linear or co-packaged."
                raise InputError(f"{where}.link: copper cannot reach an optical switch. {repair}")
            sources |= {name: switch.source(name) for name in ("move_s", "relock_s")}
            sources["radix"] = switch.source("ports")
            # A switch comes with its usual optics. It does not make any others lock sooner.
            if "link" in self.given and MEDIA[self.link].relock_s > switch.relock_s:
                self, sources["relock_s"] = self.filled(relock_s=MEDIA[self.link].relock_s), COMMODITY_RELOCK
            parts = parts | {"circulator"} if self.circulators else parts
            switch = replace(switch, ports=self.radix, move_s=self.move_s, relock_s=self.relock_s)
        defaults += self.assumed(where, **sources)

        def figure(group: str, kind: Value[float], part: str, usual: float, source: str) -> float:
            given, place = getattr(self, group), f"{where}.{group}.{part}"
            if part in given:
                return kind(given[part], place)
            defaults.append(Assumption(place, kind.show(usual), source))
            return usual

        costs = {
            part: PartCost(
                figure("prices", _PRICE, part, usual.price_usd, usual.price_source),
                figure("power", _POWER, part, usual.power_w, usual.power_source),
            )
            for part, usual in self._usual_costs(parts | {self.link}, switch).items()
        }
        radix = self.electrical_radix or self.radix
        return self.into(Tier, name=self.name, switch=switch, radix=radix, costs=costs)


class ScaleUp(TierSection):
    name = SCALE_UP
    size: int = key(count(1, MAX_TORUS), None, "GPUs in a domain. Else one server's.", source="one server")
    ports: int = key(count(1, 64), 4, "Of each GPU.")
    bytes_per_s: float = key(_RATE, None, "Of one port, one way. Else the GPU's own.", name="bandwidth")
    oversubscription: float = key(_RATIO, 1.0, "Above the leaves of a domain too large for one switch.")
    shape: tuple[int, ...] = key(SIDES, (), "A torus's sides. Else the best for the job.", source=None)
    cube: int = key(count(1, COPPER_REACH_GPUS), 64, "The GPUs of a torus that copper joins.", source=None)
    bypass: int = key(count(1, 8), 2, "How many servers away a ring's transceivers reach.", source=None)

    def tier(self, gpus: Gpus, defaults: list[Assumption]) -> Tier:
        size = self.size or (math.prod(self.shape) if self.shape else gpus.per_server)
        self = self.with_forwarding(gpus.kind)._with_shape(size, gpus.per_server)
        link = self.link or (CO_PACKAGED if self.switch in SWITCHES else electrical_link(size))
        parts = {electrical_link(size), *[COPPER] * (letters(self.topology or "") in _AXES)}
        if letters(self.topology or "") == "switched" and "bandwidth" not in self.given:
            self = self.filled(ports=min(64, math.ceil(gpus.kind.link_bytes_per_s / NVLINK_BYTES_PER_S)))
        filled = self.filled(
            size=size,
            bytes_per_s=gpus.kind.link_bytes_per_s / self.ports,
            link=link,
            reduction=gpus.kind.switch_reduces,
        )
        source = f"the GPU's own links, shared out; {GPU_SOURCE}"
        return filled._tier(parts, defaults, bytes_per_s=source)

    def _with_shape(self, size: int, per_server: int) -> Self:
        """With what is usual for a torus or a ring."""
        topology = letters(self.topology or "")
        if topology != "torus" and size > MAX_DOMAIN:
            raise InputError(f"scale_up.size: only a torus can have {size:,}. Give {MAX_DOMAIN:,} or fewer.")
        if self.shape and not math.prod(self.shape) <= size <= MAX_TORUS:
            raise InputError(
                f"scale_up.shape: holds {math.prod(self.shape):,} GPUs. Give sides that multiply to at most "
                f"scale_up.size, which is up to {MAX_TORUS:,}."
            )
        if topology == "ring" and "bypass" in self.given and self.bypass > per_server:
            raise InputError(
                f"scale_up.bypass: a server of {per_server} GPUs has no more. Give {per_server}."
            )
        if topology == "torus":
            self = self.filled(ports=2 * (len(self.shape) or 3))
        switching = topology == "ring" and size > per_server and self.bypass > 1
        optical = switching or (topology == "torus" and self.switch in SWITCHES)
        return self.filled(link=PLUGGABLE) if optical else self

    def _usual_costs(self, parts: set[str], switch: Switch | None) -> dict[str, PartCost]:
        """Scale-up switches are NVLink's, and so are the copper links that lead to them."""
        usual, nvlink = super()._usual_costs(parts, switch), nvlink_costs(self.bytes_per_s)
        if letters(self.topology or "") in _AXES:
            del nvlink[COPPER]
        return {part: nvlink.get(part, cost) for part, cost in usual.items()}


class ScaleOut(TierSection):
    name = SCALE_OUT
    switch: str = key(_SWITCH, "mems", "What joins the pods' uplinks.")
    size: int = key(count(1, MAX_GPUS), None, "GPUs in a pod. Else about 256.", name="pod")
    ports: int = key(count(1, MAX_GPUS), None, "Of each pod. Else pod / oversubscription.", name="uplinks")
    bytes_per_s: float = key(_RATE, 50e9, "Of one NIC or uplink, one way.", name="bandwidth")
    oversubscription: float = key(_RATIO, 2.0, "A pod's GPUs for each of its uplinks.", source=None)
    startup_s: float = key(_LATENCY, 10e-6, "Paid by each step of a collective.")
    hop_s: float = key(_LATENCY, 1e-6, "Paid by each link on a route.")
    rails: int = key(count(1, MAX_DOMAIN), None, "Else a server's GPUs, or for rail-only a domain's.")
    planes: int = key(count(1, 16), 1, "Separate fabrics, which share each NIC's bandwidth.", source=None)
    nic_ports: int = key(count(1, 16), None, "Of a NIC, each to another leaf. Else planes.", source=None)
    optical_nics: int = key(count(1, MAX_DOMAIN), 0, "Of a hybrid's domain. Else three in four.", source=None)
    efficiency: float = key(_SHARE, SCALE_OUT_EFFICIENCY, _REACHED, source=EFFICIENCY_SOURCE)

    def tier(self, gpus: Gpus, domain: int, defaults: list[Assumption]) -> Tier:
        self = self.with_forwarding(gpus.kind)._with_nic_circuits(gpus, domain)._with_rails(gpus, domain)
        usual = domain * -(-256 // domain)
        while self.switch in SWITCHES and gpus.count > usual * self.radix:
            usual *= 2
        pod_source = "about 256 GPUs, or more if the switch lacks ports"
        if letters(self.topology or "") in _TREES and "uplinks" not in self.given:
            usual, pod_source = self._whole_fabric(gpus, domain)
        pod = self.size or usual
        if pod < domain:
            raise InputError(
                f"scale_out.pod: {pod} GPUs do not hold a scale-up domain. Give {domain} or more."
            )
        stated = "oversubscription" in self.given
        ratio = 1 if self.packet_topology and not self.size and not stated else self.oversubscription
        implied = max(1, round(pod / ratio))
        uplinks = count(1, pod)(self.ports or implied, "scale_out.uplinks")
        if stated and uplinks != implied and not math.isclose(pod / uplinks, ratio, rel_tol=0.05):
            problem = f"{ratio:g} is not pod / uplinks, {pod / uplinks:g}"
            raise InputError(f"scale_out.oversubscription: {problem}. Give only one.")
        filled = replace(self.filled(link=PLUGGABLE), size=pod, ports=uplinks, oversubscription=pod / uplinks)
        tier = filled._tier({"nic"}, defaults, size=pod_source, ports=f"oversubscription {ratio:g}")
        return replace(tier, rails=self.rails or 1)

    def _with_nic_circuits(self, gpus: Gpus, domain: int) -> Self:
        """With what is usual where the NICs plug straight into optical switches."""
        topology = letters(self.topology or "")
        if topology not in ("photonicrails", "hybrid"):
            return self
        others = ("planes", "nic_ports") if topology == "hybrid" else ("pod",)
        for name in self.given & {"uplinks", "oversubscription", *others}:
            raise InputError(f"scale_out.{name}: does not apply to {self.topology}. Leave it out.")
        if topology == "photonicrails":  # A ring takes two ports.
            lanes = self.nic_ports or (self.planes if "planes" in self.given else 2)
            return replace(self, size=max(gpus.count, domain), nic_ports=lanes, oversubscription=1.0)
        optical = self.optical_nics or max(1, 3 * domain // 4)
        if optical >= domain:
            raise InputError(
                f"scale_out.optical_nics: {optical} of a domain's {domain} NICs leave none for packets. "
                "Give fewer, or a larger scale_up.size."
            )
        region = self.size or domain * max(2, 64 // domain)
        return replace(self, size=region, optical_nics=optical, oversubscription=1.0)

    def _with_rails(self, gpus: Gpus, domain: int) -> Self:
        """With the rails and a NIC's ports filled in and checked."""
        topology, ports = letters(self.topology or ""), self.nic_ports or self.planes
        if ports % self.planes:
            raise InputError(
                f"scale_out.nic_ports: {ports} cannot be shared by {self.planes} planes. Give a multiple, "
                "or for planes of whole NICs write topology: rail-only."
            )
        if topology not in _RAIL_TOPOLOGIES:
            if self.rails:
                raise InputError("scale_out.rails: needs the topology rail-optimised or rail-only. Give one.")
            return replace(self, nic_ports=ports)
        rails = self.rails or (domain if topology == "railonly" else math.gcd(domain, gpus.per_server))
        if domain % rails:
            raise InputError(f"scale_out.rails: {rails} do not divide a domain of {domain}. Give a divisor.")
        return replace(self, nic_ports=ports, rails=rails)

    def _whole_fabric(self, gpus: Gpus, domain: int) -> tuple[int, str]:
        """The pod of a tree that is given none, and why. Oversubscription is then at the leaves."""
        if "oversubscription" not in self.given or self.oversubscription == 1:
            return max(gpus.count, domain), "one non-blocking fabric"
        ports = (self.electrical_radix or self.radix) * self.nic_ports * (self.rails or 1)
        domains = int(ports * self.oversubscription / (1 + self.oversubscription)) // domain
        return domain * 2 ** max(0, domains.bit_length() - 1), "the GPUs under one leaf of each rail"


def _usual_costs(parts: set[str], bytes_per_s: float, switch: Switch | None) -> dict[str, PartCost]:
    usual = {part: part_cost(part, bytes_per_s) for part in sorted({*parts, "electrical_port"})}
    if switch:
        sources = switch.source("port_price_usd"), switch.source("port_power_w")
        usual["optical_port"] = PartCost(switch.port_price_usd, switch.port_power_w, *sources)
    return usual
