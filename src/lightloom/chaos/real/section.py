"""The `targets.gnmi` and `targets.command` sections, as far as they are alike."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lightloom.base.errors import InputError, suggestion
from lightloom.chaos.experiment import POWER_CYCLE, Experiment, Fault
from lightloom.chaos.real.safety import Listed, Port, check_blast_radius, ends_of, listed_end
from lightloom.chaos.selectors import select_cables, select_switches
from lightloom.devices.programs import VARIABLE, Program
from lightloom.formats.operator.files import read_cabling
from lightloom.formats.roce_keys import switch
from lightloom.model.cabling import Cable, Cabling
from lightloom.model.section import Parser, Section, number, path_from

SHARED_KEYS = ("cabling", "devices", "names", "blast_radius", "workload")
_NAME = re.compile(r"\w[\w./:@+-]{0,127}", re.ASCII)  # no wildcard, and nothing that reads as an option
_WORD = r"(?:pass(?:word|wd|phrase)?|secret|token|api[-_]?key|community)"
# In arguments that are joined by newlines, with each {env:NAME} replaced by a NUL.
_CREDENTIAL = re.compile(
    rf"""://[^/\s:@]*:[^/\s@\0]+@
    | (?:^-+[\w-]*{_WORD}[\n=] | {_WORD}["']?[ ]*[=:][ ]*["']?) [^\s\0"'-]
    | ^(?:-u\n?|--user[\n=]) [^\s:]*:[^\s\0]
    | authorization:(?![^\n]*\0)
    | (?:ipmitool(?s:.*)^-P|sshpass\n-p)\n?[^\s\0]""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Aim:
    fault: Fault
    cables: list[Cable]
    switches: list[str]  # that lose power


@dataclass(frozen=True, kw_only=True)
class Site:
    """The real network, and what may be done to it."""

    where: str
    cabling: Cabling
    devices: Mapping[str, Section]
    listed: Listed
    names: Mapping[str, str]  # of real devices, by the twin's
    blast_radius: float
    workload: Program | None
    endless: bool

    def aim(self, fault: Fault, seed: int) -> Aim:
        parts = (pattern.partition(":") for pattern in fault.select.ends)
        ends = tuple(self.names.get(device, device) + colon + port for device, colon, port in parts)
        fault = replace(fault, select=replace(fault.select, ends=ends))
        cables = [self.cabling.cables[i] for i in select_cables(self.cabling, fault, seed)]
        return Aim(
            fault, cables, select_switches(self.cabling, fault, seed) if fault.kind == POWER_CYCLE else []
        )

    def ports(self, aim: Aim) -> list[Port]:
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


def read_site(experiment: Experiment, section: Section, device_keys: Iterable[str]) -> Site:
    folder = experiment.folder.absolute()
    cabling = read_cabling([section.required("cabling", path_from(folder), "cables.csv")])
    entries = section.required("devices", mapping, "{spine0: {ports: [Ethernet0]}}")
    devices = {
        name: Section(entry, f"{section.where}.devices.{name}", ("ports", *device_keys), [])
        for name, entry in entries.items()
    }
    given = section.raw("workload")
    workload = Section(
        given if isinstance(given, Mapping) else {"run": given},
        section.path_of("workload"),
        ("run", "endless"),
        [],
    )
    program = None if given is None else workload.required("run", program_in(folder), "[all_reduce_perf]")
    if program:
        program.check()
    return Site(
        where=section.where,
        cabling=cabling,
        devices=devices,
        listed={name: _listed_ports(name, device, cabling) for name, device in devices.items()},
        names={name: str(real) for name, real in (section.optional("names", mapping) or {}).items()},
        blast_radius=section.get("blast_radius", number(0, 1), 0.5),
        workload=program,
        endless=workload.get("endless", switch, False),
    )


def mapping(value: object, where: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InputError(f"{where}: needs names, each with a value, like {{name: ...}}.")
    return {str(name): entry for name, entry in value.items()}


def program_in(folder: Path) -> Parser[Program]:
    """No refusal repeats an argument, which may be a password."""

    def parse(value: object, where: str) -> Program:
        if not isinstance(value, list) or not value:
            raise InputError(f"{where}: needs a list of arguments, like [./outlet, '{{device}}', 'off'].")
        for place, argument in enumerate(value, 1):
            if type(argument) not in (str, int, float) or "\0" in str(argument):
                raise InputError(f"{where}: YAML does not read argument {place} as text. Put it in quotes.")
        arguments = tuple(map(str, value))
        if _CREDENTIAL.search(VARIABLE.sub("\0", "\n".join(arguments))):
            raise InputError(
                f"{where}: seems to hold a credential, which would be journalled. Write {{env:NAME}} for it."
            )
        return Program(arguments, str(folder))

    return parse


def _listed_ports(name: str, device: Section, cabling: Cabling) -> set[str]:
    if name not in cabling.roles:
        raise InputError(
            f"{device.where}: is not in the cabling. {suggestion(name, list(cabling.roles)[:200])}"
        )
    cabled = [port for cable in cabling.cables for own, port in ends_of(cable) if own == name]
    if odd := [text for text in (name, *cabled) if not _NAME.fullmatch(text)]:
        raise InputError(
            f"{device.where}: {odd[0]!r:.60} is not safe to send. Use letters, digits and ._/:@+- only."
        )
    given = device.required("ports", lambda value, _: value, "[Ethernet0]")
    ports = (
        cabled
        if str(given).lower() == "all"
        else [str(port) for port in (given if isinstance(given, list) else [given])]
    )
    for port in ports:
        if port not in cabled:
            raise device.refusal("ports", f"{port!r:.60} is not in the cabling. {suggestion(port, cabled)}")
    return set(ports)
