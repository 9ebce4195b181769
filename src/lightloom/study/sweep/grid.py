"""The points of a sweep: a cluster file with some keys replaced, in every combination."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from lightloom.base.errors import InputError, choose, letters
from lightloom.formats.yaml_file import parse_yaml

MAX_POINTS = 100_000
POLICY, POLICIES = "policy", ("reactive", "predictive")


@dataclass(frozen=True)
class Axis:
    """Keys that change together, and a row of values for each of their settings."""

    keys: tuple[str, ...]
    settings: tuple[tuple[Any, ...], ...]

    @property
    def name(self) -> str:
        return ", ".join(self.keys)


def parse_vary(options: Iterable[str]) -> dict[str, list[Any]]:
    """`KEY=A,B` options, with values spelt as in a cluster file."""
    varied: dict[str, list[Any]] = {}
    for option in options:
        key, equals, values = (part.strip() for part in option.partition("="))
        if not (key and equals and values):
            raise InputError(f"--vary: cannot read {option!r}. Write it like scale_up.ports=2,4,8.")
        listed = parse_yaml(f"[{values}]", f"--vary {key}")
        # A list in brackets of its own means the same as a bare one.
        bracketed = "," not in key and len(listed) == 1 and isinstance(listed[0], list)
        varied.setdefault(key, []).extend(listed[0] if bracketed else listed)
    return varied


def axes_of(vary: Mapping[str, Iterable[Any]]) -> list[Axis]:
    axes = [_axis(name, values) for name, values in vary.items()]
    if not axes:
        raise InputError("sweep: nothing is varied. Add, say, --vary scale_out.switch=mems,fat-tree.")
    keys = [key for axis in axes for key in axis.keys]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{repeated[0]}: is varied twice. Give all its values at once.")
    if (points := math.prod(len(axis.settings) for axis in axes)) > MAX_POINTS:
        raise InputError(f"sweep: {points:,} points are over the limit of {MAX_POINTS:,}. Vary fewer values.")
    return axes


def combinations(axes: Sequence[Axis]) -> list[dict[str, Any]]:
    keys = [key for axis in axes for key in axis.keys]
    rows = product(*(axis.settings for axis in axes))
    return [dict(zip(keys, sum(row, ()), strict=True)) for row in rows]


def replaced(cluster: Any, settings: Mapping[str, Any]) -> Any:
    """A copy of the file's content with these settings. A section is set before the keys within it."""
    for key in sorted(settings.keys() - {POLICY}):
        cluster = _with(cluster, key.split("."), settings[key], key)
    return cluster


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str).replace('"', "")


def _axis(name: str, values: Iterable[Any]) -> Axis:
    keys = tuple(key.strip().lower() for key in str(name).split(","))
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name}: {values!r} is not a list of values. Write it like [2, 4, 8].")
    settings = {}
    for value in values:
        value = value.tolist() if hasattr(value, "tolist") else value
        row = [value] if len(keys) == 1 else value
        if not isinstance(row, list | tuple) or len(row) != len(keys):
            raise InputError(
                f"{name}: needs {len(keys)} values at a time, not {value!r}. Write them like [1,2],[3,4]."
            )
        row = [choose(key, v, POLICIES) if key == POLICY else v for key, v in zip(keys, row, strict=True)]
        settings[shown(row)] = tuple(row)
    if not settings:
        raise InputError(f"{name}: has no values. Give at least one.")
    return Axis(keys, tuple(settings.values()))


def _with(section: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    if not isinstance(section, Mapping | None):
        raise InputError(f"{key}: the file has a single value above {path[0]!r}. Vary that value instead.")
    section = dict(section or {})
    name = next((own for own in section if letters(str(own)) == letters(path[0])), path[0])
    return section | {name: _with(section.get(name), path[1:], value, key)}
