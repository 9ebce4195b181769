"""What a device says of a port and its module, beside the readings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

UP, DOWN, SHUT, FAULT = "up", "down", "shut", "fault"  # SHUT: someone turned the port off


class Limits(NamedTuple):
    """A module's own thresholds for one channel. NaN where it sets none."""

    low_alarm: float = math.nan
    low_warning: float = math.nan
    high_warning: float = math.nan
    high_alarm: float = math.nan


class Flag(NamedTuple):
    """An alarm, warning or fault that the module raises."""

    lane: str  # empty for the whole module
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Port:
    part: str = ""
    serial: str = ""
    limits: Mapping[str, Limits] = field(default_factory=dict)  # by channel
    flags: tuple[Flag, ...] = ()
    bytes_per_s: float = 0.0  # 0 where the speed is not known
    state: str = ""  # UP, DOWN or SHUT, where it is known


class PortEvent(NamedTuple):
    time_s: float
    port: str
    kind: str  # UP, DOWN, SHUT or FAULT
    detail: str = ""


def port_id(host: str, port: str) -> str:
    return f"{host}:{port}" if host and port else host or port
