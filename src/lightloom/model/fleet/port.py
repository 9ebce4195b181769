"""What a device says of a port and its module, beside the readings."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    """Of a port, or of what a log says happened to it."""

    UP = "up"
    DOWN = "down"
    SHUT = "shut"  # Someone turned the port off.
    EMPTY = "empty"  # No module is plugged in.
    FAULT = "fault"  # This and the next are events only.
    REBOOT = "reboot"


class Trouble(StrEnum):
    """What a device itself can report as wrong now."""

    MODULE = "module"
    LINK = "link"
    WIDTH = "width"
    STORM = "storm"


class Limits(NamedTuple):
    """A module's own thresholds for one channel. NaN where it sets none."""

    low_alarm: float = math.nan
    low_warning: float = math.nan
    high_warning: float = math.nan
    high_alarm: float = math.nan


class RaisedFlag(NamedTuple):
    """An alarm, warning or fault that the module raises."""

    lane: str  # It is empty for the whole module.
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Port:
    """An empty string, 0 or None means that nothing was said."""

    part: str = ""
    serial: str = ""
    kind: str = ""  # The module's type, such as 400GBASE-DR4.
    cage: str = ""  # Ports of one device with the same cage are legs of one module.
    limits: Mapping[str, Limits] = field(default_factory=dict)  # The keys are channels.
    flags: tuple[RaisedFlag, ...] | None = None
    troubles: Mapping[Trouble, str] = field(default_factory=dict)  # An empty text says that there is none.
    bytes_per_s: float = 0.0
    full_bytes_per_s: float = 0.0  # The most that it is set up for, or has been seen at.
    has_fec: bool | None = None
    counted_s: float = 0.0  # The time since its counters were cleared.
    state: State | None = None
    state_at_s: float = -math.inf


NO_PORT = Port()


class PortEvent(NamedTuple):
    time_s: float
    port: str  # For a reboot, this is the device.
    kind: State
    detail: str = ""


def port_id(host: str, port: str) -> str:
    return f"{host}:{port}" if host and port else host or port


def host_of(name: str) -> str:
    return name.partition(":")[0] if ":" in name else ""


def natural_key(name: str) -> list[str]:
    """Sorts Ethernet8 before Ethernet16."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
