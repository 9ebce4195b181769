"""The kinds of value that a key can take. Each reads what people type, and describes itself to editors."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

from lightloom.base import units
from lightloom.base.errors import InputError, choose

T = TypeVar("T")
Parser = Callable[[Any, str], T]  # of a value, and the place that a refusal names
VARIABLE = re.compile(r"\{env:(\w+)\}")  # in a program's arguments
_ON, _OFF = ("on", "true", "yes", "enabled"), ("off", "false", "no", "disabled", "never", "none")
_NUMERIC_TEXT = {"type": ["number", "string"], "pattern": r"^[-+$]?[0-9.]"}


@dataclass(frozen=True)
class Value(Generic[T]):
    parse: Parser[T]
    schema: Mapping[str, Any]  # JSON Schema
    show: Callable[[Any], str] = str
    limits: str = ""

    def __call__(self, value: object, where: str) -> T:
        return self.parse(value, where)


def count(least: int, most: int) -> Value[int]:
    def parse(value: object, where: str) -> int:
        whole = _plain_number(value)
        return units.parse_count(int(whole) if whole.is_integer() else value, where, least, most)

    return replace(number(least, most), parse=parse, show=str)  # type: ignore[return-value]


def number(least: float, most: float, unit: str = "", show: str = "{:g}") -> Value[float]:
    """A number, which may carry `unit` before or after it."""
    limits = f"{least:,.10g} to {most:,.10g}"

    def parse(value: object, where: str) -> float:
        parsed = _plain_number(value.strip().strip(unit) if isinstance(value, str) else value)
        if not least <= parsed <= most:
            raise InputError(f"{where}: {value!r:.60} cannot be used. Give a number from {limits}.")
        return parsed

    return Value(parse, _NUMERIC_TEXT | {"minimum": least, "maximum": most}, show.format, limits)


def time(least_s: float, most_s: float) -> Value[float]:
    return _quantity(units.parse_time, units.format_time, least_s, most_s)


def rate(least: float, most: float) -> Value[float]:
    return _quantity(units.parse_rate, units.format_rate, least, most)


def length(least_m: float, most_m: float) -> Value[float]:
    return _quantity(units.parse_length, units.format_length, least_m, most_m)


def size(least: float, most: float) -> Value[float]:
    return replace(_quantity(units.parse_size, units.format_size, least, most), schema=_NUMERIC_TEXT)


def one_of(known: Iterable[str] | Any) -> Value[Any]:
    """One of some names, or of a Literal's, in any letter case and with any separators."""
    names = list(get_args(known) or known)
    return Value(lambda value, where: choose(where, value, names), {"enum": names})


def entry_of(catalogue: Mapping[str, T]) -> Value[T]:
    name = one_of(catalogue)
    return Value(lambda value, where: catalogue[name(value, where)], name.schema, lambda entry: entry.name)


def or_off(usual: Value[T], off: T) -> Value[T]:
    return Value(
        lambda value, where: off if str(value).strip().lower() in _OFF else usual(value, where),
        {"anyOf": [usual.schema, {"enum": ["off", False]}]},
        lambda value: "off" if value == off else usual.show(value),
        usual.limits,
    )


def _quantity(parse: Parser[float], show: Callable[[float], str], least: float, most: float) -> Value[float]:
    def checked(value: object, where: str) -> float:
        parsed = parse(value, where)
        if parsed < least:
            raise InputError(f"{where}: {value!r} is too small. Give {show(least)} or more.")
        if parsed > most:
            raise InputError(f"{where}: {value!r} is too large. Give {show(most)} or less.")
        return parsed

    limits = f"{show(least)} or more" if math.isinf(most) else f"{show(least)} to {show(most)}"
    return Value(checked, {"type": "string", "pattern": r"^[0-9.].*[A-Za-z]$"}, show, limits)


def _on_off(value: object, where: str) -> bool:
    word = str(value).strip().lower()
    if word not in (*_ON, *_OFF):
        raise InputError(f"{where}: {value!r:.60} is neither on nor off. Write one of those.")
    return word in _ON


def _path(value: object, where: str) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise InputError(f"{where}: {value!r:.60} is not a path. Give the name of a file.")
    return Path.home() / str(value)[2:] if str(value).startswith("~/") else Path(value)


def _plain_number(value: object) -> float:
    """NaN if it is none. YAML leaves 1e3, 2,048 and 5% as text."""
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        text = text.replace(",", "")
    with suppress(ValueError):
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    return math.nan


ON_OFF = Value(_on_off, {"enum": ["on", "off", True, False]}, lambda on: "on" if on else "off")
PATH = Value(_path, {"type": "string"})  # in a section, it is then joined to the file's folder
TEXT = Value(lambda value, _: str(value), {"type": "string"})
UNREAD: Value[Any] = Value(lambda value, _: value, {})  # left for the code that uses it
SHARE = number(0, 1)
