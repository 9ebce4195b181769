"""The `faults:` list of an experiment file."""

from collections.abc import Mapping
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.chaos import experiment as kinds
from lightloom.chaos.experiment import FAULT_KINDS, Fault, Selector
from lightloom.formats.roce_keys import switch
from lightloom.model.cabling import CABLE_ROLES, STORAGE_PORT, UPLINK
from lightloom.model.section import Parser, Section, count, number, one_of, time

MAX_FAULTS, MAX_PULSES, LONGEST_S = 64, 20_000, 6 * 3600
_COMMON = ("kind", "select", "at", "for")
_OPTIONS: dict[str, tuple[str, Parser[Any]]] = {
    "every": ("period_s", time(1e-3, LONGEST_S)),
    "down": ("pulse_s", time(1e-6, LONGEST_S)),
    "burst": ("pulse_s", time(1e-6, LONGEST_S)),
    "ber": ("ber", number(1e-15, 0.5)),
    "loss": ("loss", number(1e-12, 1)),
    "by": ("attenuation_db", number(0, 60, "dB")),
    "ramp": ("ramp_s", time(0, LONGEST_S)),
    "carrier": ("carrier", switch),
}
# Each kind's own keys, with their defaults. A flap or burst lasts half its period unless the file says.
_DEFAULTS: dict[str, dict[str, object]] = {
    kinds.LINK_FLAP: {"every": "5 s", "down": None},
    kinds.BIT_ERRORS: {"ber": 1e-3, "every": "1 s", "burst": None},
    kinds.POWER_CYCLE: {"carrier": False},
    kinds.ATTENUATION: {"by": 4, "ramp": "0 s"},
    kinds.SILENT_DROP: {"loss": 0.01},
    kinds.CORRUPTION: {"loss": 0.01},
    kinds.PULLED_PORT: {"carrier": False},
}
_AT_STORAGE = (kinds.STORAGE_PATH, kinds.PAUSE_STORM)


def parse_faults(content: object, where: str) -> tuple[Fault, ...]:
    entries = [content] if isinstance(content, Mapping) else content
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_FAULTS:
        raise InputError(f"{where}: needs a list of 1 to {MAX_FAULTS} faults, like [{{kind: link-flap}}].")
    return tuple(_fault(entry, f"{where}[{index}]") for index, entry in enumerate(entries))


def _fault(entry: object, where: str) -> Fault:
    kind = Section(entry, where, (*_COMMON, *_OPTIONS), []).required("kind", one_of(FAULT_KINDS), "link-flap")
    defaults = _DEFAULTS.get(kind, {})
    section = Section(entry, where, (*_COMMON, *defaults), [])
    given = {key: section.raw(key) if key in section else value for key, value in defaults.items()}
    own = {
        _OPTIONS[key][0]: _OPTIONS[key][1](value, section.path_of(key))
        for key, value in given.items()
        if value is not None
    }
    start_s = section.get("at", time(0, LONGEST_S), 5.0)
    length_s = section.get("for", time(1e-6, LONGEST_S), 60.0)
    if period_s := own.get("period_s"):
        if own.setdefault("pulse_s", period_s / 2) > period_s:
            raise section.refusal("every", f"is shorter than each one lasts, {format_time(own['pulse_s'])}.")
        if length_s / period_s > MAX_PULSES:
            raise section.refusal("every", f"repeats over {MAX_PULSES:,} times. Give a shorter 'for'.")
    return Fault(kind=kind, select=_selector(section, kind), start_s=start_s, end_s=start_s + length_s, **own)


def _selector(fault: Section, kind: str) -> Selector:
    """A mapping, or for short a role, a pattern or a list of patterns."""
    content = fault.raw("select")
    if isinstance(content, str | list):
        content = {"role" if content in CABLE_ROLES else "ends": content}
    section = Section(content, fault.path_of("select"), ("role", "ends", "count", "random"), [])
    ends = section.optional("ends", _patterns) or ()
    usual = (
        STORAGE_PORT if kind in _AT_STORAGE else "host-port" if kind == kinds.BUFFER_EXHAUSTION else UPLINK
    )
    everything = str(section.raw("count")).lower() == "all"
    return Selector(
        role=section.optional("role", one_of(CABLE_ROLES)) or (None if ends else usual),
        ends=ends,
        count=None if everything else section.get("count", count(1, 10**6), 1),
        random=section.get("random", switch, False),
    )


def _patterns(value: object, where: str) -> tuple[str, ...]:
    patterns = value if isinstance(value, list) else [value]
    if not all(isinstance(pattern, str) and len(pattern) < 200 for pattern in patterns):
        raise InputError(f"{where}: needs names of devices or ports, like [leaf0, 'spine*'] or leaf0:eth9.")
    return tuple(str(pattern).strip() for pattern in patterns)
