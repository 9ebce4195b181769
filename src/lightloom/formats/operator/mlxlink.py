"""NVIDIA's `mlxlink`, as text or JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.fields import fields, note_identity
from lightloom.formats.operator.names import meaning, quantity, record, words
from lightloom.formats.operator.origin import Origin
from lightloom.model.fleet.port import DOWN, SHUT, UP, Flag
from lightloom.model.fleet.telemetry import LANE_CHANNELS, SURROUNDINGS

_SIGN = re.compile(
    "Operational Info|Module Info|Physical Counters|Histogram of FEC|Raw Physical BER|Power Current",
    re.IGNORECASE,
)
_BIN = re.compile(r"^\s*Bin +\d+[\s:,]+\[(\d+)\][\s,]+(\d+)", re.MULTILINE | re.IGNORECASE)
_RANGE = re.compile(r"\[(\S+?)\.\.(\S+?)\]")
_STATES = {"active": UP, "linkup": UP, "disable": SHUT, "disabled": SHUT, "polling": DOWN, "down": DOWN}
_FAULTS = (
    "tx fault",
    "rx cdr lol",
    "tx cdr lol",
    "tx adaptive eq fault",
    "module fw fault",
    "data path fw fault",
)


def read_text(text: str, origin: Origin, capture: Capture) -> None:
    if _SIGN.search(text):
        named = [(name, value) for name, value in fields(text) if not name.lower().startswith("bin ")]
        _read(
            [*named, *((f"Bin {symbols}", count) for symbols, count in _BIN.findall(text))], origin, capture
        )


def read_json(content: Any, origin: Origin, capture: Capture) -> None:
    result = content.get("result")
    output = result.get("output") if isinstance(result, Mapping) else None
    if isinstance(output, Mapping):
        _read(list(_flattened(output)), origin, capture)


def _flattened(output: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The fields as the text form has them."""
    for section in output.values():
        for name, value in section.items() if isinstance(section, Mapping) else ():
            values = value.get("values") if isinstance(value, Mapping) else [value]
            text = ",".join(map(str, values)) if isinstance(values, list) else ""
            if not name.startswith("Bin "):
                yield name, text
            elif match := _BIN.match(f"{name} {text}"):  # a bin that spans several counts is left out
                yield f"Bin {match[1]}", match[2]


def _read(named: Sequence[tuple[str, str]], origin: Origin, capture: Capture) -> None:
    module, time_s = origin.module, origin.time_s
    given = {words(name).removesuffix(" per lane"): value for name, value in named}
    state = _state(given)
    if state:
        capture.describe(module, time_s, state=state)
    if speed := re.match(r"(\d+)G", given.get("speed", ""), re.IGNORECASE):
        capture.describe(module, time_s, bytes_per_s=int(speed[1]) * 1e9 / 8)
    if any(fault in given for fault in _FAULTS):
        capture.describe(module, time_s, flags=_flags(given))
    for name, text in named:
        note_identity(capture, module, time_s, name, text)
        what = meaning(name)
        if not what or (what.channel.endswith("ber") and state in (DOWN, SHUT)):
            continue
        values = text.partition("[")[0].split(",")
        by_lane = len(values) > 1 or what.channel in set(LANE_CHANNELS) - {"ber", *SURROUNDINGS}
        for lane, value in enumerate(values, 1):
            record(
                capture, module, time_s, what._replace(lane=str(lane) if by_lane else ""), quantity(value)[0]
            )
        if alarms := _RANGE.search(text):
            for which, value in zip(("low_alarm", "high_alarm"), alarms.groups(), strict=True):
                record(capture, module, time_s, what._replace(threshold=which), quantity(value)[0])


def _state(given: Mapping[str, str]) -> str:
    state = given.get("state", given.get("physical state", "")).lower()
    return _STATES.get(state, DOWN if "state" in given and state not in ("", "n/a") else "")


def _flags(given: Mapping[str, str]) -> tuple[Flag, ...]:
    return tuple(
        Flag(str(lane) if "," in given[fault] else "", fault.replace("cdr lol", "loss of lock"))
        for fault in _FAULTS
        for lane, value in enumerate(given.get(fault, "").split(","), 1)
        if value.strip() == "1"
    )
