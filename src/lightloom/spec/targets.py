"""The `targets:` section of an experiment file. Only the target that is run is read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.spec.experiment import FaultKind
from lightloom.spec.section import Each, Section, key, required
from lightloom.spec.values import ON_OFF, PATH, SHARE, TEXT, UNREAD, VARIABLE, Value, count, size, time

MOST_IN_LAB = {"hosts": 32, "leaves": 8, "spines": 8}
_TIMEOUT = time(0.01, 3600)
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


def _arguments(value: object, where: str) -> tuple[str, ...]:
    """No refusal repeats an argument, which may be a password."""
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
    return arguments


def _pem(value: object, where: str) -> Path:
    if "-----" in str(value):
        raise InputError(f"{where}: holds the PEM text itself. Give the name of its file.")
    return PATH(value, where)


_PROGRAM, _PEM = Value(_arguments, {"type": "array"}), replace(PATH, parse=_pem)


class LabTarget(Section):
    hosts: int = key(count(2, MOST_IN_LAB["hosts"]), 8, "The most hosts that are built.")
    leaves: int = key(count(2, MOST_IN_LAB["leaves"]), 4, "The most leaves that are built.")
    spines: int = key(count(1, MOST_IN_LAB["spines"]), 4, "The most spines that are built.")
    size_bytes: float = key(size(1024, 2**28), None, "Of the all-reduce. Else the workload's, up to 1 MiB.")
    compute_s: float = key(time(0, 3600), None, "The sleep of an iteration. Else the workload's compute.")


class Device(Section):
    ports: object = required(UNREAD, "[Ethernet0]", "The ports that may be touched, or all.")


class WorkloadProgram(Section):
    run: tuple[str, ...] = required(_PROGRAM, "[all_reduce_perf]", "The program that probes the network.")
    endless: bool = key(ON_OFF, False, "It prints a line for each iteration, instead of ending.")

    @classmethod
    def expanded(cls, content: object) -> object:
        return content if isinstance(content, Mapping) else {"run": content}


class RealTarget(Section):
    cabling: Path = required(PATH, "cables.csv", "The file that lists the cables.")
    devices: Mapping[str, Any] = required(Each(None, Device), "{spine0: {ports: all}}", "The devices.")
    names: Mapping[str, str] = key(Each(None, TEXT), {}, "The real names of the twin's devices.")
    blast_radius: float = key(SHARE, 0.5, "The share of a device's ways up that may be lost at once.")
    workload: WorkloadProgram | None = key(WorkloadProgram, None, "What probes the steady state.")


class Connection(Section):
    """The fields of a gNMI `Endpoint`, which has the defaults. A device's own override the section's."""

    username: str = key(TEXT, None, "For the login.")
    password_env: str = key(TEXT, None, "The name of the variable that holds the password.")
    ca: Path = key(_PEM, None, "The authority's certificate. Else the public authorities are trusted.")
    cert: Path = key(_PEM, None, "The client's certificate.")
    server_name: str = key(TEXT, None, "The name in the server's certificate, if it is not the address.")
    plaintext: bool = key(ON_OFF, None, "Connects without TLS.")
    target: str = key(TEXT, None, "The target of each path's prefix, which SONiC needs.")
    timeout_s: float = key(_TIMEOUT, None, "Of one call.")
    key: Path = key(_PEM, None, "The client's private key.")


class GnmiDevice(Connection, Device):
    address: str = required(TEXT, "127.0.0.1:9339", "The host and port of its gNMI server.")


class GnmiTarget(Connection, RealTarget):
    devices: Mapping[str, GnmiDevice] = required(
        Each(None, GnmiDevice), "{spine0: {address: '127.0.0.1:9339', ports: [Ethernet0]}}", "The switches."
    )


class Commands(Section):
    inject: tuple[str, ...] = required(_PROGRAM, "[./outlet, '{device}']", "The injecting program.")
    undo: tuple[str, ...] = required(_PROGRAM, "[./outlet, '{device}']", "The undoing program.")
    verify: tuple[str, ...] = required(_PROGRAM, "[./outlet, '{device}']", "The program that checks health.")


class CommandTarget(RealTarget):
    workload: WorkloadProgram = required(WorkloadProgram, "[./probe]", "A program to probe the steady state.")
    actions: Mapping[str, object] = key(Each(tuple(FaultKind), UNREAD), {}, "Programs for each kind.")
    timeout_s: float = key(_TIMEOUT, 30.0, "Of one program.")
