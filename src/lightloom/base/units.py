"""Quantities as people type them, converted once to bytes, seconds and bytes per second."""

import math
import re
from numbers import Integral, Real

from lightloom.base.errors import InputError

_QUANTITY = re.compile(
    r"([-+]?(?:\d{1,3}(?:,\d{3})+|\d[\d_]*)?(?:\.\d*)?(?:[eE][-+]?\d+)?)\s*(.*)", re.DOTALL
)
_DATA = re.compile(r"([kmgtp]?)(i?)(b|bits?|bytes?|)", re.IGNORECASE)
_PER_SECOND = re.compile(r"(.+?)\s*(?:/\s*s(?:ec(?:ond)?)?|ps)", re.IGNORECASE)
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-12: "ps picosecond",
        1e-9: "ns nsec nanosecond",
        1e-6: "us µs μs usec microsecond",
        1e-3: "ms msec millisecond",
        1.0: "s sec second",
        60.0: "min minute",
        3600.0: "h hr hour",
        86400.0: "d day",
        7 * 86400.0: "week",
        365.25 * 86400.0: "y yr year",
    }.items()
    for spelling in spellings.split()
}


def parse_size(value: object, where: str = "size") -> float:
    """Bytes. `Gb` is bits, `MB` is 10^6, `MiB` and a bare `M` are 2^20, and a bare number is bytes."""
    example = "'64 MiB', '1.5 GB' or a number of bytes"
    number, unit = _split(value, where, example)
    scale = _bytes_in(unit)
    if scale is None:
        raise InputError(f"{where}: {value!r} is not a size. Write it like {example}.")
    if re.fullmatch(r"[kmgtp]?i?b", unit):
        prefix = unit[:-1].capitalize()
        raise InputError(f"{where}: {value!r} may be bits or bytes. Write {prefix}B or {prefix}bit.")
    return number * scale


def parse_time(value: object, where: str = "time") -> float:
    """Seconds. A unit is required."""
    example = "'500 ns', '10 us', '5 min' or '1.5 h'"
    number, unit = _split(value, where, example)
    scale = _SECONDS.get(unit.lower()) or _SECONDS.get(unit.lower().removesuffix("s"))
    if scale is None:
        problem = "is not a time" if unit else "has no unit"
        raise InputError(f"{where}: {value!r} {problem}. Write it like {example}.")
    return float(f"{number * scale:.15g}")


def parse_rate(value: object, where: str = "bandwidth") -> float:
    """Bytes per second, above zero. `Gb/s` is bits and `GB/s` bytes."""
    example = "'400 Gb/s' (bits) or '50 GB/s' (bytes)"
    number, unit = _split(value, where, example)
    match = _PER_SECOND.fullmatch(unit)
    scale = _bytes_in(match[1]) if match and "b" in match[1].lower() else None
    if scale is None:
        problem = "is not a rate" if unit else "has no unit"
        raise InputError(f"{where}: {value!r} {problem}. Write it like {example}.")
    if number == 0:
        raise InputError(f"{where}: {value!r} carries nothing. Give a rate above zero.")
    return number * scale


def parse_length(value: object, where: str = "distance") -> float:
    """Metres. A unit is required."""
    example = "'2 m' or '1000 km'"
    number, unit = _split(value, where, example)
    scale = {"cm": 0.01, "m": 1.0, "km": 1000.0, "mi": 1609.344, "miles": 1609.344}.get(unit.lower())
    if scale is None:
        problem = "is not a length" if unit else "has no unit"
        raise InputError(f"{where}: {value!r} {problem}. Write it like {example}.")
    return number * scale


def parse_count(value: object, where: str, least: int, most: int) -> int:
    """A whole number within a stated range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(
            f"{where}: {value!r} is out of range. Give a whole number from {least:,} to {most:,}."
        )
    return int(value)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")


def format_time(seconds: float) -> str:
    units = [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600), ("days", 86400)]
    return re.sub("^1 days", "1 day", _format(seconds, units)) if seconds else "0 s"


def format_size(size_bytes: float) -> str:
    return _format(
        size_bytes, [(name, 1024**i) for i, name in enumerate(["B", "KiB", "MiB", "GiB", "TiB", "PiB"])]
    )


def format_rate(bytes_per_s: float) -> str:
    return _format(8 * bytes_per_s, [(f"{prefix}b/s", 1000**i) for i, prefix in enumerate(["", *"kMGTP"])])


def format_length(metres: float) -> str:
    return f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:.4g} m"


def _format(value: float, units: list[tuple[str, float]]) -> str:
    name, scale = max(
        (u for u in units if abs(value) >= 0.99995 * u[1]), key=lambda u: u[1], default=units[0]
    )
    return f"{value / scale:.4g} {name}"


def _split(value: object, where: str, example: str) -> tuple[float, str]:
    match = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, str | Real) else None
    if match is None or not re.match(r"[-+]?\.?\d", match[1]):
        raise InputError(f"{where}: {value!r} does not start with a number. Write it like {example}.")
    if match[2].startswith(",") or re.match(r"0,", match[1]):
        raise InputError(f"{where}: {value!r} has a decimal comma. Write a decimal point instead.")
    number = float(match[1].replace(",", "").replace("_", ""))
    if not 0 <= number < math.inf:
        raise InputError(f"{where}: {value!r} is negative or infinite. Write it like {example}.")
    return number, match[2]


def _bytes_in(unit: str) -> float | None:
    match = _DATA.fullmatch(unit)
    if match is None:
        return None
    prefix, binary, base = match.groups()
    power = " kmgtp".index(prefix.lower() or " ")
    in_bits = base == "b" or base.lower().startswith("bit")
    return (1024.0 if binary or not base else 1000.0) ** power / (8 if in_bits else 1)


def finite_or_none(value: float | None) -> float | None:
    """A figure for JSON, which has no infinity and no NaN."""
    return value if value is not None and math.isfinite(value) else None
