"""The fields, counters, metrics and leaves that are known by name, and their values in our units.

`names.csv` is the one table of them. Case and punctuation do not matter, and `#` stands for a number. A name
may also carry a lane, a threshold and a unit, as in `ch-1-rx-power` or `rx_power_low_alarm_threshold_dbm`.
"""

import csv
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from lightloom.formats.operator.capture import Capture
from lightloom.model.fleet.telemetry import FEC_BINS, LANE_CHANNELS

_COMMANDS = ("module", "any", "ethtool", "infiniband", "nvidia", "sonic", "switch")
# Exporters that put a prefix before another source's names.
_EXPORTERS = {
    "": ("metric", "any"),
    "node_ethtool_": ("ethtool", "any"),
    **dict.fromkeys(
        ("node_infiniband_", "infiniband_", "infiniband_switch_port_", "infiniband_hca_port_"),
        ("infiniband",),
    ),
    **dict.fromkeys(("transceiver_", "optic_", "optics_", "sfp_", "xcvr_", "dom_"), ("module", "any")),
}
_OPENCONFIG_METRIC = re.compile(r"interfaces_interface_(?!subinterfaces)|components_component_transceiver_")
_THRESHOLD = re.compile(r"(high|low) ?(alarm|warn)(?:ing)?( thresh(?:old)?)?")
_LANE = re.compile(r"\b(?:channel|chan|ch|lane) \d+\b|\bper lane$")
_SCALES = {
    "temperature_c": dict.fromkeys(("c", "degc", "celsius", "degrees", "degrees celsius"), 1.0),
    "bias_ma": {"ma": 1, "mamp": 1, "milliamp": 1, "ua": 1e-3, "microamp": 1e-3, "a": 1e3, "amp": 1e3},
    "power_mw": {"mw": 1, "milliwatt": 1, "uw": 1e-3, "microwatt": 1e-3, "w": 1e3, "watt": 1e3},
    "voltage_v": {"v": 1, "volt": 1, "voltage": 1, "mv": 1e-3, "millivolt": 1e-3},
}
_UNIT = re.compile(
    rf"\b(dbm|total|{'|'.join(unit for scales in _SCALES.values() for unit in scales)})(?:ere)?s?$"
)
_QUANTITY = re.compile(r"([-+]?(?:inf|\d[\d,]*\.?\d*(?:e[-+]?\d+)?))\s*([a-z]*)", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_NO_ERRORS = 1e-200  # mlxlink prints 15E-255 for none.


class Meaning(NamedTuple):
    channel: str  # A channel of telemetry, or a fact such as `serial`.
    lane: str  # For a counter, this is the lane, priority or queue that it counts.
    unit: str  # For a counter, this is the part of the channel's total that it counts.
    threshold: str  # A field of Limits, if the name is a threshold's.
    name: str  # As the table has it.


def words(name: str) -> str:
    """`RxPowerHighAlarm` and `rx_power_high_alarm` are both `rx power high alarm`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[RT]x)(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[a-z]+|\d+", spaced.lower().replace("µ", "u")))


def _key(name: str) -> str:
    return re.sub(r"[^a-z#]", "", re.sub(r"\d+", "#", name.lower()))


@cache
def known_names() -> dict[tuple[str, str], Meaning]:
    """By source and name."""
    rows = csv.DictReader(files(__package__).joinpath("names.csv").read_text("utf-8").splitlines())
    return {
        (row["source"], _key(name)): Meaning(row["reads as"], "", row["unit or part"], "", name)
        for row in rows
        for name in row["names"].split("; ")
    }


def _find(name: str, sources: Sequence[str]) -> Meaning | None:
    spelled = words(name)
    number, threshold = re.search(r"\d+", spelled), _THRESHOLD.search(spelled)
    plain = " ".join(_THRESHOLD.sub(" ", spelled).split())
    bare = _LANE.sub("", plain).strip()
    unit = _UNIT.search(bare)
    tries = [(plain, ""), (bare, "")]
    if unit:
        tries += [(text.removesuffix(unit[0]), unit[0]) for text in (plain, bare)]
    for text, stated in tries:
        for what in filter(None, (known_names().get((source, _key(text))) for source in sources)):
            lane = number[0] if number and ("#" in what.name or text != plain) else ""
            if what.channel == "fec_bin":
                return what._replace(channel=FEC_BINS[int(lane)]) if int(lane) < len(FEC_BINS) else None
            if what.channel not in LANE_CHANNELS:
                return None if threshold or stated not in ("", "total") else what._replace(lane=lane)
            level = threshold and f"{threshold[1]}_{threshold[2].replace('warn', 'warning')}"
            return what._replace(lane=lane, unit=stated or what.unit, threshold=level or "")
    return None


@lru_cache(maxsize=2**14)
def meaning(name: str) -> Meaning | None:
    """Of a name in a command's output, or of a column."""
    return _find(name, _COMMANDS)


@lru_cache(maxsize=2**14)
def leaf_meaning(path: str) -> Meaning | None:
    """Of an OpenConfig leaf, by the end of its path."""
    parts = re.split("[-/_]", path)
    ends = (_key("".join(parts[start:])) for start in range(len(parts)))
    return next(filter(None, (known_names().get(("openconfig", end)) for end in ends)), None)


@lru_cache(maxsize=2**14)
def metric_meaning(metric: str) -> Meaning | None:
    """A metric may be about anything, such as a disk, so its exporter's prefix must be known too."""
    if _OPENCONFIG_METRIC.search(metric):
        return leaf_meaning(metric)
    if metric.startswith("node_ethtool_"):  # node_exporter spells these out.
        metric = metric.replace("_received_", "_rx_").replace("_transmitted_", "_tx_")
    for prefix, sources in _EXPORTERS.items():
        if metric.startswith(prefix) and (what := _find(metric.removeprefix(prefix), sources)):
            is_flag = what.channel == "flag" or (what.threshold and "thresh" not in metric)
            return None if is_flag or what.channel in ("nothing", "module state", "part", "serial") else what
    light = _find(metric, ("module",))
    return light if light and light.unit == "dbm" and (not light.threshold or "thresh" in metric) else None


def lacks_unit(what: Meaning) -> bool:
    """Light may be in dBm or in mW."""
    return what.channel.endswith("power_dbm") and not what.unit


@lru_cache(maxsize=2**10)
def _scale(channel: str, unit: str) -> float:
    match = _UNIT.fullmatch(unit.lower())
    return _SCALES[channel].get(match[1] if match else "", math.nan)


def converted(channel: str, value: float, unit: str) -> float:
    """NaN where the unit is needed and not known."""
    if channel.endswith("power_dbm"):
        if unit.lower() == "dbm":
            return value
        power_mw = value * _scale("power_mw", unit)
        return 10 * math.log10(power_mw) if power_mw > 0 else -math.inf if power_mw == 0 else math.nan
    if channel in _SCALES:
        return value * _scale(channel, unit)
    return 0.0 if 0 < value < _NO_ERRORS else value


def quantity(text: str) -> tuple[float, str]:
    """The number that a value begins with, and its unit. `1,334` is a count, and `6,750 mA` a fraction."""
    match = _QUANTITY.match(text.strip().replace("\N{MINUS SIGN}", "-"))
    if match is None:
        return math.nan, ""
    is_count = not match[2] and _GROUPED.fullmatch(match[1])
    with suppress(ValueError):
        return float(match[1].replace(",", "" if is_count or "." in match[1] else ".")), match[2]
    return math.nan, ""


def record(capture: Capture, port: str, time_s: float, what: Meaning, value: float, unit: str = "") -> None:
    """A unit beside the value overrides the name's."""
    if math.isnan(value):
        return
    if what.channel == "counted":
        capture.describe(port, time_s, counted_s=max(value, 0) * 60)
    elif what.channel == "link_changes":
        capture.note(port, time_s, "link_downs", value // 2, name=what.name)
    elif what.channel not in LANE_CHANNELS:
        capture.note(port, time_s, what.channel, converted("", value, ""), what.lane, what.unit, what.name)
    elif math.isnan(ours := converted(what.channel, value, unit or what.unit)):
        capture.skip(f"{what.name} in {unit or what.unit or 'no unit'}, which cannot be converted")
    elif not what.threshold:
        capture.note(port, time_s, what.channel, ours, what.lane)
    elif math.isfinite(ours):
        capture.limit(port, time_s, what.channel, what.threshold, ours)
