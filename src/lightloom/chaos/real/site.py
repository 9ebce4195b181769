"""A real network, as the `gnmi` or `command` target describes it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lightloom.base.errors import InputError, suggestion
from lightloom.chaos.real.safety import Listed, Port, check_blast_radius, ends_of, listed_end
from lightloom.chaos.selectors import select_cables, select_switches
from lightloom.devices.programs import UserProgram
from lightloom.formats.operator.files import read_cabling
from lightloom.model.cabling import Cable, Cabling
from lightloom.spec.experiment import Fault, FaultKind
from lightloom.spec.targets import RealTarget

_NAME = re.compile(r"\w[\w./:@+-]{0,127}", re.ASCII)  # no wildcard, and nothing that reads as an option


@dataclass(frozen=True)
class Selection:
    fault: Fault
    cables: list[Cable]
    switches: list[str]  # that lose power


@dataclass(frozen=True, kw_only=True)
class RealFabric:
    """The real network, and what may be done to it."""

    where: str
    cabling: Cabling
    listed: Listed
    names: Mapping[str, str]  # of real devices, by the twin's
    blast_radius: float
    workload: UserProgram | None
    endless: bool

    def aim(self, fault: Fault, seed: int) -> Selection:
        parts = (pattern.partition(":") for pattern in fault.select.ends)
        ends = tuple(self.names.get(device, device) + colon + port for device, colon, port in parts)
        fault = replace(fault, select=replace(fault.select, ends=ends))
        cables = [self.cabling.cables[i] for i in select_cables(self.cabling, fault, seed)]
        return Selection(
            fault,
            cables,
            select_switches(self.cabling, fault, seed) if fault.kind == FaultKind.POWER_CYCLE else [],
        )

    def ports(self, aim: Selection) -> list[Port]:
        """Those to act on. A switch may lose power only if all its cabled ports are listed."""
        if not aim.switches:
            return [listed_end(cable, self.listed, self.where) for cable in aim.cables]
        own = [end for cable in aim.cables for end in ends_of(cable) if end[0] in aim.switches]
        for device, port in own:
            if port not in self.listed.get(device, ()):
                raise InputError(
                    f"{self.where}.devices: does not list {device}:{port}, and a power cycle takes every "
                    f"port. Give {device} 'ports: all', or select another switch."
                )
        return own

    def check(self, lost: Iterable[Cable]) -> None:
        check_blast_radius(self.cabling, list(lost), self.blast_radius, self.where)


def site_of(target: RealTarget, where: str, folder: Path) -> RealFabric:
    cabling = read_cabling([target.cabling])
    program = UserProgram(target.workload.run, str(folder)) if target.workload else None
    if program:
        program.check()
    return RealFabric(
        where=where,
        cabling=cabling,
        listed={
            name: _listed_ports(name, device.ports, cabling, f"{where}.devices.{name}")
            for name, device in target.devices.items()
        },
        names=target.names,
        blast_radius=target.blast_radius,
        workload=program,
        endless=bool(target.workload and target.workload.endless),
    )


def _listed_ports(name: str, given: object, cabling: Cabling, where: str) -> set[str]:
    if name not in cabling.roles:
        raise InputError(f"{where}: is not in the cabling. {suggestion(name, list(cabling.roles)[:200])}")
    cabled = [port for cable in cabling.cables for own, port in ends_of(cable) if own == name]
    if odd := [text for text in (name, *cabled) if not _NAME.fullmatch(text)]:
        raise InputError(
            f"{where}: {odd[0]!r:.60} is not safe to send. Use letters, digits and ._/:@+- only."
        )
    ports = (
        cabled
        if str(given).lower() == "all"
        else [str(port) for port in (given if isinstance(given, list) else [given])]
    )
    for port in ports:
        if port not in cabled:
            raise InputError(f"{where}.ports: {port!r:.60} is not in the cabling. {suggestion(port, cabled)}")
    return set(ports)
