"""One mapping of a settings file: its keys checked, its values parsed, and each default noted."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from lightloom.base.errors import InputError, choose
from lightloom.base.units import format_time, parse_count, parse_time
from lightloom.model.faults import Assumption
from lightloom.spec.catalogue.switches import ASSUMPTION

Value = TypeVar("Value")
Parser = Callable[[Any, str], Value]  # (value, where)


class Section:
    """Keys match in any letter case and with any separators. An empty value counts as absent."""

    def __init__(self, content: object, where: str, keys: Iterable[str], defaults: list[Assumption]) -> None:
        known = list(keys)
        if not isinstance(content, Mapping | None):
            raise InputError(f"{where or 'the file'}: needs keys and values, like {{{known[0]}: ...}}.")
        self.where, self.defaults = where, defaults
        given = content or {}
        if any(isinstance(key, int) and value is None for key, value in given.items()):
            raise InputError(f"{where}: a comma ends a value inside braces. Write numbers like 2048 or 0.5.")
        self._values = {choose(where or "top level", key, known): value for key, value in given.items()}
        if len(self._values) < len(given):
            raise InputError(f"{where or 'top level'}: one key is given in two spellings. Keep one.")

    def __contains__(self, key: str) -> bool:
        return self._values.get(key) is not None

    def path_of(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def raw(self, key: str) -> object:
        return self._values.get(key)

    def section(self, key: str, keys: Iterable[str]) -> "Section":
        return Section(self.raw(key), self.path_of(key), keys, self.defaults)

    def optional(self, key: str, parse: Parser[Value]) -> Value | None:
        return parse(self._values[key], self.path_of(key)) if key in self else None

    def required(self, key: str, parse: Parser[Value], example: str) -> Value:
        if key not in self:
            raise self.refusal(key, f"is missing. Write it like '{key}: {example}'.")
        return parse(self._values[key], self.path_of(key))

    def get(
        self,
        key: str,
        parse: Parser[Value],
        default: Value,
        source: str = ASSUMPTION,
        show: Callable[[Value], str] = str,
    ) -> Value:
        if key in self:
            return parse(self._values[key], self.path_of(key))
        self.assume(key, show(default), source)
        return default

    def assume(self, key: str, shown: str, source: str) -> None:
        self.defaults.append(Assumption(self.path_of(key), shown, source))

    def refusal(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path_of(key)}: {problem}")


def count(least: int, most: int) -> Parser[int]:
    def parse(value: object, where: str) -> int:
        whole = _plain_number(value)
        return parse_count(int(whole) if whole.is_integer() else value, where, least, most)

    return parse


def number(least: float, most: float, unit: str = "") -> Parser[float]:
    """A number, which may carry `unit` before or after it."""

    def parse(value: object, where: str) -> float:
        parsed = _plain_number(value.strip().strip(unit) if isinstance(value, str) else value)
        if not least <= parsed <= most:
            raise InputError(
                f"{where}: {value!r:.60} cannot be used. Give a number from {least:,.10g} to {most:,.10g}."
            )
        return parsed

    return parse


def within(parse: Parser[float], least: float, most: float, show: Callable[[float], str]) -> Parser[float]:
    """A quantity with a unit, in a range."""

    def checked(value: object, where: str) -> float:
        parsed = parse(value, where)
        if parsed < least:
            raise InputError(f"{where}: {value!r} is too small. Give {show(least)} or more.")
        if parsed > most:
            raise InputError(f"{where}: {value!r} is too large. Give {show(most)} or less.")
        return parsed

    return checked


def time(least_s: float, most_s: float) -> Parser[float]:
    return within(parse_time, least_s, most_s, format_time)


def one_of(known: Iterable[str]) -> Parser[str]:
    return lambda value, where: choose(where, value, known)


def path_from(folder: Path) -> Parser[Path]:
    def parse(value: object, where: str) -> Path:
        if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
            raise InputError(f"{where}: {value!r:.60} is not a path. Give the name of a file.")
        return folder / (Path.home() / str(value)[2:] if str(value).startswith("~/") else value)

    return parse


def _plain_number(value: object) -> float:
    """NaN if it is none. YAML leaves 1e3, 2,048 and 5% as text."""
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        text = text.replace(",", "")
    with suppress(ValueError):
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    return math.nan
