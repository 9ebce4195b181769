"""Units as tables state them: in a cell, at the end of a heading, or in a title."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lightloom.base.arrays import Floats
from lightloom.base.errors import InputError
from lightloom.base.units import parse_rate, parse_size, parse_time
from lightloom.formats.tables.cells import CellError, parse_numbers

BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]\s*$")
_WITH_UNIT = re.compile(
    r"\s*([-+\N{MINUS SIGN}]?(?:[\d.,](?:[\d.,'\s]*\d)?\.?(?:[eE][-+]?\d+)?+|inf))"
    r"\s*([^\W\d][^\d]*?|%|°\w)\s*"
)
_PREFIX = r"(?:kilo|mega|giga|tera|peta|kibi|mebi|gibi|tebi)"
_SIZE = rf"(?:[kmgtp]i?|{_PREFIX})?(?:bytes?|bits?|b)"
_TIME = r"[nuµμm]?s|[num]?secs?|(?:nano|micro|milli)?seconds?|mins?|minutes?|h|hrs?|hours?|d|days?"
_PER_TIME = rf"(?:ps|(?:\s*/\s*|\sper\s)(?:{_TIME})|\ss)"
_SCALED = re.compile(
    r"(?i)(?:\bin |[\[(])(?:thousands|millions|billions|packets|tokens)\b|\b(?:units|multiples) of \d"
    r"|(?<![\w ] )(?<!\w)[x×] ?1(?:,?000|e\d|0\^)"
)
_WATTS = {"w": 1.0, "watt": 1.0, "watts": 1.0, "kw": 1e3, "kilowatts": 1e3, "mw": 1e-3, "milliwatts": 1e-3}


@dataclass(frozen=True)
class Dimension:
    """A kind of quantity. `scale(unit, where)` gives one unit in SI, or refuses it."""

    spellings: str  # a regular expression for its units
    scale: Callable[[str, str], float]
    everyday_words: bool = True  # whether a title may use its units in another sense, as in "Flaps per day"

    def is_unit(self, text: str) -> bool:
        return bool(re.fullmatch(self.spellings, text.strip(), re.IGNORECASE))

    def split_heading(self, heading: str) -> tuple[str, str]:
        """`size` and `MiB` for `size (MiB)`, `size_MiB`, `sizeMiB` or `size in MiB`."""
        if match := BRACKETED.search(heading):
            return heading[: match.start()].strip(), match[1].strip().removeprefix("in ")
        match = self._ending.search(heading[:200].strip().replace("_", " "))
        return (heading.strip()[: match.start()], match[1]) if match else (heading, "")

    def title_unit(self, title: str, where: str) -> str:
        """The one unit that a title states. `400 Gb/s links` states none, as it is a quantity."""
        title = title[:10_000].replace("_", " ")
        if scaled := _SCALED.search(title):
            raise InputError(
                f"{where}: the title scales the numbers ({scaled[0].strip('([')!r}). "
                "Write them out, with a plain unit."
            )
        units = [
            match[3]
            for match in self._mention.finditer(title)
            if match[2] or not (match[1] or self.everyday_words or len(match[3]) == 1)
        ]
        if len({self.scale(unit, f"{where}, title") for unit in units}) > 1:
            raise InputError(f"{where}: gives several units ({', '.join(dict.fromkeys(units))}). Keep one.")
        return units[0] if units else ""

    @cached_property
    def _ending(self) -> re.Pattern[str]:
        return re.compile(rf"(?:^|\W+(?i:in\s)?|(?<=[a-z]{{2}})(?=[A-Z]))((?i:{self.spellings}))$")

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        """The groups are a number before the unit, words that announce a unit, and the unit."""
        lead = r"(?:(\d[ -]?)|(\bin\s|\bunits?\s?[:=]?\s?|[\[(])|(?<![\w/]))"
        return re.compile(rf"{lead}({self.spellings})(?![\w/'])", re.IGNORECASE)


def split_cell(cell: str) -> tuple[str, str]:
    """`72.4` and `W` for `72.4 W`. A cell with no unit comes back whole."""
    match = _WITH_UNIT.fullmatch(cell) if len(cell) < 100 else None
    return (match[1], match[2]) if match else (cell, "")


def parse_quantities(
    cells: Sequence[str],
    dimension: Dimension,
    unit: str | Sequence[str],
    bare: float | None,
    table_mark: Callable[[str], str | None],
    may_mix: bool = False,
) -> Floats:
    """SI values. A cell's own unit comes before `unit`, which is for all cells or for each.

    Numbers that have no unit at all are multiplied by `bare`, or refused if that is None. Among cells
    with units, such a number has probably lost its own, so it is refused unless the two `may_mix`.
    """
    plain = not re.search(r"[^\d\s.,eE+-]", "".join(cells))
    split = {} if plain else {cell: split_cell(cell) for cell in dict.fromkeys(cells)}
    digits = cells if plain else [split[cell][0] for cell in cells]
    try:
        values = parse_numbers(digits, table_mark)
    except CellError as error:
        raise CellError(cells[digits.index(error.cell)], str(error)) from None
    units = [unit] * len(cells) if isinstance(unit, str) else list(unit)
    if not plain:
        units = [split[cell][1] or shared for cell, shared in zip(cells, units, strict=True)]
    stated = dict.fromkeys(units[:1] if plain and isinstance(unit, str) else units)
    scales = {"": bare if bare and (may_mix or not any(stated)) else np.nan}
    for name in filter(None, stated):
        try:
            scales[name] = dimension.scale(name, "")
        except InputError as error:
            raise CellError(cells[units.index(name)], f"is in {name[:40]!r}{error}") from None
    scale = np.array([scales[name] for name in (units if len(stated) > 1 else stated)])
    unitless = np.isnan(scale) & (np.abs(values) > 0)
    if unitless.any():
        raise CellError(cells[unitless.argmax()], "has no unit. Write one in the cell, or in the heading.")
    scale = np.nan_to_num(scale, nan=1.0)
    with np.errstate(over="ignore"):
        # Dividing by 1e9 gives the float nearest to 1500 ns, which multiplying by 1e-9 does not.
        return values * np.maximum(scale, 1) / np.where(scale < 1, _inverse(scale), 1)


def _inverse(scale: Floats) -> Floats:
    inverse = 1 / scale
    return np.where(np.isclose(inverse, inverse.round(), rtol=1e-12), inverse.round(), inverse)


def traffic_in(interval_s: float | None) -> Dimension:
    """Bytes. A rate counts for what it carries in `interval_s`, and is refused where there is none."""
    return Dimension(f"{_SIZE}{_PER_TIME}?", partial(_traffic_bytes, interval_s), everyday_words=False)


def _traffic_bytes(interval_s: float | None, unit: str, where: str) -> float:
    if not RATE.is_unit(unit):
        return parse_size(f"1 {_short(unit)}", where)
    if interval_s is None:
        raise InputError(f"{where}: {unit!r} is a rate, and bytes are needed. Multiply by the time covered.")
    return _bytes_per_s(unit, where) * interval_s


def _bytes_per_s(unit: str, where: str) -> float:
    if re.fullmatch(r"[GT](?:bE|E)?|[KMGT]BPS|[kmgt]bps", unit):  # Ethernet's 400G and 400GbE are bits
        return parse_rate(f"1 {unit[0]}b/s", where)
    if unit.endswith("B/S"):
        raise InputError(f"{where}: {unit!r} may be bits or bytes. Write {unit[:-3]}b/s or {unit[:-3]}B/s.")
    match = re.fullmatch(rf"({_SIZE})(?:\s*/\s*|\sper\s|\s|p)({_TIME})", unit, re.IGNORECASE)
    if not match:
        return parse_rate(f"1 {unit}", where)
    return parse_rate(f"1 {_short(match[1])}/s", where) / parse_time(f"1 {match[2]}", where)


def _short(unit: str) -> str:
    """`Gbytes` for `gigabytes`, and `Gibytes` for `gibibytes`."""
    return re.sub(f"(?i)^{_PREFIX}", lambda word: word[0][0] + "i" * word[0].lower().endswith("bi"), unit)


def _looked_up(scales: dict[str, float], unit: str, where: str) -> float:
    if unit.lower() not in scales:
        raise InputError(f"{where}: that unit does not fit here. Use one of: {', '.join(scales)}.")
    return scales[unit.lower()]


def _listed(scales: dict[str, float]) -> Dimension:
    return Dimension("|".join(scales), partial(_looked_up, scales))


RATE = Dimension(_SIZE + _PER_TIME, _bytes_per_s, everyday_words=False)
TIME = Dimension(_TIME, lambda unit, where: parse_time(f"1 {unit}", where))
POWER = _listed(_WATTS)
SHARE = _listed({"%": 0.01, "percent": 0.01, "pct": 0.01, "ppm": 1e-6, "fraction": 1.0, "0-1": 1.0})
