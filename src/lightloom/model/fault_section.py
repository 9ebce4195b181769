"""Reading the `faults:` section of a cluster file."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError, choose
from lightloom.base.units import format_time, parse_count, parse_time
from lightloom.model.fault_rates import DAY_S, HOUR_S, KINDS
from lightloom.model.faults import LOSS_MODELS, Budget, FaultSettings, LaserSettings, TraceSource

Parser = Callable[[Any, str], Any]  # (value, where)
_YEAR_S = 365.25 * DAY_S


def parse_faults(section: object, folder: Path) -> FaultSettings:
    """Settings from the section as YAML gives it. A trace's path is relative to `folder`."""
    keys: dict[str, tuple[str, Parser]] = {
        "mtbf": ("mtbf_s", _by_kind(_time(1.0, math.inf))),
        "scale": ("scale", _by_kind(_number(1e9))),
        "repair": ("repair_s", _by_kind(_time(0.0, _YEAR_S))),
        "trace": ("trace", partial(_trace, folder)),
        "lasers": ("lasers", _lasers),
        "budget": ("budget", _budget),
    }
    return FaultSettings(**_fields(section, "faults", keys))


def _trace(folder: Path, section: object, where: str) -> TraceSource:
    keys: dict[str, tuple[str, Parser]] = {
        "path": ("path", partial(_path, folder)),
        "servers": ("servers", partial(parse_count, least=1, most=10**7)),
        "span": ("span_s", _time(1.0, 100 * _YEAR_S)),
    }
    fields = _fields(section, where, keys)
    if "path" not in fields:
        raise InputError(f"{where}.path: is missing. Write trace: {{path: faults.csv, servers: 400}}.")
    if "servers" not in fields:
        raise InputError(
            f"{where}.servers: is missing. Give the size of the recorded cluster, "
            "since a trace names only the servers that failed."
        )
    return TraceSource(**fields)


def _lasers(section: object, where: str) -> LaserSettings:
    size = partial(parse_count, least=1, most=4096)
    keys: dict[str, tuple[str, Parser]] = {
        **{name: (name, _number(1.0)) for name in ("spare_share", "common_share", "warned_share")},
        **{name: (name, size) for name in ("enclosure", "cooling_path", "power_feed")},
        "warning": ("warning_s", _time(HOUR_S, 30 * DAY_S)),
        "cold_switch": ("cold_switch_s", _time(0.0, HOUR_S)),
        "warm_switch": ("warm_switch_s", _time(0.0, HOUR_S)),
        "empty_pool": ("empty_pool", lambda value, where: choose(where, value, LOSS_MODELS)),
    }
    lasers = LaserSettings(**_fields(section, where, keys))
    for inner, outer in pairwise(("enclosure", "cooling_path", "power_feed")):
        if getattr(lasers, outer) % getattr(lasers, inner):
            raise InputError(
                f"{where}.{outer}: {getattr(lasers, outer)} lasers do not divide into groups of "
                f"{getattr(lasers, inner)}. Give a multiple of {where}.{inner}."
            )
    if lasers.warm_switch_s > lasers.cold_switch_s:
        raise InputError(
            f"{where}.warm_switch: {format_time(lasers.warm_switch_s)} is longer than cold_switch. "
            f"Give {format_time(lasers.cold_switch_s)} or less."
        )
    return lasers


def _budget(section: object, where: str) -> Budget:
    shares = ("retire_share_per_day", "move_share_per_day", "warm_share")
    return Budget(**_fields(section, where, {name: (name, _number(1.0)) for name in shares}))


def _fields(section: object, where: str, keys: Mapping[str, tuple[str, Parser]]) -> dict[str, Any]:
    """`keys` maps a key of the file to the field that it sets and the parser of its value."""
    entries = _entries(section, where, keys)
    return {
        keys[key][0]: keys[key][1](value, f"{where}.{key}")
        for key, value in entries.items()
        if value is not None
    }


def _entries(section: object, where: str, known: Iterable[str]) -> dict[str, Any]:
    if section is None:
        return {}
    if not isinstance(section, Mapping):
        raise InputError(f"{where}: needs keys and values. Write it like {{{next(iter(known))}: ...}}.")
    entries = {choose(where, key, known): value for key, value in section.items()}
    if len(entries) < len(section):
        raise InputError(f"{where}: one key is given in two spellings. Keep one.")
    return entries


def _by_kind(parse: Parser) -> Parser:
    def by_kind(section: object, where: str) -> dict[str, float]:
        entries = _entries(section, where, KINDS)
        return {kind: parse(value, f"{where}.{kind}") for kind, value in entries.items()}

    return by_kind


def _time(least_s: float, most_s: float) -> Parser:
    def time(value: object, where: str) -> float:
        seconds = parse_time(value, where)
        if seconds < least_s:
            raise InputError(f"{where}: {value!r} is too short. Give {format_time(least_s)} or more.")
        if seconds > most_s:
            raise InputError(f"{where}: {value!r} is too long. Give {format_time(most_s)} or less.")
        return seconds

    return time


def _number(most: float) -> Parser:
    def number(value: object, where: str) -> float:
        if isinstance(value, str | int | float):
            text = str(value).strip()  # YAML leaves 1e3 and 5% as text
            with suppress(ValueError):
                parsed = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
                if 0 <= parsed <= most:
                    return parsed
        raise InputError(f"{where}: {value!r:.60} cannot be used. Give a number from 0 to {most:,.0f}.")

    return number


def _path(folder: Path, value: object, where: str) -> Path:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(f"{where}: {value!r:.60} is not a path. Give the name of a JSON or CSV file.")
    return folder / value
