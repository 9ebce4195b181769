"""What a field, metric, counter or leaf measures, going by its name, and its value in our units."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from lightloom.formats.operator.capture import Capture
from lightloom.model.fleet.telemetry import FEC_BINS, SURROUNDINGS

# Each is matched against whole words of a name, and the first match counts.
_CHANNELS = {
    "post_fec_ber": "post fec ber|fec post ber|effective (physical )?ber",
    "peak_ber": "fec pre ber max",
    "ber": "pre ?fec ber|fec pre ber|raw (physical )?ber|bit error (rate|ratio)|^ber$",
    "observed_flr": "^flr o$",
    "predicted_flr": "^flr p",
    "fec_uncorrected": r"uncorr\w*|not correctable|effective physical errors",
    "fec_symbol_errors": "fec symbol err(ors)?",
    "corrected_bits": "corrected bits|raw physical errors",
    "fec_corrected": "fec corr|(corrected|correctable) (blocks|frames|codewords|words)",
    "rx_errors": "(crc|fcs) err(ors)?|rx err|port errors received|port rcv errors|symbol error",
    "link_downs": "link down(ed| counter| events)|carrier down changes",
    "link_recoveries": "link error recovery",
    "pfc_storms": "storm detected|pause storm error events",
    "pfc_pauses": r"^pfc \d$|prio \d pause( total)?$|pfc (\d )?([rt]x )?(pkts|packets|frames|pause)",
    "ecn_marks": "ecn marked(?!.* (bytes|octets))",
    "discards": "[rt]x drp|(rx|tx|in|out|port) discards|out of buffer",
    "retransmits": "local ack timeout err|packet seq err|roce adp retrans( total)?$",
    "bias_ma": "(tx ?)?bias|laser (tx )?current",
    "tx_power_dbm": "(tx|transmit|output) ?(avg )?(optical )?power",
    "rx_power_dbm": "(rx|rcvr|receiver?|input) ?(signal )?(avg |average )?(optical )?power",
    "temperature_c": "temp(erature)?",
    "voltage_v": "voltage|vcc",
}
_PATTERNS = {channel: re.compile(rf"\b(?:{words})\b") for channel, words in _CHANNELS.items()}
_BIN = re.compile(r"^bin (\d+)$|codeword errors s (\d+)\b")
_LANE = re.compile(r"\b(?:(?:channel|chan|lane) (\d+)|([rt]x|laser) (\d+))\b")
_THRESHOLD = re.compile(
    r"\b(high|low|upper|lower)\b.*\b(alarm|warn)|\b(alarm|warn)\w*\b.*\b(high|low|upper|lower)\b"
)
_NOT_A_READING = re.compile(
    r"\b(flags?|alarm|warn\w*|thresh\w*|requested|supported|target|min|max|type|duration)\b"
)
_SCALES = {
    "bias_ma": {"ma": 1, "milliamp": 1, "ua": 1e-3, "microamp": 1e-3, "a": 1e3, "amp": 1e3},
    "power_mw": {"mw": 1, "milliwatt": 1, "uw": 1e-3, "microwatt": 1e-3, "w": 1e3, "watt": 1e3},
    "voltage_v": {"v": 1, "volt": 1, "mv": 1e-3, "millivolt": 1e-3},
}
_UNIT = re.compile(r"\b(dbm|[mu]?[awv]|(?:milli|micro)?(?:amp|watt|volt))(?:ere)?s?\b")
_QUANTITY = re.compile(r"([-+]?(?:inf|\d[\d,]*\.?\d*(?:e[-+]?\d+)?))\s*([a-z]*)", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_NO_ERRORS = 1e-200  # mlxlink prints 15E-255


class Meaning(NamedTuple):
    channel: str
    lane: str
    unit: str
    threshold: str  # a field of Limits, if the name is a threshold's


def words(name: str) -> str:
    """`RxPowerHighAlarm` and `rx_power_high_alarm` are both `rx power high alarm`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[RT]x)(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[a-z]+|\d+", spaced.lower().replace("µ", "u")))


@lru_cache(maxsize=2**14)
def meaning(name: str) -> Meaning | None:
    spelled = words(name)
    if match := _BIN.search(spelled):
        symbols = int(match[1] or match[2])
        return Meaning(FEC_BINS[symbols], "", "", "") if symbols < len(FEC_BINS) else None
    lane = _LANE.search(spelled)
    spelled = " ".join(_LANE.sub(lambda match: match[2] or "", spelled).split())
    channel = next((channel for channel, pattern in _PATTERNS.items() if pattern.search(spelled)), None)
    threshold = ""
    if match := _THRESHOLD.search(spelled):
        side = "high" if (match[1] or match[4]) in ("high", "upper") else "low"
        threshold = f"{side}_{'alarm' if (match[2] or match[3]) == 'alarm' else 'warning'}"
    if not channel or (not threshold and channel != "peak_ber" and _NOT_A_READING.search(spelled)):
        return None
    unit = _UNIT.search(spelled)
    return Meaning(channel, (lane[1] or lane[3]) if lane else "", unit[1] if unit else "", threshold)


def measured(name: str) -> Meaning | None:
    """For a metric, which may be about anything: a CPU has a temperature too, and flags are numbers."""
    found, spelled = meaning(name), words(name)
    if not found or (found.threshold and not re.search("thresh|limit", spelled)):
        return None
    if lacks_unit(found) and re.search("(in|out)put power (instant|avg)", spelled):
        return found._replace(unit="dbm")  # as OpenConfig defines them
    about_module = re.search("transceiver|module|sfp|optic|xcvr|dom|laser|^temp|^volt|^vcc", spelled)
    return found if about_module or found.channel not in SURROUNDINGS else None


def lacks_unit(what: Meaning) -> bool:
    """Light may be in dBm or in mW."""
    return what.channel.endswith("power_dbm") and not what.unit


def converted(channel: str, value: float, unit: str) -> float:
    """NaN where the unit is needed and not known."""
    match = _UNIT.fullmatch(unit.lower())
    unit = match[1] if match else ""
    if channel.endswith("power_dbm"):
        if unit == "dbm":
            return value
        power_mw = value * _SCALES["power_mw"].get(unit, math.nan)
        return 10 * math.log10(power_mw) if power_mw > 0 else -math.inf if power_mw == 0 else math.nan
    if channel in _SCALES:
        return value * _SCALES[channel].get(unit, 1)
    return 0.0 if 0 < value < _NO_ERRORS else value


def quantity(text: str) -> tuple[float, str]:
    """The number that a value begins with, and its unit. `1,334` is a count, and `6,750 mA` a fraction."""
    match = _QUANTITY.match(text.strip())
    if match is None:
        return math.nan, ""
    is_count = not match[2] and _GROUPED.fullmatch(match[1])
    with suppress(ValueError):
        return float(match[1].replace(",", "" if is_count or "." in match[1] else ".")), match[2]
    return math.nan, ""


def record(
    capture: Capture, module: str, time_s: float, what: Meaning, value: float, unit: str = "", of: str = ""
) -> None:
    value = converted(what.channel, value, unit or what.unit)
    if not what.threshold:
        capture.note(module, time_s, what.channel, value, what.lane, of)
    elif math.isfinite(value):
        capture.limit(module, time_s, what.channel, what.threshold, value)
