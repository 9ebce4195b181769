"""Reading the `faults:` section of a cluster file."""

import math
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from lightloom.base.errors import InputError
from lightloom.base.units import format_time
from lightloom.model.faults import (
    LOSS_MODELS,
    PREDICTORS,
    REMEDIES,
    Budget,
    FaultSettings,
    Flaps,
    LaserSettings,
    RingSettings,
    TraceSource,
)
from lightloom.model.section import Parser, Section, count, number, one_of, path_from, time
from lightloom.spec.catalogue.reliability import DAY_S, HOUR_S, KINDS

_Keys = Mapping[str, tuple[str, Parser[Any]]]  # a key of the file: the field that it sets, and its parser
_YEAR_S = 365.25 * DAY_S


def parse_faults(section: object, folder: Path) -> FaultSettings:
    """Settings from the section as YAML gives it. A trace's path is relative to `folder`."""
    keys: _Keys = {
        "mtbf": ("mtbf_s", _by_kind(time(1.0, math.inf))),
        "scale": ("scale", _by_kind(number(0, 1e9))),
        "repair": ("repair_s", _by_kind(time(0.0, _YEAR_S))),
        "trace": ("trace", lambda value, where: _trace(value, where, folder)),
        "remedy": ("remedy", one_of(REMEDIES)),
        "flaps": ("flaps", _flaps),
        "lasers": ("lasers", _lasers),
        "rings": ("rings", _rings),
        "budget": ("budget", _budget),
        "predictor": ("predictor", one_of(PREDICTORS)),
    }
    return FaultSettings(**_fields(section, "faults", keys))


def _trace(content: object, where: str, folder: Path) -> TraceSource:
    if not isinstance(content, Mapping):
        raise InputError(
            f"{where}: needs a path and a size. Write it like {{path: faults.csv, servers: 400}}."
        )
    section = Section(content, where, ("path", "servers", "span"), [])
    path = section.required("path", path_from(folder), "faults.csv")
    if "servers" not in section:
        raise section.refusal(
            "servers",
            "is missing. Give the size of the recorded cluster: a trace names only those that failed.",
        )
    return TraceSource(
        path=path,
        servers=section.required("servers", count(1, 10**7), "400"),
        span_s=section.optional("span", time(1.0, 100 * _YEAR_S)),
    )


def _flaps(content: object, where: str) -> Flaps:
    section = Section(content, where, ("every", "lasts"), [])
    return Flaps(
        every_s=section.required("every", time(1.0, 1e6 * _YEAR_S), "30 days"),
        lasts_s=section.get("lasts", time(1e-3, HOUR_S), 5.0),
    )


def _lasers(content: object, where: str) -> LaserSettings:
    groups = ("enclosure", "cooling_path", "power_feed")
    keys: _Keys = {
        **{name: (name, number(0, 1)) for name in ("spare_share", "common_share", "warned_share")},
        **{name: (name, count(1, 4096)) for name in groups},
        "warning": ("warning_s", time(HOUR_S, 30 * DAY_S)),
        "cold_switch": ("cold_switch_s", time(0.0, HOUR_S)),
        "warm_switch": ("warm_switch_s", time(0.0, HOUR_S)),
        "empty_pool": ("empty_pool", one_of(LOSS_MODELS)),
    }
    lasers = LaserSettings(**_fields(content, where, keys))
    for inner, outer in pairwise(groups):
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


def _rings(content: object, where: str) -> RingSettings:
    keys: _Keys = {
        "tracker": ("tracker_k_per_s", number(1, 1e6, "K/s")),
        "jitter": ("jitter_s", time(0.0, 1.0)),
    }
    return RingSettings(**_fields(content, where, keys))


def _budget(content: object, where: str) -> Budget:
    most = {"retire_share_per_day": 0.1, "move_share_per_day": 1.0, "warm_share": 1.0}
    return Budget(**_fields(content, where, {name: (name, number(0, most[name])) for name in most}))


def _fields(content: object, where: str, keys: _Keys) -> dict[str, Any]:
    """Those that the file gives. The campaign lists the defaults that it comes to use."""
    section = Section(content, where, keys, [])
    return {field: section.optional(key, parse) for key, (field, parse) in keys.items() if key in section}


def _by_kind(parse: Parser[float]) -> Parser[dict[str, float]]:
    return lambda content, where: _fields(content, where, {kind: (kind, parse) for kind in KINDS})
